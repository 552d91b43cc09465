"""A row weight of 2 equals a duplicate."""

import numpy as np
import polars as pl
import pytest

import decisionlang as dl

HEAD = "group id\norder turn\nfeature x\nweight b ~ normal(0, 1)\n"
SPECS = {
    "logit": "decision go: bool ~ logistic(b * x)",
    "curved": "decision go: bool ~ logistic(tanh(b * x))",
    "mixture": "state keen: bool ~ chance(0.3)\ndecision go: bool ~ logistic(b * x + keen)",
    "chain": "state keen: bool ~ chance(0.3)\ndecision go: bool ~ logistic(b * x + keen)\n"
    "update keen ~ tremble(keen, 0.2)",
    "players": "weight own per id ~ normal(0, 1)\ndecision go: bool ~ logistic(b * x + own)",
}


@pytest.fixture(scope="module")
def tables():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"id": np.arange(24) // 6, "turn": np.arange(24), "x": rng.normal(size=24)})
    rows = rows.with_columns(go=rng.random(24) < 0.6, times=np.repeat([2, 0, 1, 3], 6))
    copies = (rows.filter(pl.col("times") > n).with_columns(pl.col("id") + 10 * n) for n in range(3))
    return rows, pl.concat(copies)


@pytest.mark.parametrize("name", SPECS)
def test_scores_and_fits_equal_those_of_copies(tables, name):
    model, (rows, copies) = dl.compile(HEAD + SPECS[name]), tables
    weights = {"b": 0.7} | ({"own": 0.2} if name == "players" else {})
    weighted, copied = model.score(rows, weights, row_weights="times"), model.score(copies, weights)
    assert weighted["log_likelihood"] == pytest.approx(copied["log_likelihood"])
    for key in ("accuracy", "log_loss"):
        assert weighted["decisions"]["go"][key] == pytest.approx(copied["decisions"]["go"][key])
    one, other = model.fit(rows, method="map", row_weights="times"), model.fit(copies, method="map")
    assert one.weights["b"] == pytest.approx(other.weights["b"], abs=1e-4)
    assert list(one.weights.get("own", "0123")) == list("0123")


@pytest.mark.parametrize(
    "name, times, words",
    [
        ("chain", pl.col("turn"), "share the state `keen`"),
        ("players", pl.col("turn"), "share a value of `own`"),
        ("players", pl.lit(1.5), "no whole number"),
        ("logit", pl.col("x"), "a number from 0 up"),
        ("logit", pl.lit(0), "every row weight"),
    ],
)
def test_a_weight_that_is_no_count_of_copies_is_refused(tables, name, times, words):
    with pytest.raises(dl.DataError, match=words):
        dl.compile(HEAD + SPECS[name]).fit(tables[0].with_columns(times=times), row_weights="times")
