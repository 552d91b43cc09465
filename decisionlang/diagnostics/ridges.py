"""Directions that only look flat: a feature far from 0, such as a timestamp, is all but a constant.

Its ridge is too narrow for slopes that are measured across it. But it is straight, so a long step along it
shows what is left, and a direction that is truly flat leaves nothing, or nothing straight.
"""

from __future__ import annotations

import numpy as np

from decisionlang.analysis.identifiability.combinations import echelon
from decisionlang.diagnostics.probing import Probe
from decisionlang.ops.library import NUMPY
from decisionlang.ops.types import Array

_MOST_TRIED = 10
# Each weight of a step alone would change a row's log probability by about the first.
_LENGTH, _STRAIGHT, _LEAST_CHANGE = 10.0, 0.05, 3e-6


@np.errstate(all="ignore")
def truly_flat(probe: Probe) -> Array:
    """`probe.flat`, less its narrow ridges."""
    directions, moves = echelon(probe.flat.T), probe.moves
    is_plain = (moves.sides == 0) & ~probe.silent & [not each.per for each in moves.weights]
    tried = np.flatnonzero(~directions[:, ~is_plain].any(axis=1))[:_MOST_TRIED]
    changes = {at: change for at in tried if (change := _straight_change(probe, directions[at])) is not None}
    if not changes:
        return probe.flat
    _, sizes, mixtures = np.linalg.svd(np.linalg.qr(np.transpose(list(changes.values())), mode="r"))
    left = mixtures[(sizes > _STRAIGHT * sizes[0]).sum() :] @ directions[list(changes)]
    return np.linalg.qr(np.vstack([np.delete(directions, list(changes), axis=0), left]).T)[0]


def _straight_change(probe: Probe, direction: Array) -> Array | None:
    """Of the rows, beyond what the directions that are not flat can undo."""
    logits = probe.terms.likelihood.logits
    columns = [each.sites.columns.reshape(len(each.coefficients), -1) for each in logits]

    def felt(amounts: Array) -> list[Array]:
        weights = probe.coordinates.weights((probe.position + probe.basis @ (amounts / probe.scale))[:, None])
        leads = (
            logit.parameters(NUMPY, weights)[:, 0] @ each for logit, each in zip(logits, columns, strict=True)
        )
        return [*leads, probe.terms(weights)]

    step = direction / np.linalg.norm(direction) * _LENGTH * np.sqrt(len(probe.terms.likelihood.dataset))
    start = felt(0 * step)
    *leads, terms = (after - before for after, before in zip(felt(step), start, strict=True))
    pull = probe.scores.T @ terms
    for slopes, each, lead in zip(probe.coefficients, columns, leads, strict=True):
        pull += slopes.T @ (each @ lead)
    if not np.isfinite(pull).all():
        return None
    held = probe.information / probe.scale / probe.scale[:, None] + probe.flat @ probe.flat.T
    step = step - np.linalg.lstsq(held, pull / probe.scale)[0]
    half, whole = (np.concatenate(felt(step * part)) - np.concatenate(start) for part in (0.5, 1.0))
    is_straight = np.linalg.norm(whole - 2 * half) < _STRAIGHT * np.linalg.norm(whole)
    return whole / np.linalg.norm(whole) if is_straight and abs(whole).max() > _LEAST_CHANGE else None
