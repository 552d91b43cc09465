"""What the text of a cell means, worked out once for each distinct value of a column."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal

import numpy as np
import polars as pl

from decisionlang.data.table import as_text
from decisionlang.ops.types import BOOL_OPTIONS, OptionSet

BLANK_WORDS = frozenset(
    spelling
    for word in ("", ".", "NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "NULL", "\\N")
    for spelling in (word, word.lower(), word.upper())
)

_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]{1,4})?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_FLOATED_INTEGER = re.compile(r"-?[0-9]+[.,]0")
_BOOL_CODES = (("0", "no"), ("1", "yes"))


def trimmed(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def folded(text: str) -> str:
    return trimmed(text).casefold()


def label(text: str) -> str:
    """A key as the user means it: `7.0` is `7` after a trip through floats, but `007` is not."""
    text = trimmed(text)
    return text[:-2] if _FLOATED_INTEGER.fullmatch(text) else text


def as_number(text: str) -> Decimal | None:
    """The exact number that a code stands for, so that `1.0` can equal `1`."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(text) or _MAYBE_THOUSANDS.fullmatch(text):
        return None
    return Decimal(text.replace(",", "."))


def is_blank(text: str, codes: tuple[str, ...]) -> bool:
    if text.strip() in BLANK_WORDS:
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
    texts = as_text(cells).fill_null("")
    unique = texts.unique()
    return texts.cast(pl.Enum(unique)).to_physical().to_numpy(), unique.to_list()


def as_int64(cells: pl.Series) -> np.ndarray | None:
    whole = cells.cast(pl.Int64, strict=False)
    return None if whole.has_nulls() else whole.to_numpy()


def distinct_integers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position among the sorted distinct values, and those values."""
    if not len(values) or int(values.max()) - int(values.min()) > 4 * len(values):
        unique, positions = np.unique(values, return_inverse=True)
        return positions, unique
    low = values.min()
    offsets = values - low
    present = np.zeros(offsets.max() + 1, bool)
    present[offsets] = True
    return offsets if present.all() else (np.cumsum(present) - 1)[offsets], np.flatnonzero(present) + low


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
