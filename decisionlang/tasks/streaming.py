"""The filter on JSON lines, each answered as it arrives. Sequences may be interleaved."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from decisionlang.analysis import questions
from decisionlang.data import keys, schema
from decisionlang.data.columns import Wanted, find_columns
from decisionlang.data.loading import hidden_names
from decisionlang.data.reading import read_table
from decisionlang.data.table import Table
from decisionlang.data.weights import Values
from decisionlang.engine.tracker import Tracker, prepared
from decisionlang.errors import DataError, DecisionError
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.nodes import TRUE, Variable
from decisionlang.graph.story import Story
from decisionlang.tasks.filtering import as_series

_NAME = "standard input"


@dataclass
class _Sequence:
    tracker: Tracker
    labels: list[str]
    times: Table
    closed: set[tuple[str, ...]]


def filter_lines(
    graph: FactorGraph,
    lines: Iterable[str],
    weights: Values,
    via: str | None,
    show: Sequence[str],
    hide: Sequence[str],
    blank: Sequence[str],
) -> Iterator[dict[str, Any]]:
    stream = _Stream(graph, weights, hidden_names(graph.story, hide))
    asked = [prepared(question) for question in questions.for_filter(graph.story, via, False, show)]
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        record = _parse(line, number)
        table = read_table(
            {name: [value] for name, value in record.items()}, [], blank=blank, all_columns=True
        )
        table = replace(table, name=_NAME, lines=np.array([number]), unit="line")
        try:
            tracker, answer = stream.observe(table)
            for each in asked:
                answer |= {
                    name: as_series(name, column)[0]
                    for name, column in tracker.answer(each).columns().items()
                }
        except DecisionError as error:
            place = "" if _NAME in str(error) else f" ({table.place(0)})"
            raise DataError(
                *(replace(each, message=each.message + place) for each in error.diagnostics)
            ) from None
        yield answer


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
    def __init__(self, graph: FactorGraph, weights: Values, hidden: set[str]) -> None:
        self.story, self.hidden = graph.story, hidden
        if self.story.keeps:
            raise DataError.of(
                "`keep` cannot be used while answering line by line",
                self.story.keeps[0].span,
                "send only the rows that are wanted",
            )
        self.fresh = Tracker(graph, weights)
        self.sequences: dict[tuple[str, ...], _Sequence] = {}

    def observe(self, table: Table) -> tuple[Tracker, dict[str, Any]]:
        story = self.story
        group, order = story.group or [], story.order or []
        columns = find_columns(table, [Wanted(name, (name,), story.group_span) for name in (*group, *order)])
        names = [name for name in columns if name]
        tracker = self.fresh.copy()
        if (level := story.outermost_carried) is not None:
            labels = [keys.keys(table, name, story.group_span)[1][0] for name in names[: len(group)]]
            times = replace(table, frame=table.frame.select(*dict.fromkeys(names[len(group) :])))
            sequence = self.sequences.setdefault(
                tuple(labels[: level + 1]), _Sequence(tracker, labels, times, set())
            )
            if sequence.tracker is not tracker:
                self._move_on(sequence, labels, times)
            tracker = sequence.tracker
        tracker.observe_values(_values(story, table, self.hidden))
        return tracker, {name: table.frame[name][0] for name in names}

    def _move_on(self, sequence: _Sequence, labels: list[str], times: Table) -> None:
        group = self.story.group or []
        changed = [key for key, old, new in zip(group, sequence.labels, labels, strict=True) if old != new]
        if changed:
            sequence.closed.add(tuple(sequence.labels))
        if tuple(labels) in sequence.closed or not (changed or self._is_later(sequence.times, times)):
            raise DataError.of(
                "this row is not later than the one before it in its sequence", self.story.order_span
            )
        sequence.tracker.next_group(changed[0]) if changed else sequence.tracker.next_row()
        sequence.labels, sequence.times = labels, times

    def _is_later(self, before: Table, now: Table) -> bool:
        old, new = (
            [keys.times(each, name, self.story.order_span)[0] for name in each.frame.columns]
            for each in (before, now)
        )
        return not new or new > old


def _values(story: Story, table: Table, hidden: set[str]) -> dict[Variable, bytes]:
    """A key that a line leaves out is an error, as a missing column is; null is blank."""
    features = [feature for feature in story.features if feature.variable.name not in hidden]
    decisions = [decision for decision in story.decisions if decision.name not in hidden]
    wanted = [schema.feature_columns(feature) for feature in features]
    wanted += [[schema.decision_column(decision, optional=True)] for decision in decisions]
    found = iter(find_columns(table, [want for wants in wanted for want in wants if want]))
    columns = [[next(found) if want else None for want in wants] for wants in wanted]
    values = {each.variable: np.zeros(each.variable.type.size) for each in story.features}
    values |= {each.cell: np.full(each.cell.type.size, np.nan) for each in story.decisions}
    values |= {
        each.variable: schema.read_feature(table, each, names)
        for each, names in zip(features, columns, strict=False)
    }
    for decision, (name,) in zip(decisions, columns[len(features) :], strict=True):
        if name:
            values[decision.cell] = schema.read_decision(table, decision, name, decision.when is not TRUE)
    return {variable: value.tobytes() for variable, value in values.items()}
