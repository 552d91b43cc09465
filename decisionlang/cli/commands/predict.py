"""`decisionlang predict`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from decisionlang.cli import options
from decisionlang.cli.plumbing import STANDARD_STREAM, deliver, example, load, table_file
from decisionlang.cli.terminal import print_json, print_table
from decisionlang.cli.views import cell
from decisionlang.errors import counted
from decisionlang.results.prediction import GIVEN, INTERVALS, Prediction
from decisionlang.results.wording import printable

if TYPE_CHECKING:
    import polars as pl

_TITLES = {"low": "94% low", "high": "94% high", "change_low": "94% low", "change_high": "94% high"}
_FORMATS = {"count": ",.1f"} | dict.fromkeys(["change", "change_low", "change_high"], "+z.4f")
_MOST_LINES = 200


@click.command(
    "predict",
    epilog=example(
        "predict swissmetro.dec trips.csv --weights fit.nc --what-if 'fare[car] = fare[car] * 1.2'",
        "predict swissmetro.dec trips.csv --weights fit.nc --elasticity fare -o chances.csv",
    ),
)
@options.spec_and_data
@options.output("OUT.csv", "Write each row's probabilities to this file, or with -, in place of the shares.")
@options.weights
@click.option(
    "--what-if", metavar="'FEATURE = VALUE'", multiple=True, help="Change a feature first. Repeatable."
)
@click.option(
    "--elasticity", metavar="FEATURE", multiple=True, help="Add the shares' elasticities. Repeatable."
)
@click.option("--elasticities", is_flag=True, help="Add them for every feature that is a number.")
@click.option(
    "--population", is_flag=True, help="Use no player's fitted values, and no choice as evidence for a state."
)
@options.reading
@options.idle_seed
@options.as_json
def command(
    spec: str,
    data: str,
    output: str | None,
    weights: str | None,
    elasticity: tuple[str, ...],
    elasticities: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Give choice probabilities and shares, with intervals.

    DATA needs no decision columns, unless a later row depends on them.
    """
    file = table_file(output)
    prediction = load(spec, file, data, weights).predict(
        data, weights, elasticities=elasticities or elasticity, rows=output is not None, **settings
    )
    if prediction.probabilities is not None:
        deliver(prediction.probabilities, file, as_json and file is None)
    if output == STANDARD_STREAM:
        return
    if as_json:
        print_json(prediction.to_dict() | ({"output": file} if file else {}))
    else:
        _show(prediction)


def _show(prediction: Prediction) -> None:
    print(
        f"Shares over {counted(prediction.rows, 'row')}", *map(printable, prediction.what_if), sep="\n  if "
    )
    for table in (prediction.shares, prediction.elasticities):
        _show_table(table if prediction.intervals else table.drop(*_TITLES, strict=False))
    print(f"\n{GIVEN[prediction.population]}\n{INTERVALS[prediction.intervals]}")


def _show_table(table: pl.DataFrame) -> None:
    numeric = [dtype.is_numeric() for dtype in table.dtypes]
    forms = [
        _FORMATS.get(name, "z.4f") if each else None
        for name, each in zip(table.columns, numeric, strict=True)
    ]
    rows = [list(map(cell, row, forms)) for row in table.head(_MOST_LINES).iter_rows()]
    print_table([_TITLES.get(name, name) for name in table.columns], rows, numeric)
    if table.height > _MOST_LINES:
        print(f"… and {table.height - _MOST_LINES:,} more, which `--json` prints")
