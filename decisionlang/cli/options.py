"""Options that several commands share. Each arrives under the name that the Python API gives it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _conjunction(_: click.Context, __: click.Parameter, conditions: tuple[str, ...]) -> str | None:
    if len(conditions) > 1:
        return " and ".join(f"({condition})" for condition in conditions)
    return conditions[0] if conditions else None


def _pairs(_: click.Context, option: click.Parameter, items: tuple[str, ...]) -> dict[str, str] | None:
    pairs: dict[str, str] = {}
    for item in items:
        # A name may hold `=` only between its brackets.
        at = item.find("=", item.rfind("]", 0, item.rfind("=")) + 1)
        name, value = item[:at].strip(), item[at + 1 :].strip()
        if at < 0 or not name or not value:
            raise click.BadParameter(f"`{item}` is not of the form {option.metavar}")
        if name in pairs:
            raise click.BadParameter(f"`{name}` is given twice")
        pairs[name] = value
    return pairs or None


def _numbers(
    context: click.Context, option: click.Parameter, items: tuple[str, ...]
) -> dict[str, float] | None:
    pairs = _pairs(context, option, items) or {}
    return {name: _number(name, text) for name, text in pairs.items()} or None


def _number(name: str, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise click.BadParameter(f"`{name}` needs a finite number, such as 0.5, not `{text}`")
    return value


def _not_a_spec(_: click.Context, __: click.Parameter, data: str) -> str:
    if data and data.endswith(".dec"):
        raise click.BadParameter(f"`{data}` is a spec, which goes before the data")
    return data


def _repeatable(flag: str, metavar: str, text: str, callback: Callable[..., Any] | None = None) -> Decorator:
    return click.option(flag, metavar=metavar, multiple=True, callback=callback, help=f"{text} Repeatable.")


def output(metavar: str, text: str) -> Decorator:
    return click.option("-o", "--output", metavar=metavar, help=text)


def count(flag: str, text: str) -> Decorator:
    return click.option(flag, type=click.IntRange(min=1), metavar="N", help=text)


def set_weight(text: str) -> Decorator:
    return _repeatable("--set", "NAME=VALUE", text, _numbers)


spec_and_data = _together(click.argument("spec"), click.argument("data", callback=_not_a_spec))
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
seed = click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="The same seed gives the same result."
)
# Commands that draw nothing accept a seed too, so that a script can pass the same options to all.
idle_seed = click.option("--seed", type=click.IntRange(min=0), hidden=True, expose_value=False)
by = click.option("--by", metavar="COLUMN", help="Treat each value of this column separately.")
via = click.option("--via", metavar="STATE", help="Pick this state's most probable value, then predict.")
truth = _repeatable("--truth", "NAME=COLUMN", "Score a state or report against a column.", _pairs)
show = _repeatable("--show", "NAME", "Add this `let` to the output.")
hide = _repeatable("--hide", "NAME", "Treat a decision as unobserved, or a `many` feature as empty.")
pin = _repeatable("--pin", "NAME=VALUE", "Give a true weight that the fits hold too.", _numbers)
weights = _together(
    click.option("--weights", metavar="FILE", help="A saved fit, or weights as JSON."),
    set_weight("Give one weight, such as w=0.3 or 'asc[train]=1'."),
)
selection = _together(
    _repeatable("--where", "CONDITION", "Use only the rows where this holds.", _conjunction),
    _repeatable("--blank", "CODE", "Read this code, such as -999, as blank."),
)
reading = _together(
    selection,
    _repeatable(
        "--score-where", "CONDITION", "Count only these rows; others still shape beliefs.", _conjunction
    ),
    click.option("--row-weights", metavar="COLUMN", help="Count each row this many times."),
    hide,
)
