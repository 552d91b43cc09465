import json
import pickle

import numpy as np
import pytest
from sample_fits import MODE, STAGE, healthy, noise, optimum, posterior, quantity
from scipy import stats

from decisionlang.results.fit import GroupedFit


def test_summary_lists_weights_then_thresholds_then_reports():
    table = healthy().summary()
    assert table["name"].to_list() == ["asc[train]", "asc[car]", "enough", "ratio"]
    assert table["fixed"].to_list() == [False, True, False, False]
    assert table["unidentified"].to_list() == [False, False, True, False]


def test_a_posterior_as_json():
    fit = healthy()
    result = fit.to_dict()
    assert list(result["weights"]) == ["asc[train]", "asc[car]", "enough"]
    assert list(result["reports"]) == ["ratio"]
    assert {"estimate", "mean", "sd", "low", "high", "ess", "rhat"} <= set(result["weights"]["enough"])
    assert result["weights"]["enough"]["estimate"] == np.median(fit.draws["enough"])
    assert result["weights"]["asc[car]"]["rhat"] is None


def test_an_optimum_as_json():
    result = optimum().to_dict()
    train, edge = result["weights"]["asc[train]"], result["weights"]["edge"]
    assert result["log_likelihood"] == -5331.252
    assert not {"mean", "ess", "rhat"} & set(train)
    assert (train["sd"], train["robust_sd"]) == (0.25, 0.5)
    assert (train["low"], train["high"]) == pytest.approx(stats.norm(1.5, 0.25).interval(0.94))
    assert (edge["sd"], edge["robust_sd"], edge["low"], edge["high"]) == (None,) * 4
    assert "robust_sd" not in optimum("map").to_dict()["weights"]["edge"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("bad", "estimate"), [(np.inf, 59.5), (np.nan, None)])
def test_a_report_that_is_not_finite_stays_strict_json(bad, estimate):
    draws = np.arange(120.0).reshape(2, 60)
    draws[1, 40:] = bad
    fit = posterior(quantity("ratio", draws, kind="report"))
    assert fit.judge() == []
    report = json.loads(json.dumps(fit.to_dict(), allow_nan=False))["reports"]["ratio"]
    assert (report["estimate"], report["mean"], report["high"]) == (estimate, None, None)


def test_weights_nest_by_option_and_leave_out_reports():
    fit = posterior(
        quantity("transition", [[[[1, 2], [3, 4]]]], STAGE, STAGE), quantity("r", [[1]], kind="report")
    )
    assert fit.weights == {"transition": {"calm": {"calm": 1, "angry": 2}, "angry": {"calm": 3, "angry": 4}}}
    assert fit.summary()["name"][2] == "transition[angry,calm]"


def test_point_estimates_of_shares_add_up_to_one():
    shares = np.insert(np.random.default_rng(0).dirichlet([1, 1, 1], (2, 2000)), 0, 0, axis=-1)
    fit = posterior(quantity("share", shares, ("S", tuple("abcd")), fixed=[True, False, False, False]))
    assert fit.weights["share"] == pytest.approx({"a": 0, "b": 1 / 3, "c": 1 / 3, "d": 1 / 3}, abs=0.02)
    assert sum(fit.weights["share"].values()) == pytest.approx(1, abs=1e-12)


def test_arviz_gets_labelled_draws():
    draws = noise(2, 10, 2)
    tree = posterior(quantity("asc", draws, MODE)).to_arviz()
    np.testing.assert_array_equal(tree["posterior"]["asc"].sel(Mode="car"), draws[..., 1])


def test_groups_keep_their_labels_and_one_failure_marks_them_all():
    fits = pickle.loads(pickle.dumps(GroupedFit("level", {1: optimum(), "x": optimum(converged=False)})))
    assert fits[1] is fits["1"] and not fits.converged
    assert fits.summary()["group"].to_list() == ["1"] * 3 + ["x"] * 3
    assert list(fits.to_dict()["groups"]) == ["1", "x"]
    assert "NOT CONVERGED for `x`" in repr(fits) and "NOT CONVERGED" in repr(fits["x"])
