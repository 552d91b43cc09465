"""Data that only some weights allow."""

import numpy as np
import pytest
from scipy.special import log_expit

import decisionlang as dl

SPEC = "feature x weight w ~ normal(0, 1) decision act: bool when x > w ~ logistic(x - w)"
DATA = {"x": [10.0, 30.0, 22.0], "act": ["none", "true", "false"]}


def test_it_binds_although_the_first_start_is_impossible():
    expected = log_expit(np.array([10.0, -2.0])).sum()
    assert dl.compile(SPEC).bind(DATA).log_likelihood({"w": 20}) == pytest.approx(expected)


def test_a_fit_finds_a_start_among_the_values_of_the_data():
    assert 10 <= dl.compile(SPEC).fit(DATA, method="map").weights["w"] < 22


def test_runs_that_diverged_at_the_edge_and_were_abandoned_are_reported():
    fit = dl.compile(SPEC).fit(DATA, chains=1, draws=100)
    assert any("diverged and started again" in note for note in fit.to_dict()["notes"])


def test_a_fit_asks_for_a_start_where_hardly_any_will_do():
    with pytest.raises(dl.DataError, match="--init"):
        dl.compile(SPEC.replace("x > w", "x > w ** 3")).fit(DATA | {"x": [10, 30, 10.0001]}, method="map")
