from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from arviz_stats import ess, rhat
from sample_fits import healthy, noise, optimum, posterior, quantity
from scipy import signal, stats

from decisionlang.diagnostics import summaries


def measure(draws):
    return summaries.measure(draws[None])[0]


def judged(draws, **sample_stats):
    fit = posterior(quantity("w", draws), sample_stats=sample_stats)
    return fit, " ".join(fit.judge())


def autoregressive(correlation, *shape):
    return signal.lfilter([1], [1, -correlation], noise(*shape))


def test_statistics_of_a_normal_sample_match_the_distribution():
    found = measure(3 + 2 * noise(4, 10_000))
    assert (found.median, found.mean, found.sd) == pytest.approx((3, 3, 2), abs=0.04)
    assert (found.low, found.high) == pytest.approx(stats.norm(3, 2).interval(0.94), abs=0.15)


def test_the_interval_is_the_densest_one_not_the_central_one():
    found = measure(np.random.default_rng(0).exponential(size=(2, 10_000)))
    assert (found.low, found.high) == pytest.approx((0, -np.log(0.06)), abs=0.08)


def test_mixing_matches_arviz_and_the_closed_form():
    draws = autoregressive(0.5, 4, 5000)
    found, labelled = measure(draws), xr.DataArray(draws, dims=("chain", "draw"))
    assert found.bulk_ess == pytest.approx(draws.size * (1 - 0.5) / (1 + 0.5), rel=0.1)
    assert found.tail_ess == pytest.approx(float(ess(labelled, method="tail", prob=0.05)))
    assert found.rhat == pytest.approx(float(rhat(labelled)))


def test_independent_draws_converge_whatever_is_fixed():
    fit = healthy()
    assert fit.judge() == [] and fit.converged


@pytest.mark.parametrize(
    ("draws", "words"),
    [
        (noise(2, 1000) + np.array([[0], [5]]), "several peaks"),
        (noise(2, 1000) * np.array([[1], [5]]), "the chains disagree about `w`"),
        (noise(1, 1001) + np.linspace(0, 5, 1001), "early and late draws"),
        (autoregressive(0.99, 2, 1000), "too few independent draws of `w`"),
        (noise(2, 3), "3 draws per chain cannot show convergence"),
        (noise(1, 1), "1 draw per chain"),
        (np.ones((2, 100)), "never left its starting point"),
        (np.repeat([[0.0], [1.0]], 100, axis=1), "disagree"),
        (np.where(noise(2, 100) > 2, np.nan, 1), "not finite"),
    ],
)
def test_a_failure_is_named_with_something_to_try(draws, words):
    fit, message = judged(draws)
    assert not fit.converged and words in message and "try" in message
    assert fit.judge() == []


def test_one_good_chain_converges():
    assert judged(noise(1, 4000))[0].converged


@pytest.mark.parametrize(("count", "converged"), [(1, True), (50, False)])
def test_divergences_always_warn_and_fail_when_common(count, converged):
    fit, message = judged(noise(2, 1000), diverging=(np.arange(2000) < count).reshape(2, -1))
    assert fit.converged == converged and f"{count} of 2,000 draws diverged" in message


def test_saturated_trees_are_slow_but_not_wrong():
    fit, message = judged(noise(2, 1000), reached_max_treedepth=np.ones((2, 1000), bool))
    assert fit.converged and "100% of the draws" in message


def test_judging_never_clears_an_earlier_failure():
    for fit in (posterior(quantity("w", noise(2, 1000)), converged=False), optimum(converged=False)):
        assert fit.judge() == [] and not fit.converged


def players(draws):
    axis = ("id", tuple(map(str, range(draws.shape[-1]))))
    return posterior(replace(quantity("w", draws, axis), per="id"))


def test_among_many_players_a_few_may_miss_the_limits_by_chance():
    draws = np.moveaxis(autoregressive(0.6, 200, 4, 1000), 0, -1)
    draws[0, :, 0] += 0.5
    fit = players(draws)
    assert 1.01 < fit.summary()["rhat"].max() < 1.05 and fit.judge() == []
    assert posterior(replace(fit.quantities[0], per=None)).judge()


@pytest.mark.parametrize(("count", "shift"), [(1, 2.0), (10, 0.4)], ids=["one far off", "many a little"])
def test_players_who_miss_the_limits_by_more_than_chance_fail(count, shift):
    draws = noise(4, 1000, 60)
    draws[0, :, :count] += shift
    assert "the chains disagree about `w[" in players(draws).judge()[0]
