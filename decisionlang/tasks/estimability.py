"""Predictions that the data cannot support: they differ between weights that it cannot tell apart."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from decisionlang.data.dataset import Dataset
from decisionlang.data.weights import Values
from decisionlang.engine.forecasts import Chances, Forecast
from decisionlang.engine.staging import one_draw
from decisionlang.errors import Diagnostic, listed
from decisionlang.graph.story import Story
from decisionlang.ops.tables import entry_names
from decisionlang.ops.types import Array
from decisionlang.results.fit import Fit
from decisionlang.tasks.given import Given
from decisionlang.tasks.tallies import Tally

_NOTICED = 1e-6
_STEP, _FLAT, _SILENT_STEPS = 1e-4, 1e-5, 100
_MOST_SLOPES = 50_000_000


@dataclass(frozen=True)
class Equivalent:
    """Two values of the weights, which differ in `names`."""

    names: list[str]
    ends: list[Values]
    is_exact: bool = True
    """On a plateau, the probabilities that have all but vanished still differ by a factor."""

    @np.errstate(invalid="ignore")
    def differs(self, first: Chances, second: Chances, is_chance: bool) -> Array:
        """By row."""
        size = np.maximum(first.options, second.options) if is_chance and self.is_exact else 1.0
        return (abs(first.options - second.options) > _NOTICED * size).any(axis=0)


def _recorded(fit: Fit, given: Given) -> list[Equivalent]:
    quantities = [each for each in fit.quantities if each.equivalents is not None]
    found = []
    for pair in zip(*(np.asarray(each.equivalents) for each in quantities), strict=True):
        ends = replace(
            fit, quantities=[replace(q, values=v[None]) for q, v in zip(quantities, pair, strict=True)]
        )
        moved = [each for each in ends.entries() if each.unidentified and np.ptp(each.draws)]
        values, is_exact = given.at(ends), all(each.caveat != "separated" for each in moved)
        found.append(
            Equivalent([each.name for each in moved], [one_draw(values, at) for at in (0, 1)], is_exact)
        )
    return found


def _from_rows(story: Story, marked: set[str], point: Values, forecast: Forecast) -> Iterator[Equivalent]:
    """Where only the marks are known, as in a fit's JSON, the rows at hand stand in for the fit's own."""
    entries = [
        (name, weight, at)
        for weight in story.weights
        for at, name in enumerate(entry_names(weight.name, weight.variable.axes))
        if name in marked and point[weight.variable].size == weight.excepted.size
    ]

    def moved(amounts: Array) -> Values:
        values = {each: table.copy() for each, table in point.items()}
        for (_, weight, at), amount in zip(entries, amounts, strict=True):
            table = values[weight.variable].reshape(-1)
            table[at] += amount * _STEP * max(abs(table[at]), 1e-2 * np.isinf(weight.bounds[0]).all())
        return values

    def chances(values: Values) -> Array:
        return np.nan_to_num(np.concatenate([each.options.ravel() for each in forecast(values)]))

    if not entries or len(entries) * max(len(entries), chances(point).size) > _MOST_SLOPES:
        return
    slopes = np.array([chances(moved(each)) - chances(moved(-each)) for each in np.eye(len(entries))])
    lengths = np.linalg.norm(slopes, axis=1)
    is_silent = abs(slopes).max(axis=1) < 1e-15
    slopes[~is_silent] /= lengths[~is_silent, None]
    values, vectors = np.linalg.eigh((slopes @ slopes.T)[np.ix_(~is_silent, ~is_silent)])
    flat, tangled = vectors[:, values < _FLAT**2], np.zeros(len(entries))
    tangled[~is_silent] = flat @ np.random.default_rng(0).uniform(1, 2, flat.shape[1])
    tangled = np.where(abs(tangled) > _FLAT, tangled / np.where(is_silent, 1.0, lengths), 0.0)
    for amounts in (is_silent * _SILENT_STEPS, tangled / max(abs(tangled).max(), 1e-300)):
        if names := [name for name, _, _ in itertools.compress(entries, amounts)]:
            yield Equivalent(names, [moved(amounts), moved(-amounts)])


class Estimability:
    def __init__(self, given: Given, source: Any, has_what_if: bool, slopes: int) -> None:
        self._given, self._chances = given, 1 + has_what_if
        # Where a prior stands in for the data, the rows as they are keep their prediction and its interval.
        is_mle = getattr(source, "method", None) == "mle"
        self._checked = np.array([has_what_if or is_mle, *[is_mle] * has_what_if, *[True] * slopes])[:, None]
        self._pairs = _recorded(source, given) if isinstance(source, Fit) and self._checked.any() else []
        self._decisions, self._weights = dict[str, None](), dict[str, None]()

    def check(
        self,
        tallies: list[Tally],
        versions: Callable[[Values], list[list[Chances]]],
        baseline: Forecast,
        point: Values,
    ) -> None:
        """Has the tallies withhold their answers for the rows at hand, where those have no support."""
        if not self._pairs and self._checked.any():
            self._pairs = [*_from_rows(self._given.graph.story, self._given.unidentified(), point, baseline)]
        for pair in self._pairs:
            for tally, *ends in zip(tallies, *map(versions, pair.ends), strict=True):
                both = enumerate(zip(*ends, strict=True))
                rows = self._checked & [pair.differs(a, b, at < self._chances) for at, (a, b) in both]
                if rows.any():
                    tally.withhold(rows)
                    self._decisions[tally.decision.name] = None
                    self._weights |= dict.fromkeys(pair.names)

    def warnings(self, real: Dataset, changed: Dataset) -> list[Diagnostic]:
        if not self._decisions:
            return []
        constant = [
            variable.name
            for variable in (feature.variable for feature in real.story.features)
            if changed.values[variable] is not (cells := real.values[variable])
            if (cells == cells[..., :1]).all()
        ]
        message = (
            f"no number is given for {listed(self._decisions)} where the answer depends on "
            f"{listed(self._weights)}, which the fit could not identify"
        )
        message += f": {listed(constant)} never varied" if constant else ""
        hint = "collect rows that tell these weights apart, or give them values with `--set`"
        return [Diagnostic(message, hint=hint, severity="warning")]
