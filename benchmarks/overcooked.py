"""Fits overcooked.dec with some kitchens left out, and scores it on their cooks beside simple predictors."""

import argparse
import contextlib
import time

import numpy as np
import polars as pl
from measuring import ROOT, real_data, table

import decisionlang as dl


def actions(moves):
    """Each row's action and the same cook's one before it, as numbers; the last number is for none."""
    now = moves["action"].cast(pl.Enum(["stay", "north", "south", "east", "west", "interact"])).to_physical()
    before = moves.with_columns(now).select(pl.col("action").shift().over("player").fill_null(6))["action"]
    return now.to_numpy(), before.to_numpy()


def baselines(train, test):
    """The log-likelihood of `test` under each, with its numbers fitted to `train`."""
    now, before = actions(train)
    counts = np.ones((7, 6))
    np.add.at(counts, (before, now), 1)
    shares = counts.sum(axis=0) / counts.sum()
    # A cook repeats with the best fixed chance, and otherwise draws by the frequencies.
    repeats = [np.vstack([p * np.eye(6) + (1 - p) * shares, shares]) for p in np.linspace(0, 0.99, 100)]
    tables = {
        "the action frequencies": np.tile(shares, (7, 1)),
        "repeat the last action": max(repeats, key=lambda each: np.log(each[before, now]).sum()),
        "frequencies given the last action": counts / counts.sum(axis=1, keepdims=True),
    }
    now, before = actions(test)
    return {name: np.log(each[before, now]).sum() for name, each in tables.items()}


def scored(model, moves, left_out, draws):
    train, test = (moves.filter(pl.col("layout").is_in(left_out) == flag) for flag in (False, True))
    began = time.perf_counter()
    fit = model.fit(train, chains=2, draws=draws)
    print(f"without {', '.join(left_out)}: {time.perf_counter() - began:.0f} s, converged: {fit.converged}")
    decisions = model.score(test, fit)["decisions"].values()
    ours = -sum(each["log_loss"] * each["rows"] for each in decisions)
    return len(test), baselines(train, test) | {"overcooked.dec": ours}


def compare(folds, draws):
    source, model = real_data("overcooked/moves.csv"), dl.load(ROOT / "specs/overcooked.dec")
    moves = pl.read_csv(source).sort("player", "t")
    kitchens = moves["layout"].unique().sort().to_list()
    parts = [kitchens[fold::folds] for fold in range(folds)]
    with contextlib.chdir(source.parent):
        results = [scored(model, moves, part, draws) for part in parts]
    names = list(results[0][1])
    results.append((len(moves), {name: sum(totals[name] for _, totals in results) for name in names}))
    table(
        ["left out", "moves", *names],
        [
            (", ".join(part), f"{rows:,}", *(f"{-total / rows:.3f}" for total in totals.values()))
            for part, (rows, totals) in zip([*parts, ["each in turn"]], results, strict=True)
        ],
    )


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--folds", type=int, default=3)
    options.add_argument("--draws", type=int, default=1000)
    compare(**vars(options.parse_args()))
