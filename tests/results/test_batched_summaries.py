import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from decisionlang.diagnostics.summaries import measure


def assorted(chains, length):
    """Independent, sticky, antithetic, skewed, tied, shifted and two-valued draws."""
    noise = np.random.default_rng(length).normal(size=(9, chains, length))
    memories = [signal.lfilter([1], [1, -rate], noise[0]) for rate in (0.5, 0.99, -0.9)]
    shifted = noise[4] + np.arange(chains)[:, None]
    stalling = noise[5].repeat(3, axis=1)[:, :length]
    return np.stack(
        [noise[1], *memories, np.exp(3 * noise[2]), noise[3].round(), shifted, stalling, noise[6] > 0]
    )


@pytest.mark.parametrize(("chains", "length"), [(4, 1000), (2, 101), (3, 8), (2, 11), (1, 203)])
def test_every_statistic_equals_arviz(chains, length):
    entries = assorted(chains, length)
    for draws, found in zip(entries, measure(entries), strict=True):
        compared = draws if chains > 1 else draws[0, length % 2 :].reshape(2, -1)
        with np.errstate(all="ignore"):
            expected = (
                *(np.median(draws), draws.mean(), draws.std(ddof=1)),
                *array_stats.hdi(draws.ravel(), 0.94),
                array_stats.ess(draws, method="bulk"),
                array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
                array_stats.rhat(compared),
            )
        np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_odd_entries_leave_their_neighbours_alone():
    entries = np.random.default_rng(0).normal(size=(4, 2, 50))
    entries[0], entries[1, 0, 0], entries[2, :, :10] = 3.0, np.nan, np.inf
    constant, blank, infinite, ordinary = measure(entries)
    np.testing.assert_equal(constant, (3, 3, 0, 3, 3, np.nan, np.nan, np.nan))
    assert np.isnan(blank).all()
    assert (infinite.median, infinite.high) == (np.median(entries[2]), np.inf) and np.isnan(infinite.rhat)
    assert ordinary == pytest.approx(measure(entries[3:])[0])
