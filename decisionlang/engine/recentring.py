"""Straightening the ridge that a product such as `w * (x - threshold)` makes in the posterior.

Given the other weights, the coefficients are linear in the thresholds, and the log likelihood is close
to quadratic in the coefficients. So the thresholds are close to a normal that can be written down, and
the sampler moves in its standard coordinates. The map is exact, with its Jacobian, however rough the
approximation is; only speed depends on it.
"""

from __future__ import annotations

import numpy as np

from decisionlang.analysis.linear import is_affine
from decisionlang.data.weights import Values
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.likelihood import Likelihood
from decisionlang.engine.logits import Logit
from decisionlang.engine.normals import from_standard
from decisionlang.graph.evaluator import Evaluator
from decisionlang.graph.story import Weight
from decisionlang.ops.library import NUMPY, Library
from decisionlang.ops.types import Array

_MOST_WEIGHTS = 4
_NEWTON_STEPS = 40


class Recentring:
    def __init__(self, likelihood: Likelihood, coordinates: Coordinates) -> None:
        self.coordinates = coordinates
        self.weights = _ridged(likelihood, coordinates)
        self.places = [coordinates.owners.index(weight) for weight in self.weights]
        self._moved = moved = frozenset(weight.variable for weight in self.weights)
        self._parts = [
            part for part in likelihood.logits if any(each.reads & moved for each in part.coefficients)
        ]
        self._evaluators = [Evaluator(part.coefficients) for part in self._parts]
        self.arrays = [_quadratic(part) for part in self._parts]

    def apply(
        self, position: Array, arrays: list[tuple[Array, Array]], xp: Library = NUMPY
    ) -> tuple[Array, Array]:
        """The ordinary coordinates of `position` ([dimension, draws]), and the map's log Jacobian."""
        if not self.weights:
            return position, 0.0
        precision, pull = self._conditional(xp, self.coordinates.constrain(position, xp).weights, arrays)
        values, log_jacobian = from_standard(xp, precision, pull, [position[place] for place in self.places])
        for i, place in enumerate(self.places):
            position = xp.where(np.arange(len(position))[:, None] == place, values[i], position)
        return position, log_jacobian

    def _conditional(
        self, xp: Library, weights: Values, arrays: list[tuple[Array, Array]]
    ) -> tuple[list[list[Array]], list[Array]]:
        """The thresholds' precision matrix, and that times their mean."""
        size = len(self.weights)
        priors = [(float(weight.parameters[0]), float(weight.parameters[1])) for weight in self.weights]
        precision: list[list[Array]] = [
            [(i == j) / priors[i][1] ** 2 for j in range(size)] for i in range(size)
        ]
        pull: list[Array] = [mean / sd**2 for mean, sd in priors]
        for part, evaluator, (curvature, peak) in zip(self._parts, self._evaluators, arrays, strict=True):

            def at(unit: int, evaluator: Evaluator = evaluator) -> list[Array]:
                units: Values = {
                    each.variable: np.full(1, float(i == unit)) for i, each in enumerate(self.weights)
                }
                return evaluator({**weights, **units}, xp)

            base = at(-1)
            moving = [k for k, each in enumerate(part.coefficients) if each.reads & self._moved]
            slopes = [[unit[k] - base[k] for k in moving] for unit in map(at, range(size))]
            wanted = [
                sum(curvature[k, other] * (peak[other] - each) for other, each in enumerate(base))
                for k in moving
            ]
            for i in range(size):
                pull[i] = pull[i] + sum(slope * each for slope, each in zip(slopes[i], wanted, strict=True))
                for j in range(i + 1):
                    pairs = ((a, b) for a in range(len(moving)) for b in range(len(moving)))
                    precision[i][j] = precision[i][j] + sum(
                        slopes[i][a] * curvature[moving[a], moving[b]] * slopes[j][b] for a, b in pairs
                    )
        return precision, pull


def _ridged(likelihood: Likelihood, coordinates: Coordinates) -> list[Weight]:
    """Single weights with a normal prior that only ever stand, linearly, in products with other weights."""
    graph, logits = likelihood.graph, likelihood.logits
    coefficients = [each for part in logits for each in part.coefficients]
    free = frozenset(weight.variable for weight in coordinates.owners)
    curved = frozenset().union(*(each.reads for each in coefficients if not is_affine(each, free)))
    chosen: list[Weight] = []
    for weight, sides in sorted(
        zip(coordinates.owners, coordinates.bounded_sides, strict=True), key=lambda pair: pair[0].kind
    ):
        variable = weight.variable
        if (
            weight.prior_name == "normal"
            and not (sides or variable.axes)
            and variable in curved
            and set(graph.readers(variable)) <= {part.decision for part in logits}
            and all(
                is_affine(each, frozenset([variable, *(w.variable for w in chosen)])) for each in coefficients
            )
        ):
            chosen.append(weight)
    return chosen if len(chosen) <= _MOST_WEIGHTS else []


@np.errstate(all="ignore")
def _quadratic(part: Logit) -> tuple[Array, Array]:
    """The curvature and the peak of the log likelihood in the coefficients.

    Separated choices have no peak. Where the likelihood levels off is then the place to measure.
    """
    peak, was_close = np.zeros(len(part.coefficients)), False
    for _ in range(_NEWTON_STEPS):
        gradient, curvature = part.derivatives(peak)
        if not np.isfinite(curvature).all():
            break
        scale = np.sqrt(np.maximum(np.diag(curvature), np.finfo(float).tiny))
        step = np.linalg.lstsq(curvature / scale / scale[:, None], gradient / scale, rcond=1e-10)[0] / scale
        peak = peak + step
        if was_close:
            return curvature, peak
        was_close = gradient @ step < 1
    return np.zeros((len(peak), len(peak))), np.zeros(len(peak))
