"""The unconstrained coordinates that samplers and optimisers move in, and the prior over them."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decisionlang.data import population
from decisionlang.data.weights import Values
from decisionlang.engine import transforms
from decisionlang.engine.transforms import Piece, reordered
from decisionlang.graph.nodes import Node
from decisionlang.graph.story import Story, Weight
from decisionlang.ops.library import NUMPY, Library
from decisionlang.ops.types import Array


class Constrained(NamedTuple):
    weights: Values
    log_prior: Array
    log_jacobian: Array


@dataclass(frozen=True)
class _Slot:
    weight: Weight
    pinned: Array
    """Flattened; NaN where the entry is free."""
    pieces: list[Piece]

    def table(self, xp: Library, values: list[Array], draws: int) -> Array:
        """The weight, from the values of its pieces."""
        held = np.flatnonzero(~np.isnan(self.pinned))
        parts = [np.repeat(self.pinned[held, None], draws, axis=1), *values] if len(held) else values
        order = np.argsort(np.concatenate([held, *(piece.entries for piece in self.pieces)]))
        table = parts[0] if len(parts) == 1 else reordered(xp, xp.concatenate(parts), order)
        return table.reshape(*self.weight.excepted.shape, draws)


class Coordinates:
    @np.errstate(all="ignore")
    def __init__(self, story: Story, pins: Values) -> None:
        self._slots = []
        for weight in story.weights:
            pinned = np.where(weight.excepted, 0.0, pins[weight.variable][..., 0]).ravel()
            self._slots.append(_Slot(weight, pinned, transforms.pieces(weight, pinned)))
        pieces = [(slot.weight, piece) for slot in self._slots for piece in slot.pieces]
        self.owners = [weight for weight, piece in pieces for _ in range(piece.size)]
        """The weight of each coordinate."""
        self.bounded_sides = np.array(
            [sum(piece.sides) for _, piece in pieces for _ in range(piece.size)], int
        )
        self.dimension = len(self.owners)
        ends = np.cumsum([piece.size for _, piece in pieces], dtype=int).tolist()
        self.spans = {
            piece: slice(end - piece.size, end) for (_, piece), end in zip(pieces, ends, strict=True)
        }
        """The coordinates of each piece."""
        self._origin: Array | None = None
        self._unit = np.ones(self.dimension)

    def in_units(self, origin: Array, unit: Array) -> Coordinates:
        """The same, counted from `origin` in steps of `unit`, so that 1 is a moderate move in any data."""
        other = copy.copy(self)
        other._origin, other._unit = origin, unit
        return other

    def _plain(self, position: Array) -> Array:
        return position if self._origin is None else self._origin[:, None] + self._unit[:, None] * position

    def fixed(self, weight: Weight) -> Array:
        """The entries that no coordinate moves."""
        slot = next(slot for slot in self._slots if slot.weight is weight)
        fixed = np.ones(len(slot.pinned), bool)
        for piece in slot.pieces:
            fixed[piece.entries] = piece.size == 0
        return fixed.reshape(weight.excepted.shape)

    @np.errstate(all="ignore")
    def constrain(self, position: Array, xp: Library = NUMPY) -> Constrained:
        """`position` is [dimension, draws]."""
        position = self._plain(position)
        weights: Values = {}
        log_prior = log_jacobian = np.zeros(1)
        for slot in self._slots:
            fitted = population.parameters(slot.weight, weights, xp) if slot.weight.population else None
            values = []
            for piece in slot.pieces:
                value, prior, jacobian = piece.constrain(xp, position[self.spans[piece]], fitted)
                values.append(value)
                log_prior, log_jacobian = log_prior + prior, log_jacobian + jacobian
            weights[slot.weight.variable] = slot.table(xp, values, position.shape[-1])
        return Constrained(weights, log_prior, log_jacobian)

    @np.errstate(all="ignore")
    def weights(self, position: Array) -> Values:
        """As `constrain` gives them, without the cost of their density."""
        position = self._plain(position)
        parts = {piece: position[span] for piece, span in self.spans.items()}
        return self.of_pieces(
            NUMPY, parts, position.shape[-1], [slot.weight.variable for slot in self._slots]
        )

    def of_pieces(
        self, xp: Library, parts: Mapping[Piece, Array], draws: int, wanted: Collection[Node]
    ) -> Values:
        """The wanted weights, from the coordinates of their pieces."""
        return {
            slot.weight.variable: slot.table(
                xp, [piece.value(xp, parts[piece]) for piece in slot.pieces], draws
            )
            for slot in self._slots
            if slot.weight.variable in wanted
        }

    @np.errstate(all="ignore")
    def unconstrain(self, weights: Values | None = None) -> Array:
        """Whatever is not given starts from the middle of its prior."""
        parts = [
            piece.unconstrain(
                weights[slot.weight.variable].ravel() if weights else np.full(len(slot.pinned), np.nan)
            )
            for slot in self._slots
            for piece in slot.pieces
        ]
        position = np.concatenate([np.zeros(0), *parts])
        return position if self._origin is None else (position - self._origin) / self._unit

    def scattered(self, centre: Array, count: int, rng: np.random.Generator) -> Array:
        """[count, dimension]: positions around `centre`, no wider than the prior."""
        spread = np.ones(self.dimension)
        for piece, span in self.spans.items():
            weight, sides = piece.weight, sum(piece.sides)
            is_bell = weight.prior.keywords and not sides
            spread[span] = (
                np.minimum(1.0, np.min(weight.parameters[-3]) / self._unit[span])
                if is_bell
                else 1.0 + sides / 4
            )
        return centre + rng.standard_normal((count, self.dimension)) * spread
