"""Checked arrays in story order, which remember the lines that they came from."""

from __future__ import annotations

import gc
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from decisionlang.data.listing import Listing
from decisionlang.data.portable import portable
from decisionlang.data.table import Table
from decisionlang.errors import Diagnostic
from decisionlang.graph.evaluator import Evaluator, at_rows, over_rows
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.nodes import Node, Variable
from decisionlang.graph.story import Factor, Story
from decisionlang.ops.types import Array


@dataclass(frozen=True, eq=False)
class Dataset:
    story: Story
    table: Table
    order: Array
    """Each row's position in the input."""
    values: dict[Node, Array]
    """Every variable that the data settles; the states are there too, as NaN."""
    counted: Array
    """The rows that count towards the likelihood and the scores."""
    columns: dict[Variable, list[str | None]]
    """The column of each entry of a feature, and of each decision's cell."""
    keys: list[str] = field(default_factory=list)
    """The columns of `group` and `order`, and the one that joins the lines of a `long` row."""
    named: dict[str, str] = field(default_factory=dict)
    """The other columns that the caller asked for, by the name that it used."""
    messages: list[Diagnostic] = field(default_factory=list)
    whole: Dataset | None = None
    """Given where this is one of the `slices` of a dataset."""
    is_cut_short: bool = False
    """Its last sequence goes on in the next slice."""
    row_weights: Array | None = None
    is_survey: bool = False
    """The row weights are sampling weights that average 1, and not counts of copies."""
    listing: Listing | None = None
    """Given for a `long` file. `table` then has one line of each row, and only the plain columns."""

    def __len__(self) -> int:
        return len(self.order)

    @cached_property
    def graph(self) -> FactorGraph:
        return FactorGraph(self.story)

    @property
    def multiplicity(self) -> Array:
        """How many times each row counts."""
        return self.counted * (1.0 if self.row_weights is None else self.row_weights)

    def evaluate(self, nodes: Sequence[Node]) -> list[Array]:
        return Evaluator(nodes)(self.values)

    def per_row(self, node: Node) -> Array:
        return over_rows(self.evaluate([node])[0], len(self))

    def taken(self, decision: Factor) -> Array:
        """The rows on which a decision was seen to be made."""
        cell = self.values[decision.cell].reshape(-1, len(self))
        return (cell >= 0).all(axis=0) & (self.per_row(decision.when) != 0)

    @cached_property
    def unobserved(self) -> list[Variable]:
        if self.whole is not None:
            return self.whole.unobserved
        variables = (variable for decision in self.story.decisions for variable in decision.variables)
        return [variable for variable in variables if np.isnan(self.values[variable]).any()]

    def opens(self, level: int | None) -> Array:
        """Where the groups of a level begin; without a level, each row is its own."""
        return np.ones(len(self), bool) if level is None else self.values[self.story.opens[level]] == 1

    def take(self, rows: Array | slice) -> Dataset:
        """Whole sequences only. A slice copies nothing."""
        return replace(
            self,
            table=self.table.take(rows),
            order=self.order[rows],
            values={variable: at_rows(value, rows) for variable, value in self.values.items()},
            counted=self.counted[rows],
            row_weights=None if self.row_weights is None else self.row_weights[rows],
            listing=self.listing and self.listing.take(rows),
        )

    def source(self) -> Table:
        """The lines and columns that were read, in input order. Loading it, or any part, gives the same."""
        if not self.listing:
            return portable(self.table.take(np.argsort(self.order)))
        slots, rows = self.listing.in_input_order()
        lines = self.listing.lines.take(self.listing.at[slots, rows])
        return portable(replace(lines, frame=lines.frame.with_columns(self.table.frame[rows])))

    def parts(self, most_rows: int) -> Iterator[Dataset]:
        """Runs of whole sequences, so that large data is worked through in bounded memory."""
        if len(self) <= most_rows:
            yield self
            return
        heads = np.append(np.flatnonzero(self.opens(self.story.outermost_carried)), len(self))
        targets = np.linspace(0, len(self), -(-len(self) // most_rows) + 1)
        cuts = np.unique(heads[np.searchsorted(heads, targets)])
        for start, end in itertools.pairwise(cuts):
            yield from self._piece(start, end)

    def slices(self, most_rows: int) -> Iterator[Dataset]:
        """Like `parts`, but a very long sequence is cut too, for a filter that hands its belief over."""
        for part in self.parts(most_rows):
            if len(part) <= 2 * most_rows or any(carry.variable.learned for carry in self.story.carries):
                yield part
                continue
            for start in range(0, len(part), most_rows):
                end = min(start + most_rows, len(part))
                yield from part._piece(start, end, whole=part, is_cut_short=end < len(part))

    def _piece(self, start: int, end: int, **changes: Any) -> Iterator[Dataset]:
        yield replace(self.take(slice(start, end)), **changes)
        # Compiled programs refer back to what made them, so a piece's arrays are not freed by counting.
        gc.collect()

    def places(self, rows: Array) -> str:
        """The first of these rows, its sequence, and how many more there are."""
        group = self.keys[: len(self.story.group or ())] if self.story.carries else []
        first = self.table.first(rows)
        sequence = ", ".join(f"{column.strip()} {self.table.cell(first, column)}" for column in group)
        return f"{sequence}: {self.table.places(rows)}" if sequence else self.table.places(rows)
