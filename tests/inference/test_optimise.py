import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special

from decisionlang.engine.compiling import compilations
from decisionlang.inference.density import Density, NoFiniteStart
from decisionlang.inference.optimise import climb, curvature, maximise


def logit(weights, arrays):
    features, signs = arrays
    return -jnp.sum(jnp.logaddexp(0, -signs * (features @ weights)))


def logit_problem(size, rows=600):
    """Well-scaled features and choices, with SciPy's optimum and its value."""
    rng = np.random.default_rng(size)
    features = rng.normal(size=(rows, size)) + rng.normal(size=(rows, 1))
    signs = np.sign(features @ rng.normal(size=size) / size + rng.logistic(size=rows))
    signed = features * signs[:, None]
    result = optimize.minimize(
        lambda w: -special.log_expit(signed @ w).sum(),
        np.zeros(size),
        jac=lambda w: -special.expit(-signed @ w) @ signed,
    )
    return features, signs, result.x, -result.fun


def assert_all_reach(optima, value):
    assert all(optimum.converged for optimum in optima)
    np.testing.assert_allclose([optimum.value for optimum in optima], value, rtol=0, atol=1e-5)


def test_prices_in_the_tens_of_thousands_from_any_start():
    features, signs, weights, value = logit_problem(3)
    units = np.array([5e4, 1.0, 1e-4])
    density = Density(logit, (features * units, signs), 3)
    optima = maximise(density, np.random.default_rng(0).normal(0, 2, (10, 3)))
    assert_all_reach(optima, value)
    np.testing.assert_allclose(optima[0].position * units, weights, atol=1e-4)

    before = compilations()
    chances = special.expit(features @ weights)
    expected = (features.T * chances * (1 - chances)) @ features * np.outer(units, units)
    np.testing.assert_allclose(curvature(density, weights / units), expected, rtol=1e-6)
    assert compilations() == before


def test_unidentified_weights_converge_and_show_in_the_curvature():
    features, signs, _, value = logit_problem(3)
    density = Density(logit, (np.column_stack([features, 2 * features[:, 0], 0 * signs]), signs), 5)
    optima = maximise(density, np.random.default_rng(0).normal(size=(4, 5)))
    assert_all_reach(optima, value)
    assert np.linalg.matrix_rank(curvature(density, optima[0].position), rtol=1e-8) == 3


def test_perfect_separation_reaches_the_supremum():
    features = logit_problem(3)[0]
    assert_all_reach(maximise(Density(logit, (features, np.sign(features[:, 0])), 3), np.zeros((1, 3))), 0)


def test_sixty_weights_take_few_gradients():
    features, signs, _, value = logit_problem(60)
    objective = Density(logit, (features * np.logspace(-1, 3, 60), signs), 60).objective
    calls = []
    assert_all_reach([climb(objective.checked(lambda: calls.append(1)), objective(np.zeros(60)))], value)
    assert len(calls) < 300


def test_two_thousand_badly_scaled_dimensions_need_no_dense_hessian():
    units = np.logspace(-4, 3, 2000)
    objective = Density(lambda x, units: -jnp.sum(jnp.hypot(1, x / units - 1)), units, 2000).objective
    calls = []
    assert_all_reach([climb(objective.checked(lambda: calls.append(1)), objective(np.zeros(2000)))], -2000)
    assert len(calls) < 2000


@pytest.mark.parametrize("counts", [(30, 0, 1, 12, 2, 0), (0, 1, 9, 0, 0, 20)])
def test_shares_on_the_edge_even_from_saturated_starts(counts):
    def mixture(logits, likelihoods):
        return jnp.sum(jnp.log(likelihoods @ jax.nn.softmax(jnp.append(logits, 0.0))))

    likelihoods = np.repeat(np.eye(6) + 0.02, counts, axis=0)
    shares = np.full(6, 1 / 6)
    for _ in range(5000):  # EM, which cannot stop short on this concave problem.
        shares *= np.mean(likelihoods / (likelihoods @ shares)[:, None], axis=0)
    rng = np.random.default_rng(0)
    starts = np.vstack([rng.normal(0, 2, (5, 5)), rng.normal(0, 20, (10, 5)), np.full((1, 5), 40)])
    assert_all_reach(maximise(Density(mixture, likelihoods, 5), starts), np.log(likelihoods @ shares).sum())


@pytest.mark.parametrize(("centre", "value"), [(0.3, 0.0), (1.5, -25.0)])
def test_a_bounded_weight_ends_on_its_edge_only_if_it_should(centre, value):
    density = Density(lambda x, centre: -100 * (jax.nn.sigmoid(x[0]) - centre) ** 2, np.array(centre), 1)
    assert_all_reach(maximise(density, np.array([[-900.0], [-40.0], [0.0], [40.0], [900.0]])), value)


def test_peaks_come_best_first_and_a_dip_is_not_one():
    density = Density(lambda x, _: -((x[0] ** 2 - 1) ** 2) + x[0] ** 3 / 10, (), 1)
    heard = []
    optima = maximise(
        density, np.array([[-1.0], [0.0], [1.0]]), progress=lambda *counts: heard.append(counts)
    )
    low, high = np.sort(np.roots([-4, 0.3, 4]))
    np.testing.assert_allclose([optimum.position[0] for optimum in optima], [high, high, low], atol=1e-5)
    assert heard[-1] == (3, 3)


def test_starts_and_steps_where_the_density_is_nan_are_left_out():
    density = Density(lambda x, _: jnp.sum(3 * jnp.log(x) - 100 * x), (), 1)
    (optimum,) = maximise(density, np.array([[-1.0], [2.0]]))
    assert_all_reach([optimum], 3 * np.log(0.03) - 3)
    with pytest.raises(NoFiniteStart):
        maximise(density, np.array([[-1.0], [0.0]]))


def test_an_unbounded_density_does_not_converge():
    (optimum,) = maximise(Density(lambda x, _: x[0] - x[1] ** 2, (), 2), np.ones((1, 2)))
    assert not optimum.converged


def test_nothing_left_to_fit():
    density = Density(lambda x, value: value + jnp.sum(x), np.array(-2.0), 0)
    assert_all_reach(maximise(density, np.zeros((1, 0))), -2)
    assert curvature(density, np.zeros(0)).shape == (0, 0)


def test_a_peak_on_a_kink_is_converged():
    def density(position, _):
        x, y, z = position
        return -3 * jnp.abs(x - y) - 2 * jnp.maximum(z - 1, 0) - ((x - 1) ** 2 + y**2 + (z - 2) ** 2) / 2

    best = maximise(Density(density, (), 3), np.array([[3.0, -2.0, -1.0]]))[0]
    assert best.converged
    np.testing.assert_allclose(best.position, [0.5, 0.5, 1.0], atol=0.03)
