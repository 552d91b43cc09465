"""A file or table, and a story, to a checked dataset."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from decisionlang.data import grids, needs, recurrence, selection
from decisionlang.data.contradictions import check_cells, notes_on_decisions
from decisionlang.data.dataset import Dataset
from decisionlang.data.keys import case_warning
from decisionlang.data.listing import on_a_line, runs_down
from decisionlang.data.long_rows import LongRows
from decisionlang.data.needs import Reading, hidden_names
from decisionlang.data.reading import read_table
from decisionlang.data.row_weights import read_row_weights
from decisionlang.data.table import Table
from decisionlang.data.values import CellReader
from decisionlang.errors import DataError, Diagnostic
from decisionlang.graph.nodes import Node, Role
from decisionlang.graph.story import Story
from decisionlang.ops.types import Array

__all__ = ["Reading", "hidden_names", "load"]


def load(story: Story, source: Any, reading: Reading, compile: recurrence.Compile | None = None) -> Dataset:
    hidden = hidden_names(story, reading.hide)
    optional = {decision.name for decision in story.decisions if reading.to_predict}
    wanted = needs.wanted_by(story, reading, hidden | optional)
    lines = read_table(source, needs.flat(wanted), blank=reading.blank, all_columns=reading.to_simulate)
    columns = needs.find(story, lines, wanted)
    if reading.to_predict:
        hidden |= {decision.name for decision in story.decisions if columns[decision.cell] == [None]}
        wanted = needs.wanted_by(story, reading, hidden)
    rows = _rows(story, lines, wanted, columns)
    kept, notes = selection.kept_rows([*story.keeps, *filter(None, [reading.where])], rows)
    rows.check(kept)

    def read(order: Array) -> Dataset:
        reader, found = CellReader(story, rows.table.take(order), rows.listing(order), []), dict(columns)
        if reader.size_story(found, found["keys"]):
            found = needs.find(reader.story, lines, needs.wanted_by(reader.story, reading, hidden))
        values = reader.values(found, hidden, reading.to_simulate)
        keys = found.pop("keys") + found.pop("long")[1:]
        named = dict(zip(reading.also, found.pop("also"), strict=True))
        table, counted = grids.with_tiles(reader.table, values, found), _counted(rows, order, reading)
        return Dataset(
            reader.story,
            table,
            order,
            values,
            counted,
            found,
            keys,
            named,
            reader.warnings,
            listing=reader.listing,
        )

    try:
        order, opens, warnings = selection.in_story_order(story, rows.table, kept, columns["keys"])
    except DataError as error:
        # One run reports the other columns too.
        try:
            read(kept)
        except DataError as others:
            raise DataError(*dict.fromkeys(error.diagnostics + others.diagnostics)) from None
        raise
    dataset = read(order)
    dataset.values.update(_boundaries(dataset.story, opens))
    dataset.messages[:0] = notes + warnings + _case_warnings(dataset)
    if reading.row_weights:
        dataset = replace(dataset, row_weights=read_row_weights(dataset, dataset.named[reading.row_weights]))
    if reading.checked and not (reading.to_simulate or reading.to_predict):
        recurrence.resolve(dataset.story, dataset.values, len(dataset), compile)
        check_cells(dataset)
        dataset.messages.extend(notes_on_decisions(dataset, hidden))
    return dataset


def _rows(story: Story, lines: Table, wanted: needs.Wants, columns: dict[Any, Any]) -> selection.Rows:
    if not (long := story.long):
        return selection.Rows(lines, columns)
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


def _counted(rows: selection.Rows, order: Array, reading: Reading) -> Array:
    if not reading.score_where:
        return np.ones(len(order), bool)
    if not (counted := rows.holds(reading.score_where, order)).any():
        raise DataError.of("this condition leaves no row to count", reading.score_where.span)
    return counted


def _case_warnings(dataset: Dataset) -> list[Diagnostic]:
    story, listing = dataset.story, dataset.listing
    keys = [(dataset.table, column, story.group_span) for column in dataset.keys[: len(story.group or ())]]
    if story.long and listing and listing.options.are_slots:
        keys.append((listing.lines, listing.column, story.long.span))
    return [warning for key in keys if (warning := case_warning(*key))]


def _boundaries(story: Story, opens: Array) -> dict[Node, Array]:
    values: dict[Node, Array] = {}
    for first, last, flags in zip(story.opens, story.closes, opens, strict=False):
        values[first], values[last] = flags.astype(float), np.roll(flags, -1).astype(float)
    states = [each for factor in story.factors for each in (*factor.variables, *factor.otherwise.reads)]
    return values | {each: np.full(1, np.nan) for each in states if each.role is Role.STATE}
