import os
import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

from decisionlang.diagnostics import convergence
from decisionlang.engine.compiling import compilations
from decisionlang.inference import chain
from decisionlang.inference.density import Density, NoFiniteStart
from decisionlang.inference.nuts import sample
from decisionlang.inference.splitmix import SPLITMIX

LEVELS = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])


def normal(x, arrays):
    mean, whitener = arrays
    return -jnp.sum((whitener @ (x - mean)) ** 2) / 2


STANDARD = Density(normal, (np.zeros(6), np.eye(6)), 6)

# Each takes a position of two coordinates and a parameter. They share one program, to compile only once.
PLANAR = {
    "log-gamma": lambda x, shape: jnp.sum(shape * x - jnp.exp(x)),
    "logit-beta": lambda x, b: jnp.sum(0.7 * jax.nn.log_sigmoid(x) + b * jax.nn.log_sigmoid(-x)),
    "student": lambda x, nu: -(nu + 1) / 2 * jnp.sum(jnp.log1p(x**2 / nu)),
    "banana": lambda x, bend: -(x[0] ** 2 + (x[1] - bend * x[0] ** 2) ** 2) / 2,
    "laplace": lambda x, centre: -jnp.sum(jnp.abs(x - centre)),
    "walled": lambda x, wall: jnp.where(x[0] > wall, -x @ x / 2, jnp.nan),
    "two peaks": lambda x, drop: jnp.logaddexp(-jnp.sum((x - 9) ** 2), -jnp.sum((x + 9) ** 2) - drop),
    "spike": lambda x, lead: jnp.logaddexp(lead - 100 * jnp.sum((x - 9) ** 2), -jnp.sum((x + 9) ** 2)),
}


def planar(name, parameter):
    def fn(x, arrays):
        return jax.lax.switch(arrays[0], list(PLANAR.values()), x, arrays[1])

    return Density(fn, (np.array(list(PLANAR).index(name)), np.array(float(parameter))), 2)


def run(density, starts=None, **options):
    starts = np.zeros((1, density.dimension)) if starts is None else np.array(starts, dtype=float)
    return sample(density, starts, **{"chains": 2, "draws": 10_000, "seed": 0} | options)


def kinds(samples):
    return {warmup.kind for warmup in samples.warmups}


def assert_mean(values, expected):
    assert array_stats.ess(values, method="mean") > values.size / 50
    assert abs(values.mean() - expected) < 4.5 * array_stats.mcse(values, method="mean")


def assert_follows(draws, distribution):
    for level in LEVELS:
        assert_mean((draws < distribution.ppf(level)).astype(float), level)


def test_a_correlated_badly_scaled_normal_takes_three_steps_a_draw():
    rng = np.random.default_rng(0)
    root = np.logspace(-5, 4, 6)[:, None] * (1 + rng.normal(size=(6, 6)) / 20)
    mean, whitener = root @ rng.normal(0, 30, 6), np.linalg.inv(root)
    samples = run(Density(normal, (mean, whitener), 6))
    assert kinds(samples) == {"short"}
    assert samples.stats["n_steps"].mean() < 3.1
    whitened = (samples.positions - mean) @ whitener.T
    np.testing.assert_allclose(samples.stats["lp"], -np.sum(whitened**2, axis=-1) / 2, atol=1e-6)
    assert samples.stats["acceptance_rate"].min() > 0.999
    assert_follows(-2 * samples.stats["lp"], stats.chi2(6))
    assert_follows(2 * samples.stats["energy"], stats.chi2(12))
    for draws in np.moveaxis(whitened, -1, 0):
        assert_follows(draws, stats.norm())
        assert array_stats.ess(draws) > 1.5 * draws.size
        assert array_stats.ess(draws, method="tail", prob=(0.05, 0.95)) > 0.6 * draws.size


@pytest.mark.parametrize(
    ("name", "parameter", "transform", "distribution", "kind"),
    [
        ("log-gamma", 40, np.exp, stats.gamma(40), "short"),
        ("log-gamma", 9, np.exp, stats.gamma(9), "short"),
        ("log-gamma", 0.5, np.exp, stats.gamma(0.5), "full"),
        ("logit-beta", 5, special.expit, stats.beta(0.7, 5), "short"),
        ("student", 3, np.asarray, stats.t(3), "short or full"),
        ("laplace", 1, np.asarray, stats.laplace(1), "full"),
    ],
)
def test_skewed_heavy_tailed_and_kinked_posteriors(name, parameter, transform, distribution, kind):
    samples = run(planar(name, parameter))
    assert kinds(samples) <= set(kind.split(" or "))
    for draws in np.moveaxis(samples.positions, -1, 0):
        assert_follows(transform(draws), distribution)


def test_a_banana():
    samples = run(planar("banana", 1))
    along, across = np.moveaxis(samples.positions, -1, 0)
    assert kinds(samples) == {"full"}
    assert_follows(along, stats.norm())
    assert_follows(across - along**2, stats.norm())


def test_divergences_that_no_step_size_cures_are_reported():
    samples = run(planar("walled", -1), draws=2000)
    assert {warmup.target_acceptance for warmup in samples.warmups} == {0.99}
    assert samples.stats["diverging"].any()
    assert len(samples.abandoned) >= 4 and not convergence.funnel(samples.abandoned, samples.stats)
    assert f"{len(samples.abandoned)} runs diverged" in convergence.restarts(samples.abandoned)[0]
    assert_follows(samples.positions[..., 0], stats.truncnorm(-1, np.inf))


def test_a_funnel_whose_neck_the_chains_miss_fails_however_few_kept_draws_diverge():
    def funnel(x, arrays):
        """The first coordinate is a standard normal. Below -1.6, it shrinks the others ever faster."""
        log_width = -arrays * jnp.logaddexp(0, -4 * (x[0] + 1.6))
        return -(x[0] ** 2) / 2 - jnp.sum((x[1:] * jnp.exp(-log_width)) ** 2 / 2 + log_width)

    samples = run(Density(funnel, np.array(3.0), 4), chains=4, draws=1000)
    assert np.mean(samples.positions[..., 0] < stats.norm.ppf(0.03)) < 0.015
    assert "funnel" in convergence.funnel(samples.abandoned, samples.stats)[0]


def test_eight_schools_against_quadrature():
    effects = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    errors = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

    def schools(x, arrays):
        mean, spread, offsets = x[0], jnp.exp(x[1]), x[2:]
        misses = (arrays[0] - mean - spread * offsets) / arrays[1]
        return x[1] - jnp.log1p(spread**2 / 25) - (mean**2 / 25 + offsets @ offsets + misses @ misses) / 2

    mean, log_spread = np.meshgrid(np.linspace(-20, 30, 200), np.linspace(-14, 6, 300))
    spread = np.exp(log_spread)
    mass = stats.norm.pdf(effects, mean[..., None], np.hypot(errors, spread[..., None])).prod(axis=-1)
    mass *= stats.norm.pdf(mean, 0, 5) * stats.halfcauchy.pdf(spread, scale=5) * spread
    positions = run(Density(schools, (effects, errors), 10)).positions
    for index, grid in enumerate((mean, log_spread)):
        for power in (1, 2):
            assert_mean(positions[..., index] ** power, np.average(grid**power, weights=mass))


def test_many_dimensions_learn_their_scales_and_a_stiff_direction():
    units = np.logspace(-4, 3, 200)
    density = Density(
        lambda x, units: -(jnp.sum((x / units) ** 2) + 50 * jnp.sum(x / units) ** 2) / 2, units, 200
    )
    samples = run(density, draws=1000)
    draws = samples.positions / units
    assert samples.stats["n_steps"].mean() < 40
    assert_mean(draws.sum(axis=-1) ** 2, 200 / (1 + 50 * 200))
    assert_mean(np.sum(draws**2, axis=-1), 199 + 1 / (1 + 50 * 200))


@pytest.mark.parametrize(("drop", "homes"), [(1, [(0, 2), (1,)]), (30, [(0, 1, 2), ()])])
def test_chains_start_in_each_mode_of_comparable_height(drop, homes):
    samples = run(planar("two peaks", drop), [[-5, -5], [4, 5], [12, 9]], chains=3, draws=200)
    assert [mode.chains for mode in samples.modes] == homes
    for mode, centre in zip(samples.modes, (9, -9), strict=True):
        np.testing.assert_allclose(mode.position, centre, atol=0.02)
        np.testing.assert_allclose(samples.positions[list(mode.chains)].mean(axis=1), centre, atol=0.5)


def test_a_single_chain_starts_in_the_heavier_mode_and_not_the_taller():
    samples = run(planar("spike", 2), [[9, 9], [-9, -9]], chains=1, draws=200)
    assert [mode.chains for mode in samples.modes] == [(), (0,)]


@pytest.mark.parametrize("density", [STANDARD, planar("walled", -2)])
def test_the_seed_alone_decides_the_draws(density, monkeypatch):
    first = run(density, draws=300)
    assert not np.isin(first.positions[0], first.positions[1]).any()
    assert not np.isin(first.positions, run(density, draws=300, seed=1).positions).any()
    monkeypatch.setattr(chain, "_CALL_SECONDS", 0.0)
    second = run(density, draws=300, chains=1)
    np.testing.assert_array_equal(first.positions[:1], second.positions)
    assert first.warmups[:1] == second.warmups


def test_a_refit_compiles_nothing_whatever_the_data_draws_or_chains():
    run(STANDARD, draws=10)
    before = compilations()
    samples = run(Density(normal, (np.full(6, 50.0), np.eye(6)), 6), draws=333, chains=5)
    assert compilations() == before
    assert samples.positions.shape == (5, 333, 6)
    assert {values.shape for values in samples.stats.values()} == {(5, 333)}
    assert_mean(samples.positions[..., 0], 50)


def test_callbacks_run_on_the_calling_thread():
    counts = []
    samples = run(
        STANDARD,
        draws=100,
        progress=lambda *both: counts.append((threading.current_thread(), *both)),
    )
    total = sum(100 + warmup.draws for warmup in samples.warmups)
    assert counts[-1] == (threading.current_thread(), total, total)


def test_an_interrupt_stops_the_chains(monkeypatch):
    calls, interrupted, call = [], threading.Event(), chain.Chain._call

    def held(*arguments):
        calls.append(interrupted.wait())
        return call(*arguments)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(chain.Chain, "_call", held)
    others = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        run(STANDARD, progress=interrupt)
    interrupted.set()
    for thread in set(threading.enumerate()) - others:
        thread.join()
    assert len(calls) <= 2


def test_an_interrupt_keeps_the_first_draws_of_the_whole_run():
    def interrupt(done, _):
        if done > 2000:
            raise KeyboardInterrupt

    cut = run(STANDARD, chains=1, draws=2_000_000, progress=interrupt)
    count = cut.positions.shape[1]
    assert cut.interrupted and 1000 < count < 2_000_000
    whole = run(STANDARD, chains=1, draws=count)
    assert not whole.interrupted
    np.testing.assert_array_equal(cut.positions, whole.positions)
    np.testing.assert_array_equal(cut.stats["lp"], whole.stats["lp"])


def test_batched_chains_draw_what_threads_do():
    alone, together = (run(STANDARD, chains=3, draws=300, batched=each) for each in (False, True))
    np.testing.assert_allclose(together.positions, alone.positions, atol=1e-9)
    np.testing.assert_array_equal(together.stats["n_steps"], alone.stats["n_steps"])


def test_a_density_may_leave_some_of_its_arrays_unread():
    arrays = np.ones(6), np.ones((3, 4)), np.int32(1), np.zeros(0)
    samples = run(Density(lambda x, arrays: -(arrays[0] @ x**2) / 2, arrays, 6), draws=1000)
    assert_follows(samples.positions[..., 0], stats.norm())


def test_no_finite_start():
    with pytest.raises(NoFiniteStart):
        run(planar("walled", 1))


def test_a_warm_process_gives_the_same_draws_without_xla_blackjax_or_scipy(tmp_path):
    script = """
import sys
import numpy as np
from decisionlang.engine.compiling import compilations
from decisionlang.inference.density import Density
from decisionlang.inference.nuts import sample
density = Density(lambda x, a: -a * x @ x, np.array(2.0), 2)
samples = sample(density, np.ones((1, 2)), chains=2, draws=50, seed=0)
print(samples.positions.sum(), compilations(), "blackjax" in sys.modules, "scipy.optimize" in sys.modules)
"""
    environment = os.environ | {"DECISIONLANG_CACHE": str(tmp_path)}
    cold, warm = (
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()
        for _ in range(2)
    )
    assert cold[1] == "2"
    assert warm == [cold[0], "0", "False", "False"]


def test_splitmix_matches_its_definition_and_split_keys_are_independent():
    def reference(state):
        while True:
            z = state = (state + 0x9E3779B97F4A7C15) % 2**64
            z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
            z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
            yield z ^ z >> 31

    with jax.enable_x64(True):
        key = jax.random.key(1234567, impl=SPLITMIX)
        bits = jax.random.bits(key, (5,), np.uint64).tolist()
        pairs = jax.jit(
            jax.vmap(lambda i: jax.vmap(jax.random.uniform)(jax.random.split(jax.random.fold_in(key, i))))
        )
        left, right = np.asarray(pairs(np.arange(20_000))).T
    assert bits == [value for value, _ in zip(reference(1234567), range(5), strict=False)]
    assert stats.chisquare(np.histogram2d(left, right, 10, [(0, 1)] * 2)[0].ravel()).pvalue > 1e-3
