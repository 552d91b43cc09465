"""Expressions to typed nodes."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from decisionlang import limits
from decisionlang.analysis import branches, calls
from decisionlang.analysis.scope import Scope, located
from decisionlang.errors import SpecError
from decisionlang.graph import nodes
from decisionlang.graph.conversions import as_bool, as_number, as_option, describe, equal, lined_up
from decisionlang.graph.nodes import Mismatch, Node, apply
from decisionlang.graph.story import Noise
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
        self._depth = self._count = 0

    def check(self, expression: tree.Expression, expected: Type | None = None) -> Node:
        """`expected` only settles what a bare name or a literal's keys mean."""
        self._count += 1
        if self._count > limits.EXPANDED_EXPRESSIONS or self._depth > _DEEPEST:
            limit = f"{limits.EXPANDED_EXPRESSIONS:,} parts or {_DEEPEST} levels"
            raise SpecError.of(
                f"with its functions expanded, the spec has more than {limit}", expression.span
            )
        self._depth += 1
        try:
            with located(expression.span):
                node = self._check(expression, expected)
        finally:
            self._depth -= 1
        if node.span is None and node.reads:
            node.span = expression.span
        return node

    def number(self, expression: tree.Expression, expected: Type = NUMBER) -> Node:
        with located(expression.span):
            return as_number(self.check(expression, expected))

    def condition(self, expression: tree.Expression) -> Node:
        with located(expression.span):
            return as_bool(self.check(expression, BOOL))

    def together(self, expressions: Sequence[tree.Expression], expected: Type | None = None) -> list[Node]:
        """Values of one type, where those that could be a bare option learn their set from the rest."""
        choices = [self._possible_sets(expression) for expression in expressions]
        found: dict[int, Node] = {}
        for at in sorted(range(len(expressions)), key=lambda at: choices[at] is not None):
            if expected is None and choices[at] is not None:
                shared = set.intersection(*(sets for sets in choices if sets is not None))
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
            expression, frame = frame[expression.text].expression, frame[expression.text].frame
        return expression

    def bare_set(self, expression: tree.Expression) -> OptionSet | None:
        name = self.written(expression)
        return self.scope.sets.get(name.text) if isinstance(name, tree.Name) else None

    def _possible_sets(self, expression: tree.Expression) -> set[OptionSet] | None:
        """The sets that this could be a bare option of; None where it has a type of its own."""
        match expression:
            case tree.Name():
                name = self.written(expression)
                return (set(self.scope.owners(name.text)) or None) if isinstance(name, tree.Name) else None
            case tree.Conditional():
                parts = [self._possible_sets(expression.then), self._possible_sets(expression.otherwise)]
            case tree.Match() | tree.Literal():
                parts = [self._possible_sets(arm.value) for arm in expression.arms]
            case _:
                return None
        return None if None in parts else set.intersection(*(part or set() for part in parts))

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
                sides = zip(expression.operators, expression.operands, expression.operands[1:], strict=False)
                return functools.reduce(
                    functools.partial(apply, "and"), [self._compare(*side) for side in sides]
                )
            case tree.Operation():
                return self._operation(expression)
            case tree.Index():
                return self._index(expression)
            case tree.Call():
                return calls.check(self, expression, expected)
            case tree.Conditional() | tree.Match() | tree.Literal():
                return branches.check(self, expression, expected)
            case tree.Listing() if expected and expected.kind is Kind.BOOL and expected.axes:
                return self._among(nodes.every_option(expected.axes[-1]), expression)
            case tree.Listing():
                raise Mismatch("a list stands only after `in`", "a table is written `{ north: 1, else: 0 }`")
        raise Mismatch(
            "text can only be compared with a key column, or with a column in a `keep`",
            "an option is written without quotes",
        )

    def _argument(self, argument: Argument, expected: Type | None) -> Node:
        if expected not in argument.checked:
            with self.inside(argument.frame):
                argument.checked[expected] = self.check(argument.expression, expected)
        return argument.checked[expected]

    def _operation(self, operation: tree.Operation) -> Node:
        operand = self.condition if operation.operators[0] in ("and", "or") else self.number
        result = operand(operation.operands[0])
        for operator, right in zip(operation.operators, operation.operands[1:], strict=True):
            result = apply(operator, *lined_up(result, operand(right)))
        return result

    def _compare(self, operator: str, left: tree.Expression, right: tree.Expression) -> Node:
        if operator in ("!=", "not in"):
            return apply("not", self._compare("==" if operator == "!=" else "in", left, right))
        if operator == "in":
            return self._contains(left, right)
        if operator != "==":
            return apply(operator, *lined_up(self.number(left), self.number(right)))
        for column, other in ((left, right), (right, left)):
            name = self.written(column)
            if isinstance(name, tree.Name) and self.scope.is_column(name.text):
                value = self.written(other)
                if isinstance(value, tree.Text):
                    return self.scope.column(name, BOOL, value.text)
                if isinstance(value, tree.Name) and value.text in ("true", "false"):
                    return equal(self.condition(column), self.condition(other))
        return equal(*self.together([left, right]))

    def _contains(self, item: tree.Expression, container: tree.Expression) -> Node:
        if isinstance(container, tree.Listing):
            if self._possible_sets(item) is None and not any(map(self._is_text, container.items)):
                return self._among(self.check(item), container)
            return nodes.any_of([self._compare("==", item, other) for other in container.items])
        table = self.check(container, BOOL)
        if table.type.kind is not Kind.BOOL or not table.axes:
            raise Mismatch(
                f"`in` needs a list or a `many`, but this is {describe(table)}", span=container.span
            )
        return self._pick(table, [item])

    def _is_text(self, expression: tree.Expression) -> bool:
        return isinstance(self.written(expression), tree.Text)

    def _among(self, value: Node, listing: tree.Listing) -> Node:
        found = nodes.spread(nodes.FALSE, value.axes)
        for item in listing.items:
            with located(item.span):
                found = apply("or", found, equal(value, self.check(item, value.type.over(()))))
        return found

    def _index(self, index: tree.Index) -> Node:
        table = self.check(index.table, NUMBER)
        if len(index.indices) > len(table.axes):
            sets = f"has only {len(table.axes)} to pick along" if table.axes else "is not a table"
            raise Mismatch(f"`{index.table.span.text}` {sets}")
        return self._pick(table, index.indices)

    def _pick(self, table: Node, indices: Sequence[tree.Expression]) -> Node:
        free = dict(enumerate(table.axes))
        along, options = [], []
        for expression in indices:
            named = self._possible_sets(expression) or set()
            guess = next((axis for axis in free.values() if axis in named), next(iter(free.values())))
            index = self.check(expression, option_type(guess))
            fitting = [at for at, axis in free.items() if axis == index.type.options]
            fitting += [at for at, axis in free.items() if axis.low is not None]
            at = next(iter(fitting or free))
            with located(expression.span):
                options.append(as_option(index, free.pop(at)))
            along.append(at)
        return nodes.pick(table, along, options)
