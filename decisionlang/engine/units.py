"""The size that each weight has in the data's units, by dimensional analysis of the expression graph.

The terms of a sum have one size, the sizes in a product multiply, and what goes into `exp`, `softmax` and
the like has size 1. Each entry of each node has a slot for the logarithm of its size, and those rules are
linear equations between slots. Only the starts and the scaling of the search depend on the answer.
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from decisionlang.data.dataset import Dataset
from decisionlang.graph.evaluator import Evaluator, at_rows
from decisionlang.graph.nodes import Node, Role, Variable, descend
from decisionlang.graph.story import Weight
from decisionlang.ops.library import NUMPY
from decisionlang.ops.tables import align
from decisionlang.ops.types import Array, Kind

LEVELS = np.linspace(0, 1, 33)
"""Those of every table of quantiles."""
NORMAL_QUANTILES = np.array([NormalDist().inv_cdf(level) for level in np.clip(LEVELS, 0.002, 0.998)])

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 100, 4000, 500_000
_KEEPS_SIZE = {"+", "-", "negate", "minimum", "maximum", "abs", "clip", "%", "if", "stack"}
_KEEPS_SIZE |= {"sum", "mean", "min", "max", "scale", "gap", "probability", "shares"}
_PASSES_SHIFTS = ("+", "-", "negate", "log", "if")


class Unit(NamedTuple):
    size: Array
    """In the weight's shape; NaN where the data does not tell."""
    places: Array
    """[*shape, levels]: the quantiles of the data that an entry is compared with, or NaN."""


class _Trust(IntEnum):
    """Where two sources disagree about a size, the earlier one wins."""

    RULE, DATA, CONSTANT, GUESS = range(4)


def units(dataset: Dataset, weights: Sequence[Weight]) -> dict[Weight, Unit]:
    """Of a product of weights that the data cannot split, the earlier ones keep their priors' size."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return _Analysis(dataset).solve(weights)


def _is_data(node: Node) -> bool:
    return not (node.reads_weights or node.reads_states)


class _Analysis:
    def __init__(self, dataset: Dataset) -> None:
        story = dataset.story
        self._options = {decision.domain.outcomes for decision in story.decisions}
        learned = [carry for carry in story.carries if carry.variable.learned]
        self._sources = {each: carry.source for carry in learned for each in (carry.variable, carry.source)}
        tables = [factor.log_table for factor in story.factors if factor.log_table.reads_weights]
        found = list(descend([*tables, *(carry.source for carry in learned)], _is_data))
        self._data = _sampled(dataset, [n for n in found if _is_data(n) and n.type.kind is Kind.NUMBER])
        self._count = 0
        self._slots: dict[Node, Array] = {}
        self._known: dict[_Trust, list[tuple[Array, Array]]] = defaultdict(list)
        self._equations = [(np.zeros((3, 0), int), np.zeros((3, 0)))]
        """Three slots and their factors, whose products add up to 0."""
        self._shifters: dict[Node, Node] = {}
        """For a node whose values a weight can move all together, the argument through which it does."""
        self._nodes = [node for node in found if not _is_data(node)]
        for node in self._nodes:
            self._slots[node] = self._visit(node)
        for table in tables:
            self._know(_Trust.RULE, self._slots[table])
        for carry in learned:
            if carry.variable in self._slots:
                self._equate(self._slots[carry.variable], self._term(carry.source, carry.variable))

    def _fresh(self, shape: Sequence[int]) -> Array:
        start, self._count = self._count, self._count + int(np.prod(shape))
        return np.arange(start, self._count).reshape(shape)

    def _know(self, trust: _Trust, slots: Array, size: Array = 1.0) -> Array:
        self._known[trust].append((slots.ravel(), np.broadcast_to(np.log(size), slots.shape).ravel()))
        return slots

    def _equate(self, whole: Array, a: Array, p: float = 1.0, b: Array | None = None, q: float = 0.0) -> None:
        """whole = p a + q b"""
        slots = np.reshape(np.broadcast_arrays(whole, a, a if b is None else b), (3, -1))
        self._equations.append((slots, np.broadcast_to([[-1.0], [p], [q]], slots.shape)))

    def _term(self, node: Node, within: Node | None = None) -> Array:
        """Its slots as a term of a sum, where data counts by its spread."""
        if _is_data(node):
            values = self._data.get(node, np.ones((*node.type.shape, 1)))
            slots = self._fresh(node.type.shape)
            size, spread = abs(np.nanmean(values, axis=-1)), np.nanstd(values, axis=-1)
            self._know(_Trust.DATA, slots, np.where(spread > 1e-12 * size, spread, np.nan))
            self._know(_Trust.CONSTANT, slots, size)
        return _lined_up(slots if _is_data(node) else self._slots[node], node, within or node)

    def _factor(self, node: Node, within: Node) -> Array:
        """Its slots in a product, where data counts by its distance from 0."""
        if not _is_data(node):
            return self._term(node, within)
        values = self._data.get(node, np.ones((*node.type.shape, 1)))
        for at, axis in enumerate(node.axes):
            # What the options have in common cancels in a softmax.
            if axis in self._options and np.nanstd(values, axis=at).any():
                values = values - np.nanmean(values, axis=at, keepdims=True)
        size = np.sqrt(np.nanmean(np.where(values == 0, np.nan, values**2), axis=-1))
        return _lined_up(self._know(_Trust.RULE, self._fresh(node.type.shape), size), node, within)

    def _visit(self, node: Node) -> Array:
        op, args, shape = node.op, node.args, node.type.shape
        if node.type.kind is not Kind.NUMBER:
            return self._know(_Trust.RULE, self._fresh(shape))
        if op == "spread" and args[0] in self._shifters:
            self._shifters[node] = args[0]
        if op in ("entry", "spread", "pick"):
            return self._picked(node)
        if isinstance(node, Variable) and node.role is Role.WEIGHT:
            return self._fresh(shape)
        slots = self._fresh(shape)
        is_scaled = op in ("*", "/") and any(arg.op == "constant" for arg in args[op == "/" :])
        if (op in _PASSES_SHIFTS or is_scaled) and (inner := next(filter(self._can_shift, args), None)):
            self._shifters[node] = inner
        if op == "stack":
            for at, arg in enumerate(args):
                self._equate(slots[at], align(self._term(arg)[..., None], arg.axes, node.axes[1:])[..., 0])
        elif op in ("sum", "mean", "min", "max"):
            self._equate(np.expand_dims(slots, node.detail), self._term(args[0]))
        elif op in _KEEPS_SIZE:
            for arg in args[op == "if" :]:
                self._equate(slots, self._term(arg, node))
        elif op in ("*", "/"):
            self._equate(
                slots, self._factor(args[0], node), 1, self._factor(args[1], node), 1 - 2 * (op == "/")
            )
        elif op in ("**", "sqrt"):
            power = 0.5 if op == "sqrt" else args[1].detail.mean() if args[1].op == "constant" else 1.0
            self._equate(slots, self._factor(args[0], node), power)
            for arg in args[1:]:
                self._know(_Trust.GUESS, self._term(arg))
        elif args:
            # `exp(raw)` is a weight on a log scale, whose size its readers decide.
            self._know(_Trust.GUESS if self._is_log_scale(node) else _Trust.RULE, slots)
            for arg in args:
                self._know(_Trust.GUESS if op == "log" else _Trust.RULE, self._term(arg))
        return slots

    def _can_shift(self, node: Node) -> bool:
        return node in self._shifters or _is_weight(node)

    def _is_log_scale(self, node: Node) -> bool:
        return node.op in ("exp", "softplus") and self._can_shift(node.args[0])

    def _picked(self, node: Node) -> Array:
        """Entries that data or a state chooses between have one size."""
        table = self._term(node.args[0])
        indices = [
            np.maximum(np.nan_to_num(each.detail), 0)
            if each.op == "constant"
            else np.zeros((*each.type.shape, 1))
            for each in node.args[1:]
        ]
        self._equate(table, _first_along_open_axes(node, table))
        picked = node.compute(NUMPY, [table[..., None].astype(float), *indices])
        return np.broadcast_to(picked[..., 0], node.type.shape).astype(int)

    def solve(self, weights: Sequence[Weight]) -> dict[Weight, Unit]:
        self._logs = np.full(self._count, np.nan)
        self._open, self._factors = (np.hstack(each) for each in zip(*self._equations, strict=True))
        for trust in sorted(self._known):
            self._settle(*(np.concatenate(each) for each in zip(*self._known[trust], strict=True)))
        read = [weight for weight in weights if weight.variable in self._slots]
        sizes = {}
        for weight in read:
            slots = self._slots[weight.variable]
            sizes[weight] = np.exp(self._logs[slots])
            usual = abs(np.broadcast_to(weight.prior.centre(*weight.parameters), slots.shape))
            self._settle(slots.ravel(), np.log(np.where(usual > 0, usual, 1.0)).ravel())
        self._places, self._rows = [LEVELS * np.nan], np.zeros(self._count, int)
        for node in reversed(self._nodes):
            self._find_places(node)
        places = np.array(self._places)
        return {
            weight: Unit(sizes[weight], places[self._rows[self._slots[weight.variable]]]) for weight in read
        }

    def _settle(self, slots: Array, logs: Array) -> None:
        """Fills these slots where they are empty, and then each that an equation leaves no choice about."""
        while (is_new := np.isfinite(logs) & np.isnan(self._logs[slots])).any():
            filled, which = np.unique(slots[is_new], return_inverse=True)
            self._logs[filled] = np.bincount(which, logs[is_new]) / np.bincount(which)
            values = self._logs[self._open]
            empty = np.isnan(values) & (self._factors != 0)
            left = empty.sum(axis=0)
            rows, columns = np.nonzero(empty & (left == 1))
            slots = self._open[rows, columns]
            logs = -np.nansum((values * self._factors)[:, columns], axis=0) / self._factors[rows, columns]
            self._open, self._factors = self._open[:, left > 1], self._factors[:, left > 1]

    def _find_places(self, node: Node) -> None:
        op, args = node.op, node.args
        if op in ("+", "-"):
            self._compare(node, 1 if op == "-" else -1)
        # As in `log(x / w)` and `x / w - 1`.
        if op in ("log", "-") and args[0].op == "/" and not any(arg.reads for arg in args[1:]):
            self._compare(args[0], 1)
        if self._is_log_scale(node):
            sizes = np.exp(self._logs[self._slots[node]][..., None] + NORMAL_QUANTILES)
            self._place(args[0], np.log(sizes) if op == "exp" else sizes + np.log(-np.expm1(-sizes)))
        if op == "pick" and _is_weight(node):
            slots = self._slots[args[0]]
            firsts = np.broadcast_to(_first_along_open_axes(node, slots), slots.shape)
            self._rows[slots] = np.where(self._rows[slots], self._rows[slots], self._rows[firsts])

    def _compare(self, node: Node, sign: int) -> None:
        for known, other in (node.args, node.args[::-1]):
            data = self._learned_from(known)
            if (
                data in self._data
                and data.reads
                and (self._can_shift(other) if data is known else _is_weight(other))
            ):
                places = np.apply_along_axis(_quantiles, -1, sign * self._data[data])
                self._place(other, _along(places, data, other))

    def _learned_from(self, node: Node) -> Node:
        """For a memory that reads weights, the most varied data that it takes in; otherwise `node`."""
        memory = node
        while memory.op in ("entry", "spread", "pick", "if") and memory not in self._sources:
            memory = next((arg for arg in memory.args if arg.reads & self._sources.keys()), memory.args[0])
        if memory not in self._sources:
            return node
        inputs = [each for each in descend([self._sources[memory]], _is_data) if each in self._data]
        return max(inputs, key=lambda each: np.nan_to_num(np.nanstd(self._data[each])), default=node)

    def _place(self, node: Node, places: Array) -> None:
        """Hands the quantiles that `node` should have down to the weight that shifts it."""
        while inner := self._shifters.get(node):
            constant = next((arg.detail.mean() for arg in node.args if arg.op == "constant"), 0.0)
            sign = -1 if node.op == "negate" or (node.op == "-" and inner is node.args[1]) else 1
            undone = {"log": np.exp(places), "*": places / constant, "/": places * constant}
            node, places = inner, _along(undone.get(node.op, sign * places), node, inner)
        for slot, row in zip(self._slots[node].ravel(), places.reshape(-1, len(LEVELS)), strict=True):
            if np.isfinite(row).all() and not self._rows[slot]:
                self._rows[slot] = len(self._places)
                self._places.append(np.sort(row))


def _sampled(dataset: Dataset, nodes: list[Node]) -> dict[Node, Array]:
    """Their values on some of the rows, with NaN for whatever is not finite."""
    nodes = [node for node in nodes if node.reads <= dataset.values.keys()]
    count = np.clip(
        _MOST_CELLS // max(1, sum(node.type.size for node in nodes if node.reads)), _FEWEST_ROWS, _MOST_ROWS
    )
    rows = np.sort(np.random.default_rng(0).choice(len(dataset), min(count, len(dataset)), replace=False))
    evaluator = Evaluator(nodes)
    found = evaluator({each: at_rows(dataset.values[each], rows) for each in evaluator.inputs})
    return {node: np.where(np.isfinite(each), each, np.nan) for node, each in zip(nodes, found, strict=True)}


def _lined_up(slots: Array, node: Node, within: Node) -> Array:
    return align(np.asarray(slots)[..., None], node.axes, within.axes)[..., 0]


def _along(places: Array, source: Node, target: Node) -> Array:
    """`source`'s quantiles in `target`'s shape, averaged over the sets that it lacks."""
    kept = tuple(axis for axis in dict.fromkeys(source.axes) if axis in target.axes)
    others = [at for at, axis in enumerate(source.axes) if axis not in kept or source.axes.index(axis) < at]
    places = align(np.nanmean(places, axis=tuple(others)), kept, target.axes)
    return np.broadcast_to(places, (*target.type.shape, len(LEVELS)))


def _quantiles(values: Array) -> Array:
    distinct = np.unique(values[~np.isnan(values)])
    return np.quantile(distinct, LEVELS) if len(distinct) > 1 else LEVELS * np.nan


def _first_along_open_axes(node: Node, table: Array) -> Array:
    along = node.detail if node.op == "pick" else ()
    axes = [axis for axis, index in zip(along, node.args[1:], strict=True) if index.op != "constant"]
    return table[tuple(slice(0, 1 if at in axes else None) for at in range(table.ndim))]


def _is_weight(node: Node) -> bool:
    """Or some entries of one."""
    while node.op in ("entry", "spread", "pick"):
        node = node.args[0]
    return isinstance(node, Variable) and node.role is Role.WEIGHT
