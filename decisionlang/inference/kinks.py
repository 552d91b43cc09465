"""Peaks on a ridge or at a corner, as `max` and `clip` make them. There the gradient never vanishes."""

import numpy as np

from decisionlang.inference.density import Point
from decisionlang.inference.hessian import Evaluate

_RADIUS = 0.03  # In standard deviations.
_TOLERANCE = 1e-3


def settle(evaluate: Evaluate, point: Point, root: np.ndarray) -> tuple[Point, bool]:
    """Climb along the kinks near `point`, and say whether that ended on a peak.

    It is one when some average of the gradients close around it is zero. Until then, the shortest such
    average points uphill on every side of the kinks seen so far. `root` whitens the coordinates.
    """
    here = np.zeros(len(root))
    seen = [(here, point.gradient @ root)]
    for _ in range(60 + 2 * len(root)):
        direction = _shortest_average(np.array([slope for _, slope in seen]))
        length = float(np.linalg.norm(direction))
        if length**2 < _TOLERANCE:
            return point, True
        step = direction * min(1.0, _RADIUS / length)
        trial = evaluate(point.position + root @ step)
        if not trial.finite:
            break
        seen.append((here + step, trial.gradient @ root))
        if trial.value > point.value:
            point, here = trial, here + step
            seen = [each for each in seen if np.linalg.norm(each[0] - here) <= 2 * _RADIUS]
    return point, False


def _shortest_average(vectors: np.ndarray) -> np.ndarray:
    from scipy.optimize import nnls

    # The extra row asks for shares that add up to 1; scaling them afterwards makes that exact.
    shares = nnls(np.vstack([vectors.T, np.ones(len(vectors))]), np.eye(vectors.shape[1] + 1)[-1])[0]
    return shares @ vectors / shares.sum()
