"""Each command checks its destination, makes one call to the Python API and prints the answer."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

import decisionlang as dl
from decisionlang.cli import options, views
from decisionlang.cli.status import Status
from decisionlang.cli.terminal import log, print_json, progress_bar, tell
from decisionlang.errors import UsageError, counted, listed
from decisionlang.files import check_destination
from decisionlang.results.figures import picture_format

if TYPE_CHECKING:
    import polars as pl

    from decisionlang.model import Model

_STANDARD_STREAM = "-"


def _example(*lines: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  decisionlang {line}" for line in lines)


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=_example("demo", "fit boomtown.dec moves.csv"),
)
@click.version_option(package_name="decisionlang", message="decisionlang %(version)s")
def cli() -> None:
    """A small language for models of how people decide.

    Exit status: 0 done; 1 a fault in the spec or the data; 2 wrong usage; 3 the fit did not converge.
    """


@cli.command("compile", epilog=_example("compile boomtown.dec moves.csv --graph boomtown.svg"))
@click.argument("spec")
@click.argument("data", required=False)
@click.option("--graph", metavar="FILE.svg", help="Draw the factor graph, as SVG, PNG or PDF.")
@options.set_weight("Pin a weight before checking what the data can identify.")
@options.reading
@options.idle_seed
@options.as_json
def compile_spec(spec: str, data: str | None, graph: str | None, as_json: bool, **reading: Any) -> None:
    """Check a spec, and list its weights, factors and columns.

    With DATA, also check the data and what it can identify.
    """
    if graph is not None:
        picture_format(graph)
    model = _load(spec, graph, data)
    description = model.describe(data, **reading)
    for warning in description["warnings"]:
        log.warning("warning: %s", warning.removeprefix("warning: "))
    if graph is not None:
        model.draw(graph)
        tell(f"wrote {graph}")
    if as_json:
        print_json(description)
    else:
        views.show_description(spec, description)


@cli.command(epilog=_example("fit boomtown.dec moves.csv -o fit.nc"))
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
def fit(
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
    if output == _STANDARD_STREAM:
        raise UsageError.of("a saved fit needs a file", hint="`--json` prints the estimates")
    model = _load(spec, output, data, init, weights)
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
            views.show_fits(result)
    return Status.DONE if result.converged else Status.NOT_CONVERGED


@cli.command(epilog=_example("score boomtown.dec moves.csv --weights fit.nc"))
@options.spec_and_data
@options.weights
@options.via
@options.truth
@options.by
@options.reading
@options.idle_seed
@options.as_json
def score(spec: str, data: str, weights: str | None, as_json: bool, **settings: Any) -> None:
    """Measure how well the weights predict each decision."""
    scores = _load(spec).score(data, weights, **settings)
    if as_json:
        print_json(scores)
    else:
        views.show_scores(scores, settings["by"])


@cli.command(
    "filter",
    epilog=_example(
        "filter talk.dec games.csv --weights fit.nc -o beliefs.csv", "filter talk.dec - --weights fit.nc"
    ),
)
@options.spec_and_data
@options.output("OUT.csv", "Write the table to this file.")
@options.weights
@options.via
@click.option("--smooth", is_flag=True, help="Let beliefs use later rows too.")
@click.option("--path", is_flag=True, help="Add the most probable path of the states.")
@options.show
@options.reading
@options.idle_seed
@options.as_json
def filter_rows(
    spec: str, data: str, output: str | None, weights: str | None, as_json: bool, **settings: Any
) -> None:
    """Give the beliefs and predictions for each row.

    With - for DATA, read JSON lines from standard input and answer each at once.
    """
    output = _table_file(output)
    if data != _STANDARD_STREAM:
        _deliver(_load(spec, output, data, weights).filter(data, weights, **settings), output, as_json)
        return
    whole_table = {name: settings.pop(name) for name in ("smooth", "path", "where", "score_where")}
    if unfit := [
        f"--{name.replace('_', '-')}" for name, on in (whole_table | {"output": output}).items() if on
    ]:
        raise UsageError.of(
            f"{listed(unfit)} cannot be used while answering line by line", hint="give a file for DATA"
        )
    for answer in _load(spec).filter_lines(sys.stdin, weights, **settings):
        print_json(answer, one_line=True)


@cli.command(
    epilog=_example("simulate boomtown.dec moves.csv --weights fit.nc --set w_rock=0.8 -o averse.csv")
)
@options.spec_and_data
@options.output("OUT.csv", "Write the table to this file.")
@options.weights
@options.selection
@options.seed
@options.as_json
def simulate(
    spec: str, data: str, output: str | None, weights: str | None, as_json: bool, **settings: Any
) -> None:
    """Draw decisions and states for the features in DATA.

    The output is valid input to `fit`.
    """
    output = _table_file(output)
    _deliver(_load(spec, output, data, weights).simulate(data, weights, **settings), output, as_json)


@cli.command(epilog=_example("demo boomtown -o boomtown-demo"))
@click.argument("name", default="boomtown")
@options.output("FOLDER", "Where to put the data, fits and figures.  [default: NAME-demo]")
@options.seed
@options.as_json
def demo(name: str, output: str | None, seed: int, as_json: bool) -> Status:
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


def _load(spec: str, destination: str | None = None, *inputs: str | None) -> Model:
    """The compiled spec, once `destination` is known to be writable and none of the inputs."""
    model = dl.load(spec)
    if destination is not None:
        check_destination(destination, [spec, *model.sources, *filter(None, inputs)])
    for warning in model.warnings:
        log.warning("%s", warning)
    return model


def _table_file(output: str | None) -> str | None:
    """None for standard output. Refuses a format that cannot be written."""
    from decisionlang.data.writing import table_format

    if output is None or output == _STANDARD_STREAM:
        return None
    table_format(output)
    return output


def _deliver(table: pl.DataFrame, output: str | None, as_json: bool) -> None:
    from decisionlang.data.writing import write_table

    if output is None and as_json:
        print(table.write_json())
        return
    write_table(table, output)
    if output is not None:
        tell(f"wrote {counted(table.height, 'row')} to {output}")
        if as_json:
            print_json({"output": output, "rows": table.height})
