"""One size for the arrays of several datasets, so that they all run on one compiled program."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from decisionlang.data.dataset import Dataset
from decisionlang.data.lanes import Lanes, lay_out, rounded_up
from decisionlang.data.recurrence import sequence_opens
from decisionlang.ops.types import Array

MOST_LANES = 256


class Room(NamedTuple):
    rows: int
    usual_rows: int
    """Blocks are sized for this many, so that one large group does not slow all the small ones."""
    ticks: int
    lanes: int
    """With `ticks`, the shape of the loop over memories that depend on weights."""

    @classmethod
    def of(cls, datasets: Iterable[Dataset]) -> Room:
        opens = list(map(learning_opens, datasets))
        sizes = sorted(map(len, opens))
        lanes = min(lay_out(each, MOST_LANES).rows.shape[1] for each in opens)
        ticks = max(len(lay_out(each, lanes).rows) for each in opens)
        return cls(rounded_up(sizes[-1]), sizes[len(sizes) // 2], ticks, lanes)

    def padded(self, table: Array) -> Array:
        """Along the last axis, by repeating the last row. No site reads the spare ones."""
        return table.take(np.arange(self.rows), axis=-1, mode="clip")

    def laid_out(self, opens: Array) -> Lanes:
        rows, places = lay_out(opens, self.lanes)
        return Lanes(np.pad(rows, ((0, max(0, self.ticks - len(rows))), (0, 0))), self.padded(places))


def learning_opens(dataset: Dataset) -> Array:
    """The rows on which all the memories that depend on weights start afresh."""
    learned = [carry.variable for carry in dataset.story.carries if carry.variable.learned]
    return sequence_opens(dataset.story, learned, dataset.values) if learned else dataset.opens(None)
