"""The likelihood of logits that are linear in unbounded weights, which Newton's method maximises on NumPy.

That takes a few passes over the data, and no compilation.
"""

from __future__ import annotations

import numpy as np

from decisionlang.analysis.linear import is_affine
from decisionlang.engine import logit_sums
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.likelihood import Likelihood
from decisionlang.engine.logit_sums import Sums
from decisionlang.inference.density import Density, Objective, Point
from decisionlang.inference.hessian import DENSE_LIMIT
from decisionlang.inference.optimise import TOLERANCE, Optimum
from decisionlang.ops.library import NUMPY

# Near a peak each step doubles the digits. Separated choices gain a fixed factor, and run out of steps.
_MOST_STEPS = 12
_SAMPLED_SITES = 20_000
_LEAST_EIGENVALUE = 1e-6


def solve(likelihood: Likelihood, coordinates: Coordinates) -> tuple[Density, Optimum] | None:
    """None for any other likelihood, and where the peak is not a plain one."""
    logits, size = likelihood.logits, coordinates.dimension
    free = frozenset(weight.variable for weight in coordinates.owners)
    if (
        len(logits) < len(likelihood.parts)
        or not 0 < size <= DENSE_LIMIT
        or coordinates.bounded_sides.any()
        or not all(is_affine(each, free) for logit in logits for each in logit.coefficients)
    ):
        return None
    objective, start = _Linear(likelihood, coordinates), np.zeros(size)
    stride = max(len(logit.repeats) for logit in logits) // _SAMPLED_SITES
    if stride > 1 and (rough := objective.peak(start, stride)):
        start = rough.position
    optimum = objective.peak(start, 1)
    return (_Exact(objective), optimum) if optimum else None


class _Linear(Objective):
    def __init__(self, likelihood: Likelihood, coordinates: Coordinates) -> None:
        self.dimension = size = coordinates.dimension
        corners = coordinates.weights(np.eye(size, size + 1))
        self._parts = []
        for logit in likelihood.logits:
            table = np.array([np.broadcast_to(each, size + 1) for each in logit.parameters(NUMPY, corners)])
            self._parts.append((logit, table[:, :-1] - table[:, -1:], table[:, -1]))
        self._last: tuple[bytes, Sums] | None = None

    def _sums(self, position: np.ndarray, stride: int) -> Sums:
        found = []
        for logit, slopes, base in self._parts:
            columns, offset, repeats = (
                np.ascontiguousarray(each[..., ::stride]) for each in (*logit.sites, logit.repeats)
            )
            value, gradient, curvature = logit_sums.sums(columns, offset, repeats, base + slopes @ position)
            found.append((value, gradient @ slopes, slopes.T @ curvature @ slopes))
        return Sums(*map(sum, zip(*found, strict=True)))

    def _at(self, position: np.ndarray) -> Sums:
        if self._last is None or self._last[0] != position.tobytes():
            self._last = position.tobytes(), self._sums(position, 1)
        return self._last[1]

    def __call__(self, position: np.ndarray) -> Point:
        value, gradient, _ = self._at(position)
        return Point(position, float(value) if np.isfinite(value) else -np.inf, gradient)

    def curvature(self, position: np.ndarray) -> np.ndarray:
        return self._at(position).curvature

    @np.errstate(all="ignore")
    def peak(self, position: np.ndarray, stride: int) -> Optimum | None:
        """Of every `stride`-th site."""
        is_close = False
        for count in range(_MOST_STEPS):
            value, gradient, curvature = self._sums(position, stride) if stride > 1 else self._at(position)
            scale = np.sqrt(np.diag(curvature))
            scaled = curvature / scale / scale[:, None]
            if not np.isfinite(scaled).all() or np.linalg.eigvalsh(scaled)[0] < _LEAST_EIGENVALUE:
                return None
            step = np.linalg.solve(scaled, gradient / scale) / scale
            if is_close or gradient @ step < TOLERANCE**2:
                return Optimum(position, float(value), True, count, "Newton's method converged", curvature)
            position, is_close = position + step, gradient @ step < TOLERANCE
        return None


class _Exact(Density):
    """Has its objective already, and nothing to trace."""

    def __init__(self, objective: _Linear) -> None:
        vars(self).update(objective=objective, dimension=objective.dimension)
