"""The data and weights that a caller gives, checked and in the engine's forms."""

from __future__ import annotations

import functools
import logging
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from decisionlang.analysis import declarations
from decisionlang.data import keys, weights
from decisionlang.data.dataset import Dataset
from decisionlang.data.loading import Reading, load
from decisionlang.data.weights import Values
from decisionlang.errors import DataError, Diagnostic, Source, UsageError, listed
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.nodes import Node
from decisionlang.graph.story import Keep, Story, Weight
from decisionlang.ops.types import Array
from decisionlang.results.fit import Fit, GroupedFit
from decisionlang.results.quantity import Quantity
from decisionlang.results.storage import is_saved_fit, load_fit
from decisionlang.syntax.parser import parse_expression

AVERAGED_DRAWS = 400
_LEVELS = {"note": logging.INFO, "warning": logging.WARNING}

log = logging.getLogger("decisionlang")


def tell(messages: Sequence[Diagnostic]) -> None:
    for message in messages:
        log.log(_LEVELS[message.severity], "%s", message)


def several(values: Any) -> tuple[str, ...]:
    """One name or code may stand for a list of one."""
    return tuple(map(str, [values] if isinstance(values, str | int | float) else values or ()))


def _condition(text: str | None, option: str) -> Keep | None:
    if text is not None and not isinstance(text, str):
        raise UsageError.of(f"`{option}` takes a condition as text, such as 'round > 1'")
    return None if text is None else declarations.keep(parse_expression(Source(option, text)))


def read(
    story: Story,
    data: Any,
    *,
    where: str | None = None,
    score_where: str | None = None,
    hide: Any = (),
    blank: Any = (),
    row_weights: str | None = None,
    also: Sequence[str | None] = (),
    to_simulate: bool = False,
) -> Dataset:
    columns = tuple(name for name in (*also, row_weights) if name is not None)
    if unnamed := [name for name in columns if not isinstance(name, str) or not name.strip()]:
        raise UsageError.of(f"`by`, `truth` and `row_weights` need a column's name, not {unnamed[0]!r}")
    conditions = _condition(where, "--where"), _condition(score_where, "--score-where")
    reading = Reading(*conditions, several(hide), several(blank), columns, to_simulate, row_weights)
    dataset = load(story, data, reading, _compile_loop)
    tell(dataset.messages)
    return dataset


def _compile_loop(*arguments: Any) -> list[Array]:
    from decisionlang.engine.jax_library import run_loop

    return run_loop(*arguments)


def groups(dataset: Dataset, by: str) -> Iterator[tuple[str, Dataset]]:
    """The dataset for each value of a column."""
    codes, labels = keys.keys(dataset.table, dataset.named[by], None)
    inside = ~dataset.opens(dataset.story.outermost_carried)
    if len(cuts := np.flatnonzero(inside & (codes != np.roll(codes, 1)))):
        message = f"`--by {by}` would cut a sequence in two ({dataset.places(cuts)})"
        raise DataError.of(
            message, dataset.story.group_span, "to count only some rows of a sequence, use `--score-where`"
        )
    order = np.argsort(codes, kind="stable")
    for label, rows in zip(labels, np.split(order, np.cumsum(np.bincount(codes))[:-1]), strict=True):
        yield label, dataset.take(rows)


def opened(source: Any) -> Any:
    """A path becomes the fit or the weights that its file holds, and a fit's JSON its point estimates."""
    if isinstance(source, str | os.PathLike):
        source = load_fit(source) if is_saved_fit(source) else weights.read_json(source)
    if _is_printed_fit(source):
        return {name: record.get("estimate") for name, record in source["weights"].items()}
    return source


def _is_printed_fit(source: Any) -> bool:
    """No weight's value is text, as `method` is."""
    if not isinstance(source, dict) or not isinstance(source.get("method"), str):
        return False
    records = source.get("weights")
    return isinstance(records, dict) and all(isinstance(each, dict) for each in records.values())


def for_group(source: Any, label: str) -> Any:
    if (fits := _grouped(source)) is None:
        return source
    if label not in fits:
        raise DataError.of(f"the fit has no group `{label}`", hint=f"it has {listed(fits)}")
    return opened(fits[label])


def _grouped(source: Any) -> Mapping[str, Any] | None:
    """The fits by label, if this is a fit made with `by`, or its JSON."""
    if isinstance(source, GroupedFit):
        return source
    fits = source.get("groups") if isinstance(source, dict) else None
    return fits if isinstance(fits, dict) and fits and all(map(_is_printed_fit, fits.values())) else None


def given(story: Story, source: Any) -> Values:
    """What a fit, a dict or a file says of the weights, with NaN where it is silent."""
    source = opened(source)
    if (fits := _grouped(source)) is not None:
        hint = (
            f"`fit` and `score` take it with `--by {getattr(source, 'by', 'COLUMN')}`; "
            f"in Python, pick one group, as in `fit[{next(iter(fits))!r}]`"
        )
        raise DataError.of("this fit has separate weights for each group", hint=hint)
    if isinstance(source, Fit):
        return _from_fit(story, source, False)
    if source is not None and not isinstance(source, Mapping):
        raise UsageError.of(f"weights are a dict, a fit or a path, not a {type(source).__name__}")
    return weights.partial(story, source or {})


class Given:
    """The weights in `source` with `changes` on top. Whoever neither names comes from the population."""

    def __init__(self, graph: FactorGraph, source: Any, changes: Any = None) -> None:
        self._graph, self._story, self._source = graph, graph.story, opened(source)
        self._changes = given(graph.story, changes)
        self._estimates = given(graph.story, self._source)
        if isinstance(self._source, Fit) and not self._source.converged:
            log.warning("warning: these weights come from a fit that did not converge")

    def _complete(self, base: Values, needed: Collection[Node]) -> Values:
        return weights.complete(self._story, base, self._changes, needed)

    @functools.cached_property
    def point(self) -> Values:
        """A newcomer has the middle of the population."""
        return self._complete(self._estimates, self._graph.in_likelihood())

    def draws(self, apart: bool = False) -> Values:
        """An even selection of a sampled fit's draws. Newcomers share theirs, unless they are `apart`."""
        is_sampled = isinstance(self._source, Fit) and self._source.sampled
        base = _from_fit(self._story, self._source, True) if is_sampled else self._estimates
        return self._complete(base, self._graph.in_likelihood())

    def one_world(self, seed: int) -> Values:
        """Every weight at its estimate, and each newcomer drawn once."""
        return self._complete(self._estimates, {weight.variable for weight in self._story.weights})


def _from_fit(story: Story, fit: Fit, averaged: bool) -> Values:
    fitted = {quantity.name: quantity for quantity in fit.quantities if quantity.kind != "report"}
    if foreign := [name for name in fitted if name not in (weight.name for weight in story.weights)]:
        raise DataError.of(f"this fit is not of this spec, which has no weight {listed(foreign, 'or')}")
    values = weights.partial(story, {})
    for weight in story.weights:
        if weight.name in fitted:
            values[weight.variable] = _by_name(weight, fitted[weight.name], averaged)
    return values


def _by_name(weight: Weight, quantity: Quantity, averaged: bool) -> Array:
    axes = weight.variable.axes
    if [set(axis.options) for axis in axes] != [set(options) for _, options in quantity.axes]:
        raise DataError.of(
            f"this fit is not of this spec: its `{weight.name}` has other options", weight.variable.span
        )
    draws = quantity.values.reshape(-1, *quantity.values.shape[2:]) if averaged else quantity.point()[None]
    if len(draws) > AVERAGED_DRAWS:
        draws = draws[np.linspace(0, len(draws) - 1, AVERAGED_DRAWS).astype(int)]
    table = np.moveaxis(draws, 0, -1)
    for at, (axis, (_, options)) in enumerate(zip(axes, quantity.axes, strict=True)):
        table = table.take([options.index(option) for option in axis.options], at)
    return table
