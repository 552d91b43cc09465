"""Row weights for players with weights of their own.

Twice a player's log likelihood would mean one player who answered everything twice. A row weight of 2 means
two such players, each with their own values, so the fit runs on copies.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from decisionlang.data.dataset import Dataset
from decisionlang.data.weights import Values
from decisionlang.errors import DataError
from decisionlang.graph.evaluator import over_rows
from decisionlang.graph.nodes import Variable
from decisionlang.graph.story import Story
from decisionlang.ops.types import Array
from decisionlang.results.quantity import Quantity

_MOST_ROWS = 10_000_000


def are_needed(dataset: Dataset) -> bool:
    has_players = any(each.per and each.variable.axes[-1].from_data for each in dataset.story.weights)
    return has_players and dataset.row_weights is not None and not np.isin(dataset.row_weights, (0, 1)).all()


class Copies:
    def __init__(self, dataset: Dataset) -> None:
        self._story, times = dataset.story, _whole_times(dataset)
        layers = [np.arange(len(dataset)), *(np.flatnonzero(times > n) for n in range(1, times.max()))]
        taken = dataset.take(np.concatenate(layers))
        layer = np.repeat(np.arange(len(layers)), list(map(len, layers)))
        values, sizes = dict(taken.values), {}
        self._originals: dict[str, Array] = {}
        for variable, labels in (
            (each.variable, each.labels) for each in self._story.features if each.labels
        ):
            codes = over_rows(values[variable], len(taken)) + layer * len(labels)
            used = np.union1d(np.arange(len(labels)), codes[codes >= 0]).astype(int)
            values[variable] = np.where(codes >= 0, np.searchsorted(used, codes), np.nan)
            copy, self._originals[labels.name] = np.divmod(used, len(labels))
            sizes[labels.name] = [
                f"copy {n + 1} of {labels.options[at]}" if n else labels.options[at]
                for n, at in zip(copy, self._originals[labels.name], strict=True)
            ]
        story = self._story.sized(sizes)
        self._twins: dict = dict(zip(_variables(self._story), _variables(story), strict=True))
        self.dataset = replace(
            taken,
            story=story,
            values={self._twins[each]: value for each, value in values.items() if each in self._twins},
            columns={
                self._twins[each]: names for each, names in taken.columns.items() if each in self._twins
            },
            row_weights=np.minimum(times, 1.0)[np.concatenate(layers)],
        )

    def spread(self, values: Values) -> Values:
        """Gives each copy what its original has."""
        return {
            self._twins[each]: table[..., self._originals[each.axes[-1].name], :]
            if each.axes and each.axes[-1].name in self._originals and each.axes[-1].from_data
            else table
            for each, table in values.items()
        }

    def without_copies(self, quantity: Quantity) -> Quantity:
        if quantity.per not in self._originals:
            return quantity
        return quantity.first_labels(int(self._originals[quantity.per].max()) + 1)


def _whole_times(dataset: Dataset) -> Array:
    times, table = dataset.row_weights, dataset.table
    assert times is not None
    inside = ~dataset.opens(dataset.story.outermost_carried)
    if (wrong := (times % 1 != 0) | (inside & (times != np.roll(times, 1)))).any():
        raise DataError.of(
            f"with `per` weights, a row weight counts copies of a player, so it must be a whole number, "
            f"the same through each sequence ({table.places(wrong)})",
            hint="round the weights, or draw players in proportion to them; `score` takes any",
        )
    if times.sum() > _MOST_ROWS:
        message = f"these row weights would copy the players into more than {_MOST_ROWS:,} rows"
        raise DataError.of(message, hint="divide them, so that they add up to about the number of rows")
    return times.astype(int)


def _variables(story: Story) -> list[Variable]:
    """In an order that does not depend on the sizes of the sets."""
    found = [each.variable for each in story.features] + [each.variable for each in story.weights]
    found += [*(each.variable for each in story.carries), *story.unobserved]
    found += [each for factor in story.factors for each in (*factor.variables, factor.cell)]
    return [*found, *story.opens, *story.closes, *([story.long.present] if story.long else [])]
