"""The values of the weights that a prediction is made at, and how its answers become an interval."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from decisionlang.data.weights import Values, draw_count
from decisionlang.diagnostics.summaries import HALF_WIDTH_IN_SDS, INTERVAL_MASS
from decisionlang.ops.types import Array
from decisionlang.results.fit import Fit
from decisionlang.tasks.given import Given

_STEP = 1e-4
_TAIL = (1 - INTERVAL_MASS) / 2


@dataclass(frozen=True)
class Doubt:
    """For `normal`, the first draw is an optimum and each other a short step along its covariance's root."""

    kind: str | None
    """`posterior`, `normal`, `population`, or None where there is one draw and no interval."""
    draws: Values

    @classmethod
    def of(cls, given: Given, source: Any) -> Doubt:
        draws = given.draws(apart=True)
        is_fit = isinstance(source, Fit)
        if draw_count(draws) > 1:
            return cls("posterior" if is_fit and source.sampled else "population", draws)
        quantities = [each for each in source.quantities if each.kind != "report"] if is_fit else []
        if not quantities or any(each.steps is None or not len(each.steps) for each in quantities):
            return cls(None, draws)
        stepped = [
            replace(each, values=each.values + _STEP * np.insert(each.steps, 0, 0.0, axis=0))
            for each in quantities
        ]
        return cls("normal", given.at(replace(source, quantities=stepped)))

    @property
    def count(self) -> int:
        return draw_count(self.draws)

    @property
    def is_sampled(self) -> bool:
        return self.kind in ("posterior", "population")

    def estimate(self, answers: Array) -> Array:
        """From [draws, …]."""
        return answers.mean(axis=0) if self.is_sampled else answers[0]

    @np.errstate(all="ignore")
    def interval(self, answers: Array, is_chance: bool) -> tuple[Array, Array]:
        """From [draws, …]. A normal interval for a probability is made on the scale of its log odds."""
        if self.is_sampled:
            ordered, place = np.sort(answers, axis=0), round(_TAIL * (len(answers) - 1))
            return ordered[place].astype(float), ordered[-1 - place].astype(float)
        middle = answers[0]
        width = (
            HALF_WIDTH_IN_SDS * np.linalg.norm(answers[1:] - middle, axis=0) / _STEP if self.kind else np.nan
        )
        if not is_chance:
            return middle - width, middle + width
        odds = np.exp(
            np.where(width == 0, 0.0, np.minimum(width / np.maximum(middle * (1 - middle), 0), 500))
        )
        return middle / (middle + (1 - middle) * odds), middle / (middle + (1 - middle) / odds)
