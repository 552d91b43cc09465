"""The options that each row of a `long` file lists, and the lines that hold them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decisionlang.data.table import Table
from decisionlang.graph.nodes import Variable
from decisionlang.graph.story import Factor, Feature, Long
from decisionlang.ops.types import NO_OPTION, Array, OptionSet

MOST_LABELS_AS_COLUMNS = 200


def runs_down(long: Long | None, subject: Feature | Factor) -> bool:
    """Whether each line of a row has a cell of its own for this feature or decision."""
    axes = subject.variable.axes if isinstance(subject, Feature) else subject.domain.axes
    return long is not None and long.options in axes


def on_a_line(long: Long | None, feature: Feature) -> Feature:
    """The feature as one line of the file holds it."""
    if long is None or not runs_down(long, feature):
        return feature
    variable, axis = feature.variable, feature.variable.axes.index(long.options)
    type = variable.type.over(variable.axes[:axis] + variable.axes[axis + 1 :])
    feature = replace(feature, variable=Variable(variable.name, variable.role, type, variable.span))
    if axis == np.ndim(feature.excepted):
        return replace(feature, many=None)
    return replace(feature, excepted=feature.excepted.all(axis=axis))


def slot_names(count: int) -> list[str]:
    return [f"#{number}" for number in range(1, count + 1)]


@dataclass(frozen=True, eq=False)
class Listing:
    """A declared set has a slot for each option. In any other, a row's labels fill the slots in order."""

    options: OptionSet
    lines: Table
    column: str
    """The one that names each line's option."""
    labels: tuple[str, ...]
    line_labels: Array
    """For each line, its position among the labels."""
    at: Array
    """[slots, rows]: the position among the lines, or -1 where the row has none."""

    def take(self, rows: Array | slice) -> Listing:
        return replace(self, at=self.at[:, rows])

    def over(self, options: OptionSet) -> Listing:
        return replace(self, options=options)

    @cached_property
    def present(self) -> Array:
        return self.at >= 0

    @cached_property
    def codes(self) -> Array:
        """[slots, rows]: the position among the labels, or -1."""
        return np.where(self.present, self.line_labels[self.at], -1)

    def name(self, slot: int, row: int) -> str:
        return self.labels[self.line_labels[self.at[slot, row]] if self.options.are_slots else slot]

    def first_lines(self, rows: Array) -> Array:
        return np.where(self.present[:, rows], self.at[:, rows], len(self.lines)).min(axis=0)

    def locate(self, variable: Variable, entry: int) -> tuple[int, int]:
        """An entry of a variable's table, as its slot and as an entry of what one line holds."""
        shape, axis = variable.type.shape, variable.axes.index(self.options)
        after = math.prod(shape[axis + 1 :])
        return entry // after % shape[axis], entry // (after * shape[axis]) * after + entry % after

    def in_input_order(self) -> tuple[Array, Array]:
        """The slot and the row of each line."""
        rows, slots = np.nonzero(self.present.T)
        order = np.argsort(self.at[slots, rows], kind="stable")
        return slots[order], rows[order]

    def of_slots(self, on_lines: Array) -> Array:
        """[slots, rows], with NaN where there is no line."""
        values = on_lines.take(self.at)
        values[~self.present] = np.nan
        return values

    def gathered(self, variable: Variable, entries: Iterable[Array]) -> Array:
        """A variable's table, from the value on every line of each entry of its other sets."""
        table = np.empty((*variable.type.shape, self.at.shape[1]))
        by_entry = np.moveaxis(table, variable.axes.index(self.options), -2)
        for index, entry in zip(np.ndindex(by_entry.shape[:-2]), entries, strict=True):
            by_entry[index] = self.of_slots(entry)
        return table

    def labels_of(self, slots: Array) -> Array:
        """For a slot on each row, its position among the labels. Anything below 0 stays as it is."""
        if not self.options.are_slots:
            return slots
        return np.where(slots < 0, slots, self.codes[np.maximum(slots, 0), np.arange(len(slots))])

    def slots_of(self, codes: Array) -> Array:
        """The slot in which each row lists these labels. A blank stays blank."""
        slots = np.where(np.isnan(codes), np.nan, NO_OPTION)
        for slot, (own, present) in enumerate(zip(self.codes, self.present, strict=True)):
            slots[(codes == own) & present] = slot
        return slots

    @cached_property
    def shown(self) -> OptionSet:
        """The set that output has a column for each option of: the labels, unless they are very many."""
        is_few = len(self.labels) <= max(MOST_LABELS_AS_COLUMNS, 2 * len(self.options))
        if self.options.are_slots and is_few:
            return OptionSet(self.options.name, self.labels, ((),) * len(self.labels))
        return self.options

    def spread(self, table: Array, axis: int, unlisted: Array) -> Array:
        """A table over the slots along `axis`, and the rows last, as one over `shown`."""
        by_slot = np.moveaxis(table, axis, -2)
        result = np.empty((*by_slot.shape[:-2], len(self.shown), table.shape[-1]))
        np.moveaxis(result, -2, axis)[...] = unlisted
        slots, rows = np.nonzero(self.present)
        places = slots if self.shown is self.options else self.codes[slots, rows]
        result[..., places, rows] = by_slot[..., slots, rows]
        return np.moveaxis(result, -2, axis)
