"""Columns as float64 arrays, with NaN for a blank, or a message that names the cells at fault."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from decisionlang.data.numerals import parse_numbers
from decisionlang.data.table import Table, as_text
from decisionlang.data.words import (
    BLANK_WORDS,
    as_trimmed,
    distinct,
    distinct_texts,
    folded,
    is_blank,
    label,
    option_finder,
    trimmed,
    written_forms,
)
from decisionlang.errors import DataError, Diagnostic, Span, did_you_mean, listed
from decisionlang.ops.types import BOOL_OPTIONS, OptionSet

UNREADABLE = -2.0
"""What a lenient reading gives for a cell that is neither blank nor an option."""

_UNOBSERVED = "?"
_ERROR = re.compile(r"#[¡¿]?[A-Z/0]{3,}[!?]|#GETTING_DATA")
_MISSING_CODES = [float("9" * digits + last) for digits in range(1, 10) for last in "789"] + [999.9, 9999.9]
_MISSING_CODES += [-code for code in _MISSING_CODES]


def numbers(table: Table, column: str, span: Span | None, *, whole: bool = False) -> np.ndarray:
    values, rows = parse_numbers(table, column, span)
    if len(rows):
        hint = _blank_hint(table.cell(rows[0], column))
        raise DataError(table.fault(column, rows, "is not a number", span, hint))
    if (
        whole
        and not table.frame[column].dtype.is_integer()
        and (fractional := np.floor(values) < values).any()
    ):
        hint = "declare the feature as a `number` if it can have a fraction"
        raise DataError(table.fault(column, fractional, "is not a whole number", span, hint))
    return values


def bools(table: Table, column: str, span: Span | None, *, lenient: bool = False) -> np.ndarray:
    return options(table, column, BOOL_OPTIONS, span, lenient=lenient)


def options(
    table: Table, column: str, options: OptionSet, span: Span | None, *, lenient: bool = False
) -> np.ndarray:
    """Each cell's position in the set."""
    find = option_finder(options)
    positions, texts = distinct(table.frame[column])
    values = np.full(len(texts), UNREADABLE)
    for at, text in enumerate(texts):
        if (option := find(text)) is not None:
            values[at] = option
        elif is_blank(text, table.blank):
            values[at] = np.nan
    refuse_errors(table, column, positions, texts, span)
    if not lenient and (wrong := values == UNREADABLE).any():
        raise DataError(unreadable(table, column, wrong[positions], options, span))
    return values.take(positions)


def many(
    table: Table, column: str, options: OptionSet, span: Span | None, *, lenient: bool = False
) -> np.ndarray:
    """Whether each option is listed, as [options, rows]."""
    find = option_finder(options)
    positions, texts = distinct(table.frame[column])
    refuse_errors(table, column, positions, texts, span)
    values = np.zeros((len(options), len(texts)))
    for at, text in enumerate(texts):
        found = [find(word) for word in _listed_words(text, find)]
        if is_unobserved(text, table.blank) and (None in found or not found):
            values[:, at] = np.nan
        elif None in found:
            values[:, at] = UNREADABLE
        else:
            values[np.array(found, np.int64), at] = 1
    if not lenient and (wrong := values[0] == UNREADABLE).any():
        raise DataError(unreadable(table, column, wrong[positions], options, span, many=True))
    return values.take(positions, axis=1)


def is_unobserved(text: str, codes: tuple[str, ...]) -> bool:
    """Of the cell of a `many`, where an empty one lists no option."""
    return text.strip() == _UNOBSERVED or is_blank(text, codes) if trimmed(text) else "" in codes


def spells_empty_lists(cells: pl.Series) -> bool:
    """Whether a `many` column has a way other than null to list no option."""
    return cells.dtype.is_nested() or bool((as_text(cells) == "").any())


def with_nulls_settled(table: Table, columns: Iterable[str], spelled: Collection[str] = ()) -> Table:
    """In these `many` columns, a null beside lists or empty texts is unobserved. Any other is an empty cell.

    Afterwards, each part of a column reads as it does within the whole.
    """
    for column in columns:
        cells = table.frame[column]
        if cells.has_nulls() and (column in spelled or spells_empty_lists(cells)):
            settled = as_text(cells).fill_null("NaN" if table.has_nulls else "")
            table = replace(table, frame=table.frame.with_columns(settled))
    return table


def refuse_errors(
    table: Table, column: str, positions: np.ndarray, texts: Sequence[str] | pl.Series, span: Span | None
) -> None:
    """Where any text would do, a formula that failed would pass for a value. Takes what `distinct` gives."""
    suspects = texts.filter(texts.str.starts_with("#")) if isinstance(texts, pl.Series) else texts
    if errors := [text for text in filter(_ERROR.fullmatch, suspects) if not is_blank(text, table.blank)]:
        rows = pl.Series(texts).is_in(errors).to_numpy()[positions]
        hint = f"mend its formula; or {_blank_hint(table.cell(table.first(rows), column))}"
        raise DataError(table.fault(column, rows, "is a spreadsheet's error", span, hint))


def among(table: Table, column: str, labels: Sequence[str], otherwise: float) -> np.ndarray:
    """Each cell's position among labels that the data gave."""
    place = {name: at for at, name in enumerate(labels)}
    positions, texts = distinct(table.frame[column])
    refuse_errors(table, column, positions, texts, None)
    values = [np.nan if is_blank(text, table.blank) else place.get(label(text), otherwise) for text in texts]
    return np.array(values, float)[positions]


def _listed_words(text: str, find: Callable[[str], int | None]) -> list[str]:
    """Splits no further than it must, since a code may itself hold a space."""
    if find(text) is not None and not re.fullmatch(r"\s*-?[0-9]+,[0-9]+\s*", text):
        return [text]
    text = trimmed(text)
    # A list that Python or JSON wrote into the cell.
    if text[:1] + text[-1:] in ("[]", "{}", "()"):
        text = re.sub("['\"]", "", text[1:-1])
    parts = filter(str.strip, re.split("[,;|]", text))
    return [word for part in parts for word in (part.split() if find(part) is None else [part])]


def unreadable(
    table: Table, column: str, rows: np.ndarray, expected: OptionSet, span: Span | None, *, many: bool = False
) -> Diagnostic:
    """The error for cells that hold no option of the set."""
    if expected == BOOL_OPTIONS and not many:
        advice = "write 1 or 0, true or false, or yes or no; for other words, declare a `set` as the type"
        return table.fault(column, rows, "is not a bool", span, advice)
    word = as_text(table.frame[column].slice(table.first(rows), 1)).item() or ""
    problem, if_blank = f"is not an option of `{expected}`", _blank_hint(word.strip())
    if many:
        find = option_finder(expected)
        words = _listed_words(word, find)
        word = next((part for part in words if find(part) is None), word)
        if len(words) > 1:
            problem = f"lists `{word[:60]}`, which {problem}"
    forms = written_forms(expected)
    known = listed((" = ".join(names) for names in forms), last="or")
    guess = did_you_mean(word[:60].strip(), [name for names in forms for name in names if not name.isdigit()])
    hint = guess or "; ".join(filter(None, [f"a cell may hold {known}", if_blank]))
    return table.fault(column, rows, problem, span, hint)


def _blank_hint(text: str) -> str | None:
    if not re.fullmatch(r"[A-Za-z_?./-]{1,12}|#[A-Z0/_]+[!?]?|-?[0-9.]+", text):
        return None
    shown = text if re.fullmatch(r"[\w.-]+", text) else f"'{text}'"
    return f"if `{text}` stands for a missing value, pass `--blank {shown}`"


def equals_text(table: Table, column: str, text: str, span: Span | None) -> np.ndarray:
    """1 where the cell is this text, and 0 elsewhere. Every blank equals the empty text."""
    if not text:
        if not table.frame[column].dtype.is_numeric():
            refuse_errors(table, column, *distinct_texts(table.frame[column]), span)
        return blanks(table, column).astype(float)
    positions, texts = distinct(table.frame[column])
    refuse_errors(table, column, positions, texts, span)
    labels, sought = list(map(label, texts)), label(text)
    alike = {cell for cell in labels if folded(cell) == folded(sought)}
    if len(alike) > 1:
        alike &= {sought}
    equal = [cell in alike or (not sought and is_blank(cell, table.blank)) for cell in labels]
    return np.array(equal, np.float64)[positions]


def blanks(table: Table, column: str) -> np.ndarray:
    if table.frame[column].dtype.is_integer() and not table.blank:
        return table.frame[column].is_null().to_numpy()
    if table.frame[column].dtype.is_numeric():
        return np.isnan(parse_numbers(table, column, None)[0])
    if not table.blank:
        return as_trimmed(as_text(table.frame[column])).is_in(list(BLANK_WORDS)).fill_null(True).to_numpy()
    positions, texts = distinct(table.frame[column])
    return np.array([is_blank(text, table.blank) for text in texts], bool)[positions]


def outlying_codes(table: Table, column: str, values: np.ndarray, span: Span | None) -> Diagnostic | None:
    """A warning where a value such as -999 lies far from all the others."""
    finite = values if np.isfinite(values).all() else values[np.isfinite(values)]
    for code in (finite.min(initial=0), finite.max(initial=0)):
        if code in _MISSING_CODES and _is_far(code, finite):
            problem = "lies far from the column's other values, and is read as a number"
            warning = table.fault(column, values == code, problem, span, _blank_hint(f"{code:.12g}"))
            return replace(warning, severity="warning")
    return None


def _is_far(code: float, values: np.ndarray) -> bool:
    # A survey may have several codes, such as 998 for "refused" beside 999.
    codes = [other for other in _MISSING_CODES if abs(other) > abs(code) / 2]
    others = values[~np.isin(values, codes)]
    if not len(others):
        return False
    low, high = others.min(), others.max()
    if code < 0 <= low:
        return True
    gap = max(low - code, code - high)
    return gap > 3 * (high - low) + abs(code) / 2 if abs(code) > 100 else gap > 8 * (high - low) > 0
