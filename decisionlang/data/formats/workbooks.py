"""Excel workbooks."""

from __future__ import annotations

import functools
import io
import re
import zipfile
import zlib
from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl

from decisionlang import limits
from decisionlang.data.formats.header import HEADER_SEARCH_LINES, Likeness, Selection
from decisionlang.data.formats.regular import empty_rows
from decisionlang.data.table import Table
from decisionlang.errors import DataError, listed
from decisionlang.files import UNPACKED_BYTES

_SHEET_CELLS = limits.TABLE_CELLS // 20
_FAR_COLUMN = re.compile(rb'c r="([A-Z]{2,3})[0-9]+"[^>/]*>')
_ROW = re.compile(rb'row r="([0-9]{1,9})"[^>/]*>')
_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?", "GettingData": "#GETTING_DATA"}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def read_workbook(raw: bytes, name: str, selection: Selection) -> Table:
    import fastexcel

    try:
        if raw.startswith(b"PK"):
            _check_size(raw, name)
        book = fastexcel.read_excel(raw)
        sheet, header_row = _find_sheet(book, name, selection)
        cells = _exact_text(book, sheet)
    except (fastexcel.FastExcelError, *_DAMAGE) as fault:
        reason = str(fault).partition("\n")[0]
        raise DataError.of(f"cannot read {name} as an Excel workbook: {reason}") from None
    header = tuple(cell or "" for cell in cells.row(header_row))
    kept = selection.kept(header, f"{name} line {header_row + 1}")
    body = cells.slice(header_row + 1)
    frame = pl.DataFrame({column: body.to_series(position) for position, column in kept.items()})
    table = Table(frame, name, np.arange(body.height) + header_row + 2, "line", header)
    return table.take(~empty_rows(body).to_numpy())


def _check_size(raw: bytes, name: str) -> None:
    """The reader makes room for a sheet's whole rectangle, and ends the process if it cannot."""
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        if sum(part.file_size for part in archive.infolist()) > UNPACKED_BYTES:
            raise DataError.of(f"cannot read {name}: it is past the limit of {UNPACKED_BYTES:,} bytes")
        for part in archive.namelist():
            sheet = archive.read(part) if "worksheets/" in part else b""
            if columns := set(_FAR_COLUMN.findall(sheet)):
                column = max(columns, key=lambda letters: (len(letters), letters))
                width = functools.reduce(lambda number, letter: 26 * number + letter - ord("@"), column, 0)
                height = max(map(int, _ROW.findall(sheet)), default=1)
                if width * height > _SHEET_CELLS:
                    raise DataError.of(
                        f"a sheet of {name} reaches to column {column.decode()} and row {height}, "
                        f"which is past the limit of {_SHEET_CELLS:,} cells",
                        hint="delete any stray cell far from the table, or save the table as CSV",
                    )


def _load(book: Any, sheet: str, dtype: str) -> pl.DataFrame:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _texts_and_errors(book: Any, sheet: str) -> pl.DataFrame:
    """The reader leaves a formula that failed blank. Here it is the text that Excel shows."""
    batch, faults = book.load_sheet(
        sheet, header_row=None, skip_rows=0, dtypes="string"
    ).to_arrow_with_errors()
    columns, errors = pl.DataFrame(batch).get_columns(), defaultdict(list)
    for fault in faults.errors if faults else ():
        if kind := re.search(r"Error\((\w+)\)", fault.detail):
            row, column = fault.offset_position
            errors[column, _ERRORS.get(kind[1], f"#{kind[1].upper()}!")].append(row)
    for (column, text), rows in errors.items():
        columns[column].scatter(rows, text)
    return pl.DataFrame(columns)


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


def _exact_text(book: Any, sheet: str) -> pl.DataFrame:
    """The reader rounds a number that it turns into text, and spells a vast one out as if it were exact."""
    texts, numbers, columns = _texts_and_errors(book, sheet), _load(book, sheet, "float"), []
    # Read as bools, cells of text are null.
    truths = functools.cache(lambda: _load(book, sheet, "boolean"))
    for text, number in zip(texts, numbers, strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        if (vast := (number.abs() >= 2**53).fill_null(False)).any():
            rounded |= vast & truths()[text.name].is_not_null()
        columns.append(number.cast(pl.String).zip_with(rounded, text).alias(text.name))
    return pl.DataFrame(columns)
