"""Shortcuts for wide tables on NumPy, such as a view of a map on many rows.

Tiles stay small integers and truths stay bools, which cannot be blank. A truth times a fixed table stays a
pair, so that its sum is a matrix product and the table of products is never made.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from decisionlang.graph.nodes import Node
from decisionlang.ops import maps, tables
from decisionlang.ops.library import NUMPY
from decisionlang.ops.types import Array

_EXACT_IN_FLOAT32 = 2**24


class Scaled(NamedTuple):
    """Both have an axis for each of the node's sets, of length 1 where they do not vary."""

    truth: Array
    factor: Array


Value = Array | Scaled


def compute(node: Node, values: Sequence[Value]) -> Value:
    if node.op == "tile":
        return maps.tile(*_lined(node, list(map(as_floats, values))))
    if node.op in _SHORTCUTS and any(map(_is_compact, values)):
        found = _SHORTCUTS[node.op](node, values)
        if found is not None:
            return found
    return node.compute(NUMPY, list(map(as_floats, values)))


def as_floats(value: Value) -> Array:
    return value.truth * value.factor if isinstance(value, Scaled) else np.asarray(value, float)


def _is_compact(value: Value) -> bool:
    return isinstance(value, Scaled) or value.dtype.kind != "f"


def _lined(node: Node, values: Sequence[Value]) -> list[Value]:
    def lined(value: Value, axes: tables.Axes) -> Value:
        if isinstance(value, Scaled):
            return Scaled(*(lined(part, axes) for part in value))
        return tables.align(value, axes, node.axes)

    return [lined(value, arg.axes) for value, arg in zip(values, node.args, strict=True)]


def _truth(value: Value) -> Array | None:
    if isinstance(value, Scaled):
        return value.truth & (value.factor != 0)
    return None if value.dtype != bool and np.isnan(value).any() else value.astype(bool, copy=False)


def _scaled(value: Value) -> Scaled | None:
    if isinstance(value, Scaled):
        return value
    return Scaled(value, np.ones((1,) * value.ndim)) if value.dtype == bool else None


def _is_fixed(value: Value) -> bool:
    return not _is_compact(value) and value.shape[-1] == 1 and bool(np.isfinite(value).all())  # type: ignore[union-attr]


def _same(node: Node, values: Sequence[Array]) -> Value | None:
    tiles, other = sorted(_lined(node, values), key=_is_compact, reverse=True)
    if isinstance(tiles, Scaled) or isinstance(other, Scaled) or tiles.dtype == bool or np.isnan(other).any():
        return None
    return tiles == other.astype(tiles.dtype)


def _logic(function: Callable[..., Array]) -> Callable[[Node, Sequence[Value]], Value | None]:
    def shortcut(node: Node, values: Sequence[Value]) -> Value | None:
        truths = list(map(_truth, _lined(node, values)))
        return None if any(each is None for each in truths) else function(*truths)

    return shortcut


def _product(node: Node, values: Sequence[Value]) -> Value | None:
    compact, other = sorted(_lined(node, values), key=_is_compact, reverse=True)
    if (scaled := _scaled(compact)) and _is_fixed(other):
        product = Scaled(scaled.truth, scaled.factor * other)
        return product if _is_fixed(product.factor) else None
    return _logic(np.logical_and)(node, values) if node.op == "and" else None


def _either(node: Node, values: Sequence[Value]) -> Value | None:
    condition, then, otherwise = _lined(node, values)
    if (holds := _truth(condition)) is None:
        return None
    if _is_fixed(then) and _is_fixed(otherwise) and not np.any(otherwise):
        return Scaled(holds, np.add(then, otherwise))
    return np.where(holds, as_floats(then), as_floats(otherwise))


def _pick(node: Node, values: Sequence[Array]) -> Value | None:
    table, index = values[:2]
    if len(node.args[0].axes) > 1 or _is_compact(table) or table.shape[-1] > 1 or _scaled(index):
        return None
    return table[:, 0].take(index)


def _sum(node: Node, values: Sequence[Value]) -> Value | None:
    if (scaled := _scaled(values[0])) is None:
        return None
    is_exact = (
        not (scaled.factor % 1).any()
        and abs(scaled.factor).max() * node.args[0].type.size < _EXACT_IN_FLOAT32
    )
    operands = []
    for part in scaled:
        axes = [at for at, length in enumerate(part.shape) if length > 1]
        operands += [part.squeeze().astype(np.float32 if is_exact else float), axes]
    shape = np.broadcast_shapes(scaled.truth.shape, scaled.factor.shape)
    left = [at for at, length in enumerate(shape) if length > 1 and at not in node.detail]
    return np.einsum(*operands, left, optimize=True).astype(float).reshape(*node.type.shape, -1)


def _any(node: Node, values: Sequence[Value]) -> Value | None:
    return None if (total := _sum(node, values)) is None else np.not_equal(total, 0)


_SHORTCUTS: dict[str, Callable[[Node, Sequence[Array]], Value | None]] = {
    "same option": _same,
    "not": _logic(np.logical_not),
    "or": _logic(np.logical_or),
    "and": _product,
    "*": _product,
    "if": _either,
    "pick": _pick,
    "sum": _sum,
    "any": _any,
}
