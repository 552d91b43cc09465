"""`decisionlang recover`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import decisionlang as dl
from decisionlang.cli import options, running
from decisionlang.cli.commands.simulate import replay
from decisionlang.cli.plumbing import STANDARD_STREAM, example, load, reserve, table_file
from decisionlang.cli.status import Status
from decisionlang.cli.terminal import print_json, print_table, tell
from decisionlang.cli.views import cell
from decisionlang.errors import UsageError, counted
from decisionlang.files import make_folder

if TYPE_CHECKING:
    from decisionlang.results.recovery import Recovery

_FIGURES = ("recovery", "calibration", "rows")
_SOURCES = {
    "given": "with the true weights given",
    "fit": "with true weights from a fit",
    "prior": "with true weights from the priors",
}
_COLUMNS = {
    "true": ("true", None),
    "bias": ("bias", None),
    "rmse": ("RMSE", None),
    "coverage": ("94% coverage", ".0%"),
    "width": ("94% width", None),
    "correlation": ("correlation", ".2f"),
    "calibration": ("calibration p", ".3f"),
}


def _sizes(_: click.Context, __: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(each) for each in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"`{text}` is not a list of whole numbers, such as 200,1000") from None


@click.command(
    "recover",
    epilog=example("recover boomtown.dec moves.csv --weights fit.nc --rows 200,1000,5000 --plots out"),
)
@options.spec_and_data
@options.output("OUT.csv", "Write the summary to this file.")
@click.option("--plots", metavar="FOLDER", help="Draw the figures into this folder.")
@click.option(
    "--refits", type=click.IntRange(min=2), default=100, metavar="N", help="How many, for each size."
)
@click.option("--rows", metavar="N,N,…", callback=_sizes, help="Sizes to try.  [default: that of DATA]")
@click.option(
    "--weights", metavar="FILE", help="True weights: a fit, or JSON. The rest come from their priors."
)
@options.set_weight("Give one true weight, such as w=0.3.")
@options.pin
@click.option("--from-prior", is_flag=True, help="Draw true weights from the priors, not from a fit of DATA.")
@replay
@running.method
@running.scheduler
@options.selection
@options.hide
@options.seed
@options.as_json
def command(
    spec: str,
    data: str,
    output: str | None,
    plots: str | None,
    weights: str | None,
    as_json: bool,
    **settings: Any,
) -> Status:
    """See whether data like this can give back the weights.

    Simulates decisions on the design in DATA from known weights, fits them, and repeats.
    """
    from decisionlang.data.writing import write_table
    from decisionlang.results.plots.panels import save_figure

    if output == STANDARD_STREAM:
        raise UsageError.of("the table needs a file", hint="`--json` prints the summary")
    model = load(spec, table_file(output), data, weights)
    pictures = (
        {name: make_folder(Path(plots).expanduser()) / f"{name}.png" for name in _FIGURES} if plots else {}
    )
    for picture in pictures.values():
        reserve(picture, spec, *model.sources, data, weights)
    with running.keeping_work() as watched:
        with watched() as progress:
            result = dl.recover(model, data, weights, progress=progress, **settings)
        try:
            if output is not None:
                write_table(result.summary(), path := running.destination(output, result.incomplete))
                tell(f"wrote {path}")
            for name, figure in (result.plot() if plots else {}).items():
                save_figure(figure, path := running.destination(str(pictures[name]), result.incomplete))
                tell(f"wrote {path}")
        finally:
            print_json(result.to_dict()) if as_json else _show(result)
    return Status.of(result.converged, failed=bool(result.failures), interrupted=result.incomplete)


def _show(result: Recovery) -> None:
    summary = result.summary()
    facts = [
        f"{counted(result.count, 'refit')} by {result.method.upper()}",
        _SOURCES[result.source],
        f"{result.unconverged:,} not converged",
    ]
    print(", ".join(facts) + (": INCOMPLETE" if result.incomplete else ""))
    keys = [key for key in _COLUMNS if summary[key].count()]
    rows = [
        [
            cell(each["rows"]),
            each["name"],
            *(cell(each[key], _COLUMNS[key][1]) for key in keys),
            each["verdict"],
        ]
        for each in summary.to_dicts()
    ]
    header = ["rows", "weight", *(_COLUMNS[key][0] for key in keys), "verdict"]
    print_table(header, rows, [True, False, *[True] * len(keys)])
