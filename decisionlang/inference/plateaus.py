"""Ways off a place where the gradient vanishes although it is not a peak."""

from collections.abc import Iterator

import numpy as np

from decisionlang.inference.density import Point
from decisionlang.inference.hessian import Evaluate, Shape

_LEVEL = 1e-2  # Curvature below which a saturated transform may be hiding a slope.
_STRIDE = 3.0  # Short enough not to jump over the stretch where a logit or a log comes back to life.


def escape(evaluate: Evaluate, point: Point, curvature: np.ndarray, noise: float) -> Point | None:
    """A point that is higher by more than `noise`, off a saddle or back from a saturated transform."""
    best = point
    for step in _off_saddle(Shape.of(curvature, point)):
        if (moved := evaluate(point.position + step)).value > best.value + noise:
            best = moved
    level = np.abs(np.diag(curvature)) < _LEVEL
    best = revive(evaluate, best, np.flatnonzero(level), noise)
    for direction in _level_directions(curvature, point.position, level):
        best = _walk(evaluate, best, direction / np.abs(direction).max(), noise, follow_slope=False)
    return None if best is point else best


def revive(evaluate: Evaluate, point: Point, coordinates: np.ndarray, noise: float) -> Point:
    """Walk each coordinate uphill. A saturated gradient is tiny, but its sign is right until it is 0."""
    for index in coordinates:
        direction = np.zeros_like(point.position)
        direction[index] = np.sign(point.gradient[index]) or -np.sign(point.position[index])
        if direction[index]:
            point = _walk(evaluate, point, direction, noise, follow_slope=True)
    return point


def _off_saddle(shape: Shape) -> Iterator[np.ndarray]:
    if shape.eigenvalues[0] < -1e-4:
        step = shape.scales * shape.eigenvectors[:, 0] / np.sqrt(-shape.eigenvalues[0])
        step /= max(1.0, np.abs(step).max())
        yield from (step, -step, step / 10, -step / 10)


def _level_directions(curvature: np.ndarray, position: np.ndarray, level: np.ndarray) -> Iterator[np.ndarray]:
    """Level directions across coordinates, such as all logits rising against a softmax's reference."""
    if np.abs(position).max() < _STRIDE:
        return
    eigenvalues, eigenvectors = np.linalg.eigh(curvature[np.ix_(~level, ~level)])
    flat = np.zeros((len(position), np.sum(np.abs(eigenvalues) < _LEVEL)))
    flat[~level] = eigenvectors[:, np.abs(eigenvalues) < _LEVEL]
    for direction in flat.T:
        yield from (direction, -direction)
    for inward in (-flat @ (flat.T @ position), -flat @ (flat.T @ position) - position * level):
        if np.abs(inward).max() > _STRIDE:
            yield inward


def _walk(evaluate: Evaluate, start: Point, direction: np.ndarray, noise: float, follow_slope: bool) -> Point:
    best = here = start
    left = 2 * np.abs(start.position).max() + _STRIDE
    for _ in range(40):
        # Far beyond where any transform still responds, halve the way back.
        remoteness = -(here.position @ direction) / (direction @ direction)
        stride = remoteness / 2 if remoteness > 80 else _STRIDE
        before, here = here, evaluate(here.position + stride * direction)
        left -= stride
        if here.value > best.value + noise:
            best = here
        if here.value < best.value - 1e-3 or left <= 0:
            break
        if follow_slope and here.gradient @ direction <= before.gradient @ direction and remoteness < 20:
            break
    return best
