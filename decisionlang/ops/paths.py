"""The fewest four-way moves to a kind of tile, by one search for each distinct map and target."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decisionlang.ops import maps
from decisionlang.ops.maps import Map
from decisionlang.ops.types import Array

KINDS_PER_WORD = 50
"""A choice among the kinds of tile is passed as the bits of numbers, this many to each."""


class _Search(NamedTuple):
    map: Map
    to: int
    through: int

    def among(self, kinds: int) -> Array:
        """Whether each tile is of one of these kinds."""
        tiles = self.map.tiles
        # The last flag is the one that `EDGE` picks.
        flags = [kinds >> kind & 1 for kind in range(int(tiles.max()) + 1)] + [0]
        return np.array(flags, bool)[tiles]

    @property
    def cost_outside(self) -> float:
        """Of each move towards the map, from beyond its ring."""
        outside = int(self.map.tiles[1, 1])
        return 0.0 if self.to >> outside & 1 else 1.0 if self.through >> outside & 1 else np.inf


def steps(numbers: Array, x: Array, y: Array, *words: Array) -> Array:
    """`words` are those of `to`, then as many of `through`."""
    which, examples = _distinct([np.asarray(numbers), *words])
    half = len(words) // 2
    searches = [
        _Search(maps.numbered(number), _bits(own[:half]), _bits(own[half:])) for number, *own in examples
    ]
    if new := [each for each in searches if each[1:] not in each.map.searches]:
        _run(new)
    atlas = maps.Atlas([each.map.searches[each[1:]] for each in searches])
    beyond = _past_the_ring(x, atlas.widths[which]) + _past_the_ring(y, atlas.heights[which])
    costs = np.array([each.cost_outside for each in searches])[which]
    found = atlas.at(which, x, y) + np.where(beyond > 0, beyond * costs, 0.0)
    return maps.blanked(found, maps.blanks([each.map for each in searches])[which], x, y, *words)


def _past_the_ring(position: Array, size: Array) -> Array:
    return np.abs(position - np.clip(position, -1, size - 2 * maps.BORDER))


def _bits(words: Sequence[float]) -> int:
    return sum(int(word) << at * KINDS_PER_WORD for at, word in enumerate(words) if not math.isnan(word))


def _distinct(tables: Sequence[Array]) -> tuple[Array, list[list[float]]]:
    """Numbers the distinct combinations of the tables' entries, and lists them."""
    which, combinations = np.zeros((), np.intp), np.zeros((1, 0))
    for table in tables:
        values, digits = np.unique(table, return_inverse=True)
        pairs, which = np.unique(which * len(values) + digits, return_inverse=True)
        combinations = np.column_stack([combinations[pairs // len(values)], values[pairs % len(values)]])
    return which, combinations.tolist()


def _run(searches: Sequence[_Search]) -> None:
    """Spreads out from the targets on all the maps at once. Any tile can be the start."""
    shapes = np.array([each.map.tiles.shape for each in searches])
    ends = np.cumsum(shapes.prod(axis=1))
    frontier = np.flatnonzero(np.concatenate([each.among(each.to) for each in searches], axis=None))
    crossable = np.concatenate([each.among(each.through) for each in searches], axis=None)
    found, moves = np.full(ends[-1], np.inf, np.float32), 0
    found[frontier] = 0
    while len(frontier):
        moves += 1
        widths, reached = shapes[np.searchsorted(ends, frontier, "right"), 1], []
        for beside in (frontier - 1, frontier + 1, frontier - widths, frontier + widths):
            reached.append(beside[found[beside] == np.inf])
            found[reached[-1]] = moves
        frontier = np.concatenate(reached)
        frontier = frontier[crossable[frontier]]
    for each, plane in zip(searches, np.split(found, ends[:-1]), strict=True):
        each.map.searches[each[1:]] = plane.reshape(each.map.tiles.shape)
