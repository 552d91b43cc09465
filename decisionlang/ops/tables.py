"""Lining tables up by set, and picking their entries."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from decisionlang.ops.library import Library
from decisionlang.ops.types import Array, OptionSet

Axes = tuple[OptionSet, ...]


def union(all_axes: Iterable[Axes]) -> Axes:
    joined: list[OptionSet] = []
    for axes in all_axes:
        joined += [axis for at, axis in enumerate(axes) if axes[: at + 1].count(axis) > joined.count(axis)]
    return tuple(joined)


def align(value: Array, axes: Axes, onto: Axes) -> Array:
    """`value` with one axis for each of `onto`, of length 1 where it lacks that set.

    Where `onto` has a set twice, a value that has it once runs along the later one.
    """
    if axes == onto:
        return value
    free, places = list(enumerate(onto)), list[int]()
    for axis in reversed(axes):
        place = next(pair for pair in reversed(free) if pair[1] == axis)
        free.remove(place)
        places.insert(0, place[0])
    if places != sorted(places):
        value = value.transpose([*np.argsort(places).tolist(), len(axes)])
    return value.reshape(
        [len(axis) if at in places else 1 for at, axis in enumerate(onto)] + [value.shape[-1]]
    )


def pick(
    xp: Library, table: Array, axes: Axes, along: Sequence[int], options: Sequence[Array], onto: Axes
) -> Array:
    """The entries at `options` (already lined up with `onto`) along the given axes."""
    kept = [at for at in range(len(axes)) if at not in along]
    count = math.prod(len(axes[at]) for at in along)
    picked = OptionSet("", ("",) * count, ())
    choices = table.transpose([*along, *kept, len(axes)])
    choices = choices.reshape(count, *choices.shape[len(along) :])
    choices = align(choices, (picked, *(axes[at] for at in kept)), (picked, *onto))
    position, valid = options[0], options[0] >= 0
    for at, option in zip(along[1:], options[1:], strict=True):
        position, valid = position * len(axes[at]) + option, valid & (option >= 0)
    return xp.where(valid, xp.select(choices, xp.where(valid, position, 0.0)), np.nan)


def entry_names(name: str, axes: Axes) -> Iterator[str]:
    """`asc[train]`, `asc[car]`, … in the order of the flattened table."""
    for entry in np.ndindex(*map(len, axes)):
        options = ",".join(axis.options[at] for axis, at in zip(axes, entry, strict=True))
        yield f"{name}[{options}]" if axes else name
