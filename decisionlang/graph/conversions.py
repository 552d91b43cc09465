"""Reading a value as the kind that its place needs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from decisionlang.errors import Span
from decisionlang.graph.nodes import ZERO, Mismatch, Node, apply, constant, joined, same
from decisionlang.ops.types import BOOL, Kind, OptionSet, Type, option_type


def describe(node: Node) -> str:
    type = node.type
    if type.options:
        return f"a table of `{type.options}` options" if type.axes else f"an option of `{type.options}`"
    return f"a table of {type.kind.value}s" if type.axes else f"a {type.kind.value}"


def is_numeric(node: Node) -> bool:
    options = node.type.options
    return options.low is not None if options else node.type.kind is not Kind.DISTRIBUTION


def as_number(node: Node) -> Node:
    if node.type.kind is Kind.DISTRIBUTION:
        raise Mismatch("a distribution cannot be used as a number", "a distribution stands after `~`")
    options = node.type.options
    if options is None:
        return node
    if options.low is None:
        hint = f"compare it with an option, as in `… == {options.options[0]}`, or use it to index a table"
        raise Mismatch(f"expected a number, but this is {describe(node)}", hint)
    return apply("numbered", node, constant(options.low))


def is_truth(node: Node) -> bool:
    """A bool, or a fixed 0 or 1, which may stand for one."""
    is_fixed = node.op == "constant" and node.type.kind is Kind.NUMBER
    return node.type.kind is Kind.BOOL or (is_fixed and bool(np.isin(node.detail, (0, 1)).all()))


def as_bool(node: Node) -> Node:
    if not is_truth(node):
        hint = "compare it, as in `x > 0`, or declare it as `bool`" if node.type.kind is Kind.NUMBER else None
        if node.type.options:
            hint = f"compare it, as in `x == option`; in a mask, `{node.type.options} == option`"
        raise Mismatch(f"expected true or false, but this is {describe(node)}", hint)
    return node if node.type.kind is Kind.BOOL else constant(node.detail, BOOL.over(node.axes))


def as_option(node: Node, options: OptionSet, guarded: bool = False) -> Node:
    """A fixed number that is out of range is refused at once, unless it is `guarded` and may not count."""
    if node.type.options == options:
        return node
    if options.low is None or not is_numeric(node):
        hint = None
        if options.are_slots and options not in node.axes:
            hint = slots_hint(options)
        elif options in node.axes:
            hint = "utilities go inside `softmax(…)`, and shares inside `chance(…)`"
        elif is_numeric(node):
            hint = f"write an option by its name, such as `{options.options[0]}`"
        raise Mismatch(f"expected an option of `{options}`, but this is {describe(node)}", hint)
    low, size = constant(options.low), constant(len(options))
    converted = apply("position", as_number(node), low, size, entry=option_type(options))
    if converted.op == "constant" and not (guarded or converted.axes) and np.isnan(converted.detail).all():
        raise Mismatch(out_of_range(as_number(node).detail.item(), options))
    return converted


def slots_hint(options: OptionSet) -> str:
    return (
        f"declare `set {options} {{ … }}` above; or for a weight by option, "
        f'read `feature name[{options}]: label from "…"` and write `weight w per name`'
    )


def refuse_slots(what: str, *sets: OptionSet | None, span: Span | None = None) -> None:
    for options in sets:
        if options and options.are_slots:
            message = (
                f"{what} needs options that are the same on every row, but each lists its own `{options}`"
            )
            raise Mismatch(message, slots_hint(options), span)


def out_of_range(number: float, options: OptionSet) -> str:
    ends = f"{options.options[0]} to {options.options[-1]}"
    return f"{number:.12g} is not in `{options}`, which has the whole numbers from {ends}"


def as_type(node: Node, type: Type) -> Node:
    if type.options:
        return as_option(node, type.options)
    return as_bool(node) if type.kind is Kind.BOOL else as_number(node)


def lined_up(*tables: Node) -> tuple[Node, ...]:
    """Refuses what cannot be lined up by set."""
    for table in tables:
        if len(set(table.axes)) < len(table.axes):
            raise Mismatch(f"a `{table.type}` has a set twice", "index it first, as in `transition[stage]`")
    return tables


def alike(values: Sequence[Node]) -> list[Node]:
    """Values that stand in for each other, as one kind."""
    if len({value.type.over(()) for value in values}) == 1:
        return list(values)
    odd = next((value for value in values if not is_numeric(value)), None)
    if odd is None:
        return list(map(as_number, values))
    other = next(value for value in values if value.type.over(()) != odd.type.over(()))
    raise Mismatch(f"this mixes {describe(odd)} with {describe(other)}")


def equal(a: Node, b: Node) -> Node:
    lined_up(a, b)
    if Kind.DISTRIBUTION in (a.type.kind, b.type.kind):
        raise Mismatch("a distribution cannot be compared", "draw a `state` from it, and compare that")
    if a.type.options and a.type.options == b.type.options:
        return same(a, b)
    if not (is_numeric(a) and is_numeric(b)):
        hint = None
        if is_numeric(a) or is_numeric(b):
            hint = "write an option by its name, not its code; a column of options is `feature x: Set`"
        raise Mismatch(f"{describe(a)} can never equal {describe(b)}", hint)
    if not (a.type.options or b.type.options):
        return apply("==", a, b)
    present = [apply(">=", side, ZERO) for side in (a, b) if side.type.options]
    return joined("and", [apply("near", as_number(a), as_number(b)), *present])
