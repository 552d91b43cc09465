"""Estimating the weights from one dataset, and judging the result."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from decisionlang import limits
from decisionlang.analysis import lints
from decisionlang.data.dataset import Dataset
from decisionlang.data.notes import notes_on_variety
from decisionlang.data.weights import Values
from decisionlang.diagnostics import convergence, peaks
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.likelihood import Likelihood
from decisionlang.engine.room import Room
from decisionlang.engine.target import LogDensity
from decisionlang.errors import DataError, SpecError, UsageError
from decisionlang.inference import linear_logits
from decisionlang.inference.density import Density, InUnits, NoFiniteStart, Objective
from decisionlang.inference.nuts import sample
from decisionlang.inference.optimise import Optimum, maximise
from decisionlang.inference.quasi_newton import ROUGH
from decisionlang.inference.ranges import Ranges
from decisionlang.inference.search import Search, distinct
from decisionlang.ops.types import Array
from decisionlang.results.fit import Fit
from decisionlang.tasks import copies, starts
from decisionlang.tasks.checking import Checks
from decisionlang.tasks.geometry import Geometry, geometry
from decisionlang.tasks.quantities import Reported

# How far below the best a rough climb may end and still be looked at closely. A low mode may be a wide one.
_DEPTH_OF_POLISH, _DEPTH_OF_MODES = 0.5, 30.0


@dataclass(frozen=True)
class Settings:
    method: str
    chains: int
    draws: int
    starts: int | None
    seed: int
    pins: Values
    init: Values | None
    progress: Callable[[int, int], None] | None
    room: Room | None = None
    traces: dict[Any, Any] | None = None
    """Shared by fits that differ only in their data."""


def fit(dataset: Dataset, settings: Settings) -> Fit:
    if settings.method == "mle" or not copies.are_needed(dataset):
        return _Fitting(dataset, settings).run()
    copied = copies.Copies(dataset)
    pins, init = copied.spread(settings.pins), settings.init and copied.spread(settings.init)
    result = _Fitting(copied.dataset, replace(settings, pins=pins, init=init, room=None)).run()
    quantities = list(map(copied.without_copies, result.quantities))
    return replace(result, quantities=quantities, rows=int(dataset.counted.sum()))


def _refuse_populations(coordinates: Coordinates, method: str) -> None:
    free = {weight.variable: weight for weight in coordinates.owners}
    for weight in free.values():
        if weight.per and any(node.reads & free.keys() for node in weight.population):
            raise SpecError.of(
                f"`{method}` cannot fit the prior of `{weight.name}`: at the peak, its spread is always 0",
                weight.prior_span,
                f"use `nuts`, or fixed numbers in the prior, or a plain weight and `--by {weight.per.name}`",
            )


class _Fitting:
    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self.settings, self.story = settings, dataset.story
        self.coordinates = Coordinates(dataset.story, settings.pins)
        if stuck := [
            weight for weight in lints.without_gradient(dataset.graph) if weight in self.coordinates.owners
        ]:
            raise SpecError(*map(lints.hard_comparison, stuck))
        if settings.method != "nuts":
            _refuse_populations(self.coordinates, settings.method)
        if not any((dataset.taken(decision) & dataset.counted).any() for decision in self.story.decisions):
            raise DataError.of(f"no decision is observed in {dataset.table.name}, so there is nothing to fit")
        self.likelihood = Likelihood(dataset, room=settings.room)
        self.log_density = LogDensity(self.likelihood, self.coordinates)
        self.exact = settings.method == "mle" and linear_logits.solve(self.likelihood, self.coordinates)
        self.in_units = self.coordinates
        """What the search and the checks move in, so that neither depends on the data's units."""
        if not self.exact:
            self.origin, self.unit, self.ranges = starts.ranges(
                self.likelihood, self.coordinates, settings.method
            )
            self.in_units = self.coordinates.in_units(self.origin, self.unit)
        self.reported = Reported(dataset.story, self.in_units)
        self.checks = Checks(self.likelihood, self.reported)
        self.checks.notes += [note.message for note in notes_on_variety(dataset)]

    def run(self) -> Fit:
        if not self.coordinates.dimension and self.settings.method == "nuts":
            raise SpecError.of(
                "there is no free weight to sample", hint="`score` gives the log-likelihood as it is"
            )
        try:
            found = self._sample() if self.settings.method == "nuts" else self._optimise()
        except NoFiniteStart:
            self._refuse_for_want_of_a_start()
        rows = int(self.likelihood.dataset.counted.sum())
        result = Fit(
            method=self.settings.method,
            rows=rows,
            warnings=self.checks.warnings,
            notes=self.checks.notes,
            **found,
        )
        result.judge()
        return result

    def _shared(self, density: Density) -> Density:
        """Players put some of the data's structure into the program itself."""
        traces, likelihood = self.settings.traces, self.likelihood
        if traces is None or any(weight.per for weight in self.story.weights):
            return density
        directs = [(part.decision, type(part)) for part in likelihood.directs]
        form = *directs, type(likelihood.hidden), likelihood.chain and likelihood.chain.trellis.owners
        return replace(density, traces=traces.setdefault(form, {}))

    def _search(self, ranges: Ranges, init: Array) -> Search:
        settings = self.settings
        return Search(
            ranges,
            None if settings.init is None else init,
            settings.starts,
            settings.seed,
            uses_prior=settings.method != "mle",
            has_one_peak=starts.has_one_peak(self.likelihood, self.coordinates, settings.method),
        )

    def _starts_of_chains(self, space: Geometry, objective: Objective) -> Array:
        """Standardised coordinates stay at 0, unless a player's own may have many peaks."""
        standard, ranges = space.standardised, self.ranges
        kept = np.flatnonzero(~standard | any(standard[line].any() for line in ranges.rugged))
        origin, unit = np.where(standard, 0.0, self.origin), np.where(standard, 1.0, self.unit)
        in_units = InUnits(objective, origin[kept], unit[kept], space.slots[kept])
        init = self.in_units.unconstrain(self.settings.init) * ~standard
        ends = self._search(ranges.standardised(standard).of(kept), init[kept]).ends(in_units)
        heights = [end.value for end in ends]
        self.checks.warnings += peaks.unconfirmed(heights)
        self.checks.notes += peaks.lower(heights)
        return np.array([in_units.plain(end.position) for end in distinct(ends, _DEPTH_OF_MODES)])

    def _refuse_for_want_of_a_start(self) -> NoReturn:
        centre = self.coordinates.unconstrain(self.settings.init)
        position = self.coordinates.scattered(centre, 1, np.random.default_rng(self.settings.seed))[0]
        try:
            self.likelihood.checked_total(self.coordinates.weights(position[:, None]))
        except DataError as error:
            if not lints.has_hard_edges(self.story):
                raise error from None
            hint = "that is so at each start that was tried; give one that explains the data with `--init`"
            raise DataError(*(replace(each, hint=hint) for each in error.diagnostics)) from None
        hint = "rescale very large features, or give a start with `--init`"
        raise DataError.of("the likelihood has no finite gradient at any start", hint=hint) from None

    def _sample(self) -> dict[str, Any]:
        settings = self.settings
        if settings.chains * settings.draws * len(self.reported.names) > limits.DRAWS_TIMES_WEIGHTS:
            raise UsageError.of(f"draws times weights may be at most {limits.DRAWS_TIMES_WEIGHTS:,}")
        space = geometry(self.log_density, settings.seed)

        def ordinary(position: Array) -> Array:
            return (space.ordinary(position[:, None])[:, 0] - self.origin) / self.unit

        def is_relabelling(*positions: Array) -> bool:
            values = (self.reported.at(ordinary(each))[: self.reported.weight_count] for each in positions)
            return peaks.are_relabelled(*values)

        samples = sample(
            self._shared(space.density),
            functools.partial(self._starts_of_chains, space),
            chains=settings.chains,
            draws=settings.draws,
            seed=settings.seed,
            progress=settings.progress,
            find_bases=space.settling,
            is_relabelling=is_relabelling,
        )
        funnel = convergence.funnel(samples.abandoned, samples.stats)
        self.checks.warnings += funnel
        self.checks.notes += convergence.restarts(samples.abandoned)
        draws = space.draws(samples.positions)
        draws -= self.origin
        draws /= self.unit
        # Where players are summed over only roughly, the heights of two peaks cannot be compared.
        modes = () if space.settling else samples.modes
        return {
            "quantities": self.checks.of_draws(
                draws,
                [mode.value for mode in modes],
                [ordinary(mode.position) for mode in modes],
            ),
            "stand_in": self.checks.stand_in,
            "sample_stats": samples.stats,
            "converged": not funnel,
            "incomplete": samples.interrupted,
        }

    def _peaks(self) -> tuple[Density, list[Optimum]]:
        settings, whole = self.settings, self.log_density
        if self.exact:
            return self.exact[0], [self.exact[1]]
        density = Density(
            getattr(whole, settings.method), whole.arrays, self.coordinates.dimension, whole.fuse_matmul
        )
        density, progress = self._shared(density).in_units(self.origin, self.unit), settings.progress
        ends = self._search(self.ranges, self.in_units.unconstrain(settings.init)).ends(
            density.objective, progress
        )
        tops = distinct(ends, _DEPTH_OF_POLISH)
        report = (
            None if progress is None else lambda done, total: progress(len(ends) - (done < total), len(ends))
        )
        optima = maximise(density, np.array([top.position for top in tops]), progress=report)
        self.checks.warnings += peaks.unconfirmed([end.value for end in ends])
        # Each other start counts too, as a repeat of the best peak or as a lower one.
        others = list(ends)
        for top in tops:
            del others[list(map(id, others)).index(id(top))]
        return density, optima + [
            optima[0] if end.value > tops[0].value - ROUGH else Optimum(end.position, end.value, True, 0, "")
            for end in others
        ]

    def _optimise(self) -> dict[str, Any]:
        settings, (density, optima) = self.settings, self._peaks()
        best = next(
            (each for each in optima if each.converged and each.value > optima[0].value - 1e-6), optima[0]
        )
        if not best.converged:
            self.checks.warnings.append(
                f"the search stopped short of a peak: {best.message}. Try more `--starts`, or `--init`"
            )
        quantities, converged = self.checks.of_optima(density, best, optima, settings.method == "mle")
        return {
            "quantities": quantities,
            "log_likelihood": self.likelihood.checked_total(self.in_units.weights(best.position[:, None])),
            "converged": converged,
        }
