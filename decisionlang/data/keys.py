"""Columns that say whose a row is, and when it happened."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from decisionlang.data.cells import blanks
from decisionlang.data.dates import parse_dates
from decisionlang.data.numerals import parse_numbers
from decisionlang.data.table import Table, as_text
from decisionlang.data.words import (
    BLANK_WORDS,
    as_int64,
    as_number,
    distinct,
    distinct_integers,
    is_blank,
    label,
)
from decisionlang.errors import DataError, Span

# Long ids as a spreadsheet or a float leaves them.
_ROUNDED_ID = re.compile(r"[0-9][.,][0-9]+(E\+(1[1-9]|[2-9][0-9])|e\+(1[5-9]|[2-9][0-9]))")


class Times(NamedTuple):
    values: np.ndarray
    is_count: bool
    """Whole numbers, such as rounds, which may be expected to rise by one."""
    is_dated: bool
    """Dates, which never start again from one game to the next."""


def keys(table: Table, column: str, span: Span | None, role: str = "a group") -> tuple[np.ndarray, list[str]]:
    """A code for each row, and the labels that the codes stand for, in natural order."""
    cells = table.frame[column]
    if cells.dtype.is_numeric():
        refuse_blanks(table, column, span, role)
        if cells.dtype.is_float():
            exact_up_to = 2**53 if cells.dtype == pl.Float64 else 2**24
            _refuse_rounded(table, column, (cells.abs() >= exact_up_to).to_numpy(), span)
        if (whole := as_int64(cells)) is not None and (cells.dtype.is_integer() or (cells == whole).all()):
            codes, values = distinct_integers(whole)
            return codes, list(map(str, values.tolist()))
    positions, texts = distinct(cells)
    if any(is_blank(text, table.blank) for text in texts):
        refuse_blanks(table, column, span, role)
    names = list(map(label, texts))
    if any(rounded := [bool(_ROUNDED_ID.fullmatch(name)) for name in names]):
        _refuse_rounded(table, column, np.array(rounded)[positions], span)
    labels = sorted(set(names), key=_natural_order)
    code_of = {name: code for code, name in enumerate(labels)}
    return np.array([code_of[name] for name in names], np.int64)[positions], labels


def _natural_order(name: str) -> tuple[Any, ...]:
    """Numbers by value, then words with `game2` before `game10`."""
    if (number := as_number(name)) is not None:
        return 0, number, name
    parts = re.split("([0-9]{1,40})", name.casefold())
    return 1, [int(part) if at % 2 else part for at, part in enumerate(parts)], name


def _refuse_rounded(table: Table, column: str, rounded: np.ndarray, span: Span | None) -> None:
    if rounded.any():
        problem = "looks like a long id that was rounded, so different ids may have become one"
        raise DataError(table.fault(column, rounded, problem, span, "keep long ids as text or as integers"))


def refuse_blanks(table: Table, column: str, span: Span | None, role: str) -> None:
    cells = table.frame[column]
    if cells.dtype.is_integer() and not cells.has_nulls() and not table.blank:
        return
    if (blank := blanks(table, column)).any():
        problem = f"leaves its row without {role}"
        raise DataError(
            table.fault(column, blank, problem, span, "fill it in, or leave the row out with `keep`")
        )


def times(table: Table, column: str, span: Span | None) -> np.ndarray:
    """Values that sort as the column's numbers or dates do."""
    return read_times(table, column, span).values


def read_times(table: Table, column: str, span: Span | None) -> Times:
    cells = table.frame[column]
    if cells.dtype.is_temporal() and not cells.has_nulls():
        return Times(
            cells.to_physical().cast(pl.Int64).to_numpy(), False, cells.dtype in (pl.Date, pl.Datetime)
        )
    if not cells.dtype.is_numeric():
        cells = as_text(cells).str.strip_chars()
    if cells.dtype != pl.String or table.blank or cells.has_nulls() or cells.is_in(list(BLANK_WORDS)).any():
        refuse_blanks(table, column, span, "a place in time")
    if (cells.dtype.is_integer() or cells.dtype == pl.String) and (whole := as_int64(cells)) is not None:
        return Times(whole, True, False)
    values, unreadable = parse_numbers(table, column, span)
    if 2 * len(unreadable) > len(values):
        values, is_dated = parse_dates(table, column, span)
        return Times(values, False, is_dated)
    if len(unreadable := np.flatnonzero(np.isnan(values))):
        raise DataError(
            table.fault(column, unreadable, "is not a number, as the column's other cells are", span)
        )
    return Times(values, bool((np.floor(values) == values).all()), False)
