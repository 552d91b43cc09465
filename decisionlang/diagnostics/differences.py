"""Slopes by central differences."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from decisionlang.ops.types import Array

STEP = 1e-5
ORDINARY_SIZE = 1e-2
_ROUNDING = 1e-13
# A second difference this small beside the first leaves the slope right to a part in a million.
_STRAIGHT = 1e-3
_CLEAR_CHANGE = 1e-7
_TRIES = 6
_ENTRIES_AT_ONCE = 2**19


def slopes_along(
    root: Array, function: Callable[[Array], Array], position: Array, step: float = 1e-4
) -> Array:
    """[outputs, directions], for a function of one point. A change within rounding counts as none."""
    return along(lambda at: np.stack(list(map(function, at.T)), axis=-1), position, step * root) / step


@np.errstate(invalid="ignore")
def along(function: Callable[[Array], Array], position: Array, moves: Array) -> Array:
    """[outputs, moves]: what each of these small moves changes. `function` takes [dimension, points]."""
    if not moves.size:
        return function(position[:, None])[:, :0]
    above, below = np.split(function(position[:, None] + np.hstack([moves, -moves])), 2, axis=1)
    return np.where(abs(above - below) > _ROUNDING * abs(above), above - below, 0.0) / 2


@np.errstate(all="ignore")
def fitted_slopes(
    function: Callable[[Array], Array], position: Array, moves: Array, steps: Array, longest: Array
) -> tuple[Array, Array, Array]:
    """Slopes as [outputs, moves], the steps that gave them, and the size of their rounding.

    Each step is made as short as the function's bend demands, and as long as rounding does, so features
    may have any scale. A move for which no step is both has no slope.
    """
    centre = function(position[:, None])
    slopes, steps, noise = np.zeros((len(centre), len(steps))), steps.copy(), np.zeros(len(steps))
    at_once = max(1, _ENTRIES_AT_ONCE // max(len(centre), len(position)))
    for some in (slice(start, start + at_once) for start in range(0, len(steps), at_once)):
        slopes[:, some], steps[some], noise[some] = _fitted(
            function, position, centre, moves[:, some], steps[some], longest[some]
        )
    return slopes, steps, noise


@np.errstate(all="ignore")
def _fitted(
    function: Callable[[Array], Array],
    position: Array,
    centre: Array,
    moves: Array,
    steps: Array,
    longest: Array,
) -> tuple[Array, Array, Array]:
    known, steps = np.isfinite(centre[:, 0]), steps.copy()
    slopes, noise = np.zeros((len(centre), len(steps))), np.zeros(len(steps))
    waiting, may_grow = np.arange(len(steps)), steps < longest
    for _ in range(_TRIES if known.any() else 0):
        taken = moves[:, waiting] * steps[waiting]
        above, below = np.split(function(position[:, None] + np.hstack([taken, -taken]))[known], 2, axis=1)
        change, sizes = above - below, abs(centre[known]) + 1
        bend = np.linalg.norm(above + below - 2 * centre[known], axis=0)
        dropped = np.where(abs(change) < _ROUNDING * sizes, change, 0.0)
        change -= dropped
        size, rounding = np.linalg.norm(change, axis=0), 1e-15 * np.sqrt(sizes[:, 0] ** 2 @ (change != 0))
        rounding += np.linalg.norm(dropped, axis=0)
        is_bent = ~(bend <= _STRAIGHT * size + 10 * rounding) & (size != 0)
        is_faint = ~is_bent & (abs(change).max(axis=0) < _CLEAR_CHANGE) & may_grow[waiting]
        fine = waiting[~is_bent]
        slopes[np.ix_(known, fine)] = change[:, ~is_bent] / (2 * steps[fine])
        noise[fine] = rounding[~is_bent] / steps[fine]
        shorter = np.clip(np.nan_to_num(_STRAIGHT / 5 * size / bend), 1e-4, 1.0)
        steps[waiting] *= np.select([is_bent, is_faint], [shorter, 1e3], 1.0)
        steps = np.minimum(steps, longest)
        may_grow[waiting] &= ~is_bent & (steps < longest)[waiting]
        if not len(waiting := waiting[is_bent | is_faint]):
            break
    return slopes, steps, noise
