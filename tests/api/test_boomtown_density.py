"""BoomTown's log density against the paper's equations, and as a function for other people's samplers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats
from scipy.optimize import approx_fprime

from decisionlang.workflows.boomtown_maps import PLAYERS, features

DIRECTIONS = ["north", "south", "east", "west"]
TRUTH = PLAYERS["rock-averse"]


def log_likelihood(moves, w):
    def table(name):
        return moves.select(f"{name}_{each}" for each in DIRECTIONS).to_numpy()

    def pull(name):
        return table(name) / np.where(table(name) > 0, table(f"{name}_distance"), 1)

    moved = moves["move"].to_numpy() == 1
    rock, gold = moves["rock_around"].to_numpy(), moves["gold_around"].to_numpy()
    score = w["w_rock"] * (rock - w["enough_rock"]) - w["w_gold"] * (gold - w["enough_gold"])
    free = ~table("obstacle").all(axis=1)
    utility = w["w_gold"] / w["w_gold_distance"] * pull("gold") - w["w_rock"] / w["w_rock_distance"] * pull(
        "rock"
    )
    ways = special.log_softmax(np.where(table("obstacle"), -np.inf, utility)[moved], axis=1)
    taken = [DIRECTIONS.index(each) for each in moves["direction"].filter(moved)]
    return (
        special.log_expit(np.where(moved, score, -score))[free].sum() + ways[range(len(taken)), taken].sum()
    )


def log_posterior(moves, target, position):
    """The Jacobian is measured, so this holds whichever transform the target uses."""
    weights = target.constrain(position)
    priors = {
        name: stats.loguniform(0.01, 100) if name.startswith("w_") else stats.norm(50, 25) for name in weights
    }
    above, below = (target.constrain(position + sign * 1e-4 * np.eye(len(position))) for sign in (1, -1))
    jacobian = np.array([above[name] - below[name] for name in weights]) / 2e-4
    log_prior = sum(prior.logpdf(weights[name]) for name, prior in priors.items())
    return log_likelihood(moves, weights) + log_prior + np.linalg.slogdet(jacobian)[1]


@pytest.fixture(scope="module")
def target(boomtown, moves):
    return boomtown.bind(moves)


@pytest.fixture(scope="module")
def positions(target):
    return target.initial_position + np.random.default_rng(0).normal(0, 0.3, (3, 6))


@pytest.mark.parametrize(
    "weights", [TRUTH, TRUTH | {"w_gold": 100, "w_gold_distance": 0.01, "enough_rock": -80}]
)
def test_the_log_likelihood_is_the_papers(boomtown, moves, target, weights):
    expected = pytest.approx(log_likelihood(moves, weights), rel=1e-12)
    assert boomtown.log_likelihood(moves, weights) == expected
    assert target.log_likelihood(weights) == expected
    assert boomtown.score(moves, weights)["log_likelihood"] == expected


def test_the_log_density_adds_the_priors_and_the_jacobian(moves, target, positions):
    for position in positions:
        assert target.logdensity_fn(position) == pytest.approx(
            log_posterior(moves, target, position), abs=1e-6
        )


@pytest.mark.parametrize(("wide", "dtype", "tolerance"), [(False, "float32", 1e-4), (True, "float64", 1e-6)])
def test_jit_grad_and_vmap_work_in_either_mode(moves, target, positions, wide, dtype, tolerance):
    with jax.enable_x64(wide):
        values, slopes = jax.jit(jax.vmap(jax.value_and_grad(target.logdensity_fn)))(jnp.asarray(positions))
        eager = jax.grad(target.logdensity_fn)(jnp.asarray(positions[0]))
    assert values.dtype == slopes.dtype == eager.dtype == dtype
    for position, value, slope in zip(positions, np.asarray(values), np.asarray(slopes), strict=True):
        differences = [
            approx_fprime(position, lambda at: log_posterior(moves, target, at), h) for h in (1e-4, -1e-4)
        ]
        assert value == pytest.approx(log_posterior(moves, target, position), rel=tolerance)
        assert slope == pytest.approx(np.mean(differences, axis=0), rel=tolerance, abs=1e-3)
    assert np.asarray(eager) == pytest.approx(np.asarray(slopes)[0], rel=tolerance)


@pytest.mark.parametrize("player", PLAYERS)
def test_about_half_of_the_generated_rows_are_moves(boomtown, player):
    assert 0.4 < boomtown.simulate(features(2001, seed=5), PLAYERS[player])["move"].mean() < 0.6
