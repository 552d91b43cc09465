"""Excel workbooks."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from decisionlang.data.header import HEADER_SEARCH_LINES, Likeness, Selection
from decisionlang.data.regular import empty_rows
from decisionlang.data.table import Table
from decisionlang.errors import DataError, listed


def read_workbook(raw: bytes, name: str, selection: Selection) -> Table:
    import fastexcel

    try:
        book = fastexcel.read_excel(raw)
        sheet, header_row = _find_sheet(book, name, selection)
        cells = _exact_text(_load(book, sheet, "string"), _load(book, sheet, "float"))
    except fastexcel.FastExcelError as fault:
        reason = str(fault).partition("\n")[0]
        raise DataError.of(f"cannot read {name} as an Excel workbook: {reason}") from None
    header = tuple(cell or "" for cell in cells.row(header_row))
    kept = selection.kept(header, f"{name} line {header_row + 1}")
    body = cells.slice(header_row + 1)
    frame = pl.DataFrame({column: body.to_series(position) for position, column in kept.items()})
    table = Table(frame, name, np.arange(body.height) + header_row + 2, "line", header)
    return table.take(~empty_rows(body).to_numpy())


def _load(book: Any, sheet: str, dtype: str) -> pl.DataFrame:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _find_sheet(book: Any, name: str, selection: Selection) -> tuple[str, int]:
    found: dict[str, tuple[Likeness, int]] = {}
    for sheet in book.sheet_names:
        top = _load(book, sheet, "string").head(HEADER_SEARCH_LINES).rows()
        rows = {at: [cell or "" for cell in row] for at, row in enumerate(top) if any(row)}
        if rows:
            best = max(rows, key=lambda at: selection.likeness(rows[at]))
            found[sheet] = selection.likeness(rows[best]), best
    if not found:
        raise DataError.of(f"{name} is empty")
    most = max(likeness for likeness, _ in found.values())
    sheets = [sheet for sheet, (likeness, _) in found.items() if likeness == most]
    if len(sheets) > 1 and most.wanted_names:
        raise DataError.of(
            f"more than one sheet of {name} has the spec's columns: {listed(sheets)}",
            hint="save the sheet that you mean as a file of its own",
        )
    return sheets[0], found[sheets[0]][1]


def _exact_text(texts: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """The reader rounds a number that it turns into text, so those are put back."""
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        columns.append(number.cast(pl.String).zip_with(rounded, text).alias(text.name))
    return pl.DataFrame(columns)
