"""Fitting the quadratics that `Pooling` needs, and with them the place where chains begin.

This is variational inference, in turns: each player's quadratic is fitted to gradients around that player's
present normal, and then the shared weights climb the bound on their marginal density that those give.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from decisionlang.data.population import LEAST_SPREAD
from decisionlang.engine.compiling import on_device
from decisionlang.engine.pooling import Block, Evidence, Pooling
from decisionlang.inference import modes
from decisionlang.inference.density import Objective, Point
from decisionlang.inference.hessian import Shape, dense_curvature
from decisionlang.inference.metric import WIDEST_DENSE, Dense, Split, stretched
from decisionlang.inference.optimise import line_search

_TRIAL_TURNS, _MOST_TURNS = 6, 30
_SPARE_PAIRS, _LAST_PAIRS = 6, 60
_RIGID = 0.9 * LEAST_SPREAD**-2
_PACE, _LONGEST_MOVE = 0.7, 1.5
_HELD = 400.0  # Times the precision of the population.
_SETTLED = 0.5  # A turn that gains less than this in log density is the last.


@dataclass(frozen=True)
class _Guess:
    shared: np.ndarray
    evidence: list[Evidence]
    root: np.ndarray
    """Of the shared coordinates' covariance."""
    bound: float = -np.inf
    promise: float = np.inf


class Settling:
    """Finds a sampler's bases, for a density whose arrays are `(the data's, the evidence)`."""

    def __init__(self, pooling: Pooling, seed: int) -> None:
        self.pooling, self._rng = pooling, np.random.default_rng([seed, 2])
        self.evidence = pooling.no_evidence()
        self._count = len(pooling.shared)
        self._own = pooling.coordinates.dimension - self._count
        # Two keys that cross, as players and items do, can trade a common shift that no block sees.
        is_split = (
            len({block.pieces[0].weight.per for block in pooling.blocks}) == 1 and self._count <= WIDEST_DENSE
        )
        self.dense = self._count if is_split else None
        """Given where only the shared coordinates are correlated."""
        noise = self._rng.standard_normal((int(np.clip(500 // self._own, 1, 4)), self._own))
        self._noises = np.vstack([noise, -noise])

    @np.errstate(all="ignore")
    def __call__(self, objective: Objective, starts: np.ndarray) -> list[modes.Base]:
        self._objective = objective
        guesses = []
        for point in objective.usable(starts):
            first = _Guess(
                point.position[: self._count], self._holding(point.position), np.eye(self._count) / 100
            )
            guesses.append(self._turns(first, _TRIAL_TURNS))
        guesses.sort(key=lambda guess: -guess.bound)
        best = self._turns(guesses[0], _MOST_TURNS)
        for _ in range(2):
            best = self._climbed(self._refitted(best, _LAST_PAIRS, _PACE))
        rivals = [
            guess
            for guess in guesses[1:]
            if guess.bound > guesses[0].bound - modes.COMPARABLE
            and guess.promise < _SETTLED
            and self._is_far(guess, best)
        ]
        self.evidence = self._use(best.evidence)
        return [self._base(guess, best) for guess in (best, *rivals)]

    def _holding(self, position: np.ndarray) -> list[Evidence]:
        """Quadratics that keep each player where the search put them, which may be one of many peaks."""
        nothing = self.pooling.no_evidence()
        if not position[self._count :].any():
            return nothing
        return [
            each._replace(
                curvature=_HELD * precision.T, pull=_HELD * np.einsum("uij,uj->iu", precision, values)
            )
            for each, (values, precision) in zip(
                nothing, self.pooling.normals(position, nothing), strict=True
            )
        ]

    def _is_far(self, guess: _Guess, best: _Guess) -> bool:
        return bool(np.sum(np.linalg.solve(best.root, guess.shared - best.shared) ** 2) > 9 + 2 * self._count)

    def _base(self, guess: _Guess, best: _Guess) -> modes.Base:
        """Each gets the same mass, and so chains, for R-hat to see a posterior with several peaks."""
        position = np.concatenate([guess.shared, np.zeros(self._own)])
        wanted = self.pooling.normals(position, guess.evidence)
        for at, block in enumerate(self.pooling.blocks):
            mean, precision = self.pooling.normals(position, best.evidence)[at]
            standard = np.einsum("uij,ui->ju", np.linalg.cholesky(precision), wanted[at][0] - mean)
            position[block.span] = standard.ravel()
        point = self._objective(position)
        if self.dense is not None:
            return modes.Base(point, Split(Dense(guess.root), np.ones(self._own)), 0.0)
        scales = np.append(np.linalg.norm(guess.root, axis=1), np.ones(self._own))
        return modes.Base(
            point, stretched(self._objective, point, scales, self._rng, self._objective.bytes), 0.0
        )

    def _use(self, evidence: list[Evidence]) -> list[Evidence]:
        self._objective.arrays = self._objective.arrays[0], on_device(evidence)
        return evidence

    def _turns(self, guess: _Guess, most: int) -> _Guess:
        for _ in range(most):
            before, guess = guess, self._climbed(self._refitted(guess, _SPARE_PAIRS, _PACE))
            if guess.promise < _SETTLED and guess.bound < before.bound + _SETTLED * np.sqrt(self._own):
                break
        return guess

    def _bound(self, shared: np.ndarray) -> Point:
        points = [self._objective(np.concatenate([shared, noise])) for noise in self._noises]
        slope = np.mean([point.gradient[: self._count] for point in points], axis=0)
        return Point(shared, float(np.mean([point.value for point in points])), slope)

    def _climbed(self, guess: _Guess) -> _Guess:
        """One Newton step, of which the present quadratics can be trusted for no more."""
        self._use(guess.evidence)
        point = self._bound(guess.shared)
        if not point.finite or not self._count:
            return replace(guess, bound=point.value, promise=0.0 if point.finite else np.inf)
        root = Shape.of(dense_curvature(self._bound, point), point).root(1e-4)
        force = point.gradient @ root
        point = line_search(self._bound, point, root @ force)
        # Along a level direction the curvature says nothing of the spread.
        root = root / np.maximum(1.0, (abs(root) / np.maximum(3.0, abs(point.position))[:, None]).max(axis=0))
        return _Guess(point.position, guess.evidence, root, point.value, float(force @ force / 2))

    def _refitted(self, guess: _Guess, spare: int, pace: float) -> _Guess:
        evidence = list(guess.evidence)
        for at in reversed(range(len(evidence))):
            self._use(evidence)
            evidence[at] = self._regressed(at, replace(guess, evidence=evidence), spare, pace)
        return replace(guess, evidence=evidence)

    def _regressed(self, at: int, guess: _Guess, spare: int, pace: float) -> Evidence:
        """With the right quadratics, a unit's gradient is minus its position. This fits what is left."""
        pooling, old = self.pooling, guess.evidence[at]
        block, coupled = pooling.blocks[at], pooling.coupled
        centre = np.concatenate([guess.shared, np.zeros(self._own)])
        mean, precision = pooling.normals(centre, guess.evidence)[at]
        standard, nudges = self._design(block, guess, spare)
        signs = self._rng.choice([-1.0, 1.0], (block.size, block.units))
        level = np.zeros_like(signs)
        own, shared = np.zeros((block.size, *signs.shape)), np.zeros((len(coupled), *signs.shape))
        for column, nudge in zip(standard, nudges, strict=True):
            moved = column[:, None] * signs
            ahead, behind = (self._left(block, centre, side * moved, 0 * nudge) for side in (1, -1))
            level += (ahead + behind) / (2 * len(standard))
            own += np.multiply.outer(column / len(standard), (ahead - behind) / 2)
            if len(coupled):
                # By itself: a shared move is small, and the unit's own misfit would drown it.
                nudged = self._left(block, centre, moved, nudge) - ahead
                shared += np.multiply.outer(nudge / (nudges**2).sum(axis=0), nudged)
        root = np.linalg.cholesky(precision)
        if not (np.isfinite(level).all() and np.isfinite(shared).all()):
            return old._replace(
                curvature=old.curvature + 3 * precision.T,
                pull=old.pull + 3 * np.einsum("uij,uj->iu", precision, mean),
            )
        own = (own * signs[:, None]).T
        # A value without spread moves too little to show in any gradient but its own.
        rigid = np.einsum("uii->ui", precision) > _RIGID
        own = own * ~rigid[:, None, :] * (1 + rigid[:, :, None])
        change = -root @ (own + own.swapaxes(1, 2)) / 2 @ root.swapaxes(1, 2)
        change = _never_upward(old.curvature.T + change, root) - old.curvature.T
        # Where a choice saturates, the slope stays while the curvature goes, and a whole step would fly off.
        force = np.einsum("uij,ju->ui", root, level)
        move = np.linalg.solve(precision + change, force[..., None])[..., 0]
        length = np.sqrt(np.einsum("ui,uij,uj->u", move, precision, move))
        share = pace / np.maximum(1.0, length / _LONGEST_MOVE)
        coupling = np.einsum("uij,cju->ciu", root, shared)
        shift = (
            force.T + np.einsum("uij,uj->iu", change, mean) - np.tensordot(guess.shared[coupled], coupling, 1)
        )
        return Evidence(
            old.curvature + share * change.T, old.pull + share * shift, old.coupling + share * coupling
        )

    def _design(self, block: Block, guess: _Guess, spare: int) -> tuple[np.ndarray, np.ndarray]:
        """Standard positions as [pairs, size], and shared moves as [pairs, coupled]."""
        coupled = self.pooling.coupled
        pairs = block.size + len(coupled) + spare
        # With orthogonal columns, least squares is a sum.
        columns = np.linalg.qr(self._rng.standard_normal((pairs, block.size + len(coupled))))[0] * np.sqrt(
            pairs
        )
        widths = 1 / np.linalg.norm(np.linalg.inv(guess.root), axis=0)[coupled]
        return columns[:, : block.size], columns[:, block.size :] * widths

    def _left(self, block: Block, centre: np.ndarray, standard: np.ndarray, nudge: np.ndarray) -> np.ndarray:
        position = centre.copy()
        position[block.span] = standard.ravel()
        position[self.pooling.coupled] += nudge
        point = self._objective(position)
        return point.gradient[block.span].reshape(standard.shape) + (standard if point.finite else np.nan)


def _never_upward(curvature: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Without its negative part, so that the precision stays positive however wide the population gets."""
    inverse = np.linalg.inv(root)
    values, vectors = np.linalg.eigh(inverse @ curvature @ inverse.swapaxes(1, 2))
    back = root @ vectors
    return back * np.maximum(values, 0)[:, None] @ back.swapaxes(1, 2)
