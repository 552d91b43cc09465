"""Sequences laid end to end in parallel lanes, so that one loop over time serves them all."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from decisionlang.ops.types import Array


class Lanes(NamedTuple):
    rows: Array
    """[ticks, lanes]: the row at each place. Spare places repeat row 0, which opens a sequence."""
    places: Array
    """For each row, its place in `rows`, flattened."""

    @property
    def used(self) -> Array:
        used = np.zeros(self.rows.size, bool)
        used[self.places] = True
        return used.reshape(self.rows.shape)


def rounded_up(count: int, steps: int = 8) -> int:
    """One of `steps` sizes in each doubling, so that similar data shares a compiled program."""
    unit = max(1, 2 ** (max(count, 1).bit_length() - 1) // steps)
    return -(-max(count, 1) // unit) * unit


def lay_out(opens: Array, widest: int | None = None) -> Lanes:
    """No lane is more than twice as long as it need be, however uneven the sequences are.

    With `widest`, the number of ticks is rounded up for a compiled loop.
    """
    count, heads = len(opens), np.flatnonzero(opens)
    lengths = np.diff(heads, append=count)
    width = min(count // int(lengths.max()), widest or count)
    lane = np.repeat(heads * width // count, lengths)
    tick = np.arange(count) - np.searchsorted(lane, np.arange(width))[lane]
    ticks = int(tick.max()) + 1
    rows = np.zeros((rounded_up(ticks, 16) if widest else ticks, width), np.int32)
    rows[tick, lane] = np.arange(count)
    return Lanes(rows, (tick * width + lane).astype(np.int32))
