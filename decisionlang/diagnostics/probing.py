"""What the data feels of each move of the weights, at one point."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from decisionlang.analysis.identifiability.combinations import INVOLVED
from decisionlang.data import population
from decisionlang.data.weights import Values
from decisionlang.diagnostics import differences
from decisionlang.diagnostics.moves import Moves
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.hidden.chain import Chain
from decisionlang.engine.hidden.mixture import Mixture
from decisionlang.engine.hidden.transfers import Transfers
from decisionlang.engine.likelihood import Likelihood
from decisionlang.engine.logits import Logit
from decisionlang.engine.staging import one_draw
from decisionlang.graph.evaluator import over_rows
from decisionlang.ops.library import NUMPY
from decisionlang.ops.types import Array

_SINGULAR = 1e-11
_LONGEST_BOUNDED_STEP = 1e-3
_FAINT = 1e-3
_SHORT = 1e-3
_CANCELLED = 1e-8
_FEWEST_ROWS = 4
_MOST_SLOPES = 100_000_000


class TooManySlopes(Exception):
    """Running out of memory in a check would cost the user a finished fit."""


class Terms:
    """The log probabilities that no `Logit` accounts for, each distinct one once."""

    def __init__(self, likelihood: Likelihood, row_by_row: bool = False) -> None:
        self.likelihood, self._parts, counts = likelihood, [], []
        self.hidden: Chain | Mixture | Transfers | None = (
            likelihood.chain if row_by_row else likelihood.hidden
        )
        if isinstance(self.hidden, Chain) and Transfers.fits(self.hidden):
            self.hidden = Transfers(self.hidden)
        for part in (
            part for part in [*likelihood.directs, self.hidden] if part and not isinstance(part, Logit)
        ):
            used = part.units >= 0
            repeats = np.bincount(part.units[used], likelihood.dataset.multiplicity[used])
            self._parts.append((part, np.flatnonzero(repeats)))
            counts.append(repeats[repeats > 0])
        self.repeats = np.concatenate([np.zeros(0), *counts])

    @cached_property
    def spreads(self) -> list[tuple[Array, Array]]:
        """For each `Logit`: the size of each column, and the products of columns that have size 1."""
        found = []
        for logit in self.likelihood.logits:
            spread = logit.spread()
            sizes = np.sqrt(np.where(np.diag(spread), np.diag(spread) / logit.sites.offset.size, 1.0))[
                :, None
            ]
            found.append((sizes, spread / sizes / sizes.T))
        return found

    def __call__(self, weights: Values) -> Array:
        known = self.likelihood.with_memories(weights) if self._parts else weights
        return np.concatenate([np.zeros(0), *(part.terms(known)[kept] for part, kept in self._parts)])

    @np.errstate(invalid="ignore")
    def with_total(self, weights: Values) -> tuple[Array, float]:
        """And the whole log likelihood."""
        terms, logits = self(weights), self.likelihood.logits
        return terms, terms @ self.repeats + sum(logit.terms(weights) @ logit.repeats for logit in logits)

    def total(self, weights: Values) -> float:
        return self.with_total(weights)[1]


class Probe:
    """The slopes of everything that the data feels, at one point. `flat` is in units of `1 / scale`."""

    def __init__(self, terms: Terms, coordinates: Coordinates, moves: Moves, position: Array) -> None:
        if len(terms.repeats) * len(moves) > _MOST_SLOPES:
            raise TooManySlopes
        self.terms, self.coordinates, self.moves, self.position = terms, coordinates, moves, position
        self.basis, logits = moves.at(position), terms.likelihood.logits
        sizes = np.maximum(abs(self.basis * position[:, None]).max(axis=0), differences.ORDINARY_SIZE)
        # A population with next to no spread would drown the likelihood.
        here = coordinates.weights(position[:, None])
        self._units = {each: max(1.0, population.log_density(each, here).std()) for each in moves.populations}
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
        # A move that cancels, as a shift does between two opponents, leaves only rounding.
        lengths, shifts = np.linalg.norm(self.scores, axis=0), np.flatnonzero(moves.stretched)
        self.scores[:, shifts[lengths[shifts] < _CANCELLED * lengths[moves.shifts :]]] = 0.0
        self.information = self.scores.T @ self.scores
        for logit, (size, spread), each in zip(logits, terms.spreads, self.coefficients, strict=True):
            apart = np.diag(spread) @ each**2
            for at in np.flatnonzero((each * (spread @ each)).sum(axis=0) < _SINGULAR * apart):
                # The products have lost the digits that tell a narrow ridge from none.
                together = np.linalg.norm(np.tensordot(each[:, at] / size[:, 0], logit.sites.columns, 1))
                each[:, at] *= together > _CANCELLED * np.sqrt(apart[at])
            self.information += each.T @ spread @ each
            each /= size
        self.information = np.nan_to_num(self.information)
        self.silent = np.diag(self.information) == 0
        whole = self.information + priors.T @ priors
        self._is_felt = np.diag(whole) > 0
        self.scale = np.sqrt(np.where(self._is_felt, np.diag(whole), 1.0))
        self._doubt = (noise / self.scale) ** 2 * (len(self.scores) + len(priors) > 0)
        self._whole = whole
        self.telling = np.where(self.silent, 1.0, np.sqrt(len(terms.likelihood.dataset)) / self.scale)
        """How far each move must go to change a row's log probability by about 1."""

    @cached_property
    def flat(self) -> Array:
        # A population tells a shared constant from its members, but not two weights of one player apart.
        own = [self._of_each_label] if self.moves.populations else []
        vectors, lengths, _ = np.linalg.svd(
            np.hstack([self._null(self._whole, np.arange(len(self.moves))), *own]), False
        )
        return vectors[:, lengths > 1e-2]

    @cached_property
    def _of_all_labels(self) -> Array:
        """The moves of one key's weights that no probability feels."""
        nulls = (self._null(self.information, each) for each in self.moves.by_key())
        return np.hstack([np.zeros((len(self.moves), 0)), *nulls])

    @cached_property
    def _of_each_label(self) -> Array:
        """Those that go unfelt even if each label goes a different part of the way."""
        if not self._of_all_labels.size:
            return self._of_all_labels
        uneven = Probe(self.terms, self.coordinates, self.moves.uneven(), self.position)
        found = uneven._of_all_labels * (self.scale / uneven.scale)[:, None]
        return found / np.linalg.norm(found, axis=0)

    @property
    def relative(self) -> list[str]:
        """The `per` entries of which only the common level is unknown, as of the skills of opponents."""
        together, singly = (
            {name for name, row in zip(self.moves.names, each, strict=True) if (abs(row) > INVOLVED).any()}
            for each in (self._of_all_labels, self._of_each_label)
        )
        return [name for name in dict.fromkeys(self.moves.names) if name in together - singly]

    def _felt(self, positions: Array) -> Array:
        weights, count = self.coordinates.weights(positions), positions.shape[1]
        # In units of utility, since a coefficient of large prices would be lost in the rounding of 1.
        found = [
            over_rows(logit.parameters(NUMPY, weights) * sizes, count)
            for logit, (sizes, _) in zip(self.terms.likelihood.logits, self.terms.spreads, strict=True)
        ]
        if len(self.terms.repeats):
            found.append(np.stack([self.terms(one_draw(weights, at)) for at in range(count)], axis=1))
        members = self.coordinates.weights(self.moves.with_more_members(positions)) if self._units else {}
        for weight, unit in self._units.items():
            densities = population.log_density(weight, members).reshape(-1, count) / unit
            # What all the members gain alike is only the Jacobian of a change of units.
            found.append(densities - densities.mean(axis=0))
        return np.vstack([np.zeros((0, count)), *found])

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

    def pair(self, directions: Array) -> Array:
        """[dimension, 2]: a short way to either side, along a mixture of these flat directions."""
        amounts = directions @ np.random.default_rng(0).uniform(1, 2, directions.shape[1]) / self.scale
        # What no probability feels has no units of its own, and can go any length.
        limits = np.where(self.moves.sides, np.minimum(self.telling, 1.0), self.telling)
        is_silent = self.silent[amounts != 0].all() and not self.moves.populations
        step = self.basis @ amounts * (0.1 if is_silent else _SHORT) / abs(amounts / limits).max()
        return self.position[:, None] + step[:, None] * [-1, 1]

    @property
    def is_ordinary(self) -> bool:
        """Whether no weight is so small as to leave a probability linear, nor so large as to saturate it."""
        sizes = np.where(self.moves.sides, 1.0, abs(self.basis * self.position[:, None]).max(axis=0))
        squares = (self.scores / self.scale)[:, self.scores.any(axis=0)] ** 2
        rows_felt = squares.sum(axis=0) / squares.max(axis=0, initial=0)
        is_large = (sizes > _FAINT * self.telling) | self.silent
        return bool(self._is_felt.all() and is_large.all() and (rows_felt >= _FEWEST_ROWS).all())
