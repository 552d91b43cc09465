"""Intervals from the sandwich, and survey weights."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import decisionlang as dl

LINE = "feature x weight b ~ {} decision buy: bool ~ logistic(b * x)"
RNG = np.random.default_rng(0)
X, PERSONS = RNG.normal(size=60), RNG.integers(500, 1500, 60)
SURVEY = {"x": X, "buy": RNG.logistic(size=60) < X / 2, "persons": PERSONS, "share": PERSONS / PERSONS.sum()}


def numbers(fit):
    return fit.summary().select("estimate", "sd", "robust_sd", "low", "high").row(0)


def half_width(record):
    return (record["high"] - record["low"]) / 2


@pytest.mark.parametrize(("law", "link"), [("logistic", stats.logistic), ("probit", stats.norm)])
def test_equal_clusters_give_students_interval_for_their_means(law, link, tmp_path):
    wins = np.array([3, 12, 9, 15, 6])
    data = {"id": np.repeat(range(5), 20), "won": (np.arange(20) < wins[:, None]).ravel()}
    model = dl.compile(f"group id weight c ~ flat() decision won: bool ~ {law}(c) report twice = 2 * c")
    model.fit(data, method="mle").save(tmp_path / "fit.nc")
    fit, share = dl.load_fit(tmp_path / "fit.nc"), wins.mean() / 20
    error, slope = stats.sem(wins / 20), link.pdf(link.ppf(share))
    weight, report = fit.records()
    assert weight["robust_sd"] == pytest.approx(error * np.sqrt(4 / 5) / slope, 1e-3)
    margin = stats.t.ppf(0.97, 4) * error
    assert [half_width(weight), half_width(report) / 2] == pytest.approx([margin / slope] * 2, 0.03)
    predicted = model.predict(data, fit).to_dict()["shares"]["won"]["true"]
    odds = special.logit([predicted["low"], predicted["high"]])
    assert np.ptp(odds) / 2 == pytest.approx(margin / share / (1 - share), 0.03)


@pytest.mark.parametrize("clusters", [5, 10, 40])
def test_intervals_cover_with_uneven_clusters_and_a_treatment_between_them(clusters):
    model = dl.compile(
        "group id feature x, arm weight c, b, k ~ flat() decision y: bool ~ logistic(c + b * x + k * arm)"
    )
    rng, player = np.random.default_rng(0), np.repeat(range(clusters), np.resize([20, 30, 60], clusters))
    x, hits = np.resize([-1, 1], len(player)), []
    for _ in range(120):
        # Players differ, but by symmetry every weight of the population is 0.
        own = rng.normal(0, 0.6, (2, clusters))[:, player]
        data = {"id": player, "x": x, "arm": player % 2, "y": rng.logistic(size=len(x)) < own[0] + own[1] * x}
        hits += [each["low"] < 0 < each["high"] for each in model.fit(data, method="mle").records()]
    assert 0.91 <= np.mean(hits) < 0.99


def test_a_weight_that_one_cluster_determines_keeps_its_classical_interval():
    data = {"id": np.arange(60) % 6, "x": X, "buy": SURVEY["buy"]}
    model = dl.compile(
        "group id feature x weight b, k ~ flat() decision buy: bool ~ logistic(b * x + k * (id == 2))"
    )
    shared, own = model.fit(data, method="mle").records()
    assert shared["robust_sd"] > 0 and own["robust_sd"] is None
    assert half_width(own) == pytest.approx(stats.norm.ppf(0.97) * own["sd"])


@pytest.mark.parametrize(
    ("method", "prior", "precision"), [("mle", "flat()", 0), ("map", "normal(0, 0.5)", 4)]
)
def test_survey_weights_give_the_sandwich_at_any_scale(method, prior, precision):
    w, y = PERSONS / PERSONS.mean(), SURVEY["buy"]
    b = optimize.brentq(lambda b: w @ (X * (y - special.expit(b * X))) - precision * b, -5, 5)
    p = special.expit(b * X)
    error = np.sqrt(((w * X * (y - p)) ** 2).sum() + precision) / (w @ (X**2 * p * (1 - p)) + precision)
    model = dl.compile(LINE.format(prior))
    first, second = (model.fit(SURVEY, method=method, survey_weights=each) for each in ("persons", "share"))
    (found,) = first.records()
    assert [found[key] for key in ("estimate", "sd", "robust_sd")] == pytest.approx([b, error, error], 1e-3)
    assert numbers(second) == pytest.approx(numbers(first), 1e-5)
    assert second.log_likelihood == pytest.approx(first.log_likelihood)


def test_each_group_scales_its_survey_weights_by_itself():
    model, half = dl.compile(LINE.format("normal(0, 0.5)")), np.arange(60) % 2
    data = SURVEY | {"half": half, "persons": PERSONS * (1 + 99 * half)}
    grouped = model.fit(data, method="map", survey_weights="persons", by="half")
    alone = model.fit(data, method="map", survey_weights="share", where="half == 1")
    assert numbers(grouped[1]) == pytest.approx(numbers(alone), 1e-4)


def test_fits_with_survey_weights_are_cross_validated():
    model = dl.compile(LINE.format("flat()"))
    fits = [model.fit(SURVEY, method="mle", survey_weights=each) for each in ("persons", "share")]
    result = dl.compare(fits)
    assert result.criterion == "kfold" and result.fits[1]["difference"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"method": "mle", "row_weights": "share"}, dl.DataError, "(?s)no whole number.*--survey-weights"),
        ({"row_weights": "share"}, dl.DataError, "--survey-weights"),
        ({"survey_weights": "share"}, dl.UsageError, "`nuts` takes no survey weights"),
        ({"method": "mle", "survey_weights": "share", "row_weights": "persons"}, dl.UsageError, "not both"),
    ],
)
def test_weights_that_would_give_wrong_errors_are_refused(options, error, words):
    with pytest.raises(error, match=words):
        dl.compile(LINE.format("flat()")).fit(SURVEY, **options)
