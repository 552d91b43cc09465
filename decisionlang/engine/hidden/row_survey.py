"""Where many combinations of hidden values are reachable, each row numbers only those alive on it.

All the lanes of a tick form one wide vector. Its place 0 is kept free, as the source of every sequence
that begins.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from decisionlang import limits
from decisionlang.analysis.plan import Leg, Probe, too_many_states
from decisionlang.data.lanes import Lanes, lay_out, rounded_up
from decisionlang.data.merging import merge
from decisionlang.engine.hidden.edges import Edges, Surveyor
from decisionlang.engine.hidden.frontier import Frontier
from decisionlang.engine.hidden.trellis import Survey, Surveyed, SurveyedReadout, Trellis
from decisionlang.ops.types import Array


class _Walk:
    """Between ticks, a frontier's `rows` hold each combination's lane."""

    def __init__(self, surveyor: Surveyor) -> None:
        self.surveyor, self.plan = surveyor, surveyor.plan
        self.found: dict[Leg, list[Edges]] = {leg: [] for leg in self.plan.legs}
        self.asked: dict[Probe, list[list[Array]]] = {probe: [] for probe in self.plan.probes}
        self.sizes, self.reachable = [1] * len(self.plan.legs), 0

    def tick(self, tick: int, rows: Array, used: Array, entering: Frontier) -> Frontier:
        surveyor, opens = self.surveyor, self.surveyor.opens[rows]
        going, beginning = np.flatnonzero((used & ~opens)[entering.rows]), np.flatnonzero(used & opens)
        start = surveyor.walker.start(beginning).values
        lanes = np.concatenate([entering.rows[going], beginning])
        sources = np.concatenate([going + 1, 0 * beginning])
        values = {each: np.concatenate([entering.values[each][going], start[each]]) for each in start}
        frontier = Frontier(surveyor.kinds[rows][lanes], values)
        for at, leg in enumerate(self.plan.legs):
            origins, ends, entries = surveyor.walk(leg, frontier)
            examples, targets = merge([lanes[origins], *ends.values.values()], len(ends))
            self.found[leg].append(Edges(np.full(len(ends), tick), sources[origins], targets + 1, entries))
            frontier, lanes = ends.take(examples), lanes[origins][examples]
            sources = np.arange(len(frontier)) + 1
            self.sizes[at] = max(self.sizes[at], len(frontier) + 1)
            self.reachable = max(self.reachable, int(np.bincount(lanes, minlength=1).max()))
            if self.reachable > limits.JOINT_STATES:
                raise too_many_states((leg.factors or self.plan.factors)[-1])
            for probe in leg.probes:
                groups = lanes * probe.shape[0] + (frontier.values[probe.via] if probe.via else 0)
                tables = [surveyor.tables[probe, node] for node in probe.log_tables]
                sites = [table.add(surveyor.walker, frontier, surveyor.examples) for table in tables]
                self.asked[probe].append([groups, *sites])
        return replace(frontier, rows=lanes)


def row_survey(surveyor: Surveyor, resumed: Frontier | None) -> Survey:
    walk, lanes = _Walk(surveyor), lay_out(surveyor.heads)
    first = surveyor.walker.start(np.zeros(0, int)) if resumed is None else resumed
    entering = [replace(first, rows=np.zeros(len(first), int))]
    for tick, (rows, used) in enumerate(zip(lanes.rows, lanes.used, strict=True)):
        entering.append(walk.tick(tick, rows, used, entering[-1]))
    walk.sizes[-1] = max(walk.sizes[-1], len(first) + 1)
    return _survey(walk, lanes, entering, entering[1:], rounded_up(walk.sizes[-1]))


def row_survey_from(surveyor: Surveyor, history: Trellis) -> Survey:
    """Each row by itself, from the combinations that enter it in `history`, in their places there."""
    walk, lanes = _Walk(surveyor), history.lanes
    ticks = enumerate(zip(lanes.rows, lanes.used, history.frontiers, strict=False))
    leaving = [walk.tick(tick, *inputs) for tick, inputs in ticks]
    return _survey(walk, lanes, history.frontiers, leaving, history.layout.legs[0].sizes[0])


def _survey(
    walk: _Walk, lanes: Lanes, entering: list[Frontier], leaving: list[Frontier], places: int
) -> Survey:
    """`places` is the size of the belief that enters a tick."""
    surveyor, plan, (ticks, width) = walk.surveyor, walk.plan, lanes.rows.shape
    sizes = list(map(rounded_up, walk.sizes))

    def readout(probe: Probe, size: int) -> SurveyedReadout:
        groups, *sites = (_by_place(each, size) for each in zip(*walk.asked.pop(probe), strict=True))
        tables = [surveyor.tables[probe, node] for node in probe.log_tables]
        return SurveyedReadout(groups, list(zip(tables, sites, strict=True)), width * probe.shape[0])

    codes = np.arange(ticks)[:, None]
    legs = [
        Surveyed(Edges.join(walk.found.pop(leg)), codes, sizes[at - 1] if at else places, sizes[at])
        for at, leg in enumerate(plan.legs)
    ]
    probes = [[readout(each, sizes[at]) for each in leg.probes] for at, leg in enumerate(plan.legs)]
    owners = _by_place([each.rows for each in leaving], sizes[-1])[:, None]
    fresh = np.tile(np.arange(places) == 0, (ticks, 1, 1))
    return Survey(
        lanes, legs, probes, fresh, owners, entering, np.arange(len(entering[0])) + 1, walk.reachable
    )


def _by_place(ticks: Sequence[Array], size: int) -> Array:
    return np.array([np.pad(each, (1, size - len(each) - 1)) for each in ticks], np.int32)
