"""What data cannot tell of the weights, before or after a fit: warnings, and a caveat for each entry."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

import numpy as np

from decisionlang.analysis.identifiability import combinations, trades
from decisionlang.analysis.identifiability.combinations import Combination, Tangle, own_names
from decisionlang.diagnostics import separation
from decisionlang.diagnostics.identifiability import FlatDirections
from decisionlang.diagnostics.naming import known_combinations
from decisionlang.diagnostics.priors import Lean
from decisionlang.engine.likelihood import Likelihood
from decisionlang.errors import listed
from decisionlang.ops.types import Array
from decisionlang.tasks.quantities import Reported


class Findings:
    def __init__(
        self, likelihood: Likelihood, reported: Reported, position: Array, uses_priors: bool
    ) -> None:
        self.story, self.reported = likelihood.graph.story, reported
        self.flat = FlatDirections(likelihood, reported.coordinates, position, uses_priors)
        self.terms = self.flat.whole
        self.warnings: list[str] = []
        if self.flat.is_too_large:
            self.warnings.append(
                "there are too many rows times weights to check what the data can identify. To check a part, "
                "use `compile` with `--where`; a `per` weight costs the checks far less than a table"
            )
        self.caveats = np.full(len(reported.names), "", object)
        """For each entry that is reported: a key of `CAVEATS`, or nothing."""
        weights = self.story.weights
        self._names = [name for weight in weights for name in own_names(weight)]
        repeats = [each.excepted.shape[-1] if each.per else 1 for each in weights for _ in own_names(each)]
        self._starts = np.cumsum([0, *repeats])
        self.tangles: list[Tangle] = []
        self._relative = self.flat.best.relative if self.flat.is_checked else []
        if self.flat.count:
            self._untangle()

    def _by_name(self, entries: Array) -> Array:
        """From the entries that are reported to the weights' own, which hold all labels in one."""
        return np.logical_or.reduceat(entries[: self._starts[-1]], self._starts[:-1])

    @property
    def marked(self) -> list[str]:
        return self._named(self.caveats != "")

    def _named(self, entries: Array) -> list[str]:
        return list(itertools.compress(self._names, self._by_name(entries)))

    def mark(self, caveat: str, entries: Array) -> Array:
        """Returns the entries that had no caveat before."""
        fresh = entries & (self.caveats == "")
        self.caveats[fresh] = caveat
        return fresh

    def _entries(self, names: Collection[str]) -> Array:
        entries = np.zeros(len(self.caveats), bool)
        entries[: self._starts[-1]] = np.repeat(
            [name in names for name in self._names], np.diff(self._starts)
        )
        return entries

    def _mark_names(self, caveat: str, names: Collection[str], reports: Callable[..., Array]) -> list[str]:
        """And the reports of which `reports`, `any` or `all`, of the moves are these weights'."""
        entries = self._entries(names)
        if names and len(entries) > self._starts[-1] and self.flat.is_checked:
            reads = self.flat.best.slopes(self.reported.values)[self._starts[-1] :] != 0
            named = np.isin(self.flat.moves.names, list(names))
            entries[self._starts[-1] :] = [row.any() and reports(named[row]) for row in reads]
        return self._named(self.mark(caveat, entries & ~self.reported.fixed))

    def _untangle(self) -> None:
        flat = self.flat
        self._involved = flat.best.involved(self.reported.values, flat.sparse)
        silent = ~flat.sparse[~flat.best.silent & ~np.isin(flat.moves.names, self._relative)].any(axis=0)
        self.tangles = combinations.tangles(
            self._names, self._by_name(self._involved), silent, self._relative
        )
        spared = self._entries({*self._relative} - {name for each in self.tangles for name in each.names})
        self.mark("unidentified", self._involved.any(axis=1) & ~spared)

    @cached_property
    def known(self) -> list[Combination]:
        """To be asked once separation has been marked."""
        tangled = [each for each in self.tangles if not (each.is_silent or each.is_relative)]
        return known_combinations(self.story, self.flat, tangled) if tangled else []

    def tell_tangles(self, value: Callable[[Combination], str] = lambda _: "") -> None:
        def problem(tangle: Tangle) -> str:
            subject, it = combinations.names_of(tangle), "it" if len(tangle.names) == 1 else "them"
            if tangle.is_silent:
                return f"the data says nothing about {subject}: no probability changes with {it}"
            if tangle.is_relative:
                return f"{_only_differences(tangle.names)}, so the separate values are not findings"
            known = combinations.what_is_known(tangle, self.known, value)
            return f"the data cannot tell {subject} apart, so their separate values are not findings: {known}"

        self.warnings[:0] = [
            f"{problem(each)}. {combinations.remedy(self.story, each)}" for each in self.tangles
        ]

    @property
    def notes(self) -> list[str]:
        names = [name for name in self._relative if name not in self.marked]
        return [f"{_only_differences(names)}, which the prior sets"] * bool(names)

    def equivalents(self) -> list[Array]:
        """For each tangle, [dimension, 2]: two positions near each other that the data cannot tell apart."""
        return [
            self.flat.best.pair(self.flat.sparse[:, self._involved[self._entries(each.names)].any(axis=0)])
            for each in self.tangles
        ]

    def mark_separated(self, entries: Array) -> Array:
        """Returns those that it marked. Weights that all run off look tangled too, as unchosen options do."""
        if explained := [
            each for each in self.tangles if not each.is_relative and entries[self._entries(each.names)].all()
        ]:
            self.tangles = [each for each in self.tangles if each not in explained]
            self.caveats[self._entries([name for each in explained for name in each.names])] = ""
        return self.mark("separated", entries)

    def check_separation(self, estimates: Array | None, spared: Array = np.False_) -> None:
        """`estimates` is [dimension, candidates]."""
        if not self.flat.is_checked or not (found := separation.runaways(self.flat, estimates)).size:
            return
        entries = self.flat.best.involved(self.reported.values, found).any(axis=1)
        if names := self._named(self.mark_separated(entries & ~spared)):
            it, goes = ("it", "it goes") if len(names) == 1 else ("them", "they go")
            self.warnings.append(
                f"only the prior limits {listed(names, most=30)}: the likelihood keeps rising as {goes} "
                "further out, as when features separate the choices perfectly or an option is never chosen. "
                f"The data gives a direction, but not a size: give {it} a prior that you believe, or collect "
                "rows that go the other way"
            )

    def tell_swaps(self, swaps: Iterable[trades.Swap]) -> None:
        for found in trades.by_state(swaps):
            self._mark_names("label", {name for swap in found for name in swap.names()}, np.any)
            self.warnings.append(f"{trades.problem(found)}. {trades.remedy(found)}")

    def tell_only_prior(self, names: Collection[str]) -> None:
        if names := self._mark_names("prior", names, np.all):
            matters = "it matters" if len(names) == 1 else "they matter"
            self.warnings.append(
                f"the data adds almost nothing to the prior of {listed(names, most=30)}, so the result is "
                f"what the prior says. Collect rows in which {matters}, widen the prior if it is narrow, or "
                f"pin a value, as with `--set '{names[0]}=…'`"
            )

    def tell_leans(self, leans: Iterable[Lean]) -> None:
        for lean in leans:
            if self._mark_names("bound", [lean.name], np.any):
                side, way = ("upper", "higher") if lean.side else ("lower", "lower")
                self.warnings.append(
                    f"`{lean.name}` leans on the {side} bound of its prior, {lean.bound:g}: the data would "
                    f"take it {way}, so the bound sets the result. Widen `{lean.weight.prior_span.text}` if "
                    "values beyond it make sense, or check the term's sign"
                )


def _only_differences(names: list[str]) -> str:
    return f"the data tells the differences between the values of {listed(names)}, but not their common level"
