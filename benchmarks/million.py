"""`mle` on a million choices among four modes, from a CSV file, whole process, beside xlogit.

No two rows are alike, so merging them saves nothing. Both give standard errors; ours include robust ones.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from measuring import ROOT, process, table

MODES = ("walk", "bus", "train", "car")
SPEC = f"""
set Mode {{ {", ".join(MODES)} }}
feature time[Mode], cost[Mode], wait[Mode]
weight asc[Mode except walk], b_time, b_cost, b_wait ~ normal(0, 5)
decision choice: Mode ~ softmax(asc + b_time * time + b_cost * cost + b_wait * wait)
"""


def write_trips(path, rows):
    import numpy as np
    import polars as pl

    rng, slopes = np.random.default_rng(0), {"time": -1.2, "cost": -0.8, "wait": -0.5}
    tables = {name: rng.gamma(3, 0.3, (len(MODES), rows)).round(4) for name in slopes}
    utility = np.array([[0], [0.3], [-0.4], [0.8]]) + sum(slopes[name] * tables[name] for name in slopes)
    columns = {f"{name}_{mode}": each[at] for name, each in tables.items() for at, mode in enumerate(MODES)}
    choice = pl.Series(MODES).gather((utility + rng.gumbel(size=utility.shape)).argmax(axis=0))
    pl.DataFrame(columns | {"choice": choice}).write_csv(path)


def main(rows, repeats):
    runs = {"decisionlang, empty cache": [], "decisionlang, warm cache": [], "xlogit": []}
    with tempfile.TemporaryDirectory() as folder:
        spec, data = Path(folder, "trips.dec"), Path(folder, "trips.csv")
        spec.write_text(SPEC)
        # A process of its own, since a child's peak memory starts from its parent's.
        process(__file__, "--rows", rows, "--write", data)
        for repeat in range(repeats):
            for name in list(runs)[:2]:
                command = "-m", "decisionlang", "fit", spec, data, "--method", "mle", "--json"
                runs[name].append(process(*command, DECISIONLANG_CACHE=f"{folder}/cache-{repeat}"))
            runs["xlogit"].append(process(ROOT / "benchmarks/peers/logit_xlogit.py", data))
    ours, _, peer = (json.loads(each[0].output) for each in runs.values())
    assert abs(ours["log_likelihood"] - peer["log_likelihood"]) < 0.01
    for name, estimate in peer["estimates"].items():
        assert abs(estimate - ours["weights"][name]["estimate"]) < 0.1 * ours["weights"][name]["sd"], name
    seconds = {name: statistics.median(run.seconds for run in each) for name, each in runs.items()}
    peaks = {name: max(run.megabytes for run in each) for name, each in runs.items()}
    table(
        [f"{rows:,} rows", "seconds", "peak MB", "lead over xlogit"],
        [[n, f"{seconds[n]:.1f}", f"{peaks[n]:,.0f}", f"{seconds['xlogit'] / seconds[n]:.1f}"] for n in runs],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--write", metavar="FILE", help="only write the data")
    arguments = parser.parse_args()
    write_trips(arguments.write, arguments.rows) if arguments.write else main(
        arguments.rows, arguments.repeats
    )
