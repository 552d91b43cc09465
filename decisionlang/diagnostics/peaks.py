"""What the peaks that several starts found say about each other."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from decisionlang.errors import listed
from decisionlang.inference.quasi_newton import ROUGH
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
    """A note, where some starts ended below a best peak that several reached."""
    count = _reaching_the_best(heights)
    note = f"{count} of {len(heights)} starts reached the best peak, and the others ended on lower ones"
    return [note] if 1 < count < len(heights) else []


def unconfirmed(heights: Sequence[float]) -> list[str]:
    if len(heights) == 1 or _reaching_the_best(heights) > 1:
        return []
    return [
        f"only 1 of {len(heights)} starts reached the best peak, so there may be a higher one; "
        f"try `--starts {4 * len(heights)}`, narrower priors, or fewer states"
    ]


def are_relabelled(values: Array, others: Array) -> bool:
    """Whether two peaks' weights are the same numbers in another order. A share may become its complement."""
    one, other = (
        np.sort(np.where((each > 0) & (each < 1), np.minimum(each, 1 - each), each))
        for each in (values, others)
    )
    return bool(np.allclose(one, other, rtol=0.02, atol=0.01 * np.median(abs(one))))


def _reaching_the_best(heights: Sequence[float]) -> int:
    return sum(max(heights) - height < ROUGH for height in heights)
