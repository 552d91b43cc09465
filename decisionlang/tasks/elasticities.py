"""How the chances of the options move with a feature, in proportion."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from decisionlang.data.dataset import Dataset
from decisionlang.data.weights import Values
from decisionlang.engine.forecasts import Chances, Forecast
from decisionlang.errors import Source, SpecError, UsageError
from decisionlang.graph.story import Feature
from decisionlang.ops.types import Array, Kind
from decisionlang.syntax import tree
from decisionlang.syntax.parser import parse_expression
from decisionlang.tasks.what_ifs import Editor, with_features

_STEP = 1e-6
_STEEPEST = 10.0
_MOST_ENTRIES = 200


def _is_continuous(feature: Feature) -> bool:
    return feature.variable.type.kind is Kind.NUMBER and not feature.whole


def entries(dataset: Dataset, asked: Any) -> list[str]:
    """What was asked for, with each whole feature replaced by its entries that have a column."""
    editor, story = Editor(dataset), dataset.story
    if isinstance(asked, bool | None):
        used, keys = dataset.graph.in_likelihood(), [*(story.group or ()), *(story.order or ())]
        features = [each for each in story.features if _is_continuous(each) and each.variable in used]
        asked = [each.variable.name for each in features if asked and each.variable.name not in keys]
    asked = [asked] if isinstance(asked, str) else asked
    if not isinstance(asked, list | tuple) or not all(isinstance(text, str) for text in asked):
        raise UsageError.of("`elasticities` takes true, a feature such as 'fare' or 'fare[car]', or a list")
    found: list[str] = []
    for text in asked:
        target = _parsed(text)
        if not _is_continuous(feature := editor.cells(target).feature):
            hint = "for an integer, a bool or an option, compare shares with `--what-if`"
            raise SpecError.of("an elasticity needs a feature that is a `number`", target.span, hint)
        found += [text] if isinstance(target, tree.Index) else _each_entry(dataset, feature)
        if len(found) > _MOST_ENTRIES:
            hint = f"name single entries, as in `--elasticity '{found[-1]}'`"
            raise UsageError.of(
                f"there can be at most {_MOST_ENTRIES} elasticities for each option", hint=hint
            )
    return list(dict.fromkeys(found))


def _parsed(text: str) -> tree.Expression:
    return parse_expression(Source("--elasticity", text))


def _each_entry(dataset: Dataset, feature: Feature) -> list[str]:
    variable, listing = feature.variable, dataset.listing
    if not variable.axes:
        return [variable.name]
    words = [
        [each if each.isidentifier() or each.isdecimal() else f'"{each}"' for each in listing.labels]
        if listing and axis.are_slots
        else axis.options
        for axis in variable.axes
    ]
    slots = tuple(at for at, axis in enumerate(variable.axes) if axis.are_slots)
    excepted = np.broadcast_to(np.all(feature.excepted, slots, keepdims=True), tuple(map(len, words)))
    cells = zip(itertools.product(*words), excepted.flat, strict=True)
    return [f"{variable.name}[{', '.join(cell)}]" for cell, is_excepted in cells if not is_excepted]


class Slope:
    """Of each chance, by the logarithm of one entry of a feature on all rows at once."""

    def __init__(self, dataset: Dataset, entry: str, forecast: Callable[[Dataset], Forecast]) -> None:
        cells = Editor(dataset).cells(_parsed(entry))
        variable = cells.feature.variable
        self._up, self._down = (
            forecast(with_features(dataset, {variable: dataset.values[variable] * (1 + step * cells.chosen)}))
            for step in (_STEP, -_STEP)
        )

    def __call__(self, weights: Values, here: list[Chances]) -> list[Chances]:
        return [
            Chances(*map(_gentler, *tables))
            for tables in zip(self._down(weights), here, self._up(weights), strict=True)
        ]


def _gentler(below: Array, here: Array, above: Array) -> Array:
    """The smaller of the slopes on either side, since `fare > 10` jumps on one, `==` on both."""
    up, down = above - here, here - below
    slope = np.where(abs(up) < abs(down), up, down) / _STEP
    return np.where((up * down < 0) & (abs(slope) > _STEEPEST), 0.0, slope)
