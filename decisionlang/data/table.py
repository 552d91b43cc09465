"""The user's table, with what it takes to point at one of its cells."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from decisionlang import limits
from decisionlang.data import threads
from decisionlang.errors import DataError, Diagnostic, Span, counted

IN_MEMORY = "the table"

DecimalMark = Literal[".", ","] | None

_LONGEST_CELL_SHOWN = 60
_OTHER_CELLS_SHOWN = 3
_NUMPY_TYPES = (pl.Int64, pl.Float64, pl.UInt8, pl.UInt16, pl.UInt32)


@dataclass(frozen=True, eq=False)
class Table:
    frame: pl.DataFrame
    name: str = IN_MEMORY
    lines: np.ndarray | None = None
    """Each row's line in its file, or its number from 1. None where rows are simply numbered."""
    unit: Literal["line", "row"] = "row"
    header: tuple[str, ...] = ()
    """The names of all the source's columns, including those that `frame` leaves out."""
    decimal_mark: DecimalMark = "."
    """The mark that the file as a whole uses, or None where it could be either."""
    blank: tuple[str, ...] = ()
    """The user's own codes for a blank cell."""
    folder: Path = Path()
    """Where the files that its cells name are looked for."""
    conventions: dict[str, str] = field(default_factory=dict)
    """The decimal mark, or the order of day and month, that a column has proved. Parts share this."""
    has_nulls: bool = False
    """Whether the format has a null that is not the empty text."""

    def __len__(self) -> int:
        return self.frame.height

    def take(self, rows: np.ndarray | slice) -> Table:
        """The rows at these positions, or where this mask is true."""
        if isinstance(rows, slice):
            numbered = np.arange(*rows.indices(len(self))) + 1 if self.lines is None else self.lines[rows]
            return replace(self, frame=self.frame[rows], lines=numbered)
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64, copy=False)
        if len(rows) == len(self) and (rows[1:] > rows[:-1]).all():
            return self
        lines = rows + 1 if self.lines is None else self.lines[rows]
        if 4 * len(rows) < len(self):
            return replace(self, frame=self.frame[rows], lines=lines)
        # Joining a column's chunks copies all of it, but makes gathering several times faster.
        columns = threads.each(lambda cells: cells.rechunk().gather(rows), self.frame, len(rows))
        return replace(
            self, frame=pl.DataFrame(dict(zip(self.frame.columns, columns, strict=True))), lines=lines
        )

    def only(self, columns: Iterable[str]) -> Table:
        return replace(self, frame=pl.DataFrame({column: self.frame[column] for column in columns}))

    def line(self, row: int) -> int:
        return int(row + 1 if self.lines is None else self.lines[row])

    def place(self, row: int) -> str:
        if self.unit == "line":
            return f"{self.name} line {self.line(row)}"
        return f"row {self.line(row)} of {self.name}, counting from 1"

    def first(self, rows: np.ndarray) -> int:
        """Of these rows, the one that stands first in the source."""
        return int(self._in_file_order(rows)[0])

    def places(self, rows: np.ndarray) -> str:
        rows = self._in_file_order(rows)
        more = f", and {counted(len(rows) - 1, 'more row')}" if len(rows) > 1 else ""
        return self.place(rows[0]) + more

    def cell(self, row: int, column: str) -> str:
        """A cell as a message shows it."""
        text = as_text(self.frame[column].slice(int(row), 1)).item() or ""
        text = text.removesuffix(".0") if self.frame.schema[column].is_float() else text
        text = "".join(letter if letter.isprintable() else " " for letter in text[:200]).strip()
        return text if len(text) <= _LONGEST_CELL_SHOWN else text[:_LONGEST_CELL_SHOWN] + "..."

    def fault(
        self, column: str, rows: np.ndarray, problem: str, span: Span | None, hint: str | None = None
    ) -> Diagnostic:
        """Says that these cells of a column share a problem, such as "is not a number"."""
        rows = self._in_file_order(rows)
        first = self.cell(rows[0], column)
        subject = f"`{first}`" if first else "an empty cell"
        message = f"{subject} in column `{column.strip()}` {problem} ({self.places(rows)}"
        others = [
            f"`{self.cell(row, column)}` on {self.unit} {self.line(row)}"
            for row in rows[1 : 1 + _OTHER_CELLS_SHOWN]
        ]
        if others:
            message += f": {', '.join(others)}{', ...' if len(rows) > 1 + len(others) else ''}"
        return Diagnostic(message + ")", span, hint)

    def _in_file_order(self, rows: np.ndarray) -> np.ndarray:
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return np.sort(rows) if self.lines is None else rows[np.argsort(self.lines[rows], kind="stable")]


def check_size(name: str, rows: int, columns: int) -> None:
    if rows * columns > limits.TABLE_CELLS:
        size = f"{counted(rows, 'row')} of {counted(columns, 'column')}"
        message = f"{name} has {size}, which is past the limit of {limits.TABLE_CELLS:,} cells"
        raise DataError.of(message, hint="split it, or take a sample of its rows")


def as_array(cells: pl.Series, dtype: type) -> np.ndarray:
    """A column of numbers in an array of its own, copied only once. A null is NaN."""
    cells = cells if cells.dtype in _NUMPY_TYPES and not cells.has_nulls() else cells.cast(pl.Float64)
    return np.concatenate([chunk.to_numpy() for chunk in cells.get_chunks()], dtype=dtype, casting="unsafe")


def as_text(cells: pl.Series) -> pl.Series:
    """Any column as a text file would hold it."""
    if isinstance(cells.dtype, pl.Array):
        cells = cells.arr.to_list()
    if isinstance(cells.dtype, pl.List) and not cells.dtype.inner.is_nested():
        cells = cells.cast(pl.List(pl.String)).list.join(", ")
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Duration, pl.Binary):
        return pl.Series(cells.name, [_as_word(cell) for cell in cells.to_list()], pl.String)
    return cells.cast(pl.String)


def _as_word(cell: object) -> str | None:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return None if cell is None else str(cell)
