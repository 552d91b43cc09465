"""Saying why a row has no likelihood, by walking it once more with the weights in hand."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from decisionlang.analysis.plan import Plan
from decisionlang.data import contradictions
from decisionlang.data.dataset import Dataset
from decisionlang.data.weights import Values
from decisionlang.engine.hidden.frontier import Frontier, Walker
from decisionlang.errors import DataError, DecisionError
from decisionlang.graph import nodes
from decisionlang.graph.evaluator import at_rows, evaluate
from decisionlang.graph.laws import log_marginals
from decisionlang.graph.nodes import Node, Role
from decisionlang.graph.story import Factor
from decisionlang.ops.types import Array


class Obstacle(enum.Enum):
    """Why a factor leaves no combination of hidden values alive."""

    NOT_DUE = "its `when` is false"
    DUE = "its `when` is true"
    ALL_MASKED = "every option is masked"
    MASKED = "that option is masked"
    UNEXPLAINED = "no hidden state can explain it"
    NO_CHANCE = "the spec gives that probability 0"


def obstacle(factor: Factor, value_of: Callable[[Node], Array]) -> Obstacle:
    """`value_of` gives a node in every combination; a cause is named only if it holds in them all."""
    if (value_of(factor.when) == 0).all():
        return Obstacle.NOT_DUE
    if (value_of(factor.domain.any_open) == 0).all():
        return Obstacle.ALL_MASKED
    if factor.kind == "decision":
        if (value_of(factor.cell) < 0).any():
            return Obstacle.DUE
        if (value_of(contradictions.at_chosen(factor, nodes.apply("not", factor.domain.open))) == 1).all():
            return Obstacle.MASKED
    is_hidden = any(each.role is Role.STATE for each in factor.reads)
    return Obstacle.UNEXPLAINED if is_hidden else Obstacle.NO_CHANCE


def on_row(
    plan: Plan,
    dataset: Dataset,
    known: Values,
    rows: Array,
    frontier: Frontier | None,
    every_option: bool = False,
) -> DecisionError:
    """For the first of `rows`, entered with these combinations, or with none at a sequence's start.

    With `every_option`, a blank decision too must have probabilities that add up to 1.
    """
    values, row = dataset.values | known, dataset.table.first(rows)
    walker = Walker(plan)
    walker.stand_on({variable: at_rows(value, [row]) for variable, value in values.items()}, 1)
    frontier = (
        walker.start(np.zeros(1, int)) if frontier is None else replace(frontier, rows=0 * frontier.rows)
    )
    for leg in plan.legs:
        for factor, live in zip(leg.factors, leg.live[1:], strict=True):
            if every_option and factor.kind == "decision" and len(stuck := _stuck(walker, factor, frontier)):
                unseen = dict.fromkeys(factor.variables, np.zeros(1))
                return undefined(dataset, factor, rows, values | unseen, _first(stuck))
            _, log_weights, grown = walker.weighed(factor, frontier)
            if np.isnan(log_weights).any():
                return undefined(dataset, factor, rows, values, _first(grown.take(np.isnan(log_weights[0]))))
            if not len(grown):
                cause = obstacle(factor, functools.partial(walker.by_draw, frontier=frontier))
                return ruled_out(dataset, factor, rows, values | _first(frontier), cause)
            frontier = grown.merged(live)[0]
    return DataError.of(f"the likelihood is undefined ({dataset.places(rows)})")


def _stuck(walker: Walker, decision: Factor, frontier: Frontier) -> Frontier:
    """The combinations in which a decision is due, but has no distribution."""
    table = walker.by_draw(nodes.spread(log_marginals(decision.law), decision.domain.axes), frontier)
    is_sound = np.isclose(np.exp(table).sum(axis=0), 1).reshape(-1, len(frontier)).all(axis=0)
    when = walker.at(decision.when, frontier)
    return frontier.take(np.isnan(when) | ((when != 0) & ~is_sound))


def _first(frontier: Frontier) -> dict[Node, Array]:
    return {variable: column[:1].astype(float) for variable, column in frontier.values.items()}


def _here(dataset: Dataset, node: Node, rows: Array, values: Mapping[Node, Array]) -> Array:
    return evaluate(node, {each: at_rows(values[each], [dataset.table.first(rows)]) for each in node.reads})


def undefined(
    dataset: Dataset, factor: Factor, rows: Array, values: Mapping[Node, Array], hidden: Mapping[Node, Array]
) -> DecisionError:
    both = {**values, **hidden}
    if np.isnan(_here(dataset, factor.when, rows, both)).any():
        root = factor.when
    elif _here(dataset, factor.domain.any_open, rows, both) == 0:
        return DataError(contradictions.all_masked(dataset, factor, rows, both))
    else:
        root = factor.log_table
    return contradictions.trail(dataset, values).error(root, rows, factor.span, hidden)


def ruled_out(
    dataset: Dataset, factor: Factor, rows: Array, values: Mapping[Node, Array], cause: Obstacle | None = None
) -> DecisionError:
    """`values` holds one combination of any hidden values; if there are others, `cause` speaks for all."""
    cause = cause or obstacle(factor, lambda node: _here(dataset, node, rows, values))
    if cause is Obstacle.ALL_MASKED:
        return DataError(contradictions.all_masked(dataset, factor, rows, values))
    if factor.kind != "decision":
        message = f"`{factor.name}` has no value that it could take ({dataset.places(rows)})"
        return DataError.of(message, factor.span)
    if cause is Obstacle.NOT_DUE:
        return DataError(contradictions.out_of_turn(dataset, factor, rows))
    if cause is Obstacle.DUE:
        return DataError(contradictions.unreadable(dataset, factor, rows))
    if cause is Obstacle.MASKED:
        return DataError(contradictions.masked(dataset, factor, rows, values))
    return contradictions.impossible(dataset, factor, rows, cause.value)
