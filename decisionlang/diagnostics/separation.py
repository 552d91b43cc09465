"""Directions in which the weights can run off for ever while the likelihood only rises."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from decisionlang.diagnostics.identifiability import FlatDirections
from decisionlang.diagnostics.probing import Probe, Terms
from decisionlang.ops.types import Array

_NEWTON_STEPS = 60
_SAMPLED = 4_000
_MOST_TURNS = 5
_STEP, _ROUNDING = 1e-4, 1e-13
# Slopes from differences are less exact, and what they suggest is put to the test anyway.
_ROUGH = 1e-5
_SINGULAR, _LEVEL, _SLIGHT = 1e-11, 1e-9, 1e-3
_FAR = 30.0


def runaways(flat: FlatDirections, estimates: Array | None) -> Array:
    """[moves, directions], in the units of `flat.best.flat`. Without `estimates`, no row may lose."""
    return np.hstack([_of_logits(flat.best, flat.whole), _of_others(flat, estimates)])


def _whitening(information: Array, among: Array) -> Array:
    """[moves, directions]: these moves, as directions that the data tells apart equally well."""
    values, vectors = np.linalg.eigh(information[np.ix_(among, among)])
    kept = values > _SINGULAR * values.max(initial=1)
    return np.eye(len(among))[:, among] @ vectors[:, kept] / np.sqrt(values[kept])


def _of_logits(probe: Probe, whole: Terms) -> Array:
    """Exact where utilities are linear: each open option that was not chosen must keep losing."""
    space = _whitening(
        probe.information / probe.scale / probe.scale[:, None], ~probe.scores.any(axis=0) & ~probe.silent
    )
    logits = list(zip(whole.likelihood.logits, probe.coefficients, strict=False))
    if not space.size or not logits:
        return space[:, :0]

    def margins(stride: int) -> Array:
        return np.hstack(
            [
                -(slopes / probe.scale @ space).T
                @ logit.sites.columns[..., ::stride].reshape(len(slopes), -1)
                for logit, slopes in logits
            ]
        )

    stride = max(len(logit.repeats) for logit, _ in logits) // _SAMPLED + 1
    free = _unlimited(margins(stride))[0]
    if free.size and stride > 1:
        # What separates all the rows separates these, so only the directions that they leave free remain.
        every = margins(1)
        along = free.T @ every
        free = free @ _unlimited(along[:, abs(along).max(axis=0) > 1e-6 * abs(every).max(axis=0)])[0]
    return np.linalg.qr(space @ free)[0]


@np.errstate(over="ignore")
def _unlimited(margins: Array, level: float = _LEVEL) -> tuple[Array, Array]:
    """For [directions, rows]: the span of the directions along which no margin falls, and one of them.

    Newton's method on a logistic loss ends at a peak if there is one. If not, the rows that are separated
    lose their say, and the others leave those directions level.
    """
    lengths = np.linalg.norm(margins, axis=0)
    rows = margins[:, lengths > level * lengths.max(initial=0)]
    rows, point = rows / np.linalg.norm(rows, axis=0), np.zeros(len(rows))
    for _ in range(_NEWTON_STEPS):
        misses = 1 / (1 + np.exp(point @ rows))
        values, vectors = np.linalg.eigh(rows * (misses * (1 - misses)) @ rows.T)
        step = vectors @ (rows @ misses @ vectors / (abs(values) + _LEVEL / 1e3))
        # A step this short proves that some positive mixture of the rows is 0.
        if (step @ rows).max(initial=0) < 0.5:
            break
        point += step
    free = vectors[:, values < level]
    return free, free @ (point @ free)


class _Rays:
    """For any other likelihood: directions from one point, each put to the test far out.

    Directions are in the weights' own units, so that a positive weight goes along a straight line too.
    """

    def __init__(self, flat: FlatDirections, start: Array, may_lose: bool) -> None:
        """`may_lose` lets some rows lose for the others' gain, as lapses do."""
        self.flat, self.probe, self.sides = flat, flat.best, flat.moves.sides
        self.start, self.may_lose, self.gone = start, may_lose, np.zeros(len(flat.moves))
        self._here: dict[Terms, tuple[Array, float]] = {}
        self._means = self.probe.basis / np.maximum(abs(self.probe.basis).sum(axis=0), 1)
        self._units = np.where(self.sides, np.minimum(self.probe.telling, 1.0), self.probe.telling)
        self._lengths = np.where(self.sides, 1e3, _FAR * np.maximum(self._units, abs(start @ self._means)))

    def _evaluate(self, terms: Terms, direction: Array) -> tuple[Array, float]:
        amounts = self.gone + direction
        amounts = np.where(self.sides, np.log1p(np.maximum(amounts, -0.99)), amounts)
        position = self.start + self.probe.basis @ amounts
        return terms.with_total(self.flat.coordinates.weights(position[:, None]))

    def here(self, terms: Terms) -> tuple[Array, float]:
        if terms not in self._here:
            self._here[terms] = self._evaluate(terms, 0.0)
        return self._here[terms]

    def go(self, direction: Array) -> None:
        self.gone, self._here = self.gone + 4 * direction, {}

    @np.errstate(invalid="ignore")
    def scores(self, among: Array, at: Array = 0.0) -> Array:
        """As the probe's, in its units."""
        found, terms = np.zeros_like(self.probe.scores), self.probe.terms
        for move, step in zip(np.flatnonzero(among), np.diag(_STEP * self._units)[among], strict=True):
            change = self._evaluate(terms, at + step)[0] - self._evaluate(terms, at - step)[0]
            found[:, move] = np.where(abs(change) > _ROUNDING, change, 0.0) / (2 * step[move])
        return np.nan_to_num(found, posinf=0, neginf=0) / self.probe.scale

    @np.errstate(invalid="ignore")
    def _gain(self, terms: Terms, direction: Array) -> float:
        before, after = self.here(terms), self._evaluate(terms, direction)
        if not self.may_lose and not (after[0] >= before[0] - _SLIGHT).all():
            return -np.inf
        return after[1] - before[1]

    def rises(self, direction: Array) -> bool:
        """It must be seen to level off, and from below: a weight that is moot is level both ways."""
        sample, whole = self.flat.sample, self.flat.whole
        if not np.where(self.sides, direction > 0, direction).any():
            return False
        if sample is not whole and not self._gain(sample, direction) > -_FAR:
            return False
        gain = self._gain(whole, direction)
        if not gain >= -_LEVEL or not self._gain(whole, 4 * direction) >= gain - _SLIGHT:
            return False
        return bool(self._evaluate(whole, -direction)[1] < self.here(whole)[1] + gain - 1)

    def singles(self, signs: Array) -> Array:
        """The sum of the moves that rise by themselves, each the way of its sign."""
        return sum(filter(self.rises, np.diag(self._lengths * signs)[signs != 0]), 0.0 * signs)

    def outward(self, among: Array) -> Array:
        """The same, away from the middle of the priors."""
        return self.singles(among * np.sign((self.start - self.flat.coordinates.unconstrain()) @ self._means))

    def tables(self, among: Array) -> Iterator[Array]:
        """Where the option that the others are measured against is never chosen, they all rise together."""
        for weight in dict.fromkeys(self.flat.moves.weights):
            own = among & [each is weight for each in self.flat.moves.weights]
            if own.sum() > 1:
                yield from (own * self._lengths[own].max(), -self._lengths[own].max() * own)

    def joint(self, scores: Array, among: Array) -> Iterator[Array]:
        """Directions in which every row's slope is upward, here and wherever an earlier one led."""
        space = _whitening(scores.T @ scores, among)
        for turn in range(_MOST_TURNS if space.shape[1] > 1 else 0):
            if not (direction := space @ _unlimited((scores @ space).T, _ROUGH)[1] / self.probe.scale).any():
                return
            direction *= _FAR / abs(direction / self.probe.telling).max()
            # Narrow margins need a long way, which a direction that is not quite exact cannot go.
            yield from (direction * length for length in (1e4, 1e2, 1.0))
            if turn + 1 == _MOST_TURNS or self.flat.is_dear(self.probe):
                return
            scores = np.vstack([scores, self.scores(among, direction)])


def _of_others(flat: FlatDirections, estimates: Array | None) -> Array:
    """Goes far along each direction that rises, which can uncover more. What is then level has run off."""
    probe, moves = flat.best, flat.moves
    among = (np.arange(len(moves)) < moves.shifts) & (moves.sides < 2) & probe.scores.any(axis=0)
    rays, scores = _Rays(flat, probe.position, False), probe.scores / probe.scale
    alone = direction = np.zeros(len(moves))
    if estimates is not None and among.any():
        fitted = max(
            (_Rays(flat, each, True) for each in estimates.T), key=lambda it: it.here(flat.sample)[1]
        )
        alone = direction = fitted.outward(among)
    untangled = among & ~flat.sparse.any(axis=1)
    for turn in range(_MOST_TURNS):
        if direction.any():
            rays.go(direction)
            scores = rays.scores(among & (alone == 0))
        elif turn:
            break
        signs = np.sign(scores.sum(axis=0))
        alone = alone + (direction := rays.singles(signs * among * (scores * signs >= 0).all(axis=0)))
        if not direction.any():
            felt = untangled & scores.any(axis=0)
            together = itertools.chain(rays.tables(felt), rays.joint(scores, felt))
            direction = next(filter(rays.rises, together), direction)
    values, vectors = np.linalg.eigh((scores.T @ scores)[np.ix_(untangled, untangled)])
    level = np.eye(len(moves))[:, untangled] @ vectors[:, (values < _SINGULAR) & rays.gone.any()]
    return np.hstack([np.eye(len(moves))[:, alone != 0], level])
