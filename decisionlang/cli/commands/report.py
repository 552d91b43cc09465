"""`decisionlang report`."""

from __future__ import annotations

from pathlib import Path

import click

import decisionlang as dl
from decisionlang.cli import options
from decisionlang.cli.plumbing import STANDARD_STREAM, example
from decisionlang.cli.terminal import print_json, tell
from decisionlang.errors import UsageError


@click.command("report", epilog=example("report fit.nc -o fit.html"))
@click.argument("fit")
@options.output("FILE.html", "Where to write the page.  [default: beside FIT, ending in .html]")
@click.option("--data", metavar="FILE", help="The data, for a fit that was saved with --no-data.")
@options.seed
@options.as_json
def command(fit: str, output: str | None, data: str | None, seed: int, as_json: bool) -> None:
    """Write one self-contained HTML page about a saved fit."""
    if output == STANDARD_STREAM:
        raise UsageError.of("a report needs a file", hint="give one, as in `-o fit.html`")
    output = output or str(Path(fit).parent / f"{Path(fit).stem}.html")
    dl.report(fit, output, data, seed=seed)
    tell(f"wrote {output}")
    if as_json:
        print_json({"output": output})
