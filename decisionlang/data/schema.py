"""The columns that a story reads, and their cells as values."""

from __future__ import annotations

import numpy as np

from decisionlang.data import cells
from decisionlang.data.columns import Wanted, spellings
from decisionlang.data.table import Table
from decisionlang.graph.story import Factor, Feature
from decisionlang.ops.tables import entry_names
from decisionlang.ops.types import Array, Kind


def feature_columns(feature: Feature, optional: bool = False) -> list[Wanted | None]:
    """One for each entry, in the table's order; None where `except` needs no column."""
    variable = feature.variable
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
        )
        for label, entry in entries
    ]


def decision_column(decision: Factor, optional: bool = False) -> Wanted:
    return Wanted(decision.name, (decision.column or decision.name,), decision.cell.span, optional)


def read_feature(table: Table, feature: Feature, columns: list[str | None]) -> Array:
    shape = (len(feature.many), len(table)) if feature.many else (len(table),)
    entries = [
        np.zeros(shape) if column is None else _read_entry(table, feature, column) for column in columns
    ]
    return (np.stack(entries) if len(entries) > 1 else entries[0]).reshape(
        *feature.variable.type.shape, len(table)
    )


def _read_entry(table: Table, feature: Feature, column: str) -> Array:
    type, span = feature.variable.type, feature.variable.span
    if feature.equals == "":
        return cells.blanks(table, column).astype(float)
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
