"""The likelihood of a player who is left out, with their own weights integrated over the population.

This is importance sampling. The proposal is a Student t, fitted to each player's posterior draws, that
follows the population as far as that player's values are shrunk towards it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from decisionlang.data import population
from decisionlang.data.weights import Values, draw_count
from decisionlang.engine.staging import one_draw
from decisionlang.errors import UsageError
from decisionlang.graph.story import Weight
from decisionlang.ops.types import Array
from decisionlang.workflows.reopening import Reopened

NODES = 8
"""How many values of each player's weights are tried for each draw of the shared ones."""
_FREEDOM = 10
_FEWEST_OTHERS = 4
_TINY = np.finfo(float).tiny


class _Range:
    """One `per` weight's free entries, to and from the whole real line, as [entries, labels, draws]."""

    def __init__(self, weight: Weight, fixed: Array) -> None:
        if (fixed != fixed[..., :1]).any() or (weight.is_simplex and (fixed != weight.excepted).any()):
            message = f"part of `{weight.name}` is pinned, so a player who is left out has no population"
            raise UsageError.of(message, hint="compare with `--unit row`")
        self.weight, self._fixed = replace(weight, excepted=fixed), fixed[..., :1, None]
        self._free = ~fixed[..., 0]
        if weight.is_simplex:
            # The last share of each row is what the others leave, and they are measured against it.
            self._last = self._free & (np.cumsum(self._free[..., ::-1], axis=-1)[..., ::-1] == 1)
            self._free = self._free & ~self._last
        self._low, self._high = (each[self._free][..., :1, None] for each in weight.bounds)
        self.size = int(self._free.sum())

    def opened(self, table: Array) -> Array:
        if self.weight.is_simplex:
            logs = np.log(np.maximum(table, _TINY))
            return (logs - (logs * self._last[..., None, None]).sum(axis=-3, keepdims=True))[self._free]
        above, below = self._log_distances(table[self._free])
        return np.where(np.isinf(self._low) & np.isinf(self._high), table[self._free], above - below)

    def closed(self, line: Array, before: Array) -> tuple[Array, Array]:
        """The table, and the log Jacobian for each label. Fixed entries stay as they were `before`."""
        table = np.repeat(before, line.shape[-1], axis=-1)
        if self.weight.is_simplex:
            table[...] = np.where(self._fixed, -np.inf, 0.0)
            table[self._free] = line
            logs = special.log_softmax(table, axis=-3)
            return np.exp(logs), logs[self._free | self._last].sum(axis=0)
        low, high = self._low, self._high
        sides = [np.isfinite(low) & np.isfinite(high), np.isfinite(low), np.isfinite(high)]
        if not np.any(sides):
            table[self._free] = line
            return table, np.zeros(line.shape[1:])
        ends = [low + (high - low) * special.expit(line), low + np.exp(line), high - np.exp(-line)]
        table[self._free] = np.select(sides, ends, line)
        stretch = sum(self._log_distances(table[self._free])) - np.where(sides[0], np.log(high - low), 0.0)
        return table, stretch.sum(axis=0)

    def _log_distances(self, values: Array) -> list[Array]:
        return [
            np.where(np.isfinite(bound), np.log(np.maximum(abs(values - bound), _TINY)), 0.0)
            for bound in (self._low, self._high)
        ]


class _Proposal:
    """For all the weights that are `per` one key. `owners` is each label's unit, or -1."""

    def __init__(self, ranges: Sequence[_Range], owners: Array, draws: Values) -> None:
        self.ranges, self.owners = ranges, owners
        self._kin = np.unique(owners, return_inverse=True)[1]
        self._members = sparse.csr_array((np.ones(len(owners)), (self._kin, np.arange(len(owners)))))
        self._others = (len(owners) - np.bincount(self._kin))[self._kin][:, None]
        line = self._opened(draws)
        middle, width = self._crowd(line)
        shrinkage = line.var(axis=-1, keepdims=True) / (width**2).mean(axis=-1, keepdims=True)
        self._pull = np.where(self._others < _FEWEST_OTHERS, 0.0, np.minimum(shrinkage, 1.0))
        standard = np.moveaxis((line - self._pull * middle) / width**self._pull, 0, 1)
        size, count = standard.shape[1:]
        self._centre = standard.mean(axis=-1, keepdims=True)
        moments = (standard - self._centre) @ (standard - self._centre).swapaxes(1, 2) / count
        self._root = np.linalg.cholesky(moments * (1 + np.eye(size) * size / count) + _TINY * np.eye(size))
        self._whitener = np.linalg.inv(self._root)
        self._log_constant = (
            special.gammaln((_FREEDOM + size) / 2)
            - special.gammaln(_FREEDOM / 2)
            - size / 2 * np.log(_FREEDOM * np.pi)
            - np.log(np.diagonal(self._root, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        )

    def _opened(self, values: Values) -> Array:
        return np.concatenate([each.opened(values[each.weight.variable]) for each in self.ranges])

    def _crowd(self, line: Array) -> tuple[Array, Array]:
        """The mean and spread of everyone outside each label's unit, which stand in for its population."""
        middle = line.mean(axis=1, keepdims=True)

        def among_others(values: Array) -> Array:
            own = np.stack([self._members @ each for each in values])
            return (own.sum(axis=1, keepdims=True) - own)[:, self._kin] / np.maximum(self._others, 1)

        shift = among_others(line - middle)
        return middle + shift, np.sqrt(np.maximum(among_others((line - middle) ** 2) - shift**2, _TINY))

    def propose(self, draw: Values, rng: np.random.Generator) -> tuple[Values, Array]:
        """Tables whose first node is the draw's own value, and their log density as [labels, nodes]."""
        own = self._opened(draw)
        middle, width = self._crowd(own)
        shift, scale = self._pull * middle, width**self._pull
        size, labels, _ = own.shape
        white = rng.standard_normal((labels, size, NODES))
        white /= np.sqrt(rng.chisquare(_FREEDOM, (labels, 1, NODES)) / _FREEDOM)
        white[..., :1] = self._whitener @ (np.moveaxis((own - shift) / scale, 0, 1) - self._centre)
        line = shift + scale * np.moveaxis(self._centre + self._root @ white, 1, 0)
        log_density = self._log_constant - (_FREEDOM + size) / 2 * np.log1p((white**2).sum(1) / _FREEDOM)
        log_density -= np.log(scale).sum(axis=0)
        tables: Values = {}
        parts = np.split(line, np.cumsum([each.size for each in self.ranges])[:-1])
        for each, part in zip(self.ranges, parts, strict=True):
            tables[each.weight.variable], stretch = each.closed(part, draw[each.weight.variable])
            log_density -= stretch
        return tables, log_density


def own_weights(piece: Reopened, units: Array) -> dict[tuple[Weight, ...], Array]:
    """The weights `per` each key whose every label lies within one unit, and the unit of each label."""
    dataset, found = piece.dataset, {}
    free = [each for each in dataset.story.weights if each.per and not piece.coordinates.fixed(each).all()]
    for key in dict.fromkeys(each.per for each in free if each.per and not each.per.axes):
        weights = tuple(each for each in free if each.per is key)
        labels = dataset.per_row(key)
        rows = np.flatnonzero((units >= 0) & ~np.isnan(labels))
        owners = np.full(weights[0].excepted.shape[-1], -1)
        owners[labels[rows].astype(int)] = units[rows]
        if (owners[labels[rows].astype(int)] == units[rows]).all():
            found[weights] = owners
    return found


class Integral:
    @np.errstate(all="ignore")
    def __init__(self, piece: Reopened, own: dict[tuple[Weight, ...], Array], draws: Values) -> None:
        """Each half of the `draws` gets proposals fitted to the other half, which cannot flatter it."""
        half = draw_count(draws) // 2
        self._halves = [
            [
                _Proposal(
                    [_Range(each, piece.coordinates.fixed(each)) for each in weights],
                    owners,
                    {variable: table[..., part] for variable, table in draws.items()},
                )
                for weights, owners in own.items()
            ]
            for part in (slice(half, None), slice(half))
        ]

    @np.errstate(all="ignore")
    def log_terms(
        self, likelihood: Callable[[Values], Array], units: Array, draws: Values, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Two estimates, each as [units, draws], of the sorted `units`' likelihood given the shared weights.

        The first is unbiased. The second counts the draw's own values among its nodes, which makes its
        reciprocal unbiased, and leaving a unit out divides by it.
        """
        count = draw_count(draws)
        forward, reverse = np.empty((2, len(units), count))
        places = [
            np.where(np.isin(each.owners, units), np.searchsorted(units, each.owners), len(units))
            for each in self._halves[0]
        ]
        for number in range(count):
            draw, proposals = one_draw(draws, number), self._halves[number >= count // 2]
            proposed = [each.propose(draw, rng) for each in proposals]
            for tables, _ in proposed:
                draw |= tables
            ratios = np.zeros((len(units) + 1, NODES))
            for proposal, (_, log_density), owners in zip(proposals, proposed, places, strict=True):
                prior = sum(population.log_density(each.weight, draw) for each in proposal.ranges)
                np.add.at(ratios, owners, prior - log_density)
            ratios = ratios[:-1].T + [likelihood(one_draw(draw, node)) for node in range(NODES)]
            # So far out that the arithmetic fails, a node has no weight.
            ratios[~np.isfinite(ratios)] = -np.inf
            fresh = np.logaddexp.reduce(ratios[1:])
            forward[:, number] = fresh - np.log(NODES - 1)
            reverse[:, number] = np.logaddexp(fresh, ratios[0]) - np.log(NODES)
        return forward, reverse
