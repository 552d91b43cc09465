"""What a fit's data can and cannot tell, as warnings and marks."""

from __future__ import annotations

import numpy as np

from decisionlang.data.weights import Values
from decisionlang.diagnostics import identifiability, peaks, states
from decisionlang.engine.likelihood import Likelihood
from decisionlang.inference.density import Density
from decisionlang.inference.optimise import Optimum
from decisionlang.ops.types import Array
from decisionlang.results.quantity import Quantity
from decisionlang.tasks import uncertainty
from decisionlang.tasks.quantities import Reported


class Checks:
    """Turns draws or optima into marked quantities, and gathers `warnings` and `notes` on the way."""

    def __init__(self, likelihood: Likelihood, reported: Reported) -> None:
        self.likelihood, self.reported, self.coordinates = likelihood, reported, reported.coordinates
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.unidentified = np.zeros(len(reported.names), bool)

    def of_draws(self, positions: Array, heights: list[float], modes: list[Array]) -> list[Quantity]:
        """`positions` is [chains, draws, dimension]."""
        if not any(weight.per for weight in self.likelihood.graph.story.weights):
            self._check_rank(np.median(positions[0], axis=0))
            self._check_states(np.median(positions[0], axis=0))
            self._check_peaks(heights, modes)
        return self.reported.quantities(positions, self.unidentified)

    def of_optima(
        self, density: Density, best: Optimum, optima: list[Optimum], is_mle: bool
    ) -> tuple[list[Quantity], bool]:
        """And whether `best` is a peak."""
        errors, converged = [np.full(len(self.reported.names), np.nan)] * 2, best.converged
        if self.coordinates.dimension:
            flat_directions = self._check_rank(best.position)
            found = uncertainty.at_optimum(
                self.likelihood,
                self.reported,
                density,
                best,
                is_mle=is_mle,
                flat_directions=flat_directions,
                unidentified=self.unidentified,
            )
            errors, converged = found.errors, converged and not found.failures
            self.notes += found.notes
            self.warnings += found.failures
            self._check_states(best.position)
            if converged:
                tops = [each for each in optima if each.converged]
                self._check_peaks([each.value for each in tops], [each.position for each in tops])
                self.notes += peaks.lower([each.value for each in tops])
        return self.reported.quantities(best.position[None, None], self.unidentified, *errors), converged

    def _weights(self, position: Array) -> Values:
        return self.coordinates.constrain(position[:, None]).weights

    def _check_rank(self, position: Array) -> int:
        flat = identifiability.FlatDirections(self.likelihood, self.coordinates, position)
        if flat.count:
            movements, count = flat.movements(self.reported.at), self.reported.weight_count
            self.unidentified |= movements.any(axis=1)
            self.warnings += identifiability.warnings(self.reported.names[:count], movements[:count])
        return flat.count

    def _check_states(self, position: Array) -> None:
        weights = self._weights(position)
        swaps = states.interchangeable(self.likelihood, self.coordinates, weights)
        self.warnings += [states.swap_warning(*swap) for swap in swaps]
        self.notes += states.unused(self.likelihood, self.coordinates, weights)

    def _check_peaks(self, heights: list[float], positions: list[Array]) -> None:
        if not any("interchangeable" in warning for warning in self.warnings):
            own = np.flatnonzero(~self.unidentified[: self.reported.weight_count])
            values = [self.reported.at(position)[own] for position in positions]
            self.warnings += peaks.twins(heights, values, [self.reported.names[at] for at in own])
