"""A test of whether a feature depends on a choice, given other columns.

It is a weighted generalised covariance measure: both are regressed on the other columns, and their residuals
must not covary. That holds if either regression is right. Arrays are [columns, rows].
"""

from __future__ import annotations

import numpy as np

from decisionlang.ops.types import Array

_FALSE_ALARMS = 1e-3
"""A bound for the whole test. The true rate is about a tenth of it."""
_PENALTIES = 10.0 ** np.arange(-2, 5.5, 0.5)
_EXPLAINED = 0.01
_LEAST_CHANCE = 0.02
_SHIFTS = range(3, 43)
_TILTS = np.geomspace(0.05, 100, 40)


def ranks(columns: Array) -> Array:
    """From -0.5 to 0.5. Ties share their mean, and blanks are 0."""
    found = np.zeros(columns.shape)
    for ranked, column in zip(found, columns, strict=True):
        seen = ~np.isnan(column)
        _, kinds, counts = np.unique(column[seen], return_inverse=True, return_counts=True)
        ranked[seen] = (np.cumsum(counts) - counts / 2)[kinds] / max(seen.sum(), 1) - 0.5
    return found


def standardised(columns: Array) -> Array:
    """Without those that never vary."""
    varying = columns[columns.std(axis=1) > 1e-9]
    return (varying - varying.mean(axis=1, keepdims=True)) / varying.std(axis=1, keepdims=True)


class _Ridge:
    """Residuals with each row left out in turn, under the penalty that makes them smallest."""

    def __init__(self, columns: Array) -> None:
        columns = standardised(columns)
        self._sizes, turn = np.linalg.eigh(columns @ columns.T)
        self._columns = turn.T @ columns
        self._inverses = 1 / (np.maximum(self._sizes, 0) + _PENALTIES[:, None])
        self._leverages = self._inverses @ self._columns**2 + 1 / columns.shape[1]

    def residuals(self, targets: Array) -> Array:
        found = np.empty(targets.shape)
        for best, target in zip(found, targets - targets.mean(axis=1, keepdims=True), strict=True):
            fitted = self._inverses * (self._columns @ target) @ self._columns
            errors = (target - fitted) / np.maximum(1 - self._leverages, 1e-9)
            best[:] = errors[np.argmin((errors**2).sum(axis=1))]
        return found


def running_means(columns: Array, opens: Array, keep: float) -> Array:
    """Of the earlier rows of each sequence, each counting `keep` times as much as the next; 0 at first."""
    places = np.arange(len(opens))
    places -= np.maximum.accumulate(np.where(opens, places, 0))
    sums = np.where(places > 0, np.roll(np.vstack([columns, np.ones(len(opens))]), 1, axis=1), 0.0)
    for reach in 2 ** np.arange(int(places.max()).bit_length()):
        sums += np.where(places > reach, keep**reach * np.roll(sums, reach, axis=1), 0.0)
    return sums[:-1] / (sums[-1] + 1)


def depends(feature: Array, choice: Array, given: Array, modifiers: Array, opens: Array) -> bool:
    """`choice` has a column of 0 and 1 for each option.

    The effect may lie in the mean or in the spread. It may change its sign with one of `modifiers`, or slowly
    within the sequences that begin at `opens`.
    """
    choice, ridge = choice[choice.std(axis=1) > 0], _Ridge(given)
    surprises = _unexplained(ridge, feature)
    surprises = np.vstack([surprises, _unexplained(ridge, ranks(abs(surprises)))])
    modifiers = np.vstack([np.ones(len(opens)), standardised(modifiers)])
    # Half of the false alarms are spent on a plain effect, and the rest shared among those that change sign.
    shares = np.append(1, np.full(len(modifiers) + 1, 1 / (len(modifiers) + 1))) / 2
    needed = np.log(2 * max(len(choice) * len(surprises), 1) / (_FALSE_ALARMS * shares))
    for chosen, fitted in zip(choice, (choice - ridge.residuals(choice)).clip(0, 1), strict=True):
        least = min(_LEAST_CHANCE, chosen.mean() / 2, (1 - chosen.mean()) / 2)
        error, chance = chosen - fitted, fitted.clip(least, 1 - least)
        variance = chance * (1 - chance)
        for surprise in surprises:
            lately = [running_means((error * surprise)[None], opens, keep) for keep in (0.9, 1)]
            weights = np.vstack([modifiers, *lately])
            scores = weights * surprise
            for at in np.flatnonzero((scores @ error) ** 2 > needed * (scores**2 @ variance)):
                overconfidence = max(1, weights[at] ** 2 @ error**2 / (weights[at] ** 2 @ variance))
                if _evidence(scores[at], error, chance) > needed[at] * overconfidence * _inflation(
                    scores[at], error
                ):
                    return True
    return False


def _unexplained(ridge: _Ridge, targets: Array) -> Array:
    """What is left of a column that the others all but settle is only the regression's own error."""
    residuals = ridge.residuals(targets)
    return residuals[residuals.var(axis=1) > _EXPLAINED * targets.var(axis=1) + 1e-12]


def _evidence(score: Array, error: Array, chance: Array) -> float:
    """Minus the log of Chernoff's bound on so large a sum, which also holds where an option is rare."""
    tilted = np.outer(_TILTS, score * np.sign(score @ error) / abs(score).max())
    cumulants = np.logaddexp(np.log1p(-chance), np.log(chance) + tilted) - tilted * chance
    return float((tilted @ error - cumulants.sum(axis=1)).max())


def _inflation(score: Array, error: Array) -> float:
    """How much more the sum varies than over independent rows, as when all players meet one schedule."""
    products = [np.roll(score, shift) * error for shift in _SHIFTS if shift < len(score) - 2]
    return max(1.0, sum(each.sum() ** 2 for each in products) / (np.square(products).sum() + 1e-300))
