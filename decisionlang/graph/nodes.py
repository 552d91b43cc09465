"""The typed expression graph. Equal expressions are one node, and constants are folded at once."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np

from decisionlang import limits
from decisionlang.errors import Span
from decisionlang.ops import tables
from decisionlang.ops.library import NUMPY, Library
from decisionlang.ops.operators import ELEMENTWISE, REDUCTIONS
from decisionlang.ops.types import BOOL, BOOL_OPTIONS, NUMBER, Array, Kind, OptionSet, Type, option_type

_serials = itertools.count()
LONGEST_RUN = 16
_FEW_READS = 64


class Mismatch(Exception):
    """Values that do not fit together. Whoever knows the place in the spec reports it."""

    def __init__(self, message: str, hint: str | None = None, span: Span | None = None) -> None:
        super().__init__(message)
        self.message, self.hint, self.span = message, hint, span


def check_size(type: Type) -> None:
    if len(type.axes) > limits.TABLE_SETS:
        raise Mismatch(f"a table over {len(type.axes)} sets is past the limit of {limits.TABLE_SETS}")
    if type.size > limits.TABLE_ENTRIES:
        raise Mismatch(f"a table of {type.size:,} entries is past the limit of {limits.TABLE_ENTRIES:,}")


class Role(Enum):
    FEATURE = "feature"
    WEIGHT = "weight"
    DECISION = "decision"
    CELL = "cell"
    STATE = "state"
    MEMORY = "memory"
    """A memory as the row before left it."""
    PREVIOUS = "previous"
    BOUNDARY = "boundary"
    """Whether the row opens, or closes, a group."""
    NOISE = "noise"
    """A random number that `simulate` draws for a feature."""


class Node:
    def __init__(self, op: str, args: tuple[Node, ...], type: Type, detail: Any = None) -> None:
        check_size(type)
        self.op, self.args, self.type, self.detail = op, args, type, detail
        if (reads := _few_reads(args)) is not None:
            self.reads = reads
        self.reads_weights: bool = any(arg.reads_weights for arg in args)
        self.reads_states: bool = any(arg.reads_states for arg in args)
        self.serial = next(_serials)
        self.span: Span | None = None

    @functools.cached_property
    def reads(self) -> frozenset[Variable]:
        known = (
            node for node in descend([self], lambda node: "reads" in vars(node)) if "reads" in vars(node)
        )
        return frozenset().union(*(node.reads for node in known))

    @property
    def axes(self) -> tables.Axes:
        return self.type.axes

    def reading(self, *roles: Role) -> list[Variable]:
        return in_order(variable for variable in self.reads if variable.role in roles)

    def __repr__(self) -> str:
        return f"<{self.op}: {self.type}>"

    def compute(self, xp: Library, values: Sequence[Array]) -> Array:
        """This node's value, from those of its arguments."""
        if self.op == "constant":
            return self.detail
        if self.op in REDUCTIONS:
            return REDUCTIONS[self.op].compute(xp, values[0], self.detail)
        if self.op == "entry":
            return values[0][(slice(None),) * self.detail[0] + (self.detail[1],)]
        axes = self.axes[1:] if self.op == "stack" else self.axes
        skip = self.op == "pick"
        lined = [
            tables.align(v, arg.axes, axes) for v, arg in zip(values[skip:], self.args[skip:], strict=True)
        ]
        if self.op == "pick":
            return tables.pick(xp, values[0], self.args[0].axes, self.detail, lined, axes)
        if self.op == "stack":
            return xp.stack(xp.broadcast_arrays(*lined))
        if self.op == "spread":
            return xp.broadcast_to(lined[0], (*self.type.shape, lined[0].shape[-1]))
        function = ELEMENTWISE[self.op]
        return xp.smoothly(function.compute, *lined) if function.curved else function.compute(xp, *lined)


def descend(roots: Iterable[Node], stop: Callable[[Node], bool] = lambda node: False) -> Iterator[Node]:
    """Each node under `roots` once, arguments first, going no further down where `stop` holds."""
    seen: set[Node] = set()
    waiting = [(root, False) for root in reversed(list(roots))]
    while waiting:
        node, ready = waiting.pop()
        if ready:
            yield node
        elif node not in seen:
            seen.add(node)
            waiting.append((node, True))
            if not stop(node):
                waiting.extend((arg, False) for arg in reversed(node.args))


def _few_reads(args: Sequence[Node]) -> frozenset[Variable] | None:
    """None where they are many: a long chain would hold its variables once for each of its steps."""
    if not all("reads" in vars(arg) and len(arg.reads) <= _FEW_READS for arg in args):
        return None
    widest = max((arg.reads for arg in args), key=len, default=frozenset())
    others = [arg.reads for arg in args if not arg.reads <= widest]
    return widest.union(*others) if others else widest


class Variable(Node):
    """A leaf whose value comes from outside the expression graph."""

    def __init__(self, name: str, role: Role, type: Type, span: Span | None, learned: bool = False) -> None:
        super().__init__("variable", (), type)
        self.name, self.role, self.span = name, role, span
        self.reads = frozenset([self])
        self.learned = learned
        """Whether this is a memory that depends on weights."""
        self.reads_weights, self.reads_states = learned or role is Role.WEIGHT, role is Role.STATE

    def __repr__(self) -> str:
        return f"<{self.role.value} {self.name}: {self.type}>"


class MapVariable(Variable):
    """A `grid` feature."""

    def __init__(self, name: str, span: Span, tiles: OptionSet, outside: int) -> None:
        super().__init__(name, Role.FEATURE, Type(Kind.MAP), span)
        self.tiles, self.outside = tiles, outside
        self.summaries: list[Node] = []
        """Totals over parts of the map, which are small to keep but dear to work out."""


def in_order(variables: Iterable[Variable]) -> list[Variable]:
    """Sets iterate differently from run to run; compiled programs must not."""
    return sorted(variables, key=lambda variable: variable.serial)


_interned: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()


def _make(op: str, args: Sequence[Node], type: Type, detail: Hashable = None) -> Node:
    key = (op, tuple(arg.serial for arg in args), type, detail)
    if (node := _interned.get(key)) is not None:
        return node
    node = Node(op, tuple(args), type, detail)
    if all(arg.op == "constant" for arg in args):
        with np.errstate(all="ignore"):
            return constant(node.compute(NUMPY, [arg.detail for arg in args]), type)
    return _interned.setdefault(key, node)


def constant(value: Array, type: Type = NUMBER) -> Node:
    array = np.array(value, dtype=float).reshape(*type.shape, 1)
    return _interned.setdefault((array.tobytes(), type), Node("constant", (), type, array))


TRUE, FALSE = constant(1, BOOL), constant(0, BOOL)
ZERO, ONE, IMPOSSIBLE, UNDEFINED = constant(0), constant(1), constant(-np.inf), constant(np.nan)


def is_constant(node: Node, value: float) -> bool:
    return node.op == "constant" and bool((node.detail == value).all())


def option(options: OptionSet, position: float) -> Node:
    return constant(position, option_type(options))


def every_option(options: OptionSet) -> Node:
    return constant(np.arange(len(options)), option_type(options).over((options,)))


def apply(op: str, *args: Node, entry: Type | None = None) -> Node:
    """An entry-by-entry operator or function, over the sets of all its arguments."""
    type = (entry or Type(ELEMENTWISE[op].gives)).over(tables.union(arg.axes for arg in args))
    if op in ("and", "or"):
        settles = TRUE if op == "or" else FALSE
        for one, other in (args, args[::-1]):
            if one is settles:
                return spread(one, type.axes)
            if one is TRUE or one is FALSE:
                return other
    return _make(op, args, type)


def choose(condition: Node, then: Node, otherwise: Node) -> Node:
    entry = then.type if then.type.kind == otherwise.type.kind else NUMBER
    if then.type.kind == otherwise.type.kind and (condition is TRUE or condition is FALSE):
        return spread(then if condition is TRUE else otherwise, tables.union([then.axes, otherwise.axes]))
    return apply("if", condition, then, otherwise, entry=entry)


def joined(op: str, parts: Sequence[Node]) -> Node:
    """An associative operator over many parts, by halves, so that a long sum is not a deep one."""
    if len(parts) <= LONGEST_RUN:
        return functools.reduce(functools.partial(apply, op), parts)
    return apply(op, joined(op, parts[: len(parts) // 2]), joined(op, parts[len(parts) // 2 :]))


def any_of(conditions: Iterable[Node]) -> Node:
    return joined("or", [FALSE, *conditions])


def same(a: Node, b: Node) -> Node:
    return apply("same option", a, b)


def reduce(op: str, table: Node, over: Sequence[OptionSet]) -> Node:
    return reduce_along(op, table, tuple(sorted(table.axes.index(axis) for axis in over)))


def reduce_along(op: str, table: Node, along: tuple[int, ...]) -> Node:
    left = tuple(axis for at, axis in enumerate(table.axes) if at not in along)
    gives = REDUCTIONS[op].gives
    return _make(
        op, [table], Type(gives, left, table.axes[along[0]] if gives is Kind.OPTION else None), along
    )


def spread(value: Node, axes: tables.Axes) -> Node:
    return value if value.axes == axes else _make("spread", [value], value.type.over(axes))


def stack(options: OptionSet, entries: Sequence[Node]) -> Node:
    alike = all(entry.type.kind == entries[0].type.kind for entry in entries)
    axes = (options, *tables.union(entry.axes for entry in entries))
    return _make("stack", entries, (entries[0].type if alike else NUMBER).over(axes))


def pick(table: Node, along: Sequence[int], options: Sequence[Node]) -> Node:
    left = tuple(axis for at, axis in enumerate(table.axes) if at not in along)
    if table.op == "log":
        # A logarithm is dear: take it of the picked entries alone.
        return apply("log", pick(table.args[0], along, options))
    if len(along) == 1 and options[0].op == "constant" and not options[0].axes and options[0].detail[0] >= 0:
        position = int(options[0].detail[0])
        if table.op == "stack" and along[0] == 0 and table.args[position].type.kind == table.type.kind:
            return spread(table.args[position], left)
        return _make("entry", [table], table.type.over(left), (along[0], position))
    axes = tables.union([left, *(index.axes for index in options)])
    return _make("pick", [table, *options], table.type.over(axes), tuple(along))


def outcomes_of(node: Node) -> OptionSet:
    """The values that a bool or an option can take."""
    return node.type.options or BOOL_OPTIONS


def redo(node: Node, table: Node) -> Node:
    """The same operation on another table of numbers."""
    return _make(node.op, [table, *node.args[1:]], NUMBER.over(node.axes), node.detail)


def rebuilt(node: Node, args: Sequence[Node], *gained: OptionSet) -> Node:
    """The same operation on other arguments, of which some may have gained these last axes."""
    return _make(node.op, args, node.type.over((*node.axes, *gained)), node.detail)


def substituted(node: Node, replacements: Mapping[Node, Node]) -> Node:
    """With these variables replaced by values of the same types."""
    found = dict(replacements)
    for part in descend([node], lambda part: part.reads.isdisjoint(replacements)):
        if part.args and not part.reads.isdisjoint(replacements):
            found[part] = rebuilt(part, [found.get(arg, arg) for arg in part.args])
    return found.get(node, node)


def indicators(value: Node) -> Node:
    """For a bool or an option, a table with a new first axis that is true at the outcome it has."""
    outcomes = outcomes_of(value)
    if outcomes in value.axes:
        return stack(outcomes, [same(option(outcomes, at), value) for at in range(len(outcomes))])
    return same(every_option(outcomes), value)
