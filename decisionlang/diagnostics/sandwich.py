"""Cluster-robust standard errors: the plain sandwich, and the corrected one that intervals use.

The correction is Bell and McCaffrey's, known as CR2. Each cluster's score is enlarged by its leverage, and
the t quantile has Satterthwaite's degrees of freedom. All of it is worked out along the classical root, where
the curvature is the identity.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decisionlang.data import keys
from decisionlang.data.dataset import Dataset
from decisionlang.diagnostics.differences import slopes_along
from decisionlang.diagnostics.summaries import HALF_WIDTH_IN_SDS, INTERVAL_MASS
from decisionlang.engine import logit_sums
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.likelihood import Likelihood
from decisionlang.engine.logits import Logit
from decisionlang.graph.story import Story
from decisionlang.ops.library import NUMPY
from decisionlang.ops.types import Array

_FEWEST_CLUSTERS = 5
# Past either of these, a cluster's leverage is taken to be its share of the rows.
_MOST_CLUSTERS, _MOST_DIRECTIONS = 500, 40
# With this leverage a cluster is fitted exactly, and its score says nothing of its variance.
_ALONE, _NO_VARIANCE = 0.95, 1e-6
_STEP = 0.02


class Sandwich(NamedTuple):
    """Roots of covariances."""

    plain: Array
    corrected: Array
    """A normal interval along this one is the corrected t interval."""
    alone: Array
    """The part of the classical one that single clusters determine."""


class _Clusters(NamedTuple):
    of_rows: Array
    times: Array
    """How much each row counts in one copy of its cluster."""
    copies: Array

    @classmethod
    def of(cls, dataset: Dataset, codes: Array, copies_are_clusters: bool) -> _Clusters:
        times = dataset.multiplicity * np.any([dataset.taken(each) for each in dataset.story.decisions], 0)
        copies = np.zeros(codes.max() + 1)
        np.maximum.at(copies, codes, times if copies_are_clusters and not dataset.is_survey else times > 0)
        return cls(codes, dataset.multiplicity / np.where(copies, copies, np.inf)[codes], copies)

    def sums(self, by_row: Array) -> Array:
        return np.bincount(self.of_rows, self.times * by_row)


def _clusters(dataset: Dataset) -> _Clusters | None:
    story, rows = dataset.story, np.arange(len(dataset))
    codes = keys.keys(dataset.table, dataset.keys[0], story.group_span)[0] if story.group else rows
    found = _Clusters.of(dataset, codes * (story.group != []), _copies_are_clusters(story))
    if found.copies.sum() < _FEWEST_CLUSTERS and dataset.is_survey:
        # The curvature is no measure of error under survey weights.
        found = _Clusters.of(dataset, rows, False)
    return found if found.copies.sum() >= _FEWEST_CLUSTERS else None


def _copies_are_clusters(story: Story) -> bool:
    """A copy of a row joins its cluster, but a copy of a player with a state or `per` weights is another."""
    if not story.group:
        return story.group is None
    has_state = any(state.level == 0 for state in story.states)
    return has_state or any(each.per and each.per.name == story.group[0] for each in story.weights)


def sandwich(
    likelihood: Likelihood, coordinates: Coordinates, position: Array, root: Array, is_mle: bool
) -> Sandwich | None:
    """Clustered by the outermost `group` key, or else by row. None where there are too few clusters."""
    dataset, size = likelihood.dataset, root.shape[1]
    if not size or (clusters := _clusters(dataset)) is None:
        return None
    count = clusters.copies.sum()
    has_leverages = bool(dataset.story.group) and count <= _MOST_CLUSTERS and size <= _MOST_DIRECTIONS
    if count <= size and not has_leverages:
        return None
    is_logit = len(likelihood.logits) == len(likelihood.parts)
    slopes = (_LogitSlopes if is_logit else _Slopes)(likelihood, coordinates, position, root, clusters)
    scores, sizes = np.nan_to_num(slopes.scores()), clusters.sums(1.0)
    # A survey weight multiplies a score's variance once more than it does the curvature.
    variances = clusters.sums(clusters.times) if dataset.is_survey else sizes
    meat = scores.T * clusters.copies @ scores
    if has_leverages:
        each = np.repeat(np.arange(len(scores)), clusters.copies.round().astype(int))
        corrected, alone, degrees = _by_leverage(
            scores[each], np.nan_to_num(slopes.leverages())[each], variances[each] / sizes[each]
        )
    else:
        corrected, alone, degrees = _by_size(scores, clusters.copies, sizes, variances)
    prior = 0.0 if is_mle else _prior_curvature(coordinates, position, root)
    widened = _t_over_z(*degrees) @ _root(corrected + alone + prior)
    return Sandwich(root @ _root(meat + prior), root @ widened, root @ _root(alone))


def _root(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(values.clip(0))


def _t_over_z(degrees: Array, directions: Array) -> Array:
    from scipy.special import stdtrit

    return directions * stdtrit(degrees, (1 + INTERVAL_MASS) / 2) / HALF_WIDTH_IN_SDS @ directions.T


@np.errstate(all="ignore")
def _by_leverage(scores: Array, leverages: Array, weights: Array) -> tuple[Array, Array, tuple[Array, Array]]:
    """The corrected meat, the part that it cannot see, and some directions' degrees of freedom."""
    values, vectors = np.linalg.eigh(leverages)

    def matrices(eigenvalues: Array) -> Array:
        return vectors * eigenvalues[:, None] @ vectors.swapaxes(1, 2)

    values, is_alone = values.clip(0, 1), values > _ALONE
    leverages, enlarged = matrices(values), matrices(np.where(is_alone, 0.0, (1 - values) ** -0.5))
    scores = np.einsum("gij,gj->gi", enlarged, scores)
    # These set what rests on a few clusters, such as a treatment, apart from what all of them tell.
    directions = np.linalg.eigh(matrices(values**2).sum(axis=0))[1]
    total, degrees = np.tensordot(weights, leverages, 1), []
    for contrasts in np.moveaxis(enlarged @ directions, -1, 0):
        fitted = np.einsum("gij,gj->gi", leverages, contrasts)
        covariance = np.diag(weights * (contrasts * fitted).sum(axis=1)) + fitted @ total @ fitted.T
        covariance -= (weights + weights[:, None]) * (fitted @ fitted.T)
        is_seen = covariance.trace() > 1 - _ALONE
        degrees.append(max(1.0, covariance.trace() ** 2 / (covariance**2).sum()) if is_seen else np.inf)
    alone = np.tensordot(weights, matrices(values * is_alone), 1)
    return scores.T @ scores, alone, (np.array(degrees), directions)


def _by_size(
    scores: Array, copies: Array, sizes: Array, variances: Array
) -> tuple[Array, Array, tuple[Array, Array]]:
    """The same. For G equal clusters, the factor is G / (G - 1), with G - 1 degrees of freedom."""
    meat = scores.T * (copies / np.maximum(1 - sizes / (copies @ sizes), 1 - _ALONE)) @ scores
    values, vectors = np.linalg.eigh(meat)
    alone = vectors[:, values < _NO_VARIANCE]
    degrees = max(1.0, (copies @ variances) ** 2 / (copies @ variances**2) - 1)
    return meat, alone @ alone.T, (np.full(len(meat), degrees), vectors)


def _prior_curvature(coordinates: Coordinates, position: Array, root: Array) -> Array:
    """Without it, a weight that only its prior holds would seem certain. Priors are separable."""
    steps = _STEP * np.linalg.norm(root, axis=1)
    moves = np.hstack([np.diag(steps), -np.diag(steps), np.zeros((len(steps), 1))])
    heights = np.broadcast_to(coordinates.constrain(position[:, None] + moves).log_prior, moves.shape[1])
    above, below, here = np.split(heights, [len(steps), -1])
    return root.T * ((2 * here - above - below).clip(0) / np.where(steps, steps, np.inf) ** 2) @ root


class _Slopes:
    """Each cluster's derivatives along the root, by differences."""

    def __init__(
        self,
        likelihood: Likelihood,
        coordinates: Coordinates,
        position: Array,
        root: Array,
        clusters: _Clusters,
    ) -> None:
        self.likelihood, self.coordinates, self.clusters = likelihood, coordinates, clusters
        self.position, self.root = position, root

    def _totals(self, position: Array) -> Array:
        return self.clusters.sums(self.likelihood.by_row(self.coordinates.weights(position[:, None])))

    def _along(self, function: Callable[[Array], Array]) -> Array:
        return slopes_along(self.root, function, self.position)

    def scores(self) -> Array:
        """[clusters, directions]"""
        return self._along(self._totals)

    @np.errstate(invalid="ignore")
    def leverages(self) -> Array:
        """[clusters, directions, directions]: minus each one's Hessian."""
        here, steps = self._totals(self.position), _STEP * self.root.T
        above, below = ([self._totals(self.position + sign * each) for each in steps] for sign in (1, -1))
        found = np.empty((len(here), len(steps), len(steps)))
        for a, b in itertools.combinations_with_replacement(range(len(steps)), 2):
            found[:, a, b] = found[:, b, a] = (
                2 * here - above[a] - below[a]
                if a == b
                else above[a] + above[b] - here - self._totals(self.position + steps[a] + steps[b])
            )
        return found / _STEP**2


class _LogitSlopes(_Slopes):
    """The same, each from one pass over the data."""

    def _coefficients(self, logit: Logit) -> tuple[Array, Array]:
        """And their slopes."""

        def coefficients(at: Array) -> Array:
            return np.concatenate(logit.parameters(NUMPY, self.coordinates.weights(at[:, None])))

        return coefficients(self.position), self._along(coefficients)

    def scores(self) -> Array:
        by_row = np.zeros((self.root.shape[1], 1))
        for logit in self.likelihood.logits:
            coefficients, slopes = self._coefficients(logit)
            by_site = slopes.T @ logit_sums.scores(logit.sites.columns, logit.sites.offset, coefficients)
            by_row = by_row + by_site.take(logit.units, axis=1) * (logit.units >= 0)
        return np.array([self.clusters.sums(each) for each in by_row]).T

    def leverages(self) -> Array:
        of_rows, times, copies = self.clusters
        found = np.zeros((len(copies), self.root.shape[1], self.root.shape[1]))
        members = np.split(np.argsort(of_rows, kind="stable"), np.cumsum(np.bincount(of_rows))[:-1])
        for logit in self.likelihood.logits:
            coefficients, slopes = self._coefficients(logit)
            for total, rows in zip(found, members, strict=True):
                if len(rows := rows[logit.units[rows] >= 0]):
                    columns, offset = logit.sites.take(logit.units[rows])
                    sums = logit_sums.sums(columns, offset, times[rows], coefficients)
                    total += slopes.T @ sums.curvature @ slopes
        return found
