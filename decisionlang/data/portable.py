"""A table that reads the same by itself, and in any part, as it did within its file."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from decisionlang.data.dates import as_datetimes
from decisionlang.data.numerals import parse_numbers
from decisionlang.data.table import Table


def portable(table: Table) -> Table:
    """Text whose meaning other cells settled, such as `1,234` or `03/04/2026`, becomes numbers and dates."""
    typed = [
        pl.Series(column, parse_numbers(table, column, None)[0], nan_to_null=True)
        if convention in (".", ",")
        else as_datetimes(table, column)
        for column, convention in table.conventions.items()
    ]
    return replace(table, frame=table.frame.with_columns(typed), decimal_mark=".", conventions={})
