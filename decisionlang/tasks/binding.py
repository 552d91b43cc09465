"""A spec and its data as a density, for the user's own sampler."""

from __future__ import annotations

from typing import Any

from decisionlang.data.dataset import Dataset
from decisionlang.data.weights import draw_count
from decisionlang.engine.target import LogDensity, Target
from decisionlang.tasks import scoring
from decisionlang.tasks.describing import checked
from decisionlang.tasks.geometry import settled_pooling
from decisionlang.tasks.given import Given


def bind(dataset: Dataset, pins: Any) -> Target:
    likelihood, coordinates, position = checked(dataset, pins)

    def log_likelihood(weights: Any) -> float:
        draws = Given(dataset.graph, weights, pins).for_likelihood()
        return (
            scoring.log_likelihood(dataset, draws)
            if draw_count(draws) > 1
            else likelihood.checked_total(draws)
        )

    return Target(
        likelihood,
        coordinates,
        log_likelihood,
        lambda: settled_pooling(LogDensity(likelihood, coordinates), position),
    )
