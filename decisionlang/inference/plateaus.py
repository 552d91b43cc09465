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
    if np.abs(point.position).max() > _STRIDE:
        best = _cross(evaluate, best, _level_directions(curvature, level), level, noise)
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


def _level_directions(curvature: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Level directions across coordinates, such as all logits rising against a softmax's reference."""
    eigenvalues, eigenvectors = np.linalg.eigh(curvature[np.ix_(~level, ~level)])
    directions = np.zeros((np.sum(np.abs(eigenvalues) < _LEVEL), len(level)))
    directions[:, ~level] = eigenvectors[:, np.abs(eigenvalues) < _LEVEL].T
    return directions


def _cross(
    evaluate: Evaluate, point: Point, directions: np.ndarray, level: np.ndarray, noise: float
) -> Point:
    """Walk both ways along each level direction, then towards the origin along all that are level."""
    inward = -(directions @ point.position) @ directions - level * point.position
    for direction in (*directions, *-directions, inward):
        if direction.any():
            point = _walk(evaluate, point, direction / np.abs(direction).max(), noise, follow_slope=False)
    # One saturated weight can make others moot, and then only bringing them all back together helps.
    centred = evaluate(point.position + inward)
    return centred if centred.value > point.value + noise else point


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
