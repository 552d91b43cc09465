"""Usage: electricity_numpyro.py centred|non-centred LONG.csv SEED DRAWS.npz"""

import sys

import numpyro_runner  # isort: skip (it sets XLA's flags before JAX starts)

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

ATTRIBUTES = ["pf", "cl", "loc", "wk", "tod", "seas"]


def load(path):
    """How far each rejected offer lies from the chosen one, as [attribute, rival, choice, person]."""
    lines = np.genfromtxt(path, delimiter=",", names=True, dtype=None)
    offers = np.stack([lines[name] for name in ATTRIBUTES]).reshape(6, -1, 4).astype(float)
    chosen, people = (
        lines["choice"].astype(bool).reshape(-1, 4),
        np.unique(lines["id"][::4], return_inverse=True)[1],
    )
    gaps = offers[:, ~chosen].reshape(6, -1, 3) - offers[:, chosen][..., None]
    turns = np.arange(len(people)) - np.searchsorted(people, people)
    padded, made = (
        np.zeros((6, 3, turns.max() + 1, people.max() + 1)),
        np.zeros((turns.max() + 1, people.max() + 1)),
    )
    padded[:, :, turns, people], made[turns, people] = gaps.swapaxes(1, 2), 1
    return padded, made


def model(gaps, made):
    typical = numpyro.sample("typical", dist.Normal(0, 10).expand([6]))[:, None]
    spread = numpyro.sample("spread", dist.HalfNormal(3).expand([6]))[:, None]
    shape = (6, made.shape[1])
    if sys.argv[1] == "centred":
        taste = numpyro.sample("own", dist.Normal(typical, spread).expand(shape))
    else:
        taste = typical + spread * numpyro.sample("own", dist.Normal().expand(shape))
    odds = jnp.exp(sum(taste[at] * gaps[at] for at in range(6)))
    numpyro.factor("choice", -(made * jnp.log(1 + odds[0] + odds[1] + odds[2])).sum())


numpyro_runner.run(model, *load(sys.argv[2]), dense=[("typical", "spread")], draws=2000)
