"""The part of a story that involves hidden values: its likelihood, filter, smoother and best path."""

from __future__ import annotations

import functools
import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from decisionlang.analysis.plan import Plan, Probe
from decisionlang.data.dataset import Dataset
from decisionlang.data.threads import cores
from decisionlang.data.weights import Values
from decisionlang.engine import faults
from decisionlang.engine.hidden import forward
from decisionlang.engine.hidden.edges import CONSTANTS, Surveyor
from decisionlang.engine.hidden.frontier import Frontier
from decisionlang.engine.hidden.row_survey import row_survey, row_survey_from
from decisionlang.engine.hidden.semirings import BEST_PATH, LOGARITHMIC, SCALED, Logarithmic
from decisionlang.engine.hidden.shared_survey import shared_survey, shared_survey_from
from decisionlang.engine.hidden.trellis import Layout, Survey, Trellis
from decisionlang.engine.programs import on_weights
from decisionlang.engine.room import Loop
from decisionlang.graph.evaluator import over_rows
from decisionlang.graph.nodes import Role, Variable
from decisionlang.ops.library import Library
from decisionlang.ops.types import NUMBER, Array

_WORTH_FUSING = 16
_WORTH_THREADS = 1_000_000
_START = Variable("the log belief before the first row", Role.STATE, NUMBER, None)
ENTERING = Variable("the log belief before each row", Role.STATE, NUMBER, None)


class Handover(NamedTuple):
    """Where data is cut within a sequence: what may be alive there, and its log belief for each `answer`."""

    frontier: Frontier
    beliefs: deque[Array]


class _Results(NamedTuple):
    totals: Array
    answers: list[Array]
    ending: Array
    is_sound: Array


class Chain:
    def __init__(
        self, plan: Plan, dataset: Dataset, before: Handover | None = None, loop: Loop | None = None
    ) -> None:
        self.plan, self.dataset, self.loop = plan, dataset, loop
        self._before = None if dataset.opens(plan.level)[0] else before
        self.trellis = Trellis(
            *self._surveyed(), dataset.counted if dataset.row_weights is None else dataset.multiplicity
        )
        self.arrays = self.trellis.layout
        self.units = np.where(dataset.counted, np.arange(len(dataset)), -1)
        self.fuse_matmul = any(
            hop.form == "dense" and len(hop.sources) == 1 and min(hop.sizes) >= _WORTH_FUSING
            for hop in self.arrays.legs
        )
        tick, lane = self.trellis.place(len(dataset) - 1)
        ending, self._ending_places = self.trellis.entering(tick + 1, lane)
        self.handover = Handover(ending, deque())
        self._asked = [probe for leg in plan.legs for probe in leg.probes]
        self._programs: dict[tuple[Logarithmic, str], Callable[[Values], Any]] = {}

    def _surveyed(self) -> tuple[Surveyor, Survey]:
        resumed = self._before.frontier if self._before else None
        survey = shared_survey(surveyor := Surveyor(self.plan, self.dataset), resumed, self.loop)
        survey = survey or row_survey(surveyor := Surveyor(self.plan, self.dataset), resumed)
        return surveyor, survey

    def log_tables(self, xp: Library, known: Values, layout: Layout) -> Array:
        """The constants and every table, flattened and joined."""
        tables = zip(self.trellis.staged, layout.sites, layout.widths, strict=True)
        found = [over_rows(staged(xp, sites, known)[0], width, xp).ravel() for staged, sites, width in tables]
        return xp.concatenate([CONSTANTS, *found])

    def total(self, xp: Library, known: Values, layout: Layout) -> Array:
        flat = self.log_tables(xp, known, layout)
        legs = [forward.log_weights(hop, flat) for hop in layout.legs]
        return forward.log_likelihood(replace(layout, sites=[]), legs)

    def _trace(self, ring: Logarithmic, task: str, xp: Library, known: Values, layout: Layout) -> Any:
        flat = self.log_tables(xp, known, layout)
        legs = [forward.log_weights(hop, flat) for hop in layout.legs]
        probes = [[forward.log_weights(hop, flat) for hop in hops] for hops in layout.probes]
        run = forward.Pass(ring, layout, legs, probes)
        start = known.get(ENTERING, known.get(_START))
        totals, answers, beliefs, ending = self._forward(run, -jnp.inf if start is None else start)
        if task == "beliefs":
            return beliefs
        if task == "entering":
            is_carried = layout.used[..., None] & ~layout.fresh if self.trellis.is_shared else True
            answers = [jnp.where(is_carried, ring.log(beliefs), -jnp.inf)]
        if any(probe.smooth for probe in self._asked):
            pairs = zip(self._asked, answers, run.smooth(beliefs), strict=True)
            answers = [smoothed if probe.smooth else filtered for probe, filtered, smoothed in pairs]
        totals = jnp.where(layout.used, totals, 0.0)
        is_sound = jnp.isfinite(totals).all() & forward.can_scale(legs, start)
        for weights in (each for group in probes for each in group):
            is_sound &= forward.can_scale([*legs, weights])
        if task == "sum":
            totals = layout.total(totals)
        return _Results(totals, answers, ending[None] if self.dataset.is_cut_short else None, is_sound)

    def _forward(self, run: forward.Pass, log_start: Array) -> tuple[Array, list[Array], Array, Array]:
        return run.forward(log_start)

    @functools.cached_property
    def _shares(self) -> list[Layout]:
        lanes, work = self.arrays.used.shape[1], self.trellis.cost_per_row * len(self.dataset)
        if not self.trellis.is_shared or work < _WORTH_THREADS:
            return [self.arrays]
        width = lanes // math.gcd(lanes, cores())
        return [self.arrays.lanes(slice(at, at + width)) for at in range(0, lanes, width)]

    def _run(self, ring: Logarithmic, task: str, known: Values) -> Any:
        """Runs each share of the lanes on its own core, and joins the results along the lanes."""
        if (ring, task) not in self._programs:
            trace = functools.partial(self._trace, ring, task)
            self._programs[ring, task] = on_weights(trace, self._shares, self.fuse_matmul and ring is SCALED)
        return jax.tree.map(lambda *parts: np.hstack(parts), *self._programs[ring, task](known))

    def _safely(self, task: str, known: Values) -> _Results:
        if self.trellis.is_shared and (results := self._run(SCALED, task, known)).is_sound.all():
            return results
        return self._run(LOGARITHMIC, task, known)

    def terms(self, known: Values) -> Array:
        """Each row's log likelihood, given the rows before it."""
        return self._safely("rows", known).totals.ravel()[self.trellis.lanes.places]

    def checked_total(self, known: Values) -> float:
        total = float(self._safely("sum", known).totals.sum())
        if not np.isfinite(total):
            self.refuse(self.terms(known), known)
        return total

    def entering(self, known: Values) -> Array:
        """The log belief that enters each row, laid out as a `OneRowChain` takes it in `ENTERING`."""
        results = self._safely("entering", known)
        self.refuse(results.totals.ravel()[self.trellis.lanes.places], known)
        return results.answers[0]

    def answer(self, known: Values, best_path: bool = False) -> tuple[Array, dict[Probe, Array]]:
        """Each row's log likelihood, and each probe's log answer as [splits, entries, rows].

        After a handover, calls must come with the same weights, in the same order, as before it.
        """
        if self._before:
            known = known | {_START: np.full(self.arrays.legs[0].sizes[0], -np.inf)}
            known[_START][self.trellis.resumed] = self._before.beliefs.popleft()
        results = self._run(BEST_PATH, "rows", known) if best_path else self._safely("rows", known)
        places = self.trellis.lanes.places
        self.refuse(terms := results.totals.ravel()[places], known)
        if self.dataset.is_cut_short:
            self.handover.beliefs.append(results.ending[0][self._ending_places])
        return terms, {
            probe: np.moveaxis(answer.reshape(-1, *probe.shape)[places], 0, -1)
            for probe, answer in zip(self._asked, results.answers, strict=True)
        }

    def refuse(self, terms: Array, known: Values, every_option: bool = False) -> None:
        """Raises for the first row of a sequence that is impossible or undefined. See `faults.on_row`."""
        bad = np.flatnonzero(~np.isfinite(terms))
        if not len(bad):
            return
        opens = self.dataset.opens(self.plan.level)
        rows = bad[np.unique(np.cumsum(opens)[bad], return_index=True)[1]]
        row, alive = self.dataset.table.first(rows), None
        if not opens[row]:
            tick, lane = self.trellis.place(row)
            frontier, places = self.trellis.entering(tick, lane)
            beliefs = known[ENTERING] if ENTERING in known else self._run(LOGARITHMIC, "beliefs", known)
            alive = frontier.take(beliefs[tick][places] > -np.inf)
        weights = {each: value for each, value in known.items() if each not in (_START, ENTERING)}
        raise faults.on_row(self.plan, self.dataset, weights, rows, alive, every_option)


class OneRowChain(Chain):
    """Hands nothing on: each row starts from the belief that another chain has there."""

    def __init__(self, plan: Plan, dataset: Dataset, history: Chain) -> None:
        self._history = history.trellis
        super().__init__(plan, dataset)
        self._shares = [self.arrays]

    def _surveyed(self) -> tuple[Surveyor, Survey]:
        survey = shared_survey_from if self._history.is_shared else row_survey_from
        return (surveyor := Surveyor(self.plan, self.dataset)), survey(surveyor, self._history)

    def _forward(self, run: forward.Pass, log_start: Array) -> tuple[Array, list[Array], Array, Array]:
        return *run.one_row(log_start), log_start, None
