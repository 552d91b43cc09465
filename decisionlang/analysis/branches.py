"""`if`, `match` and table literals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from decisionlang.analysis.scope import AlreadyReported, located
from decisionlang.errors import SpecError, listed
from decisionlang.graph import distributions, nodes
from decisionlang.graph.conversions import alike, as_option, as_type, equal, lined_up, refuse_slots
from decisionlang.graph.nodes import Mismatch, Node
from decisionlang.ops.types import BOOL, NUMBER, Kind, OptionSet, Type, option_type
from decisionlang.syntax import tree

if TYPE_CHECKING:
    from decisionlang.analysis.expressions import Checker

_UNDECIDED = nodes.constant(float("nan"), BOOL)


def check(
    checker: Checker, expression: tree.Conditional | tree.Match | tree.Literal, expected: Type | None
) -> Node:
    if isinstance(expression, tree.Conditional):
        conditions = [checker.condition(expression.condition)]
        return _first(checker, conditions, [expression.then, expression.otherwise], expected)
    for arm in expression.arms[:-1]:
        if not arm.keys:
            raise SpecError.of("`else` must come last", arm.span)
    if isinstance(expression, tree.Literal):
        return _literal(checker, expression, expected)
    if expression.subject is None:
        if expression.arms[-1].keys:
            raise Mismatch("this `match` needs an `else`, for when no condition holds")
        conditions = [nodes.any_of(map(checker.condition, arm.keys)) for arm in expression.arms[:-1]]
    else:
        # A subject is seldom a fixed option, so a name that is also declared means what is declared.
        subject = checker.check(expression.subject, NUMBER)
        conditions = _cases(checker, subject, expression.arms) or [nodes.spread(nodes.TRUE, subject.axes)]
    return _first(checker, conditions, [arm.value for arm in expression.arms], expected)


def _first(
    checker: Checker, conditions: Sequence[Node], written: Sequence[tree.Expression], expected: Type | None
) -> Node:
    """The value of the first condition that holds; the last value may have none."""
    outer = checker.guarded
    checker.guarded |= any(condition.op == "constant" for condition in conditions)
    try:
        values = checker.together(written, expected)
    finally:
        checker.guarded = outer
    drawn = any(value.type.kind is Kind.DISTRIBUTION for value in values)
    values = values if drawn else alike(values)
    result = values[-1]
    if len({each.axes for each in (*conditions, *values)} - {()}) > 1:
        lined_up(*conditions, *values)
    for condition, value in reversed(list(zip(conditions, values, strict=False))):
        if not drawn:
            result = nodes.choose(condition, value, result)
        elif condition is not nodes.FALSE:
            result = (
                value if condition is nodes.TRUE else distributions.call("either", condition, value, result)
            )
    return result


def _cases(checker: Checker, subject: Node, arms: Sequence[tree.Arm]) -> list[Node]:
    entry = subject.type.over(())
    if entry.kind is Kind.DISTRIBUTION:
        raise Mismatch(
            "a `match` needs a value, not a distribution", "draw a `state` from it, and match that"
        )
    cases = _keys(checker, entry, arms)
    conditions = [nodes.any_of([equal(subject, key) for key in keys]) for keys in cases if keys]
    if arms[-1].keys:
        if entry.kind is Kind.NUMBER:
            raise Mismatch("a `match` on a number needs an `else`")
        _check_complete(nodes.outcomes_of(subject), cases, "`match`")
        # Only a missing option gets past every case, and then there is no value.
        conditions[-1] = nodes.choose(conditions[-1], nodes.TRUE, _UNDECIDED)
    return conditions


def _keys(checker: Checker, entry: Type, arms: Sequence[tree.Arm]) -> list[list[Node]]:
    cases: list[list[Node]] = []
    seen = set()
    for arm in arms:
        cases.append([])
        for written in arm.keys:
            with located(written.span):
                key = _key(checker, written, entry)
                if key.op != "constant" or key.axes:
                    raise Mismatch(
                        "a key must be one fixed option", "for conditions, use `match { condition: … }`"
                    )
                if key in seen:
                    raise Mismatch(f"`{written.span.text}` is given twice")
            seen.add(key)
            cases[-1].append(key)
    return cases


def _key(checker: Checker, written: tree.Expression, entry: Type) -> Node:
    name = checker.written(written)
    scope = checker.scope
    if entry.options and isinstance(name, tree.Name):
        stands_for_one = name.text in scope.values or name.text in scope.broken
        if entry.options in scope.owners(name.text) or not stands_for_one:
            return nodes.option(entry.options, scope.position(entry.options, name))
    key = checker.check(written, entry)
    return as_option(key, entry.options) if entry.options else as_type(key, entry)


def _check_complete(options: OptionSet, cases: list[list[Node]], what: str) -> None:
    given = {int(key.detail.item()) for keys in cases for key in keys}
    left = [option for at, option in enumerate(options.options) if at not in given]
    if left:
        raise Mismatch(f"this {what} leaves out {listed(left)}", "add what is missing, or an `else`")


def _literal(checker: Checker, literal: tree.Literal, expected: Type | None) -> Node:
    options = _set_of(checker, literal, expected.axes if expected else ())
    cases = _keys(checker, option_type(options), literal.arms)
    if literal.arms[-1].keys:
        _check_complete(options, cases, "table")
    if expected and options in expected.axes:
        at = expected.axes.index(options)
        expected = expected.over(expected.axes[:at] + expected.axes[at + 1 :])
    values = checker.together([arm.value for arm in literal.arms], expected)
    if any(value.type.kind is Kind.DISTRIBUTION for value in values):
        raise Mismatch("a table cannot hold distributions", "choose between them with `match`")
    values = alike(values)
    entries = [values[-1]] * len(options)
    for keys, value in zip(cases, values, strict=True):
        for key in keys:
            entries[int(key.detail.item())] = value
    return nodes.stack(options, entries)


def _set_of(checker: Checker, literal: tree.Literal, likely: tuple[OptionSet, ...]) -> OptionSet:
    """The set that the keys identify; where several have them all, the one that the place suggests."""
    scope = checker.scope
    keys = [checker.written(key) for arm in literal.arms for key in arm.keys]
    texts = [key.span.text.replace(" ", "") for key in keys]
    first = list(scope.owners(texts[0])) if keys else []
    fitting = first or [options for options in scope.sets.values() if not options.are_slots]
    for key, text in zip(keys, texts, strict=True):
        if isinstance(key, tree.Qualified):
            return checker.bare_set(key.set_name) or scope.set_named(key.set_name)
        owners = scope.owners(text)
        if not owners and text in scope.values and (named := scope.values[text].type.options):
            refuse_slots("a table written by name", named)
            return named
        if not any(options in owners for options in fitting):
            if text in scope.broken or (scope.lost_a_set and not isinstance(key, tree.Name)):
                raise AlreadyReported
            refuse_slots("a table written by name", *likely)
            if len(fitting) == 1:
                return fitting[0]
            if isinstance(key, tree.Name) and not owners:
                raise scope.unknown(key, [option for options in fitting for option in options.options])
            raise SpecError.of("no set has all the keys of this table", key.span)
        fitting = [options for options in fitting if options in owners]
    keyed = sum(len(arm.keys) for arm in literal.arms)
    complete = [options for options in fitting if len(options) == keyed or not literal.arms[-1].keys]
    for candidates in (fitting, complete, [options for options in complete if options in likely]):
        if len(candidates) == 1:
            return candidates[0]
    if not fitting:
        raise Mismatch("a table needs a set, and none is declared above")
    hint = f"qualify one key, as in `{fitting[0]}.{fitting[0].options[0]}`"
    raise Mismatch(f"these keys fit more than one set: {listed(fitting)}", hint)
