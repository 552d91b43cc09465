"""Time and peak memory of `score` on talk.dec, up to 10 million rows in sequences of very uneven lengths."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measuring import ROOT, process, table

WEIGHTS = "--set", "slip=0.1", "--set", "restless=0.1", "--set", "persuasion=0.5"


def lengths(shape, rows, rng):
    if shape == "all of 50":
        return np.full(rows // 50, 50)
    if shape == "one sequence":
        return np.array([rows])
    ends = np.cumsum(np.append(rows // 10, rng.zipf(1.7, rows).clip(max=rows // 100)))
    return np.diff(np.append(ends[ends < rows], rows), prepend=0)


def write(path, sizes, rng):
    """Every choice is random, which talk.dec can explain because its players slip."""
    rows, words = sizes.sum(), {"speech": ["silence", "offer", "threat"], "move": ["c", "d"]}
    game = np.repeat(np.arange(len(sizes)), sizes)
    columns = {"game": game, "round": np.arange(rows) - (np.cumsum(sizes) - sizes)[game]}
    for name, kind in (
        ("says", "speech"),
        ("heard", "speech"),
        ("action", "move"),
        ("partner_action", "move"),
    ):
        columns[name] = pl.Series(words[kind]).gather(rng.integers(len(words[kind]), size=rows))
    pl.DataFrame(columns).write_csv(path)


def measure(shape, rows):
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "games.csv")
        # A process of its own, since a child's peak memory starts from its parent's.
        process(__file__, data, shape, rows)
        run = process(
            "-m", "decisionlang", "score", ROOT / "specs/talk.dec", data, *WEIGHTS, DECISIONLANG_CACHE=""
        )
    return shape, f"{rows:,}", f"{run.seconds:.1f}", f"{run.megabytes:,.0f}"


if __name__ == "__main__":
    import sys

    if len(sys.argv) > 1:
        rng = np.random.default_rng(0)
        write(sys.argv[1], lengths(sys.argv[2], int(sys.argv[3]), rng), rng)
    else:
        shapes = "all of 50", "from 1 to a tenth of the rows", "one sequence"
        table(
            ["sequence lengths", "rows", "seconds", "peak MB"],
            [measure(s, n) for s in shapes for n in (10**6, 10**7)],
        )
