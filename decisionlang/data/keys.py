"""Columns that say whose a row is, and when it happened."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from decisionlang.data.cells import blanks, refuse_errors
from decisionlang.data.dates import DAY, day_length, iso_times, parse_dates
from decisionlang.data.numerals import parse_numbers
from decisionlang.data.table import Table, as_text
from decisionlang.data.words import (
    BLANK_WORDS,
    as_int64,
    as_labels,
    as_trimmed,
    distinct_integers,
    distinct_texts,
)
from decisionlang.errors import DataError, Diagnostic, Span

# Long ids as a spreadsheet or a float leaves them.
_ROUNDED_ID = r"^[0-9][.,][0-9]+(E\+(1[1-9]|[2-9][0-9])|e\+(1[5-9]|[2-9][0-9]))$"


class Times(NamedTuple):
    values: np.ndarray
    is_count: bool
    """Whole numbers, such as rounds, which may be expected to rise by one."""
    is_dated: bool
    """Dates, which never start again from one game to the next."""
    day: int = 0
    """For times of day, the length of a day."""


def keys(table: Table, column: str, span: Span | None, role: str = "a group") -> tuple[np.ndarray, list[str]]:
    """A code for each row, and the labels that the codes stand for, in natural order."""
    codes, labels = key_codes(table, column, span, role)
    return codes, labels.cast(pl.String).to_list()


def key_codes(
    table: Table, column: str, span: Span | None, role: str = "a group", in_order: bool = True
) -> tuple[np.ndarray, pl.Series]:
    """Like `keys`, but without the cost of a Python string for each label."""
    cells = table.frame[column]
    if cells.dtype.is_numeric():
        refuse_blanks(table, column, span, role)
        if cells.dtype.is_float():
            exact_up_to = 2**53 if cells.dtype == pl.Float64 else 2**24
            _refuse_rounded(table, column, (cells.abs() >= exact_up_to).to_numpy(), span)
        if (whole := as_int64(cells)) is not None and (cells.dtype.is_integer() or (cells == whole).all()):
            codes, values = distinct_integers(whole)
            return codes, pl.Series(values)
    positions, texts = distinct_texts(cells)
    names = as_labels(texts)
    refuse_errors(table, column, positions, names, span)
    if table.blank or names.is_in(list(BLANK_WORDS)).any():
        refuse_blanks(table, column, span, role)
    if (rounded := names.str.contains(_ROUNDED_ID)).any():
        _refuse_rounded(table, column, rounded.to_numpy()[positions], span)
    if not in_order and (names == texts).all():
        return positions.astype(np.int64), names
    labels = _in_natural_order(names.unique())
    return names.cast(pl.Enum(labels)).to_physical().cast(pl.Int64).to_numpy().take(positions), labels


def _in_natural_order(names: pl.Series) -> pl.Series:
    """Numbers by value, then words with `game2` before `game10`."""
    name, width = pl.first(), min(40, names.str.len_bytes().to_numpy().max(initial=1))
    number = name.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    padded = name.str.to_lowercase().str.replace_all("[0-9]+", "0" * width + "${0}")
    padded = padded.str.replace_all(f"0*([0-9]{{{width}}})", "\0${1}")
    by = pl.when(number.is_finite()).then(number), padded, name
    return names.to_frame().select(name.sort_by(by, nulls_last=True)).to_series()


def case_warning(table: Table, column: str, span: Span | None) -> Diagnostic | None:
    """Labels that differ only in letter case stay apart, as ids may; but names seldom do so on purpose."""
    if table.frame[column].dtype.is_numeric():
        return None
    positions, texts = distinct_texts(table.frame[column])
    if not as_trimmed(texts).str.to_lowercase().is_duplicated().any():
        return None
    names = as_labels(texts).unique().sort()
    if not len(twins := names.filter(names.str.to_lowercase().is_duplicated())):
        return None
    one, other = twins.filter(twins.str.to_lowercase() == twins.str.to_lowercase()[0])[:2]
    problem = f"differs from `{other}` only in letter case, and is kept apart from it"
    rows = (as_labels(texts) == one).to_numpy()[positions]
    return replace(
        table.fault(column, rows, problem, span, "if they are the same, write them alike"), severity="warning"
    )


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
        values = cells.to_physical().cast(pl.Int64).to_numpy()
        return Times(values, False, cells.dtype in (pl.Date, pl.Datetime), day_length(cells, values))
    if not cells.dtype.is_numeric():
        if (stamps := iso_times(cells := as_text(cells))) is not None and not table.blank:
            return Times(stamps, False, True, day_length(cells, stamps))
        cells = cells.str.strip_chars()
    if cells.dtype != pl.String or table.blank or cells.has_nulls() or cells.is_in(list(BLANK_WORDS)).any():
        refuse_blanks(table, column, span, "a place in time")
    if (cells.dtype.is_integer() or cells.dtype == pl.String) and (whole := as_int64(cells)) is not None:
        return Times(whole, True, False)
    values, unreadable = parse_numbers(table, column, span)
    if 2 * len(unreadable) > len(values):
        values, is_dated = parse_dates(table, column, span)
        return Times(values, False, is_dated, day_length(as_text(cells), values) if is_dated else DAY)
    if len(unreadable := np.flatnonzero(np.isnan(values))):
        raise DataError(
            table.fault(column, unreadable, "is not a number, as the column's other cells are", span)
        )
    return Times(values, bool((np.floor(values) == values).all()), False)
