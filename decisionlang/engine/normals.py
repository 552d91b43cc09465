"""Small normal distributions written out entry by entry, so that XLA fuses them and needs no LAPACK."""

from __future__ import annotations

import math

from decisionlang.ops.library import Library
from decisionlang.ops.types import Array

Lower = list[list[Array]]
"""The lower triangle of a matrix, row by row."""


def from_standard(
    xp: Library, precision: Lower, pull: list[Array], standard: list[Array]
) -> tuple[list[Array], Array]:
    """Maps a standard normal to the one whose mean is `pull` over `precision`. Gives the log Jacobian too."""
    size = len(precision)
    root: Lower = []
    widths: list[Array] = []
    forward: list[Array] = []
    for i, row in enumerate(precision):
        root.append([])
        for j in range(i):
            root[i].append((row[j] - sum(root[i][k] * root[j][k] for k in range(j))) * widths[j])
        widths.append(1 / xp.sqrt(row[i] - sum(each * each for each in root[i])))
        forward.append((pull[i] - sum(root[i][j] * forward[j] for j in range(i))) * widths[i])
    values: dict[int, Array] = {}
    for i in reversed(range(size)):
        rest = sum(root[j][i] * values[j] for j in range(i + 1, size))
        values[i] = (forward[i] + standard[i] - rest) * widths[i]
    return [values[i] for i in range(size)], xp.log(math.prod(widths))
