"""Expressions to typed nodes."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from decisionlang import limits
from decisionlang.analysis import branches, calls, comparisons, maps
from decisionlang.analysis.scope import Scope, located
from decisionlang.errors import SpecError, listed
from decisionlang.graph import nodes
from decisionlang.graph.conversions import as_bool, as_number, as_option, as_type, is_truth, lined_up
from decisionlang.graph.nodes import Mismatch, Node, apply
from decisionlang.graph.story import Noise
from decisionlang.ops import tables
from decisionlang.ops.types import BOOL, NUMBER, Kind, OptionSet, Type, option_type
from decisionlang.syntax import tree

_DEEPEST = limits.NESTING * 3 // 2


@dataclass
class Argument:
    """What a function was called with. It is checked where it is used, so a bare option finds its set."""

    expression: tree.Expression
    frame: dict[str, Argument]
    checked: dict[Type | None, Node] = field(default_factory=dict)


class Checker:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.frame: dict[str, Argument] = {}
        self.noises: list[Noise] | None = None
        """Collects the priors' forms, where a feature's response may use them."""
        self.noise_axes: tuple[OptionSet, ...] = ()
        self.guarded = False
        """Whether this is a branch that a fixed condition may leave out."""
        self._seen: set[tree.Expression] = set()
        self._held: set[int] = set()
        self._depth = self._repeats = 0

    @property
    def is_spent(self) -> bool:
        return self._repeats > limits.REPEATED_EXPRESSIONS

    def check(self, expression: tree.Expression, expected: Type | None = None) -> Node:
        """`expected` only settles what a bare name or a literal's keys mean."""
        self._repeats += expression in self._seen
        self._seen.add(expression)
        if self.is_spent or self._depth > _DEEPEST:
            limit = (
                f"{limits.REPEATED_EXPRESSIONS:,} repeated parts" if self.is_spent else f"{_DEEPEST} levels"
            )
            message = f"with its functions expanded, the spec is past the limit of {limit}"
            raise SpecError.of(message, expression.span, "a `let` without parameters is worked out only once")
        self._depth += 1
        try:
            with located(expression.span):
                node = self._check(expression, expected)
        finally:
            self._depth -= 1
        if node.op == "constant" and node.axes and node.serial not in self._held:
            self._held.add(node.serial)
            self.scope.hold(node, expression.span)
        if node.span is None and node.op != "constant":
            node.span = expression.span
        return node

    def number(self, expression: tree.Expression, expected: Type = NUMBER) -> Node:
        with located(expression.span):
            return as_number(self.check(expression, expected))

    def condition(self, expression: tree.Expression) -> Node:
        with located(expression.span):
            return as_bool(self.check(expression, BOOL))

    def fitted(self, expression: tree.Expression, type: Type, name: str) -> Node:
        """The value of something declared with this type."""
        value = self.check(expression, type)
        with located(expression.span):
            if type.kind is Kind.BOOL and value.type.kind is Kind.NUMBER and not is_truth(value):
                hint = "a memory has the type of its start: start it at 0 to make it a number"
                raise Mismatch(f"`{name}` is true or false, but this is a number", hint)
            value = as_type(value, type)
            if tables.union([type.axes, value.axes]) != type.axes:
                hint = f"declare it with its sets, as in `{name}[{', '.join(map(str, value.axes))}]`"
                raise Mismatch(f"`{name}` is a `{type}`, but this is a `{value.type}`", hint)
            return nodes.spread(value, type.axes)

    def together(self, expressions: Sequence[tree.Expression], expected: Type | None = None) -> list[Node]:
        """Values of one type, where those that could be a bare option learn their set from the rest."""
        choices = [self.possible_sets(expression) for expression in expressions]
        # A name that is both declared and an option says least about the type, so it goes last.
        ranks = [
            0 if sets is None else 1 + all(self.scope.is_value(name) for name in self._bare_names(each))
            for sets, each in zip(choices, expressions, strict=True)
        ]
        found: dict[int, Node] = {}
        for at in sorted(range(len(expressions)), key=ranks.__getitem__):
            if expected is None and ranks[at] == 1:
                shared = set.intersection(*filter(None, choices), choices[at] or set())
                expected = option_type(shared.pop()) if len(shared) == 1 else None
            found[at] = node = self.check(expressions[at], expected)
            if expected is None and node.type.kind is not Kind.DISTRIBUTION:
                expected = node.type.over(())
        return [found[at] for at in range(len(expressions))]

    @contextmanager
    def inside(self, frame: dict[str, Argument]) -> Iterator[None]:
        outer, self.frame = self.frame, frame
        try:
            yield
        finally:
            self.frame = outer

    def arguments(self, function: tree.Function, call: tree.Call) -> dict[str, Argument]:
        pairs = zip(function.parameters, call.arguments, strict=True)
        return {name.text: Argument(value, self.frame) for name, value in pairs}

    def written(self, expression: tree.Expression) -> tree.Expression:
        """The expression that a function's parameter stands for."""
        frame = self.frame
        while isinstance(expression, tree.Name) and expression.text in frame:
            argument = frame[expression.text]
            expression, frame = argument.expression, argument.frame
        return expression

    def bare_set(self, expression: tree.Expression) -> OptionSet | None:
        name = self.written(expression)
        return self.scope.sets.get(name.text) if isinstance(name, tree.Name) else None

    def _bare_names(self, expression: tree.Expression) -> Iterator[str]:
        """The names that could be this expression's value; "" for anything else."""
        match expression:
            case tree.Name():
                name = self.written(expression)
                yield name.text if isinstance(name, tree.Name) else ""
            case tree.Conditional():
                yield from self._bare_names(expression.then)
                yield from self._bare_names(expression.otherwise)
            case tree.Match() | tree.Literal():
                for arm in expression.arms:
                    yield from self._bare_names(arm.value)
            case _:
                yield ""

    def possible_sets(self, expression: tree.Expression) -> set[OptionSet] | None:
        """The sets that this could be a bare option of; None where it has a type of its own."""
        names = list(self._bare_names(expression))
        if not all(map(self.scope.owners, names)):
            return None
        return set.intersection(*map(self.scope.sets_of, names))

    def _check(self, expression: tree.Expression, expected: Type | None) -> Node:
        match expression:
            case tree.Number():
                return nodes.constant(expression.value)
            case tree.Name() if expression.text in self.frame:
                return self._argument(self.frame[expression.text], expected)
            case tree.Name():
                return self.scope.resolve(expression, expected)
            case tree.Qualified():
                options = self.bare_set(expression.set_name) or self.scope.set_named(expression.set_name)
                return nodes.option(options, self.scope.position(options, expression.option))
            case tree.Unary(operator="not"):
                return apply("not", self.condition(expression.operand))
            case tree.Unary():
                operand = self.number(expression.operand)
                return apply("negate", operand) if expression.operator == "-" else operand
            case tree.Comparison():
                return comparisons.check(self, expression)
            case tree.Operation():
                return self._operation(expression)
            case tree.Index():
                return self._index(expression)
            case tree.Call():
                return calls.check(self, expression, expected)
            case tree.Conditional() | tree.Match() | tree.Literal():
                return branches.check(self, expression, expected)
            case tree.Listing():
                return comparisons.listed_options(self, expression, expected)
        assert isinstance(expression, tree.Text)
        hint = 'only a `group` key, or a column in a `keep`, is compared with "text"'
        if self.scope.owners(expression.text):
            hint = f"an option is written without quotes: `{expression.text}`"
        raise Mismatch("text cannot be used here", hint)

    def _argument(self, argument: Argument, expected: Type | None) -> Node:
        if expected not in argument.checked:
            with self.inside(argument.frame):
                argument.checked[expected] = self.check(argument.expression, expected)
        return argument.checked[expected]

    def _operation(self, operation: tree.Operation) -> Node:
        signs = set(operation.operators)
        operand = self.condition if signs <= {"and", "or"} else self.number
        first, *rest = lined_up(*map(operand, operation.operands))
        steps = list(zip(operation.operators, rest, strict=True))
        if signs <= {"+", "-"} and len(steps) >= nodes.LONGEST_RUN:
            return nodes.joined(
                "+", [first, *(x if sign == "+" else apply("negate", x) for sign, x in steps)]
            )
        if signs <= {"and", "or"}:
            return nodes.joined(signs.pop(), [first, *rest])
        return functools.reduce(lambda left, step: apply(step[0], left, step[1]), steps, first)

    def _index(self, index: tree.Index) -> Node:
        if grid := maps.named(self, index.table):
            return maps.tile(self, grid, index)
        table = self.check(index.table, NUMBER)
        if len(index.indices) > len(table.axes):
            fault = f"runs over only {listed(table.axes)}" if table.axes else "is not a table"
            raise Mismatch(
                f"`{index.table.span.text}` {fault}", "a table takes one index for each of its sets"
            )
        return nodes.pick(table, *self.indices(table, index.indices))

    def indices(self, table: Node, indices: Sequence[tree.Expression]) -> tuple[list[int], list[Node]]:
        """The axis that each index picks along, and the option that it picks."""
        free = dict(enumerate(table.axes))
        along, options = [], []
        for expression in indices:
            named = self.possible_sets(expression) or set()
            guess = next((axis for axis in free.values() if axis in named), next(iter(free.values())))
            index = self.check(expression, option_type(guess))
            fitting = [at for at, axis in free.items() if axis == index.type.options]
            fitting += [at for at, axis in free.items() if axis.low is not None]
            at = next(iter(fitting or free))
            with located(expression.span):
                options.append(as_option(index, free.pop(at), self.guarded))
            along.append(at)
        return along, options
