"""Simulated data for the specs in shapes/. `scale` multiplies the rows."""

from pathlib import Path

import numpy as np

import decisionlang as dl

SPECS = Path(__file__).parent / "shapes"


def _columns(name, options, values):
    return {f"{name}_{option}": column for option, column in zip(options, values, strict=True)}


def _sequences(lengths, key, clock):
    starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    return {key: np.repeat(np.arange(len(lengths)), lengths), clock: np.arange(len(starts)) - starts + 1}


def tiny(rng, scale):
    rows = int(50 * scale)
    design = {"share": rng.random(rows).round(2), "friend": rng.random(rows) < 0.5}
    return design, {"base": -1, "greed": 3, "goodwill": 0.5}


def huge(rng, scale):
    shape, sizes = (2, int(500_000 * scale)), ["small", "large"]
    design = _columns("price", sizes, rng.gamma(4, 0.5, shape).round(3))
    design |= _columns("gems", sizes, rng.gamma(3, 0.4, shape).round(3))
    return design, {"appeal": {"small": 0.2, "large": -0.3}, "thrift": 0.8, "want": 0.7}


def menu(rng, scale):
    shape, items = (200, int(1000 * scale)), range(1, 201)
    design = _columns("price", items, rng.gamma(3, 1, shape).round(2))
    design |= _columns("rating", items, rng.integers(1, 6, shape))
    design |= _columns("gone", items, rng.random(shape) < 0.2)
    return design, {"thrift": 0.6, "trust": 0.5, "scrolling": 0.4}


def wide(rng, scale):
    rows = int(3000 * scale)
    signals = rng.normal(size=(300, rows)) + 0.5 * rng.normal(size=(10, rows)).repeat(30, axis=0)
    return _columns("signal", range(1, 301), signals.round(3)), {"effect": rng.normal(0, 0.1, 300)}


def patience(rng, scale):
    rows = int(4000 * scale)
    sooner = rng.uniform(5, 40, rows).round(1)
    design = _columns("amount", ["sooner", "later"], [sooner, (sooner * rng.uniform(1, 3, rows)).round(1)])
    design |= _columns("delay", ["sooner", "later"], [rng.integers(0, 3, rows), rng.integers(3, 60, rows)])
    return design, {"curve": 0.8, "haste": 0.04, "sharpness": 0.6, "lapse": 0.05}


def cliff(rng, scale):
    rows = int(3000 * scale)
    design = {"health": rng.uniform(0, 100, rows).round(1), "foes": rng.integers(0, 6, rows)}
    return design, {"danger": 31, "calm": -2.5, "panic": 3, "caution": 0.3}


def learners(rng, scale):
    design = _sequences(np.full(int(40 * scale), 100), "player", "trial")
    tide = np.sin(design["trial"] / 8 + design["player"])
    payoffs = np.stack([tide, -tide]) / 2 + rng.normal(0, 0.5, (2, len(tide)))
    design |= _columns("payoff", ["left", "right"], payoffs.round(2))
    return design, {"typical": -1, "spread": 0.7, "sharpness": 3}


def moods(rng, scale):
    design = _sequences(np.full(int(100 * scale), 40), "player", "hand")
    design["winnings"] = rng.normal(size=len(design["hand"])).round(3)
    return design, {"habit": [2.5, 2, 3], "stickiness": [2.5, 3, 2], "swing": {"wary": -1, "bold": 0.8}}


def marathon(rng, scale):
    rows = int(20_000 * scale)
    design = {"trial": np.arange(rows), "signal": rng.normal(size=rows).round(3)}
    return design, {"skill": 3, "bias": -0.5, "drift": 0.02, "recover": 0.05}


def uneven(rng, scale):
    design = _sequences(
        np.minimum(rng.pareto(0.6, int(300 * scale)) * 2 + 1, 2000).astype(int), "player", "day"
    )
    design["bonus"] = rng.random(len(design["day"])) < 0.2
    return design, {"base": -1.5, "lure": 1, "grip": 2.5, "fading": 0.2}


DESIGNS = {
    each.__name__: each
    for each in (tiny, huge, menu, wide, patience, cliff, learners, moods, marathon, uneven)
}


def simulated(name, scale=1):
    """The table, and the weights that made it."""
    design, truth = DESIGNS[name](np.random.default_rng(0), scale)
    return dl.load(SPECS / f"{name}.dec").simulate(design, truth), truth
