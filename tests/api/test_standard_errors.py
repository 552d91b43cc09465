"""`mle` and `map` against closed forms."""

import numpy as np
import pytest
from scipy import special, stats

import decisionlang as dl

ROWS = 120
X = np.random.default_rng(0).normal(size=ROWS)
Y = np.random.default_rng(1).random(ROWS) < special.expit(0.5 + X)
LINE = "feature x\nweight a, b ~ {}\ndecision y: bool ~ logistic(a + b * x)\n"
COIN = "weight p ~ beta(2, 3)\ndecision y: bool ~ chance(p)\nreport odds = p / (1 - p)"


def fitted(spec, method="mle", **data):
    result = dl.compile(spec).fit(data, method=method).to_dict()
    return result, result["weights"]


def newton(clusters, prior_precision=0.0):
    """The estimates of a and b, and their classical and clustered standard errors."""
    design, beta = np.column_stack([np.ones(ROWS), X]), np.zeros(2)
    for _ in range(20):
        p = special.expit(design @ beta)
        bread = np.linalg.inv(design.T * (p * (1 - p)) @ design + prior_precision * np.eye(2))
        beta = beta + bread @ (design.T @ (Y - p) - prior_precision * beta)
    scores = np.array([np.bincount(clusters, each * (Y - p)) for each in design.T])
    return beta, np.sqrt(np.diag(bread)), np.sqrt(np.diag(bread @ scores @ scores.T @ bread))


def widening(rows):
    return stats.t.ppf(0.97, rows - 1) * np.sqrt(rows / (rows - 1))


def numbers(weights, *keys):
    return np.array([[weights[name][key] for name in "ab"] for key in keys])


def test_without_a_group_robust_errors_are_by_row():
    result, weights = fitted(LINE.format("normal(0, 0.1)"), x=X, y=Y)
    beta, classical, robust = newton(np.arange(ROWS))
    expected = [beta, classical, robust, beta - widening(ROWS) * robust, beta + widening(ROWS) * robust]
    assert numbers(weights, "estimate", "sd", "robust_sd", "low", "high") == pytest.approx(
        np.array(expected), 1e-4
    )
    assert result["log_likelihood"] == pytest.approx(
        stats.bernoulli(special.expit(beta[0] + beta[1] * X)).logpmf(Y).sum()
    )
    assert not {"mean", "ess", "rhat"} & weights["a"].keys()


def test_robust_errors_are_clustered_by_the_outermost_key():
    spec, player = "group id, game\n" + LINE.format("normal(0, 0.1)"), np.arange(ROWS) % 12
    _, weights = fitted(spec, x=X, y=Y, id=player, game=np.arange(ROWS) % 5)
    assert numbers(weights, "robust_sd")[0] == pytest.approx(newton(player)[2], 1e-4)
    _, weights = fitted(spec, x=X, y=Y, id=player % 2, game=player)
    assert weights["a"]["robust_sd"] is None and weights["a"]["sd"] > 0


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 2020), (1, 1e5), (1e3, 1.7e9)])
def test_a_features_units_and_origin_change_nothing(scale, shift):
    result, weights = fitted(LINE.format("normal(0, 0.1)"), x=X * scale + shift, y=Y)
    slope = numbers(weights, "estimate", "sd", "robust_sd")[:, 1] * scale
    assert slope == pytest.approx(np.array(newton(np.arange(ROWS)))[:, 1], 1e-3)
    assert result["converged"] and not result["warnings"]


@pytest.mark.parametrize("shift", [100, 2020, 1e5])
def test_map_with_flat_priors_is_mle_at_any_origin(shift):
    _, weights = fitted(LINE.format("flat()"), "map", x=X + shift, y=Y)
    assert weights["b"]["sd"] == pytest.approx(newton(np.arange(ROWS))[1][1], 1e-2)


def test_map_adds_the_prior():
    _, weights = fitted(LINE.format("normal(0, 0.1)"), "map", x=X, y=Y)
    assert numbers(weights, "estimate", "sd") == pytest.approx(
        np.array(newton(np.arange(ROWS), 100)[:2]), 1e-4
    )


def test_map_leaves_out_the_jacobian():
    _, weights = fitted(COIN, "map", y=np.arange(20) < 1)
    mode = (1 + 1) / (20 + 1 + 2)
    assert [weights["p"][key] for key in ("estimate", "sd")] == pytest.approx(
        [mode, np.sqrt(mode * (1 - mode) / 23)], 1e-4
    )
    assert weights["p"]["low"] == 0


def test_an_interval_stays_within_the_priors_range(tmp_path):
    fit = dl.compile(COIN).fit({"y": np.arange(20) < 19}, method="mle")
    fit.save(tmp_path / "fit.nc")
    sd = np.sqrt(0.95 * 0.05 / 20)
    for result in (fit.to_dict(), dl.load_fit(tmp_path / "fit.nc").to_dict()):
        assert [result["weights"]["p"][key] for key in ("sd", "low", "high")] == pytest.approx(
            [sd, 0.95 - widening(20) * sd, 1], 1e-4
        )
        assert result["reports"]["odds"]["sd"] == pytest.approx(sd / 0.05**2, 1e-3)


def test_an_optimum_on_the_edge_is_converged_and_has_no_error():
    result, weights = fitted(COIN, y=np.zeros(20, bool))
    assert result["converged"] and weights["p"]["estimate"] == pytest.approx(0, abs=1e-6)
    assert [weights["p"][key] for key in ("sd", "robust_sd", "low", "high")] == [None] * 4
    assert any("edge" in note and "`p`" in note for note in result["notes"])


@pytest.mark.parametrize("prior", ["normal(0, 0.1)", "halfnormal(1)"])
def test_separated_choices_have_no_maximum(prior):
    result, weights = fitted(LINE.format(prior), x=X, y=X > -0.2)
    assert not result["converged"] and "no best value for `a` and `b`" in result["warnings"][0]
    assert weights["b"]["sd"] is weights["b"]["robust_sd"] is None


def test_partial_separation_spares_the_other_weights():
    result, weights = fitted(LINE.format("normal(0, 0.1)"), x=1.0 * (X > 0), y=Y | (X > 0))
    assert not result["converged"] and "no best value for `b`:" in result["warnings"][0]
    rest = Y[X <= 0]
    assert weights["a"]["sd"] == pytest.approx(np.sqrt(1 / rest.sum() + 1 / (~rest).sum()), 1e-4)
