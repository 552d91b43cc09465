"""Least bulk ESS per second over the whole process, for 2 chains of 8,000 or 2,000 kept draws.

Usage: samplers.py boomtown|strategies|electricity [SEEDS].
Our time includes the diagnostics; the peers' does not.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats
from measuring import ROOT, process, real_data, table

import decisionlang as dl
from decisionlang.workflows.boomtown_maps import PLAYERS, features

PEERS = Path(__file__).parent / "peers"


FROM_PYTHON = """
import json, sys, decisionlang as dl
spec, data, seed, draws = sys.argv[1:]
print(json.dumps(dl.load(spec).fit(data, chains=2, draws=int(draws), seed=int(seed)).to_dict()))
"""


def ours(spec, data, seed, cache, draws, from_python=False):
    """The run, the least ESS of the weights that everyone shares, and their summaries."""
    command = [
        "-m",
        "decisionlang",
        "fit",
        spec,
        data,
        "--chains",
        2,
        "--draws",
        draws,
        "--seed",
        seed,
        "--json",
    ]
    command = ["-c", FROM_PYTHON, spec, data, seed, draws] if from_python else command
    run = process(*command, statuses=(0, 3), DECISIONLANG_CACHE=cache)
    own = {each["name"] for each in dl.load(spec).describe()["weights"] if each["per"]}
    weights = json.loads(run.output)["weights"].items()
    shared = {name: each for name, each in weights if name.partition("[")[0] not in own and not each["fixed"]}
    return run, min(each["ess"] for each in shared.values()), shared


def peer(script, data, seed, cache, reference):
    """Checks that the peer's posterior means agree with ours."""
    saved = Path(cache, "draws.npz")
    caches = {
        "JAX_COMPILATION_CACHE_DIR": cache,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "PYTENSOR_FLAGS": f"base_compiledir={cache}",
        "NUMBA_CACHE_DIR": cache,
    }
    run = process(PEERS / script[0], *script[1:], data, seed, saved, **caches)
    draws, sizes = np.load(saved), []
    for name in dict.fromkeys(entry.partition("[")[0] for entry in reference):
        entries = [each for entry, each in reference.items() if entry.partition("[")[0] == name]
        columns = np.moveaxis(draws[name].reshape(*draws[name].shape[:2], -1), -1, 0)
        for entry, column in zip(entries, columns, strict=True):
            sizes.append(float(array_stats.ess(column)))
            error = entry["sd"] * np.sqrt(1 / sizes[-1] + 1 / entry["ess"])
            assert abs(column.mean() - entry["mean"]) < 5 * error, (script, name, column.mean(), entry)
    return run, min(sizes)


def compare(spec, data, peers, seeds, draws=8000):
    results = {}
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as cache:
            for state in ("empty", "warm"):
                run, size, reference = ours(spec, data, seed, cache, draws)
                results.setdefault(("decisionlang", state), []).append((run, size))
        for name, script in peers.items():
            # The slow peers are not close enough to be worth several runs.
            if seed == 0 or name.startswith("NumPyro"):
                with tempfile.TemporaryDirectory() as cache:
                    for state in ("empty", "warm"):
                        results.setdefault((name, state), []).append(
                            peer(script, data, seed, cache, reference)
                        )
    medians = {
        key: [
            statistics.median(column)
            for column in zip(
                *((run.seconds, run.megabytes, size, size / run.seconds) for run, size in runs), strict=True
            )
        ]
        for key, runs in results.items()
    }
    rows = []
    for (name, state), (seconds, *counts) in medians.items():
        lead = medians["decisionlang", state][-1] / counts[-1]
        rows.append([name, state, f"{seconds:.1f}", *(f"{count:,.0f}" for count in counts), f"{lead:.1f}"])
    table(["sampler", "cache", "seconds", "peak MB", "least ESS", "ESS per second", "our lead"], rows)


def boomtown(seeds):
    spec = ROOT / "specs" / "boomtown.dec"
    peers = {
        "NumPyro": ["boomtown_numpyro.py"],
        "nutpie": ["boomtown_pymc.py", "nutpie"],
        "PyMC": ["boomtown_pymc.py", "pymc"],
    }
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "moves.csv")
        dl.load(spec).simulate(features(5000, seed=1), PLAYERS["rock-averse"]).write_csv(data)
        compare(spec, data, peers, seeds)


def strategies(seeds):
    peers = {f"NumPyro, by {form}": ["strategies_numpyro.py", form] for form in ("counts", "rows")}
    compare(ROOT / "specs" / "strategies.dec", real_data("df2011.csv"), peers, seeds)


def electricity(seeds):
    peers = {f"NumPyro, {form}": ["electricity_numpyro.py", form] for form in ("non-centred", "centred")}
    compare(ROOT / "specs" / "electricity.dec", real_data("electricity_long.csv"), peers, seeds, 2000)


if __name__ == "__main__":
    {"boomtown": boomtown, "strategies": strategies, "electricity": electricity}[sys.argv[1]](
        int(sys.argv[2]) if len(sys.argv) > 2 else 3
    )
