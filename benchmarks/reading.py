"""Reading and checking a file, beside Polars alone reading it; and how that grows with the rows.

`python benchmarks/reading.py [ROWS] [KIND...]`
"""

import gzip
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from measuring import process, table

WIDE = """
set Move { north, south, east, west }
feature gold, rock, distance
feature blocked: bool
weight w ~ normal(0, 1)
decision move: Move ~ softmax(w * (Move == north) * (gold + rock + distance + blocked))
"""
SEQUENCES = "group id order round" + WIDE.replace("== north", "== previous(move)")
LONG = """
group id
long Product from "product" per visit
feature gold[Product], rock[Product], distance[Product]
weight w ~ normal(0, 1)
decision chosen: Product ~ softmax(w * (gold + rock + distance))
"""


def moves(rows):
    rng, count = np.random.default_rng(0), np.arange(rows)
    return pl.DataFrame(
        {
            "id": count // 50,
            "round": count % 50,
            "gold": rng.normal(size=rows).round(4),
            "rock": rng.gamma(2, size=rows).round(2),
            "distance": rng.integers(30, size=rows),
            "blocked": rng.integers(2, size=rows),
            "move": pl.Series(["north", "south", "east", "west"]).gather(rng.integers(4, size=rows)),
        }
    )


def visits(rows):
    """Five of 100,000 products on each."""
    count, shelf = np.arange(rows), np.random.default_rng(1).integers(20_000, size=rows)
    columns = {"visit": count // 5, "product": 5 * shelf + count % 5, "chosen": 1 * (count % 5 == 2)}
    return moves(rows).drop("round", "blocked", "move").with_columns(**columns)


def named(rows):
    return moves(rows).with_columns(id=pl.format("Zoë-{}", "id"))


def dated(rows):
    return moves(rows).with_columns(
        round=pl.datetime(2026, 1, 1) + pl.duration(seconds="round", days="id") / 9
    )


def with_notes(rows):
    return moves(rows).with_columns(note=pl.when(pl.col("round") == 7).then(pl.lit("two\nlines")))


def with_blanks(rows):
    return moves(rows).with_columns(rock=pl.when(pl.col("round") != 7).then("rock"))


def shuffled(rows):
    return moves(rows).sample(fraction=1, shuffle=True, seed=0)


DECIMAL_COMMAS = {"separator": ";", "decimal_comma": True}
# The spec, the rows, the file's suffix, and the options with which Polars writes and reads it.
KINDS = {
    "plain": (WIDE, moves, "csv", {}, {}),
    "sequences": (SEQUENCES, moves, "csv", {}, {}),
    "long": (LONG, visits, "csv", {}, {}),
    "text keys": (SEQUENCES, named, "csv", {}, {}),
    "times": (SEQUENCES, dated, "csv", {}, {"try_parse_dates": True}),
    "shuffled": (SEQUENCES, shuffled, "csv", {}, {}),
    "from R": (
        WIDE,
        with_blanks,
        "csv",
        {"quote_style": "non_numeric", "null_value": "NA"},
        {"null_values": "NA"},
    ),
    "from Excel": (WIDE, moves, "csv", DECIMAL_COMMAS | {"line_terminator": "\r\n"}, DECIMAL_COMMAS),
    "line breaks in cells": (WIDE, with_notes, "csv", {}, {}),
    "gzip": (WIDE, moves, "csv.gz", {}, {}),
    "JSON lines": (WIDE, moves, "ndjson", {}, {}),
    "Parquet": (WIDE, moves, "parquet", {}, {}),
}


def write(kind, path, rows):
    _, make, suffix, options, _ = KINDS[kind]
    getattr(make(int(rows)), f"write_{suffix.removesuffix('.gz')}")(
        plain := path.removesuffix(".gz"), **options
    )
    if plain != path:
        Path(path).write_bytes(gzip.compress(Path(plain).read_bytes(), 1))


def read(kind, path, reader):
    """Prints the best of three times, and the memory that reading added."""
    import decisionlang as dl
    from decisionlang.data.loading import Reading, load

    spec, _, suffix, _, options = KINDS[kind]
    story, alone = dl.compile(spec).story, getattr(pl, f"read_{suffix.removesuffix('.gz')}")
    before, runs = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, []
    for _ in range(3):
        began, worked = time.perf_counter(), time.process_time()
        alone(path, **options) if reader == "polars" else load(story, path, Reading())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        runs.append((time.perf_counter() - began, time.process_time() - worked, peak / 1024))
    print(json.dumps(np.min(runs, axis=0).tolist()))


def measure(kind, rows, folder):
    path = Path(folder, f"rows.{KINDS[kind][2]}")

    def timed(reader):
        return json.loads(process(__file__, "read", kind, path, reader).output)

    process(__file__, "write", kind, path, rows // 10)
    small = timed("decisionlang")
    process(__file__, "write", kind, path, rows)
    ours, theirs = timed("decisionlang"), timed("polars")
    figures = (
        theirs[0],
        ours[0],
        ours[0] / theirs[0],
        ours[1] / theirs[1],
        ours[0] / small[0],
        ours[2] / small[2],
    )
    return kind, *(f"{figure:.2f}" for figure in figures), f"{ours[2]:,.0f}"


if __name__ == "__main__":
    step, *arguments = sys.argv[1:] or ["5000000"]
    if step in ("read", "write"):
        {"read": read, "write": write}[step](*arguments)
    else:
        header = ["file", "Polars s", "decisionlang s", "ratio", "CPU ratio"]
        header += ["time over a tenth's", "memory over a tenth's", "added MB"]
        with tempfile.TemporaryDirectory() as folder:
            table(header, [measure(kind, int(step), folder) for kind in arguments or KINDS])
