"""The columns that a story reads, and their cells as values."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from decisionlang.data import cells, grids
from decisionlang.data.columns import Cells, Wanted, spellings
from decisionlang.data.table import Table
from decisionlang.graph.nodes import MapVariable, Variable
from decisionlang.graph.story import Factor, Feature
from decisionlang.ops.tables import entry_names
from decisionlang.ops.types import Array, Kind


def feature_columns(feature: Feature, optional: bool = False) -> list[Wanted | None]:
    """One for each entry, in the table's order; None where `except` needs no column."""
    variable = feature.variable
    if isinstance(variable, MapVariable):
        return grids.wanted(feature, optional)
    axes = variable.axes[: np.ndim(feature.excepted)]
    entries = zip(entry_names(variable.name, axes), np.ndindex(np.shape(feature.excepted)), strict=True)
    return [
        None
        if feature.excepted[entry]
        else Wanted(
            label,
            spellings(variable.name, feature.pattern, list(zip(axes, entry, strict=True))),
            variable.span,
            optional,
            cells=cells_of(feature),
        )
        for label, entry in entries
    ]


def decision_column(decision: Factor, optional: bool = False) -> Wanted:
    column = decision.column or decision.name
    return Wanted(decision.name, (column,), decision.cell.span, optional, cells="codes")


def cells_of(feature: Feature) -> Cells:
    options = feature.variable.type.options
    if feature.equals is not None or (options and options.from_data):
        return "text"
    return "numbers" if feature.variable.type.kind is Kind.NUMBER else "codes"


def read_feature(table: Table, feature: Feature, columns: list[str | None]) -> Array:
    if isinstance(feature.variable, MapVariable):
        return grids.read(table, feature.variable, columns)
    entries = (read_entry(table, feature, column).reshape(-1, len(table)) for column in columns)
    return stacked(feature.variable, itertools.chain.from_iterable(entries), len(table))


def stacked(variable: Variable, entries: Iterator[Array], count: int) -> Array:
    if not variable.axes:
        return next(entries)
    table = np.empty((variable.type.size, count))
    for place, entry in zip(table, entries, strict=True):
        place[:] = entry
    return table.reshape(*variable.type.shape, count)


def read_entry(table: Table, feature: Feature, column: str | None) -> Array:
    type, span = feature.variable.type, feature.variable.span
    if column is None:
        return np.zeros((len(feature.many), len(table)) if feature.many else len(table))
    if feature.equals is not None:
        return cells.equals_text(table, column, feature.equals, span)
    if feature.many:
        return cells.many(table, column, feature.many, span)
    if type.options:
        return cells.options(table, column, type.options, span)
    if type.kind is Kind.BOOL:
        return cells.bools(table, column, span)
    return cells.numbers(table, column, span, whole=feature.whole)


def read_decision(table: Table, decision: Factor, column: str, lenient: bool) -> Array:
    type, span = decision.cell.type, decision.cell.span
    if decision.domain.many:
        return cells.many(table, column, decision.domain.many, span, lenient=lenient)
    if type.options:
        return cells.options(table, column, type.options, span, lenient=lenient)
    return cells.bools(table, column, span, lenient=lenient)
