"""Standard errors with `per` weights, row weights and kinks, against the inverse of a logit's Hessian."""

import numpy as np
import pytest
from scipy import special

import decisionlang as dl

PLAYERS, EACH = 12, 30
RNG = np.random.default_rng(0)
ID = np.arange(PLAYERS * EACH) // EACH
X, Z = RNG.normal(size=(2, len(ID)))
Y = RNG.random(len(ID)) < special.expit(X / 2 + RNG.normal(0, 0.5, PLAYERS)[ID])
OWN = dl.compile("""group id feature x, z
weight b ~ normal(0, 2) weight u, v per id ~ normal(0, 2)
decision y: bool ~ logistic(b * x + u + v * z)""")


def newton(design, y, clusters, precision=0.0):
    beta = np.zeros(design.shape[1])
    for _ in range(20):
        p = special.expit(design @ beta)
        bread = np.linalg.inv(design.T * (p * (1 - p)) @ design + precision * np.eye(len(beta)))
        beta = beta + bread @ (design.T @ (y - p) - precision * beta)
    scores = np.array([np.bincount(clusters, each * (y - p)) for each in design.T])
    return np.sqrt(np.diag(bread)), np.sqrt(np.diag(bread @ scores @ scores.T @ bread))


def dummies(ids, rows=slice(None)):
    own = ids[:, None] == np.unique(ids)
    return np.column_stack([X[rows], own, own * Z[rows, None]])


@pytest.mark.parametrize(("method", "precision"), [("mle", 0.0), ("map", 0.25)])
def test_each_players_errors_come_from_the_whole_hessian(method, precision):
    fit = OWN.fit({"id": ID, "x": X, "z": Z, "y": Y}, method=method)
    classical, robust = newton(dummies(ID), Y, ID, precision)
    assert fit.summary()["sd"].to_numpy() == pytest.approx(classical, 1e-3)
    assert fit.warnings == []
    if method == "mle":
        assert fit.summary()["robust_sd"].to_list() == [pytest.approx(robust[0], 1e-3)] + [None] * 2 * PLAYERS


def test_a_player_who_always_chose_the_same_is_separated_and_spoils_nothing_else():
    fit = OWN.fit({"id": ID, "x": X, "z": Z, "y": Y | (ID == 0)}, method="mle")
    found = fit.to_dict()["weights"]
    assert not fit.converged and found["u[0]"]["sd"] is None and found["u[0]"]["caveat"] == "separated"
    assert ["no best value for `u[0]` and `v[0]`:" in each for each in fit.warnings] == [True]
    rest = ID > 0
    assert found["b"]["sd"] == pytest.approx(newton(dummies(ID[rest], rest), Y[rest], ID[rest])[0][0], 1e-3)


def test_a_player_who_counts_twice_is_two_players():
    fit = OWN.fit(
        {"id": ID, "x": X, "z": Z, "y": Y, "times": 1 + (ID < 3)}, method="mle", row_weights="times"
    )
    rows, ids = np.r_[: len(ID), : 3 * EACH], np.r_[ID, ID[: 3 * EACH] + PLAYERS]
    classical, robust = newton(dummies(ids, rows), Y[rows], ids)
    assert fit.summary()["sd"][: 1 + PLAYERS].to_numpy() == pytest.approx(classical[: 1 + PLAYERS], 1e-3)
    assert fit.summary()["robust_sd"][0] == pytest.approx(robust[0], 1e-3)


@pytest.mark.parametrize("group", ["", "group id"])
def test_a_row_that_counts_twice_is_a_duplicate(group):
    model = dl.compile(f"{group} feature x weight a, b ~ flat() decision y: bool ~ logistic(a + b * x)")
    times = np.arange(len(ID)) % 3
    fit = model.fit({"id": ID, "x": X, "y": Y, "times": times}, method="mle", row_weights="times")
    rows = np.repeat(np.arange(len(ID)), times)
    design = np.column_stack([np.ones(len(rows)), X[rows]])
    expected = newton(design, Y[rows], ID[rows] if group else np.arange(len(rows)))
    assert pytest.approx(np.array(expected), 1e-3) == fit.summary().select("sd", "robust_sd").to_numpy().T


def test_a_peak_on_a_kink_has_the_error_of_the_curve_around_it():
    model = dl.compile("""weight a ~ normal(0, 10)
    decision y: bool ~ logistic(a)
    decision z: bool ~ tremble(logistic(-abs(a) / 50), 0.01)""")
    fit = model.fit({"y": np.arange(400) < 200, "z": np.arange(400) < 201}, method="map", starts=1)
    assert fit.summary().select("estimate", "sd").row(0) == pytest.approx((0, np.sqrt(4 / 400)), abs=0.01)
