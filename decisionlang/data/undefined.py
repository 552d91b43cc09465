"""Following a value that is needed but undefined back to its cause."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from decisionlang.data.table import Table
from decisionlang.errors import DataError, DecisionError, Span
from decisionlang.graph.evaluator import Evaluator, at_rows, descend, over_rows
from decisionlang.graph.nodes import Node, Role, Variable
from decisionlang.graph.story import Carry
from decisionlang.ops.operators import REDUCTIONS
from decisionlang.ops.types import Array, OptionSet

Entry = dict[OptionSet, int]

_GUARD = "only the branch taken counts, so guard it, as in `a / b if b > 0 else 0`"


class Trail:
    def __init__(
        self,
        values: Mapping[Node, Array],
        table: Table,
        columns: Mapping[Variable, list[str | None]],
        carries: Sequence[Carry] = (),
        places: Callable[[Array], str] | None = None,
    ) -> None:
        self.values, self.table, self.columns = values, table, columns
        self.sources: dict[Node, Node] = {carry.variable: carry.source for carry in carries}
        self.places = places or table.places

    def error(
        self, root: Node, rows: Array, span: Span, hidden: Mapping[Node, Array] | None = None
    ) -> DecisionError:
        """Why `root` is undefined on the first of `rows`, given those values of hidden variables."""
        row, entry = self.table.first(rows), Entry()
        while True:
            here = self._row(root, row, hidden or {})
            cause, entry, span = _origin(root, here, entry, span)
            if cause not in self.sources or row == 0:
                return self._explain(cause, here, entry, row, rows, span)
            # Step back to the row on which the carried value went bad.
            history = self.values[cause][tuple(entry.get(axis, 0) for axis in cause.axes)][: row + 1]
            sound = np.flatnonzero(~np.isnan(history))
            root, row, hidden = self.sources[cause], int(sound[-1]) if len(sound) else 0, None
            rows = np.array([row])

    def _row(self, root: Node, row: int, hidden: Mapping[Node, Array]) -> dict[Node, Array]:
        known: dict[Node, Array] = {
            each: hidden[each] if each in hidden else at_rows(self.values[each], [row]) for each in root.reads
        }
        parts = list(descend([root]))
        return {node: value[..., 0] for node, value in zip(parts, Evaluator(parts)(known), strict=True)}

    def _explain(
        self, cause: Node, here: dict[Node, Array], entry: Entry, row: int, rows: Array, span: Span
    ) -> DecisionError:
        if isinstance(cause, Variable) and cause.role is Role.FEATURE:
            index = tuple(entry.get(axis, 0) for axis in cause.axes)
            blank = np.isnan(over_rows(self.values[cause][index], len(self.table)))
            columns = self.columns[cause]
            flat = int(np.ravel_multi_index(index, cause.type.shape)) if index else 0
            column = columns[flat * len(columns) // cause.type.size] or cause.name
            place = self.table.places(rows[blank[rows]])
            hint = f"fill it in, or guard it, as in `0 if missing({cause.name}) else {cause.name}`"
            return DataError.of(
                f"column `{column.strip()}` is blank where its value is needed ({place})", span, hint
            )
        place = self.places(rows)
        if isinstance(cause, Variable):
            message = f"the decision `{cause.name}` is blank, but a memory needs its value ({place})"
            return DataError.of(
                message, span, "a blank decision can be summed out for a `state`, but not for a `memory`"
            )
        operands = [float(_at(here[arg], arg, entry)) for arg in cause.args if set(arg.axes) <= set(entry)]
        problem, advice = _problem(cause, operands, span)
        return DataError.of(f"{problem} ({place})", span, advice)


def _at(value: Array, node: Node, entry: Entry) -> Array:
    return value[tuple(entry.get(axis, slice(None)) for axis in node.axes)]


def _origin(node: Node, here: dict[Node, Array], entry: Entry, span: Span) -> tuple[Node, Entry, Span]:
    """The deepest node on the path that an undefined entry took, and the nearest place in the spec."""
    while True:
        entry = {axis: entry[axis] for axis in node.axes if axis in entry}
        left = [axis for axis in node.axes if axis not in entry]
        found = np.argwhere(np.isnan(_at(here[node], node, entry)))
        entry |= dict(zip(left, found[0].tolist() if len(found) else [0] * len(left), strict=True))
        if not isinstance(node, Variable):
            span = node.span or span
        for arg, at in _used(node, here, entry):
            if np.isnan(_at(here[arg], arg, at)).any():
                node, entry = arg, at
                break
        else:
            return node, entry, span


def _used(node: Node, here: dict[Node, Array], entry: Entry) -> list[tuple[Node, Entry]]:
    """The arguments, and their entries, that one entry of `node` depends on."""
    if node.op == "if":
        return [
            (arg, entry)
            for arg in (node.args[0], node.args[1 if _at(here[node.args[0]], node.args[0], entry) else 2])
        ]
    if node.op == "stack":
        return [(node.args[entry[node.axes[0]]], entry)]
    table = node.args[0] if node.args else node
    if node.op == "entry":
        return [(table, entry | {table.axes[node.detail[0]]: node.detail[1]})]
    if node.op == "pick":
        options = [float(_at(here[arg], arg, entry)) for arg in node.args[1:]]
        if not all(option >= 0 for option in options):
            return [(arg, entry) for arg in node.args[1:]]
        return [
            (
                table,
                entry
                | {table.axes[at]: int(option) for at, option in zip(node.detail, options, strict=True)},
            )
        ]
    return [(arg, entry) for arg in node.args]


def _problem(cause: Node, operands: list[float], span: Span) -> tuple[str, str | None]:
    text = f"`{span.text}`" if len(span.text) <= 60 else "this"
    if cause.op == "position":
        low, size = operands[1:]
        message = (
            f"{operands[0]:g} is not in `{cause.type.options}`, which runs from {low:g} to {low + size - 1:g}"
        )
        return message, "a number is never clamped: use `clip`, `min` or `round`, or widen the set"
    if cause.op == "probability":
        return (
            f"a probability of {operands[0]:g} is not between 0 and 1",
            "`sigmoid` turns any number into one",
        )
    if span.text.startswith("chance") and cause.span is None:
        return "the entries of `chance` are all zero, or one is negative or infinite", None
    if cause.op in ("constant", "pick", "numbered"):
        hint = "`previous(x)` has none on a first row, nor a decision whose `when` is false; see `previous(x, first)`"
        return f"{text} needs a value that is missing", hint
    if cause.span is None or cause.op in REDUCTIONS:
        return f"{text} is undefined, because a utility is infinite or no option is left", None
    shown = [f"{operand:g}" for operand in operands]
    formula = f" {cause.op} ".join(shown) if len(shown) == 2 else f"{cause.op}({', '.join(shown)})"
    return f"{text} is undefined: it comes to {formula}", _GUARD
