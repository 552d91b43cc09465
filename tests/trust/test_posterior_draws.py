"""A sampled fit is used through its draws, and never at medians that lie outside the posterior."""

import json

import numpy as np
import pytest
from scipy import special, stats

import decisionlang as dl
from decisionlang.results.quantity import Quantity


def sampled(per=None, **draws):
    quantities = []
    for name, values in draws.items():
        values = np.array(values, float)[None]
        axes, marks = ((("id", per),) if values.ndim > 2 else ()), np.zeros(values.shape[2:], bool)
        quantities.append(Quantity(name, "weight", axes, values, marks, marks, per="id" if axes else None))
    return dl.Fit(method="nuts", rows=1, quantities=quantities)


# Each draw adds up to 3, and the medians to 0.
RIDGE = sampled(a=[3, 0, 0], b=[0, 3, 0], c=[0, 0, 3])
SUM = dl.compile("weight a, b, c ~ normal(0, 5) decision y: bool ~ logistic(a + b + c - 2)")


def test_simulate_and_the_agent_use_a_real_draw():
    assert SUM.simulate({"id": np.arange(4000)}, RIDGE)["y"].mean() == pytest.approx(
        special.expit(1), abs=0.03
    )
    steep = dl.compile("weight a, b, c ~ normal(0, 5) decision y: bool ~ logistic(50 * (a + b + c - 2))")
    assert all(steep.agent(RIDGE, seed=seed).decide("y") for seed in range(5))


def test_the_seed_picks_one_draw_for_shared_and_own_weights():
    model = dl.compile("""group id weight m ~ normal(0, 1) weight own per id ~ normal(m, 1)
        decision y: bool ~ logistic(50 * m) decision z: bool ~ logistic(50 * own)""")
    fit = sampled(("ann", "bo"), m=[-1, 1], own=[[-1, -1], [1, 1]])
    games = [model.simulate({"id": ["ann", "bo"]}, fit, seed=seed).select("y", "z") for seed in range(8)]
    assert {game.to_numpy().sum() for game in games} == {0, 4}


def test_the_log_likelihood_agrees_with_the_log_loss():
    data = {"y": [1, 1, 0, None, 1], "times": [1, 2, 3, 1, 5], "late": [1, 1, 1, 1, 0]}
    reading = {"row_weights": "times", "score_where": "late"}
    model, fit = dl.compile("weight a ~ normal(0, 1) decision y: bool ~ logistic(a)"), sampled(a=[-1, 0, 4])
    expected = 3 * stats.bernoulli.logpmf([0, 1], special.expit([-1, 0, 4]).mean()).sum()
    scores = model.score(data, fit, **reading)
    assert scores["predictive"] and scores["log_likelihood"] == pytest.approx(expected)
    assert scores["decisions"]["y"]["log_loss"] == pytest.approx(-expected / 6)
    assert model.log_likelihood(data, fit, **reading) == pytest.approx(expected)
    assert model.bind(data, **reading).log_likelihood(fit) == pytest.approx(expected)


def test_the_log_likelihood_counts_whether_a_hidden_when_held():
    model = dl.compile("""group id order file set Word { hi, ho } weight p ~ beta(1, 1)
        state keen: bool ~ chance(p)
        decision y: bool when keen ~ chance(p)
        decision says: many(Word) when keen ~ chance(p)""")
    data = {"id": [1, 1, 2, 3], "y": ["1", "0", "none", ""], "says": ["hi", "?", "", ""]}
    p = np.array([0.2, 0.7])
    cells = [p * p, p * (1 - p), 1 - p, 1 - p, p * (1 - p) ** 2 + 1 - p]
    expected = np.log(np.mean(cells, axis=1)).sum()
    assert model.score(data, sampled(p=p), via="keen")["log_likelihood"] == pytest.approx(expected)


def test_a_newcomers_log_likelihood_agrees_with_the_log_loss():
    model = dl.compile(
        "group id weight m ~ flat() weight w per id ~ normal(m, 3) decision y: bool ~ logistic(w)"
    )
    scores = model.score({"id": [1, 2], "y": [1, 0]}, sampled(m=np.full(400, 2)))
    assert scores["log_likelihood"] == pytest.approx(-2 * scores["decisions"]["y"]["log_loss"])
    true = stats.norm(2, 3).expect(special.expit)
    assert scores["log_likelihood"] == pytest.approx(np.log(true * (1 - true)), abs=0.1)


def test_the_best_path_is_taken_inside_the_posterior():
    model = dl.compile("""group id order file weight a, b, c ~ normal(0, 5)
        state keen: bool ~ chance(0.4) decision y: bool ~ logistic((a + b + c) * keen)""")
    assert (
        model.filter({"id": [1] * 4, "y": [1] * 4}, RIDGE, path=True)["keen_path"].to_list() == ["true"] * 4
    )


def test_recovery_takes_its_truths_from_the_draws():
    found = dl.recover(SUM, {"id": np.arange(50)}, RIDGE, refits=3, method="map")
    true = found.refits.filter(found.refits["name"].is_in(["a", "b", "c"]))["true"].to_numpy()
    assert true.reshape(3, 3) == pytest.approx(3 * np.eye(3))


@pytest.mark.parametrize("converged", [True, False])
def test_a_fits_json_keeps_its_verdict(converged, tmp_path, caplog):
    (tmp_path / "fit.json").write_text(json.dumps(RIDGE.to_dict() | {"converged": converged}))
    SUM.score({"y": [1]}, tmp_path / "fit.json")
    assert caplog.text.count("did not converge") == (not converged)


def test_a_draw_in_a_fits_json_stands_in_for_its_medians():
    printed = RIDGE.to_dict() | {"draw": {"a": 0, "b": 3, "c": 0}}
    assert SUM.log_likelihood({"y": [1]}, printed) == pytest.approx(np.log(special.expit(1)))


def test_a_fit_gives_a_draw_as_its_weights_where_the_medians_fail(tmp_path):
    model = dl.compile("""weight c, e, g ~ exponential(0.5) weight h ~ normal(0, 10)
        decision y: bool ~ logistic(c + e + g + h)""")
    data = {"y": np.arange(400) < 280}
    model.fit(data, chains=1, draws=200).save(tmp_path / "fit.nc")
    fit = dl.load_fit(tmp_path / "fit.nc")
    for weights in (fit.weights, fit.to_dict()):
        assert model.predict({"id": [1]}, weights)["y[true]"][0] == pytest.approx(0.7, abs=0.03)
