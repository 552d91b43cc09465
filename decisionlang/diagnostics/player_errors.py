"""The covariance at an optimum where each player has weights of their own.

Players meet only through the shared weights. So one gradient measures an entry's curvature for all of them at
once, and the inverse comes from a small block for each player and one for what they share.
"""

from __future__ import annotations

import numpy as np

from decisionlang.data.dataset import Dataset
from decisionlang.diagnostics import standard_errors
from decisionlang.diagnostics.moves import Layout
from decisionlang.diagnostics.standard_errors import Covariance
from decisionlang.engine.coordinates import Coordinates
from decisionlang.graph.evaluator import over_rows
from decisionlang.inference.density import Objective
from decisionlang.ops.types import Array

_FLAT = 1e-6
_INVOLVED = 1e-3
_PROBE = 0.05
# Steps as parts of a standard deviation.
_LONGEST_STEP, _GOOD_STEP = 2e-3, 2e-4


def by_player(
    objective: Objective, position: Array, coordinates: Coordinates, layout: Layout, dataset: Dataset
) -> Covariance | None:
    """None unless there is one key, and no player's values have a bearing on another's."""
    keys = {weight.per for weight in layout.weights if weight.per}
    if len(keys) != 1 or not (players := (key := keys.pop()).type.options) or not players.from_data:
        return None
    panel = _Panel(objective, position, layout)
    if not panel.is_apart():
        return None
    edge = standard_errors.at_edge(coordinates, position, panel.diagonal)
    shared, own, lost = panel.inverse(edge)
    if dataset.row_weights is not None:
        # A row weight of 2 stands for two such players, neither of whom knows any better.
        copies, labels = np.ones(len(players) + 1), over_rows(dataset.values[key], len(dataset))
        copies[np.nan_to_num(labels, nan=-1).astype(int)] = np.where(
            dataset.row_weights, dataset.row_weights, 1
        )
        own *= np.sqrt(copies[layout.labels])[:, None]
    return Covariance(shared, own, edge, lost & ~edge)


def _roots(blocks: Array, diagonals: Array) -> tuple[Array, Array]:
    """Of the inverses of [blocks, n, n] where they curve; and the coordinates where they do not."""
    scales = np.where(diagonals > 0, diagonals, np.inf) ** -0.5
    values, vectors = np.linalg.eigh(np.nan_to_num(blocks * scales[:, None] * scales[..., None]))
    flat = (values < _FLAT)[:, None]
    roots = scales[..., None] * vectors / np.sqrt(np.where(flat, np.inf, values[:, None]))
    return roots, (flat & (abs(vectors) > _INVOLVED)).any(axis=-1)


class _Panel:
    def __init__(self, objective: Objective, position: Array, layout: Layout) -> None:
        self.objective, self.position = objective, position
        self.shared, self.own = np.flatnonzero(layout.labels < 0), np.flatnonzero(layout.labels >= 0)
        families, kinds = np.unique(layout.families[self.own], return_inverse=True)
        self.places, self.shape = (layout.labels[self.own], kinds), (layout.labels.max() + 1, len(families))
        self.steps, members = 1e-5 * np.maximum(abs(position), 1.0), layout.members
        for _ in range(4):
            pulls = np.stack([self._pull(self.steps * each) for each in members.T], axis=1)
            self.diagonal = (pulls * members).sum(axis=1) / self.steps
            lengths = np.nan_to_num(self.steps * np.sqrt(abs(self.diagonal)))
            if lengths.max() < _LONGEST_STEP:
                break
            self.steps = self.steps * _GOOD_STEP / np.where(lengths < _LONGEST_STEP, _GOOD_STEP, lengths)
        self.columns = pulls[:, layout.families[self.shared]] / self.steps[self.shared]
        blocks = self._by_player(pulls[:, families]) / self._by_player(self.steps, 1.0)[:, None]
        self.blocks = (blocks + blocks.swapaxes(1, 2)) / 2

    def _pull(self, step: Array) -> Array:
        """Minus the Hessian, times the step."""
        return (
            self.objective(self.position - step).gradient - self.objective(self.position + step).gradient
        ) / 2

    def _by_player(self, table: Array, absent: float = 0.0) -> Array:
        """[players, entries, …], from [dimension, …]."""
        found = np.full((*self.shape, *table.shape[1:]), absent)
        found[self.places] = table[self.own]
        return found

    def _in_line(self, table: Array) -> Array:
        found = np.zeros((len(self.position), *table.shape[2:]), table.dtype)
        found[self.own] = table[self.places]
        return found

    def is_apart(self) -> bool:
        step = self.steps * np.random.default_rng(0).choice([-1, 1], len(self.steps))
        step[self.shared] = 0.0
        parts = self.blocks * self._by_player(step)[:, None]
        misses = abs(self._by_player(self._pull(step)) - parts.sum(axis=-1))
        return bool((misses <= 1e-2 * abs(parts).sum(axis=-1) + 1e-12).mean() > 0.9)

    @np.errstate(invalid="ignore")
    def inverse(self, edge: Array) -> tuple[Array, Array, Array]:
        """The columns that move shared weights; one for an entry of all players; and what has no peak."""
        diagonal = np.where(edge, 0.0, self.diagonal)
        roots, lost = _roots(self.blocks, self._by_player(diagonal))
        for at, column in enumerate(self._in_line(roots).T):
            # On a slope that levels off, a small part of the vast standard error leads back over the cliff.
            pulls = self._by_player(self._pull(_PROBE * column) * column).sum(axis=1)
            lengths = abs(roots[..., at]) * np.sqrt(abs(self._by_player(diagonal)))
            lost |= ~(abs(pulls) < 1)[:, None] & (lengths > _INVOLVED)
        whitened = roots.swapaxes(1, 2) @ self._by_player(self.columns)
        left = self.columns[self.shared] - np.einsum("pki,pkj->ij", whitened, whitened)
        (root,), (flat,) = _roots((left + left.T)[None] / 2, diagonal[self.shared][None])
        root = root[:, root.any(axis=0)]
        shared, lost = self._in_line(-roots @ whitened @ root), self._in_line(lost)
        shared[self.shared], lost[self.shared] = root, flat
        return shared, self._in_line(roots), lost
