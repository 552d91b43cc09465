"""One size for the arrays of several datasets, so that they all run on one compiled program."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decisionlang.data.dataset import Dataset
from decisionlang.data.lanes import Lanes, lay_out, rounded_up
from decisionlang.data.recurrence import sequence_opens
from decisionlang.ops.types import Array

MOST_LANES = 256
# A loop over time runs through its padding too, so only datasets within this factor share a room.
_MOST_WASTE, _ROWS_THAT_COST_NOTHING = 4, 64


class Loop(NamedTuple):
    ticks: int
    lanes: int
    sequences: int

    @classmethod
    def of(cls, opens: Sequence[Array]) -> Loop:
        lanes = sorted(lay_out(each, MOST_LANES).rows.shape[1] for each in opens)[len(opens) // 2]
        ticks = max(len(lay_out(each, lanes).rows) for each in opens)
        return cls(ticks, lanes, rounded_up(max(int(each.sum()) for each in opens)))

    def laid_out(self, opens: Array) -> Lanes:
        rows, places = lay_out(opens, self.lanes)
        tick, lane = np.divmod(places, rows.shape[1])
        spare = (0, max(0, self.ticks - len(rows))), (0, self.lanes - rows.shape[1])
        return Lanes(np.pad(rows, spare), (tick * self.lanes + lane).astype(np.int32))


class Room(NamedTuple):
    rows: int
    usual_rows: int
    """Blocks are sized for this many, so that one large group does not slow all the small ones."""
    loops: dict[int | None, Loop]
    """For each level of `group` that something is carried in."""

    @classmethod
    def of(cls, datasets: Sequence[Dataset]) -> Room:
        sizes, levels = sorted(map(len, datasets)), {carry.level for carry in datasets[0].story.carries}
        loops: dict[int | None, Loop] = {at: Loop.of([each.opens(at) for each in datasets]) for at in levels}
        return cls(rounded_up(sizes[-1]), sizes[len(sizes) // 2], loops)

    def padded(self, table: Array) -> Array:
        """Along the last axis, by repeating the last row. No site reads the spare ones."""
        return table.take(np.arange(self.rows), axis=-1, mode="clip")

    def learning_lanes(self, dataset: Dataset) -> Lanes:
        level = min(carry.level for carry in dataset.story.carries if carry.variable.learned)
        rows, places = self.loops[level].laid_out(dataset.opens(level))
        return Lanes(rows, self.padded(places))


def rooms(datasets: Sequence[Dataset]) -> list[Room]:
    """One for each dataset: the same for all, unless a loop over time makes a large one too dear."""
    story, most = datasets[0].story, max(map(len, datasets))
    has_loop = any(carry.variable.learned for carry in story.carries) or (story.states and story.carries)
    sizes = (max(len(each), _ROWS_THAT_COST_NOTHING) if has_loop else most for each in datasets)
    kinds = [max(0, int(math.log(most / size, _MOST_WASTE))) for size in sizes]
    members: dict[int, list[Dataset]] = {}
    for kind, dataset in zip(kinds, datasets, strict=True):
        members.setdefault(kind, []).append(dataset)
    shared = {kind: Room.of(some) for kind, some in members.items()}
    return [shared[kind] for kind in kinds]


def learning_opens(dataset: Dataset) -> Array:
    """The rows on which all the memories that depend on weights start afresh."""
    learned = [carry.variable for carry in dataset.story.carries if carry.variable.learned]
    return sequence_opens(dataset.story, learned, dataset.values)
