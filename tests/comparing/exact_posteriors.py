"""Fits whose draws come from a known posterior, so that no sampler has to run."""

import numpy as np
import polars as pl

import decisionlang as dl
from decisionlang.results.fit import Fit, Quantity

COIN = "weight p ~ beta(1, 1)\ndecision won: bool ~ chance(p)"


def drawn(name, draws, *axes, per=None):
    values = np.asarray(draws, float).reshape(2, -1, *np.shape(draws)[1:])
    flags = np.zeros(values.shape[2:], bool)
    return Quantity(name, "weight", axes, values, flags, flags, per=per)


def everyone(count):
    return "id", tuple(map(str, range(count)))


def posterior(spec, data, *quantities, **options):
    data = pl.DataFrame(data)
    sources = dl.compile(spec).sources
    return Fit(
        method="nuts", quantities=quantities, rows=len(data), sources=sources, data=data, options=options
    )


def coin(data, wins, losses, spec=COIN, draws=1000, **options):
    return posterior(
        spec, data, drawn("p", np.random.default_rng(0).beta(1 + wins, 1 + losses, draws)), **options
    )


def tosses(wins, each):
    """Each player's wins, and then their losses."""
    won = np.arange(each) < np.array(wins)[:, None]
    players, rounds = np.indices(won.shape)
    return {"id": players.ravel(), "round": rounds.ravel(), "won": won.ravel()}
