"""`decisionlang fit`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click

from decisionlang.cli import options, running
from decisionlang.cli.plumbing import STANDARD_STREAM, example, load, reserve, table_file
from decisionlang.cli.status import Status
from decisionlang.cli.terminal import print_json, tell
from decisionlang.errors import UsageError


@click.command(
    "fit",
    epilog=example(
        "fit boomtown.dec moves.csv -o fit.nc", "fit boomtown.dec moves.csv --by player --table players.csv"
    ),
)
@options.spec_and_data
@options.output("FIT.nc", "Save the fit, with its spec and data, as netCDF.")
@click.option("--table", metavar="FILE.csv", help="Write every estimate as one table.")
@running.method
@click.option("--init", metavar="FILE", help="Start from a saved fit, or from weights as JSON.")
@click.option("--weights", metavar="FILE", help="The same as --init.")
@options.set_weight("Pin a weight, such as w=0.3 or 'asc[train]=1'.")
@options.by
@running.scheduler
@click.option(
    "--checkpoint",
    metavar="FOLDER",
    help="Keep finished groups here, and resume from them.  [default: the output's name and .partial]",
)
@options.reading
@click.option(
    "--survey-weights", metavar="COLUMN", help="For map and mle: sampling weights, with sandwich errors."
)
@click.option("--no-data", is_flag=True, help="Leave the data out of the saved fit.")
@options.seed
@options.as_json
def command(
    spec: str,
    data: str,
    output: str | None,
    table: str | None,
    init: str | None,
    weights: str | None,
    checkpoint: str | None,
    no_data: bool,
    as_json: bool,
    **settings: Any,
) -> Status:
    """Estimate the weights.

    Ctrl-C keeps the draws, or the groups, that are done by then.
    """
    from decisionlang.cli.estimates import show_fits
    from decisionlang.data.writing import write_table
    from decisionlang.results.storage import check_fit_destination
    from decisionlang.tasks.checkpoints import discard

    if init is not None and weights is not None:
        raise UsageError.of("in `fit`, `--weights` is the same as `--init`", hint="give only one of them")
    if STANDARD_STREAM in (output, table):
        raise UsageError.of("a saved fit or table needs a file", hint="`--json` prints the estimates")
    model = load(spec, output, data, init, weights)
    if output is not None:
        check_fit_destination(output)
    if table_file(table) and table:
        reserve(table, spec, *model.sources, data, init, weights)
        if output and os.path.realpath(output) == os.path.realpath(table):
            raise UsageError.of("the fit and the table need files of their own")
    scratch = _scratch(output or table) if settings["by"] and checkpoint is None else None
    with running.keeping_work() as watched:
        with watched() as progress:
            start, folder = weights if init is None else init, checkpoint or scratch
            result = model.fit(data, init=start, progress=progress, checkpoint=folder, **settings)
        # Neither a closed pipe nor a full disk may cost the user both copies of a long fit.
        try:
            if output is not None:
                result.save(path := running.destination(output, result.incomplete), data=not no_data)
                tell(f"wrote {path}")
            if table is not None:
                write_table(result.summary(), path := running.destination(table, result.incomplete))
                tell(f"wrote {path}")
        finally:
            print_json(result.to_dict()) if as_json else show_fits(result)
    failed = bool(getattr(result, "failures", None))
    if folder and (failed or result.incomplete):
        tell(f"the same command resumes from {folder}")
    elif scratch:
        discard(scratch)
    return Status.of(result.converged, failed=failed, interrupted=result.incomplete)


def _scratch(output: str | None) -> str | None:
    """Nothing is kept beside a pipe or a device."""
    is_file = output is not None and (Path(output).is_file() or not Path(output).exists())
    return f"{output}.partial" if is_file else None
