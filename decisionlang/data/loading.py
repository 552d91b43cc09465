"""A file or table, and a story, to a checked dataset."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from decisionlang.data import cells, grids, needs, recurrence, selection
from decisionlang.data.contradictions import check_cells
from decisionlang.data.dataset import Dataset
from decisionlang.data.listing import on_a_line, runs_down
from decisionlang.data.long_rows import LongRows
from decisionlang.data.needs import Reading
from decisionlang.data.notes import notes_on_decisions, notes_on_letter_case, notes_on_texts
from decisionlang.data.reading import read_table
from decisionlang.data.row_weights import read_row_weights
from decisionlang.data.table import Table
from decisionlang.data.values import CellReader
from decisionlang.errors import DataError, Diagnostic
from decisionlang.graph.nodes import Node, Role
from decisionlang.graph.story import Story
from decisionlang.ops.types import Array


def load(story: Story, source: Any, reading: Reading, compile: recurrence.Compile | None = None) -> Dataset:
    """Finds the columns, picks and orders the rows, reads their cells, and checks the decisions."""
    hidden = needs.hidden_names(story, reading.hide)
    optional = {decision.name for decision in story.decisions if reading.to_predict}
    wanted = needs.wanted_by(story, reading, hidden | optional)
    lines = read_table(source, wanted.flat(), blank=reading.blank, all_columns=reading.to_simulate)
    found = needs.find(story, lines, wanted)
    if not isinstance(source, Table) and (story.carries or any(each.domain.many for each in story.decisions)):
        _refuse_empty_lines(lines)
    if reading.to_predict:
        hidden |= {each.name for each in story.decisions if found.variables[each.cell] == [None]}
        wanted = needs.wanted_by(story, reading, hidden)
    lines = cells.with_nulls_settled(lines, needs.listing_columns(story, found.variables))
    rows = _rows(story, lines, wanted, found)
    keeps = [*story.keeps, *filter(None, [reading.where])]
    raw = [each for keep in filter(None, [*keeps, reading.score_where]) for each in keep.columns]
    typos = notes_on_texts([*story.features, *raw], lines, found.variables)
    with _beside(typos):
        kept, left_out = selection.kept_rows(keeps, rows)
    rows.check(kept)

    def read(order: Array) -> Dataset:
        reader, columns = CellReader(story, rows.table.take(order), rows.listing(order)), found.variables
        if reader.size_story(columns, found.group):
            columns = needs.find(
                reader.story, lines, needs.wanted_by(reader.story, reading, hidden)
            ).variables
        values = reader.values(columns, hidden, reading.to_simulate)
        with _beside(typos):
            counted = _counted(rows, order, reading)
        return Dataset(
            reader.story,
            grids.with_tiles(reader.table, values, columns),
            order,
            values,
            counted,
            columns,
            keys=[*found.group, *found.order, *found.long[1:]],
            named=dict(zip(reading.also, found.also, strict=True)),
            messages=reader.warnings,
            listing=reader.listing,
        )

    try:
        order, opens, warnings = selection.in_story_order(story, rows.table, kept, found.group, found.order)
    except DataError as error:
        # One run reports the other columns too.
        try:
            read(kept)
        except DataError as others:
            raise DataError(*dict.fromkeys(error.diagnostics + others.diagnostics)) from None
        raise
    dataset = read(order)
    dataset.values.update(_boundaries(dataset.story, opens))
    dataset.values.update(_never_blank(dataset.story, reading, hidden))
    dataset.messages[:0] = typos + left_out + warnings + notes_on_letter_case(dataset)
    if reading.row_weights:
        dataset = replace(dataset, row_weights=read_row_weights(dataset, dataset.named[reading.row_weights]))
    if reading.checked and not (reading.to_simulate or reading.to_predict):
        recurrence.resolve(dataset.story, dataset.values, len(dataset), compile)
        check_cells(dataset)
        dataset.messages.extend(notes_on_decisions(dataset, hidden))
    return dataset


@contextmanager
def _beside(warnings: list[Diagnostic]) -> Iterator[None]:
    """A text that matches no cell is the likeliest reason why a condition fails."""
    try:
        yield
    except DataError as error:
        raise DataError(*error.diagnostics, *warnings) from None


def _refuse_empty_lines(table: Table) -> None:
    """In a file of one column, a row with an empty cell looks like no row."""
    if len(table.header) == 1 and table.lines is not None and not table.has_nulls:
        steps = np.diff(table.lines)
        # Some programs leave an empty line after every row.
        if (steps > 1).any() and not (len(steps) > 2 and (steps == 2).all()):
            place = f"{table.name} line {table.lines[(steps > 1).argmax()] + 1}"
            hint = 'remove it; or if it is a row, write `NA` for a blank, or `""` for a `many` with no option'
            raise DataError.of(f"an empty line in a file of one column may be a row ({place})", hint=hint)


def _rows(story: Story, lines: Table, wanted: needs.Needs, found: needs.Found) -> selection.Rows:
    if not (long := story.long):
        return selection.Rows(lines, found.variables)
    variables = [each.variable for each in story.features if not runs_down(long, each)]
    variables += [each.cell for each in story.decisions if not runs_down(long, each)]
    pairs = [
        pair for each in variables for pair in zip(found.variables[each], wanted.variables[each], strict=True)
    ]
    pairs += zip([*found.order, *found.also], [*wanted.order, *wanted.also], strict=True)
    plain = {column: want for column, want in pairs if column and want}
    option_column, key = found.long
    depth = sum(on_a_line(long, each).variable.type.size for each in story.features if runs_down(long, each))
    return LongRows(long, lines, found.variables, option_column, [*found.group, key], plain, depth)


def _counted(rows: selection.Rows, order: Array, reading: Reading) -> Array:
    if not reading.score_where:
        return np.ones(len(order), bool)
    if not (counted := rows.holds(reading.score_where, order)).any():
        raise DataError.of("this condition leaves no row to count", reading.score_where.span)
    return counted


def _never_blank(story: Story, reading: Reading, hidden: set[str]) -> dict[Node, Array]:
    """A decision that is yet to be drawn or forecast has not gone missing."""
    to_come = {
        decision.variables[0]
        for decision in story.decisions
        if reading.to_simulate or (reading.to_predict and decision.name in hidden)
    }
    return {flag: np.zeros(1) for flag, node in story.unobserved.items() if node.reads & to_come}


def _boundaries(story: Story, opens: Array) -> dict[Node, Array]:
    values: dict[Node, Array] = {}
    for first, last, flags in zip(story.opens, story.closes, opens, strict=False):
        values[first], values[last] = flags.astype(float), np.roll(flags, -1).astype(float)
    states = [each for factor in story.factors for each in (*factor.variables, *factor.otherwise.reads)]
    return values | {each: np.full(1, np.nan) for each in states if each.role is Role.STATE}
