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
    best = _other_sizes(evaluate, best, np.flatnonzero(level & (np.abs(best.position) < 2 * _STRIDE)), noise)
    # One saturated weight can make others moot, and then only bringing them all back together helps.
    if level.any() and (centred := evaluate(best.position * ~level)).value > best.value + noise:
        best = centred
    return None if best is point else best


def retreat(point: Point, curvature: np.ndarray) -> np.ndarray | None:
    """A place to climb again from, if `point` lies far along a level direction that is no coordinate.

    That is how a softmax's reference share saturates, and no walk along one coordinate undoes it.
    """
    level = np.abs(np.diag(curvature)) < _LEVEL
    eigenvalues, eigenvectors = np.linalg.eigh(curvature[np.ix_(~level, ~level)])
    directions = eigenvectors[:, np.abs(eigenvalues) < _LEVEL]
    drift = np.zeros_like(point.position)
    drift[~level] = directions @ (point.position[~level] @ directions)
    # Where one share holds everything, the level logits hide each other in the same way.
    if np.abs(drift).max() < _STRIDE and np.sum(point.position[level] > 2 * _STRIDE) < 2:
        return None
    return (point.position - drift) * ~level


def revive(evaluate: Evaluate, point: Point, coordinates: np.ndarray, noise: float) -> Point:
    """Walk each coordinate uphill. A saturated gradient is tiny, but its sign is right until it is 0."""
    for index in coordinates:
        direction = np.zeros_like(point.position)
        direction[index] = np.sign(point.gradient[index]) or -np.sign(point.position[index])
        if direction[index]:
            point = _walk(evaluate, point, direction, noise)
    return point


def _other_sizes(evaluate: Evaluate, point: Point, coordinates: np.ndarray, noise: float) -> Point:
    """A weight far too large for its feature saturates every row, and leaves no slope to follow down."""
    for index in coordinates:
        axis = np.eye(1, len(point.position), index)[0]
        if abs(evaluate(point.position + axis).value - point.value) < 1:
            smaller = [evaluate(point.position - _STRIDE * strides * axis) for strides in range(1, 11)]
            best = max(smaller, key=lambda each: each.value)
            point = best if best.value > point.value + noise else point
    return point


def _off_saddle(shape: Shape) -> Iterator[np.ndarray]:
    if shape.eigenvalues[0] < -1e-4:
        step = shape.scales * shape.eigenvectors[:, 0] / np.sqrt(-shape.eigenvalues[0])
        step /= max(1.0, np.abs(step).max())
        yield from (step, -step, step / 10, -step / 10)


def _walk(evaluate: Evaluate, start: Point, direction: np.ndarray, noise: float) -> Point:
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
        if here.gradient @ direction <= before.gradient @ direction and remoteness < 20:
            break
    return best
