"""Finding the directions in which the weights can move without changing the likelihood."""

from __future__ import annotations

import functools
from collections.abc import Callable

import networkx as nx
import numpy as np

from decisionlang.data.weights import Values
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.direct import Logit
from decisionlang.engine.likelihood import Likelihood
from decisionlang.errors import listed
from decisionlang.ops.library import NUMPY
from decisionlang.ops.types import Array

_STEP = 1e-5
_ROUNDING = 1e-13
_SINGULAR = 1e-11
_INVOLVED = 1e-4
_FURTHEST = 2.5
_ORDINARY_SIZE = 1e-2
_NOISE = 1e-15
_TELLING_PART = 0.2
_OTHER_SIZES = (1.0, 1e-3, 1e3, 1e-6, 1e6)


def jacobian(function: Callable[[Array], Array], position: Array, steps: Array | None = None) -> Array:
    """[outputs, dimension], by central differences. A change within rounding counts as none."""
    steps = _STEP * np.maximum(abs(position), _ORDINARY_SIZE) if steps is None else steps
    columns = []
    for move, step in zip(np.diag(steps), steps, strict=True):
        above, below = function(position + move), function(position - move)
        with np.errstate(invalid="ignore"):
            change = above - below
            columns.append(np.where(abs(change) > _ROUNDING * abs(above), change, 0.0) / (2 * step))
    return np.stack(columns, axis=-1)


class FlatDirections:
    """The rank check, at an ordinary point near `position`, so that no coincidence lowers the rank."""

    def __init__(
        self,
        likelihood: Likelihood,
        coordinates: Coordinates,
        position: Array,
        least: Array | float = _ORDINARY_SIZE,
    ) -> None:
        self.coordinates = coordinates
        jitter = np.random.default_rng(0).uniform(0.02, 0.1, len(position))
        bounded = np.where(coordinates.bounded_sides == 2, np.clip(position, -_FURTHEST, _FURTHEST), position)
        self.position = np.where(
            coordinates.bounded_sides, bounded + jitter, position * (1 + jitter) + 1e-6 * jitter
        )
        self._steps = np.where(
            coordinates.bounded_sides, _STEP, _STEP * np.maximum(abs(self.position), least)
        )
        information, noise = self._information(likelihood)
        self._scale = np.sqrt(np.where(np.diag(information) > 0, np.diag(information), 1.0))
        self.telling_steps = np.where(
            np.diag(information) > 0, np.sqrt(len(likelihood.dataset)) / self._scale, 1.0
        )
        """How far each coordinate must move to change a row's log probability by about 1."""
        values, vectors = np.linalg.eigh(information / self._scale / self._scale[:, None])
        doubt = np.where(np.diag(information) > 0, noise / self._scale**2, 0.0) @ vectors**2
        self._flat = vectors[:, values < _SINGULAR * max(values.max(), 1) + doubt]
        self.count = self._flat.shape[1]

    def _information(self, likelihood: Likelihood) -> tuple[Array, Array]:
        """And how much of its diagonal may be rounding."""

        def weights(position: Array) -> Values:
            return self.coordinates.constrain(position[:, None]).weights

        information, noise = np.zeros((len(self.position),) * 2), np.zeros(len(self.position))

        def coefficients(logit: Logit, position: Array) -> Array:
            return np.concatenate(logit.parameters(NUMPY, weights(position)))

        for logit in likelihood.logits:
            slopes = jacobian(functools.partial(coefficients, logit), self.position, self._steps)
            information += slopes.T @ logit.spread() @ slopes
        others = [part for part in likelihood.parts if not isinstance(part, Logit)]

        def terms(position: Array) -> Array:
            known = likelihood.with_memories(weights(position))
            return np.concatenate(
                [part.terms(known)[np.unique(part.units[part.units >= 0])] - 1 for part in others]
            )

        if others:
            slopes = jacobian(terms, self.position, self._steps)
            information += slopes.T @ slopes
            noise = (
                np.nan_to_num(terms(self.position), neginf=0.0) ** 2
                @ (slopes != 0)
                * (_NOISE / self._steps) ** 2
            )
        return np.nan_to_num(information), noise

    def movements(self, function: Callable[[Array], Array]) -> Array:
        """[outputs, directions]: how far each output moves, as a part of how far it could."""
        slopes = jacobian(function, self.position, self._steps) / self._scale
        reach = np.linalg.norm(slopes, axis=1, keepdims=True)
        moves = slopes @ self._flat / np.where(reach > 0, reach, 1.0)
        return np.where(np.linalg.norm(moves, axis=1, keepdims=True) > _INVOLVED, moves, 0.0)


def before_fitting(likelihood: Likelihood, coordinates: Coordinates, position: Array) -> FlatDirections:
    """The rank check without an estimate to make it at.

    Weights of the wrong size for their features saturate a probability, or leave it linear, and either
    lowers the rank. No point raises it, so the highest rank among several sizes is the true one.
    """
    best = FlatDirections(likelihood, coordinates, position)
    sides = coordinates.bounded_sides
    if len(likelihood.logits) == len(likelihood.parts) or (sides == 2).all():
        return best
    for size in _OTHER_SIZES if (sides == 1).any() else [1.0]:
        if not best.count:
            break
        resized = position + np.log(size) * (sides == 1)
        steps = _TELLING_PART * FlatDirections(likelihood, coordinates, resized).telling_steps
        other = FlatDirections(likelihood, coordinates, resized + steps * (sides == 0), least=steps)
        best = other if other.count < best.count else best
    return best


def warnings(names: list[str], movements: Array) -> list[str]:
    """One for each set of entries that move together."""
    moving = np.flatnonzero(movements.any(axis=1))
    linked = nx.from_numpy_array(abs(movements[moving] @ movements[moving].T) > _INVOLVED**2)
    groups = [[names[moving[at]] for at in sorted(group)] for group in nx.connected_components(linked)]
    alone = [group[0] for group in groups if len(group) == 1]
    found = [
        f"the data cannot tell {listed(group, most=30)} apart: only a combination of them is known, "
        "so their separate values are not findings. "
        f"Pin one with `--set '{group[-1]}=…'`, or replace them with fewer weights"
        for group in groups
        if len(group) > 1
    ]
    if alone:
        found.append(
            f"the data says nothing about {listed(alone, most=30)}: no probability changes with "
            f"{'it' if len(alone) == 1 else 'them'}. A term that is the same for every option cancels out, "
            "and one that never applies has no effect; remove it, or give it a feature that varies"
        )
    return found
