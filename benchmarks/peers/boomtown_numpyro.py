"""Usage: boomtown_numpyro.py MOVES.csv SEED DRAWS.npz"""

import sys

import numpyro_runner  # isort: skip (it sets XLA's flags before JAX starts)

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from boomtown_arrays import LOG_BOUNDS, SCALES, THRESHOLDS, load


def model(moves, directions):
    logs = numpyro.sample("logs", dist.Uniform(*LOG_BOUNDS).expand([4]))
    w_gold, w_rock, w_gold_distance, w_rock_distance = (
        numpyro.deterministic(name, jnp.exp(log)) for name, log in zip(SCALES, logs, strict=True)
    )
    enough_gold, enough_rock = (numpyro.sample(name, dist.Normal(50, 25)) for name in THRESHOLDS)
    gold, rock, moved = moves
    score = w_rock * (rock - enough_rock) - w_gold * (gold - enough_gold)
    numpyro.factor("move", (moved * score - jax.nn.softplus(score)).sum())
    pull, push, closed, chosen = directions
    utility = w_gold / w_gold_distance * pull - w_rock / w_rock_distance * push
    numpyro.factor("direction", (chosen * utility).sum() - jax.nn.logsumexp(utility + closed, axis=0).sum())


numpyro_runner.run(model, *load(sys.argv[1]))
