"""`decisionlang score`."""

from __future__ import annotations

from typing import Any

import click

from decisionlang.cli import options, views
from decisionlang.cli.plumbing import example, load
from decisionlang.cli.terminal import print_json


@click.command("score", epilog=example("score boomtown.dec moves.csv --weights fit.nc"))
@options.spec_and_data
@options.weights
@options.via
@options.truth
@options.by
@options.reading
@options.idle_seed
@options.as_json
def command(spec: str, data: str, weights: str | None, as_json: bool, **settings: Any) -> None:
    """Measure how well the weights predict each decision."""
    scores = load(spec).score(data, weights, **settings)
    if as_json:
        print_json(scores)
    else:
        views.show_scores(scores, settings["by"])
