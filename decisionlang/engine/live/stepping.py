"""The filter for one live sequence. Each step is worked out once for its inputs, and then remembered."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from decisionlang import limits
from decisionlang.analysis.plan import Plan, Probe, too_many_states
from decisionlang.data.recurrence import known_source, settled
from decisionlang.data.weights import Values, draw_count
from decisionlang.engine.faults import Obstacle, obstacle
from decisionlang.engine.hidden.frontier import Frontier, Walker
from decisionlang.graph.evaluator import Evaluator
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.nodes import Node, Role, Variable, in_order
from decisionlang.graph.story import Factor
from decisionlang.ops.types import NO_OPTION, Array

_REMEMBERED = 2048

_Found = TypeVar("_Found")

Row = dict[Variable, bytes]
"""The known values of one row. As bytes they can be keys, and cost nothing to copy."""


class Support(NamedTuple):
    """The combinations of hidden values that are alive at a position of the story."""

    position: int
    size: int
    columns: bytes


@dataclass(frozen=True, slots=True)
class Stage:
    sources: Array | None
    log_weights: Array | None
    starts: Array | None

    def __call__(self, belief: Array) -> Array:
        if self.sources is not None:
            belief = belief[self.sources]
        if self.log_weights is not None:
            belief = belief + self.log_weights
        return belief if self.starts is None else np.logaddexp.reduceat(belief, self.starts)


class _Ways(NamedTuple):
    """Steps from `before` combinations to others; `log_weights` is [draws, ways]."""

    before: int
    sources: Array
    targets: Array
    log_weights: Array

    @classmethod
    def certain(cls, targets: Array) -> _Ways:
        return cls(len(targets), np.arange(len(targets)), targets, np.zeros((1, len(targets))))

    @property
    def merges(self) -> bool:
        return len(self.targets) > self.targets.max() + 1

    def then(self, later: _Ways) -> _Ways:
        """Both as one step, where no two of these ways meet."""
        ways = np.argsort(self.targets)[later.sources]
        return _Ways(
            self.before, self.sources[ways], later.targets, self.log_weights[:, ways] + later.log_weights
        )


class Blocked(Exception):
    """A factor leaves no combination alive, for this reason, or is undefined on this row."""

    def __init__(self, factor: Factor, reason: Obstacle | None) -> None:
        self.factor, self.reason = factor, reason


def as_array(variable: Node, value: bytes) -> Array:
    return np.frombuffer(value).reshape(*variable.type.shape, -1)


class Stepper:
    """Beliefs are logarithms, not scaled: [combinations], or [combinations, draws] for several draws."""

    def __init__(self, graph: FactorGraph, weights: Values) -> None:
        story = self.story = graph.story
        self.weights, self.draws, self.end = weights, draw_count(weights), len(story.factors)
        # Probes that are never asked keep alive whatever a caller may ask about.
        marks = [(mark.position, mark.node) for mark in story.values.values()]
        marks += [
            (at, version)
            for at in range(1, self.end + 1)
            for each in story.states
            if (version := story.version(each.name, at))
        ]
        decided = [variable for decision in story.decisions for variable in decision.variables]
        self.plan = Plan(graph, decided, [Probe(position, (node,)) for position, node in marks])
        self._walker = Walker(self.plan)
        live = {
            factor: each
            for leg in self.plan.legs
            for factor, each in zip(leg.factors, leg.live[1:], strict=True)
        }
        self.live = [tuple(carry.variable for carry in self.plan.carries)]
        for factor in story.factors:
            self.live.append(live.get(factor, self.live[-1]))
        self._settled = {
            each: node for decision in story.decisions for each, node in settled(decision).items()
        } | story.unobserved
        self.known_carries = [carry for carry in story.carries if carry.variable.role is not Role.STATE]
        sources = [known_source(story, carry) for carry in self.known_carries]
        self.carry_inputs = self._inputs(each for source in sources for each in source.reads)
        self.span_inputs = functools.cache(self._span_inputs)
        self.table_inputs = functools.cache(
            lambda outputs: self._inputs(v for node in outputs for v in node.reads)
        )
        self._lock = threading.Lock()
        self.advance = self._remembered(self._advance)
        self.tables = self._remembered(self._tables)
        self.carry = self._remembered(self._carry)
        self._carried = Evaluator(sources)

    def _remembered(self, work: Callable[..., _Found]) -> Callable[..., _Found]:
        # Copies of a tracker share one walker, and may run in different threads.
        def alone(*arguments: Any) -> _Found:
            with self._lock:
                return work(*arguments)

        return functools.lru_cache(_REMEMBERED)(alone)

    def _inputs(self, variables: Iterable[Variable]) -> tuple[Variable, ...]:
        """The values of a row that these variables come down to."""
        found, waiting = set(), list(variables)
        while waiting:
            if (variable := waiting.pop()) not in found:
                found.add(variable)
                waiting += self._settled[variable].reads if variable in self._settled else []
        return tuple(
            each for each in in_order(found) if each.role not in (Role.STATE, Role.WEIGHT, Role.DECISION)
        )

    def _span_inputs(self, start: int, end: int) -> tuple[Variable, ...]:
        """`end` is past the last factor for a span that goes on into the next row."""
        found = [
            each for factor in self.story.factors[start:end] for each in (*factor.reads, *factor.variables)
        ]
        if end > self.end:
            found += [each for node in self._walker.carry_nodes(0) for each in node.reads]
        return self._inputs(found)

    def _values(self, variables: tuple[Variable, ...], given: tuple[bytes, ...]) -> dict[Node, Array]:
        values = self.weights | {
            each: as_array(each, value) for each, value in zip(variables, given, strict=True)
        }
        values |= {each: np.full(1, np.nan) for each in self.plan.hidden if each.role is Role.STATE}
        for variable, node in self._settled.items():
            if node.reads <= values.keys():
                values[variable] = Evaluator([node])(values)[0]
        return values

    def start(self) -> tuple[Support, Array]:
        frontier = self._walker.start(np.zeros(1, int))
        return self._support(0, frontier), np.zeros((1, self.draws) if self.draws > 1 else 1)

    def _support(self, position: int, frontier: Frontier) -> Support:
        return Support(position, len(frontier), frontier.columns(self.live[position]).tobytes())

    def _frontier(self, support: Support) -> Frontier:
        columns = np.frombuffer(support.columns, np.int32).reshape(-1, support.size)
        return Frontier(
            np.zeros(support.size, int), dict(zip(self.live[support.position], columns, strict=True))
        )

    def _advance(
        self, support: Support, end: int, given: tuple[bytes, ...]
    ) -> tuple[Support, tuple[Stage, ...]]:
        walker, frontier = self._walker, self._frontier(support)
        walker.stand_on(self._values(self.span_inputs(support.position, end), given), 1)
        steps: list[_Ways] = []

        def add(ways: _Ways) -> None:
            steps.append(steps.pop().then(ways) if steps and not steps[-1].merges else ways)

        for at in range(support.position, min(end, self.end)):
            factor, count = self.story.factors[at], len(frontier)
            parents, log_weights, grown = walker.weighed(factor, frontier)
            if np.isnan(log_weights).any() or not len(grown):
                everywhere = functools.partial(walker.by_draw, frontier=frontier)
                raise Blocked(factor, None if len(grown) else obstacle(factor, everywhere))
            frontier, targets = grown.merged(self.live[at + 1])
            if len(frontier) > limits.JOINT_STATES:
                raise too_many_states(factor)
            add(_Ways(count, parents, targets, log_weights))
        if end > self.end:
            frontier, targets = walker.carry_over(frontier, 0).merged(self.live[0])
            add(_Ways.certain(targets))
        stages = (self._stage(*ways) for ways in steps)
        return self._support(end % (self.end + 1), frontier), tuple(filter(None, stages))

    def forget(self, support: Support, level: int) -> tuple[Support, Stage | None]:
        """Between two rows, drops the states that last no longer than a group of this level."""
        frontier = self._frontier(support)
        for carry in self.plan.carries:
            if carry.variable.role is Role.STATE and carry.level >= level:
                frontier.values[carry.variable] = np.full(support.size, NO_OPTION, np.int32)
        frontier, targets = frontier.merged(self.live[0])
        return self._support(0, frontier), self._stage(*_Ways.certain(targets))

    def _stage(self, count: int, sources: Array, targets: Array, log_weights: Array) -> Stage | None:
        order = np.argsort(targets, kind="stable")
        starts = np.flatnonzero(np.diff(targets[order], prepend=-1))
        sources, log_weights = sources[order], log_weights.T[order]
        parts = (
            None if np.array_equal(sources, np.arange(count)) else sources,
            (log_weights if self.draws > 1 else log_weights[:, 0].copy()) if log_weights.any() else None,
            None if len(starts) == len(order) else starts,
        )
        return Stage(*parts) if any(part is not None for part in parts) else None

    def _tables(self, support: Support, outputs: tuple[Node, ...], given: tuple[bytes, ...]) -> Array:
        """The nodes' entries side by side: [combinations, entries], or [combinations, draws, entries]."""
        self._walker.stand_on(self._values(self.table_inputs(outputs), given), 1)
        frontier = self._frontier(support)
        found = [self._walker.by_draw(node, frontier) for node in outputs]
        shape = (self.draws, support.size)
        table = np.concatenate(
            [
                np.broadcast_to(each.reshape(-1, *each.shape[-2:]), (node.type.size, *shape))
                for node, each in zip(outputs, found, strict=True)
            ]
        ).T
        return table if self.draws > 1 else np.ascontiguousarray(table[:, 0])

    def _carry(self, given: tuple[bytes, ...]) -> dict[Variable, bytes]:
        values = self._carried(self._values(self.carry_inputs, given))
        return {
            carry.variable: value.tobytes() for carry, value in zip(self.known_carries, values, strict=True)
        }
