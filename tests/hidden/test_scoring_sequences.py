"""What `score` and `filter` count, hide, show and average."""

import logging
import math

import numpy as np
import pytest
from small_stories import WEATHER, WEATHER_WEIGHTS, days, weather_filter

import decisionlang as dl
from decisionlang.engine import answering

COATS = [1, 1, 0, None, 1, 0]
BEFORE, SEEN, AFTER = weather_filter(COATS).T


@pytest.fixture(scope="module")
def weather():
    return dl.compile(WEATHER)


def tally(chances):
    """For a bool whose actual value had these probabilities."""
    chances = np.array(chances)
    return pytest.approx(
        {"rows": len(chances), "accuracy": (chances > 0.5).mean(), "log_loss": -np.log(chances).mean()}
    )


def test_rows_that_are_not_counted_still_shape_beliefs(weather):
    found = weather.score(days(COATS), WEATHER_WEIGHTS, score_where="hour > 2")
    assert (found["rows"], found["log_likelihood"]) == (4, pytest.approx(np.log(SEEN[2:]).sum()))
    assert found["decisions"] == {"coat": tally(SEEN[[2, 4, 5]])}


def test_a_report_is_scored_at_its_line_and_a_state_after_the_last_decision(weather):
    table = days(COATS) | {"sky": ["yes", "yes", "no", "no", "", "yes"]}
    found = weather.score(table, WEATHER_WEIGHTS, truth={"rain": "sky", "wet": "sky"})["truth"]
    for name, wet in [("rain", BEFORE), ("wet", AFTER)]:
        assert found[name] == tally([wet[0], wet[1], 1 - wet[2], 1 - wet[3], wet[5]])


def test_via_predicts_within_the_likeliest_state(weather):
    found = weather.score(days(COATS), WEATHER_WEIGHTS, via="wet")
    chances = [0.8 if coat == (wet > 0.5) else 0.2 for coat, wet in zip(COATS, BEFORE, strict=True)]
    assert found["decisions"] == {"coat": tally(np.delete(chances, 3))}
    assert found["log_likelihood"] == pytest.approx(np.log(SEEN).sum())


def test_the_filter_hands_its_belief_from_slice_to_slice(weather, monkeypatch):
    monkeypatch.setattr(answering, "ROWS_AT_ONCE", 2)
    np.testing.assert_allclose(weather.filter(days(COATS), WEATHER_WEIGHTS)["wet[true]"], AFTER)


def test_a_hidden_decision_teaches_nothing_and_needs_no_column(weather):
    table = {"day": [1] * 6, "hour": range(6)}
    found = weather.filter(table, WEATHER_WEIGHTS, hide="coat")
    np.testing.assert_allclose(found["wet[true]"], weather_filter([None] * 6)[:, 2])


def test_a_hidden_many_feature_is_empty_and_the_output_says_so(caplog):
    model = dl.compile(
        "set Word { hi, yo } feature heard: many(Word) decision go: bool ~ logistic(heard[hi])"
    )
    with caplog.at_level(logging.INFO, "decisionlang"):
        found = model.log_likelihood({"heard": ["hi"], "go": [1]}, hide="heard")
    assert found == pytest.approx(math.log(0.5))
    assert "`heard` is hidden" in caplog.text


def test_show_gives_the_mean_of_a_number_that_reads_a_state():
    model = dl.compile(WEATHER.replace("report rain = wet", "let degrees = -2 if wet else 10"))
    found = model.filter(days(COATS), WEATHER_WEIGHTS, show="degrees")
    np.testing.assert_allclose(found["degrees"], 10 - 12 * BEFORE)


def test_a_report_may_not_take_the_name_of_another_column():
    model = dl.compile("feature x report go_predicted = 2 * x decision go: bool ~ uniform()")
    with pytest.raises(dl.SpecError, match="would be called `go_predicted`"):
        model.filter({"x": [1], "go": [1]})
    with pytest.raises(dl.SpecError, match="would be called `go_predicted`"):
        list(model.filter_lines(['{"x": 1, "go": 1}']))


def test_a_report_names_the_weight_that_it_lacks(caplog):
    model = dl.compile("weight w ~ normal(0, 1) feature x report r = w * x decision go: bool ~ uniform()")
    assert model.filter({"x": [1], "go": [1]})["r"].to_list() == [None]
    assert "`r` reads `w`, for which no value is given" in caplog.text
    with pytest.raises(dl.DataError, match="`r` reads `w`"):
        model.tracker().belief("r")


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        ("filter", {"via": "rain"}, r"(?s)`rain` is not a state.*`wet`"),
        ("filter", {"show": "ran"}, "did you mean `rain`"),
        ("filter", {"hide": "wet"}, "only a decision or a `many` feature"),
        ("score", {"truth": {"coat": "coat"}}, "`coat` is not a state or a report"),
    ],
)
def test_a_wrong_name_says_what_would_do(weather, call, options, message):
    with pytest.raises(dl.UsageError, match=message):
        getattr(weather, call)(days(COATS), WEATHER_WEIGHTS, **options)


def test_beliefs_average_over_the_draws_of_a_sampled_fit(weather, monkeypatch):
    fit = weather.fit(days(COATS), chains=2, draws=40)
    draws = zip(fit.draws["right"].ravel(), fit.draws["change"].ravel(), strict=True)
    _, seen, after = np.mean([weather_filter(COATS, *draw) for draw in draws], axis=0).T
    np.testing.assert_allclose(weather.filter(days(COATS), fit)["wet[true]"], after)
    with monkeypatch.context() as compiled:
        compiled.setattr(answering, "_WORTH_COMPILING", 0)
        np.testing.assert_allclose(weather.filter(days(COATS), fit)["wet[true]"], after)

    score = weather.score(days(COATS), fit)
    assert score["decisions"] == {"coat": tally(np.delete(seen, 3))}
    assert score["log_likelihood"] == pytest.approx(np.log(seen).sum())

    tracker = weather.tracker(fit)
    for coat, expected in zip(COATS, after, strict=True):
        tracker.observe(coat=coat)
        tracker = weather.load_tracker(tracker.to_dict())
        assert tracker.belief("wet")["true"] == pytest.approx(expected)
        tracker.next_row()
