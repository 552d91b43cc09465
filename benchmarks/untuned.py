"""Least bulk ESS per second on the ten specs in shapes/, beside NumPyro: 2 chains of 2,000 kept draws.

Usage: untuned.py [NAME ...]. All ten take about half an hour, most of it the peer's.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from measuring import table
from samplers import ours, peer
from shape_data import DESIGNS, SPECS, simulated

DRAWS, SEED = 2000, 0
# Past this many seconds the compile cache hardly matters, so the peer runs once.
LONG = 60


def measure(name, folder):
    spec, data = SPECS / f"{name}.dec", Path(folder, "data.csv")
    simulated(name)[0].write_csv(data)
    caches = [tempfile.mkdtemp(dir=folder) for _ in range(3)]
    command, python = (
        [ours(spec, data, SEED, cache, DRAWS, from_python) for _ in range(2)]
        for from_python, cache in enumerate(caches[:2])
    )
    _, size, reference = command[0]
    theirs = [peer(["shapes_numpyro.py", name], data, SEED, caches[2], reference)]
    if theirs[0][0].seconds < LONG:
        theirs.append(peer(["shapes_numpyro.py", name], data, SEED, caches[2], reference))
    leads = [
        size / one[0].seconds / (other[1] / other[0].seconds)
        for one, other in zip(command, theirs, strict=False)
    ]
    seconds = (" / ".join(f"{each[0].seconds:.1f}" for each in runs) for runs in (command, python, theirs))
    row = [
        f"`{name}`",
        *seconds,
        f"{size:,.0f}",
        f"{theirs[0][1]:,.0f}",
        " / ".join(f"{lead:.1f}" for lead in leads),
    ]
    print(*row, file=sys.stderr, flush=True)
    return row, leads[0]


def main(names):
    results = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            results.append(measure(name, folder))
    rows, leads = zip(*results, strict=True)
    table(["spec", "command, s", "Python, s", "NumPyro, s", "our ESS", "NumPyro's ESS", "our lead"], rows)
    print(f"\nCold, the median lead is {statistics.median(leads):.1f} and the least {min(leads):.1f}.")


if __name__ == "__main__":
    main(sys.argv[1:] or DESIGNS)
