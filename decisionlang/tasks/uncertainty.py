"""The standard errors of what an optimum reports, and the reasons why some entries have none."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from decisionlang.analysis.identifiability.combinations import INVOLVED
from decisionlang.diagnostics import differences, standard_errors
from decisionlang.diagnostics.moves import Layout
from decisionlang.diagnostics.plateaus import Axes, Surface
from decisionlang.diagnostics.player_errors import Panel, players_apart
from decisionlang.diagnostics.sandwich import sandwich
from decisionlang.diagnostics.standard_errors import Covariance
from decisionlang.diagnostics.summaries import HALF_WIDTH_IN_SDS
from decisionlang.engine.likelihood import Likelihood
from decisionlang.errors import listed
from decisionlang.inference.density import Density
from decisionlang.inference.optimise import Optimum, curvature
from decisionlang.ops.types import Array
from decisionlang.results.quantity import Quantity
from decisionlang.tasks.quantities import Reported

_NEAR_EDGE = 1e-3
_STEP = 1e-4
_MOST_KEPT = 150
_MOST_CROSSED = 2000


class Errors(NamedTuple):
    """As `Quantity` names them. NaN where there is none."""

    sd: Array
    robust_sd: Array
    margin: Array


class Uncertainty:
    def __init__(
        self,
        likelihood: Likelihood,
        reported: Reported,
        density: Density,
        optimum: Optimum,
        is_mle: bool,
        flat: Array,
    ) -> None:
        """`flat` has the directions that the rank check found."""
        self.reported, self.position, self._is_survey = (
            reported,
            optimum.position,
            likelihood.dataset.is_survey,
        )
        coordinates = reported.coordinates
        self._layout = Layout(coordinates)
        self.notes: list[str] = []
        surface = Surface(density.objective, coordinates, self.position, is_mle)
        # Proper priors leave no direction flat.
        flat = flat[:, ~flat[~surface.may_run_off].any(axis=0)]
        self._is_flat = is_mle | self._moved_along(self._short(flat.any(axis=1)))
        self._covariance = found = self._classical(likelihood, surface, density, optimum, flat)
        self.root = np.hstack([found.shared, found.own])
        self._sandwich = None
        if is_mle or self._is_survey:
            self._sandwich = sandwich(likelihood, coordinates, self.position, found.shared, is_mle)
        # A player's own value is fitted to that player's cluster alone, whose score is then 0.
        self._is_own = np.array(
            [each.per is not None and each.variable.axes[-1].from_data for each in coordinates.owners]
        )
        self.runaways = self._short(found.axes.runaway, found.runaways)
        """[dimension, directions]: short steps along the plateaus."""
        self.ridges = self._short(found.axes.level, found.ridges)
        self.on_edge = self._on_edge(found.axes.edge)
        self.edge_names = self.named(self.on_edge)
        self.runs_off = self._moved_along(self.runaways) & ~self.on_edge
        self.is_level = self._moved_along(self.ridges) & ~self.on_edge & ~self.runs_off
        if self.on_edge.any():
            names = listed(self.edge_names)
            self.notes.append(f"on the edge of its prior's range, and so without a standard error: {names}")

    def named(self, entries: Array) -> list[str]:
        return list(itertools.compress(self.reported.names[: self.reported.weight_count], entries))

    def _classical(
        self, likelihood: Likelihood, surface: Surface, density: Density, optimum: Optimum, flat: Array
    ) -> Covariance:
        if (players := players_apart(likelihood, self._layout)) is not None:
            return Panel(surface, likelihood, self.reported.coordinates, self._layout, players).covariance(
                flat
            )
        if (self._layout.labels >= 0).sum() > _MOST_CROSSED:
            self.notes.append(
                f"over {_MOST_CROSSED:,} `per` values share rows, so there are no standard errors, and "
                "single values are not checked for separation; use `nuts`"
            )
            nothing = np.zeros((len(self.position), 0))
            return Covariance(nothing, nothing, Axes(*np.zeros((3, len(nothing)), bool)), nothing, nothing)
        # The search's own curvature is rougher, but costs nothing more.
        is_rough = optimum.curvature is not None and not surface.may_run_off.any()
        hessian = optimum.curvature if is_rough else curvature(density, self.position)
        found = standard_errors.dense(surface, hessian, flat)
        if len(likelihood.logits) == len(likelihood.parts):
            return found
        return found._replace(
            shared=standard_errors.across_kinks(density.objective, self.position, found.shared)
        )

    def _nudges(self, seed: int = 0) -> Array:
        return np.random.default_rng(seed).uniform(_STEP, 2 * _STEP, len(self.position))

    def _short(self, axes: Array, *others: Array) -> Array:
        sizes = differences.ORDINARY_SIZE + abs(self.position)
        directions = np.column_stack([axes * self._nudges() * sizes, *others])
        directions = directions[:, directions.any(axis=0)]
        return _STEP * directions / abs(directions / sizes[:, None]).max(axis=0)

    def _moved_along(self, steps: Array) -> Array:
        """A report whose terms cancel along a step is not moved, as it is along a distorted one."""
        both = np.hstack([steps, steps * self._nudges(1)[:, None] / _STEP])
        changes = np.nan_to_num(differences.along(self.reported.values, self.position, both), nan=1.0)
        straight, distorted = np.split(abs(changes), 2, axis=1)
        return (straight > 100 * INVOLVED * distorted).any(axis=1)

    def _on_edge(self, edge: Array) -> Array:
        """A share's coordinate takes a part of what is left, so it may be others that it leaves with none."""
        reported, found = self.reported, np.zeros(len(self.reported.names), bool)
        values = reported.at(self.position)
        for weight in dict.fromkeys(itertools.compress(reported.coordinates.owners, edge)):
            entries = np.flatnonzero(
                [owner is weight.variable for owner in reported.owners[: reported.weight_count]]
            )
            own = edge & [each is weight for each in reported.coordinates.owners]
            near = np.minimum(values, 1 - values)[entries] < _NEAR_EDGE
            found[entries[near if weight.is_simplex else self._layout.entries[own]]] = True
        return found & ~reported.fixed

    def _changes(self, function: Callable[[Array], Array], root: Array) -> Array:
        return differences.along(function, self.position, root * _STEP) / _STEP

    def errors(self, function: Callable[[Array], Array]) -> Errors:
        """By the delta method."""

        def length(root: Array) -> Array:
            lengths = np.linalg.norm(self._changes(function, root), axis=1)
            return np.where(lengths > 0, lengths, np.nan)

        sd = length(self.root)
        if self._sandwich is None:
            return Errors(
                *np.array([sd, sd * np.nan, HALF_WIDTH_IN_SDS * sd]) * (np.nan if self._is_survey else 1)
            )
        robust, corrected, alone = map(length, self._sandwich)
        robust[(alone**2 > sd**2 / 2) | (length(self._short(self._is_own)) > 0)] = np.nan
        has_none = np.isnan(robust)
        margin = HALF_WIDTH_IN_SDS * np.where(has_none, sd, corrected)
        return Errors(np.where(has_none | (not self._is_survey), sd, robust), robust, margin)

    def of_reported(self, unidentified: Array) -> Errors:
        blank = (unidentified & self._is_flat) | self.on_edge | self.runs_off | self.is_level
        return Errors(*np.where(blank, np.nan, self.errors(self.reported.values)))

    def with_steps(self, quantities: list[Quantity]) -> list[Quantity]:
        """With the root that the weights' intervals come from, where that is small enough to keep."""
        if len(self.position) > _MOST_KEPT or (self._is_survey and not self._sandwich):
            return quantities
        found, labels = self._covariance, self._layout.labels
        shared = self._sandwich.corrected if self._sandwich else found.shared
        apart = [found.own * (labels == label)[:, None] for label in range(labels.max() + 1)]
        steps = np.nan_to_num(self._changes(self.reported.values, np.hstack([shared, *apart])))
        return [
            each if each.kind == "report" else replace(each, steps=table)
            for each, table in zip(quantities, self.reported.split(steps.T), strict=True)
        ]
