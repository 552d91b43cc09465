"""Each decision's probabilities on every row, for one draw of the weights at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from decisionlang.data.dataset import Dataset
from decisionlang.data.weights import Values
from decisionlang.engine import faults
from decisionlang.engine.learning import learning
from decisionlang.engine.staging import Sites, Staged
from decisionlang.graph import nodes
from decisionlang.graph.evaluator import Evaluator, evaluate, over_rows
from decisionlang.graph.laws import log_marginals
from decisionlang.graph.story import Factor, Story
from decisionlang.ops.library import NUMPY, Library
from decisionlang.ops.types import Array

_MOST_BRANCHES = 64


class Chances(NamedTuple):
    options: Array
    """[options, rows]: that the decision happens and takes each option, or for a `many`, includes it."""
    happens: Array


Forecast = Callable[[Values], list[Chances]]


def deciding(story: Story) -> list[Factor]:
    """The factors up to the last decision."""
    return story.factors[: story.factors.index(story.decisions[-1]) + 1]


def _branching(story: Story) -> list[Factor]:
    """Those of them that a later one reads."""
    factors = deciding(story)
    read = frozenset().union(*(factor.reads for factor in factors))
    return [factor for factor in factors if read.intersection(factor.variables)]


def never_missing(story: Story) -> Values:
    """A decision that is being forecast has not gone missing, whatever its cell says."""
    return dict.fromkeys(story.unobserved, np.zeros(1))


def has_few_ways(story: Story) -> bool:
    """Whether a row's own draws are few enough to list."""
    branching = _branching(story)
    ways = math.prod(len(factor.domain.outcomes) + 1 for factor in branching)
    return ways <= _MOST_BRANCHES and not any(factor.domain.many for factor in branching)


class _Step(NamedTuple):
    """A factor, on one way that the draws above it can go."""

    factor: Factor
    drawn: dict[nodes.Node, Array]
    path: tuple[tuple[int, int | None], ...]
    """The steps that lead here, each with its outcome, or None where its `when` is false."""


class RowByRow:
    """Sums over the row's earlier draws, whatever its cells say. Earlier rows count as they were seen."""

    def __init__(self, dataset: Dataset, is_compiled: bool) -> None:
        story, branching = dataset.story, _branching(dataset.story)
        self._dataset, self._learning, self._steps = dataset, learning(dataset, None), list[_Step]()
        self._staged: dict[Factor, Staged] = {}
        ways: list[tuple[Values, Any]] = [(never_missing(story), ())]
        for factor in (each for each in story.factors if each in branching or each.kind == "decision"):
            self._staged[factor] = Staged([nodes.spread(log_marginals(factor.law), factor.domain.axes)])
            first = len(self._steps)
            self._steps += [_Step(factor, drawn, path) for drawn, path in ways]
            if factor in branching:
                ways = [way for at in range(first, len(self._steps)) for way in self._ways(at)]
        self._arrays = self._learning.arrays, list(map(self._data, self._steps))
        self._program: Callable[[Values], list[list[Chances]]] | None = None
        if is_compiled or self._learning.arrays is not None:
            from decisionlang.engine.programs import on_weights

            self._program = on_weights(self._chances, [self._arrays])

    def _ways(self, at: int) -> Iterator[tuple[Values, Any]]:
        factor, drawn, path = self._steps[at]
        for outcome in range(len(factor.domain.outcomes)):
            yield drawn | {factor.variables[0]: np.full(1, float(outcome))}, (*path, (at, outcome))
        if factor.when is not nodes.TRUE:
            absent = evaluate(factor.otherwise, self._dataset.values | drawn)
            yield drawn | {factor.variables[0]: absent}, (*path, (at, None))

    def _data(self, step: _Step) -> tuple[Array, Sites] | None:
        """None where the factor never happens this way."""
        values, staged = self._dataset.values | step.drawn, self._staged[step.factor]
        when = evaluate(step.factor.when, values)
        return (when, Sites(Evaluator(staged.data)(values))) if (when != 0).any() else None

    def _walk(self, xp: Library, known: Values, arrays: Any) -> Iterator[tuple[_Step, Array, Array]]:
        """For each step: the chance that it is reached and happens, and that times each outcome's."""
        ends: list[dict[int | None, Array]] = []
        for step, data in zip(self._steps, arrays, strict=True):
            reached = ends[step.path[-1][0]].get(step.path[-1][1]) if step.path else np.ones(1)
            ends.append({None: reached})
            if reached is not None and data is not None:
                happens = xp.where(reached == 0, 0.0, reached * data[0])
                table = xp.exp(self._staged[step.factor](xp, data[1], known)[0])
                table = xp.where(happens == 0, 0.0, happens * table)
                ends[-1] = {None: reached - happens} | {at: table[at] for at in range(len(table))}
                yield step, happens, table

    def _chances(self, xp: Library, weights: Values, arrays: Any) -> list[Chances]:
        count, decisions = len(self._dataset), self._dataset.story.decisions
        found = {each: [np.zeros((len(each.domain.axes[-1]), 1)), np.zeros(1)] for each in decisions}
        for step, happens, table in self._walk(xp, self._learning.add(xp, weights, arrays[0]), arrays[1]):
            if sums := found.get(step.factor):
                sums[:] = sums[0] + (table[1] if step.factor.domain.many else table), sums[1] + happens
        return [Chances(*(over_rows(each, count, xp) for each in sums)) for sums in found.values()]

    @np.errstate(all="ignore")
    def __call__(self, weights: Values) -> list[Chances]:
        return self._program(weights)[0] if self._program else self._chances(NUMPY, weights, self._arrays)

    @np.errstate(all="ignore")
    def check(self, weights: Values) -> None:
        """Raises for a row on which some probability is undefined, or every option is masked."""
        dataset, known = self._dataset, self._learning.on_numpy()(weights)
        for step, happens, table in self._walk(NUMPY, known, self._arrays[1]):
            wrong = ~np.isclose(table.sum(axis=0), happens, 1e-6, 1e-12)
            if len(
                rows := np.flatnonzero(over_rows(wrong, len(dataset)).reshape(-1, len(dataset)).any(axis=0))
            ):
                # The options of a `many` that are left blank would be summed out, fault and all.
                values = dataset.values | known | dict.fromkeys(step.factor.variables, np.zeros(1))
                raise faults.undefined(dataset, step.factor, rows, values | step.drawn, {})
