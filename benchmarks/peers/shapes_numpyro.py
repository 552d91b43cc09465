"""The specs in shapes/, as a careful NumPyro user would write them. Rows run along the last axis.

Usage: shapes_numpyro.py NAME DATA.csv SEED DRAWS.npz
"""

import sys

import numpyro_runner  # isort: skip (it sets XLA's flags before JAX starts)

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import polars as pl
from jax.nn import sigmoid, softplus
from numpyro import deterministic, factor, sample

TABLE = pl.read_csv(sys.argv[2])


def numbers(*names):
    return TABLE.select(names).cast(pl.Float64).to_numpy().T.copy().squeeze()


def flags(name, *options):
    return np.array([(TABLE[name] == option).to_numpy() for option in options], float).squeeze()


def normals(sd, *names):
    return [sample(name, dist.Normal(0, sd)) for name in names]


def bernoulli(score, happened):
    factor("choices", (happened * score - softplus(score)).sum())


def tiny():
    def model(share, friend, accept):
        base, greed, goodwill = normals(2, "base", "greed", "goodwill")
        bernoulli(base + greed * share + goodwill * friend, accept)

    return model, *numbers("share", "friend", "accept")


def huge():
    def model(price, gems, bought):
        appeal, (thrift, want) = sample("appeal", dist.Normal(0, 3).expand([2])), normals(3, "thrift", "want")
        small, large = (appeal[at] - thrift * price[at] + want * gems[at] for at in range(2))
        factor(
            "choices",
            (bought[0] * small + bought[1] * large - jnp.log1p(jnp.exp(small) + jnp.exp(large))).sum(),
        )

    return (
        model,
        numbers("price_small", "price_large"),
        numbers("gems_small", "gems_large"),
        flags("bought", "small", "large"),
    )


def menu():
    def model(price, rating, closed, picked):
        thrift, trust, scrolling = normals(2, "thrift", "trust", "scrolling")
        utility = trust * rating - thrift * price - scrolling * np.log(np.arange(1, 201))[:, None]
        factor("choices", (picked * utility).sum() - jax.nn.logsumexp(utility + closed, axis=0).sum())

    price, rating, gone = (
        numbers(*(f"{name}_{item}" for item in range(1, 201))) for name in ("price", "rating", "gone")
    )
    return model, price, rating, np.where(gone, -np.inf, 0), flags("picked", *range(1, 201))


def wide():
    def model(signal, retry):
        bernoulli(sample("effect", dist.Normal(0, 0.3).expand([300])) @ signal, retry)

    return model, numbers(*(f"signal_{at}" for at in range(1, 301))), numbers("retry")


def patience():
    def model(log_amount, delay, sign):
        curve, haste = sample("curve", dist.LogNormal(0, 0.5)), sample("haste", dist.LogNormal(-2, 1))
        sharpness, lapse = sample("sharpness", dist.LogNormal(0, 1)), sample("lapse", dist.Beta(1, 9))
        worth = jnp.exp(curve * log_amount) / (1 + haste * delay)
        meant = sigmoid(sign * sharpness * (worth[1] - worth[0]))
        factor("choices", jnp.log(lapse + (1 - 2 * lapse) * meant).sum())

    return (
        model,
        np.log(numbers("amount_sooner", "amount_later")),
        numbers("delay_sooner", "delay_later"),
        2 * flags("taken", "later") - 1,
    )


def cliff():
    def model(health, foes, flee):
        danger, (calm, panic, caution) = (
            sample("danger", dist.Uniform(0, 100)),
            normals(3, "calm", "panic", "caution"),
        )
        bernoulli(calm + panic * sigmoid((danger - health) / 0.5) + caution * foes, flee)

    return model, *numbers("health", "foes", "flee")


def by_player(values):
    """[…, rows] to [time, …, players], where all have as many rows."""
    return np.moveaxis(values.reshape(*values.shape[:-1], TABLE["player"].n_unique(), -1), -1, 0).copy()


def learners():
    def model(payoff, pulled):
        typical, spread = sample("typical", dist.Normal(-1, 1)), sample("spread", dist.HalfNormal(1))
        sharpness, offsets = (
            sample("sharpness", dist.LogNormal(1, 1)),
            sample("offsets", dist.Normal().expand([pulled.shape[-1]])),
        )
        rate = sigmoid(deterministic("quickness", typical + spread * offsets))

        def step(value, row):
            return value + row[1] * rate * (row[0] - value), value[1] - value[0]

        bernoulli(
            sharpness * jax.lax.scan(step, jnp.zeros(pulled.shape[1:]), (payoff, pulled))[1], pulled[:, 1]
        )

    return (
        model,
        by_player(numbers("payoff_left", "payoff_right")),
        by_player(flags("pulled", "left", "right")),
    )


def moods():
    def model(winnings, bet):
        habit, stickiness = (sample(name, dist.Normal(2, 1).expand([3])) for name in ("habit", "stickiness"))
        swing = sample("swing", dist.Normal(0, 1).expand([2]))
        seen = jnp.exp(habit)[:, None] ** bet / (2 + jnp.exp(habit))[:, None]
        pull = jnp.exp(jnp.array([swing[0], 0, swing[1]])[:, None] * winnings[:, None])
        extra = jnp.expm1(stickiness)[:, None]

        def step(belief, row):
            joint = belief * row[0]
            total = joint.sum(axis=0)
            leaving = joint / total / (row[1].sum(axis=0) + extra * row[1])
            return row[1] * (leaving.sum(axis=0) + extra * leaving), total

        factor("choices", jnp.log(jax.lax.scan(step, jnp.full(bet.shape[1:], 1 / 3), (seen, pull))[1]).sum())

    return model, by_player(numbers("winnings")), by_player(flags("bet", "fold", "call", "raise"))


def marathon():
    def model(signal, sign):
        skill, bias = sample("skill", dist.LogNormal(1, 0.5)), sample("bias", dist.Normal(0, 1))
        drift, recover = (sample(name, dist.Beta(1, 10)) for name in ("drift", "recover"))

        def step(alert, row):
            total = alert * row[0] + (1 - alert) * row[1]
            return recover + (1 - drift - recover) * alert * row[0] / total, total

        seen = sigmoid(sign * skill * signal), sigmoid(sign * bias)
        factor("choices", jnp.log(jax.lax.scan(step, jnp.float64(0.5), seen)[1]).sum())

    return model, numbers("signal"), 2 * numbers("yes") - 1


def uneven():
    """The sequences lie end to end: padded to the longest, they would be thirty times the work."""

    def model(goes_on, bonus, plays):
        (base, lure, grip), fading = normals(2, "base", "lure", "grip"), sample("fading", dist.Beta(2, 2))

        def step(habit, row):
            habit = habit * row[0]
            return habit + fading * (row[1] - habit), habit

        bernoulli(base + lure * bonus + grip * jax.lax.scan(step, jnp.float64(0), (goes_on, plays))[1], plays)

    return model, (numbers("day") > 1) * 1.0, *numbers("bonus", "plays")


# A dense metric of 300 by 300 cannot be learned in a warm-up, nor one over the players.
DENSE = {"wide": False, "learners": [("typical", "spread", "sharpness")]}
numpyro_runner.run(*globals()[sys.argv[1]](), dense=DENSE.get(sys.argv[1], True), draws=2000)
