"""Exact beliefs and predictions for one live player, inside a game loop."""

from __future__ import annotations

import copy
import functools
from typing import Any, NamedTuple

import numpy as np

from decisionlang.analysis import questions
from decisionlang.analysis.questions import Question
from decisionlang.data.weights import Values
from decisionlang.engine.answers import Answer
from decisionlang.engine.observations import Observations, lacking, out_of_order
from decisionlang.engine.stepping import Blocked, Stepper, Support
from decisionlang.errors import DataError, DecisionError, UsageError
from decisionlang.graph import nodes
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.nodes import Node, Role, Variable, apply
from decisionlang.graph.story import Marked
from decisionlang.ops.tables import entry_names
from decisionlang.ops.types import Array, Kind

_YES, _NO = np.ones(1).tobytes(), np.zeros(1).tobytes()


class Moment(NamedTuple):
    """All that changes in a tracker. It is replaced whole, so a failed call changes nothing."""

    opening: tuple[Support, Array]
    """The belief as the row began."""
    now: tuple[Support, Array]
    """The belief after the last decision that was observed."""
    row: dict[Variable, bytes]
    given: frozenset[Variable]


class _Asked(NamedTuple):
    question: Question
    tables: tuple[Node, ...]
    labels: tuple[str, ...] | None


class Tracker:
    def __init__(self, graph: FactorGraph, weights: Values) -> None:
        story = self.story = graph.story
        self.stepper, self._observations = Stepper(graph, weights), Observations(story)
        blank = [*(each.variable for each in story.features), *(each.cell for each in story.decisions)]
        self._blank = {each: np.full(each.type.size, np.nan).tobytes() for each in blank}
        self._blank |= dict.fromkeys([*story.opens, *story.closes], _NO)
        self._ends = {each.cell: story.factors.index(each) + 1 for each in story.decisions}
        self._read = functools.lru_cache(4096, typed=True)(self._as_bytes)
        self._question = functools.cache(self._ask)
        start = self.stepper.start()
        carried = {
            carry.variable: np.zeros(carry.variable.type.size).tobytes()
            for carry in self.stepper.known_carries
        }
        self.moment = Moment(
            start, start, self._blank | carried | dict.fromkeys(story.opens, _YES), frozenset()
        )

    def observe(self, **seen: Any) -> None:
        """Gives features and decisions of this row. A decision that was not seen is given as None."""
        values = {}
        for name, value in seen.items():
            values.update((self._read if isinstance(value, str | int) else self._as_bytes)(name, value))
        self.observe_values(values)

    def _as_bytes(self, name: str, value: Any) -> dict[Variable, bytes]:
        return {variable: table.tobytes() for variable, table in self._observations.read(name, value)}

    def observe_values(self, values: dict[Variable, bytes]) -> None:
        opening, now, row, given = self.moment
        start = end = now[0].position
        for variable in values:
            if variable in given or self._ends.get(variable, start + 1) <= start:
                raise out_of_order(variable.name, None)
            end = max(end, self._ends.get(variable, 0))
        row, given = row | values, given.union(values)
        for cell, after in self._ends.items():
            if start < after < end and cell not in given and self._may_happen(cell.name, now, row, given):
                raise out_of_order(self.story.factors[end - 1].name, cell.name)
        self.moment = Moment(opening, self._advance(now, end, row, given), row, given)

    def predict(self, decision: str, via: str | None = None) -> dict[str, float]:
        """Each option's probability, given all that was observed above the decision."""
        return self._answer(self._question(decision, via, None))

    def belief(self, name: str, via: str | None = None) -> Any:
        """A state as it stands now, or a report, `let` or memory at its own line. A number gives its mean."""
        _, now, row, _ = self.moment
        # A state is carried on to the next decision, as far as the features that were given allow.
        position = next(
            (after - 1 for after in self._ends.values() if after > now[0].position), now[0].position
        )
        if position > now[0].position:
            try:
                self._step(now, position, row)
            except Blocked as blocked:
                position = self.story.factors.index(blocked.factor)
        return self._answer(self._question(name, via, position))

    def next_row(self) -> None:
        """Finishes this row. A decision that was not given counts as unobserved."""
        self._finish(len(self.story.opens))

    def next_group(self, key: str | None = None) -> None:
        """Finishes this row, and begins a new group: the innermost, or the one that `key` names."""
        self._finish(self._observations.level(key))

    def copy(self) -> Tracker:
        return copy.copy(self)

    def _finish(self, level: int) -> None:
        story, stepper = self.story, self.stepper
        _, now, row, given = self.moment
        following = self._blank.copy()
        if level < len(story.opens):
            row = row | dict.fromkeys(story.closes[level:], _YES)
            following |= dict.fromkeys(story.opens[level:], _YES)
        now = self._advance(now, stepper.end + 1, row, given)
        if stepper.known_carries:
            following |= stepper.carry(tuple(map(row.__getitem__, stepper.carry_inputs)))
            if level == len(story.opens):
                self._check_memories(following, given)
        self.moment = Moment(now, now, following, frozenset())

    def _check_memories(self, following: dict[Variable, bytes], given: frozenset[Variable]) -> None:
        """A forgotten feature would spoil a memory for good, so it is refused while it can still be given."""
        for carry in self.stepper.known_carries:
            if (
                carry.variable.role is Role.MEMORY
                and np.isnan(np.frombuffer(following[carry.variable])).any()
            ):
                inputs = self.stepper.table_inputs((carry.source,))
                if absent := [
                    each.name
                    for each in inputs
                    if each.role in (Role.FEATURE, Role.CELL) and each not in given
                ]:
                    raise lacking(carry.variable.name, absent)

    def _step(
        self, point: tuple[Support, Array], end: int, row: dict[Variable, bytes]
    ) -> tuple[Support, Array]:
        support, belief = point
        if end == support.position:
            return point
        inputs = self.stepper.span_inputs(support.position, end)
        support, stages = self.stepper.advance(support, end, tuple(map(row.__getitem__, inputs)))
        for stage in stages:
            belief = stage(belief)
        return support, belief

    def _advance(
        self, point: tuple[Support, Array], end: int, row: dict[Variable, bytes], given: frozenset[Variable]
    ) -> tuple[Support, Array]:
        try:
            return self._step(point, end, row)
        except Blocked as blocked:
            factor = blocked.factor
            if blocked.undefined:
                raise self._lacking(factor.name, factor.reads, given) from None
            message = f"that `{factor.name}` is impossible here: it is masked, out of turn, or ruled out by every state"
            raise DataError.of(message, factor.span) from None

    def _lacking(self, name: str, reads: frozenset[Variable], given: frozenset[Variable]) -> DecisionError:
        return lacking(name, sorted({each.name for each in reads - given if each.role is Role.FEATURE}))

    def _may_happen(
        self,
        decision: str,
        now: tuple[Support, Array],
        row: dict[Variable, bytes],
        given: frozenset[Variable],
    ) -> bool:
        factor = self._observations.decision(decision)
        if factor.when is nodes.TRUE:
            return True
        return bool(
            self._means((factor.when,), self._advance(now, self._ends[factor.cell] - 1, row, given), row)[0]
            != 0
        )

    def _means(
        self, tables: tuple[Node, ...], point: tuple[Support, Array], row: dict[Variable, bytes]
    ) -> Array:
        support, belief = point
        table = self.stepper.tables(
            support, tables, tuple(map(row.__getitem__, self.stepper.table_inputs(tables)))
        )
        shares = np.exp(belief - np.logaddexp.reduce(belief))
        return (
            shares.dot(table) if belief.ndim == 1 else np.einsum("sd,sde->e", shares, table) / belief.shape[1]
        )

    def _ask(self, name: str, via: str | None, position: int | None) -> _Asked:
        story = self.story
        questions.check_via(story, via)
        states = {state.name: state for state in story.states}
        if position is None:
            question = questions.about_decision(story, self._observations.decision(name), via)
        elif name in states:
            position = max(position, story.factors.index(states[name]) + 1)
            version = story.version(name, position)
            assert version is not None
            question = questions.about_value(
                story, Marked(name, version, position, states[name].span), "state"
            )
        elif name in story.values:
            question = questions.about_value(story, story.values[name], "report", via)
        else:
            raise questions.unknown(name, "a state, a report, a `let` or a memory", [*states, *story.values])
        return prepared(question)

    def _at(self, position: int) -> tuple[Support, Array]:
        opening, now, row, given = self.moment
        return self._advance(now if position >= now[0].position else opening, position, row, given)

    def answer(self, asked: _Asked) -> Answer:
        question = asked.question
        means = self._means(asked.tables, self._at(question.probe.position), self.moment.row)
        if question.node.type.kind is Kind.NUMBER and not question.probe.via:
            return Answer(question, np.zeros((2 * question.node.type.size, 1)), means[2:, None])
        splits = question.probe.shape[0]
        parts = np.split(means, np.cumsum([table.type.size for table in asked.tables])[:-1])
        with np.errstate(divide="ignore"):
            return Answer.of(
                question, np.log(np.hstack([part.reshape(splits, -1) for part in parts]))[..., None]
            )

    def _answer(self, asked: _Asked) -> Any:
        question = asked.question
        found: Any
        if asked.labels:
            _, applies, *means = self._means(
                asked.tables, self._at(question.probe.position), self.moment.row
            ).tolist()
            if applies > 0 and (total := sum(means)) == total:
                return {label: mean / applies for label, mean in zip(asked.labels, means, strict=True)}
            found = {} if applies != applies or applies else None
        else:
            found = _as_python(self.answer(asked))
        if found is None:
            raise UsageError.of(f"`{question.name}` does not happen on this row: its `when` is false")
        if found == {}:
            raise self._lacking(question.name, question.probe.reads, self.moment.given)
        return found


def prepared(question: Question) -> _Asked:
    """A question with its tables as plain numbers, one copy for each value of the `via` state."""
    node, via = question.node, question.probe.via
    tables = [
        apply("exp", table) if table.op != "log" else table.args[0] for table in question.probe.log_tables
    ]
    if via:
        outcomes = nodes.outcomes_of(via)
        tables = [
            nodes.stack(
                outcomes,
                [
                    nodes.choose(nodes.same(via, nodes.option(outcomes, at)), table, nodes.ZERO)
                    for at in range(len(outcomes))
                ],
            )
            for table in tables
        ]
    elif node.type.kind is Kind.NUMBER:
        tables[2:] = [node]
    is_plain = not via and not node.axes and node.type.kind is not Kind.NUMBER
    return _Asked(question, tuple(tables), nodes.outcomes_of(node).options if is_plain else None)


def _as_python(answer: Answer) -> Any:
    """A number, or a dict by option; empty if it is undefined."""
    name, node = answer.question.name, answer.question.node
    columns = {
        key: float(value[0]) for key, value in answer.columns().items() if not isinstance(value, tuple)
    }
    if any(value != value for value in columns.values()):
        return {}
    if list(columns) == list(entry_names(name, ())) and not node.axes:
        return columns[name]
    return {key[len(name) + 1 : -1]: value for key, value in columns.items()}
