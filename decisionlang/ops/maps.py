"""Maps of tiles. As a value, a map is one number, which stands for it while anything holds the map."""

from __future__ import annotations

import functools
import hashlib
import weakref
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from decisionlang.ops.types import Array

BORDER = 2
"""Around its own tiles a map has a ring of the outside tile, then a ring of `EDGE`, where searches stop."""
EDGE = -1


class Map:
    def __init__(self, text: str, tiles: Array) -> None:
        self.text, self.tiles = text, tiles
        digest = hashlib.sha256(text.encode(errors="replace") + tiles.tobytes()).digest()
        self.number = float(int.from_bytes(digest[:7]) >> 3)
        self.searches: dict[tuple[int, int], Array] = {}
        """The steps from each tile, by the kinds that are sought and those that can be crossed."""


_alive: weakref.WeakValueDictionary[float, Map] = weakref.WeakValueDictionary()


def interned(text: str, tiles: Array, outside: int) -> Map:
    """The one `Map` with this content."""
    bordered = np.full(np.add(tiles.shape, 2 * BORDER), EDGE, tiles.dtype)
    bordered[1:-1, 1:-1] = outside
    bordered[BORDER:-BORDER, BORDER:-BORDER] = tiles
    made = Map(text, bordered)
    while (found := _alive.setdefault(made.number, made)) is not made:
        if found.text == text and np.array_equal(found.tiles, bordered):
            break
        made.number += 1
    return found


_BLANK = interned("", np.zeros((1, 1), np.int8), 0)


def numbered(number: float) -> Map:
    """A blank, like any number that stands for no map, gives one without text."""
    return _alive.get(number, _BLANK)


class _HeldBytes(bytes):
    maps: Sequence[Map | None]


class MapNumbers(np.ndarray):
    """A map's number for each row. It, its slices and its bytes hold the maps, so none outlives its rows."""

    maps: Sequence[Map | None]
    summaries: Any
    """What was last worked out from exactly these rows."""

    @classmethod
    def of(cls, maps: Sequence[Map | None], positions: Array) -> MapNumbers:
        """None stands for a blank."""
        numbers = np.array([each.number if each else np.nan for each in maps])[positions].view(cls)
        numbers.maps = maps
        return numbers

    def __array_finalize__(self, parent: Any) -> None:
        self.maps, self.summaries = getattr(parent, "maps", ()), None

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return result[()] if return_scalar else result

    def tobytes(self, order: Literal["K", "A", "C", "F"] | None = "C") -> bytes:
        held = _HeldBytes(super().tobytes(order))
        held.maps = self.maps
        return held


class Atlas:
    """Arrays that are shaped like maps, end to end, so that one lookup serves rows on any of them."""

    def __init__(self, planes: Sequence[Array]) -> None:
        self.heights, self.widths = np.array([plane.shape for plane in planes]).T
        self._corners = np.cumsum(self.heights * self.widths) - self.heights * self.widths
        self._entries = np.concatenate(planes, axis=None) if len(planes) > 1 else planes[0]

    def at(self, which: Array, x: Array, y: Array) -> Array:
        """A position off the map takes the nearest entry of its ring."""
        widths = self.widths[which]
        lines = self._corners[which] + _within(y, self.heights[which]) * widths
        return self._entries.take(lines + _within(x, widths))


def _within(position: Array, size: Array) -> Array:
    # Unlike `clip`, these also bring a blank into range.
    return np.fmin(np.fmax(position + BORDER, 1), size - 2).astype(np.intp)


@functools.lru_cache(maxsize=1)
def _tiles_of(numbers: bytes) -> tuple[Atlas, Array]:
    """The same rows are often looked up several times running."""
    found = list(map(numbered, np.frombuffer(numbers).tolist()))
    return Atlas([each.tiles for each in found]), blanks(found)


def blanks(found: Sequence[Map]) -> Array:
    return np.array([0.0 if each.text else np.nan for each in found])


def tile(numbers: Array, x: Array, y: Array) -> Array:
    """The option at each position: as small integers, unless one is blank."""
    distinct, which = np.unique(np.asarray(numbers), return_inverse=True)
    atlas, blank = _tiles_of(distinct.tobytes())
    return blanked(atlas.at(which, x, y), blank[which], x, y)


def blanked(value: Array, *inputs: Array) -> Array:
    for blank in map(np.isnan, inputs):
        if blank.any():
            value = np.where(blank, np.nan, value)
    return value
