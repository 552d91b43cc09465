"""The density of `per` weights against SciPy, and the exactness of the sampler's coordinates."""

import jax
import numpy as np
import pytest
from scipy import stats

import decisionlang as dl
from decisionlang.data import population
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.jax_library import JAX
from decisionlang.engine.pooling import Evidence, Pooling
from decisionlang.ops.library import NUMPY
from decisionlang.tasks import inputs
from decisionlang.tasks.given import given

DATA = {"id": [1, 1, 1, 2, 3, 3], "game": [1, 1, 2, 1, 1, 2], "go": [1, 0, 1, 1, 0, 0]}
HEAD = "set K { a, b, c }\ngroup id, game\nweight m, s ~ flat()\nlet p = exp(m)\nlet q = exp(s)\n"
PRIORS = {
    "normal(m, q)": lambda m, p, q: stats.norm(m, q),
    "normal(m, q, min = 0)": lambda m, p, q: stats.truncnorm(-m / q, np.inf, m, q),
    "normal(m, q, max = 1)": lambda m, p, q: stats.truncnorm(-np.inf, (1 - m) / q, m, q),
    "normal(m, q, min = -1, max = 2)": lambda m, p, q: stats.truncnorm((-1 - m) / q, (2 - m) / q, m, q),
    "student_t(p, m, q)": lambda m, p, q: stats.t(p, m, q),
    "halfnormal(q)": lambda m, p, q: stats.halfnorm(0, q),
    "lognormal(m, q)": lambda m, p, q: stats.lognorm(q, scale=p),
    "exponential(q)": lambda m, p, q: stats.expon(scale=1 / q),
    "gamma(p, q)": lambda m, p, q: stats.gamma(p, scale=1 / q),
    "beta(p, q)": lambda m, p, q: stats.beta(p, q),
}


def prepared(weights):
    model = dl.compile(f"{HEAD}{weights}\ndecision go: bool ~ logistic(m)")
    dataset = inputs.read(model.story, DATA)
    coordinates = Coordinates(dataset.story, given(dataset.story, {}))
    position = np.random.default_rng(0).normal(0, 0.6, (coordinates.dimension, 1))
    return dataset, coordinates, position


@pytest.mark.parametrize("prior", PRIORS)
def test_a_fitted_prior_has_scipys_density_and_draws(prior):
    dataset, coordinates, position = prepared(f"weight w[K except b] per id ~ {prior}")
    values, log_prior, _ = coordinates.constrain(position)
    weight, (m, s) = dataset.story.weights[-1], position[:2, 0]
    peer = PRIORS[prior](m, np.exp(m), np.exp(s))
    expected = peer.logpdf(values[weight.variable][[0, 2]]).sum(axis=0)
    assert log_prior == pytest.approx(expected.sum())
    assert population.log_density(weight, values) == pytest.approx(expected)
    values[weight.variable] = np.full((3, 3, 1), np.nan)
    drawn = population.drawn(dataset.story, values, np.random.default_rng(1), 500)[weight.variable]
    assert stats.kstest(drawn[[0, 2]].ravel(), peer.cdf).pvalue > 1e-3
    assert not drawn[1].any()


def test_shares_per_player_add_up_for_each_player():
    dataset, coordinates, position = prepared("weight w[K] per id ~ dirichlet({ a: p, b: q, c: 2 })")
    values, log_prior, _ = coordinates.constrain(position)
    weight, alphas = dataset.story.weights[-1], [*np.exp(position[:2, 0]), 2]
    expected = stats.dirichlet(alphas).logpdf(values[weight.variable][..., 0])
    assert log_prior == pytest.approx(expected.sum())
    assert population.log_density(weight, values)[:, 0] == pytest.approx(expected)


def test_games_lie_around_their_own_player():
    dataset, coordinates, position = prepared(
        "weight skill per id ~ normal(m, 1)\nweight form per game ~ normal(skill, q)"
    )
    assert dataset.story.weights[-1].variable.axes[0].options == ("1/1", "1/2", "2/1", "3/1", "3/2")
    (m, s), skill, form = np.split(position[:, 0], [2, 5])
    expected = (
        stats.norm(m).logpdf(skill).sum() + stats.norm(skill[[0, 0, 1, 2, 2]], np.exp(s)).logpdf(form).sum()
    )
    assert coordinates.constrain(position).log_prior == pytest.approx(expected)


def test_the_samplers_coordinates_have_the_jacobian_that_they_claim():
    dataset, coordinates, position = prepared(
        "weight u[K] per id ~ normal(m, q, min = 0)\nweight v per id ~ beta(p, q)\n"
        "weight late ~ normal(0, 1)\n"
        "weight w[K] per id ~ dirichlet(p + u)\nweight form per game ~ gamma(p, v)"
    )
    pooling, rng = Pooling(dataset.graph, coordinates), np.random.default_rng(1)
    evidence = []
    for blank in pooling.no_evidence():
        root = rng.normal(size=blank.curvature.shape)
        rest = (rng.normal(size=each.shape) for each in blank[1:])
        evidence.append(Evidence(np.einsum("iju,kju->iku", root, root), *rest))
    moves = 1e-6 * np.eye(len(position))
    slopes = (
        pooling.apply(position + moves, evidence)[0] - pooling.apply(position - moves, evidence)[0]
    ) / 2e-6
    assert pooling.apply(position, evidence)[1] == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-6)

    def density(position, xp):
        ordinary, log_jacobian = pooling.apply(position, evidence, xp)
        return coordinates.constrain(ordinary, xp).log_prior + log_jacobian

    with jax.enable_x64(True):
        gradient = np.asarray(jax.jit(jax.grad(lambda x: density(x, JAX)[0]))(position))[:, 0]
    numpy = NUMPY
    assert gradient == pytest.approx(
        (density(position + moves, numpy) - density(position - moves, numpy)) / 2e-6, abs=1e-5
    )


@pytest.mark.parametrize(
    "weights, words",
    [
        ("weight w per id ~ normal(0, m)", "`sd` must be above 0"),
        ("weight w per id ~ uniform(0, q)", "`high` must be a fixed number"),
        ("weight w per idd ~ normal(0, 1)", "did you mean `id`"),
        ("feature age\nweight w per id ~ normal(age, 1)", "only weights that have one value for each `id`"),
        ("weight v per game ~ normal(0, 1)\nweight w per id ~ normal(v, 1)", "one value for each `id`"),
        ("feature who: label\nlet x = who == who", "only `per` can read"),
        ("feature k: K\nweight w[K] per k ~ normal(0, 1)", "a table over `K` already"),
    ],
)
def test_a_population_that_makes_no_sense_is_refused(weights, words):
    with pytest.raises(dl.SpecError, match=words):
        prepared(weights)
