"""Where few combinations of hidden values are reachable, all rows share one numbering of them.

Rows with the same inputs then share their transitions, however many rows there are.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from decisionlang import limits
from decisionlang.data.lanes import Lanes, lay_out
from decisionlang.data.merging import merge
from decisionlang.engine.hidden.edges import Edges, Surveyor
from decisionlang.engine.hidden.frontier import Frontier
from decisionlang.engine.hidden.trellis import Survey, Surveyed, Trellis
from decisionlang.engine.room import Loop
from decisionlang.graph.nodes import Variable, outcomes_of
from decisionlang.ops.types import Array

# Sharing stops paying once both of these are passed.
_SHARED_STATES, _SHARED_PAIRS = 128, 200_000
_BELIEFS_IN_CACHE = 8192
_NONE = np.zeros(0, int)


class _Numbering:
    """The combinations met so far at one point of the story."""

    def __init__(self, variables: tuple[Variable, ...]) -> None:
        self.variables, self.columns, self.walked = variables, np.zeros((len(variables), 0), np.int32), 0

    def __len__(self) -> int:
        return self.columns.shape[1]

    def numbers(self, columns: Array) -> Array:
        both = np.hstack([self.columns, columns])
        examples, kinds = merge(both, both.shape[1])
        self.columns = both[:, np.sort(examples)]
        return np.argsort(np.argsort(examples))[kinds[both.shape[1] - columns.shape[1] :]]

    def line_up_with(self, following: _Numbering) -> None:
        """Before a relay's spare value is spread out, all else should stay in its place."""
        sizes = np.array([len(outcomes_of(each)) for each in self.variables])[:, None]
        names = [each.name for each in self.variables]
        if (self.columns == sizes).any() and names == [each.name for each in following.variables]:
            self.numbers(following.columns)

    def ranks(self) -> Array:
        """Numbers that do not depend on the order of discovery. The number -1 stays as it is."""
        return np.append(merge(self.columns, len(self)).kinds, -1)

    def frontier(self, rows: Array, numbers: Array) -> Frontier:
        return Frontier(rows, dict(zip(self.variables, self.columns[:, numbers], strict=True)))

    def pairs(self, codes: Array, examples: Array, start: int = 0) -> tuple[Frontier, Array, Array]:
        """Each combination from `start` on, with each code."""
        code, number = np.repeat(codes, len(self) - start), np.tile(np.arange(start, len(self)), len(codes))
        return self.frontier(examples[code], number), code, number

    def is_too_many(self, codes: int) -> bool:
        count = len(self)
        return count > limits.JOINT_STATES or (count > _SHARED_STATES and count * codes > _SHARED_PAIRS)


class _Search:
    """Walks each leg from every combination that reaches it, until no new one turns up."""

    def __init__(self, surveyor: Surveyor) -> None:
        self.surveyor, self.legs = surveyor, surveyor.plan.legs
        self.cuts = [_Numbering(leg.live[0]) for leg in self.legs]
        self.leaving = self.cuts[0]
        self.codes = [surveyor.codes(leg) for leg in self.legs]
        self.found = [[Edges(_NONE, _NONE, _NONE, {})] for _ in self.legs]
        self._opening = surveyor.opens[surveyor.examples[self.codes[0].examples]]

    def following(self, at: int) -> _Numbering:
        return self.cuts[at + 1] if at + 1 < len(self.cuts) else self.leaving

    def _walk(self, at: int, frontier: Frontier, codes: Array, sources: Array) -> None:
        origins, ends, entries = self.surveyor.walk(self.legs[at], frontier)
        targets = self.following(at).numbers(ends.columns(self.following(at).variables))
        self.found[at].append(Edges(codes[origins], sources[origins], targets, entries))

    def begin(self) -> None:
        """Walks the first leg on the rows that open a sequence."""
        if len(first := np.flatnonzero(self._opening)):
            start = self.surveyor.walker.start(self.codes[0].examples[first])
            self._walk(0, start, first, np.full(len(first), -1))

    def advance(self, at: int) -> bool:
        """Walks a leg from the combinations that are new to it. False if there are none."""
        cut, examples = self.cuts[at], self.codes[at].examples
        start, cut.walked = cut.walked, len(cut)
        if is_new := start < len(cut):
            codes = np.flatnonzero(~self._opening) if at == 0 else np.arange(len(examples))
            self._walk(at, *cut.pairs(codes, examples, start))
        return is_new

    def run(self) -> bool:
        """False if it gave up because there are too many."""
        surveyor = self.surveyor
        self.begin()
        longest = int(np.diff(np.flatnonzero(surveyor.heads), append=len(surveyor.heads)).max())
        for step in range(int(surveyor.opens[0]), longest * len(self.legs)):
            at = step % len(self.legs)
            if self.cuts[at].is_too_many(len(self.codes[at].examples)):
                return False
            if not self.advance(at) and all(each.walked == len(each) for each in self.cuts):
                break
        return True


def shared_survey(surveyor: Surveyor, resumed: Frontier | None, loop: Loop | None = None) -> Survey | None:
    search = _Search(surveyor)
    cuts = search.cuts
    taken_over = _NONE if resumed is None else cuts[0].numbers(resumed.columns(cuts[0].variables))
    if not search.run():
        return None
    widest = 2 ** max(_BELIEFS_IN_CACHE // max(*map(len, cuts), 1), 1).bit_length()
    lanes = (
        loop.laid_out(surveyor.heads) if loop and loop.lanes <= widest else lay_out(surveyor.heads, widest)
    )
    return _survey(search, lanes, taken_over)


def shared_survey_from(surveyor: Surveyor, history: Trellis) -> Survey:
    """Each row by itself, from the combinations that enter it in `history`, in their places there."""
    search = _Search(surveyor)
    first = search.cuts[0]
    first.numbers(history.frontiers[0].columns(first.variables))
    search.leaving = _Numbering(first.variables)
    search.begin()
    for at in range(len(search.legs)):
        search.advance(at)
    return _survey(search, history.lanes, _NONE)


def _survey(search: _Search, lanes: Lanes, taken_over: Array) -> Survey:
    surveyor, cuts = search.surveyor, search.cuts
    reachable = max(map(len, cuts))
    for at, cut in enumerate(cuts):
        cut.line_up_with(search.following(at))
    kinds, ranks = surveyor.kinds[lanes.rows], [cut.ranks() for cut in (*cuts, search.leaving)]
    legs, probes = [], []
    for at, leg in enumerate(search.legs):
        edges, following = Edges.join(search.found[at]), search.following(at)
        edges = replace(edges, sources=ranks[at][edges.sources], targets=ranks[at + 1][edges.targets])
        size = max(len(following), 1)
        legs.append(Surveyed(edges, search.codes[at].kinds[kinds], max(len(cuts[at]), 1), size))
        asked = []
        for probe in leg.probes:
            examples, codes = surveyor.codes(probe)
            frontier, code, number = following.pairs(np.arange(len(examples)), examples)
            edges = surveyor.ask(probe, frontier, code, ranks[at + 1][number])
            asked.append(Surveyed(edges, codes[kinds], size, math.prod(probe.shape)))
        probes.append(asked)
    entering = cuts[0].frontier(np.zeros(len(cuts[0]), int), np.argsort(ranks[0][:-1]))
    fresh = surveyor.opens[lanes.rows][..., None]
    return Survey(lanes, legs, probes, fresh, None, [entering], ranks[0][taken_over], reachable)
