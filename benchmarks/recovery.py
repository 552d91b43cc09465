"""`recover` on BoomTown: its coverage, and the time of 100 refits beside that of 25 `fit` commands.

Every command has a warm compile cache. Three `fit` commands are timed, and their median is multiplied.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from measuring import ROOT, process, table

import decisionlang as dl
from decisionlang.workflows.boomtown_maps import PLAYERS, features

SPEC = ROOT / "specs" / "boomtown.dec"


def main(rows, refits, from_prior):
    with tempfile.TemporaryDirectory() as folder:
        data, truth = Path(folder, "moves.csv"), Path(folder, "true.json")
        dl.load(SPEC).simulate(features(rows, seed=1), PLAYERS["rock-averse"]).write_csv(data)
        truth.write_text(json.dumps(PLAYERS["rock-averse"]))

        def run(command, *options):
            words = "-m", "decisionlang", command, SPEC, data, "--json", *options
            return process(*words, statuses=(0, 3), DECISIONLANG_CACHE=f"{folder}/cache")

        run("fit"), run("recover", "--weights", truth, "--refits", 2)
        one = statistics.median(run("fit", "--seed", seed).seconds for seed in range(3))
        cases = {
            "the defaults": (),
            "given weights, 4 chains of 1,000": ("--weights", truth, "--chains", 4, "--draws", 1000),
        } | ({"weights from the prior": ("--from-prior",)} if from_prior else {})
        runs = {name: run("recover", "--refits", refits, *options) for name, options in cases.items()}
    found = {name: json.loads(each.output) for name, each in runs.items()}
    table(
        [
            f"{refits} refits of {rows:,} rows",
            "seconds",
            f"in `fit` commands of {one:.1f} s",
            "not converged",
        ],
        [
            [name, f"{each.seconds:.0f}", f"{each.seconds / one:.0f}", found[name]["unconverged"]]
            for name, each in runs.items()
        ],
    )
    weights = [each["rows"][str(rows)]["weights"] for each in found.values()]
    table(
        ["94% coverage, and verdict", *cases],
        [
            [name, *(f"{each[name]['coverage']:.0%} {each[name]['verdict']}" for each in weights)]
            for name in weights[0]
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--refits", type=int, default=100)
    parser.add_argument("--from-prior", action="store_true", help="also try that; it is ten times slower")
    arguments = parser.parse_args()
    main(arguments.rows, arguments.refits, arguments.from_prior)
