"""What the text of a cell means, worked out once for each distinct value of a column."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal

import numpy as np
import polars as pl

from decisionlang.data.table import as_array, as_text
from decisionlang.ops.types import BOOL_OPTIONS, OptionSet

BLANK_WORDS = frozenset(
    spelling
    for word in ("", ".", "NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "NULL", "\\N")
    for spelling in (word, word.lower(), word.upper())
)

_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]{1,4})?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_FLOATED_INTEGER = re.compile(r"-?[0-9]+[.,]0")
_JOINT = re.compile(r"(?<=\w)(?:\s+(?=\w)|[.-](?=[^\W\d]))")
_INVISIBLE = "\u00ad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff"
# The joiners are part of the spelling in some scripts, and of emoji.
_IDLE = re.compile(f"[{_INVISIBLE}]|(?<![^\0-\u052f])[\u200c\u200d]+|[\u200c\u200d]+(?![^\0-\u052f])")
_ODD_SPACING = rf"[{_INVISIBLE}\u200c\u200d\x1c-\x1f]|[^\S ]|  "
_SAMPLE_ROWS = 2000
_BOOL_CODES = (("0", "no"), ("1", "yes"))


def trimmed(text: str) -> str:
    """Texts that look the same come out the same, whatever their spaces, accents and invisible marks."""
    visible = text if text.isascii() else _IDLE.sub("", text)
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def as_trimmed(texts: pl.Series) -> pl.Series:
    """`trimmed` for a whole column, but for the accents."""
    texts = texts.str.strip_chars()
    if len(odd := texts.filter(texts.str.contains(_ODD_SPACING)).unique()):
        texts = texts.replace(odd, pl.Series(list(map(trimmed, odd))))
    return texts


def folded(text: str) -> str:
    return trimmed(text).casefold()


def as_name(column: str) -> str:
    """`Player ID`, `player-id` and `Round #` as a spec can write them."""
    return _JOINT.sub("_", folded(column).rstrip(" #?.:"))


def label(text: str) -> str:
    """A key as the user means it: `7.0` is `7` after a trip through floats, but `007` is not."""
    text = trimmed(text)
    return text[:-2] if _FLOATED_INTEGER.fullmatch(text) else text


def as_labels(texts: pl.Series) -> pl.Series:
    """`label` for a whole column."""
    texts = as_trimmed(texts).str.normalize("NFC")
    return texts.str.head(-2).zip_with(texts.str.contains(f"^{_FLOATED_INTEGER.pattern}$"), texts)


def as_number(text: str) -> Decimal | None:
    """The exact number that a code stands for, so that `1.0` can equal `1`."""
    text = trimmed(text).replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(text) or _MAYBE_THOUSANDS.fullmatch(text):
        return None
    return Decimal(text.replace(",", "."))


def is_blank(text: str, codes: tuple[str, ...]) -> bool:
    if trimmed(text) in BLANK_WORDS:
        return True
    number = as_number(text) if codes else None
    return any(
        folded(text) == folded(code) or (number is not None and number == as_number(code)) for code in codes
    )


def distinct(cells: pl.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's position in a list of the column's distinct values, as text. A null is empty text."""
    if cells.dtype.is_integer() and not cells.has_nulls() and (whole := as_int64(cells)) is not None:
        positions, values = distinct_integers(whole)
        return positions, list(map(str, values.tolist()))
    if isinstance(cells.dtype, pl.Enum):
        words = [*cells.dtype.categories.to_list(), ""]
        codes = cells.to_physical()
        codes = codes.cast(pl.Int64).fill_null(len(words) - 1) if codes.has_nulls() else codes
        positions, used = distinct_integers(as_array(codes, np.int64))
        return positions, [words[at] for at in used]
    positions, texts = distinct_texts(cells)
    return positions, texts.to_list()


def distinct_texts(cells: pl.Series) -> tuple[np.ndarray, pl.Series]:
    texts = as_text(cells).fill_null("")
    sample = texts.head(_SAMPLE_ROWS)
    if len(texts) > _SAMPLE_ROWS and sample.rle().len() < _SAMPLE_ROWS / 3:
        runs = texts.rle().struct.unnest()
        positions, unique = _among_themselves(runs["value"])
        return np.repeat(positions, runs["len"].to_numpy()), unique
    return _among_themselves(texts)


def _among_themselves(texts: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """A long column mostly has all of its options in its first rows."""
    unique = texts.head(_SAMPLE_ROWS).unique()
    if (
        len(unique) > _SAMPLE_ROWS / 10
        or (positions := texts.cast(pl.Enum(unique), strict=False)).has_nulls()
    ):
        positions = texts.cast(pl.Enum(unique := texts.unique()))
    return positions.to_physical().to_numpy(), unique


def as_int64(cells: pl.Series) -> np.ndarray | None:
    whole = cells.cast(pl.Int64, strict=False)
    return None if whole.has_nulls() else as_array(whole, np.int64)


def distinct_integers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position among the sorted distinct values, and those values."""
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    if not len(values) or high - low > 4 * len(values):
        starts = np.flatnonzero(np.append(True, values[1:] != values[:-1])[: len(values)])
        unique, positions = np.unique(values[starts], return_inverse=True)
        return np.repeat(positions, np.diff(starts, append=len(values))), unique
    offsets = values - low if low else values
    present = np.full(high - low + 1, high - low < 2)
    if high - low >= 2:
        present[offsets] = True
    return offsets if present.all() else (np.cumsum(present) - 1)[offsets], np.flatnonzero(present) + low


@functools.lru_cache(maxsize=256)
def written_forms(options: OptionSet) -> list[tuple[str, ...]]:
    """For each option, its name and its codes."""
    codes = _BOOL_CODES if options == BOOL_OPTIONS else options.codes or ((),) * len(options)
    return [(name, *others) for name, others in zip(options.options, codes, strict=True)]


@functools.lru_cache(maxsize=256)
def option_finder(options: OptionSet) -> Callable[[str], int | None]:
    """Finds a text's option, by the strictest likeness that singles one out."""
    forms = written_forms(options)
    # A code that is a space, such as a map's tile, must not claim the empty cells.
    visible = [[word for word in words if not word.isspace()] for words in forms]
    loose: list[Callable[[str], Hashable]] = [trimmed, folded, as_number]
    lookups = [(likeness, _owners(map(likeness, words) for words in visible)) for likeness in loose]
    lookups.insert(0, (str, _owners(forms)))

    def find(text: str) -> int | None:
        for likeness, owners in lookups:
            if (key := likeness(text)) is not None and key in owners:
                return owners[key]
        return None

    return find


def _owners(keys_by_option: Iterable[Iterable[Hashable]]) -> dict[Hashable, int | None]:
    owners: dict[Hashable, int | None] = {}
    for position, keys in enumerate(keys_by_option):
        for key in keys:
            owners[key] = position if owners.get(key, position) == position else None
    return owners
