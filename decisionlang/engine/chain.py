"""The part of a story that involves hidden values: its likelihood, filter, smoother and best path."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from decisionlang.analysis.plan import Plan, Probe
from decisionlang.data.dataset import Dataset
from decisionlang.data.weights import Values
from decisionlang.engine import faults, forward
from decisionlang.engine.edges import CONSTANTS
from decisionlang.engine.frontier import Frontier
from decisionlang.engine.programs import cores, on_weights
from decisionlang.engine.semirings import BEST_PATH, LOGARITHMIC, SCALED, Logarithmic
from decisionlang.engine.trellis import Layout, Trellis
from decisionlang.graph.evaluator import over_rows
from decisionlang.ops.library import Library
from decisionlang.ops.types import Array

_WORTH_FUSING = 16
_WORTH_THREADS = 1_000_000


class Chain:
    def __init__(self, plan: Plan, dataset: Dataset) -> None:
        self.plan, self.dataset = plan, dataset
        self.trellis = trellis = Trellis(plan, dataset)
        self.arrays = trellis.layout
        self.units = np.where(dataset.counted, np.arange(len(dataset)), -1)
        self.fuse_matmul = any(
            hop.form == "dense" and len(hop.sources) == 1 and min(hop.sizes) >= _WORTH_FUSING
            for hop in self.arrays.legs
        )
        self._programs: dict[tuple[Logarithmic, str], Callable[[Values], Any]] = {}

    def log_tables(self, xp: Library, known: Values, layout: Layout) -> Array:
        """The constants and every table, flattened and joined."""
        tables = zip(self.trellis.staged, layout.sites, layout.widths, strict=True)
        found = [over_rows(staged(xp, sites, known)[0], width, xp).ravel() for staged, sites, width in tables]
        return xp.concatenate([CONSTANTS, *found])

    def total(self, xp: Library, known: Values, layout: Layout) -> Array:
        flat = self.log_tables(xp, known, layout)
        return forward.log_likelihood(
            replace(layout, sites=[]), [forward.log_weights(hop, flat) for hop in layout.legs]
        )

    def _trace(self, ring: Logarithmic, task: str, xp: Library, known: Values, layout: Layout) -> Any:
        flat = self.log_tables(xp, known, layout)
        legs = [forward.log_weights(hop, flat) for hop in layout.legs]
        probes = [[forward.log_weights(hop, flat) for hop in hops] for hops in layout.probes]
        run = forward.Pass(ring, layout, legs, probes)
        totals, answers, beliefs = run.forward()
        if task == "beliefs":
            return beliefs
        totals = jnp.where(layout.used, totals, 0.0)
        is_sound = jnp.isfinite(totals).all() & forward.can_scale(legs)
        if task == "sum":
            totals = jnp.where(layout.counted, totals, 0.0).sum()
        asked = [probe for leg in self.plan.legs for probe in leg.probes]
        if any(probe.smooth for probe in asked):
            pairs = zip(asked, answers, run.smooth(beliefs), strict=True)
            answers = [smoothed if probe.smooth else filtered for probe, filtered, smoothed in pairs]
        for weights in (each for group in probes for each in group):
            is_sound &= forward.can_scale([*legs, weights])
        return totals, answers, is_sound

    def _run(self, ring: Logarithmic, task: str, known: Values) -> Any:
        """Runs each share of the lanes on its own core, and joins the results along the lanes."""
        if (ring, task) not in self._programs:
            trace = functools.partial(self._trace, ring, task)
            self._programs[ring, task] = on_weights(trace, self._shares, self.fuse_matmul and ring is SCALED)
        return jax.tree.map(lambda *parts: np.hstack(parts), *self._programs[ring, task](known))

    @functools.cached_property
    def _shares(self) -> list[Layout]:
        layout = self.arrays
        lanes, work = layout.used.shape[1], self.trellis.cost_per_row * len(self.dataset)
        count = math.gcd(lanes, cores()) if self.trellis.is_shared and work > _WORTH_THREADS else 1
        return (
            [layout.lanes(slice(at, at + lanes // count)) for at in range(0, lanes, lanes // count)]
            if count > 1
            else [layout]
        )

    def _safely(self, task: str, known: Values) -> tuple[Array, list[Array]]:
        if self.trellis.is_shared:
            totals, answers, is_sound = self._run(SCALED, task, known)
            if is_sound.all():
                return totals, answers
        return self._run(LOGARITHMIC, task, known)[:2]

    def terms(self, known: Values) -> Array:
        """Each row's log likelihood, given the rows before it."""
        return self._safely("rows", known)[0].ravel()[self.trellis.lanes.places]

    def checked_total(self, known: Values) -> float:
        total = float(self._safely("sum", known)[0].sum())
        if not np.isfinite(total):
            self.refuse(self.terms(known), known)
        return total

    def answer(self, known: Values, best_path: bool = False) -> tuple[Array, dict[Probe, Array]]:
        """Each row's log likelihood, and each probe's log answer as [splits, entries, rows]."""
        places = self.trellis.lanes.places
        totals, answers = (
            self._run(BEST_PATH, "rows", known)[:2] if best_path else self._safely("rows", known)
        )
        self.refuse(terms := totals.ravel()[places], known)
        asked = [probe for leg in self.plan.legs for probe in leg.probes]
        pairs = zip(asked, answers, strict=True)
        return terms, {
            probe: np.moveaxis(each.reshape(-1, *probe.shape)[places], 0, -1) for probe, each in pairs
        }

    def refuse(self, terms: Array, known: Values) -> None:
        """Raises for the first row of a sequence that is impossible or undefined."""
        bad = np.flatnonzero(~np.isfinite(terms))
        if not len(bad):
            return
        opens = self.dataset.opens(self.plan.level)
        rows = bad[np.unique(np.cumsum(opens)[bad], return_index=True)[1]]
        row = self.dataset.table.first(rows)
        frontier = None
        if not opens[row]:
            tick, lane = divmod(int(self.trellis.lanes.places[row]), self.trellis.lanes.rows.shape[1])
            frontier = self._alive(self._run(LOGARITHMIC, "beliefs", known)[tick], tick, lane)
        raise faults.on_row(self.plan, self.dataset, known, rows, frontier)

    def _alive(self, belief: Array, tick: int, lane: int) -> Frontier:
        entering = self.trellis.entering(tick)
        if self.trellis.is_shared:
            return entering.take(belief[lane] > -np.inf)
        return entering.take((belief[0, 1 : 1 + len(entering)] > -np.inf) & (entering.rows == lane))
