"""Made-up situations for the bundled specs: every column but those that `simulate` draws."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator

from decisionlang.workflows import boomtown_maps

Columns = dict[str, Any]

ATTRIBUTES = ("pf", "cl", "loc", "wk", "tod", "seas")
_KITCHEN = "XXPXX/O...T/X...X/XDXSX"


def _crossed(**sizes: int) -> tuple[Columns, int]:
    """Every combination of these keys, each counted from 1; and how many there are."""
    keys = np.indices(tuple(sizes.values())).reshape(len(sizes), -1) + 1
    return dict(zip(sizes, keys, strict=True)), keys.shape[1]


def rounds(**sizes: int) -> Callable[[Generator], Columns]:
    return lambda _: _crossed(**sizes)[0]


def bandit(rng: Generator) -> Columns:
    keys, rows = _crossed(participant=10, block_label=3, trial_block=60)
    worse, better = np.sort(rng.random((4, rows)).argsort(axis=0)[:2] + 1, axis=0)
    payoffs = np.round(rng.normal(30 + 6 * np.stack([better, worse]), 5))
    return keys | {"cor_option": better, "inc_option": worse, "f_cor": payoffs[0], "f_inc": payoffs[1]}


def journeys(rng: Generator) -> Columns:
    rows = 2000
    columns: Columns = {"purpose": rng.choice([1, 3], rows), "choice": np.ones(rows, int)}
    columns["GA"] = rng.binomial(1, 0.15, rows)
    for mode, minutes, offered in (("train", 170, 1), ("sm", 90, 1), ("car", 140, 0.8)):
        columns[f"{mode}_TT"] = rng.integers(minutes // 2, minutes * 3 // 2, rows)
        columns[f"{mode}_CO"] = rng.integers(20, 160, rows)
        columns[f"{mode}_AV"] = rng.binomial(1, offered, rows)
    return columns


def tariffs(rng: Generator) -> Columns:
    """A rate is fixed, or by time of day, or seasonal; a company is local, or well known, or neither."""
    keys, rows = _crossed(id=100, chid=12, alt=4)
    rate, company = rng.integers(3, size=(2, rows))
    offers = [rng.choice([7, 9], rows) * (rate == 0), rng.choice([0, 1, 5], rows)]
    offers += [flag.astype(int) for flag in (company == 1, company == 2, rate == 1, rate == 2)]
    return keys | dict(zip(ATTRIBUTES, offers, strict=True))


def mine_views(rng: Generator) -> Columns:
    return boomtown_maps.features(2000, int(rng.integers(2**31)))


def mine_positions(rng: Generator) -> pl.DataFrame:
    maps, log = boomtown_maps.positions(1000, int(rng.integers(2**31)))
    return log.with_columns(pl.col("map").replace_strict(maps).str.strip_chars().str.replace_all("\n", "/"))


def kitchen(rng: Generator) -> Columns:
    """Each tick's scene is drawn afresh, and does not follow from the cook's last move."""
    keys, rows = _crossed(player=8, t=200)
    cook, other = rng.random((6, rows)).argsort(axis=0)[:2]
    places = {"x": 1 + cook % 3, "y": 1 + cook // 3, "other_x": 1 + other % 3, "other_y": 1 + other // 3}
    pot = rng.integers(3, size=rows)
    return (
        keys
        | places
        | {
            "layout": np.full(rows, _KITCHEN),
            "facing": rng.choice(["north", "south", "east", "west"], rows),
            "holding": rng.choice(["nothing", "onion", "tomato", "dish", "soup"], rows // 10).repeat(10),
            "soups_cooking": (pot == 1).astype(int),
            "soups_ready": (pot == 2).astype(int),
        }
    )


def _moves(rng: Generator, rows: int) -> np.ndarray:
    return rng.choice(["c", "d"], rows, p=[0.7, 0.3])


def dilemmas(rng: Generator) -> Columns:
    keys, rows = _crossed(id=80, game=4, period=8)
    return keys | {"other_choice": _moves(rng, rows)}


def talks(rng: Generator) -> Columns:
    keys, rows = _crossed(game=60, round=25)
    return keys | {
        "heard": rng.choice(["silence", "offer", "threat"], rows),
        "partner_action": _moves(rng, rows),
    }


def partners(rng: Generator) -> Columns:
    keys, rows = _crossed(seed=8, round=51)
    says = rng.choice(["", "always:cc"], rows, p=[0.9, 0.1])
    return keys | {
        "partner": np.full(rows, "random"),
        "partner_says": says,
        "partner_action": _moves(rng, rows),
    }
