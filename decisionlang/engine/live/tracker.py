"""Exact beliefs and predictions for one live player, inside a game loop."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from decisionlang.analysis import questions
from decisionlang.analysis.endings import without_idle_updates
from decisionlang.data.weights import Values
from decisionlang.engine.answers import Answer, unset_weights
from decisionlang.engine.live.observations import Observations, impossible, out_of_order
from decisionlang.engine.live.questions import LiveQuestion
from decisionlang.engine.live.stepping import Blocked, Row, Stepper, Support
from decisionlang.errors import DataError, UsageError
from decisionlang.graph import nodes
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.nodes import Node, Variable
from decisionlang.graph.story import Marked
from decisionlang.ops.types import Array

_YES, _NO = np.ones(1).tobytes(), np.zeros(1).tobytes()
_NOTHING: frozenset[Variable] = frozenset()

Belief = tuple[Support, Array]


class Moment(NamedTuple):
    """All that changes in a tracker. It is replaced whole, so a failed call changes nothing."""

    opening: Belief
    """As the row began."""
    now: Belief
    """After the last decision that was observed."""
    row: Row
    given: frozenset[Variable]


class Tracker:
    def __init__(self, graph: FactorGraph, weights: Values) -> None:
        wanted = (each for mark in graph.story.values.values() for each in mark.node.reads)
        story = self.story = without_idle_updates(graph.story, wanted)
        self.stepper, self._observations = Stepper(FactorGraph(story), weights), Observations(story)
        unsaid = self._observations.unsaid().items()
        self._blank = {each: value.tobytes() for each, value in unsaid if each not in story.unobserved}
        self._blank |= {each.cell: np.full(each.cell.type.size, np.nan).tobytes() for each in story.decisions}
        self._has_keys = any(feature.within is not None for feature in story.features)
        self._blank |= dict.fromkeys([*story.opens, *story.closes], _NO)
        self._ends = {each.cell: story.factors.index(each) + 1 for each in story.decisions}
        self._next_decision = [
            min((end - 1 for end in self._ends.values() if end > at), default=at)
            for at in range(len(story.factors) + 1)
        ]
        self._read = functools.lru_cache(4096, typed=True)(self._as_bytes)
        self._question = functools.cache(self._ask)
        start = self.stepper.start()
        carried = {
            carry.variable: np.zeros(carry.variable.type.size).tobytes()
            for carry in self.stepper.known_carries
        }
        self.moment = Moment(start, start, self._blank | carried | dict.fromkeys(story.opens, _YES), _NOTHING)

    def observe(self, /, **seen: Any) -> None:
        """Gives features and decisions of this row. A decision that was not seen is given as None."""
        values: Row = {}
        seen = self._observations.with_whole_labels(seen) if self._has_keys else seen
        for name, value in seen.items():
            values |= (self._read if isinstance(value, (str, int)) else self._as_bytes)(name, value)
        self.observe_values(values)

    def _as_bytes(self, name: str, value: Any) -> Row:
        return {variable: table.tobytes() for variable, table in self._observations.read(name, value)}

    def observe_values(self, values: Row) -> None:
        opening, now, row, given = self.moment
        ends = self._ends
        start = end = now[0].position
        for variable in values:
            after = ends.get(variable)
            if variable in given or (after and after <= start):
                raise out_of_order(variable.name, None)
            if after and after > end:
                end = after
        row, given = row | values, given.union(values)
        for cell, after in ends.items():
            if start < after < end and cell not in given and self._may_happen(cell, now, row, given):
                raise out_of_order(self.story.factors[end - 1].name, cell.name)
        self.moment = Moment(opening, self._advance(now, end, row, given), row, given)

    def predict(self, decision: str, via: str | None = None) -> dict[str, float]:
        """Each option's probability, given all that was observed above the decision."""
        return self._as_python(self._question(decision, via, None))

    def belief(self, name: str, via: str | None = None) -> Any:
        """A state as it stands now, or a report, `let` or memory at its own line. A number gives its mean."""
        _, now, row, _ = self.moment
        # A state is carried on to the next decision, as far as the features that were given allow.
        position = self._next_decision[now[0].position]
        if position > now[0].position:
            try:
                self._step(now, position, row)
            except Blocked as blocked:
                position = self.story.factors.index(blocked.factor)
        return self._as_python(self._question(name, via, position))

    def next_row(self) -> None:
        """Finishes this row. A decision that was not given counts as unobserved."""
        self._finish(None)

    def next_group(self, key: str | None = None) -> None:
        """Begins a new group: the innermost, or the one that `key` names. Finishes a row that was begun."""
        level, (_, (support, logs), row, given) = self._observations.level(key), self.moment
        if given:
            self._finish(level)
            return
        support, stage = self.stepper.forget(support, level)
        start = support, stage(logs) if stage else logs
        row = row | self._keys_after(row, level)
        self.moment = Moment(start, start, row | dict.fromkeys(self.story.opens[level:], _YES), given)

    def _keys_after(self, row: Row, level: int | None) -> Row:
        """A key that was given holds until its group ends."""
        ended = {key: self._blank[key] for key in self._observations.lasting(None)}
        return ended | {key: row[key] for key in self._observations.lasting(level)}

    def copy(self) -> Self:
        """A tracker that goes on by itself from here. It costs next to nothing, so it suits lookahead."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Self:
        return self.copy()

    def _finish(self, level: int | None) -> None:
        story, stepper = self.story, self.stepper
        _, now, row, given = self.moment
        following = self._blank | self._keys_after(row, level) if self._has_keys else self._blank
        if level is not None:
            row = row | dict.fromkeys(story.closes[level:], _YES)
            following = following | dict.fromkeys(story.opens[level:], _YES)
        now = self._advance(now, stepper.end + 1, row, given)
        if stepper.known_carries:
            following = following | stepper.carry(tuple(map(row.__getitem__, stepper.carry_inputs)))
            self._observations.refuse_forgotten(given, level, _reader(following))
        self.moment = Moment(now, now, following, _NOTHING)

    def _step(self, belief: Belief, end: int, row: Row) -> Belief:
        support, logs = belief
        inputs = self.stepper.span_inputs(support.position, end)
        support, stages = self.stepper.advance(support, end, tuple(map(row.__getitem__, inputs)))
        for stage in stages:
            logs = stage(logs)
        return support, logs

    def _advance(self, belief: Belief, end: int, row: Row, given: frozenset[Variable]) -> Belief:
        try:
            return belief if end == belief[0].position else self._step(belief, end, row)
        except Blocked as blocked:
            factor = blocked.factor
            if blocked.reason is None:
                raise self._observations.lacking(
                    factor.name, factor.span, factor.reads, given, _reader(row)
                ) from None
            cell = np.frombuffer(row[factor.cell]) if factor.kind == "decision" else None
            raise impossible(factor, cell, blocked.reason) from None

    def _may_happen(self, cell: Variable, now: Belief, row: Row, given: frozenset[Variable]) -> bool:
        position = self._ends[cell] - 1
        when = self.story.factors[position].when
        return (
            when is nodes.TRUE or self._means((when,), self._advance(now, position, row, given), row)[0] != 0
        )

    def _means(self, tables: tuple[Node, ...], belief: Belief, row: Row) -> Array:
        support, logs = belief
        inputs = tuple(map(row.__getitem__, self.stepper.table_inputs(tables)))
        table, shares = self.stepper.tables(support, tables, inputs), np.exp(logs - np.logaddexp.reduce(logs))
        return shares.dot(table) if logs.ndim == 1 else np.einsum("sd,sde->e", shares, table) / logs.shape[1]

    def _ask(self, name: str, via: str | None, position: int | None) -> LiveQuestion:
        story = self.story
        questions.check_via(story, via)
        states = {state.name: state for state in story.states}
        if position is None:
            if name in states or name in story.values:
                raise UsageError.of(f"`{name}` is not a decision", hint=f"ask for it with `belief({name!r})`")
            question = questions.about_decision(story, self._observations.decision(name), via)
        elif name in states:
            position = max(position, story.factors.index(states[name]) + 1)
            version = story.version(name, position)
            assert version is not None
            mark = Marked(name, version, position, states[name].span)
            question = questions.about_value(story, mark, "state")
        elif name in story.values:
            question = questions.about_value(story, story.values[name], "report", via)
        elif name in self._observations.decisions:
            raise UsageError.of(f"`{name}` is a decision", hint=f"ask for it with `predict({name!r})`")
        else:
            raise questions.unknown(name, "a state, a report, a `let` or a memory", [*states, *story.values])
        return LiveQuestion.of(question)

    def _means_for(self, asked: LiveQuestion) -> Array:
        opening, now, row, given = self.moment
        position = asked.question.probe.position
        belief = self._advance(now if position >= now[0].position else opening, position, row, given)
        return self._means(asked.tables, belief, row)

    def answer(self, asked: LiveQuestion) -> Answer:
        return asked.answer(self._means_for(asked))

    def _as_python(self, asked: LiveQuestion) -> Any:
        means, question = self._means_for(asked), asked.question
        if (found := asked.as_python(means)) is not None:
            return found
        if not asked.applies(means):
            raise UsageError.of(f"`{question.name}` does not happen on this row: its `when` is false")
        if problem := unset_weights(question, self.stepper.weights):
            raise DataError.of(problem)
        span = question.decision.span if question.decision else None
        _, _, row, given = self.moment
        raise self._observations.lacking(question.name, span, question.probe.reads, given, _reader(row))


def _reader(row: Row) -> Callable[[Variable], Array]:
    return lambda variable: np.frombuffer(row[variable])
