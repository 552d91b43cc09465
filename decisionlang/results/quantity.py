"""One fitted weight, threshold or report, and the summary of each of its entries."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from decisionlang.diagnostics.summaries import HALF_WIDTH_IN_SDS, Statistics, measure


@dataclass(frozen=True, eq=False)
class Quantity:
    """`values` is [chains, draws, *axes], or [1, 1, *axes] for an optimum; the other arrays are [*axes].

    Each axis is a set's name and its options. `fixed` entries were held, not estimated. `bounds` is
    [2, *axes]: the range that each entry's prior allows.
    """

    name: str
    kind: Literal["weight", "threshold", "report"]
    axes: tuple[tuple[str, tuple[str, ...]], ...]
    values: np.ndarray
    fixed: np.ndarray
    unidentified: np.ndarray
    sd: np.ndarray | None = None
    robust_sd: np.ndarray | None = None
    bounds: np.ndarray | None = None
    per: str | None = None
    """The key or feature whose values make the last axis, where each has its own."""
    caveats: np.ndarray | None = None
    """[*axes] of text: for each entry a key of `CAVEATS`, or nothing."""
    steps: np.ndarray | None = None
    """[directions, *axes], for an optimum: independent moves of one standard error, as intervals take it."""
    margin: np.ndarray | None = None
    """For an optimum, half the width of the 94% interval. Without it, that follows from `sd`."""
    equivalents: np.ndarray | None = None
    """[pairs, 2, *axes]: values of the weights that the data cannot tell apart."""

    @cached_property
    def statistics(self) -> dict[tuple[int, ...], Statistics]:
        """What the draws of each entry say, by its index."""
        draws = np.moveaxis(self.values, (0, 1), (-2, -1)).reshape(-1, *self.values.shape[:2])
        return dict(zip(np.ndindex(self.values.shape[2:]), measure(draws), strict=True))

    def entries(self) -> list[Entry]:
        cells = itertools.product(*(options for _, options in self.axes))
        return [
            Entry(f"{self.name}[{','.join(cell)}]" if cell else self.name, self, index)
            for cell, index in zip(cells, np.ndindex(self.values.shape[2:]), strict=True)
        ]

    def by_player(self) -> Iterator[tuple[str, list[Entry]]]:
        """Each free entry of a `per` quantity, such as `taste[price]`, with every player's value of it."""
        for index, group in itertools.groupby(self.entries(), lambda entry: entry.index[:-1]):
            options = ",".join(axis[1][at] for axis, at in zip(self.axes, index, strict=False))
            if not self.fixed[index].all():
                yield f"{self.name}[{options}]" if options else self.name, list(group)

    def first_labels(self, count: int) -> Quantity:
        """Of a `per` quantity."""
        arrays: dict[str, Any] = {
            name: each[..., :count] for name, each in vars(self).items() if isinstance(each, np.ndarray)
        }
        *axes, (key, labels) = self.axes
        return replace(self, axes=(*axes, (key, labels[:count])), **arrays)

    def point(self) -> np.ndarray:
        """The optimum or the posterior median. Shares still add up to 1, which their medians need not."""
        median = np.asarray(np.median(self.values, axis=(0, 1)))
        if not self._holds_shares():
            return median
        free = np.where(self.fixed, 0, median).sum(-1, keepdims=True)
        room = 1 - np.where(self.fixed, median, 0).sum(-1, keepdims=True)
        return np.where(self.fixed, median, median * room / np.where(free > 0, free, 1))

    def _holds_shares(self) -> bool:
        if not self.axes or self.values.shape[:2] == (1, 1):
            return False
        return bool((self.values >= 0).all() and np.allclose(self.values.sum(-1), 1, rtol=0, atol=1e-9))

    def nested(self) -> Any:
        """The point estimate as a number, or as dictionaries nested by option."""
        return _nest(self.point(), [options for _, options in self.axes])


@dataclass(frozen=True, eq=False)
class Entry:
    """One number of a quantity, such as `asc[train]`."""

    name: str
    quantity: Quantity
    index: tuple[int, ...]

    @property
    def draws(self) -> np.ndarray:
        return np.moveaxis(self.quantity.values, (0, 1), (-2, -1))[self.index]

    @property
    def fixed(self) -> bool:
        return bool(self.quantity.fixed[self.index])

    @property
    def unidentified(self) -> bool:
        return bool(self.quantity.unidentified[self.index])

    @property
    def caveat(self) -> str | None:
        if self.quantity.caveats is None:
            return "unidentified" if self.unidentified else None
        return str(self.quantity.caveats[self.index]) or None

    @property
    def statistics(self) -> Statistics:
        return self.quantity.statistics[self.index]

    def posterior_row(self) -> dict[str, Any]:
        statistics = self.statistics
        return self._row(
            estimate=statistics.median,
            mean=statistics.mean,
            sd=statistics.sd,
            low=statistics.low,
            high=statistics.high,
            ess=statistics.bulk_ess,
            tail_ess=statistics.tail_ess,
            rhat=statistics.rhat,
        )

    def optimum_row(self, *, robust: bool) -> dict[str, Any]:
        estimate, sd = float(self.draws[0, 0]), self._error(self.quantity.sd)
        errors = {"sd": sd, "robust_sd": self._error(self.quantity.robust_sd)} if robust else {"sd": sd}
        margin = HALF_WIDTH_IN_SDS * sd if self.quantity.margin is None else self._error(self.quantity.margin)
        ends = estimate + np.array([-margin, margin])
        if self.quantity.bounds is not None:
            ends = ends.clip(*(bound[self.index] for bound in self.quantity.bounds))
        return self._row(estimate=estimate, **errors, low=float(ends[0]), high=float(ends[1]))

    def _error(self, errors: np.ndarray | None) -> float:
        return math.nan if errors is None else float(errors[self.index])

    def _row(self, **numbers: float) -> dict[str, Any]:
        shown = ("estimate", "mean") if self.fixed else numbers
        return {
            "name": self.name,
            "kind": self.quantity.kind,
            **{
                key: value if key in shown and not math.isnan(value) else None
                for key, value in numbers.items()
            },
            "fixed": self.fixed,
            "unidentified": self.unidentified,
            "caveat": self.caveat,
        }


def _nest(values: np.ndarray, axes: list[tuple[str, ...]]) -> Any:
    if not axes:
        return float(values)
    return {option: _nest(part, axes[1:]) for option, part in zip(axes[0], values, strict=True)}
