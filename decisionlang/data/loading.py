"""A file or table, and a story, to a checked dataset."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from decisionlang.analysis.lints import reads_decision
from decisionlang.data import cells, recurrence, schema, selection
from decisionlang.data.columns import Wanted, find_columns
from decisionlang.data.contradictions import check_cells, notes_on_decisions
from decisionlang.data.dataset import Dataset
from decisionlang.data.labels import read_labels
from decisionlang.data.reading import read_table
from decisionlang.data.row_weights import read_row_weights
from decisionlang.data.table import Table
from decisionlang.errors import DataError, Diagnostic, UsageError, did_you_mean, listed
from decisionlang.graph.nodes import TRUE, Node, Role, Variable
from decisionlang.graph.story import Keep, Story
from decisionlang.ops.types import Array, Kind


@dataclass(frozen=True)
class Reading:
    where: Keep | None = None
    score_where: Keep | None = None
    hide: tuple[str, ...] = ()
    blank: tuple[str, ...] = ()
    also: tuple[str, ...] = ()
    """Columns that the caller needs, beyond the spec's."""
    to_simulate: bool = False
    """Decisions and responses will be drawn, so they are not read; every other column is kept."""
    row_weights: str | None = None
    """One of `also`."""


def load(story: Story, source: Any, reading: Reading, compile: recurrence.Compile | None = None) -> Dataset:
    hidden = hidden_names(story, reading.hide)
    keeps = [*story.keeps, *filter(None, [reading.where])]
    wanted = _wanted(story, reading, keeps, hidden)
    flat = [want for wants in wanted.values() for want in wants if want]
    table = read_table(source, flat, blank=reading.blank, all_columns=reading.to_simulate)
    columns, keys, also = _find(table, wanted)
    _refuse_peeking(story, columns)

    kept, messages = selection.kept_rows(keeps, table, columns)
    order, opens, warnings = selection.in_story_order(story, table, kept, keys)
    if len(order) < len(table) or (np.diff(order) != 1).any():
        table = table.take(order)
    counted = np.ones(len(table), bool)
    if reading.score_where:
        counted = selection.holds(reading.score_where, table, columns)
        if not counted.any():
            raise DataError.of("this condition leaves no row to count", reading.score_where.span)
    labelled = {
        each.variable.name: read_labels(table, each, columns[each.variable], keys)
        for each in story.features
        if each.labels
    }
    if labelled:
        story = story.sized({name: labels for name, (_, labels) in labelled.items()})
        columns = _find(table, _wanted(story, reading, story.keeps, hidden))[0]
    values = _boundaries(story, opens) | _read_cells(story, table, columns, reading, hidden, warnings)
    for variable in (each.variable for each in story.features if each.labels):
        values[variable] = labelled[variable.name][0].reshape(*variable.type.shape, len(table))
    named = dict(zip(reading.also, also, strict=True))
    dataset = Dataset(story, table, order, values, counted, columns, keys, named, messages + warnings)
    if reading.row_weights:
        dataset = replace(dataset, row_weights=read_row_weights(dataset, named[reading.row_weights]))
    if not reading.to_simulate:
        recurrence.resolve(story, values, len(table), compile)
        check_cells(dataset)
        dataset.messages.extend(notes_on_decisions(dataset, hidden))
    return dataset


def _find(
    table: Table, wanted: dict[Any, list[Wanted | None]]
) -> tuple[dict[Any, Any], list[str], list[str]]:
    """The columns of each variable, of the keys, and of what else was asked for."""
    found = iter(find_columns(table, [want for wants in wanted.values() for want in wants if want]))
    columns: dict[Any, Any] = {key: [want and next(found) for want in wants] for key, wants in wanted.items()}
    return columns, columns.pop("keys"), columns.pop("also")


def hidden_names(story: Story, hide: Sequence[str]) -> set[str]:
    known = [each.name for each in story.decisions] + [
        each.variable.name for each in story.features if each.many
    ]
    for name in hide:
        if name not in known:
            hint = did_you_mean(name, known) or f"the spec has {listed(known)}"
            raise UsageError.of(
                f"only a decision or a `many` feature can be hidden, and `{name}` is neither", hint=hint
            )
    return set(hide)


def _wanted(
    story: Story, reading: Reading, keeps: list[Keep], hidden: set[str]
) -> dict[Any, list[Wanted | None]]:
    drawn = {response.variable for response in story.responses} if reading.to_simulate else set()
    raw = [column for keep in (*keeps, reading.score_where) if keep for column in keep.columns]
    wanted: dict[Any, list[Wanted | None]] = {
        feature.variable: schema.feature_columns(
            feature, feature.variable in drawn or feature.variable.name in hidden
        )
        for feature in story.features
    }
    for column in raw:
        name = column.variable.name
        advice = f'a bare name here is a column; for text, write `"{name}"`'
        wanted[column.variable] = [Wanted(name, (name,), column.variable.span, advice=advice, shared=True)]
    for decision in story.decisions:
        wanted[decision.cell] = [
            schema.decision_column(decision, reading.to_simulate or decision.name in hidden)
        ]
    keys = [(story.group, story.group_span), (story.order, story.order_span)]
    wanted["keys"] = [Wanted(name, (name,), span) for names, span in keys for name in names or ()]
    wanted["also"] = [Wanted(name, (name,), shared=True) for name in reading.also]
    return wanted


def _refuse_peeking(story: Story, columns: selection.Columns) -> None:
    decided = {columns[decision.cell][0]: decision.name for decision in story.decisions}
    for feature in story.features:
        for column in filter(None, columns[feature.variable]):
            if column in decided:
                raise DataError(reads_decision(feature.variable, decided[column]))


def _boundaries(story: Story, opens: Array) -> dict[Node, Array]:
    values: dict[Node, Array] = {}
    for first, last, flags in zip(story.opens, story.closes, opens, strict=False):
        values[first], values[last] = flags.astype(float), np.roll(flags, -1).astype(float)
    states = [each for factor in story.factors for each in (*factor.variables, *factor.otherwise.reads)]
    return values | {each: np.full(1, np.nan) for each in states if each.role is Role.STATE}


def _read_cells(
    story: Story,
    table: Table,
    columns: selection.Columns,
    reading: Reading,
    hidden: set[str],
    warnings: list[Diagnostic],
) -> dict[Node, Array]:
    """Raises one error for all the columns at fault."""
    values: dict[Node, Array] = {}
    faults: list[Diagnostic] = []

    def read(variable: Variable, reader: Callable[..., Array], *arguments: Any) -> None:
        try:
            values[variable] = reader(table, *arguments)
        except DataError as error:
            faults.extend(error.diagnostics)

    drawn = {response.variable for response in story.responses} if reading.to_simulate else set()
    for feature in story.features:
        variable = feature.variable
        if variable.name in hidden:
            values[variable] = np.zeros((*variable.type.shape, 1))
        elif variable not in drawn and not feature.labels:
            read(variable, schema.read_feature, feature, columns[variable])
            if variable in values and variable.type.kind is Kind.NUMBER:
                entries = zip(columns[variable], values[variable].reshape(-1, len(table)), strict=True)
                codes = (
                    cells.outlying_codes(table, name, entry, variable.span) for name, entry in entries if name
                )
                warnings += filter(None, codes)
    for decision in () if reading.to_simulate else story.decisions:
        if decision.name in hidden:
            values[decision.cell] = np.full((*decision.cell.type.shape, len(table)), np.nan)
        else:
            read(
                decision.cell,
                schema.read_decision,
                decision,
                columns[decision.cell][0],
                decision.when is not TRUE,
            )
    if faults:
        raise DataError(*dict.fromkeys(faults))
    return values
