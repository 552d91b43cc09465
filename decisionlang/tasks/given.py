"""The weights that a caller gives, as a fit, a dict or a file, in the engine's form."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from decisionlang.data import population, weights
from decisionlang.data.labels import label_positions
from decisionlang.data.weights import Strangers, Values
from decisionlang.engine.medians import COMPARED_DRAWS, better_than_medians
from decisionlang.engine.staging import one_draw
from decisionlang.errors import DataError, UsageError, counted, listed
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.nodes import Node
from decisionlang.graph.story import Story, Weight
from decisionlang.ops.tables import entry_names
from decisionlang.ops.types import NEWCOMER, Array
from decisionlang.results.fit import Fit, GroupedFit
from decisionlang.results.quantity import Quantity
from decisionlang.results.storage import is_saved_fit, load_fit

AVERAGED_DRAWS = 400

log = logging.getLogger("decisionlang")


class _Printed(dict[str, Any]):
    """The weights in a fit's JSON: its estimates, or the draw that it gives to stand in for them."""

    def __init__(self, printed: Mapping[str, Any]) -> None:
        estimates = {name: record.get("estimate") for name, record in printed["weights"].items()}
        super().__init__(printed["draw"] if isinstance(printed.get("draw"), dict) else estimates)
        self.converged, self.method = printed.get("converged") is not False, printed["method"]
        self.records = printed["weights"]


def opened(source: Any) -> Any:
    """A path becomes the fit or the weights that its file holds."""
    if isinstance(source, str | os.PathLike):
        source = load_fit(source) if is_saved_fit(source) else weights.read_json(source)
    return _Printed(source) if _is_printed_fit(source) else source


def is_sampled(source: Any) -> TypeGuard[Fit]:
    return isinstance(source, Fit) and source.sampled


def warn_unless_converged(source: Any) -> None:
    if isinstance(source, Fit | _Printed) and not source.converged:
        log.warning("warning: these weights come from a fit that did not converge")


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
        if (at := label_positions(labels := list(fits)).get(label)) is not None:
            return opened(fits[labels[at]])
        raise DataError.of(f"the fit has no group `{label}`", hint=f"it has {listed(fits)}")
    return opened(fits[label])


def _grouped(source: Any) -> Mapping[str, Any] | None:
    """The fits by label, if this is a fit made with `by`, or its JSON."""
    if isinstance(source, GroupedFit):
        return source
    fits = source.get("groups") if isinstance(source, dict) else None
    return fits if isinstance(fits, dict) and fits and all(map(_is_printed_fit, fits.values())) else None


def given(story: Story, source: Any, strangers: Strangers | None = None) -> Values:
    """What a fit, a dict or a file says of the weights, with NaN where it is silent."""
    source = opened(source)
    if (fits := _grouped(source)) is not None:
        hint = (
            f"`fit` and `score` take it with `--by {getattr(source, 'by', 'COLUMN')}`; "
            f"in Python, pick one group, as in `fit[{next(iter(fits))!r}]`"
        )
        raise DataError.of("this fit has separate weights for each group", hint=hint)
    if isinstance(source, Fit):
        return from_fit(story, source, strangers=strangers)
    if source is not None and not isinstance(source, Mapping):
        raise UsageError.of(f"weights are a dict, a fit or a path, not a {type(source).__name__}")
    return weights.partial(story, source or {}, strangers)


class Given:
    """The weights in `source` with `changes` on top. Whoever neither names comes from the population.

    Without `players`, what `source` says of each player is left out.
    """

    def __init__(self, graph: FactorGraph, source: Any, changes: Any = None, players: bool = True) -> None:
        self.graph, self._story, self._source = graph, graph.story, opened(source)
        self._changes = given(graph.story, changes)
        self._left_out = [] if players else of_players(graph.story)
        self._estimates = self._completed(given(graph.story, self._source, {}))
        warn_unless_converged(self._source)
        self._needed = graph.in_likelihood()
        if players:
            _note_newcomers(graph.story, self._estimates)

    @classmethod
    def without_data(cls, graph: FactorGraph, source: Any, changes: Any = None) -> Given:
        """On a story that knows everyone whom the weights name, and one newcomer."""
        source, story = opened(source), graph.story
        if any(feature.labels for feature in story.features):
            named: Strangers = {}
            given(story, source, named), given(story, changes, named)
            graph = FactorGraph(story.sized({key: [*labels, NEWCOMER] for key, labels in named.items()}))
        return cls(graph, source, changes)

    def _completed(self, values: Values) -> Values:
        unknown = {each.variable: values[each.variable] * np.nan for each in self._left_out}
        return weights.complete(self._story, values | unknown, self._changes)

    def _checked(self, values: Values, needed: Collection[Node]) -> Values:
        weights.refuse_missing(self._story, values, needed)
        return values

    def _centred(self) -> Values:
        return self._checked(population.centred(self._story, self._estimates), self._needed)

    def at(self, fit: Fit, most: int = AVERAGED_DRAWS) -> Values:
        """Other draws, with the same changes. A newcomer has the middle of the population."""
        return population.centred(self._story, self._completed(from_fit(self._story, fit, most)))

    def unidentified(self) -> set[str]:
        """The entries that a fit, or its JSON, marks so, and that no change has set."""
        source, caveats = self._source, {}
        if isinstance(source, _Printed):
            caveats = {name: record.get("caveat") for name, record in source.records.items()}
        elif isinstance(source, Fit) and any(each.unidentified.any() for each in source.quantities):
            caveats = {entry.name: entry.caveat for entry in source.entries()}
        return {
            name
            for weight in (self._story.weights if caveats else ())
            for name, change in zip(
                entry_names(weight.name, weight.variable.axes),
                self._changes[weight.variable].flat,
                strict=True,
            )
            if np.isnan(change) and caveats.get(name) == "unidentified"
        }

    def for_likelihood(self) -> Values:
        """A sampled fit's draws. Otherwise the estimates, with a newcomer at the middle of the population."""
        return self.draws() if is_sampled(self._source) else self._centred()

    def point(self, log_likelihood: Callable[[Values], float]) -> Values:
        """For what cannot be averaged. A newcomer has the middle of the population."""
        point = self._centred()
        if not is_sampled(self._source):
            return point
        draws = self.at(self._source, COMPARED_DRAWS)
        best = better_than_medians(log_likelihood, point, draws)
        return point if best is None else one_draw(draws, best)

    def draws(self, apart: bool = False) -> Values:
        """An even selection of a sampled fit's draws. Newcomers share theirs, unless they are `apart`."""
        story, values, count = self._story, self._estimates, AVERAGED_DRAWS
        if is_sampled(self._source):
            values = self._completed(from_fit(story, self._source, AVERAGED_DRAWS))
            count = weights.draw_count(values)
        values = population.drawn(story, values, np.random.default_rng(0), count, apart)
        return self._checked(values, self._needed)

    def one_world(self, seed: int) -> Values:
        """One joint draw of a sampled fit, or else the estimates; and each newcomer drawn once."""
        values, rng = self._estimates, np.random.default_rng([seed, 1])
        if is_sampled(fit := self._source):
            values = self._completed(from_fit(self._story, single_draw(fit, *rng.integers(fit.shape))))
        values = population.drawn(self._story, values, rng)
        return self._checked(values, {weight.variable for weight in self._story.weights})


def of_players(story: Story) -> list[Weight]:
    """The `per` weights, but for an option's own constants: those under a fixed prior, per no one's label."""
    labels = {each.variable for each in story.features if each.labels and not each.variable.axes}
    return [
        each
        for each in story.weights
        if each.per and (each.population or each.per in labels or each.per.name in (story.group or ()))
    ]


def _note_newcomers(story: Story, estimates: Values) -> None:
    counts: dict[str, int] = {}
    for weight in story.weights:
        if weight.per:
            labels, table = weight.variable.axes[-1].options, estimates[weight.variable]
            unknown = np.flatnonzero(np.isnan(table).reshape(-1, len(labels)).any(axis=0))
            if count := sum(labels[at] != NEWCOMER for at in unknown):
                counts[weight.per.name] = max(count, counts.get(weight.per.name, 0))
    for key, count in counts.items():
        log.info("note: the weights of %s of `%s` come from the population", counted(count, "new value"), key)


def from_fit(story: Story, fit: Fit, most: int | None = None, strangers: Strangers | None = None) -> Values:
    """Its point estimate, or an even selection of at `most` so many draws, chain after chain."""
    strangers = {} if strangers is None else strangers
    fitted = {quantity.name: quantity for quantity in fit.quantities if quantity.kind != "report"}
    if foreign := [name for name in fitted if name not in (weight.name for weight in story.weights)]:
        raise DataError.of(f"this fit is not of this spec, which has no weight {listed(foreign, 'or')}")
    values = weights.partial(story, {})
    for weight in story.weights:
        if weight.name in fitted:
            values[weight.variable] = _by_name(weight, fitted[weight.name], most, strangers)
            if most is None:
                weights.check_range(weight, values[weight.variable][..., 0])
    return values


def _by_name(weight: Weight, quantity: Quantity, most: int | None, strangers: Strangers) -> Array:
    axes, per = weight.variable.axes, weight.per.name if weight.per else None
    if quantity.per != per:
        theirs = f"has a value per `{quantity.per}`" if quantity.per else "is the same for everyone"
        raise DataError.of(
            f"this fit is not of this spec: its `{weight.name}` {theirs}", weight.variable.span
        )
    if len(axes) != len(quantity.axes) or any(
        set(axis.options) != set(options) and not axis.from_data
        for axis, (_, options) in zip(axes, quantity.axes, strict=True)
    ):
        raise DataError.of(
            f"this fit is not of this spec: its `{weight.name}` has other options", weight.variable.span
        )
    shape = quantity.values.shape[:2]
    draws = quantity.values[evenly(shape, min(most, shape[0] * shape[1]))] if most else quantity.point()[None]
    table = np.moveaxis(draws, 0, -1)
    for at, (axis, (_, options)) in enumerate(zip(axes, quantity.axes, strict=True)):
        places = label_positions(options)
        found = np.array([places.get(option, -1) for option in axis.options])
        table = table.take(found, at)
        if axis.from_data:
            table[..., found < 0, :] = np.nan
            others = (options[place] for place in np.setdiff1d(np.arange(len(options)), found))
            strangers.setdefault(axis.name, {}).update(dict.fromkeys(others))
    return table


def single_draw(fit: Fit, chain: int, draw: int) -> Fit:
    quantities = [replace(each, values=each.values[None, None, chain, draw]) for each in fit.quantities]
    return Fit(method=fit.method, rows=fit.rows, quantities=quantities)


def evenly(shape: tuple[int, ...], count: int) -> tuple[Array, Array]:
    """The chains and positions of so many evenly spaced draws, out of [chains, draws]."""
    return np.divmod(np.linspace(0, shape[0] * shape[1] - 1, count).astype(int), shape[1])
