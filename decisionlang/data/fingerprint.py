"""A short mark of what a dataset holds, by which a fit saved without its data knows that data again."""

from __future__ import annotations

import numpy as np

from decisionlang.data.dataset import Dataset

_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)


@np.errstate(over="ignore")
def fingerprint(dataset: Dataset) -> str:
    """Neither the order of the rows nor the last digits that a file format loses change it."""
    story, marks = dataset.story, np.ones(len(dataset), np.uint64)
    for variable in [each.variable for each in story.features] + [each.cell for each in story.decisions]:
        table = dataset.values[variable]
        for entry in table.reshape(-1, table.shape[-1]):
            # Without the sign bit, since a blank's sign is arbitrary.
            marks += np.abs(entry, dtype=np.float32).view(np.uint32) + (entry < 0)
            marks *= _SCRAMBLER
            marks ^= marks >> np.uint64(31)
    return f"{marks.sum():016x}"
