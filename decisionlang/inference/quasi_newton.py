"""A quick, rough climb by BFGS, for a search that makes many and polishes few."""

import numpy as np

from decisionlang.inference.density import Point
from decisionlang.inference.hessian import DENSE_LIMIT, Evaluate, reach

ROUGH = 1e-2  # Two climbs that end this close in height are taken to have found the same peak.
_MEMORY, _PATIENCE = 20, 4


@np.errstate(all="ignore")
def ascend(evaluate: Evaluate, point: Point, moving: np.ndarray | bool = True, steps: int = 400) -> Point:
    """Climb in the `moving` coordinates, which should all be of about unit scale."""
    inverse = _Dense() if len(point.position) <= DENSE_LIMIT else _Limited()
    heights = [point.value]
    for _ in range(steps):
        slope = point.gradient * moving
        step = inverse.times(slope)
        step = step / max(1.0, np.abs(step / reach(point.position)).max(initial=0) * 2)
        before, point = point, _line_search(evaluate, point, step)
        moved, change = point.position - before.position, slope - point.gradient * moving
        if moved @ change > 0:
            inverse.learn(moved, change)
        heights.append(point.value)
        if point is before or point.value - heights[-1 - _PATIENCE :][0] < ROUGH / 100 * (
            len(heights) > _PATIENCE
        ):
            break
    return point


def _line_search(evaluate: Evaluate, start: Point, step: np.ndarray) -> Point:
    """Shorter until the step gains, or longer while the slope stays as steep."""
    slope = start.gradient @ step
    if not slope > 1e-12:
        return start
    length, best = 1.0, start
    for _ in range(20):
        point = evaluate(start.position + length * step)
        if point.value > max(best.value, start.value + 1e-4 * length * slope):
            best, farther = point, np.abs(4 * length * step / reach(start.position)).max()
            if length < 1 or point.gradient @ step < 0.9 * slope or farther > 1:
                break
            length *= 4
        elif best is not start:
            break
        else:
            shortfall = start.value + length * slope - point.value
            length *= np.clip(length * slope / (2 * shortfall), 0.1, 0.5)
    return best


class _Dense:
    """The inverse curvature, as far as the steps so far have shown it."""

    def __init__(self) -> None:
        self._matrix: np.ndarray | None = None

    def times(self, slope: np.ndarray) -> np.ndarray:
        return _first_step(slope) if self._matrix is None else self._matrix @ slope

    def learn(self, moved: np.ndarray, change: np.ndarray) -> None:
        bend = moved @ change
        if self._matrix is None:
            self._matrix = np.eye(len(moved)) * (moved @ moved) / bend
        image = self._matrix @ change
        # BFGS is slow to lengthen steps that are too short, as they are after a steep start.
        if (growth := bend / (change @ image)) > 1:
            self._matrix, image = self._matrix * growth, image * growth
        cross = np.outer(moved, (1 + change @ image / bend) / 2 * moved - image) / bend
        self._matrix = self._matrix + cross + cross.T


class _Limited:
    """The same from the last few steps alone, by L-BFGS's two loops."""

    def __init__(self) -> None:
        self._pairs: list[tuple[np.ndarray, np.ndarray, float]] = []

    def times(self, slope: np.ndarray) -> np.ndarray:
        if not self._pairs:
            return _first_step(slope)
        shares = []
        for moved, change, bend in reversed(self._pairs):
            shares.append(moved @ slope / bend)
            slope = slope - shares[-1] * change
        _, change, bend = self._pairs[-1]
        step = slope * bend / (change @ change)
        for (moved, change, bend), share in zip(self._pairs, reversed(shares), strict=True):
            step = step + (share - change @ step / bend) * moved
        return step

    def learn(self, moved: np.ndarray, change: np.ndarray) -> None:
        self._pairs = [*self._pairs[1 - _MEMORY :], (moved, change, moved @ change)]


def _first_step(slope: np.ndarray) -> np.ndarray:
    """A short one, which stays by the peak that the start was chosen for."""
    return 0.1 * slope / np.abs(slope).max(initial=1e-300)
