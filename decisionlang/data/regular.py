"""The fast way through delimited text, where quotes are sound and every row is as wide as the first."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from decisionlang.data import shape
from decisionlang.data.columns import Cells
from decisionlang.data.content import Content
from decisionlang.data.table import DecimalMark
from decisionlang.data.threads import each
from decisionlang.data.words import BLANK_WORDS

_SAMPLE_LINES = 1000
_OTHERS_FILLED = "others filled"
# Polars refuses a line that is too long only if it reads every column.
_EVERY_COLUMN = pl.QueryOptFlags(projection_pushdown=False)


def is_empty(cells: Iterable[str]) -> bool:
    return not "".join(cells).strip()


def empty_rows(frame: pl.DataFrame) -> pl.Series:
    empty = pl.repeat(True, frame.height, eager=True)
    for cells in sorted(frame, key=lambda cells: cells.dtype == pl.String):
        if empty.any():
            is_text = cells.dtype == pl.String
            empty &= (cells.str.strip_chars() == "").fill_null(True) if is_text else cells.is_null()
    return empty


@dataclass(frozen=True)
class Body:
    """The lines below the header."""

    content: Content
    skipped: int
    separator: str
    width: int
    decimal_mark: DecimalMark

    def scan(self, source: bytes | Path, types: Mapping[int, Any], **options: Any) -> pl.LazyFrame:
        schema = {str(at): types.get(at, pl.String) for at in range(self.width)}
        return pl.scan_csv(
            source,
            has_header=False,
            skip_lines=self.skipped,
            separator=self.separator,
            schema=schema,
            glob=False,
            **options,
        )


def read_regular(body: Body, kept: Mapping[int, Cells]) -> tuple[dict[int, pl.Series], np.ndarray] | None:
    """The kept columns, and each row's line counted from 1 below the header; None if it is irregular."""
    content, start = body.content, sum(map(len, body.content.lines(body.skipped)))
    has_quotes = content.has(b'"', start)
    with ThreadPoolExecutor(1) as meanwhile:
        is_sound = meanwhile.submit(shape.quotes_are_sound, content, start, body.separator)
        try:
            frame, has_blank_words = _parse(body, start, kept)
            if not is_sound.result():
                return None
            empty = _empty(body, frame, has_blank_words)
        except pl.exceptions.PolarsError:
            return None
    lines = np.arange(1, frame.height + 1, dtype=np.int32)
    # Polars pads a short line without a word, and does not say where a cell spans lines.
    may_be_short = (frame[str(body.width - 1)].is_null() & ~empty).any()
    if may_be_short and not has_quotes:
        may_be_short = content.count(body.separator.encode(), start) != frame.height * (body.width - 1)
    if may_be_short or (has_quotes and shape.line_count(content, start) != frame.height):
        lines, widths = shape.records(content, start, body.separator)
        if len(lines) != frame.height or (widths != body.width)[~empty.to_numpy()].any():
            return None
    elif content.view[-1:] == body.separator.encode() and not frame[str(body.width - 1)].tail(1).has_nulls():
        return None
    if empty.any():
        frame, lines = frame.filter(~empty), lines[~empty.to_numpy()]
    columns = each(
        lambda at: _whole_if_lossless(frame[str(at)]) if kept[at] == "text" else frame[str(at)],
        kept,
        frame.height,
    )
    return dict(zip(kept, columns, strict=True)), lines


def _parse(body: Body, start: int, kept: Mapping[int, Cells]) -> tuple[pl.DataFrame, bool]:
    """With numbers as such, if the first lines are a guide; and whether a word such as `NA` became null."""
    names = list(map(str, {*kept, body.width - 1}))
    others = [pl.col(str(at)).is_not_null() for at in range(body.width) if str(at) not in names]
    outputs = *names, pl.any_horizontal(others or False).alias(_OTHERS_FILLED)

    def read(types: Mapping[int, Any], **options: Any) -> pl.DataFrame:
        rows = body.scan(body.content.source, types, **options).select(outputs)
        return rows.collect(engine="streaming", optimizations=_EVERY_COLUMN)

    # Polars would take a point for a decimal mark as well.
    has_commas = body.decimal_mark == "," and not body.content.has(b".", start)
    try:
        sample = body.scan(b"".join(body.content.lines(body.skipped + _SAMPLE_LINES)), {}).collect()
        guesses = {
            at: _guess(
                sample[str(at)], cells, "," if has_commas else "." if body.decimal_mark == "." else None
            )
            for at, cells in kept.items()
            if cells != "text" and body.width > 1
        }
        if types := {at: type for at, (type, _) in guesses.items() if type}:
            blanks = {str(at): word for at, (_, word) in guesses.items() if word}
            return read(types, decimal_comma=has_commas, null_values=blanks or None), bool(blanks)
    except pl.exceptions.PolarsError:
        pass
    return read({}), False


def _guess(sample: pl.Series, cells: Cells, mark: DecimalMark) -> tuple[Any, str | None]:
    """A type of number, and the word for a blank."""
    blanks = sample.filter(sample.is_in(list(BLANK_WORDS - {""})))
    word = blanks[0] if len(blanks) and cells == "numbers" else None
    filled = sample.filter(sample != (word or "")).str.strip_chars_start()
    if len(filled) and not filled.cast(pl.Int64, strict=False).has_nulls():
        return pl.Int64, word
    if cells == "numbers" and mark and filled.str.contains(mark, literal=True).any():
        numbers = filled.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
        return (None, None) if numbers.has_nulls() else (pl.Float64, word)
    return None, None


def _empty(body: Body, frame: pl.DataFrame, has_blank_words: bool) -> pl.Series:
    empty = empty_rows(frame.drop(_OTHERS_FILLED))
    if body.width == 1:
        return empty & frame["0"].ne_missing("")  # pandas writes a lone blank cell as `""`
    if (empty if has_blank_words else empty & frame[_OTHERS_FILLED]).any():
        is_blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
        return body.scan(body.content.source, {}).select(is_blank).collect(engine="streaming").to_series()
    return empty


def _whole_if_lossless(texts: pl.Series) -> pl.Series:
    """Integers are quicker to compare, but as keys `007` and `+7` are not `7`."""
    if texts.head(_SAMPLE_LINES).str.contains("[^-0-9 ]").any():
        return texts
    whole = texts.cast(pl.Int64, strict=False)
    if whole.null_count() > texts.null_count():
        texts, given = texts.str.strip_chars(), texts
        if (whole := texts.cast(pl.Int64, strict=False)).null_count() > texts.null_count():
            return given
    doubtful = texts.filter(texts < "1").unique()
    is_lossless = (doubtful.cast(pl.Int64).cast(pl.String) == doubtful).all()
    return whole if is_lossless and whole.null_count() < len(whole) else texts
