"""Each command's answer, laid out for a person."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from decisionlang.cli.terminal import print_table
from decisionlang.errors import counted
from decisionlang.results.wording import number, printable

if TYPE_CHECKING:
    import polars as pl

_WIDEST_PROSE = 100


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
    print_table([title, *keys], [[cell(item[key]) for key in ("name", *keys)] for item in items])


def show_scores(scores: Mapping[str, Any], by: str | None) -> None:
    if by is not None:
        for position, (label, group) in enumerate(scores["groups"].items()):
            print(("\n" if position else "") + printable(f"== {by} = {label} =="))
            show_scores(group, None)
        return
    name = " ".join([*(word for word in ("conditional", "predictive") if scores.get(word)), "log-likelihood"])
    print(f"{name} {cell(scores['log_likelihood'], '.3f')} on {counted(scores['rows'], 'row')}")
    for title, key in (("decision", "decisions"), ("truth", "truth")):
        rows = [
            [name, cell(score["rows"]), cell(score["accuracy"], ".2%"), cell(score["log_loss"], ".4f")]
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
        rows = [[cell(value) for value in row] for row in table.iter_rows()]
        print_table(table.columns, rows, [dtype.is_numeric() for dtype in table.dtypes])
    if files:
        print("\nWrote", *(f"  {file}" for file in files), sep="\n")


def cell(value: Any, form: str | None = None) -> str:
    if value is None:
        return "-"
    if form:
        return format(value, form)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return number(value)
    return ", ".join(value) if isinstance(value, list | tuple) else str(value)
