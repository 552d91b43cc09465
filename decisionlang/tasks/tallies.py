"""Adding up one decision's predictions over rows and draws."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from decisionlang.data.dataset import Dataset
from decisionlang.engine.answers import most_probable
from decisionlang.engine.forecasts import Chances
from decisionlang.graph.story import Factor
from decisionlang.ops.tables import entry_names
from decisionlang.ops.types import Array
from decisionlang.tasks.doubt import Doubt
from decisionlang.tasks.labelling import as_series

# Rows without an answer can move a share by no more than their own share.
_NEGLIGIBLE = 1e-3


class Tally:
    """One decision's expected counts: as predicted, then before any what-if, then their slopes."""

    def __init__(self, whole: Dataset, decision: Factor, doubt: Doubt, versions: int) -> None:
        self.decision, self.doubt, self.options = decision, doubt, decision.domain.axes[-1]
        self.labels = (
            whole.listing.labels if whole.listing and self.options.are_slots else self.options.options
        )
        self.counts = np.zeros((versions, doubt.count, len(self.labels)))
        self.totals = np.zeros((versions, doubt.count, 1))
        self._rows, self._withheld = whole.multiplicity.sum(), np.zeros(versions)

    def begin(self, part: Dataset, with_rows: bool) -> None:
        self.listing, self.times = part.listing if self.options.are_slots else None, part.multiplicity
        shape, precision = (len(self.options), len(part)), np.float32 if self.doubt.is_sampled else float
        self.answers = np.empty((self.doubt.count * with_rows, *shape), precision)
        self.sums = Chances(np.zeros(shape), np.zeros(len(part)))
        self._gaps = np.zeros((len(self.counts), len(part)), bool)

    def withhold(self, rows: Array) -> None:
        """Takes back what was added for these [versions, rows]."""
        self._withheld += (rows & ~self._gaps) @ self.times
        self._gaps |= rows
        self.sums.options[:, rows[0]] = self.answers[..., rows[0]] = np.nan
        self.counts[self._withheld > _NEGLIGIBLE * self._rows] = np.nan

    @np.errstate(invalid="ignore")
    def add(self, draw: int, versions: list[Chances]) -> None:
        for at, (options, happens) in enumerate(versions):
            self.totals[at, draw] += np.einsum("r,r", happens, self.times)
            if self.listing:
                places = self.listing.codes.ravel() + 1
                self.counts[at, draw] += np.bincount(
                    places, (options * self.times).ravel(), len(self.labels) + 1
                )[1:]
            else:
                self.counts[at, draw] += np.einsum("or,r", options, self.times)
        if len(self.answers):
            np.divide(*versions[0], out=self.answers[draw], casting="same_kind")
            for total, each in (
                zip(self.sums, versions[0], strict=True) if self.doubt.is_sampled or not draw else ()
            ):
                total += each

    @np.errstate(invalid="ignore")
    def columns(self) -> dict[str, Any]:
        """Given that the decision happens; and where it may not, the probability that it does."""
        name, chances = self.decision.name, self.sums.options / self.sums.happens
        tables = {name: chances}
        if self.doubt.kind:
            tables |= zip(
                (f"{name}_low", f"{name}_high"), self.doubt.interval(self.answers, True), strict=True
            )
        found: dict[str, Any] = {}
        for label, table in tables.items():
            shown = self.listing.shown if self.listing else self.options
            table = self.listing.spread(table, 0, 0 * chances[0]) if self.listing else table
            found |= zip(entry_names(label, (shown,)), table, strict=True)
            if label == name and not self.decision.domain.many:
                found[f"{name}_predicted"] = self.options.options, most_probable(chances)
        if self.decision.when.reads:
            found[f"{name}_happens"] = self.sums.happens / (self.doubt.count if self.doubt.is_sampled else 1)
        return found

    def _summary(self, answers: Array, names: tuple[str, str, str], is_chance: bool) -> dict[str, Array]:
        numbers = self.doubt.estimate(answers), *self.doubt.interval(answers, is_chance)
        return dict(zip(names, numbers, strict=True))

    def _frame(self, labels: dict[str, Any], numbers: dict[str, Array]) -> pl.DataFrame:
        texts = {"decision": [self.decision.name] * len(labels["option"])} | labels
        return pl.DataFrame(
            [pl.Series(name, each, pl.String) for name, each in texts.items()]
            + [as_series(name, np.ravel(each)) for name, each in numbers.items()]
        )

    @np.errstate(all="ignore")
    def shares(self, has_baseline: bool) -> pl.DataFrame:
        shares = self.counts / self.totals
        numbers = self._summary(shares[0], ("share", "low", "high"), True)
        numbers["count"] = self.doubt.estimate(self.counts[0])
        if has_baseline:
            numbers["baseline"] = self.doubt.estimate(shares[1])
            numbers |= self._summary(shares[0] - shares[1], ("change", "change_low", "change_high"), False)
        return self._frame({"option": self.labels}, numbers)

    @np.errstate(all="ignore")
    def elasticities(self, entries: list[str]) -> pl.DataFrame:
        own = slice(len(self.counts) - len(entries), None)
        slopes = (self.counts[own] / self.counts[0] - self.totals[own] / self.totals[0]).swapaxes(0, 1)
        labels = {
            "option": list(self.labels) * len(entries),
            "feature": np.repeat(entries, len(self.labels)).tolist(),
        }
        return self._frame(labels, self._summary(slopes, ("elasticity", "low", "high"), False))
