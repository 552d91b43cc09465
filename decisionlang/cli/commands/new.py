"""`decisionlang new`."""

from __future__ import annotations

import os
import shlex

import click

import decisionlang as dl
from decisionlang.cli import options
from decisionlang.cli.plumbing import example
from decisionlang.cli.terminal import print_json


@click.command(
    "new", epilog=example("new doors", "new lotteries --like prospect", "new mine --from moves.csv")
)
@click.argument("name")
@click.option("--from", "log", metavar="FILE", help="Draft the spec from this log's columns.")
@click.option(
    "--decision", metavar="COLUMN", help="The log's column that holds the choice.  [default: a guess]"
)
@click.option("--like", metavar="NAME", help="Copy a spec from the gallery, such as prospect, ewa or talk.")
@options.seed
@options.as_json
def command(
    name: str, log: str | None, decision: str | None, like: str | None, seed: int, as_json: bool
) -> None:
    """Write NAME.dec, a spec that fits at once.

    Without --from, also write simulated data, NAME.csv, and the weights behind them, NAME_weights.json.
    Nothing is overwritten.
    """
    written = dl.new(name, log, decision=decision, like=like, seed=seed)
    if as_json:
        print_json({"files": written})
        return
    print(*(f"wrote {path}" for path in written), sep="\n")
    data = os.path.expanduser(log) if log else written[1]
    print("next:", shlex.join(["decisionlang", "fit", str(written[0]), str(data)]))
