"""The strategies summed out by hand. Usage: strategies_numpyro.py counts|rows GAMES.csv SEED DRAWS.npz

With `counts`, each person is reduced beforehand to how often each strategy mispredicts them. With `rows`,
the model adds up the rows itself.
"""

import csv
import sys

import numpyro_runner  # isort: skip (it sets XLA's flags before JAX starts)

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist


def mispredictions(path):
    """[rows, strategies], and each row's person."""
    with open(path) as file:
        rows = sorted(
            csv.DictReader(file), key=lambda row: [int(row[key]) for key in ("id", "game", "period")]
        )
    wrong, game = [], None
    for row in rows:
        if game != (game := (row["id"], row["game"])):
            own = other = betrayed = False
            punishment = 0
        intended = [True, False, betrayed, other, own != other, punishment > 0]
        own, other = row["choice"] == "d", row["other_choice"] == "d"
        wrong.append([defects != own for defects in intended])
        betrayed = betrayed or own or other
        punishment = punishment - 1 if punishment else 2 * (own or other)
    return np.array(wrong, float), np.unique([int(row["id"]) for row in rows], return_inverse=True)[1]


wrong, people = mispredictions(sys.argv[2])
lengths = np.bincount(people)
counts = np.stack([np.bincount(people, column) for column in wrong.T])


def model():
    share = numpyro.sample("share", dist.Dirichlet(jnp.ones(6)))
    slip = numpyro.sample("slip", dist.Uniform(0, 0.5))
    if sys.argv[1] == "counts":
        by_person = counts * jnp.log(slip) + (lengths - counts) * jnp.log1p(-slip)
    else:
        by_row = jnp.where(wrong == 1, jnp.log(slip), jnp.log1p(-slip))
        by_person = jax.ops.segment_sum(by_row, people, len(lengths), indices_are_sorted=True).T
    numpyro.factor("choices", jax.nn.logsumexp(jnp.log(share)[:, None] + by_person, axis=0).sum())


numpyro_runner.run(model)
