"""Standard errors at an optimum: classical, and robust to clustering.

A covariance is kept as a root, [dimension, directions], whose columns are independent steps of one
standard error. Differences along them stay accurate however closely the weights are correlated.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decisionlang.data import keys
from decisionlang.diagnostics.differences import jacobian
from decisionlang.engine import logit_sums
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.likelihood import Likelihood
from decisionlang.engine.logits import Logit
from decisionlang.graph.story import Story
from decisionlang.inference.density import Objective
from decisionlang.ops.library import NUMPY
from decisionlang.ops.types import Array

# A bounded coordinate this flat has run off towards the edge of its range.
_EDGE_CURVATURE = 1e-3
_FEWEST_CLUSTERS = 5
# This many standard errors from a true peak, the log likelihood is lower by about 0.001.
_PROBE = 0.05
_CLIFF = 1.0
# Eigenvalues of the curvature, scaled to a unit diagonal: lost in rounding, flat, and plainly curved.
_LOST, _FLAT, _CURVED = 1e-14, 1e-6, 1e-4
_STEP = 1e-4
# Over this part of a standard error, a smooth peak keeps at least so much of its curvature.
_WIDE_STEP, _HOLDS, _MOST_WIDENINGS = 0.3, 0.7, 8


class Covariance(NamedTuple):
    shared: Array
    own: Array
    """More of the root, where one column holds a step for each of many players who are independent."""
    edge: Array
    lost: Array
    """The coordinates that have no standard error for another reason."""


def at_edge(coordinates: Coordinates, position: Array, curvatures: Array) -> Array:
    return (coordinates.bounded_sides > 0) & (curvatures < _EDGE_CURVATURE) & (abs(position) > 4)


def classical_root(
    objective: Objective, position: Array, curvature: Array, inside: Array, flat_directions: int
) -> Array:
    """Of the inverse over the coordinates that are `inside`, leaving out the flattest directions."""
    inside = inside & (np.diag(curvature) > 0)
    scale = np.sqrt(np.diag(curvature)[inside])
    values, vectors = np.linalg.eigh(
        np.nan_to_num(curvature[np.ix_(inside, inside)] / scale / scale[:, None])
    )
    kept = (np.arange(len(values)) >= flat_directions) | (values > _CURVED)
    root = np.zeros((len(position), kept.sum()))
    root[inside] = vectors[:, kept] / np.sqrt(np.maximum(abs(values[kept]), _LOST)) / scale[:, None]
    if not (doubtful := values[kept] < _CURVED).any():
        return root
    # A feature far from 0, such as a date, leaves a ridge so narrow that it must be measured lengthwise.
    whitened = np.eye(len(doubtful))
    whitened[:, doubtful] = -_along(root[:, doubtful], lambda at: objective(at).gradient @ root, position)
    whitened[doubtful] = whitened[:, doubtful].T
    values, vectors = np.linalg.eigh(np.nan_to_num(whitened))
    # Across a kink a curvature can come out below 0, and leaving it out would understate every error.
    curved = abs(values) > _FLAT
    return root @ vectors[:, curved] / np.sqrt(abs(values[curved]))


@np.errstate(invalid="ignore")
def across_kinks(objective: Objective, position: Array, root: Array) -> Array:
    """On a kink, as `max` or `if` can make, short differences find a curvature that holds no further."""

    def slope(steps: Array) -> Array:
        return objective(position + root @ steps).gradient @ root

    count = root.shape[1]
    for _ in range(_MOST_WIDENINGS if count else 0):
        whitened = -jacobian(slope, np.zeros(count), np.full(count, _WIDE_STEP))
        values, vectors = np.linalg.eigh(np.nan_to_num(whitened + whitened.T, posinf=0, neginf=0) / 2)
        # A far greater curvature is the cliff at the end of a plateau.
        if not 0 < abs(values).min() < _HOLDS or values[-1] > 1 / _PROBE**2:
            break
        root = root @ vectors / np.sqrt(abs(values))
    return root


def _along(root: Array, function: Callable[[Array], Array], position: Array) -> Array:
    count = root.shape[1]
    return jacobian(lambda steps: function(position + root @ steps), np.zeros(count), np.full(count, _STEP))


def on_plateau(objective: Objective, position: Array, root: Array, suspects: Array) -> Array:
    """The coordinates that stopped on a slope that levels off, as with perfectly separated data.

    The standard error there is so vast that a small part of it leads back over the cliff. Where no
    curvature is left at all, the way back to 0 does.
    """
    top, found = objective(position).value, np.zeros(len(position), bool)

    def falls(step: Array) -> bool:
        return any(top - objective(at).value > _CLIFF for at in (position + step, position - step))

    # One probe along all directions at once clears an ordinary peak, and a gradient can be dear.
    is_doubtful, lengths = falls(_PROBE * root.sum(axis=1)), np.linalg.norm(root, axis=1)
    for at in np.flatnonzero(suspects):
        if lengths[at]:
            found[at] = is_doubtful and falls(_PROBE * root @ root[at] / lengths[at])
        else:
            found[at] = falls(position * (np.arange(len(position)) == at))
    return found


def _copies_are_clusters(story: Story) -> bool:
    """A copy of a row joins its cluster, but a copy of a player with a state or `per` weights is another."""
    if not story.group:
        return True
    has_state = any(state.level == 0 for state in story.states)
    return has_state or any(each.per and each.per.name == story.group[0] for each in story.weights)


def robust_root(likelihood: Likelihood, coordinates: Coordinates, position: Array, root: Array) -> Array:
    """Of the sandwich, clustered by the outermost `group` key or else by row; empty with too few clusters."""
    dataset = likelihood.dataset
    story = dataset.story
    if story.group:
        clusters = keys.keys(dataset.table, dataset.keys[0], story.group_span)[0]
    else:
        clusters = np.arange(len(dataset)) * (story.group is None)
    count = root.shape[1]
    times = dataset.multiplicity
    if _copies_are_clusters(story):
        times = np.sqrt(times)
    if not count or np.count_nonzero(np.bincount(clusters, times)) < max(_FEWEST_CLUSTERS, count + 1):
        return root[:, :0]

    def by_cluster(position: Array) -> Array:
        return np.bincount(clusters, times * likelihood.by_row(coordinates.weights(position[:, None])))

    if len(likelihood.logits) == len(likelihood.parts):
        by_row = sum(_logit_scores(logit, coordinates, position, root) for logit in likelihood.logits)
        scores = np.array([np.bincount(clusters, times * each) for each in np.asarray(by_row)]).T
    else:
        scores = _along(root, by_cluster, position)
    return root @ np.transpose(np.linalg.qr(np.nan_to_num(scores, copy=False), mode="r"))


def _logit_scores(logit: Logit, coordinates: Coordinates, position: Array, root: Array) -> Array:
    """[directions, rows], from one pass over the data."""

    def coefficients(at: Array) -> Array:
        return np.concatenate(logit.parameters(NUMPY, coordinates.weights(at[:, None])))

    by_coefficient = logit_sums.scores(logit.sites.columns, logit.sites.offset, coefficients(position))
    scores = _along(root, coefficients, position).T @ by_coefficient
    return scores.take(logit.units, axis=1) * (logit.units >= 0)
