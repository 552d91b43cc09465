"""The covariance at an optimum where each player has weights of their own.

Players meet only through the shared weights. So one gradient measures an entry's curvature for all of them at
once, and the inverse comes from a small block for each player and one for what they share.
"""

from __future__ import annotations

import numpy as np

from decisionlang.diagnostics import standard_errors
from decisionlang.diagnostics.moves import Layout
from decisionlang.diagnostics.plateaus import CLIFF, PROBE, Surface
from decisionlang.diagnostics.standard_errors import FLAT, Covariance, involved_part
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.likelihood import Likelihood
from decisionlang.graph.evaluator import over_rows
from decisionlang.ops.types import Array

# Steps as parts of a standard deviation.
_LONGEST_STEP, _GOOD_STEP = 2e-3, 2e-4
_FURTHEST = 1e4


def players_apart(likelihood: Likelihood, layout: Layout) -> Array | None:
    """Each row's label, if there is one key and no probability reads two of its labels' values."""
    keys, dataset = {weight.per for weight in layout.weights if weight.per}, likelihood.dataset
    if len(keys) != 1 or (key := keys.pop()).axes or not (key.type.options and key.type.options.from_data):
        return None
    labels = np.nan_to_num(over_rows(dataset.values[key], len(dataset)), nan=-1).astype(int)
    is_carried = likelihood.hidden or any(carry.variable.learned for carry in dataset.story.carries)
    changes = (labels != np.roll(labels, 1)) & ~dataset.opens(dataset.story.outermost_carried)
    return None if is_carried and changes.any() else labels


class Panel:
    def __init__(
        self,
        surface: Surface,
        likelihood: Likelihood,
        coordinates: Coordinates,
        layout: Layout,
        players: Array,
    ) -> None:
        self.surface, self.likelihood, self.coordinates = surface, likelihood, coordinates
        self.layout, self.players, self.position = layout, players, surface.position
        self.shared, self.own = np.flatnonzero(layout.labels < 0), np.flatnonzero(layout.labels >= 0)
        families, kinds = np.unique(layout.families[self.own], return_inverse=True)
        self.places, self.shape = (layout.labels[self.own], kinds), (layout.labels.max() + 1, len(families))
        steps, members = 1e-5 * np.maximum(abs(self.position), 1.0), layout.members
        for _ in range(4):
            pulls = np.stack([self._pull(steps * each) for each in members.T], axis=1)
            self.diagonal = (pulls * members).sum(axis=1) / steps
            lengths = np.nan_to_num(steps * np.sqrt(abs(self.diagonal)))
            if lengths.max() < _LONGEST_STEP:
                break
            steps = steps * _GOOD_STEP / np.where(lengths < _LONGEST_STEP, _GOOD_STEP, lengths)
        self.columns = pulls[:, layout.families[self.shared]] / steps[self.shared]
        blocks = self._by_player(pulls[:, families]) / self._by_player(steps, 1.0)[:, None]
        self.blocks = (blocks + blocks.swapaxes(1, 2)) / 2
        self._kinds = members[:, families].T

    def _pull(self, step: Array) -> Array:
        """Minus the Hessian, times the step."""
        objective = self.surface.objective
        return (objective(self.position - step).gradient - objective(self.position + step).gradient) / 2

    def _by_player(self, table: Array, absent: float = 0.0) -> Array:
        """[players, entries, …], from [dimension, …]."""
        found = np.full((*self.shape, *table.shape[1:]), absent)
        found[self.places] = table[self.own]
        return found

    def _in_line(self, table: Array) -> Array:
        found = np.zeros((len(self.position), *table.shape[2:]), table.dtype)
        found[self.own] = table[self.places]
        return found

    @np.errstate(invalid="ignore")
    def _own_falls(self, step: Array) -> Array:
        """For each coordinate, whether it moves and its player's rows go over a cliff."""
        if not step.any():
            return step != 0
        before, after = (
            self.likelihood.by_row(self.coordinates.weights(at[:, None]))
            for at in (self.position, self.position + step)
        )
        labels = self.layout.labels
        drops = np.bincount(self.players + 1, before - after, labels.max() + 2)
        return ~(drops[labels + 1] <= CLIFF) & (step != 0)

    def _falls(self, steps: Array) -> Array:
        shared = self.surface.falls(steps * (self.layout.labels < 0))
        return np.any([shared, *(self._own_falls(steps * each) for each in self._kinds)], axis=0)

    def _own_inverse(self, scale: Array) -> tuple[Array, Array, Array]:
        """Each player's root, [players, entries, entries]; then the runaways and ridges of all at once."""
        scales = self._by_player(scale)
        units = 1 / np.where(scales > 0, scales, np.inf)
        values, vectors = np.linalg.eigh(np.nan_to_num(self.blocks * units[:, None] * units[..., None]))
        directions, is_flat = units[..., None] * vectors, (values < FLAT)[:, None]
        level = self._in_line(involved_part(directions, scales) * is_flat)
        # An entry that is held has an eigenvector of its own, which rounding must not spread.
        level *= (self._in_line(abs(vectors)) > 1e-3) & (scale > 0)[:, None]
        runs_off = np.zeros(level.shape, bool)
        for at, step in enumerate(level.T * PROBE * _FURTHEST * self.surface.may_run_off):
            runs_off[:, at] = self._own_falls(self.surface.straight(step))
            runs_off[:, at] |= self._own_falls(self.surface.straight(-step))
        roots = directions / np.sqrt(np.where(is_flat, np.inf, values[:, None]))
        return roots, level * runs_off, level * ~runs_off

    def covariance(self, flat: Array) -> Covariance:
        axes = self.surface.axes(self.diagonal, self._falls)
        scale = np.sqrt(np.where(axes.peaked, self.diagonal, 0.0))
        roots, runaways, ridges = self._own_inverse(scale)
        inside = np.flatnonzero(standard_errors.estimable(axes, flat, self.layout.labels < 0))
        columns = self.columns[:, np.isin(self.shared, inside)]
        whitened = roots.swapaxes(1, 2) @ self._by_player(columns)
        left = columns[inside] - np.einsum("pki,pkj->ij", whitened, whitened)
        # Each shared coordinate takes the players' own values along to their new best.
        basis = self._in_line(-roots @ whitened)
        basis[inside, np.arange(len(inside))] = 1.0
        shared, *more = standard_errors.inverse(self.surface, (left + left.T) / 2, basis, scale)
        own = self._in_line(roots) * np.sqrt(self._copies()[self.layout.labels])[:, None]
        return Covariance(shared, own, axes, np.hstack([runaways, more[0]]), np.hstack([ridges, more[1]]))

    def _copies(self) -> Array:
        """A row weight of 2 stands for two such players, neither of whom knows any better."""
        copies, times = np.ones(self.players.max() + self.shape[0] + 2), self.likelihood.dataset.row_weights
        if times is not None:
            copies[self.players] = np.where(times, times, 1)
        return copies
