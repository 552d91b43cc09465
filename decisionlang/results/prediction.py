"""What `predict` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from decisionlang.errors import counted

if TYPE_CHECKING:
    import polars as pl

INTERVALS = {
    "posterior": "Intervals hold the middle 94% of the posterior draws.",
    "normal": "Intervals are 94%, from the standard errors at the optimum: the robust ones, if any.",
    "population": "Intervals hold the middle 94% over unseen players' values. Other weights count as exact.",
    None: "There are no intervals: these weights have no draws and no covariance. A `nuts` fit has draws.",
}
GIVEN = {
    False: "Each row is predicted for its own player: from any fitted values, and any choices before it.",
    True: "Each row is predicted for the population: no player's fitted values, and no choice as evidence.",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Prediction:
    """Indexing gives a column of `probabilities`, or else a part of `to_dict()`, such as `shares`."""

    probabilities: pl.DataFrame | None
    """A row for each row of the data, in its order."""
    shares: pl.DataFrame
    """A row for each option of each decision."""
    elasticities: pl.DataFrame
    """A row for each option and each entry of a feature that was asked for."""
    rows: int
    """How many count towards the shares."""
    what_if: list[str]
    intervals: str | None
    """Where they come from: `posterior`, `normal` or `population`."""
    population: bool
    """Whether the players' fitted values, and what their earlier choices tell of a state, were left out."""

    def to_dict(self) -> dict[str, Any]:
        """What `predict --json` prints."""
        found: dict[str, Any] = {"rows": self.rows, "what_if": self.what_if, "intervals": self.intervals}
        found |= {"population": self.population, "shares": {}, "elasticities": {}}
        for row in self.shares.rename({"share": "estimate"}).to_dicts():
            found["shares"].setdefault(row.pop("decision"), {})[row.pop("option")] = row
        for row in self.elasticities.rename({"elasticity": "estimate"}).to_dicts():
            options = found["elasticities"].setdefault(row.pop("decision"), {})
            options.setdefault(row.pop("option"), {})[row.pop("feature")] = row
        return found

    def __getitem__(self, name: str) -> Any:
        if self.probabilities is not None and name in self.probabilities.columns:
            return self.probabilities[name]
        return self.to_dict()[name]

    def __repr__(self) -> str:
        changes = "".join(f", if {each}" for each in self.what_if)
        whom = "the population" if self.population else "their own players"
        return f"<Prediction of {counted(self.rows, 'row')} for {whom}{changes}>\n{self.shares}"

    def _repr_html_(self) -> str:
        return f"{self.shares._repr_html_()}<p>{GIVEN[self.population]}</p>"
