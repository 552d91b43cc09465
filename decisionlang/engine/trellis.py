"""The plan, unrolled over the data into arrays that a loop over time can run.

Where few combinations of hidden values are reachable, all rows share one numbering of them, and rows
with the same inputs share their transitions. Otherwise each row numbers only the combinations that
are alive on it, and all lanes of a tick form one wide vector.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import jax
import numpy as np

from decisionlang import limits
from decisionlang.analysis.plan import Plan, Probe, too_many_states
from decisionlang.data.dataset import Dataset
from decisionlang.data.lanes import lay_out, rounded_up
from decisionlang.data.merging import merge
from decisionlang.engine.edges import CONSTANTS, Edges, Surveyor
from decisionlang.engine.frontier import Frontier
from decisionlang.engine.hops import STATIC, Hop, arrange_hop
from decisionlang.engine.staging import Sites, Staged
from decisionlang.graph.nodes import Variable, outcomes_of
from decisionlang.ops.types import Array

# Sharing stops paying once both of these are passed.
_SHARED_STATES, _SHARED_PAIRS = 128, 200_000
_BELIEFS_IN_CACHE = 8192


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Layout:
    legs: list[Hop]
    probes: list[list[Hop]]
    """Those asked after each leg."""
    fresh: Array
    """[ticks, lanes, 1], or [ticks, 1, combinations]: where a sequence begins, with weight 1."""
    owners: Array | None
    """[ticks, 1, combinations]: the lane of each combination, where lanes share a vector."""
    used: Array
    counted: Array
    """[ticks, lanes]: the places that hold a row, and those whose row counts."""
    sites: list[Sites]
    widths: tuple[int, ...] = field(metadata=STATIC)

    def lanes(self, some: slice) -> Layout:
        """Only where all rows share one numbering."""

        def narrowed(hops: list[Hop]) -> list[Hop]:
            return [replace(hop, codes=hop.codes[:, some]) for hop in hops]

        flags = {name: getattr(self, name)[:, some] for name in ("fresh", "used", "counted")}
        return replace(self, legs=narrowed(self.legs), probes=list(map(narrowed, self.probes)), **flags)


class _Numbering:
    """The combinations met so far at one point of the story."""

    def __init__(self, variables: tuple[Variable, ...]) -> None:
        self.variables, self.columns, self.walked = variables, np.zeros((len(variables), 0), np.int32), 0

    def __len__(self) -> int:
        return self.columns.shape[1]

    def numbers(self, frontier: Frontier) -> Array:
        both = np.hstack([self.columns, frontier.columns(self.variables)])
        examples, kinds = merge(both, both.shape[1])
        self.columns = both[:, np.sort(examples)]
        return np.argsort(np.argsort(examples))[kinds[both.shape[1] - len(frontier) :]]

    def line_up_with(self, following: _Numbering) -> None:
        """Before a relay's spare value is spread out, all else should stay in its place."""
        sizes = np.array([len(outcomes_of(each)) for each in self.variables])[:, None]
        names = [each.name for each in self.variables]
        if (self.columns == sizes).any() and names == [each.name for each in following.variables]:
            self.numbers(
                Frontier(np.zeros(len(following)), dict(zip(self.variables, following.columns, strict=True)))
            )

    def ranks(self) -> Array:
        """Numbers that do not depend on the order of discovery."""
        return merge(self.columns, len(self)).kinds

    def pairs(self, codes: Array, examples: Array, start: int = 0) -> tuple[Frontier, Array, Array]:
        """Each combination from `start` on, with each code."""
        code, number = np.repeat(codes, len(self) - start), np.tile(np.arange(start, len(self)), len(codes))
        return (
            Frontier(examples[code], dict(zip(self.variables, self.columns[:, number], strict=True))),
            code,
            number,
        )


class Trellis:
    def __init__(self, plan: Plan, dataset: Dataset) -> None:
        self.plan, self.dataset = plan, dataset
        self.staged: list[Staged] = []
        self._entering: list[Frontier] = []
        self.is_shared = True
        if not self._share(Surveyor(plan, dataset)):
            self.is_shared = False
            self._unroll(Surveyor(plan, dataset))

    def entering(self, tick: int) -> Frontier:
        """The combination in each place of the belief that enters a tick."""
        return self._entering[0 if self.is_shared else tick]

    def _share(self, surveyor: Surveyor) -> bool:
        legs, opens = self.plan.legs, surveyor.opens
        cuts = [_Numbering(leg.live[0]) for leg in legs]
        codes = [surveyor.codes(leg) for leg in legs]
        found: list[list[Edges]] = [[] for _ in legs]
        is_first = opens[surveyor.examples[codes[0][0]]]

        def walk(at: int, frontier: Frontier, code: Array, sources: Array) -> None:
            origins, ends, entries = surveyor.walk(legs[at], frontier)
            found[at].append(
                Edges(code[origins], sources[origins], cuts[(at + 1) % len(legs)].numbers(ends), entries)
            )

        first = np.flatnonzero(is_first)
        walk(0, surveyor.walker.start(codes[0][0][first]), first, np.full(len(first), -1))
        longest = int(np.diff(np.flatnonzero(opens), append=len(opens)).max())
        for step in range(1, longest * len(legs)):
            at = step % len(legs)
            cut, examples = cuts[at], codes[at][0]
            if len(cut) > limits.JOINT_STATES or (
                len(cut) > _SHARED_STATES and len(cut) * len(examples) > _SHARED_PAIRS
            ):
                return False
            start, cut.walked = cut.walked, len(cut)
            if start < len(cut):
                walk(
                    at,
                    *cut.pairs(
                        np.flatnonzero(~is_first) if at == 0 else np.arange(len(examples)), examples, start
                    ),
                )
            elif all(each.walked == len(each) for each in cuts):
                break
        self.reachable = max(map(len, cuts))
        for at, cut in enumerate(cuts):
            cut.line_up_with(cuts[(at + 1) % len(cuts)])
        self.lanes = lay_out(opens, 2 ** max(_BELIEFS_IN_CACHE // max(self.reachable, 1), 1).bit_length())
        self._assemble_shared(surveyor, cuts, [kinds for _, kinds in codes], found)
        return True

    def _assemble_shared(
        self, surveyor: Surveyor, cuts: list[_Numbering], codes: list[Array], found: list[list[Edges]]
    ) -> None:
        kinds, ranks = surveyor.kinds[self.lanes.rows], [np.append(cut.ranks(), 0) for cut in cuts]
        legs, probes = [], []
        for at, leg in enumerate(self.plan.legs):
            following, size = (at + 1) % len(cuts), max(len(cuts[at]), 1)
            edges = Edges.join(found[at] or [_NO_EDGES])
            targets = ranks[following][edges.targets]
            sources = np.where(edges.sources < 0, -1, ranks[at][edges.sources])
            legs.append(
                (
                    replace(edges, sources=sources, targets=targets),
                    codes[at][kinds],
                    size,
                    max(len(cuts[following]), 1),
                )
            )
            asked = []
            for probe in leg.probes:
                examples, probe_codes = surveyor.codes(probe)
                frontier, code, number = cuts[following].pairs(np.arange(len(examples)), examples)
                edges = surveyor.ask(probe, frontier, code, ranks[following][number])
                asked.append((edges, probe_codes[kinds], legs[-1][3], _width(probe)))
            probes.append(asked)
        self._entering = [
            cuts[0].pairs(np.zeros(1, int), np.zeros(1, int))[0].take(np.argsort(ranks[0][:-1]))
        ]
        self._assemble(surveyor, legs, probes, surveyor.opens[self.lanes.rows][..., None], None)

    def _unroll(self, surveyor: Surveyor) -> None:
        plan, walker = self.plan, surveyor.walker
        self.lanes = lanes = lay_out(surveyor.opens)
        (ticks, width), used = lanes.rows.shape, lanes.used
        found: dict[object, list[Edges]] = {part: [] for part in (*plan.legs, *plan.probes)}
        sizes, owners = [1] * len(plan.legs), []
        frontier, lane = walker.start(np.zeros(0, int)), np.zeros(0, int)
        self.reachable = 0
        for tick, rows in enumerate(lanes.rows):
            # Place 0 of each vector is kept free: it is the source of every sequence that begins.
            self._entering.append(replace(frontier, rows=lane))
            going = np.flatnonzero((used[tick] & ~surveyor.opens[rows])[lane])
            beginning = np.flatnonzero(used[tick] & surveyor.opens[rows])
            start = walker.start(beginning)
            values = {
                each: np.concatenate([column[going], start.values[each]])
                for each, column in frontier.values.items()
            }
            lane, sources = (
                np.concatenate([lane[going], beginning]),
                np.concatenate([going + 1, 0 * beginning]),
            )
            frontier = Frontier(surveyor.kinds[rows][lane], values)
            for at, leg in enumerate(plan.legs):
                origins, ends, entries = surveyor.walk(leg, frontier)
                examples, targets = merge([lane[origins], *ends.values.values()], len(ends))
                found[leg].append(Edges(np.full(len(ends), tick), sources[origins], targets + 1, entries))
                frontier, lane, sources = (
                    ends.take(examples),
                    lane[origins][examples],
                    np.arange(len(examples)) + 1,
                )
                sizes[at] = max(sizes[at], len(frontier) + 1)
                self.reachable = max(self.reachable, int(np.bincount(lane, minlength=1).max()))
                if self.reachable > limits.JOINT_STATES:
                    raise too_many_states(leg.factors[-1] if leg.factors else plan.factors[-1])
                for probe in leg.probes:
                    found[probe].append(
                        surveyor.ask(probe, frontier, np.full(len(lane), tick), sources, lane)
                    )
            owners.append(lane)
        sizes = [rounded_up(size) for size in sizes]
        codes = np.arange(ticks, dtype=np.int32)[:, None]
        legs = [
            (Edges.join(found.pop(leg)), codes, sizes[at - 1], sizes[at]) for at, leg in enumerate(plan.legs)
        ]
        probes = [
            [(Edges.join(found.pop(probe)), codes, sizes[at], width * _width(probe)) for probe in leg.probes]
            for at, leg in enumerate(plan.legs)
        ]
        padded = np.stack([np.pad(each, (1, sizes[-1] - len(each) - 1)) for each in owners]).astype(np.int32)
        fresh = np.broadcast_to(np.arange(sizes[-1]) == 0, (ticks, 1, sizes[-1])).copy()
        self._assemble(surveyor, legs, probes, fresh, padded[:, None])

    def _assemble(
        self,
        surveyor: Surveyor,
        legs: list[_Part],
        probes: list[list[_Part]],
        fresh: Array,
        owners: Array | None,
    ) -> None:
        offset, sites, widths = len(CONSTANTS), [], []
        for table in surveyor.tables.values():
            if table.is_used:
                found, width = table.finish(offset)
                offset += table.size * width
                self.staged.append(table.staged)
                sites.append(found)
                widths.append(width)
        self.cost_per_row = sum(
            np.bincount(edges.codes, minlength=codes.max() + 1)[codes].sum() for edges, codes, *_ in legs
        ) / (self.lanes.rows.size if self.is_shared else len(self.dataset))
        counted = self.dataset.counted[self.lanes.rows] & self.lanes.used
        hops = [[arrange_hop(*part, self.is_shared) for part in parts] for parts in (legs, *probes)]
        self.layout = Layout(hops[0], hops[1:], fresh, owners, self.lanes.used, counted, sites, tuple(widths))


_Part = tuple[Edges, Array, int, int]
_NO_EDGES = Edges(np.zeros(0, int), np.zeros(0, int), np.zeros(0, int), {})


def _width(probe: Probe) -> int:
    return probe.shape[0] * probe.shape[1]
