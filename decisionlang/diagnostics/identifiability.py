"""Finding the directions in which the weights can move without changing the likelihood."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from decisionlang.analysis.combinations import INVOLVED, echelon
from decisionlang.data import population
from decisionlang.data.weights import Values
from decisionlang.diagnostics import differences
from decisionlang.diagnostics.moves import Moves
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.direct import Logit
from decisionlang.engine.likelihood import Likelihood
from decisionlang.engine.staging import one_draw
from decisionlang.graph.evaluator import over_rows
from decisionlang.ops.library import NUMPY
from decisionlang.ops.types import Array

_SINGULAR = 1e-11
_FURTHEST = 2.5
_LONGEST_BOUNDED_STEP = 1e-3
_OTHER_SIZES = (1.0, 1e-3, 1e3, 1e-6, 1e6)
_MODERATE = 30.0
_MOST_POINTS = 10
_SEQUENCES_PER_MOVE = 5
_SAMPLED_ROWS = 10_000


class Terms:
    """The log probabilities that no `Logit` accounts for, each distinct one once."""

    def __init__(self, likelihood: Likelihood, row_by_row: bool = False) -> None:
        self.likelihood = likelihood
        self._parts, counts = [], []
        hidden = likelihood.chain if row_by_row else likelihood.hidden
        for part in (part for part in [*likelihood.directs, hidden] if part and not isinstance(part, Logit)):
            used = part.units >= 0
            repeats = np.bincount(part.units[used], likelihood.dataset.multiplicity[used])
            self._parts.append((part, np.flatnonzero(repeats)))
            counts.append(repeats[repeats > 0])
        self.repeats = np.concatenate([np.zeros(0), *counts])

    def __call__(self, weights: Values) -> Array:
        known = self.likelihood.with_memories(weights) if self._parts else weights
        return np.concatenate([np.zeros(0), *(part.terms(known)[kept] for part, kept in self._parts)])


class Probe:
    """The slopes of everything that the data feels, at one point. `flat` is in units of `1 / scale`."""

    def __init__(self, terms: Terms, coordinates: Coordinates, moves: Moves, position: Array) -> None:
        self.terms, self.coordinates, self.moves, self.position = terms, coordinates, moves, position
        self.basis, logits = moves.at(position), terms.likelihood.logits
        sizes = np.maximum(abs(self.basis * position[:, None]).max(axis=0), differences.ORDINARY_SIZE)
        slopes, self._steps, noise = differences.fitted_slopes(
            self._felt,
            position,
            self.basis,
            differences.STEP * np.where(moves.sides, 1.0, sizes),
            np.where(moves.sides, _LONGEST_BOUNDED_STEP, 1e9 * differences.STEP * sizes),
        )
        ends = np.cumsum([*(len(logit.coefficients) for logit in logits), len(terms.repeats)])
        *self.coefficients, self.scores, priors = np.split(slopes, ends)
        """For each `Logit` its coefficients' slopes; and the slopes of `terms`."""
        self.information = self.scores.T @ self.scores
        for logit, each in zip(logits, self.coefficients, strict=True):
            self.information += each.T @ logit.spread() @ each
        self.information = np.nan_to_num(self.information)
        self.silent = np.diag(self.information) == 0
        whole = self.information + priors.T @ priors
        self.scale = np.sqrt(np.where(np.diag(whole) > 0, np.diag(whole), 1.0))
        self._doubt = (noise / self.scale) ** 2 * (len(self.scores) + len(priors) > 0)
        # A population tells a shared constant from its members, but not two weights of one player apart.
        own = [self._null(self.information, each) for each in moves.by_key() if moves.populations]
        vectors, lengths, _ = np.linalg.svd(
            np.hstack([self._null(whole, np.arange(len(moves))), *own]), False
        )
        self.flat = vectors[:, lengths > 1e-2]
        self.telling = np.where(self.silent, 1.0, np.sqrt(len(terms.likelihood.dataset)) / self.scale)
        """How far each move must go to change a row's log probability by about 1."""

    def _felt(self, positions: Array) -> Array:
        weights, count = self.coordinates.weights(positions), positions.shape[1]
        logits = self.terms.likelihood.logits
        found = [
            over_rows(each, count)[None] for logit in logits for each in logit.parameters(NUMPY, weights)
        ]
        if len(self.terms.repeats):
            found.append(np.stack([self.terms(one_draw(weights, at)) for at in range(count)], axis=1))
        # What all the members gain alike is only the Jacobian of a change of units.
        densities = (population.log_density(weight, weights) for weight in self.moves.populations)
        return np.vstack([np.zeros((0, count)), *found, *(each - each.mean(axis=0) for each in densities)])

    def _null(self, information: Array, among: Array) -> Array:
        values, vectors = np.linalg.eigh(
            (information / self.scale / self.scale[:, None])[np.ix_(among, among)]
        )
        flat = values < _SINGULAR * max(values.max(), 1) + self._doubt[among] @ vectors**2
        return np.eye(len(information))[:, among] @ vectors[:, flat]

    def slopes(self, function: Callable[[Array], Array]) -> Array:
        """[outputs, moves], in the units of `flat`. `function` takes [dimension, points]."""
        sizes = abs(self.basis * self.position[:, None]).max(axis=0)
        steps = np.clip(
            self._steps, 1e-8 * sizes, np.where(self.silent, differences.STEP, np.inf) * (1 + sizes)
        )
        return np.nan_to_num(
            differences.along(function, self.position, self.basis * steps) / steps / self.scale
        )

    def involved(self, function: Callable[[Array], Array], directions: Array) -> Array:
        """[outputs, directions]: whether each output moves, beside how far it could."""
        slopes = self.slopes(function)
        return abs(slopes @ directions) > INVOLVED * np.linalg.norm(slopes, axis=1, keepdims=True)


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
        self.count = 0
        if not len(self.moves):
            return
        self.sample = _sample(likelihood) or self.whole
        self.best = self._best(position)
        if self.best.flat.size and self.sample is not self.whole:
            other = Probe(self.whole, coordinates, self.moves, self.best.position)
            self.best = min(self.best, other, key=_flat_count)
        if self.best.flat.size and likelihood.hidden is not likelihood.chain and self._is_scant():
            # A few whole sequences have a few probabilities, which cannot show all that their rows tell.
            self.sample = self.whole = Terms(likelihood, row_by_row=True)
            self.best = self._best(position)
        self.count = _flat_count(self.best)
        self.sparse = echelon(self.best.flat.T).T
        """The flat directions, each through as few moves as can be."""

    def _is_scant(self) -> bool:
        is_carried = self.whole.likelihood.plan.level is not None
        return is_carried and len(self.whole.repeats) < _SEQUENCES_PER_MOVE * len(self.moves)

    def _best(self, position: Array) -> Probe:
        sides, centre = self.coordinates.bounded_sides, self.coordinates.unconstrain()
        if not len(self.whole.repeats):
            return self._near(np.where(sides == 1, centre, position))
        if not (first := self._near(position)).flat.size:
            return first
        others: list[Probe] = []
        for size in _OTHER_SIZES if (sides == 1).any() else [1.0]:
            # While one factor of a product is near 0, the other seems to need a vast step.
            other = self._beside(self._near(centre + np.log(size) * (sides == 1)), longest=1.0)
            others.append(other if other.telling.max() < _MODERATE else self._beside(other))
            telling = (other.telling * ~other.silent)[self.moves.sides == 1]
            is_moderate = ((telling > 1 / _MODERATE) & (telling < _MODERATE)).all()
            if not others[-1].flat.size or (is_moderate and _flat_count(others[-1]) == _flat_count(first)):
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

    def _beside(self, probe: Probe, longest: float = np.inf) -> Probe:
        """As far off as changes the rows' probabilities a little."""
        if not len(self.whole.repeats):
            return self._near(probe.position, probe.terms)
        shifts, position = slice(self.moves.shifts), probe.position
        telling = np.minimum(probe.telling, np.where(self.moves.sides, 1.0, longest))[shifts]
        own = np.where(self.moves.layout.labels < 0, 0.0, self._rng.normal(0, 0.2, len(position)))
        amounts = self._rng.uniform(0.1, 0.3, len(position)) + own
        return Probe(
            probe.terms, self.coordinates, self.moves, position + amounts * (probe.basis[:, shifts] @ telling)
        )

    def probes(self) -> Iterator[Probe]:
        """The best one, and then others nearby that find the same rank."""
        others = (self._beside(self.best) for _ in range(_MOST_POINTS))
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
    return Terms(Likelihood(likelihood.graph, dataset.take(rows)))
