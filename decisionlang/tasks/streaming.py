"""The filter on JSON lines, each answered as it arrives. Sequences may be interleaved."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from decisionlang.analysis import questions
from decisionlang.data import cells, schema, selection
from decisionlang.data.columns import Wanted, find_columns
from decisionlang.data.labels import position_or_newcomer, read_labels
from decisionlang.data.needs import hidden_names, listing_columns
from decisionlang.data.notes import notes_on_hidden_features, null_lists, unmatched
from decisionlang.data.reading import read_table
from decisionlang.data.table import Table
from decisionlang.data.weights import Values
from decisionlang.engine.live.questions import LiveQuestion
from decisionlang.engine.live.stepping import Row
from decisionlang.engine.live.tracker import Tracker
from decisionlang.errors import DataError, Diagnostic, counted
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.nodes import TRUE
from decisionlang.graph.story import Feature, Keep
from decisionlang.tasks.given import Given
from decisionlang.tasks.inputs import condition, tell
from decisionlang.tasks.interleaving import Sequences, placed
from decisionlang.tasks.labelling import as_series, side_by_side

_NAME = "standard input"
_MOST_TEXTS = 1000


def filter_lines(
    given: Given,
    lines: Iterable[str],
    via: str | None,
    where: str | None,
    show: Sequence[str],
    hide: Sequence[str],
    blank: Sequence[str],
) -> Iterator[dict[str, Any]]:
    graph = given.graph
    stream = _Stream(graph, given.draws(), hidden_names(graph.story, hide), condition(where, "--where"))
    asked = [LiveQuestion.of(question) for question in questions.for_filter(graph.story, via, False, show)]
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        record = _parse(line, number)
        table = read_table(
            {name: [value] for name, value in record.items()}, [], blank=blank, all_columns=True
        )
        table = replace(table, name=_NAME, lines=np.array([number]), unit="line")
        with placed(table):
            stream.note_texts(table)
            if not stream.keeps(table):
                continue
            tracker, labels = stream.observe(table)
            answers = [tracker.answer(each).columns() for each in asked]
        parts = ({name: as_series(name, column)[0] for name, column in each.items()} for each in answers)
        yield side_by_side(labels, *parts)
    for text, count in stream.left_out.items():
        tell([Diagnostic(f"`{text}` left out {counted(count, 'line')}", severity="note")])
    tell(list(filter(None, (unmatched(raw, *seen) for raw, seen in stream.texts.items()))))


def _parse(line: str, number: int) -> dict[str, Any]:
    try:
        record = json.loads(line.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or not record:
        raise DataError.of(
            f"{_NAME} line {number} is not a JSON object",
            hint='a row is written as in {"game": 1, "action": "c"}',
        )
    return record


class _Stream:
    def __init__(self, graph: FactorGraph, weights: Values, hidden: set[str], where: Keep | None) -> None:
        self.story, self.hidden = graph.story, hidden
        self._keeps = [*self.story.keeps, *filter(None, [where])]
        if self.story.long:
            hint = "give a file for DATA, or leave `long` out and send each row with a key for each option"
            raise DataError.of("`long` data cannot be answered line by line", self.story.long.span, hint)
        self._fresh, level = Tracker(graph, weights), self.story.outermost_carried
        self._sequences = None if level is None else Sequences(self._fresh, level, self._tell_once)
        self.left_out: Counter[str] = Counter()
        raw = [*self.story.features, *(each for keep in self._keeps for each in keep.columns)]
        self._compared = [each for each in raw if each.equals]
        self.texts: dict[Feature, tuple[str, set[str]]] = {}
        """For each text that no line has matched yet: its column, and some of that column's cells."""
        self._spell_empty_lists: set[str] = set()
        self._told: set[str] = set()
        keyed = (*(self.story.group or ()), *(self.story.order or ()))
        self._keys = [Wanted(name, (name,), self.story.group_span) for name in keyed]
        tell(notes_on_hidden_features(self.story, hidden))

    def _tell_once(self, subject: str, message: Diagnostic) -> None:
        if subject not in self._told:
            self._told.add(subject)
            tell([message])

    def note_texts(self, table: Table) -> None:
        for raw in tuple(self._compared):
            if column := find_columns(table, [*filter(None, schema.feature_columns(raw, optional=True))])[0]:
                _, seen = self.texts.setdefault(raw, (column, set()))
                if len(seen) < _MOST_TEXTS:
                    seen.add(table.cell(0, column))
                if schema.read_feature(table, raw, [column])[0]:
                    self._compared.remove(raw)
                    del self.texts[raw]

    def keeps(self, table: Table) -> bool:
        for keep in self._keeps:
            columns = {
                raw.variable: find_columns(table, [*filter(None, schema.feature_columns(raw))])
                for raw in keep.columns
            }
            if not selection.holds(keep, table, columns)[0]:
                self.left_out[keep.span.text] += 1
                if self._sequences:
                    names = list(filter(None, find_columns(table, self._keys)))
                    # As in a file, a line without its keys belongs to no sequence.
                    if selection.has_keys(table, names)[0]:
                        self._sequences.leave_out(table, names, keep.span)
                return False
        return True

    def observe(self, table: Table) -> tuple[Tracker, dict[str, Any]]:
        names, values = self._read(table)
        tracker = self._sequences.tracker_at(table, names) if self._sequences else self._fresh.copy()
        tracker.observe_values(values)
        return tracker, {name: table.frame[name][0] for name in names}

    def _read(self, table: Table) -> tuple[list[str], Row]:
        """The key columns, and the values. A line must name every feature, but may leave out a decision."""
        story, hidden = self.story, self.hidden
        features = [feature for feature in story.features if feature.variable.name not in hidden]
        decisions = [decision for decision in story.decisions if decision.name not in hidden]
        wanted: list[Sequence[Wanted | None]] = [self._keys]
        wanted += [schema.feature_columns(feature) for feature in features]
        wanted += [[schema.decision_column(decision, optional=True)] for decision in decisions]
        found = iter(find_columns(table, [want for wants in wanted for want in wants if want]))
        names, *columns = [[next(found) if want else None for want in wants] for wants in wanted]
        variables = [*(each.variable for each in features), *(each.cell for each in decisions)]
        lists = listing_columns(story, dict(zip(variables, columns, strict=True)))
        self._spell_empty_lists.update(each for each in lists if cells.spells_empty_lists(table.frame[each]))
        table = cells.with_nulls_settled(table, lists, self._spell_empty_lists)
        values = {each.variable: np.zeros(each.variable.type.size) for each in story.features}
        values |= {each.cell: np.full(each.cell.type.size, np.nan) for each in story.decisions}
        for feature, own in zip(features, columns, strict=False):
            if feature.labels:
                positions, labels = read_labels(
                    table, feature, *([*filter(None, each)] for each in (own, names))
                )
                known = [position_or_newcomer(feature.labels, label) for label in labels]
                values[feature.variable] = np.array(
                    [at if np.isnan(at) else known[int(at)] for at in positions[:, 0]], float
                )
            else:
                values[feature.variable] = schema.read_feature(table, feature, own)
        for decision, (name,) in zip(decisions, columns[len(features) :], strict=True):
            if name:
                values[decision.cell] = schema.read_decision(table, decision, name, decision.when is not TRUE)
                if warning := null_lists(decision, table, name):
                    self._tell_once(f"null {name}", warning)
            elif decision.when is TRUE:
                message = f"{table.place(0)} has no `{decision.column}`; such decisions are summed out"
                self._tell_once(decision.name, Diagnostic(message, severity="note"))
        return [name for name in names if name], {each: value.tobytes() for each, value in values.items()}
