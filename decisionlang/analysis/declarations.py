"""Sets, types, weights, functions and `keep`: the statements that stand outside the row's order."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from decisionlang import limits
from decisionlang.analysis import calls
from decisionlang.analysis.expressions import Checker
from decisionlang.analysis.habits import other_name
from decisionlang.analysis.scope import AlreadyReported, Scope, located, not_supported
from decisionlang.errors import SpecError, did_you_mean, listed
from decisionlang.graph import nodes
from decisionlang.graph.laws import Domain
from decisionlang.graph.nodes import Mismatch, Role, Variable
from decisionlang.graph.story import Keep, Weight
from decisionlang.ops.priors import PRIORS
from decisionlang.ops.types import BOOL, BOOL_OPTIONS, NUMBER, Array, Kind, OptionSet, Type, option_type
from decisionlang.syntax import tree

_PLAIN_TYPES = {"number": NUMBER, "integer": NUMBER, "bool": BOOL}
_NUMERAL = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")


def option_set(statement: tree.Set, name: tree.Name) -> OptionSet:
    if name.text in (*_PLAIN_TYPES, "label"):
        raise SpecError.of(f"`{name.text}` is a type, and cannot name a set", name.span)
    if statement.bounds:
        low, high = statement.bounds
        if high < low:
            raise SpecError.of("a range runs upward", statement.span, f"write `{{ {high}..{low} }}`")
        if high - low >= limits.RANGE_OPTIONS:
            raise SpecError.of(f"a range may have at most {limits.RANGE_OPTIONS:,} options", statement.span)
        return OptionSet(name.text, tuple(map(str, range(low, high + 1))), ((),) * (high - low + 1), low)
    meanings: dict[str | float, tree.Member] = {}
    for member in statement.members:
        for word in (member.name.text, *member.codes):
            # In the data, 1.0 is the code 1.
            first = meanings.setdefault(float(word) if _NUMERAL.fullmatch(word) else word, member)
            if first is not member:
                clash = "is listed twice" if word == first.name.text == member.name.text else None
                raise SpecError.of(
                    f"`{word}` {clash or f'already stands for `{first.name.text}`'}", member.span
                )
    options = tuple(member.name.text for member in statement.members)
    return OptionSet(name.text, options, tuple(member.codes for member in statement.members))


@dataclass(frozen=True)
class Declared:
    """A type as a statement writes it."""

    type: Type
    whole: bool = False
    many: OptionSet | None = None

    def domain(self, what: str) -> Domain:
        if self.type.kind is Kind.NUMBER:
            raise Mismatch(
                f"{what} is a `bool` or an option of a set", "a range is a set too: `set Bid { 0..10 }`"
            )
        return Domain(self.type.options or BOOL_OPTIONS, self.many)


def declared_type(scope: Scope, written: tree.Name | tree.Call | None) -> Declared:
    if written is None:
        return Declared(NUMBER)
    if isinstance(written, tree.Name):
        if written.text in _PLAIN_TYPES:
            return Declared(_PLAIN_TYPES[written.text], whole=written.text == "integer")
        if written.text == "label":
            raise not_supported("`label`", written.span)
        if not scope.is_known(written.text):
            raise scope.unknown(written, [*scope.sets, *_PLAIN_TYPES])
        return Declared(option_type(scope.set_named(written)))
    if written.function.text == "grid":
        raise not_supported("`grid`", written.span)
    match written:
        case tree.Call(function=tree.Name(text="many"), arguments=(tree.Name() as name,), keywords=()):
            return Declared(BOOL.over((scope.set_named(name),)), many=scope.set_named(name))
    raise SpecError.of(
        "this is not a type", written.span, "a type is `number`, `integer`, `bool`, a set or `many(Set)`"
    )


def slot_axes(scope: Scope, slot: tree.Slot) -> tuple[tuple[OptionSet, ...], Array]:
    """A slot's sets, and which of its entries `except` fixes at 0."""
    axes = tuple(scope.set_named(axis.set_name) for axis in slot.axes)
    with located(slot.span):
        nodes.check_size(NUMBER.over(axes))
    excepted = np.zeros(NUMBER.over(axes).shape, bool)
    for at, axis in enumerate(slot.axes):
        for option in axis.excepted:
            excepted[(slice(None),) * at + (scope.position(axes[at], option),)] = True
    return axes, excepted


def weight(checker: Checker, statement: tree.Weight, slot: tree.Slot) -> Weight:
    if statement.per:
        raise not_supported("a weight with `per`", statement.per.span)
    return _with_prior(checker, statement, slot, statement.prior)


def _with_prior(checker: Checker, statement: tree.Weight, slot: tree.Slot, call: tree.Expression) -> Weight:
    word = call.function.text if isinstance(call, tree.Call) else ""
    if isinstance(call, tree.Call) and word in checker.scope.functions:
        with calls.expanded(checker, call) as body:
            return _with_prior(checker, statement, slot, body)
    if f"{word}()" in checker.scope.broken:
        raise AlreadyReported
    if not isinstance(call, tree.Call) or word not in PRIORS:
        hint = other_name(word) or did_you_mean(word, PRIORS) or f"the priors are {listed(PRIORS)}"
        raise SpecError.of(
            f"there is no prior `{word}`" if word else "a weight needs a prior here", call.span, hint
        )
    axes, excepted = slot_axes(checker.scope, slot)
    with located(call.span):
        given = calls.prior_parameters(checker, call, axes)
        if any(node.reads for node in given):
            hint = "draw `z ~ normal(0, 1)`, then shift and scale it: `let w = mean + sd * z`"
            raise Mismatch("a prior's parameters must be fixed numbers", hint)
        parameters = tuple(nodes.spread(node, axes).detail[..., 0] for node in given)
        if call.function.text == "dirichlet":
            excepted = excepted | (parameters[0] == 0)
        variable = Variable(slot.name.text, Role.WEIGHT, NUMBER.over(axes), slot.name.span)
        result = Weight(variable, statement.word, call.function.text, parameters, excepted, call.span)
        if call.arguments or call.keywords:
            _check_prior(result)
    return result


def _check_prior(weight: Weight) -> None:
    prior, free = weight.prior, ~weight.excepted
    if weight.is_simplex and not (weight.variable.axes and free.any(axis=-1).all()):
        raise Mismatch(
            "`dirichlet` shares out 1 over a set, so it needs a table with an entry that is not fixed at 0",
            None if weight.variable.axes else f"write `weight {weight.name}[Set]`; one share is `beta(a, b)`",
        )
    for name, values in zip(prior.parameters, weight.parameters, strict=False):
        if not np.isfinite(values[free]).all():
            raise Mismatch(f"`{name}` must be a finite number")
        if name in prior.positive and (values[free] <= 0).any():
            raise Mismatch(f"`{name}` must be above 0")
    low, high = weight.bounds
    if not (low[free] < high[free]).all():
        raise Mismatch("the lower limit must be below the upper one")


def check_function(checker: Checker, function: tree.Function) -> None:
    """Its body is typed where it is called; here, only that its names stand above it."""
    scope, name = checker.scope, function.name
    parameters = [parameter.text for parameter in function.parameters]
    if name.text in scope.functions or name.text in calls.BUILT_IN:
        what = "function" if name.text in scope.functions else "built-in"
        raise SpecError.of(f"there is already a {what} `{name.text}`", name.span, "choose another name")
    if len(set(parameters)) < len(parameters):
        raise SpecError.of("two parameters have the same name", name.span)
    exempt: set[tree.Syntax] = set()
    for part, _ in tree.walk(function.body):
        if isinstance(part, tree.Call):
            if part.function.text == name.text:
                raise SpecError.of("a function cannot call itself", part.span)
            if part.function.text not in scope.functions and part.function.text not in calls.BUILT_IN:
                raise calls.unknown_function(checker, part.function)
            exempt |= {part.function, *(keyword.name for keyword in part.keywords)}
            exempt.update(part.arguments[:1] if part.function.text == "previous" else ())
        is_free = isinstance(part, tree.Name) and part not in exempt and part.text not in parameters
        if is_free and isinstance(part, tree.Name) and not scope.is_known(part.text):
            raise scope.unknown(part, [*parameters, *scope.declared])


def keep(condition: tree.Expression) -> Keep:
    scope = Scope(raw_columns=True)
    node = Checker(scope).condition(condition)
    return Keep(node, tuple(scope.columns.values()), condition.span)
