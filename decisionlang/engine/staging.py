"""Splitting expressions into the part that reads only data, done once, and the part that reads weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from decisionlang.data.dataset import Dataset
from decisionlang.data.lanes import Lanes, lay_out
from decisionlang.data.merging import merge
from decisionlang.data.recurrence import Recurrence
from decisionlang.data.weights import Values
from decisionlang.engine.room import MOST_LANES, Room, learning_opens
from decisionlang.graph.evaluator import Evaluator, over_rows
from decisionlang.graph.nodes import Node, Variable
from decisionlang.graph.zeros import reads_weights
from decisionlang.ops.library import Library
from decisionlang.ops.types import Array


class Sites(NamedTuple):
    """The places at which an expression is evaluated, along the last axis."""

    inputs: list[Array]
    rows: Array | None = None
    """Each site's row, where the expression reads a memory that depends on weights."""

    def take(self, sites: Array) -> Sites:
        return Sites(
            [each[..., sites] for each in self.inputs], None if self.rows is None else self.rows[sites]
        )


class Staged:
    def __init__(self, outputs: Sequence[Node]) -> None:
        self._evaluator = Evaluator(outputs, lambda node: not reads_weights(node))
        self.data = [node for node in self._evaluator.inputs if not reads_weights(node)]
        self.memories = [
            node for node in self._evaluator.inputs if isinstance(node, Variable) and node.learned
        ]

    def distinct(self, inputs: Sequence[Array], rows: Array) -> tuple[Sites, Array, int]:
        """The distinct sites among these, the one that stands for each, and their number."""
        sites = Sites([over_rows(each, len(rows)) for each in inputs], rows if self.memories else None)
        merged = merge([*inputs, rows] if self.memories else inputs, len(rows))
        return sites.take(merged.examples), merged.kinds, len(merged.examples)

    def __call__(self, xp: Library, sites: Sites, known: Mapping[Node, Array]) -> list[Array]:
        """`known` holds the weights, and the memories that depend on them, on every row."""
        values = {**known, **dict(zip(self.data, sites.inputs, strict=True))}
        if sites.rows is not None:
            values |= {memory: known[memory][..., sites.rows] for memory in self.memories}
        return self._evaluator(values, xp)


class Learning:
    """The memories that depend on weights."""

    def __init__(self, dataset: Dataset, room: Room | None = None) -> None:
        self._rows = len(dataset)
        learned = {carry.variable: carry.source for carry in dataset.story.carries if carry.variable.learned}
        self._recurrence = Recurrence(learned)
        self._inputs = Staged(self._recurrence.inputs)
        self.arrays: tuple[Sites, Lanes] | None = None
        if learned:
            opens, inputs = learning_opens(dataset), dataset.evaluate(self._inputs.data)
            if room:
                inputs = [each if each.shape[-1] == 1 else room.padded(each) for each in inputs]
            self.arrays = Sites(inputs), room.laid_out(opens) if room else lay_out(opens, MOST_LANES)

    def add(self, xp: Library, weights: Values, arrays: tuple[Sites, Lanes] | None) -> Values:
        """The weights, together with each such memory on every row."""
        if arrays is None:
            return weights
        memories = self._recurrence.run(xp, self._inputs(xp, arrays[0], weights), arrays[1])
        return weights | dict(zip(self._recurrence.variables, memories, strict=True))

    def on_numpy(self) -> Callable[[Values], Values]:
        """`add` from NumPy to NumPy, for one draw at a time."""
        if self.arrays is None:
            return lambda weights: weights
        from decisionlang.engine.programs import on_weights

        memories = self._recurrence.variables
        run = on_weights(
            lambda xp, weights, arrays: [self.add(xp, weights, arrays)[m] for m in memories], [self.arrays]
        )
        return lambda weights: (
            weights
            | {
                memory: table[..., : self._rows]
                for memory, table in zip(memories, run(weights)[0], strict=True)
            }
        )


def one_draw(weights: Values, draw: int) -> Values:
    return {variable: table[..., draw % table.shape[-1], None] for variable, table in weights.items()}
