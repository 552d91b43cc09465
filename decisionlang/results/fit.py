"""What fitting returns: one fit, or one for each value of a column."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from decisionlang.diagnostics import convergence
from decisionlang.errors import counted, listed
from decisionlang.files import FilePath
from decisionlang.results.quantity import Entry, Quantity
from decisionlang.results.strict_json import strict

if TYPE_CHECKING:
    import polars as pl
    import xarray as xr
    from matplotlib.figure import Figure

__all__ = ["Fit", "GroupedFit", "Quantity"]

_KINDS = ("weight", "threshold", "report")
_COLUMN_TYPES: dict[str, type] = dict.fromkeys(["group", "name", "kind", "caveat", "error"], str)
_COLUMN_TYPES |= dict.fromkeys(["fixed", "unidentified", "converged"], bool) | {"rows": int}


@dataclass(kw_only=True, eq=False, repr=False)
class Fit:
    """Estimates of a spec's weights, with all that went into them."""

    method: str
    quantities: Sequence[Quantity]
    rows: int
    converged: bool = True
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    log_likelihood: float | None = None
    sample_stats: dict[str, np.ndarray] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    data: pl.DataFrame | None = None
    options: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    incomplete: bool = False
    """Ctrl-C stopped the sampler, and these are the draws that it had made."""
    stand_in: list[int] | None = None
    """The chain and the number of a draw, given where the medians lie outside the posterior."""

    @property
    def sampled(self) -> bool:
        """Whether this holds posterior draws, rather than an optimum."""
        return self.method == "nuts"

    @property
    def verdict(self) -> str:
        return "INCOMPLETE" if self.incomplete else "converged" if self.converged else "NOT CONVERGED"

    @property
    def shape(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        chains, draws = self.quantities[0].values.shape[:2] if self.quantities else (1, 1)
        return chains, draws

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """Each weight, threshold and report as [chains, draws, *options]."""
        return {quantity.name: quantity.values for quantity in self.quantities}

    @property
    def weights(self) -> dict[str, Any]:
        """The point estimates, nested by option as `--weights` takes them.

        Where a posterior's medians lie outside it, they are one of its draws.
        """
        weights = [quantity for quantity in self.quantities if quantity.kind != "report"]
        if self.stand_in:
            weights = [replace(each, values=each.values[None, None, *self.stand_in]) for each in weights]
        return {quantity.name: quantity.nested() for quantity in weights}

    def entries(self) -> list[Entry]:
        """Every fitted number: weights, then thresholds, then reports."""
        ordered = sorted(self.quantities, key=lambda quantity: _KINDS.index(quantity.kind))
        return [entry for quantity in ordered for entry in quantity.entries()]

    def judge(self) -> list[str]:
        """Check the draws, mark the fit if they fail, and return the warnings that this added."""
        if not self.sampled:
            return []
        free = [entry for entry in self.entries() if entry.quantity.kind != "report" and not entry.fixed]
        chains, draws = self.shape
        verdict = convergence.judge(
            {entry.name: entry.statistics for entry in free},
            self.sample_stats,
            chains=chains,
            draws=draws,
            individual=[entry.name for entry in free if entry.quantity.per],
        )
        added = [text for text in verdict.failures + verdict.cautions if text not in self.warnings]
        self.warnings = [*self.warnings, *added]
        self.converged = self.converged and verdict.converged and not self.incomplete
        return added

    def records(self) -> list[dict[str, Any]]:
        """The rows of `summary`, as dictionaries."""
        if self.sampled:
            return [entry.posterior_row() for entry in self.entries()]
        has_sandwich = self.method == "mle" or "survey_weights" in self.options
        return [entry.optimum_row(robust=has_sandwich) for entry in self.entries()]

    def summary(self) -> pl.DataFrame:
        """A row for each entry. `low` and `high` bound a 94% interval."""
        return _frame(self.records(), ["name", "kind", "fixed", "unidentified", "caveat"])

    def to_dict(self) -> dict[str, Any]:
        """What `fit --json` prints."""
        result: dict[str, Any] = {"method": self.method, "converged": self.converged, "rows": self.rows}
        if self.incomplete:
            result["incomplete"] = True
        if self.log_likelihood is not None:
            result["log_likelihood"] = self.log_likelihood
        result |= {"warnings": self.warnings, "notes": self.notes, "weights": {}, "reports": {}}
        # A combination that the data knows is named by its formula, which no report of the spec can be.
        formulas = {each.name for each in self.quantities if not each.name.isidentifier()}
        for record in self.records():
            name = record.pop("name")
            section = "combinations" if name in formulas else "reports"
            result.setdefault(section if record["kind"] == "report" else "weights", {})[name] = record
        return strict(result | ({"draw": self.weights} if self.stand_in else {}))

    def to_arviz(self) -> xr.DataTree:
        """The `posterior` and `sample_stats` groups, as ArviZ takes them."""
        from decisionlang.results.layout import to_datatree

        return to_datatree(self)

    def plot(
        self, truth: Mapping[str, Any] | None = None, names: Sequence[str] | None = None, data: Any = None
    ) -> dict[str, Figure]:
        """The report's figures, by name. With `names`, only the figures of those weights."""
        from decisionlang.workflows.figures import plot

        return plot(self, truth, names, data)

    def _repr_html_(self) -> str:
        from decisionlang.results.digest import as_html

        return as_html(self)

    def save(self, path: FilePath, data: bool = True) -> None:
        """Write a netCDF file that also holds the spec and, unless `data` is false, the data."""
        from decisionlang.results.storage import save_fit

        save_fit(self, path, data=data)

    def __repr__(self) -> str:
        chains, draws = self.shape
        facts = [self.method, counted(self.rows, "row")]
        if self.sampled:
            facts.append(f"{counted(chains, 'chain')} of {counted(draws, 'draw')}")
        facts.append(self.verdict)
        if self.warnings:
            facts.append(counted(len(self.warnings), "warning"))
        return f"<Fit of {listed(self.draws, most=6) or 'no weights'}: {', '.join(facts)}>"


class GroupedFit(Mapping[str, Fit]):
    """A separate fit for each value of the column `by`.

    `failures` holds the error of each group that could not be fitted, and `pending` the groups that Ctrl-C
    left undone. Neither kind is in the mapping.
    """

    def __init__(
        self,
        by: str,
        fits: Mapping[str, Fit],
        failures: Mapping[str, str] | None = None,
        pending: Sequence[str] = (),
    ) -> None:
        self.by, self.failures, self.pending = by, dict(failures or {}), list(pending)
        self._fits = {str(label): fit for label, fit in fits.items()}

    def __getitem__(self, label: object) -> Fit:
        return self._fits[str(label)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    @property
    def converged(self) -> bool:
        return not self.failures and not self.pending and all(fit.converged for fit in self.values())

    @property
    def incomplete(self) -> bool:
        return bool(self.pending)

    @property
    def verdict(self) -> str:
        groups = {
            "NOT CONVERGED": [label for label, fit in self.items() if not fit.converged],
            "FAILED": self.failures,
            "INCOMPLETE": self.pending,
        }
        faults = [f"{fault} for {listed(labels, most=6)}" for fault, labels in groups.items() if labels]
        return "; ".join(faults) or "converged"

    def summary(self) -> pl.DataFrame:
        """Every fit's summary, with its label in the column `group`. A group without one has an `error`."""
        records = []
        for label, fit in self.items():
            facts = {"rows": fit.rows, "log_likelihood": fit.log_likelihood, "converged": fit.converged}
            if fit.sampled:
                del facts["log_likelihood"]
            records += [{"group": label, **record, **facts} for record in fit.records()]
        errors = self.failures | dict.fromkeys(self.pending, "interrupted before it was fitted")
        records += [{"group": label, "converged": False, "error": error} for label, error in errors.items()]
        return _frame(records, ["group", "name"])

    def to_dict(self) -> dict[str, Any]:
        """What `fit --by COLUMN --json` prints."""
        missing = {"failures": self.failures, "pending": self.pending, "incomplete": self.incomplete}
        groups = {label: fit.to_dict() for label, fit in self.items()}
        return {"groups": groups} | {key: value for key, value in missing.items() if value}

    def plot(self, names: Sequence[str] | None = None, data: Any = None) -> dict[str, Figure]:
        """The figures of `Fit.plot`, with the groups together."""
        from decisionlang.workflows.figures import plot

        return plot(self, None, names, data)

    def _repr_html_(self) -> str:
        from decisionlang.results.digest import as_html

        return as_html(self)

    def save(self, path: FilePath, data: bool = True) -> None:
        """Write every fit into one netCDF file."""
        from decisionlang.results.storage import save_fit

        save_fit(self, path, data=data)

    def __repr__(self) -> str:
        return f"<GroupedFit by `{self.by}`: {listed(self)}; {self.verdict}>"


def _frame(records: Sequence[Mapping[str, Any]], if_empty: Sequence[str]) -> pl.DataFrame:
    import polars as pl

    columns = dict.fromkeys(column for record in records for column in record) or if_empty
    return pl.DataFrame(records, schema={column: _COLUMN_TYPES.get(column, float) for column in columns})
