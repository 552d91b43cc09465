"""`nested` and `ordered` against published fits and closed forms."""

import numpy as np
import pytest
from scipy.special import expit, log_expit, log_softmax

import decisionlang as dl
from decisionlang.bundled import SPECS

RATING = (
    "set Rating { 1..4 } set Step { 1..2 } feature x weight b, cut ~ flat() weight gap[Step] ~ halfnormal(5)"
)


def test_the_swissmetro_nest_is_biogemes(real_data):
    text = (SPECS / "swissmetro.dec").read_text(encoding="utf-8")
    text = text.replace("decision", "set Nest { old, new } weight mu ~ lognormal(0, 1) decision")
    text = text.replace("softmax(", "nested(").replace(
        "cost / 100)", "cost / 100, { sm: new, else: old }, mu)"
    )
    fit = dl.compile(text).fit(real_data / "swissmetro.dat", method="mle", starts=1).to_dict()
    found = [fit["weights"][name]["estimate"] for name in ("asc[train]", "asc[car]", "b_time", "b_cost")]
    assert fit["log_likelihood"] == pytest.approx(-5236.900, abs=1e-3)
    assert found == pytest.approx([-0.512, -0.167, -0.899, -0.857], abs=6e-4)
    assert fit["weights"]["mu"]["estimate"] == pytest.approx(2.05, abs=5e-3)


def test_a_nest_whose_options_are_all_masked_drops_out():
    model = dl.compile("""
    set Mode { bus, tram, car, bike }
    set Nest { public, own }
    feature u[Mode]
    decision mode: Mode ~ nested(u, { bus | tram: public, else: own }, { public: 3, own: 2 })
      mask when missing(u)""")
    data = {"u_bus": [None], "u_tram": [None], "u_car": [0.5], "u_bike": [-0.25], "mode": ["bike"]}
    assert model.log_likelihood(data) == pytest.approx(log_softmax([1, -0.5])[1])


def test_a_nest_of_impossible_options_drops_out():
    model = dl.compile(
        "set S { a, b, c } feature x decision s: S ~ nested({ a: -inf, b: x, c: 0 }, S == a, 2)"
    )
    assert model.log_likelihood({"x": [0.3], "s": ["b"]}) == pytest.approx(log_expit(0.6))


@pytest.mark.parametrize("gaps", ["gap", "gap[1], gap[2]"])
def test_ordered_is_the_cumulative_logit(gaps):
    rng = np.random.default_rng(0)
    x, rating = rng.normal(size=30), rng.integers(1, 5, 30)
    cuts = np.array([-np.inf, -1, -0.5, 1.5, np.inf])
    expected = np.log(expit(cuts[rating] - 0.8 * x) - expit(cuts[rating - 1] - 0.8 * x)).sum()
    model = dl.compile(f"{RATING} decision rating: Rating ~ ordered(b * x, cut, {gaps})")
    weights = {"b": 0.8, "cut": -1, "gap": {"1": 0.5, "2": 2}}
    assert model.log_likelihood({"x": x, "rating": rating}, weights) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("score", "gap", "expected"),
    [
        (1000, 1, -1000 + np.log(np.e - 1)),
        (-1000, 1, -1000 + np.log(1 - 1 / np.e)),
        (0, 1e-20, np.log(1e-20 / 4)),
    ],
)
def test_ordered_keeps_its_tails_and_narrow_steps(score, gap, expected):
    model = dl.compile(f"set Rating {{ 1..3 }} feature x decision rating: Rating ~ ordered(x, 0, {gap})")
    assert model.log_likelihood({"x": [score], "rating": [2]}) == pytest.approx(expected)
