"""Each command's answer, laid out for a person."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from decisionlang.cli.terminal import print_table
from decisionlang.errors import counted
from decisionlang.results.figures import printable

if TYPE_CHECKING:
    import polars as pl

    from decisionlang.results.fit import Fit, GroupedFit

_WIDEST_PROSE = 100
_ESTIMATE_COLUMNS = {
    "estimate": "estimate",
    "sd": "sd",
    "robust_sd": "robust sd",
    "low": "94% low",
    "high": "94% high",
    "ess": "ESS",
    "rhat": "R-hat",
}
_FORMATS = {"ess": ".0f", "rhat": ".3f"}
_UNIDENTIFIED = "* The data cannot identify this number by itself. Do not read it as a finding."
_NOT_CONVERGED = "The fit DID NOT CONVERGE, so do not rely on these numbers. The warnings say what to try."


def show_description(spec: str, description: Mapping[str, Any]) -> None:
    rows = description["rows"]
    print(f"{spec} compiles." + ("" if rows is None else f" The data has {counted(rows, 'row')} to use."))
    for kind in ("weight", "threshold"):
        weights = [weight for weight in description["weights"] if weight["kind"] == kind]
        _listing(kind, weights, "type", "prior")
    _listing("factor", description["factors"], "kind", "distribution", "reads")
    _listing("name", description["columns"], "type", "columns")
    _listing("hidden state", description["states"], "type", "per")
    _listing("memory", description["memories"], "type", "per")
    if joint := description["joint_states"]:
        facts = [f"{joint['nominal']:,} nominal"]
        if joint["reachable"] is not None:
            facts.append(f"{joint['reachable']:,} reachable")
        if joint["cost_per_row"] is not None:
            facts.append(f"at a cost of about {joint['cost_per_row']:,.0f} per row")
        print(f"\nJoint states: {', '.join(facts)}.")


def _listing(title: str, items: Sequence[Mapping[str, Any]], *keys: str) -> None:
    print_table([title, *keys], [[_cell(item[key]) for key in ("name", *keys)] for item in items])


def show_fits(result: Fit | GroupedFit) -> None:
    if not isinstance(result, Mapping):
        _show_fit(result)
        return
    for position, (label, fit) in enumerate(result.items()):
        _group_heading(position, result.by, label)
        _show_fit(fit)


def _show_fit(fit: Fit) -> None:
    chains, draws = fit.shape
    facts = [f"{fit.method.upper()} on {counted(fit.rows, 'row')}"]
    if fit.sampled:
        facts.append(f"{counted(chains, 'chain')} of {counted(draws, 'draw')}")
    elif fit.log_likelihood is not None:
        facts.append(f"log-likelihood {fit.log_likelihood:.3f}")
    print(f"{', '.join(facts)}: {'converged' if fit.converged else 'NOT CONVERGED'}")
    records = fit.records()
    for kind in ("weight", "threshold", "report"):
        if chosen := [record for record in records if record["kind"] == kind]:
            keys = [key for key in _ESTIMATE_COLUMNS if key in chosen[0]]
            header = [kind, *(_ESTIMATE_COLUMNS[key] for key in keys)]
            print_table(
                header, [_estimate_row(record, keys) for record in chosen], [False] + [True] * len(keys)
            )
    if any(record["unidentified"] for record in records):
        print(f"\n{_UNIDENTIFIED}")
    if not fit.converged:
        print(f"\n{_NOT_CONVERGED}")


def _estimate_row(record: Mapping[str, Any], keys: Sequence[str]) -> list[str]:
    name = record["name"] + (" *" if record["unidentified"] else "")
    if record["fixed"]:
        return [name, _cell(record["estimate"]), "fixed"]
    return [name, *(_cell(record[key], _FORMATS.get(key)) for key in keys)]


def show_scores(scores: Mapping[str, Any], by: str | None) -> None:
    if by is not None:
        for position, (label, group) in enumerate(scores["groups"].items()):
            _group_heading(position, by, label)
            show_scores(group, None)
        return
    print(f"log-likelihood {_cell(scores['log_likelihood'], '.3f')} on {counted(scores['rows'], 'row')}")
    for title, key in (("decision", "decisions"), ("truth", "truth")):
        rows = [
            [name, _cell(score["rows"]), _cell(score["accuracy"], ".2%"), _cell(score["log_loss"], ".4f")]
            for name, score in scores.get(key, {}).items()
        ]
        print_table([title, "rows", "accuracy", "log loss"], rows, [False, True, True, True])


def show_demo(paragraphs: Sequence[str], tables: Mapping[str, pl.DataFrame], files: Sequence[Path]) -> None:
    width = min(shutil.get_terminal_size().columns, _WIDEST_PROSE)
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    # An indented line is a command to copy, so it stays whole.
    lines = "\n\n".join(paragraphs).splitlines()
    print(*(line if line.startswith(" ") else wrapper.fill(line) for line in lines), sep="\n")
    for title, table in tables.items():
        print(f"\n{title}")
        rows = [[_cell(value) for value in row] for row in table.iter_rows()]
        print_table(table.columns, rows, [dtype.is_numeric() for dtype in table.dtypes])
    if files:
        print("\nWrote", *(f"  {file}" for file in files), sep="\n")


def _group_heading(position: int, by: str, label: str) -> None:
    print(("\n" if position else "") + printable(f"== {by} = {label} =="))


def _cell(value: Any, form: str | None = None) -> str:
    if value is None:
        return "-"
    if form:
        return format(value, form)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:z.0f}" if value == 0 or 999.95 <= abs(value) < 1e9 else f"{value:#.4g}"
    return ", ".join(value) if isinstance(value, list | tuple) else str(value)
