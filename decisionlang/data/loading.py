"""A file or table, and a story, to a checked dataset."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from decisionlang.analysis.lints import reads_decision
from decisionlang.data import grids, recurrence, schema, selection
from decisionlang.data.columns import Wanted, find_columns
from decisionlang.data.contradictions import check_cells, notes_on_decisions
from decisionlang.data.dataset import Dataset
from decisionlang.data.listing import on_a_line, runs_down
from decisionlang.data.long_rows import LongRows
from decisionlang.data.reading import read_table
from decisionlang.data.row_weights import read_row_weights
from decisionlang.data.table import Table
from decisionlang.data.values import CellReader
from decisionlang.errors import DataError, UsageError, did_you_mean, listed
from decisionlang.graph.nodes import Node, Role
from decisionlang.graph.story import Keep, Long, Story
from decisionlang.ops.types import Array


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
    to_predict: bool = False
    """A decision without a column is hidden, and nothing is `checked`, as features may yet change."""
    checked: bool = True
    """Without it, decisions and memories are not worked out: enough to split the data into groups."""


_Wants = dict[Any, list[Wanted | None]]
"""By variable, and under "keys", "long" and "also"."""


def load(story: Story, source: Any, reading: Reading, compile: recurrence.Compile | None = None) -> Dataset:
    hidden = hidden_names(story, reading.hide)
    keeps = [*story.keeps, *filter(None, [reading.where])]
    wanted = _wanted(
        story, reading, keeps, hidden | {each.name for each in story.decisions if reading.to_predict}
    )
    flat = [want for wants in wanted.values() for want in wants if want]
    lines = read_table(source, flat, blank=reading.blank, all_columns=reading.to_simulate)
    columns = _find(lines, wanted)
    _refuse_peeking(story, columns)
    if reading.to_predict:
        hidden |= {each.name for each in story.decisions if columns[each.cell] == [None]}
        wanted = _wanted(story, reading, keeps, hidden)
    keys = columns["keys"]
    rows = (
        _long_rows(story, story.long, lines, wanted, columns)
        if story.long
        else selection.Rows(lines, columns)
    )

    kept, messages = selection.kept_rows(keeps, rows)
    rows.check(kept)
    order, opens, warnings = selection.in_story_order(story, rows.table, kept, keys)
    counted = rows.holds(reading.score_where, order) if reading.score_where else np.ones(len(order), bool)
    if reading.score_where and not counted.any():
        raise DataError.of("this condition leaves no row to count", reading.score_where.span)
    reader = CellReader(story, rows.table.take(order), rows.listing(order), warnings)
    if reader.size_story(columns, keys):
        story = reader.story
        columns = _find(lines, _wanted(story, reading, story.keeps, hidden))
    values = _boundaries(story, opens) | reader.values(columns, hidden, reading.to_simulate)

    keys = columns.pop("keys") + columns.pop("long")[1:]
    named = dict(zip(reading.also, columns.pop("also"), strict=True))
    dataset = Dataset(
        story,
        grids.with_tiles(reader.table, values, columns),
        order,
        values,
        counted,
        columns,
        keys,
        named,
        messages + warnings,
        listing=reader.listing,
    )
    if reading.row_weights:
        dataset = replace(dataset, row_weights=read_row_weights(dataset, named[reading.row_weights]))
    if reading.checked and not (reading.to_simulate or reading.to_predict):
        recurrence.resolve(story, values, len(dataset), compile)
        check_cells(dataset)
        dataset.messages.extend(notes_on_decisions(dataset, hidden))
    return dataset


def _find(table: Table, wanted: _Wants) -> dict[Any, Any]:
    found = iter(find_columns(table, [want for wants in wanted.values() for want in wants if want]))
    return {key: [want and next(found) for want in wants] for key, wants in wanted.items()}


def _long_rows(story: Story, long: Long, lines: Table, wanted: _Wants, columns: dict[Any, Any]) -> LongRows:
    plain: list[Any] = [each.variable for each in story.features if not runs_down(long, each)]
    plain += [each.cell for each in story.decisions if not runs_down(long, each)] + ["keys", "also"]
    by_column = {
        column: want
        for key in plain
        for want, column in zip(wanted[key], columns[key], strict=True)
        if want and column
    }
    option_column, key = columns["long"]
    keys = [*columns["keys"][: len(story.group or ())], key]
    depth = sum(on_a_line(long, each).variable.type.size for each in story.features if runs_down(long, each))
    return LongRows(long, lines, columns, option_column, keys, by_column, depth)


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


def _wanted(story: Story, reading: Reading, keeps: list[Keep], hidden: set[str]) -> _Wants:
    drawn = {response.variable for response in story.responses} if reading.to_simulate else set()
    raw = [column for keep in (*keeps, reading.score_where) if keep for column in keep.columns]
    wanted: _Wants = {
        feature.variable: schema.feature_columns(
            on_a_line(story.long, feature), feature.variable in drawn or feature.variable.name in hidden
        )
        for feature in story.features
    }
    for column in raw:
        name = column.variable.name
        advice = f'a bare name here is a column; for text, write `"{name}"`'
        wanted[column.variable] = [
            Wanted(
                name, (name,), column.variable.span, advice=advice, shared=True, cells=schema.cells_of(column)
            )
        ]
    for decision in story.decisions:
        wanted[decision.cell] = [
            schema.decision_column(decision, reading.to_simulate or decision.name in hidden)
        ]
    wanted["keys"] = [Wanted(name, (name,), story.group_span) for name in story.group or ()]
    wanted["keys"] += [Wanted(name, (name,), story.order_span, cells="numbers") for name in story.order or ()]
    long = story.long
    wanted["long"] = [Wanted(name, (name,), long.span) for name in (long.column, long.key)] if long else []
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
