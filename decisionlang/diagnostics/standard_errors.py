"""Standard errors at an optimum: classical, and robust to clustering."""

from __future__ import annotations

import numpy as np

from decisionlang.data import keys
from decisionlang.diagnostics.identifiability import jacobian
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.likelihood import Likelihood
from decisionlang.ops.types import Array

# A bounded coordinate this flat has run off towards the edge of its range.
_EDGE_CURVATURE = 1e-3
_FEWEST_CLUSTERS = 5


def at_edge(coordinates: Coordinates, position: Array, curvature: Array) -> Array:
    return (coordinates.bounded_sides > 0) & (np.diag(curvature) < _EDGE_CURVATURE) & (abs(position) > 4)


def covariance(curvature: Array, inside: Array, flat_directions: int) -> Array:
    """The inverse over the coordinates that are `inside`, leaving out the flattest directions."""
    inside = inside & (np.diag(curvature) > 0)
    block = np.ix_(inside, inside)
    scale = np.sqrt(np.diag(curvature)[inside])
    values, vectors = np.linalg.eigh(np.nan_to_num(curvature[block] / scale / scale[:, None]))
    kept = (values > 1e-10) & ((np.arange(len(values)) >= flat_directions) | (values > 1e-4))
    inverse = np.zeros_like(curvature)
    inverse[block] = (vectors[:, kept] / values[kept]) @ vectors[:, kept].T / scale / scale[:, None]
    return inverse


def robust_covariance(
    likelihood: Likelihood, coordinates: Coordinates, position: Array, classical: Array
) -> Array | None:
    """The sandwich, clustered by the outermost `group` key, or by row without one."""
    dataset = likelihood.dataset
    story = dataset.story
    if story.group:
        clusters = keys.keys(dataset.table, dataset.keys[0], story.group_span)[0]
    else:
        clusters = np.arange(len(dataset)) * (story.group is None)
    if len(np.unique(clusters[dataset.counted])) < max(
        _FEWEST_CLUSTERS, int(np.count_nonzero(np.diag(classical))) + 1
    ):
        return None

    def by_cluster(position: Array) -> Array:
        return np.bincount(clusters, likelihood.by_row(coordinates.constrain(position[:, None]).weights))

    scores = jacobian(
        by_cluster,
        position,
        np.where(np.diag(classical) > 0, np.sqrt(np.diag(classical)).clip(max=10), 1) * 1e-4,
    )
    return classical @ (scores.T @ scores) @ classical


def errors(slopes: Array, covariance: Array | None) -> Array:
    """By the delta method; NaN where nothing moves."""
    if covariance is None:
        return np.full(len(slopes), np.nan)
    variances = ((slopes @ covariance) * slopes).sum(axis=1)
    return np.sqrt(np.where(variances > 0, variances, np.nan))
