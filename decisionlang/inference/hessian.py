"""Curvature from differences of the gradient, whatever the scale of each coordinate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decisionlang.inference.density import Point

Evaluate = Callable[[np.ndarray], Point]

# Above this dimension a dense matrix costs more gradients, and more work per step, than it saves.
DENSE_LIMIT = 150


def dense_curvature(evaluate: Evaluate, point: Point, *, central: bool = False) -> np.ndarray:
    """Minus the Hessian, for about one gradient per coordinate, or two if `central`."""
    size = len(point.position)
    columns = np.reshape([_column(evaluate, point, index, central) for index in range(size)], (size, size))
    return (columns + columns.T) / 2


def _column(evaluate: Evaluate, point: Point, index: int, central: bool) -> np.ndarray:
    def slope(step: float) -> np.ndarray | None:
        position = point.position.copy()
        position[index] += step
        taken = position[index] - point.position[index]
        moved = evaluate(position)
        return (point.gradient - moved.gradient) / taken if moved.finite and taken else None

    step = (1e-5 if central else 1e-6) * max(1.0, abs(point.position[index]))
    column = np.zeros_like(point.gradient)
    for _ in range(5):
        ahead = slope(step)
        behind = slope(-step) if central or ahead is None else None
        sides = [side for side in (ahead, behind) if side is not None]
        if not sides:
            step /= 100
            continue
        column = np.mean(sides, axis=0)
        deviations = step * np.sqrt(abs(column[index]))
        if deviations < 2e-3:
            break
        step *= 2e-4 / deviations  # The step must be small beside this coordinate's own spread.
    return column


def reach(position: np.ndarray) -> np.ndarray:
    """How far one step may move each coordinate, so that it cannot land deep in a saturated transform."""
    return np.maximum(3.0, np.abs(position))


class Shape(NamedTuple):
    """Curvature split into a scale per coordinate and the eigensystem of what is left."""

    scales: np.ndarray
    eigenvalues: np.ndarray
    eigenvectors: np.ndarray

    @classmethod
    def of(cls, curvature: np.ndarray, point: Point) -> "Shape":
        limit = reach(point.position)
        # Where the density is straight or level, the reach stands in for the missing curvature.
        least = np.maximum(np.abs(point.gradient) / limit, 1e-10 / limit**2)
        scales = np.maximum(np.abs(np.diag(curvature)), least) ** -0.5
        return cls(scales, *np.linalg.eigh(curvature * scales * scales[:, None]))

    def root(self, floor: float) -> np.ndarray:
        """A square root of the inverse curvature, with eigenvalues made positive and at least `floor`."""
        return self.scales[:, None] * self.eigenvectors / np.sqrt(np.maximum(np.abs(self.eigenvalues), floor))


def probed_scales(evaluate: Evaluate, point: Point) -> np.ndarray:
    """A scale per coordinate from two dozen gradients, by equilibrating the Hessian's rows."""
    rng = np.random.default_rng(0)
    limit = reach(point.position) / 3
    scales = np.minimum(limit, np.sqrt(limit / np.maximum(np.abs(point.gradient), 1e-300)))
    for _ in range(6):
        signs = rng.choice([-1.0, 1.0], (4, len(scales)))
        moved = [evaluate(point.position + 1e-5 * scales * sign) for sign in signs]
        rows = [(other.gradient - point.gradient) * scales / 1e-5 for other in moved if other.finite]
        if rows:
            norms = np.sqrt(np.mean(np.square(rows), axis=0))
            scales = np.minimum(limit, scales / np.sqrt(np.maximum(norms, 1e-12)))
    return scales
