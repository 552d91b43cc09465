import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import betaln, gammaln
from speaking import ANY_DECISION

import decisionlang as dl
from decisionlang.ops.priors import PRIORS


def truncated(law, low, high):
    return lambda w: law.logpdf(w) - np.log(law.cdf(high) - law.cdf(low))


# The log density and the range of each.
SCALARS = {
    "normal(1, 2)": (stats.norm(1, 2).logpdf, -np.inf, np.inf),
    "normal(sd = 2, mean = 1, min = 0)": (stats.truncnorm(-0.5, np.inf, 1, 2).logpdf, 0, np.inf),
    "normal(1, 2, max = 0)": (stats.truncnorm(-np.inf, -0.5, 1, 2).logpdf, -np.inf, 0),
    "normal(0, 1, min = -1, max = 3)": (stats.truncnorm(-1, 3).logpdf, -1, 3),
    "normal(0, 0.1, min = 5)": (stats.truncnorm(50, np.inf, 0, 0.1).logpdf, 5, np.inf),
    "student_t(3, 1, 2)": (stats.t(3, 1, 2).logpdf, -np.inf, np.inf),
    "student_t(3, 1, 2, min = 2, max = 9)": (truncated(stats.t(3, 1, 2), 2, 9), 2, 9),
    "halfnormal(3)": (stats.halfnorm(0, 3).logpdf, 0, np.inf),
    "lognormal(1, 0.5)": (stats.lognorm(0.5, 0, np.e).logpdf, 0, np.inf),
    "exponential(4)": (stats.expon(0, 1 / 4).logpdf, 0, np.inf),
    "gamma(2.5, 4)": (stats.gamma(2.5, 0, 1 / 4).logpdf, 0, np.inf),
    "beta(0.5, 3)": (stats.beta(0.5, 3).logpdf, 0, 1),
    "uniform(-2, 2 + 1)": (stats.uniform(-2, 5).logpdf, -2, 3),
    "jeffreys(0.01, 100)": (stats.loguniform(0.01, 100).logpdf, 0.01, 100),
    "jeffreys()": (lambda w: -np.log(w), 0, np.inf),
    "flat()": (lambda w: 0.0, -np.inf, np.inf),
    "wide(2)": (stats.norm(0, 20).logpdf, -np.inf, np.inf),
}


def prior_alone(weights, **options):
    """Its one decision has probability 1."""
    above = "set S { a, b, c, d } set T { u, v } let wide(s) = normal(0, 10 * s)"
    return dl.compile(f"{above} {weights} decision done: bool ~ true").bind({"done": [1]}, **options)


def check_density(target, free, log_density):
    """`free` lists the weights' values that are not settled by the others."""
    size = len(target.initial_position)
    for position in np.random.default_rng(0).normal(size=(3, size)):
        steps = [
            [free(target.constrain(position + sign * step)) for step in 1e-6 * np.eye(size)]
            for sign in (1, -1)
        ]
        log_jacobian = np.linalg.slogdet(np.subtract(*steps) / 2e-6)[1]
        expected = log_density(target.constrain(position)) + log_jacobian
        assert_allclose(target.logdensity_fn(position), expected, atol=1e-5)


@pytest.fixture(scope="module")
def every_scalar():
    return prior_alone(" ".join(f"weight w{at} ~ {prior}" for at, prior in enumerate(SCALARS)))


def test_each_density_with_its_jacobian(every_scalar):
    def log_density(weights):
        return sum(law(weights[f"w{at}"]) for at, (law, _, _) in enumerate(SCALARS.values()))

    check_density(every_scalar, lambda weights: list(weights.values()), log_density)


def test_the_prior_sets_the_range(every_scalar):
    ends = every_scalar.constrain(np.outer([-200, 200], np.ones(len(SCALARS))))
    for found, (_, low, high) in zip(ends.values(), SCALARS.values(), strict=True):
        assert_allclose(np.clip(np.sort(found), -200, 200), np.clip([low, high], -200, 200), atol=1e-12)


def test_every_prior_is_tried():
    assert {each.partition("(")[0] for each in SCALARS} >= set(PRIORS) - {"dirichlet"}


def test_a_density_that_piles_up_at_its_edge_stays_exact_there():
    target = prior_alone("weight p ~ beta(0.1, 0.1) weight g ~ gamma(0.001, 2)")
    expected = (-0.1 * 60 - betaln(0.1, 0.1)) + (0.001 * (np.log(2) - 800) - gammaln(0.001))
    assert_allclose(target.logdensity_fn(np.array([60.0, -800.0])), expected)


def test_tables_of_parameters_with_except_and_a_pin():
    prior = "normal({ b: 1, else: 0 }, { u: 1, v: 2 }, min = { c: 0, else: -inf })"
    target = prior_alone(f"weight w[S except a, T] ~ {prior}", set={"w": {"d": {"u": 7}}})

    def log_density(weights):
        w = weights["w"]
        assert w[0].tolist() == [0, 0] and w[3, 0] == 7
        parts = [stats.norm(1, [1, 2]).logpdf(w[1]), stats.halfnorm(0, [1, 2]).logpdf(w[2])]
        return np.sum(parts) + stats.norm(0, 2).logpdf(w[3, 1])

    check_density(target, lambda weights: weights["w"].ravel()[[2, 3, 4, 5, 7]], log_density)


def test_dirichlet_rows_zeros_and_pinned_shares():
    target = prior_alone(
        """set Long { 1..10 }
        weight rows[T, S] ~ dirichlet({ u: { a: 2, b: 0, c: 0.5, d: 3 }, v: 1.5 })
        weight some[S except b] ~ dirichlet(2)
        weight held[S] ~ dirichlet({ a: 1, b: 2, c: 3, d: 4 })
        weight long[Long] ~ dirichlet(Long)""",
        set={"held": {"b": 0.2}},
    )

    def shares(weights):
        rows, some, held, long = weights.values()
        assert (rows[0, 1], some[1], held[1]) == (0, 0, 0.2)
        return [rows[0, [0, 2, 3]], rows[1], some[[0, 2, 3]], held[[0, 2, 3]] / 0.8, long]

    def log_density(weights):
        concentrations = [[2, 0.5, 3], [1.5] * 4, [2] * 3, [1, 3, 4], range(1, 11)]
        return sum(map(stats.dirichlet.logpdf, shares(weights), map(list, concentrations)))

    check_density(
        target, lambda weights: np.concatenate([each[:-1] for each in shares(weights)]), log_density
    )


def test_features_are_drawn_from_the_same_laws():
    proper = [prior for prior in SCALARS if prior not in ("jeffreys()", "flat()")]
    features = " ".join(f"feature x{at} ~ {prior}" for at, prior in enumerate(proper))
    model = dl.compile(f"let wide(s) = normal(0, 10 * s) feature n {features}{ANY_DECISION}")
    drawn = model.simulate({"n": np.zeros(2000)})
    for at, prior in enumerate(proper):
        log_density = SCALARS[prior][0]
        grid = np.linspace(*np.quantile(drawn[f"x{at}"], [0.2, 0.7]), 2000)
        assert np.trapezoid(np.exp(log_density(grid)), grid) == pytest.approx(0.5, abs=0.04), prior
