"""A fit's facts and tables, as text and cut to what a page can hold."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from decisionlang.diagnostics.caveats import Caveat
from decisionlang.errors import counted
from decisionlang.results.fit import Fit, GroupedFit
from decisionlang.results.quantity import Quantity
from decisionlang.results.wording import COLUMNS, caveats_of, estimate_cells

_MOST_LINES, _MOST_MESSAGES = 600, 40
_METHODS = {"nuts": "posterior by NUTS", "map": "posterior mode", "mle": "maximum likelihood"}


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    names: int
    """How many of the first columns hold names, not numbers."""
    marked: list[bool]
    left_out: int
    caveats: list[Caveat]


class Digest:
    def __init__(self, result: Fit | GroupedFit) -> None:
        self.verdict, self.converged = result.verdict, result.converged
        self.by = result.by if isinstance(result, GroupedFit) else None
        self._fits = dict(result) if isinstance(result, GroupedFit) else {"": result}
        self._failures: dict[str, str] = {}
        if isinstance(result, GroupedFit):
            self._failures = result.failures | dict.fromkeys(result.pending, "the run was interrupted")
        self.first = next(iter(self._fits.values()), Fit(method="nuts", quantities=(), rows=0))
        self.title = Path(next(iter(self.first.sources), "fit")).name

    @property
    def facts(self) -> list[str]:
        fits, (chains, draws) = self._fits.values(), self.first.shape
        facts = [_METHODS[self.first.method], counted(sum(fit.rows for fit in fits), "row")]
        if self.by is not None:
            facts.append(f"{counted(len(fits), 'group')} by {self.by}")
        if self.first.sampled:
            return [*facts, f"{counted(chains, 'chain')} of {counted(draws, 'draw')}"]
        return [*facts, f"log-likelihood {sum(fit.log_likelihood or 0 for fit in fits):,.3f}"]

    @property
    def settings(self) -> dict[str, Any]:
        options = {
            name: each for name, each in self.first.options.items() if name not in ("init", "fingerprint")
        }
        return {"method": self.first.method, **options, "seed": self.first.seed}

    @property
    def warnings(self) -> list[str]:
        failures = (
            (label, f"not fitted: {error.removeprefix('error: ')}") for label, error in self._failures.items()
        )
        return self._messages(
            [*failures, *((label, text) for label, fit in self._fits.items() for text in fit.warnings)]
        )

    @property
    def notes(self) -> list[str]:
        return self._messages((label, text) for label, fit in self._fits.items() for text in fit.notes)

    def _messages(self, messages: Iterable[tuple[str, str]]) -> list[str]:
        """Each once, with the groups that it is about unless it is about them all."""
        groups: dict[str, list[str]] = {}
        for label, text in messages:
            groups.setdefault(text, []).append(label)
        lines = []
        for text, labels in itertools.islice(groups.items(), _MOST_MESSAGES):
            more = f" and {len(labels) - 5:,} more" if len(labels) > 5 else ""
            is_general = self.by is None or 1 < len(labels) == len(self._fits)
            lines.append(text if is_general else f"{self.by} {', '.join(labels[:5])}{more}: {text}")
        return lines + [f"and {len(groups) - len(lines):,} more"] * (len(groups) > len(lines))

    def estimates(self, most: int = _MOST_LINES) -> Table:
        """Of what everyone shares."""
        return self._table(False, most)

    def own_estimates(self, most: int = _MOST_LINES) -> Table:
        """Of the `per` weights."""
        return self._table(True, most)

    def _table(self, own: bool, most: int) -> Table:
        def wanted(fit: Fit) -> list[Quantity]:
            return [each for each in fit.quantities if bool(each.per) == own]

        def records() -> Iterator[tuple[str, dict[str, Any]]]:
            for label, fit in self._fits.items():
                quantities = wanted(fit)
                each_has = most // max(1, sum(each.fixed[..., :1].size for each in quantities)) if own else 0
                # Summarising thousands of players' draws would take longer than all the rest.
                shown = [each.first_labels(max(1, each_has)) for each in quantities] if own else quantities
                yield from ((label, record) for record in replace(fit, quantities=shown).records())

        lines = list(itertools.islice(records(), most))
        keys = [key for key in COLUMNS if lines and key in lines[0][1]]
        about = [] if self.by is None else [self.by]
        rows = []
        for label, record in lines:
            name, *numbers = estimate_cells(record, keys, thousands=",")
            rows.append([*[label] * len(about), name, record["kind"], *numbers])
        return Table(
            [*about, "name", "kind", *map(COLUMNS.__getitem__, keys)],
            rows,
            len(about) + 2,
            [
                bool(record["caveat"]) or (not self._fits[label].converged and bool(about))
                for label, record in lines
            ],
            sum(each.fixed.size for fit in self._fits.values() for each in wanted(fit)) - len(lines),
            caveats_of(record for _, record in lines),
        )


def as_html(result: Fit | GroupedFit) -> str:
    """What a notebook shows."""
    from decisionlang.results.pages import render

    return render("fit", fit=Digest(result))
