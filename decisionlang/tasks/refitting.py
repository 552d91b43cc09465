"""One round of parameter recovery: choose true weights, simulate, fit, and set the fit beside the truth."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np

from decisionlang.analysis.linear import only_weights
from decisionlang.data import population, weights
from decisionlang.data.dataset import Dataset
from decisionlang.data.table import Table
from decisionlang.data.weights import Values
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.room import Room
from decisionlang.errors import SpecError, UsageError
from decisionlang.graph.evaluator import evaluate
from decisionlang.graph.story import Story, Weight
from decisionlang.ops.types import Array
from decisionlang.results.fit import Fit
from decisionlang.results.quantity import Entry
from decisionlang.tasks import inputs
from decisionlang.tasks.fitter import Fitter
from decisionlang.tasks.given import evenly, given, single_draw
from decisionlang.tasks.quantities import Reported
from decisionlang.tasks.simulating import simulate


@dataclass
class Refitter:
    fitter: Fitter
    designs: Mapping[int, Table]
    """By their number of rows."""
    truths: Sequence[Any]
    """Sources of true weights, each on top of those before it and of the one that an item brings."""
    _prepared: dict[int, tuple[Dataset, Room]] = field(default_factory=dict)
    _formulas: dict[str, Story | None] = field(default_factory=dict)

    def __call__(self, item: tuple[int, int, Any], check: Callable[[], None]) -> list[dict[str, Any]]:
        """A record for each estimate. Refits with one number share their true weights at every size."""
        rows, number, base = item
        fitter = self.fitter
        design, room = self._prepared.get(rows) or self._prepared.setdefault(rows, self._prepare(rows))
        rng = np.random.default_rng([fitter.request.seed, number])
        data_seed, fit_seed = rng.integers(2**32, size=2).tolist()
        truth = true_weights(design.story, [base, *self.truths], rng)
        dataset = fitter.read(simulate(design, truth, data_seed))
        fit = fitter.fit(dataset, None, fit_seed, lambda *_: check(), room)
        true = _true_entries(design.story, truth)
        formulas = [each.name for each in fit.quantities if not each.axes and each.name not in true]
        true |= {formula: self._value(formula, design.story, truth) for formula in formulas}
        about = {"rows": rows, "refit": number}
        return [about | record for record in _records(fit, true)]

    def _value(self, formula: str, sized: Story, truth: Values) -> float:
        """Of a combination that the fit found to be known, whose name is its formula."""
        if formula not in self._formulas:
            try:
                self._formulas[formula] = self.fitter.story_with(f"report what_is_known_ = {formula}")
            except SpecError:
                self._formulas[formula] = None
        if (story := self._formulas[formula]) is None or not only_weights(node := story.reports[-1].node):
            return np.nan
        pairs = zip(story.weights, sized.weights, strict=True)
        return evaluate(node, {own.variable: truth[other.variable] for own, other in pairs}).item()

    def _prepare(self, rows: int) -> tuple[Dataset, Room]:
        blank = self.fitter.reading["blank"]
        design = inputs.read(self.fitter.story, self.designs[rows], blank=blank, to_simulate=True, quiet=True)
        return design, Room.of([design])


def worlds(fit: Fit, count: int) -> list[Fit]:
    """An even selection of its draws, each as a fit of its own."""
    return [single_draw(fit, *place) for place in zip(*evenly(fit.shape, count), strict=True)]


def true_weights(story: Story, sources: Sequence[Any], rng: np.random.Generator) -> Values:
    """What no source gives is drawn: from its prior, or for a `per` weight from its population."""
    values = weights.partial(story, {})
    values |= {weight.variable: _from_prior(weight, rng) for weight in story.weights if not weight.per}
    for source in sources:
        stated = given(story, source, {})
        if isinstance(source, Fit):
            # A fit's players are shrunk together, and would make their population look too narrow.
            stated |= {
                each.variable: stated[each.variable] * np.nan for each in story.weights if each.population
            }
        values = weights.complete(story, values, stated)
    for weight in story.weights:
        if not weight.per and np.isnan(values[weight.variable]).any():
            hint = f"give one with `--weights` or `--set {weight.name}=…`"
            message = f"the prior of `{weight.name}` is improper, so no true value can be drawn from it"
            raise UsageError.of(message, weight.prior_span, hint)
    return population.drawn(story, values, rng)


def _from_prior(weight: Weight, rng: np.random.Generator) -> Array:
    """NaN where the prior is improper."""
    excepted = weight.excepted[..., None]
    if population.is_improper(weight):
        return np.full(excepted.shape, np.nan)
    return population.from_prior(weight, [each[..., None] for each in weight.parameters], excepted, rng)


def _true_entries(story: Story, truth: Values) -> dict[str, float]:
    coordinates = Coordinates(story, weights.partial(story, {}))
    reported = Reported(story, coordinates)
    values = reported.at(coordinates.unconstrain(truth))
    # The way through the coordinates rounds, and moves a value on a bound.
    values[: reported.weight_count] = np.concatenate(
        [[], *(truth[w.variable].ravel() for w in story.weights)]
    )
    return dict(zip(reported.names, values.tolist(), strict=True))


def _records(fit: Fit, truth: Mapping[str, float]) -> Iterator[dict[str, Any]]:
    for entry, record in zip(fit.entries(), fit.records(), strict=True):
        if np.isfinite(true := truth.get(entry.name, np.nan)) and not entry.fixed:
            yield {
                "name": _pooled_name(entry),
                "entry": entry.name,
                "true": true,
                **{key: record[key] for key in ("estimate", "low", "high", "caveat")},
                "rank": float((entry.draws < true).mean()) if fit.sampled else _rank(true, record),
                "converged": fit.converged,
            }


def _pooled_name(entry: Entry) -> str:
    quantity = entry.quantity
    if not quantity.per:
        return entry.name
    options = ",".join(axis[1][at] for axis, at in zip(quantity.axes, entry.index[:-1], strict=False))
    return f"{quantity.name}{f'[{options}]' if options else ''} per {quantity.per}"


def _rank(true: float, record: Mapping[str, Any]) -> float | None:
    """Where the truth lies in the normal that an optimum's standard error describes."""
    return NormalDist(record["estimate"], record["sd"]).cdf(true) if record["sd"] else None
