"""Numbers written as text, with either decimal mark and with or without thousands marks."""

from __future__ import annotations

import re
from decimal import Decimal
from mmap import mmap

import numpy as np
import polars as pl

from decisionlang.data.table import DecimalMark, Table, as_array, as_text
from decisionlang.data.words import BLANK_WORDS, as_number, folded
from decisionlang.errors import DataError, Span

_SAMPLE_BYTES = 1 << 16
_FEW_CELLS = 200
_SPACERS = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_LEADING_GROUP = "[-+]?[1-9][0-9]{0,2}"
_EITHER_WAY = rf"^{_LEADING_GROUP}[.,][0-9]{{3}}$"
_TRUTHS = {"true": 1.0, "false": 0.0}


def decimal_mark_of(text: bytes | mmap, separator: str) -> DecimalMark:
    """The mark that a file's first cells prove it to use. Semicolons alone leave it open."""
    if separator == ",":
        return "."
    sample = text[:_SAMPLE_BYTES].decode(errors="ignore")
    comma, point = (_proves(sample, mark, separator) for mark in ",.")
    if comma:
        return None if point else ","
    return None if separator == ";" and not point else "."


def _proves(sample: str, mark: str, separator: str) -> bool:
    edge = rf'[{re.escape(separator)}\r\n" ]'
    number = rf"(?!{_LEADING_GROUP}[.,][0-9]{{3}}{edge})-?[0-9]+[{mark}][0-9]+"
    return mark in sample and bool(re.search(f"{edge}{number}{edge}", sample))


def parse_numbers(table: Table, column: str, span: Span | None) -> tuple[np.ndarray, np.ndarray]:
    """A column's values, NaN where blank or unreadable; and the rows that are unreadable."""
    cells, unreadable = table.frame[column], np.zeros(0, np.int64)
    if cells.dtype in (pl.Float32, pl.Float16):
        values = widened(cells.to_numpy())
    elif cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        values = as_array(cells, np.float64)
    else:
        texts = as_text(cells)
        if (
            table.conventions.get(column, table.decimal_mark) == ","
            and not texts.str.contains(".", literal=True).any()
        ):
            parsed = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            is_plain = not _has_more_than_blanks(texts, parsed)
            if is_plain and texts.str.contains(",", literal=True).any():
                table.conventions[column] = ","
        else:
            parsed = texts.cast(pl.Float64, strict=False)
            is_plain = table.conventions.get(column, table.decimal_mark) == "." and not _has_more_than_blanks(
                texts, parsed
            )
        if not is_plain:
            texts = _without_blanks(texts, table.blank)
            parsed = _parse_spelled(texts, table, column, span)
            unreadable = (parsed.is_null() & texts.is_not_null()).arg_true().to_numpy()
        values = as_array(parsed, np.float64)
    for code in map(as_number, table.blank):
        if code is not None:
            values[values == float(_as_stored(code, cells))] = np.nan
    return values, unreadable


def _as_stored(code: Decimal, cells: pl.Series) -> Decimal | np.ndarray:
    return widened(np.array(code, np.float32)) if cells.dtype == pl.Float32 else code


def widened(narrow: np.ndarray) -> np.ndarray:
    """Short floats as the decimals that they print as, so that 0.6 stays 0.6 and not 0.60000002."""
    values = narrow.astype(float)
    inexact = (np.floor(values) < values) | (np.abs(values) > 2 ** (np.finfo(narrow.dtype).nmant + 1))
    if narrow.dtype == np.float32 and narrow.size > _FEW_CELLS:
        decimals = pl.LazyFrame([narrow[inexact]]).cast(pl.String).cast(pl.Float64)
        values[inexact] = decimals.collect(engine="streaming").to_series().to_numpy()
    else:
        unique, positions = np.unique(narrow[inexact], return_inverse=True)
        values[inexact] = unique.astype(str).astype(float)[positions]
    return values


def _has_more_than_blanks(texts: pl.Series, parsed: pl.Series) -> bool:
    if parsed.null_count() == texts.null_count():
        return False
    return not texts.filter(parsed.is_null()).is_in(list(BLANK_WORDS)).all()


def _without_blanks(texts: pl.Series, codes: tuple[str, ...]) -> pl.Series:
    texts = texts.str.strip_chars().str.replace("\N{MINUS SIGN}", "-", literal=True)
    blank = texts.is_in(list(BLANK_WORDS))
    if codes:
        blank |= texts.str.to_lowercase().is_in(list(map(folded, codes)))
    return texts.set(blank.fill_null(False), None)


def _parse_spelled(texts: pl.Series, table: Table, column: str, span: Span | None) -> pl.Series:
    by_point, by_comma = _read_with(texts, ".", ","), _read_with(texts, ",", ".")
    only_point = by_point.is_not_null() & by_comma.is_null()
    only_comma = by_comma.is_not_null() & by_point.is_null()
    if only_point.any() and only_comma.any():
        rare, usual = sorted((only_comma, only_point), key=lambda rows: rows.sum())
        example = usual.arg_true()[0]
        other = f"`{table.cell(example, column)}` on {table.unit} {table.line(example)}"
        problem = f"has another decimal mark than {other}"
        raise DataError(table.fault(column, rare.to_numpy(), problem, span, "use one mark throughout"))
    mark = "." if only_point.any() else "," if only_comma.any() else table.conventions.get(column)
    if mark is None:
        _refuse_ambiguous(texts, table, column, span)
        mark = table.decimal_mark or "."
    if (by_point != by_comma).any():
        table.conventions[column] = mark
    parsed = by_comma if mark == "," else by_point
    if parsed.null_count() > texts.null_count():
        truths = texts.str.to_lowercase().replace_strict(_TRUTHS, default=None, return_dtype=pl.Float64)
        parsed = parsed.fill_null(truths)
    return parsed


def _read_with(texts: pl.Series, decimal: str, thousands: str) -> pl.Series:
    """Null where a cell is no number under this convention."""
    groups = rf"(([{thousands}][0-9]{{3}})+|([{_SPACERS}][0-9]{{3}})+)"
    grouped = texts.str.contains(rf"^{_LEADING_GROUP}{groups}([{decimal}][0-9]*)?$")
    if grouped.any():
        texts = texts.str.replace_all(f"[{thousands}{_SPACERS}]", "").zip_with(
            grouped.fill_null(False), texts
        )
    if decimal == ",":
        texts = texts.set(texts.str.contains(".", literal=True).fill_null(False), None)
        texts = texts.str.replace(",", ".", literal=True)
    return texts.cast(pl.Float64, strict=False)


def _refuse_ambiguous(texts: pl.Series, table: Table, column: str, span: Span | None) -> None:
    """The rest of the file can vouch for a decimal mark, but only the column itself for a thousands mark."""
    doubtful = texts.str.contains(_EITHER_WAY)
    if table.decimal_mark:
        doubtful &= ~texts.str.contains(table.decimal_mark, literal=True)
    if doubtful.any():
        rows = doubtful.arg_true().to_numpy()
        whole, fraction = re.split("[.,]", texts[int(rows[0])])
        problem = f"is ambiguous: its mark may be a decimal or a thousands mark, as in {whole}{fraction}"
        hint = "save the column without thousands marks, or with a number of decimals other than three"
        raise DataError(table.fault(column, rows, problem, span, hint))
