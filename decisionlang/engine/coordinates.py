"""The unconstrained coordinates that samplers and optimisers move in, and the prior over them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decisionlang.data.weights import Values, unbalanced
from decisionlang.graph.story import Story, Weight
from decisionlang.ops.library import NUMPY, Library
from decisionlang.ops.priors import log_gamma
from decisionlang.ops.types import Array

_EDGE = 1e-9


class Constrained(NamedTuple):
    weights: Values
    log_prior: Array
    log_jacobian: Array


def _log_sigmoids(xp: Library, x: Array) -> tuple[Array, Array]:
    """Of x and of -x."""
    soft = xp.logaddexp(x, 0.0)
    return x - soft, -soft


def _logit(p: Array) -> Array:
    p = np.clip(p, _EDGE, 1 - _EDGE)
    return np.log(p) - np.log1p(-p)


class _Interval:
    """Entries of one weight whose ranges are bounded on the same sides."""

    def __init__(self, weight: Weight, entries: Array) -> None:
        self.entries, self.size, self.prior = entries, len(entries), weight.prior
        self.parameters = [each.reshape(-1, 1)[entries] for each in weight.parameters]
        self.low, self.high = (each.reshape(-1, 1)[entries] for each in weight.bounds)
        if self.prior.log_scale:
            self.low, self.high = np.log(self.low), np.log(self.high)
        self.sides = bool(np.isfinite(self.low[0, 0])), bool(np.isfinite(self.high[0, 0]))
        self.constant = -np.broadcast_to(self.prior.log_normaliser(*self.parameters), self.low.shape).sum()
        self.centre = np.broadcast_to(self.prior.centre(*self.parameters), self.low.shape)[:, 0]

    def constrain(self, xp: Library, x: Array) -> tuple[Array, Array, Array]:
        log_distances: tuple[Array, ...] = (x,)
        if all(self.sides):
            up, down = log_distances = _log_sigmoids(xp, x)
            value = self.low + (self.high - self.low) * xp.exp(up)
            stretch = np.log(self.high - self.low) + up + down
        elif any(self.sides):
            value, stretch = self.low + xp.exp(x) if self.sides[0] else self.high - xp.exp(x), x
        else:
            value, stretch = x, np.zeros((1, 1))
        if self.prior.log_scale:
            return xp.exp(value), self.constant - xp.sum(value, (0,)), xp.sum(stretch + value, (0,))
        kernel = self.prior.log_kernel(xp, value, *self.parameters)
        for power, log_distance in zip(self.prior.powers(*self.parameters), log_distances, strict=False):
            kernel = kernel + power * log_distance
        return value, self.constant + xp.sum(kernel, (0,)), xp.sum(stretch, (0,))

    def unconstrain(self, table: Array) -> Array:
        value = np.where(np.isnan(table[self.entries]), self.centre, table[self.entries])
        value = np.log(np.maximum(value, np.finfo(float).tiny)) if self.prior.log_scale else value
        low, high = self.low[:, 0], self.high[:, 0]
        if all(self.sides):
            return _logit((value - low) / (high - low))
        return (
            np.log(np.maximum(value - low if self.sides[0] else high - value, _EDGE))
            if any(self.sides)
            else value
        )


class _Shares:
    """Rows of a Dirichlet weight with the same number of free entries. Each takes a part of what is left."""

    sides = (True, True)

    def __init__(self, weight: Weight, entries: Array, room: Array) -> None:
        self.entries, self.shape = entries.ravel(), entries.shape
        self.size = entries.size - len(entries)
        self.room, self.concentration = room[:, None, None], weight.parameters[0].ravel()[entries][..., None]
        alphas = self.concentration
        self.constant = float(log_gamma(alphas.sum(axis=1)).sum() - log_gamma(alphas).sum())

    def constrain(self, xp: Library, x: Array) -> tuple[Array, Array, Array]:
        rows, count = self.shape
        taken, left = _log_sigmoids(xp, x.reshape(rows, count - 1, x.shape[-1]))
        whole = xp.zeros((rows, 1, x.shape[-1]))
        before = xp.running_sum(xp.concatenate([whole, left], axis=1))
        log_shares = before + xp.concatenate([taken, whole], axis=1)
        log_prior = self.constant + ((self.concentration - 1) * log_shares).sum(axis=(0, 1))
        return (
            (self.room * xp.exp(log_shares)).reshape(rows * count, -1),
            log_prior,
            log_shares.sum(axis=(0, 1)),
        )

    def unconstrain(self, table: Array) -> Array:
        given = table[self.entries].reshape(self.shape)
        shares = np.where(
            np.isnan(given).all(axis=1, keepdims=True), self.concentration[..., 0], np.nan_to_num(given)
        )
        shares = np.maximum(shares, _EDGE)
        return _logit(shares / np.cumsum(shares[:, ::-1], axis=1)[:, ::-1])[:, :-1].ravel()


@dataclass(frozen=True)
class _Slot:
    weight: Weight
    pinned: Array
    """Flattened; NaN where the entry is free."""
    pieces: list[_Interval | _Shares]


def _pieces(weight: Weight, pinned: Array) -> list[_Interval | _Shares]:
    free = np.isnan(pinned)
    if not weight.is_simplex:
        sides = sum(np.isfinite(bound).ravel() * bit for bit, bound in enumerate(weight.bounds, 1))
        return [
            _Interval(weight, np.flatnonzero(free & (sides == each)))
            for each in np.unique(np.asarray(sides)[free])
        ]
    free = free.reshape(-1, weight.variable.type.shape[-1])
    counts, room = free.sum(axis=1), 1 - np.nansum(pinned.reshape(free.shape), axis=1)
    if (wrong := (room < -_EDGE) | ((counts == 0) & (room > 1e-6))).any():
        raise unbalanced(weight, 1 - room[wrong][0])
    return [
        _Shares(
            weight,
            np.flatnonzero(free & (counts == n)[:, None]).reshape(-1, n),
            np.maximum(room[counts == n], 0),
        )
        for n in np.unique(counts[counts > 0])
    ]


class Coordinates:
    @np.errstate(all="ignore")
    def __init__(self, story: Story, pins: Values) -> None:
        self._slots = []
        for weight in story.weights:
            pinned = np.where(weight.excepted, 0.0, pins[weight.variable][..., 0]).ravel()
            self._slots.append(_Slot(weight, pinned, _pieces(weight, pinned)))
        pieces = [(slot.weight, piece) for slot in self._slots for piece in slot.pieces]
        self.owners = [weight for weight, piece in pieces for _ in range(piece.size)]
        """The weight of each coordinate."""
        self.bounded_sides = np.array(
            [sum(piece.sides) for _, piece in pieces for _ in range(piece.size)], int
        )
        self.dimension = len(self.owners)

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
        weights: Values = {}
        start, draws = 0, position.shape[-1]
        log_prior = log_jacobian = np.zeros(1)
        for slot in self._slots:
            held = np.flatnonzero(~np.isnan(slot.pinned))
            parts = [np.repeat(slot.pinned[held, None], draws, axis=1)] if len(held) else []
            for piece in slot.pieces:
                value, prior, jacobian = piece.constrain(xp, position[start : start + piece.size])
                parts.append(value)
                start, log_prior, log_jacobian = (
                    start + piece.size,
                    log_prior + prior,
                    log_jacobian + jacobian,
                )
            order = np.argsort(np.concatenate([held, *(piece.entries for piece in slot.pieces)]))
            table = parts[0] if len(parts) == 1 else xp.concatenate(parts)[order]
            weights[slot.weight.variable] = table.reshape(*slot.weight.excepted.shape, draws)
        return Constrained(weights, log_prior, log_jacobian)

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
        return np.concatenate([np.zeros(0), *parts])

    def scattered(self, centre: Array, count: int, rng: np.random.Generator) -> Array:
        """[count, dimension]: starts around `centre`, no wider than the prior."""
        spread = [
            min(1.0, float(np.min(weight.parameters[-3])))
            if weight.prior.keywords and not sides
            else 1.0 + sides / 4
            for weight, sides in zip(self.owners, self.bounded_sides, strict=True)
        ]
        return centre + rng.standard_normal((count, self.dimension)) * spread
