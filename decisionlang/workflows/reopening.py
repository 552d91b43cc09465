"""A fit together with its spec and its data again, for whatever checks it afterwards."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from decisionlang.data.dataset import Dataset
from decisionlang.data.fingerprint import fingerprint
from decisionlang.data.weights import Values
from decisionlang.engine.coordinates import Coordinates
from decisionlang.errors import DataError, UsageError, counted
from decisionlang.model import Model, from_sources
from decisionlang.results.fit import Fit, GroupedFit
from decisionlang.results.storage import load_fit
from decisionlang.tasks import inputs
from decisionlang.tasks.arguments import READING
from decisionlang.tasks.given import from_fit, given


@dataclass(frozen=True, eq=False)
class Reopened:
    """One fit, or one group of a fit made with `by`."""

    fit: Fit
    dataset: Dataset

    @functools.cached_property
    def pins(self) -> Values:
        return given(self.dataset.story, self.fit.options.get("set"))

    @functools.cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.dataset.story, self.pins)

    def draws(self, most: int) -> Values:
        return from_fit(self.dataset.story, self.fit, most)


def as_fit(source: Any) -> Fit | GroupedFit:
    if isinstance(source, str | os.PathLike):
        source = load_fit(source)
    if not isinstance(source, Fit | GroupedFit):
        raise UsageError.of(f"a fit or the path of a saved one is needed, not a {type(source).__name__}")
    if not members(source):
        raise DataError.of("no group of this fit was fitted")
    return source


def members(result: Fit | GroupedFit) -> dict[str, Fit]:
    """Each group's fit by its label; a single fit has the label ''."""
    return dict(result) if isinstance(result, GroupedFit) else {"": result}


def model_of(result: Fit | GroupedFit) -> Model:
    if not (sources := next(iter(members(result).values())).sources):
        raise DataError.of("this fit does not hold its spec", hint="make it with `fit`")
    return from_sources(sources)


def holds_data(result: Fit | GroupedFit) -> bool:
    return all(fit.data is not None for fit in members(result).values())


def reopen(
    result: Fit | GroupedFit, data: Any = None, name: str = "the fit", labels: Iterable[str] | None = None
) -> list[Reopened]:
    """The fit, or its groups with these labels. `data` is read only if the fit holds none."""
    story, fits = model_of(result).story, members(result)
    fits = fits if labels is None else {label: fits[label] for label in labels}
    options = next(iter(fits.values())).options
    reading = {option: options[option] for option in READING if option in options}
    by = options.get("by")

    def read(table: Any, checked: bool = True) -> Dataset:
        return inputs.read(story, table, also=[by], checked=checked, quiet=True, **reading)

    if holds_data(result):
        return [Reopened(fit, read(fit.data)) for fit in fits.values()]
    if data is None:
        raise UsageError.of(f"{name} was saved without its data", hint="give that data with `--data`")
    whole = read(data, checked=by is None)
    parts = dict(inputs.groups(whole, by)) if by else {"": whole}
    found = []
    for label, fit in fits.items():
        # One group, taken out of its fit, no longer knows its label.
        candidates = [parts[label]] if label in parts else parts.values()
        # A group is read afresh, as it was to be fitted, so that it has only its own players.
        alike = (read(each.source()) if by else each for each in candidates if each.counted.sum() == fit.rows)
        mark = fit.options.get("fingerprint")
        if (dataset := next((each for each in alike if mark in (None, fingerprint(each))), None)) is None:
            hint = f"it was fitted to {counted(fit.rows, 'row')}" + (f" with {by} {label}" if label else "")
            raise DataError.of(f"{whole.table.name} is not the data that {name} read", hint=hint)
        found.append(Reopened(fit, dataset))
    return found
