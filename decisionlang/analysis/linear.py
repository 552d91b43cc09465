"""Factoring a utility into a sum of coefficient(weights) x column(data), where it has that form."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from decisionlang.graph import nodes
from decisionlang.graph.evaluator import descend
from decisionlang.graph.nodes import ONE, ZERO, Node, Role, apply
from decisionlang.graph.zeros import reads_weights
from decisionlang.ops.types import NUMBER

_MOST_TERMS = 128

Terms = dict[Node, Node]
"""The coefficient of each column. A coefficient is one number; a column may be a table."""


@dataclass(frozen=True)
class LinearForm:
    coefficients: tuple[Node, ...]
    columns: tuple[Node, ...]
    offset: Node


class _NotLinear(Exception): ...


def only_weights(node: Node) -> bool:
    return all(variable.role is Role.WEIGHT for variable in node.reads)


def _is_coefficient(node: Node, keys: Collection[Node]) -> bool:
    return all(variable.role is Role.WEIGHT or variable in keys for variable in node.reads)


def linear_form(utility: Node, keys: Collection[Node] = ()) -> LinearForm | None:
    """A coefficient may read `keys`, which say whose weights a row takes."""
    found: dict[Node, Terms] = {}
    try:
        for node in descend([utility], lambda node: _is_coefficient(node, keys) or not reads_weights(node)):
            found[node] = _terms(node, found, keys)
            if len(found[node]) > _MOST_TERMS:
                return None
    except _NotLinear:
        return None
    offset, columns = ZERO, dict[Node, Node]()
    for column, coefficient in found[utility].items():
        if not coefficient.reads:
            offset = apply("+", offset, _times(coefficient, column))
        else:
            columns[coefficient] = (
                apply("+", columns[coefficient], column) if coefficient in columns else column
            )
    return LinearForm(tuple(columns), tuple(columns.values()), offset) if columns else None


def _terms(node: Node, found: dict[Node, Terms], keys: Collection[Node]) -> Terms:
    if not reads_weights(node):
        return {node: ONE} if node.reads or node.axes else _gather([(ONE, node)])
    if _is_coefficient(node, keys):
        return _entries(node)
    parts = [found[arg] for arg in node.args]
    fixed = [not reads_weights(arg) for arg in node.args]
    match node.op:
        case "+":
            return _gather([*parts[0].items(), *parts[1].items()])
        case "-":
            return _gather([*parts[0].items(), *_negated(parts[1]).items()])
        case "negate":
            return _negated(parts[0])
        case "*":
            return _product(*parts)
        case "/" if fixed[1]:
            return _columns(parts[0], lambda column: apply("/", column, node.args[1]))
        case "/" if _is_coefficient(node.args[1], keys):
            return _product(parts[0], _entries(apply("/", ONE, node.args[1])))
        case "if" if fixed[0]:
            then = _columns(parts[1], lambda column: nodes.choose(node.args[0], column, ZERO))
            otherwise = _columns(parts[2], lambda column: nodes.choose(node.args[0], ZERO, column))
            return _gather([*then.items(), *otherwise.items()])
        case "stack":
            return _stacked(node, parts)
        case "sum" | "mean" | "entry" | "pick" | "spread" if all(fixed[1:]):
            return _columns(
                parts[0], lambda column: nodes.redo(node, nodes.spread(column, node.args[0].axes))
            )
    raise _NotLinear


def _entries(table: Node) -> Terms:
    """A table of weights, as each entry times the table that is 1 there and 0 elsewhere."""
    if table.type.size > _MOST_TERMS:
        raise _NotLinear
    terms = {}
    for index, unit in zip(np.ndindex(table.type.shape), np.eye(table.type.size), strict=True):
        entry = table
        for at in index:
            entry = nodes.pick(entry, [0], [nodes.option(entry.axes[0], at)])
        terms[nodes.constant(unit, NUMBER.over(table.axes))] = entry
    return terms


def _gather(pairs: list[tuple[Node, Node]]) -> Terms:
    terms: Terms = {}
    for column, coefficient in pairs:
        if not nodes.is_constant(column, 0) and not nodes.is_constant(coefficient, 0):
            terms[column] = apply("+", terms[column], coefficient) if column in terms else coefficient
    return terms


def _times(a: Node, b: Node) -> Node:
    return b if a is ONE else a if b is ONE else apply("*", a, b)


def _negated(terms: Terms) -> Terms:
    return {column: apply("negate", coefficient) for column, coefficient in terms.items()}


def _columns(terms: Terms, change: Callable[[Node], Node]) -> Terms:
    return _gather([(change(column), coefficient) for column, coefficient in terms.items()])


def _product(left: Terms, right: Terms) -> Terms:
    if len(left) * len(right) > _MOST_TERMS * 8:
        raise _NotLinear
    return _gather([(_times(x, y), _times(a, b)) for x, a in left.items() for y, b in right.items()])


def _stacked(node: Node, parts: list[Terms]) -> Terms:
    def placed(at: int, column: Node) -> Node:
        return nodes.stack(node.axes[0], [column if other == at else ZERO for other in range(len(parts))])

    if sum(map(len, parts)) * len(parts) > _MOST_TERMS**2 or len(set(node.axes)) < len(node.axes):
        raise _NotLinear
    return _gather(
        [
            pair
            for at, terms in enumerate(parts)
            for pair in _columns(terms, functools.partial(placed, at)).items()
        ]
    )


def is_affine(node: Node, variables: frozenset[Node]) -> bool:
    """Whether `node` is a constant plus a multiple of each variable, the other weights held still."""
    for part in descend([node], lambda part: not part.reads & variables):
        moving = [bool(arg.reads & variables) for arg in part.args]
        if any(moving) and not (
            part.op in ("+", "-", "negate", "entry", "spread", "stack", "sum", "mean")
            or (part.op == "pick" and not any(moving[1:]))
            or (part.op == "*" and not all(moving))
            or (part.op == "/" and not moving[1])
        ):
            return False
    return True
