"""Looking for the highest peak: many cheap evaluations choose the starts, and rough climbs rank them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from decisionlang.data.threads import cores
from decisionlang.inference import scans
from decisionlang.inference.crew import Crew
from decisionlang.inference.density import NoFiniteStart, Objective, Point
from decisionlang.inference.hessian import Evaluate
from decisionlang.inference.optimise import climb
from decisionlang.inference.quasi_newton import ROUGH, ascend
from decisionlang.inference.ranges import Ranges, at_levels

_ROUND, _USUAL_LIMIT, _LIMIT = 8, 64, 128
_CANDIDATES, _MOST_TWINS = 8, 3
_FAR = 10.0
_MOST_WORK = 3e10  # Evaluations times the bytes that each reads. Past this, no further round begins.
_DEAR = 8e6  # Bytes. Beyond them, scans are few and coarse, and only a sure gain is climbed from.


@dataclass(frozen=True)
class Search:
    ranges: Ranges
    init: np.ndarray | None
    starts: int | None
    """Without a number, the search goes on until it has little left to find."""
    seed: int
    uses_prior: bool
    has_one_peak: bool
    """Then the first start will do as it is, if it is finite."""

    def ends(self, objective: Objective, progress: Callable[[int, int], None] | None = None) -> list[Point]:
        """Where each start led, in their order. `progress` counts starts."""
        if self.has_one_peak and (first := self.first(objective)).finite:
            return [first]
        with Crew(cores()) as crew:
            return _Rounds(self, objective, crew, progress).run()

    def first(self, evaluate: Evaluate) -> Point:
        """The priors' centre, which may set the labels of states, unless it is in the wrong units."""
        if self.init is not None:
            return evaluate(self.init)
        usual = self.ranges.prior_centre
        point = evaluate(np.where(self.ranges.shares | (abs(usual) > _FAR), self.ranges.centre, usual))
        return point if point.finite else evaluate(usual)

    def drawn(self, evaluate: Evaluate, number: int) -> Point:
        """The best of a few draws. Each start has its own, so that the starts are spread out."""
        ranges, rng = self.ranges, np.random.default_rng([self.seed, 3, number])
        points: list[Point] = []
        for at in range(_CANDIDATES):
            is_from_prior = at % 2 and (self.uses_prior or not any(point.finite for point in points))
            levels = rng.random((1, len(ranges.centre)))
            position = at_levels(ranges.prior if is_from_prior else ranges.likely, levels)[0]
            # Classes part best from even shares, and states from lasting ones, but not in all data.
            points.append(evaluate(np.where(ranges.shares & bool(number % 2), ranges.centre, position)))
        return max(points, key=lambda point: point.value)


class _Rounds:
    """What each round does depends only on the rounds before it, and so not on the timing of threads."""

    def __init__(
        self, search: Search, objective: Objective, crew: Crew, progress: Callable[[int, int], None] | None
    ) -> None:
        self._search, self._crew, self._progress, self._bytes = search, crew, progress, objective.bytes
        self._calls: list[None] = []  # Threads can append safely, but not add.
        self._evaluate = objective.checked(self._check)
        self._is_dear = objective.bytes > _DEAR
        self._improve = functools.partial(scans.improve, self._evaluate, search.ranges, self._is_dear)
        self._ends: list[Point] = []
        self._scanned: list[tuple[float, Point]] = []
        """The height of each peak that was scanned, and where that led."""
        self._polished: set[int] = set()
        self._done = self._total = 0
        self._thoroughly_scanned = -np.inf

    def _check(self) -> None:
        self._crew.check()
        self._calls.append(None)

    def run(self) -> list[Point]:
        while count := self._wanted():
            self._total += count
            found = self._each(self._climbed, range(self._done, self._total), are_starts=True)
            self._done = self._total
            self._ends += self._improved([end for end in found if end.finite])
            if self._ends:
                self._confirm()
                self._scan_best()
        if not self._ends:
            raise NoFiniteStart("the log density or its gradient is not finite at any start")
        return self._ends

    def _wanted(self) -> int:
        """How many more starts to try."""
        starts, done = self._search.starts, self._done
        if not self._ends:
            return 0 if done > 2 * _ROUND else _ROUND if done else starts or _ROUND
        if starts or len(self._calls) * self._bytes > _MOST_WORK:
            return 0
        heights = np.sort([end.value for end in self._ends])
        peaks, hits = 1 + np.sum(np.diff(heights) > ROUGH), np.sum(heights > heights[-1] - ROUGH)
        if hits < 2:
            return _ROUND * (done < _LIMIT)
        # Boender and Rinnooy Kan's rule: less than half a peak is expected to be still unseen.
        is_enough = done > 2 * peaks**2 + 3 * peaks + 2 or (done > _ROUND and hits >= 0.75 * done)
        return 0 if is_enough or done >= _USUAL_LIMIT else _ROUND

    def _each(
        self, task: Callable[[Any], Point], items: Sequence[Any], are_starts: bool = False
    ) -> list[Point]:
        tasks = [self._crew.start(task, item) for item in items]

        def report() -> None:
            if self._progress is not None:
                self._progress(self._done + are_starts * sum(each.done() for each in tasks), self._total)

        return self._crew.gather(tasks, report)

    def _climbed(self, number: int) -> Point:
        start = self._search.drawn(self._evaluate, number) if number else self._search.first(self._evaluate)
        return ascend(self._evaluate, start) if start.finite else start

    def _improved(self, ends: list[Point]) -> list[Point]:
        """After scanning, which each height needs only once."""
        if not self._search.ranges.rugged:
            return ends
        heights, new = [height for height, _ in self._scanned], []
        for end in ends:
            if all(abs(end.value - height) > ROUGH for height in heights):
                heights.append(end.value)
                new.append(end)
        # The highest goes first, since the others mostly lead to where it does.
        new.sort(key=lambda end: -end.value)
        for some in (new[:1], new[1:]):
            done = [peak.value for _, peak in self._scanned]
            improve = functools.partial(self._improve, done=done)
            self._scanned += zip([end.value for end in some], self._each(improve, some), strict=True)
        led = (min(self._scanned, key=lambda pair: abs(pair[0] - end.value))[1] for end in ends)
        return [to if to.value > end.value + ROUGH else end for end, to in zip(ends, led, strict=True)]

    def _confirm(self) -> None:
        """Rough climbs stop at different heights along one narrow ridge, so a lone best may not be alone."""
        ends = self._ends
        top = sorted(range(len(ends)), key=lambda at: -ends[at].value)[:2]
        if len(top) == 2 and ends[top[0]].value > ends[top[1]].value + ROUGH:
            top = [at for at in top if at not in self._polished]
            self._polished.update(top)
            for at, end in zip(top, self._each(self._polish, [ends[at] for at in top]), strict=True):
                ends[at] = end

    def _polish(self, end: Point) -> Point:
        return self._evaluate(climb(self._evaluate, end).position)

    def _scan_best(self) -> None:
        best = max(self._ends, key=lambda end: end.value)
        if not self._is_dear and best.value > self._thoroughly_scanned + ROUGH:
            (better,) = self._each(functools.partial(self._improve, thoroughly=True), [best])
            self._thoroughly_scanned = better.value
            if better is not best:
                self._ends = [better if end.value > best.value - ROUGH else end for end in self._ends]


def distinct(ends: list[Point], depth: float) -> list[Point]:
    """A few of those within `depth` of the best, without repeats. Equally high ones keep their order."""
    top, kept = max(end.value for end in ends), list[Point]()
    for end in sorted(ends, key=lambda end: max(top - end.value, ROUGH)):
        twins = [each for each in kept if abs(end.value - each.value) < ROUGH]
        is_repeat = any((abs(end.position - each.position) < 0.1).all() for each in twins)
        if end.value >= top - depth and not is_repeat and len(twins) < _MOST_TWINS:
            kept.append(end)
    return kept[:_ROUND]
