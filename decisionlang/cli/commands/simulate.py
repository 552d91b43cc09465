"""`decisionlang simulate`."""

from __future__ import annotations

from typing import Any

import click

from decisionlang.cli import options
from decisionlang.cli.plumbing import deliver, example, load, table_file

replay = click.option(
    "--replay",
    metavar="NAME",
    multiple=True,
    help="Keep this feature as in DATA, though it depends on a decision there. Repeatable.",
)


@click.command(
    "simulate",
    epilog=example("simulate boomtown.dec moves.csv --weights fit.nc --set w_rock=0.8 -o averse.csv"),
)
@options.spec_and_data
@options.output("OUT.csv", "Write the table to this file.")
@options.weights
@replay
@options.selection
@options.seed
@options.as_json
def command(
    spec: str, data: str, output: str | None, weights: str | None, as_json: bool, **settings: Any
) -> None:
    """Draw decisions and states for the features in DATA.

    The output is valid input to `fit`.
    """
    output = table_file(output)
    deliver(load(spec, output, data, weights).simulate(data, weights, **settings), output, as_json)
