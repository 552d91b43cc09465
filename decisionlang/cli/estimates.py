"""A fit's estimates, laid out for a person."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from decisionlang.cli.terminal import print_table
from decisionlang.cli.views import cell
from decisionlang.errors import counted
from decisionlang.results.wording import COLUMNS, Record, caveats_of, estimate_cells, number, printable

if TYPE_CHECKING:
    from decisionlang.results.fit import Fit, GroupedFit
    from decisionlang.results.quantity import Quantity

_MOST_SHOWN_IN_FULL = 12
_NOT_CONVERGED = "The fit DID NOT CONVERGE, so do not rely on these numbers. The warnings say what to try."
_INCOMPLETE = "The fit is INCOMPLETE: these numbers come from the draws made before it was interrupted."


def show_fits(result: Fit | GroupedFit) -> None:
    if isinstance(result, Mapping):
        _show_groups(result)
    else:
        _show_fit(result)


def _show_fit(fit: Fit) -> None:
    facts = [f"{fit.method.upper()} on {counted(fit.rows, 'row')}", *_size(fit)]
    if fit.log_likelihood is not None and not fit.sampled:
        facts.append(f"log-likelihood {fit.log_likelihood:.3f}")
    print(f"{', '.join(facts)}: {fit.verdict}")
    records = _in_full(fit)
    for kind in ("weight", "threshold", "report"):
        _estimates([kind], [([], record) for record in records if record["kind"] == kind])
    _in_brief([], [([], fit)])
    _explain(records)
    if not fit.converged:
        print(f"\n{_INCOMPLETE if fit.incomplete else _NOT_CONVERGED}")


def _show_groups(fits: GroupedFit) -> None:
    first, count = next(iter(fits.values())), len(fits) + len(fits.failures) + len(fits.pending)
    facts = [f"{first.method.upper()} on {counted(count, 'group')} by {fits.by}", *_size(first)]
    print(printable(f"{', '.join(facts)}: {fits.verdict}"))
    lines = []
    for label, fit in fits.items():
        total = [] if first.sampled else [cell(fit.log_likelihood, ".3f")]
        about = [label, cell(fit.rows), *total, cell(fit.converged)]
        lines += [(about, record) for record in _in_full(fit)]
    header = [fits.by, "rows", *([] if first.sampled else ["log-likelihood"]), "converged"]
    _estimates([*header, "weight"], lines)
    _in_brief([fits.by], [([label], fit) for label, fit in fits.items()])
    print_table(
        [fits.by, "failed"], [[label, error.splitlines()[0]] for label, error in fits.failures.items()]
    )
    _explain(record for _, record in lines)
    if not all(fit.converged for fit in fits.values()):
        print("\nDo not rely on the groups that DID NOT CONVERGE. The warnings say what to try.")


def _size(fit: Fit) -> list[str]:
    chains, draws = fit.shape
    return [f"{counted(chains, 'chain')} of {counted(draws, 'draw')}"] if fit.sampled else []


def _is_long(quantity: Quantity) -> bool:
    return bool(quantity.per) and quantity.fixed.size > _MOST_SHOWN_IN_FULL


def _in_full(fit: Fit) -> list[Record]:
    pairs = zip(fit.entries(), fit.records(), strict=True)
    return [record for entry, record in pairs if not _is_long(entry.quantity)]


def _estimates(header: Sequence[str], lines: Sequence[tuple[list[str], Record]]) -> None:
    keys = [key for key in COLUMNS if any(key in record for _, record in lines)]
    rows = [[*about, *estimate_cells(record, keys)] for about, record in lines]
    numeric = [0 < at < len(header) - 2 for at in range(len(header))] + [True] * len(keys)
    print_table([*header, *map(COLUMNS.get, keys, keys)], rows, numeric)


def _in_brief(header: Sequence[str], fits: Sequence[tuple[list[str], Fit]]) -> None:
    """A line for each weight that many players have, with the range of their estimates."""
    rows = [
        [*about, *row]
        for about, fit in fits
        for quantity in filter(_is_long, fit.quantities)
        for row in _ranges(quantity, fit.sampled)
    ]
    titles = ["estimates of", "count", "least", "25%", "median", "75%", "most"]
    titles += ["least ESS", "worst R-hat"] if fits[0][1].sampled else []
    print_table([*header, *titles], rows, [False] * (len(header) + 1) + [True] * len(titles))
    if rows:
        print("\n`--table FILE.csv` and `--json` give every one of these estimates.")


def _ranges(quantity: Quantity, sampled: bool) -> Iterable[list[str]]:
    for name, entries in quantity.by_player():
        estimates = [entry.statistics.median if sampled else entry.draws[0, 0] for entry in entries]
        # There is no interpolating between infinities.
        method: Literal["linear", "nearest"] = "linear" if np.isfinite(estimates).all() else "nearest"
        quartiles = np.quantile(estimates, np.linspace(0, 1, 5), method=method)
        row = [f"{name} per {quantity.per}", cell(len(entries)), *map(cell, quartiles.tolist())]
        if sampled:
            row.append(number(np.fmin.reduce([each.statistics.bulk_ess for each in entries]), "ess"))
            row.append(number(np.fmax.reduce([each.statistics.rhat for each in entries]), "rhat"))
        yield row


def _explain(records: Iterable[Record]) -> None:
    if lines := [f"{caveat.sign} {caveat.meaning}" for caveat in caveats_of(records)]:
        print("", *lines, sep="\n")
