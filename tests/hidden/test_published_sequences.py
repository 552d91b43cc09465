"""Figures that others have published, or that were worked out by enumeration, on real data."""

from pathlib import Path

import pytest
from small_stories import example

import decisionlang as dl

HERE = Path(__file__).parent

# Shares from stratEst's rendering of Dal Bó and Fréchette (2011), table 7; then gamma and the log-likelihood.
STRATEGIES = {
    "D5R32": ([0.92, 0, 0, 0.08, 0, 0], 0.362, -199.145),
    "D5R40": ([0.78, 0.08, 0.04, 0.10, 0, 0], 0.541, -524.868),
    "D5R48": ([0.53, 0.07, 0, 0.38, 0.02, 0], 0.428, -456.051),
    "D75R32": ([0.65, 0, 0, 0.35, 0, 0], 0.447, -527.995),
    "D75R40": ([0.11, 0.30, 0.27, 0.33, 0, 0], 0.435, -310.905),
    "D75R48": ([0, 0.08, 0.12, 0.56, 0, 0.24], 0.287, -198.230),
}

TWO_CLASSES = """
set Mode { train = 1, sm = 2, car = 3 }
keep purpose in [1, 3] and choice != 0
feature season_ticket: bool from "GA"
feature time[Mode] from "{}_TT"
feature fare[Mode] from "{}_CO"
feature offered[Mode]: bool from "{}_AV"
weight asc[Mode except sm], b_time, b_cost ~ normal(0, 10)
weight share ~ uniform(0, 1)
state unhurried: bool per row ~ chance(share)
let cost = 0 if season_ticket and Mode != car else fare
decision choice: Mode ~ softmax(asc + (0 if unhurried else b_time) * time / 100 + b_cost * cost / 100)
  mask when not offered
"""


def estimates(fit):
    found = fit.to_dict()
    return {name: each["estimate"] for name, each in (found["weights"] | found["reports"]).items()}


def test_ssharp_has_the_enumerated_log_likelihood(real_data):
    model = dl.load(HERE / "ssharp_draft.dec")
    found = model.log_likelihood(real_data / "ssharp.csv", HERE / "ssharp_draft.json", where="seed == 1")
    assert found == pytest.approx(-195.948308, abs=1e-6)


def test_strategy_shares_by_treatment(real_data):
    fits = example("strategies").fit(real_data / "df2011.csv", method="mle", by="treatment")
    assert set(fits) == set(STRATEGIES)
    for treatment, (shares, gamma, log_likelihood) in STRATEGIES.items():
        fit, found = fits[treatment], estimates(fits[treatment])
        names = ["alld", "allc", "grim", "tft", "wsls", "t2"]
        assert fit.converged
        assert [found[f"share[{name}]"] for name in names] == pytest.approx(shares, abs=0.006)
        assert (found["gamma"], fit.log_likelihood) == pytest.approx((gamma, log_likelihood), abs=6e-4)


def test_bandit_has_the_posterior_that_rlssm_publishes(real_data):
    fit = example("bandit").fit(real_data / "bandit.csv", where="participant == 20", chains=2, draws=500)
    published = {"rate_gain": (0.115, 0.064), "rate_loss": (0.362, 0.180), "sensitivity": (0.346, 0.058)}
    for name, (mean, sd) in published.items():
        found = fit.to_dict()["reports"][name]
        assert (found["mean"], found["sd"]) == pytest.approx((mean, sd), abs=0.25 * sd)


def test_swissmetro_with_two_classes_drawn_for_each_row(real_data):
    fit = dl.compile(TWO_CLASSES).fit(real_data / "swissmetro.dat", method="mle")
    published = {"asc[train]": -0.398, "asc[car]": 0.125, "b_time": -2.80, "b_cost": -1.26, "share": 0.251}
    assert fit.log_likelihood == pytest.approx(-5208.498, abs=6e-4)
    assert {name: estimates(fit)[name] for name in published} == pytest.approx(published, rel=5e-3)
