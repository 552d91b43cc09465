"""`decisionlang demo`."""

from __future__ import annotations

import click

import decisionlang as dl
from decisionlang.cli import options, views
from decisionlang.cli.plumbing import example
from decisionlang.cli.status import Status
from decisionlang.cli.terminal import print_json, progress_bar


@click.command("demo", epilog=example("demo boomtown -o boomtown-demo"))
@click.argument("name", default="boomtown")
@options.output("FOLDER", "Where to put the data, fits and figures.  [default: NAME-demo]")
@options.seed
@options.as_json
def command(name: str, output: str | None, seed: int, as_json: bool) -> Status:
    """Run a bundled model from end to end: `boomtown` or `ssharp`.

    Nothing is overwritten: if FOLDER holds anything, a new folder is made inside it.
    """
    with progress_bar() as progress:
        result = dl.demo(name, output, seed=seed, progress=progress)
    if as_json:
        print_json(result.to_dict())
    else:
        views.show_demo(result.text, result.tables, result.files)
    return Status.DONE if result.converged else Status.NOT_CONVERGED
