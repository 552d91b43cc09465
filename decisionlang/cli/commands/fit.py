"""`decisionlang fit`."""

from __future__ import annotations

from typing import Any

import click

from decisionlang.cli import options
from decisionlang.cli.estimates import show_fits
from decisionlang.cli.plumbing import STANDARD_STREAM, example, load
from decisionlang.cli.status import Status
from decisionlang.cli.terminal import print_json, progress_bar, tell
from decisionlang.errors import UsageError


@click.command("fit", epilog=example("fit boomtown.dec moves.csv -o fit.nc"))
@options.spec_and_data
@options.output("FIT.nc", "Save the fit, with its spec and data, as netCDF.")
@click.option(
    "--method",
    type=click.Choice(["nuts", "map", "mle"], case_sensitive=False),
    default="nuts",
    help="Sample the posterior (the default), find its mode, or maximise the likelihood.",
)
@options.count("--chains", "How many chains NUTS runs.")
@options.count("--draws", "How many draws each chain keeps.")
@options.count("--starts", "How many starting points to try.")
@click.option("--init", metavar="FILE", help="Start from a saved fit, or from weights as JSON.")
@click.option("--weights", metavar="FILE", help="The same as --init.")
@options.set_weight("Pin a weight, such as w=0.3 or 'asc[train]=1'.")
@options.by
@options.reading
@click.option("--no-data", is_flag=True, help="Leave the data out of the saved fit.")
@options.seed
@options.as_json
def command(
    spec: str,
    data: str,
    output: str | None,
    init: str | None,
    weights: str | None,
    no_data: bool,
    as_json: bool,
    **settings: Any,
) -> Status:
    """Estimate the weights."""
    if init is not None and weights is not None:
        raise UsageError.of("in `fit`, `--weights` is the same as `--init`", hint="give only one of them")
    if output == STANDARD_STREAM:
        raise UsageError.of("a saved fit needs a file", hint="`--json` prints the estimates")
    model = load(spec, output, data, init, weights)
    with progress_bar() as progress:
        result = model.fit(data, init=weights if init is None else init, progress=progress, **settings)
    # Neither a closed pipe nor a full disk may cost the user both copies of a long fit.
    try:
        if output is not None:
            result.save(output, data=not no_data)
            tell(f"wrote {output}")
    finally:
        if as_json:
            print_json(result.to_dict())
        else:
            show_fits(result)
    return Status.DONE if result.converged else Status.NOT_CONVERGED
