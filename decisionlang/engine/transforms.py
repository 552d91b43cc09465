"""From unbounded coordinates to the entries of one weight, with their prior and the Jacobian."""

from __future__ import annotations

import numpy as np

from decisionlang.data.weights import unbalanced
from decisionlang.errors import UsageError
from decisionlang.graph.story import Weight
from decisionlang.ops.library import NUMPY, Library
from decisionlang.ops.priors import sketch_beta
from decisionlang.ops.types import Array

_EDGE = 1e-9
_MOST_RUNS = 16


def _log_sigmoids(xp: Library, x: Array) -> tuple[Array, Array]:
    """Of x and of -x."""
    soft = xp.logaddexp(x, 0.0)
    return x - soft, -soft


def _logit(p: Array) -> Array:
    p = np.clip(p, _EDGE, 1 - _EDGE)
    return np.log(p) - np.log1p(-p)


def reordered(xp: Library, table: Array, order: Array) -> Array:
    """`table[order]`. A few long runs are sliced, which XLA does far faster than it gathers."""
    cuts = np.flatnonzero(np.diff(order) != 1) + 1
    if len(cuts) > min(_MOST_RUNS, len(order) // _MOST_RUNS):
        return table[order]
    runs = [table[run[0] : run[-1] + 1] for run in np.split(order, cuts)]
    return runs[0] if len(runs) == 1 else xp.concatenate(runs)


class _Piece:
    """Some entries of one weight. Where it has a fitted prior, `fitted` holds that prior's parameters."""

    size: int
    sides: tuple[bool, bool]

    def __init__(self, weight: Weight, entries: Array) -> None:
        self.weight, self.entries = weight, entries.ravel()
        labels = weight.excepted.shape[-1] if weight.per else 1
        is_whole = (
            len(self.entries) % labels == 0
            and (self.entries % labels == np.arange(len(self.entries)) % labels).all()
        )
        self.labels = labels if weight.per and is_whole else 0
        """Unless this is 0, the coordinates run through so many labels again and again."""

    def _own(self, xp: Library, table: Array) -> Array:
        """[entries, draws], from what lines up with the weight's table."""
        draws = np.shape(table)[-1] if np.ndim(table) else 1
        whole = xp.broadcast_to(table, (*self.weight.excepted.shape, draws))
        return reordered(xp, whole.reshape(-1, draws), self.entries)


class _Interval(_Piece):
    """Entries whose ranges are bounded on the same sides."""

    def __init__(self, weight: Weight, entries: Array) -> None:
        super().__init__(weight, entries)
        self.size, self.prior = len(entries), weight.prior
        self.parameters = [_once(each.reshape(-1, 1)[entries]) for each in weight.parameters]
        self.low, self.high = (_once(each.reshape(-1, 1)[entries]) for each in weight.bounds)
        if self.prior.log_scale:
            self.low, self.high = np.log(self.low), np.log(self.high)
        self.sides = bool(np.isfinite(self.low[0, 0])), bool(np.isfinite(self.high[0, 0]))
        self.constant = -np.broadcast_to(
            self.prior.log_normaliser(NUMPY, *self.parameters), (self.size, 1)
        ).sum()
        self.centre = np.broadcast_to(self.prior.centre(*self.parameters), (self.size, 1))[:, 0]

    def value(self, xp: Library, x: Array) -> Array:
        value = self._unlogged(xp, x)[0]
        return xp.exp(value) if self.prior.log_scale else value

    def _unlogged(self, xp: Library, x: Array) -> tuple[Array, Array, tuple[Array, ...]]:
        """The value (its log, on a log scale), the log Jacobian, and the log distance to each bound."""
        if all(self.sides):
            up, down = _log_sigmoids(xp, x)
            return (
                self.low + (self.high - self.low) * xp.exp(up),
                np.log(self.high - self.low) + up + down,
                (up, down),
            )
        if any(self.sides):
            return self.low + xp.exp(x) if self.sides[0] else self.high - xp.exp(x), x, (x,)
        return x, np.zeros((1, 1)), ()

    def constrain(self, xp: Library, x: Array, fitted: list[Array] | None) -> tuple[Array, Array, Array]:
        value, stretch, log_distances = self._unlogged(xp, x)
        if self.prior.log_scale:
            return xp.exp(value), self.constant - xp.sum(value, (0,)), xp.sum(stretch + value, (0,))
        parameters, constant = self.parameters, self.constant
        if fitted is not None:
            parameters = [self._own(xp, each) for each in fitted]
            constant = -xp.sum(self._own(xp, self.prior.log_normaliser(xp, *fitted)), (0,))
        kernel = self.prior.log_kernel(xp, value, *parameters)
        for power, log_distance in zip(self.prior.powers(*parameters), log_distances, strict=False):
            kernel = kernel + power * log_distance
        return value, constant + xp.sum(kernel, (0,)), xp.sum(stretch, (0,))

    def sketch(self, xp: Library, parameters: list[Array]) -> list[Array]:
        """Each coordinate's rough mean and sd under the prior."""
        return [self._own(xp, each) for each in self.prior.sketch(xp, *parameters)]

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


class _Shares(_Piece):
    """Rows of a Dirichlet weight with the same number of free entries. Each takes a part of what is left."""

    sides = (True, True)

    def __init__(self, weight: Weight, entries: Array, room: Array) -> None:
        """`entries` is [rows, shares, labels]."""
        super().__init__(weight, entries)
        self.shape, self.size, self.room = entries.shape, entries[:, 1:].size, room[:, None, None, None]
        self.concentration = weight.parameters[0].ravel()[entries[..., :1], None]
        self.constant = float(_log_dirichlet_constant(NUMPY, self.concentration).sum()) * entries.shape[-1]

    def _log_shares(self, xp: Library, x: Array) -> Array:
        rows, count, labels = self.shape
        taken, left = _log_sigmoids(xp, x.reshape(rows, count - 1, labels * x.shape[-1]))
        whole = xp.zeros((rows, 1, labels * x.shape[-1]))
        before = xp.running_sum(xp.concatenate([whole, left], axis=1))
        return (before + xp.concatenate([taken, whole], axis=1)).reshape(*self.shape, -1)

    def value(self, xp: Library, x: Array) -> Array:
        return (self.room * xp.exp(self._log_shares(xp, x))).reshape(len(self.entries), -1)

    def constrain(self, xp: Library, x: Array, fitted: list[Array] | None) -> tuple[Array, Array, Array]:
        log_shares, alphas, constant = self._log_shares(xp, x), self.concentration, self.constant
        if fitted is not None:
            alphas = self._own(xp, fitted[0]).reshape(*self.shape, -1)[:, :, : fitted[0].shape[-2]]
            constant = _log_dirichlet_constant(xp, alphas).sum(axis=(0, 1)) * (
                self.shape[-1] / alphas.shape[2]
            )
        return (
            (self.room * xp.exp(log_shares)).reshape(len(self.entries), -1),
            constant + ((alphas - 1) * log_shares).sum(axis=(0, 1, 2)),
            log_shares.sum(axis=(0, 1, 2)),
        )

    def sketch(self, xp: Library, parameters: list[Array]) -> list[Array]:
        alphas = self._own(xp, parameters[0]).reshape(*self.shape[:2], -1)
        later = xp.running_sum(alphas[:, :0:-1])[:, ::-1]
        return [each.reshape(self.size, -1) for each in sketch_beta(xp, alphas[:, :-1], later)]

    def unconstrain(self, table: Array) -> Array:
        given = table[self.entries].reshape(self.shape)
        shares = np.where(
            np.isnan(given).all(axis=1, keepdims=True), self.concentration[..., 0], np.nan_to_num(given)
        )
        shares = np.maximum(shares, _EDGE)
        return _logit(shares / np.cumsum(shares[:, ::-1], axis=1)[:, ::-1])[:, :-1].ravel()


def _log_dirichlet_constant(xp: Library, alphas: Array) -> Array:
    return xp.log_gamma(alphas.sum(axis=1)) - xp.log_gamma(alphas).sum(axis=1)


def _once(column: Array) -> Array:
    """Keeps a constant that thousands of entries share from being written into a program for each."""
    return column[:1] if (column == column[0]).all() else column


Piece = _Interval | _Shares


def pieces(weight: Weight, pinned: Array) -> list[Piece]:
    """`pinned` is the flattened table, with NaN where an entry is free."""
    free = np.isnan(pinned)
    labels = weight.excepted.shape[-1] if weight.per else 1
    by_label = np.nan_to_num(pinned, nan=np.inf).reshape(-1, labels)
    if (weight.population or weight.is_simplex) and (by_label != by_label[:, :1]).any():
        message = f"`{weight.name}` can be pinned for everyone alike, but not one by one"
        raise UsageError.of(message, weight.prior_span)
    if not weight.is_simplex:
        sides = sum(np.isfinite(bound).ravel() * bit for bit, bound in enumerate(weight.bounds, 1))
        return [
            _Interval(weight, np.flatnonzero(free & (sides == each)))
            for each in np.unique(np.asarray(sides)[free])
        ]
    shares = pinned[::labels].reshape(-1, weight.excepted.shape[weight.share_axis])
    free = np.isnan(shares)
    counts, room = free.sum(axis=1), 1 - np.nansum(shares, axis=1)
    if (wrong := (room < -_EDGE) | ((counts == 0) & (room > 1e-6))).any():
        raise unbalanced(weight, 1 - room[wrong][0])
    return [
        _Shares(
            weight,
            np.flatnonzero(free & (counts == n)[:, None]).reshape(-1, n, 1) * labels + np.arange(labels),
            np.maximum(room[counts == n], 0),
        )
        for n in np.unique(counts[counts > 0])
    ]
