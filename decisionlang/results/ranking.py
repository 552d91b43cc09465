"""What `compare` returns: fits in order of how well they would predict new data."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from decisionlang.errors import counted
from decisionlang.results.strict_json import strict

if TYPE_CHECKING:
    import polars as pl

# A smaller lead in elpd means little whatever its standard error, which is then itself unreliable.
_CLEAR_LEAD = 4
# The normal probability of two standard errors.
_CLEAR = 0.97725
_COLUMNS = {
    "log_likelihood": ("log-likelihood", "z.3f"),
    "parameters": ("weights", "d"),
    "aic": ("AIC", "z.2f"),
    "bic": ("BIC", "z.2f"),
    "elpd": ("elpd", "z.1f"),
    "se": ("se", ".1f"),
    "difference": ("difference", "z.1f"),
    "difference_se": ("its se", ".1f"),
    "p_loo": ("p_loo", "z.1f"),
    "pareto_k_max": ("largest k", "z.2f"),
    "pareto_k_high": ("k too high", ",d"),
    "refits": ("refits", "d"),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison:
    criterion: str
    """`loo`, `aic` or `kfold`."""
    unit: str
    """What is left out at a time: a `row`, `sequence`, `player` or `group`."""
    key: str | None
    """The column that tells one unit from the next."""
    units: int
    rows: int
    folds: int | None
    fits: list[dict[str, Any]]
    """The best comes first."""
    warnings: list[str]
    notes: list[str]

    @property
    def best(self) -> str:
        return self.fits[0]["name"]

    def summary(self) -> pl.DataFrame:
        """A row for each fit."""
        import polars as pl

        return pl.DataFrame(self.fits)

    def to_dict(self) -> dict[str, Any]:
        """What `compare --json` prints."""
        return strict({"best": self.best} | asdict(self))

    @property
    def heading(self) -> str:
        key = f" (`{self.key}`)" if self.key else ""
        size = counted(self.rows, "row")
        size = size if self.unit == "row" else f"{counted(self.units, self.unit)}, {size}"
        method = {
            "loo": f"PSIS-LOO, leaving out one {self.unit}{key} at a time",
            "kfold": f"{self.folds}-fold cross-validation by {self.unit}{key}",
            "aic": f"AIC and BIC, with standard errors by {self.unit}{key}",
        }[self.criterion]
        return f"{method}: {size}. {'Lower' if self.criterion == 'aic' else 'A higher elpd'} is better."

    @property
    def table(self) -> tuple[list[str], list[list[str]]]:
        """The header and the cells, as text."""
        keys = [key for key in _COLUMNS if key in self.fits[0]]
        return ["fit", *(_COLUMNS[key][0] for key in keys)], [
            [fit["name"], *("-" if fit[key] is None else format(fit[key], _COLUMNS[key][1]) for key in keys)]
            for fit in self.fits
        ]

    @property
    def verdict(self) -> list[str]:
        """The table in words."""
        best, *others = self.fits
        sentences = []
        if others:
            least = _CLEAR_LEAD * (2 if self.criterion == "aic" else 1)
            close = [
                f"`{fit['name']}`"
                for fit in others
                if abs(fit["difference"]) < max(least, self._clear_errors * fit["difference_se"])
            ]
            doubt = f", but the data does not clearly tell it from {' or '.join(close)}"
            sentences.append(f"`{self.best}` is best{doubt if close else ', by a clear margin'}.")
        if self.criterion == "aic" and (other := min(self.fits, key=lambda fit: fit["bic"])) is not best:
            sentences.append(f"BIC, which charges more for each weight, prefers `{other['name']}`.")
        if self.criterion == "loo":
            sentences.append(self._reliability())
        return sentences

    @property
    def _clear_errors(self) -> float:
        """Two standard errors, or more where a few players must tell how large those are."""
        from scipy.special import stdtrit

        count = max(self.units, 2)
        return 2.0 if self.unit == "row" else stdtrit(count - 1, _CLEAR) * (count / (count - 1)) ** 0.5

    def _reliability(self) -> str:
        if not all(fit["reliable"] for fit in self.fits):
            return "The estimate is UNRELIABLE where Pareto k is too high."
        if any(fit["refits"] for fit in self.fits):
            return f"Each {self.unit} whose Pareto k was too high was predicted by a new fit without it."
        return f"Pareto k is low enough for every {self.unit}, so the estimates are reliable."

    def __repr__(self) -> str:
        return f"<Comparison of {counted(len(self.fits), 'fit')} by {self.criterion}: `{self.best}` is best>"

    def _repr_html_(self) -> str:
        from decisionlang.results.pages import render

        return render("comparison", comparison=self)
