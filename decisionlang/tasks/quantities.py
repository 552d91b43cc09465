"""The numbers that a fit reports, as functions of the position."""

from __future__ import annotations

from typing import Any

import numpy as np

from decisionlang.analysis.linear import only_weights
from decisionlang.engine.coordinates import Coordinates
from decisionlang.graph.conversions import as_number, is_numeric
from decisionlang.graph.evaluator import Evaluator, over_rows
from decisionlang.graph.labels import per_label
from decisionlang.graph.nodes import Node, indicators
from decisionlang.graph.story import Story
from decisionlang.ops.tables import entry_names
from decisionlang.ops.types import Array
from decisionlang.results.quantity import Quantity


class Reported:
    """Each weight, and each report that reads only weights, entry by entry."""

    def __init__(self, story: Story, coordinates: Coordinates) -> None:
        self.coordinates = coordinates
        self._items: list[tuple[str, Any, Node]] = [
            (each.name, each.kind, each.variable) for each in story.weights
        ]
        self._per = {each.name: each.per.name for each in story.weights if each.per}
        for mark in story.reports:
            node = as_number(mark.node) if is_numeric(mark.node) else indicators(mark.node)
            if only_weights(node):
                self._items.append((mark.name, "report", node))
            elif found := per_label(story, node):
                self._per[mark.name] = found[0].name
                self._items.append((mark.name, "report", found[1]))
        self._evaluator = Evaluator([node for _, _, node in self._items])
        self.names = [entry for name, _, node in self._items for entry in entry_names(name, node.axes)]
        self.weight_count = sum(weight.excepted.size for weight in story.weights)
        self.owners = [node for _, _, node in self._items for _ in range(node.type.size)]
        self.fixed = np.zeros(len(self.names), bool)
        self.bounds = np.full((2, len(self.names)), [[-np.inf], [np.inf]])
        if story.weights:
            self.fixed[: self.weight_count] = np.concatenate(
                [coordinates.fixed(each).ravel() for each in story.weights]
            )
            self.bounds[:, : self.weight_count] = np.hstack(
                [np.reshape(each.bounds, (2, -1)) for each in story.weights]
            )

    def values(self, positions: Array) -> Array:
        """[entries, draws], from [dimension, draws]."""
        draws = positions.shape[-1]
        tables = self._evaluator(self.coordinates.weights(positions))
        return np.concatenate(
            [np.zeros((0, draws)), *(over_rows(each, draws).reshape(-1, draws) for each in tables)]
        )

    def at(self, position: Array) -> Array:
        return self.values(position[:, None])[:, 0]

    def quantities(self, positions: Array, **errors: Array) -> list[Quantity]:
        """From [chains, draws, dimension]; `errors` has more fields of `Quantity`, for every entry."""
        chains, draws, dimension = positions.shape
        values = self.values(positions.reshape(chains * draws, dimension).T).T.reshape(
            chains, draws, len(self.names)
        )
        fields = {"values": values, "fixed": self.fixed, "unidentified": np.zeros_like(self.fixed)}
        fields |= {"bounds": self.bounds, **errors}
        return [
            Quantity(
                name,
                kind,
                tuple((axis.name, axis.options) for axis in node.axes),
                per=self._per.get(name),
                **dict(zip(fields, tables, strict=True)),
            )
            for (name, kind, node), *tables in zip(
                self._items, *map(self.split, fields.values()), strict=True
            )
        ]

    def split(self, entries: Array) -> list[Array]:
        """From [..., entries] to a table [..., *axes] for each quantity."""
        types = [node.type for _, _, node in self._items]
        parts = np.split(entries, np.cumsum([each.size for each in types], dtype=int), axis=-1)
        return [part.reshape(part.shape[:-1] + each.shape) for part, each in zip(parts, types, strict=False)]
