"""What the peaks that several starts found say about each other."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from decisionlang.errors import counted, listed
from decisionlang.ops.types import Array

_SAME_HEIGHT = 1e-3


def twins(heights: Sequence[float], values: Sequence[Array], names: Sequence[str]) -> list[str]:
    """Labels can swap between weights that no set indexes, which shows as peaks of one height."""
    for height, other in zip(heights[1:], values[1:], strict=True):
        differing = ~np.isclose(other, values[0], rtol=0.1, atol=0.02)
        if heights[0] - height < _SAME_HEIGHT and differing.any():
            return [
                f"two equally good answers differ in {listed(np.array(names)[differing])}, as when states "
                "are interchangeable: which one a chain or a `--by` group finds is arbitrary, and they are "
                "not aligned. Set them apart with priors that do not overlap"
            ]
    return []


def lower(heights: Sequence[float]) -> list[str]:
    count = sum(heights[0] - height > _SAME_HEIGHT for height in heights)
    note = f"{count} of {counted(len(heights), 'start')} ended on a lower peak"
    return [f"{note}; more `--starts` might find a higher one"] if count else []
