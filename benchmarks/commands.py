"""The time and peak memory of each command, on a small input and on one a hundred times larger.

Usage: commands.py [NAME ...], for specs in shapes/. The compile cache is empty for each size.
"""

import sys
import tempfile
from pathlib import Path

from measuring import process, table
from shape_data import SPECS, simulated

SCALES = {"huge": 0.004, "learners": 0.25, "moods": 0.25}
SAVING = """
import sys, time, decisionlang as dl
began = time.perf_counter()
fit = dl.load_fit(sys.argv[1])
loaded = time.perf_counter()
fit.save(sys.argv[1] + ".copy")
print(loaded - began, time.perf_counter() - loaded)
"""


def measure(name, scale, folder):
    spec, data, fit = SPECS / f"{name}.dec", *(Path(folder, each) for each in ("data.csv", "fit.nc"))
    rows = simulated(name, scale)[0]
    rows.write_csv(data)
    given, out = [spec, data, "--weights", fit], ["-o", Path(folder, "out.csv")]
    commands = {
        "fit": [spec, data, "--chains", 2, "--draws", 1000, "-o", fit],
        "score": given,
        "filter": [*given, *out],
        "simulate": [*given, *out],
        "predict": [*given, *out],
        "compare": [fit],
        "report": [fit, "-o", Path(folder, "report.html")],
    }
    found = {}
    for command, arguments in commands.items():
        run = process("-m", "decisionlang", command, *arguments, statuses=(0, 3), DECISIONLANG_CACHE=folder)
        found[command] = f"{run.seconds:.1f} s, {run.megabytes:,.0f} MB"
        print(name, rows.height, command, found[command], file=sys.stderr, flush=True)
    run = process("-c", SAVING, fit)
    found["load, save"] = "{:.1f} s, {:.1f} s, {:,.0f} MB".format(
        *map(float, run.output.split()), run.megabytes
    )
    return f"`{name}`, {rows.height:,} rows", found


def main(names):
    columns = {}
    for name in names:
        for factor in (1, 100):
            with tempfile.TemporaryDirectory() as folder:
                heading, columns[heading] = measure(name, SCALES.get(name, 0.25) * factor, folder)
    commands = next(iter(columns.values()))
    table(
        ["command", *columns],
        [[command, *(each[command] for each in columns.values())] for command in commands],
    )


if __name__ == "__main__":
    main(sys.argv[1:] or SCALES)
