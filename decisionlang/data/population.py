"""The population that the values of a `per` weight come from, and the values of whoever was not seen."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from decisionlang.errors import DataError
from decisionlang.graph.evaluator import Evaluator
from decisionlang.graph.nodes import Node
from decisionlang.graph.story import Story, Weight
from decisionlang.ops.library import NUMPY, Library
from decisionlang.ops.tables import align
from decisionlang.ops.types import Array

Values = dict[Node, Array]
"""Each weight's table, with draws along the last axis."""

# A spread that is pinned at 0 gives everyone the same value, and this keeps the density finite.
LEAST_SPREAD = 1e-8


def parameters(weight: Weight, values: Values, xp: Library = NUMPY) -> list[Array]:
    """The prior's, lined up with the weight's table and its draws. What everyone shares is not repeated."""
    found = [each[..., :1, None] for each in weight.parameters]
    fitted = {at: node for at, node in enumerate(weight.population) if node.reads}
    excepted = weight.excepted[..., :1, None]
    for (at, node), table in zip(fitted.items(), Evaluator(list(fitted.values()))(values, xp), strict=True):
        table = align(table, node.axes, weight.variable.axes)
        if weight.prior.parameters[at] in ("sd", "sigma"):
            table = xp.where(table == 0, LEAST_SPREAD, table)
        found[at] = xp.where(excepted, 1.0, table) if excepted.any() else table
    return found


@np.errstate(all="ignore")
def log_density(weight: Weight, values: Values) -> Array:
    """[labels, draws]: of each one's values, given the weights that the prior reads."""
    prior, given, table = weight.prior, parameters(weight, values), values[weight.variable]
    if weight.is_simplex:
        alphas, axis = np.where(weight.excepted[..., None], 0.0, given[0]), weight.share_axis
        terms = (alphas - 1) * np.log(table) - NUMPY.log_gamma(alphas)
        terms = terms + NUMPY.log_gamma(alphas.sum(axis, keepdims=True)) / (alphas > 0).sum(
            axis, keepdims=True
        )
    else:
        low, high = prior.bounds(*given)
        terms = prior.log_kernel(NUMPY, table, *given) - prior.log_normaliser(NUMPY, *given)
        for power, distance in zip(prior.powers(*given), (table - low, high - table), strict=False):
            terms = terms + power * np.log(distance)
    terms = np.where(weight.excepted[..., None], 0.0, terms)
    return terms.reshape(-1, *terms.shape[-2:]).sum(axis=0)


def centred(story: Story, values: Values) -> Values:
    """With each `per` value that is not given at the middle of its population."""
    return _filled(story, values, lambda weight, given: weight.prior.centre(*given))


def drawn(
    story: Story, values: Values, rng: np.random.Generator, draws: int = 1, apart: bool = True
) -> Values:
    """With each `per` value that is not given drawn from its population, once for each draw.

    Unless they are `apart`, newcomers share their draws, so that no answer depends on who else is there.
    """
    streams = dict(zip(story.weights, rng.spawn(len(story.weights)), strict=True))
    return _filled(story, values, functools.partial(_draw, streams, draws, apart))


def is_improper(weight: Weight) -> bool:
    has_no_end = weight.prior.log_scale and bool(np.isinf(weight.bounds[1]).any())
    return has_no_end or (weight.prior.draw is None and not weight.is_simplex)


def _draw(
    streams: dict[Weight, np.random.Generator], draws: int, apart: bool, weight: Weight, given: list[Array]
) -> Array:
    if is_improper(weight):
        message = f"`{weight.name}` has no value for someone, and its prior is no population to draw one from"
        raise DataError.of(message, weight.prior_span, "give it a proper prior, such as `normal(mean, sd)`")
    *entries, labels = weight.excepted.shape
    shape = np.broadcast_shapes((*entries, labels if apart else 1, draws), *(each.shape for each in given))
    spread = [np.broadcast_to(each, shape) for each in given]
    return from_prior(weight, spread, weight.excepted[..., :1, None], streams[weight])


@np.errstate(all="ignore")
def from_prior(weight: Weight, given: list[Array], excepted: Array, rng: np.random.Generator) -> Array:
    """A draw for each entry of the parameters. Excepted entries are 0."""
    given = [np.where(excepted, 1.0, each) for each in given]
    if not weight.is_simplex:
        assert weight.prior.draw is not None
        return np.where(excepted, 0.0, weight.prior.draw(rng, *given))
    # As logarithms, since a gamma of a small shape underflows.
    logs = np.log(rng.gamma(given[0] + 1)) + np.log(rng.random(given[0].shape)) / given[0]
    logs = np.where(excepted, -np.inf, logs)
    return np.exp(logs - np.logaddexp.reduce(logs, weight.share_axis, keepdims=True))


@np.errstate(all="ignore")
def _filled(story: Story, values: Values, make: Callable[[Weight, list[Array]], Array]) -> Values:
    values = dict(values)
    for weight in story.weights:
        table = values[weight.variable]
        if not weight.per or not np.isnan(table).any():
            continue
        given = parameters(weight, values)
        if any(np.isnan(each).any() for each in given):
            continue
        if not (weight.prior.allows(given) | weight.excepted[..., None]).all() and weight.population:
            raise DataError.of(
                f"under these weights, the prior of `{weight.name}` is undefined", weight.prior_span
            )
        made = np.where(weight.excepted[..., :1, None], 0.0, make(weight, given))
        if weight.is_simplex:
            made = made / made.sum(weight.share_axis, keepdims=True)
        unknown = np.isnan(table)
        if (unknown | weight.excepted[..., None]).all():
            values[weight.variable] = np.broadcast_to(made, np.broadcast_shapes(made.shape, table.shape))
        else:
            values[weight.variable] = np.where(unknown, made, table)
    return values
