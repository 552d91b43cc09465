"""The plan, unrolled over the data into arrays that a loop over time can run."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from decisionlang.data.lanes import Lanes
from decisionlang.engine.hidden.edges import CONSTANTS, Edges, LogTable, Surveyor
from decisionlang.engine.hidden.frontier import Frontier
from decisionlang.engine.hidden.hops import STATIC, Hop, Readout, arrange_hop
from decisionlang.engine.staging import Sites, Staged
from decisionlang.ops.types import Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Layout:
    legs: list[Hop]
    probes: list[list[Any]]
    """The `Hop` or `Readout` of each probe that is asked after each leg."""
    fresh: Array
    """[ticks, lanes, 1], or [ticks, 1, combinations]: where a sequence begins, with weight 1."""
    owners: Array | None
    """[ticks, 1, combinations]: the lane of each combination, where lanes share a vector."""
    used: Array
    counted: Array
    """[ticks, lanes]: the places that hold a row, and how many times that row counts."""
    last_tick: Array
    """The one that holds the data's last row."""
    sites: list[Sites]
    widths: tuple[int, ...] = field(metadata=STATIC)

    def total(self, terms: Array) -> Array:
        return (jnp.where(self.counted > 0, terms, 0.0) * self.counted).sum()

    def lanes(self, some: slice) -> Layout:
        """Only where all rows share one numbering."""

        def narrowed(hops: list[Hop]) -> list[Hop]:
            return [replace(hop, codes=hop.codes[:, some]) for hop in hops]

        flags = {name: getattr(self, name)[:, some] for name in ("fresh", "used", "counted")}
        return replace(self, legs=narrowed(self.legs), probes=list(map(narrowed, self.probes)), **flags)


class Surveyed(NamedTuple):
    """A leg or a probe: its edges, each place's code, and how many combinations enter and leave."""

    edges: Edges
    codes: Array
    before: int
    after: int

    def arranged(self, is_shared: bool) -> Hop:
        return arrange_hop(*self, is_shared)


class SurveyedReadout(NamedTuple):
    groups: Array
    sites: list[tuple[LogTable, Array]]
    size: int

    def arranged(self, is_shared: bool) -> Readout:
        entries = [table.places(each * table.size).astype(np.int32) for table, each in self.sites]
        shapes = tuple((table.size, table.width) for table, _ in self.sites)
        return Readout(np.arange(len(self.groups))[:, None], self.groups, entries, shapes, self.size)


class Survey(NamedTuple):
    lanes: Lanes
    legs: list[Surveyed]
    probes: list[list[Surveyed]] | list[list[SurveyedReadout]]
    fresh: Array
    owners: Array | None
    entering: list[Frontier]
    """The combination in each place of the belief: one list for all ticks, or one before each."""
    resumed: Array
    """The places of the combinations that the first row takes over."""
    reachable: int


class Trellis:
    def __init__(self, surveyor: Surveyor, survey: Survey, counted: Array) -> None:
        self.lanes, self.reachable, self.resumed = survey.lanes, survey.reachable, survey.resumed
        self.is_shared, self.frontiers = survey.owners is None, survey.entering
        self.staged: list[Staged] = []
        self.owners = tuple(owner for owner, table in surveyor.tables.items() if table.is_used)
        """Of the tables. With the layout's shapes, they determine the program."""
        offset, sites, widths = len(CONSTANTS), [], []
        for table in surveyor.tables.values():
            if table.is_used:
                found, width = table.finish(offset)
                offset += table.size * width
                self.staged.append(table.staged)
                sites.append(found)
                widths.append(width)
        steps = sum(
            np.bincount(leg.edges.codes, minlength=leg.codes.max() + 1)[leg.codes].sum()
            for leg in survey.legs
        )
        self.cost_per_row = float(steps / (self.lanes.rows.size if self.is_shared else len(counted)))
        legs = [leg.arranged(self.is_shared) for leg in survey.legs]
        probes = [[probe.arranged(self.is_shared) for probe in asked] for asked in survey.probes]
        used, last_tick = self.lanes.used, np.int32(self.place(len(counted) - 1)[0])
        counted = counted[self.lanes.rows] * used
        self.layout = Layout(
            legs, probes, survey.fresh, survey.owners, used, counted, last_tick, sites, tuple(widths)
        )

    def place(self, row: int) -> tuple[int, int]:
        """A row's tick and lane."""
        return divmod(int(self.lanes.places[row]), self.lanes.rows.shape[1])

    def entering(self, tick: int, lane: int) -> tuple[Frontier, tuple[int, Array]]:
        """The combinations that may enter a place, and where the beliefs of that tick hold them."""
        if self.is_shared:
            return self.frontiers[0], (lane, np.arange(len(self.frontiers[0])))
        own = np.flatnonzero(self.frontiers[tick].rows == lane)
        return self.frontiers[tick].take(own), (0, own + 1)
