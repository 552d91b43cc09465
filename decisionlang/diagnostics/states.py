"""What a fit's hidden states look like: labels that can swap, and options that are never used."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from decisionlang.analysis import questions
from decisionlang.data.weights import Values
from decisionlang.engine.answers import Answering
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.likelihood import Likelihood
from decisionlang.engine.mixture import Mixture
from decisionlang.errors import listed
from decisionlang.graph import nodes
from decisionlang.graph.story import Marked, Weight
from decisionlang.ops.types import Array, OptionSet

_UNUSED = 1e-4
_MOST_SWAPS = 28


def interchangeable(
    likelihood: Likelihood, coordinates: Coordinates, weights: Values
) -> list[tuple[OptionSet, list[str]]]:
    """The options of each state's set that can swap their weights and leave the likelihood as it is."""
    story, found = likelihood.graph.story, []
    indexed = {axis for weight in coordinates.owners for axis in weight.variable.axes}
    sets = [
        each for each in dict.fromkeys(state.domain.outcomes for state in story.states) if each in indexed
    ]
    if not sets:
        return []
    # Away from the estimate, two options cannot look alike by chance.
    start = np.clip(coordinates.unconstrain(weights), -3, 3)
    weights = coordinates.constrain(
        (start + np.random.default_rng(0).normal(0, 0.1, len(start)))[:, None]
    ).weights
    total = likelihood.by_row(weights).sum()
    for options in sets:
        swapping = set()
        for a, b in _pairs(len(options)):
            swapped = {
                variable: _swap(table, variable.axes, options, a, b) for variable, table in weights.items()
            }
            allowed = all(_allows(coordinates, each, weights, swapped) for each in story.weights)
            if allowed and np.isclose(likelihood.by_row(swapped).sum(), total, rtol=1e-11, atol=0):
                swapping |= {a, b}
        if swapping:
            found.append((options, [options.options[at] for at in sorted(swapping)]))
    return found


def _allows(coordinates: Coordinates, weight: Weight, before: Values, after: Values) -> bool:
    """Pinned entries and the prior's range can each rule a swap out."""
    old, new, fixed = (
        before[weight.variable][..., 0],
        after[weight.variable][..., 0],
        coordinates.fixed(weight),
    )
    low, high = weight.bounds
    return bool(np.where(fixed, np.isclose(old, new), (low <= new) & (new <= high)).all())


def _pairs(count: int) -> Iterator[tuple[int, int]]:
    if count * (count - 1) // 2 <= _MOST_SWAPS:
        return itertools.combinations(range(count), 2)
    return itertools.islice(itertools.pairwise(range(count)), _MOST_SWAPS)


def _swap(table: Array, axes: tuple[OptionSet, ...], options: OptionSet, a: int, b: int) -> Array:
    order = np.arange(len(options))
    order[[a, b]] = b, a
    for at, axis in enumerate(axes):
        table = table.take(order, at) if axis == options else table
    return table


def swap_warning(options: OptionSet, names: list[str]) -> str:
    return (
        f"{listed(names)} of `{options}` are interchangeable: swapping their weights fits the data equally "
        "well, so which is which is arbitrary, and chains or `--by` groups are not aligned with each other. "
        "Set them apart with priors whose ranges do not overlap, as in "
        f"`normal(0, 1, max = {{ {names[0]}: 0, else: inf }}, min = {{ {names[0]}: -inf, else: 0 }})`"
    )


def unused(likelihood: Likelihood, coordinates: Coordinates, weights: Values) -> list[str]:
    """A note for each state with fitted weights of its own and options in which no row spends any time."""
    story, notes = likelihood.graph.story, []
    indexed = {axis for weight in coordinates.owners for axis in weight.variable.axes}
    marks = [mark for mark in story.state_marks() if nodes.outcomes_of(mark.node) in indexed]
    for mark, shares in zip(marks, _occupancy(likelihood, marks, weights) if marks else [], strict=True):
        options = np.array(nodes.outcomes_of(mark.node).options)
        if len(idle := options[shares < _UNUSED * shares.sum()]):
            notes.append(
                f"`{mark.name}` is never {listed(idle, 'or')} in this fit, "
                "so any weights of their own are not informed by the data"
            )
    return notes


def _occupancy(likelihood: Likelihood, marks: list[Marked], weights: Values) -> list[Array]:
    hidden, plan = likelihood.hidden, likelihood.plan
    steady = {carry.source: carry.variable for carry in plan.carries}
    if isinstance(hidden, Mixture) and all(mark.node in steady for mark in marks):
        shares = hidden.occupancy(likelihood.with_memories(weights))
        values = hidden.chain.trellis.entering(0, 0)[0].values
        if all(len(values[steady[mark.node]]) == len(shares) for mark in marks):
            return [
                np.bincount(values[steady[mark.node]], shares, len(nodes.outcomes_of(mark.node)))
                for mark in marks
            ]
    asked = [questions.about_value(plan.story, mark, "state", smooth=True) for mark in marks]
    answers = Answering(likelihood.graph, likelihood.dataset, asked).run(weights)[1]
    return [np.exp(answer.log_probabilities).sum(axis=(1, 2)) for answer in answers]
