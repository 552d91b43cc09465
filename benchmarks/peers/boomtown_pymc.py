"""Usage: boomtown_pymc.py pymc|nutpie MOVES.csv SEED DRAWS.npz"""

import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from boomtown_arrays import LOG_BOUNDS, SCALES, THRESHOLDS, load


def build(moves, directions):
    with pm.Model() as model:
        logs = pm.Uniform("logs", *LOG_BOUNDS, shape=4)
        w_gold, w_rock, w_gold_distance, w_rock_distance = (
            pm.Deterministic(name, pt.exp(logs[at])) for at, name in enumerate(SCALES)
        )
        enough_gold, enough_rock = (pm.Normal(name, 50, 25) for name in THRESHOLDS)
        gold, rock, moved = moves
        score = w_rock * (rock - enough_rock) - w_gold * (gold - enough_gold)
        pm.Potential("move", (moved * score - pt.softplus(score)).sum())
        pull, push, closed, chosen = directions
        utility = w_gold / w_gold_distance * pull - w_rock / w_rock_distance * push
        pm.Potential("direction", (chosen * utility).sum() - pt.logsumexp(utility + closed, axis=0).sum())
    return model


def sample(model, sampler, seed):
    if sampler == "nutpie":
        import nutpie

        compiled = nutpie.compile_pymc_model(model)
        return nutpie.sample(
            compiled, draws=8000, chains=2, seed=seed, adaptation="low_rank", progress_bar=False
        )
    return pm.sample(
        8000,
        chains=2,
        cores=2,
        init="jitter+adapt_full",
        nuts_sampler="pymc",
        random_seed=seed,
        progressbar=False,
        compute_convergence_checks=False,
        model=model,
    )


if __name__ == "__main__":
    posterior = sample(build(*load(sys.argv[2])), sys.argv[1], int(sys.argv[3])).posterior
    np.savez(sys.argv[4], **{name: posterior[name].values for name in (*SCALES, *THRESHOLDS)})
