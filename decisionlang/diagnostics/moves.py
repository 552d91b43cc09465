"""The few directions in which the checks move the weights, however many players there are."""

from __future__ import annotations

import copy

import numpy as np

from decisionlang.analysis.identifiability.combinations import own_names
from decisionlang.engine.coordinates import Coordinates
from decisionlang.graph.story import Weight
from decisionlang.ops.types import Array

_MEMBERS_PER_MOVE = 3


class Layout:
    """For each coordinate: its family, which all the labels of one entry share, and its label or -1."""

    def __init__(self, coordinates: Coordinates) -> None:
        self.families, self.labels = np.zeros((2, coordinates.dimension), int)
        self.entries = np.zeros(coordinates.dimension, int)
        """Its place in its weight's flattened table; for shares, the one that it takes a part for."""
        self.names: list[str] = []
        self.weights: list[Weight] = []
        for piece, span in coordinates.spans.items():
            weight, entries = piece.weight, piece.entries
            if weight.is_simplex:
                entries = entries.reshape(piece.shape)[:, :-1].ravel()  # type: ignore[union-attr]
            own, labels = np.divmod(entries, weight.excepted.shape[-1] if weight.per else 1)
            distinct, families = np.unique(own, return_inverse=True)
            self.families[span], self.labels[span] = families + len(self.names), labels if weight.per else -1
            self.entries[span] = entries
            self.names += np.array(own_names(weight), object)[distinct].tolist()
            self.weights += [weight] * len(distinct)

    @property
    def members(self) -> Array:
        """[dimension, families]"""
        return (self.families[:, None] == np.arange(len(self.names))).astype(float)


class Moves:
    """Each shared coordinate by itself; and each entry of a `per` weight, shifted and stretched for all.

    Unless priors are ignored, a population holds its members in place, so it counts as evidence too.
    """

    def __init__(self, coordinates: Coordinates, uses_priors: bool) -> None:
        self.layout = layout = Layout(coordinates)
        own = [each for each in dict.fromkeys(layout.weights) if each.per and uses_priors]
        self.populations = [each for each in own if each.excepted.shape[-1] > 1]
        held = {each.variable for each in own if each not in self.populations}
        held |= {
            read for each in own if each.variable in held for node in each.population for read in node.reads
        }
        members = layout.members
        shifts = [at for at, weight in enumerate(layout.weights) if weight.variable not in held]
        self._members, self.stretched = members[:, shifts], members[:, shifts].sum(axis=0) > 1
        self.shifts = len(shifts)
        """The shifts come first."""
        families = np.array([*shifts, *np.array(shifts, int)[self.stretched]], int)
        self.weights = [layout.weights[at] for at in families]
        self.names = [layout.names[at] for at in families]
        self.sides = coordinates.bounded_sides[members[:, families].argmax(axis=0)] if shifts else families
        self._shares = np.ones(coordinates.dimension)
        self._read = {each for weight in layout.weights for node in weight.population for each in node.reads}
        self._mixtures = self._mixed_members()

    def __len__(self) -> int:
        return len(self.weights)

    def at(self, position: Array) -> Array:
        """[dimension, moves], each with a largest entry of 1."""
        members = self._members[:, self.stretched]
        stretches = members * (position[:, None] - position @ members / members.sum(axis=0))
        widths = abs(stretches).max(axis=0, initial=0)
        moves = np.hstack([self._members, stretches / np.where(widths > 0, widths, 1.0)])
        return moves * self._shares[:, None]

    def uneven(self) -> Moves:
        """The same moves, of which each label takes a part of its own. Priors are ignored."""
        moves, labels = copy.copy(self), self.layout.labels
        parts = np.random.default_rng(0).uniform(0.2, 1.0, labels.max() + 1)
        moves._shares, moves.populations = np.where(labels < 0, 1.0, parts[labels]), []
        return moves

    def _mixed_members(self) -> list[tuple[Array, Array]]:
        """A few players are too few points to tell the many weights of their population apart."""
        fitted = [each for each in self.populations if each.population]
        count = sum(each in fitted or each.variable in self._read for each in self.weights)
        fewest = min((each.excepted.shape[-1] for each in fitted), default=1)
        families, rng = self.layout.families, np.random.default_rng(0)
        mixtures = []
        for _ in range(_MEMBERS_PER_MOVE * count // fewest):
            partners = np.empty(len(families), int)
            partners[np.argsort(families, kind="stable")] = np.lexsort((rng.random(len(families)), families))
            mixtures.append((partners, rng.random((len(families), 1))))
        return mixtures

    def with_more_members(self, positions: Array) -> Array:
        """[dimension, copies * points]. Values between two members shift and stretch as members do."""
        others = (positions + part * (positions[partners] - positions) for partners, part in self._mixtures)
        return np.hstack([positions, *others])

    def by_key(self) -> list[Array]:
        """The moves of the `per` weights that share a key, but for those that act through a population."""
        keys = [None if weight.variable in self._read else weight.per for weight in self.weights]
        return [np.flatnonzero([each is key for each in keys]) for key in dict.fromkeys(keys) if key]
