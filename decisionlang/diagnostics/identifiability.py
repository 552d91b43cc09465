"""Finding the directions in which the weights can move without changing the likelihood."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from decisionlang.analysis.identifiability.combinations import echelon
from decisionlang.diagnostics.moves import Moves
from decisionlang.diagnostics.probing import Probe, Terms, TooManySlopes
from decisionlang.diagnostics.ridges import truly_flat
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.likelihood import Likelihood
from decisionlang.ops.types import Array

_FURTHEST = 2.5
_OTHER_SIZES = (1.0, 1e-3, 1e3, 1e-6, 1e6)
_MODERATE = 30.0
_MOST_POINTS, _SCATTERED = 10, 3
# Rows, options or transitions, times moves: past this, a model is too dear to be probed again and again.
_DEAR = 5_000_000
_SEQUENCES_PER_MOVE = 5
_SAMPLED_ROWS = 10_000


class FlatDirections:
    """The rank check, near `position` and, if it fails there, elsewhere.

    A coincidence lowers the rank, and so do weights of the wrong size for their features, which saturate a
    probability or leave it linear. Nothing raises it, so the highest rank found is the true one.
    """

    def __init__(
        self, likelihood: Likelihood, coordinates: Coordinates, position: Array, uses_priors: bool = False
    ) -> None:
        self.coordinates, self.moves = coordinates, Moves(coordinates, uses_priors)
        self._rng, self.whole = np.random.default_rng(0), Terms(likelihood)
        self.sample = _sample(likelihood) or self.whole
        self.count, self.is_too_large = 0, False
        self.directions = np.zeros((coordinates.dimension, 0))
        """By the coordinates that each involves."""
        try:
            if len(self.moves):
                self._find(position)
        except TooManySlopes:
            self.is_too_large = True
        self.is_checked = bool(len(self.moves)) and not self.is_too_large

    def _find(self, position: Array) -> None:
        likelihood, self.best = self.whole.likelihood, self._best(position)
        if self.best.flat.size and self.sample is not self.whole:
            other = Probe(self.whole, self.coordinates, self.moves, self.best.position)
            self.best = min(self.best, other, key=_flat_count)
        if self.best.flat.size and likelihood.hidden is not likelihood.chain and self._is_scant():
            # A few whole sequences have a few probabilities, which cannot show all that their rows tell.
            self.sample = self.whole = Terms(likelihood, row_by_row=True)
            self.best = self._best(position)
        self.best.flat = truly_flat(self.best)
        self.count = _flat_count(self.best)
        self.sparse = echelon(self.best.flat.T).T
        """The flat directions, each through as few moves as can be."""
        self.directions = self.best.basis @ self.sparse

    def is_dear(self, probe: Probe) -> bool:
        chain, decisions = probe.terms.likelihood.chain, probe.terms.likelihood.dataset.story.decisions
        rivals = max(len(decision.domain.outcomes) - 1 for decision in decisions)
        return (
            len(probe.scores) * len(self.moves) * max(chain.trellis.cost_per_row if chain else 1, rivals)
            > _DEAR
        )

    def _is_scant(self) -> bool:
        is_carried = self.whole.likelihood.plan.level is not None
        return is_carried and len(self.whole.repeats) < _SEQUENCES_PER_MOVE * len(self.moves)

    def _best(self, position: Array) -> Probe:
        best, centre = self._of_any_size(position), self.coordinates.unconstrain()
        if not best.flat.size or not len(self.whole.repeats) or (self.whole.hidden and self.is_dear(best)):
            return best
        if (position != centre).any():
            # A separated weight has run off to where no probability feels it any more.
            best = min(self._of_any_size(centre), best, key=_flat_count)
            # Beside a feature far from 0, such as a year, any jitter saturates the probabilities.
            if best.flat.size:
                best = min(best, Probe(self.sample, self.coordinates, self.moves, position), key=_flat_count)
        # Hidden states that are nearly alike, as in the middle of their priors, hide each other's weights.
        for start in self.coordinates.scattered(centre, _SCATTERED * bool(self.whole.hidden), self._rng):
            if best.flat.size:
                best = min(best, self._near(start), key=_flat_count)
        return best

    def _of_any_size(self, position: Array) -> Probe:
        sides, centre = self.coordinates.bounded_sides, self.coordinates.unconstrain()
        if not len(self.whole.repeats):
            return self._near(np.where(sides == 1, centre, position))
        if not (first := self._near(position)).flat.size or first.is_ordinary:
            return first
        others: list[Probe] = []
        for size in _OTHER_SIZES if (sides == 1).any() and not self.is_dear(first) else [1.0]:
            # While one factor of a product is near 0, the other seems to need a vast step.
            start = centre + np.log(size) * (sides == 1)
            other = self._beside(first, 1.0, start) if size == 1 else self._beside(self._near(start), 1.0)
            is_final = other.telling.max() < _MODERATE or self.is_dear(other)
            others.append(other if is_final else self._beside(other))
            if not others[-1].flat.size or others[-1].is_ordinary:
                break
        # Slopes are more precise at a moderate point, so those come first.
        return min(*others, first, key=_flat_count)

    def _near(self, position: Array, terms: Terms | None = None) -> Probe:
        sides, jitter = self.coordinates.bounded_sides, self._rng.uniform(0.02, 0.2, len(position))
        bounded = np.where(sides == 2, np.clip(position, -_FURTHEST, _FURTHEST), position) + jitter
        # Coefficients cannot saturate, but the probabilities that they give can.
        least = 1e-9 if len(self.whole.repeats) else 0.1
        position = np.where(sides, bounded, position * (1 + jitter) + least * jitter)
        return Probe(terms or self.sample, self.coordinates, self.moves, position)

    def _beside(self, probe: Probe, longest: float = np.inf, start: Array = None) -> Probe:
        """As far off as changes the rows' probabilities a little."""
        if not len(self.whole.repeats):
            return self._near(probe.position, probe.terms)
        shifts, position = slice(self.moves.shifts), probe.position if start is None else start
        telling = np.minimum(probe.telling, np.where(self.moves.sides, 1.0, longest))[shifts]
        own = np.where(self.moves.layout.labels < 0, 0.0, self._rng.normal(0, 0.2, len(position)))
        amounts = self._rng.uniform(0.1, 0.3, len(position)) + own
        return Probe(
            probe.terms, self.coordinates, self.moves, position + amounts * (probe.basis[:, shifts] @ telling)
        )

    def probes(self) -> Iterator[Probe]:
        """The best one, and then others nearby that find the same rank."""
        others = (self._beside(self.best) for _ in range(1 if self.is_dear(self.best) else _MOST_POINTS))
        return itertools.chain([self.best], (each for each in others if _flat_count(each) == self.count))


def _flat_count(probe: Probe) -> int:
    return probe.flat.shape[1]


def _sample(likelihood: Likelihood) -> Terms | None:
    """Some whole sequences of large data: what they tell apart, all the rows do."""
    dataset = likelihood.dataset
    stride = len(dataset) // _SAMPLED_ROWS
    if stride < 4 or len(likelihood.logits) == len(likelihood.parts):
        return None
    sequences = np.cumsum(dataset.opens(dataset.story.outermost_carried)) - 1
    rows = np.flatnonzero((np.random.default_rng(0).random(sequences[-1] + 1) < 1 / stride)[sequences])
    if not dataset.multiplicity[rows].any() or 2 * len(rows) > len(dataset):
        return None
    return Terms(Likelihood(dataset.take(rows)))
