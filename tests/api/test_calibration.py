"""A quick, seeded run of benchmarks/calibration.py."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from decisionlang.engine.compiling import compilations


@pytest.fixture
def calibration(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("calibration")


@pytest.mark.parametrize(
    ("case", "rows", "replications"), [("lapses", 30, 6), ("boomtown", 600, 2), ("players", 60, 2)]
)
def test_ranks_are_uniform(calibration, case, rows, replications):
    before = compilations()
    result = calibration.calibrate(getattr(calibration, case)(rows), replications)
    assert result.passed, result.p_values
    assert compilations() - before <= 2  # The gradient, and the sampler.


def test_a_posterior_far_from_normal_matches_quadrature(calibration):
    """Sharper than a few ranks can be."""
    case = calibration.lapses(30)
    data = case.model.simulate(case.features, {"sharpness": 4, "lapse": 0.1, "enough": 0.3})
    draws = case.model.fit(data, draws=4000).draws
    levels = (np.arange(60) + 0.5) / 60
    grids = {name: prior.ppf(levels) for name, prior in case.priors.items()}
    sharpness, lapse, enough = (each[..., None] for each in np.ix_(*grids.values()))
    intended = stats.logistic.cdf(sharpness * (case.features["strength"] - enough))
    act = lapse + (1 - 2 * lapse) * intended
    mass = np.where(data["act"].to_numpy() == 1, act, 1 - act).prod(axis=-1)
    for axis, (name, prior) in enumerate(case.priors.items()):
        exact = np.moveaxis(mass, axis, 0).sum(axis=(1, 2)).cumsum() / mass.sum()
        sampled = stats.ecdf(draws[name].ravel()).cdf.evaluate(prior.ppf(np.arange(1, 61) / 60))
        assert abs(sampled - exact).max() < 0.025, name
    assert stats.skew(draws["sharpness"], axis=None) > 2


@pytest.mark.parametrize(
    ("shift", "width", "passes"), [(0, 1, True), (0.5, 1, False), (0, 0.6, False), (0, 1.6, False)]
)
def test_a_shifted_narrow_or_wide_posterior_fails(calibration, shift, width, passes):
    positions = stats.norm(shift, width).cdf(np.random.default_rng(0).normal(size=200))
    assert calibration.Calibration({"w": positions}, 0).passed == passes
