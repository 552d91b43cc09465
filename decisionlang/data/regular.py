"""The fast way through delimited text, where every row is as wide as the header.

Polars pads a short line and may cut a long one without a word, so the shape is checked first.
"""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

_BYTES_PER_BLOCK = 1 << 18
_SAMPLE_LINES = 200
_NEWLINE, _QUOTE, _PLUS, _ZERO = b'\n"+0'


def is_empty(cells: Iterable[str]) -> bool:
    return not "".join(cells).strip()


def empty_rows(frame: pl.DataFrame) -> pl.Series:
    empty = pl.repeat(True, frame.height, eager=True)
    for cells in sorted(frame, key=lambda cells: cells.dtype == pl.String):
        if empty.any():
            is_text = cells.dtype == pl.String
            empty &= (cells.str.strip_chars() == "").fill_null(True) if is_text else cells.is_null()
    return empty


def read_regular(
    text: bytes, skipped: int, separator: str, width: int, kept: dict[int, str]
) -> tuple[pl.DataFrame, np.ndarray] | None:
    """The rows below `skipped` lines, with their own lines counted from 1; None where they are irregular."""
    start = sum(map(len, itertools.islice(io.BytesIO(text), skipped)))
    has_quotes = text.find(b'"', start) >= 0
    # Polars takes a quote that follows padding for part of the cell.
    if has_quotes and any(text.find(f'{edge} "'.encode(), start - 1) >= 0 for edge in f"{separator}\n "):
        return None
    narrow = _narrow_lines(_outline(text, skipped, separator), separator, width)
    if narrow is None:
        return None
    lines = np.arange(1, len(narrow) + 1, dtype=np.int32)
    try:
        # A quote in mid-cell can fool the check of the shape, but not Polars when it reads every column.
        frame = _parse(text, skipped, separator, width, range(width) if has_quotes else {0, *kept})
        empty = empty_rows(frame)
        if width == 1 and frame.dtypes == [pl.String]:
            empty &= frame.to_series().ne_missing("")  # pandas writes a lone blank cell as `""`
        if frame.width < width and (empty.to_numpy() & ~narrow).any():
            empty = empty_rows(_parse(text, skipped, separator, width, range(width)))
    except pl.exceptions.PolarsError:
        return None
    if frame.height != len(lines) or (narrow & ~empty.to_numpy()).any():
        return None
    frame = pl.DataFrame({name: frame[str(position)] for position, name in kept.items()})
    return (frame.filter(~empty), lines[~empty.to_numpy()]) if empty.any() else (frame, lines)


def _outline(text: bytes, skipped: int, separator: str) -> bytes:
    """Only the separators, line ends and quotes below the skipped lines."""
    others = bytes(set(range(256)) - {ord(separator), _NEWLINE, _QUOTE})
    outline = text.translate(None, others) + (b"" if text.endswith(b"\n") else b"\n")
    outline = outline.split(b"\n", skipped)[-1]
    return outline.replace(b'""', b"") if b'"' in outline else outline


def _narrow_lines(outline: bytes, separator: str, width: int) -> np.ndarray | None:
    """Which lines have no separator, as an empty one may; None if any other is not one full row."""
    rows = len(outline) // width
    if outline == (separator * (width - 1) + "\n").encode() * rows:
        return np.zeros(rows, bool)
    marks = np.frombuffer(outline, np.uint8)
    quotes, newlines = marks == _QUOTE, marks == _NEWLINE
    quoted = np.logical_xor.accumulate(quotes)
    widths = np.diff(np.flatnonzero(newlines[~(quoted | quotes)]), prepend=-1)
    # A cell that spans lines may be an unclosed quote swallowing rows, which takes a stricter parser.
    if (quoted & newlines).any() or ((widths != width) & (widths != 1)).any():
        return None
    return widths != width


def _parse(text: bytes, skipped: int, separator: str, width: int, positions: Iterable[int]) -> pl.DataFrame:
    """Columns as text, but as integers where that loses nothing: they take half the memory and time."""
    as_text: dict[str, Any] = {str(position): pl.String for position in range(width)}

    def read(source: bytes, schema: dict[str, Any]) -> pl.DataFrame:
        return pl.read_csv(
            source,
            has_header=False,
            skip_lines=skipped,
            separator=separator,
            schema=schema,
            columns=sorted(positions),
        )

    try:
        sample = read(b"".join(itertools.islice(io.BytesIO(text), skipped + _SAMPLE_LINES)), as_text)
        integers = [cells.name for cells in sample if _holds_integers(cells)]
        if integers and width > 1 and not _has_padded_integer(text, separator):
            return read(text, as_text | dict.fromkeys(integers, pl.Int64))
    except pl.exceptions.PolarsError:
        pass
    return read(text, as_text)


def _holds_integers(cells: pl.Series) -> bool:
    return cells.cast(pl.Int64, strict=False).null_count() == cells.null_count() < len(cells)


def _has_padded_integer(text: bytes, separator: str) -> bool:
    """Whether a cell may start like `007` or `+7`, which as a key is not `7`."""
    everything = np.frombuffer(text, np.uint8)
    for start in range(0, len(text), _BYTES_PER_BLOCK):
        block = everything[start : start + _BYTES_PER_BLOCK + 2]
        before, first, second = block[:-2], block[1:-1], block[2:]
        # Line ends, tabs, spaces and quotes all come before the plus sign in ASCII.
        opens_cell = (before < _PLUS) | (before == ord(separator))
        if (opens_cell & ((first == _ZERO) | (first == _PLUS)) & (second - _ZERO < 10)).any():
            return True
    return False
