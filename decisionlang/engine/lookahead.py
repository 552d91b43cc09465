"""Forecasts one row ahead: beliefs from the real history, and then the row with any features."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from decisionlang.analysis import questions
from decisionlang.analysis.plan import Plan
from decisionlang.data.dataset import Dataset
from decisionlang.data.weights import Values
from decisionlang.engine import forecasts
from decisionlang.engine.forecasts import Chances, Forecast, RowByRow
from decisionlang.engine.learning import learning
from decisionlang.engine.likelihood import Likelihood
from decisionlang.graph import nodes
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.laws import Law
from decisionlang.graph.nodes import TRUE, ZERO, Node, apply, choose
from decisionlang.graph.story import Carry, Factor
from decisionlang.ops.types import NO_OPTION, Array

if TYPE_CHECKING:
    from decisionlang.engine.hidden.chain import Chain


class History:
    """What is hidden as each row begins, given the features and choices of the rows before it."""

    def __init__(self, dataset: Dataset) -> None:
        likelihood = Likelihood(dataset)
        assert likelihood.chain is not None
        self.chain: Chain = likelihood.chain
        self._with_memories = likelihood.with_memories
        self._last: tuple[Values, Array] | None = None

    def beliefs(self, weights: Values) -> Array:
        """The last are kept, since every forecast of one draw starts from them."""
        if self._last is None or self._last[0] is not weights:
            self._last = weights, self.chain.entering(self._with_memories(weights))
        return self._last[1]


class Forecaster:
    """Forecasts the rows of `real`, as they are or with other features. No cell of a row enters its own.

    Without `evidence`, earlier choices still happened, but tell nothing of what is hidden. As no choice is
    then weighed against any features, hidden values follow the other features from the first row on.
    """

    def __init__(self, real: Dataset, evidence: bool, is_compiled: bool, checked_at: Values) -> None:
        self._real, self._is_compiled, self._checked_at = real, is_compiled, checked_at
        story, hidden = real.story, real.graph.hidden(real.unobserved, [])
        read = frozenset().union(*(factor.reads for factor in forecasts.deciding(story)))
        self._is_carried = any(each.variable in hidden and each.variable in read for each in story.carries)
        self._history = History(real) if self._is_carried and evidence else None

    def __call__(self, dataset: Dataset) -> Forecast:
        story, history = dataset.story, self._history
        if self._is_carried:
            history = history or History(_without_evidence(dataset, self._real))
        elif forecasts.has_few_ways(story):
            return self._listed(dataset, story.factors)
        summed = _Summed(dataset, history)
        plain = [each for each in story.decisions if each not in summed.decisions]
        parts: list[Forecast] = [summed] if summed.decisions else []
        parts += [self._listed(dataset, plain)] if plain else []
        order = [[*summed.decisions, *plain].index(each) for each in story.decisions]

        def forecast(weights: Values) -> list[Chances]:
            found = [chances for part in parts for chances in part(weights)]
            return [found[at] for at in order]

        return forecast

    def _listed(self, dataset: Dataset, factors: list[Factor]) -> Forecast:
        story = replace(dataset.story, factors=factors)
        forecast = RowByRow(replace(dataset, story=story), self._is_compiled)
        forecast.check(self._checked_at)
        return forecast


class _Summed:
    """The decisions that read something hidden, where all the draws of their row are hidden too."""

    def __init__(self, dataset: Dataset, history: History | None) -> None:
        story, self._history = dataset.story, history
        carries = history.chain.plan.carries if history else []
        ended = [replace(each, source=nodes.constant(0, each.variable.type)) for each in carries]
        row = replace(story, factors=forecasts.deciding(story), carries=ended)
        probes = {each: questions.about_decision(story, each).probe for each in story.decisions}
        drawn = [variable for each in story.decisions for variable in each.variables]
        self._plan = Plan(
            FactorGraph(row), drawn, [*probes.values()], True, [each.variable for each in ended]
        )
        self.decisions = {each: probe for each, probe in probes.items() if probe in self._plan.probes}
        self._dataset = dataset

    @functools.cached_property
    def _chain(self) -> Chain:
        from decisionlang.engine.hidden.chain import Chain, OneRowChain

        decisions = self._dataset.story.decisions
        unseen = [each.cell for each in decisions]
        unseen += [variable for each in decisions if each.domain.many for variable in each.variables]
        blanks = {each: np.full((*each.type.shape, 1), np.nan) for each in unseen}
        values = self._dataset.values | forecasts.never_missing(self._dataset.story)
        dataset = replace(self._dataset, values=values | blanks)
        history = self._history
        return OneRowChain(self._plan, dataset, history.chain) if history else Chain(self._plan, dataset)

    @functools.cached_property
    def _with_memories(self) -> Callable[[Values], Values]:
        return learning(self._dataset, None).on_numpy()

    @np.errstate(all="ignore")
    def __call__(self, weights: Values) -> list[Chances]:
        from decisionlang.engine.hidden.chain import ENTERING

        known = self._with_memories(weights)
        if self._history:
            known = known | {ENTERING: self._history.beliefs(weights)}
        answers, found = self._chain.answer(known)[1], []
        for decision, probe in self.decisions.items():
            tables = np.exp(answers[probe][0, 1:] - answers[probe][0, 0])
            happens, table = (
                tables[0],
                tables[1:].reshape(len(decision.domain.outcomes), -1, tables.shape[-1]),
            )
            is_sound = (abs(table.sum(axis=0) - happens) < 1e-6).all(axis=0)
            self._chain.refuse(np.where(is_sound, 0.0, np.nan), known, every_option=True)
            found.append(Chances(table[1] if decision.domain.many else table[:, 0], happens))
        return found


def _without_evidence(dataset: Dataset, real: Dataset) -> Dataset:
    """The same rows, in a story where each choice that was seen is certain, whatever is hidden."""
    story = dataset.story
    forced = {decision: _forced(decision) for decision in story.decisions}
    told = replace(
        story,
        factors=[forced.get(each, each) for each in story.factors],
        carries=[_as_seen(each, forced) for each in story.carries],
    )
    cells: Values = {}
    for old, new in forced.items():
        # A blank where the decision was really not due says that it did not happen, under any features.
        absent = 0.0 if old.domain.many else NO_OPTION
        cells[old.cell] = cells[new.cell] = np.where(
            real.per_row(old.when) == 0, absent, real.values[old.cell]
        )
    return replace(dataset, story=told, values=dataset.values | cells)


def _forced(decision: Factor) -> Factor:
    cell, law, domain = decision.cell, decision.law, decision.domain
    blank = _any(apply("blank", cell))
    parts = tuple(replace(part, log_table=choose(blank, part.log_table, ZERO)) for part in law.parts)
    # An empty `many` does not say whether it happened.
    seen = apply("or", _any(cell), decision.when) if domain.many else apply(">=", cell, ZERO)
    return replace(
        decision,
        law=Law(parts, choose(blank, law.possible, TRUE)),
        when=TRUE if decision.when is TRUE else choose(blank, decision.when, seen),
        domain=replace(domain, open=choose(blank, domain.open, TRUE)),
    )


def _any(table: Node) -> Node:
    return nodes.reduce("any", table, table.axes) if table.axes else table


def _as_seen(carry: Carry, forced: dict[Factor, Factor]) -> Carry:
    """Whether the decision of the row before happened is read from its cell."""
    for old, new in forced.items():
        if carry.lags(old.name) and carry.source is old.when:
            return replace(carry, source=new.when)
    return carry
