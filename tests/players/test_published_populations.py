"""Hierarchical fits of public data, against figures from other packages."""

import numpy as np
import pytest

import decisionlang as dl
from decisionlang.bundled import SPECS
from decisionlang.inference.density import Point
from decisionlang.inference.metric import stretched

# NumPyro's posterior means and sds, for pf, cl, loc, wk, tod and seas.
ELECTRICITY = {
    "typical": ([-1.013, -0.235, 2.37, 1.69, -9.76, -9.91], [0.041, 0.026, 0.14, 0.10, 0.36, 0.35]),
    "spread": ([0.224, 0.415, 1.91, 1.27, 2.53, 1.63], [0.020, 0.026, 0.14, 0.10, 0.22, 0.19]),
}
# Apollo's simulated maximum likelihood, with its standard errors.
SWISSMETRO = {
    "asc[train]": (-0.578, 0.083),
    "asc[car]": (0.280, 0.057),
    "b_cost": (-1.66, 0.078),
    "usual": (-3.21, 0.20),
    "spread": (3.66, 0.18),
}


def test_electricity(real_data):
    fit = dl.load(SPECS / "electricity.dec").fit(real_data / "electricity_long.csv", chains=1, draws=400)
    for name, (means, sds) in ELECTRICITY.items():
        assert (abs(fit.draws[name][0].mean(axis=0) - means) < 0.35 * np.array(sds)).all()
        assert fit.draws[name][0].std(axis=0) == pytest.approx(sds, rel=0.25)


def test_swissmetro_with_a_time_weight_for_each_person(real_data):
    own = "weight usual ~ normal(0, 10) weight spread ~ halfnormal(10)"
    own += " weight b_time per id ~ normal(usual, spread)"
    spec = (
        (SPECS / "swissmetro.dec").read_text().replace("b_time, ", "").replace("let cost", f"{own} let cost")
    )
    found = dl.compile("group id\n" + spec).fit(real_data / "swissmetro.dat", chains=1, draws=400).to_dict()
    for name, (estimate, error) in SWISSMETRO.items():
        assert found["weights"][name]["mean"] == pytest.approx(estimate, abs=error / 2)
        assert found["weights"][name]["ess"] > 80


@pytest.mark.parametrize("size", [60, 900])
def test_a_ridge_across_all_players_is_found(size):
    ridge = np.full(size, size**-0.5)

    def evaluate(position):
        return Point(position, 0.0, (1 - 1 / 400) * (ridge @ position) * ridge - position)

    metric = stretched(evaluate, evaluate(np.zeros(size)), np.ones(size), np.random.default_rng(0))
    assert np.linalg.norm(metric.force(ridge)) == pytest.approx(20, rel=1e-3)
