"""Calls: the spec's own functions, the built-in ones, distributions and priors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from decisionlang.analysis import long_sets, maps
from decisionlang.analysis.habits import other_name
from decisionlang.analysis.scope import AlreadyReported
from decisionlang.errors import SpecError, counted, did_you_mean, listed
from decisionlang.graph import distributions, nodes
from decisionlang.graph.conversions import alike, as_bool, as_option, is_truth, lined_up
from decisionlang.graph.distributions import DISTRIBUTIONS
from decisionlang.graph.nodes import Mismatch, Node, Role, Variable, apply
from decisionlang.graph.story import Noise
from decisionlang.ops import tables
from decisionlang.ops.operators import FUNCTIONS, REDUCTIONS
from decisionlang.ops.priors import PRIORS
from decisionlang.ops.types import BOOL, NO_OPTION, NUMBER, Kind, Type
from decisionlang.syntax import tree

if TYPE_CHECKING:
    from decisionlang.analysis.expressions import Checker

BUILT_IN = (*FUNCTIONS, *REDUCTIONS, *DISTRIBUTIONS, *PRIORS, "missing", "previous", "steps")


def check(checker: Checker, call: tree.Call, expected: Type | None) -> Node:
    name = call.function.text
    if checker.scope.is_own(call):
        with expanded(checker, call) as body:
            return checker.check(body, expected)
    if name not in BUILT_IN or f"{name}()" in checker.scope.broken:
        raise unknown_function(checker, call.function)
    if name == "steps":
        return maps.steps(checker, call)
    if name in PRIORS and (call.arguments or call.keywords or name not in DISTRIBUTIONS):
        return _noise(checker, call, expected)
    _refuse_keywords(call)
    if name in FUNCTIONS:
        _check_count(call, FUNCTIONS[name].parameters)
        return apply(name, *lined_up(*map(checker.number, call.arguments)))
    if name in REDUCTIONS:
        return _reduction(checker, call)
    if name in DISTRIBUTIONS:
        return _distribution(checker, call, expected)
    return _missing(checker, call) if name == "missing" else _previous(checker, call)


@contextmanager
def expanded(checker: Checker, call: tree.Call) -> Iterator[tree.Expression]:
    """The body of the spec's own function. A fault inside it says which call led there."""
    function = checker.scope.functions[call.function.text]
    _refuse_keywords(call)
    _check_count(call, [parameter.text for parameter in function.parameters])
    outermost = not checker.frame
    try:
        with checker.inside(checker.arguments(function, call)):
            yield function.body
    except SpecError as error:
        fault = error.diagnostics[0]
        if not outermost or fault.span is None or fault.span.within(call.span):
            raise
        message = f"{fault.message} (in the call of `{function.name.text}` at {call.span})"
        raise SpecError(replace(fault, message=message)) from None


def unknown_function(checker: Checker, name: tree.Name) -> Exception:
    scope, text = checker.scope, name.text
    if f"{text}()" in scope.broken:
        return AlreadyReported()
    if below := scope.statements.get(f"{text}()"):
        message = f"`{text}` is not known yet at this point: it is declared at {below.span}"
        return SpecError.of(message, name.span, "a line can use only what stands above it")
    if text in scope.values:
        hint: str | None = f"an entry of a table is picked with `{text}[…]`, and a product needs `*`"
    else:
        hint = other_name(text) or did_you_mean(text, [*scope.functions, *BUILT_IN])
    if scope.raw_columns and not hint:
        hint = "only the built-in functions can be used on the file's raw columns"
    return SpecError.of(f"there is no function `{text}`", name.span, hint)


def _refuse_keywords(call: tree.Call) -> None:
    if call.keywords:
        name = call.function.text
        hint = f"name the set itself, as in `{name}(table, Set)`" if name in REDUCTIONS else None
        raise SpecError.of(f"`{name}` takes no named arguments", call.keywords[0].span, hint)


def _check_count(call: tree.Call, parameters: Sequence[str]) -> None:
    if len(call.arguments) != len(parameters):
        name = call.function.text
        message = f"`{name}` takes {counted(len(parameters), 'argument')}, not {len(call.arguments)}"
        raise Mismatch(message, f"it is `{name}({', '.join(parameters)})`")


def _reduction(checker: Checker, call: tree.Call) -> Node:
    name = call.function.text
    if not call.arguments:
        raise Mismatch(f"`{name}` needs a table")
    named = [checker.bare_set(argument) for argument in call.arguments[1:]]
    if name in ("min", "max") and named and not any(named):
        return nodes.joined(f"{name}imum", lined_up(*map(checker.number, call.arguments)))
    takes = checker.condition if REDUCTIONS[name].takes is Kind.BOOL else checker.number
    table = takes(call.arguments[0])
    over = []
    for options, argument in zip(named, call.arguments[1:], strict=True):
        if options is None:
            checker.check(argument, NUMBER)
            raise Mismatch(f"after its table, `{name}` takes the names of sets", span=argument.span)
        if options not in table.axes or options in over:
            hint = f'a bare set here means "over this set"; its numbers are `+{options}`'
            message = f"this `{table.type}` has no `{options}` left to run over"
            raise Mismatch(message, None if options.low is None else hint, argument.span)
        over.append(options)
    if not table.axes:
        hint = "a table runs over a set; a spec sees one row, and a `memory` adds up over rows"
        raise Mismatch(f"`{name}` needs a table, but this is one value", hint)
    lined_up(table)
    if (not over and len(table.axes) > 1) or (name == "argmax" and len(over) > 1):
        hint = f"name one, as in `{name}(…, {table.axes[0]})`"
        raise Mismatch(f"`{name}` could run over {listed(table.axes, 'or')}", hint)
    return long_sets.reduce(checker.scope, name, table, tuple(over or table.axes))


def _distribution(checker: Checker, call: tree.Call, expected: Type | None) -> Node:
    name = call.function.text
    form = DISTRIBUTIONS[name]
    if form.repeats_last and len(call.arguments) >= len(form.parameters) - 1:
        return distributions.call(name, *map(checker.number, call.arguments))
    if form.repeats_last:
        raise Mismatch(f"`{name}` needs more arguments", f"it is `{name}({', '.join(form.parameters)}, …)`")
    _check_count(call, form.parameters)
    table = NUMBER.over((expected.options,) if expected.options else expected.axes) if expected else NUMBER
    if name == "nested":
        utility, nest = checker.number(call.arguments[0], table), checker.check(call.arguments[1])
        scale = checker.number(call.arguments[2], NUMBER.over((nodes.outcomes_of(nest),)))
        return distributions.call(name, utility, nest, scale)
    arguments = [
        checker.check(argument, expected) if parameter in form.outcomes else checker.number(argument, table)
        for parameter, argument in zip(form.parameters, call.arguments, strict=True)
    ]
    return distributions.call(name, *arguments)


def prior_parameters(checker: Checker, call: tree.Call, axes: tables.Axes) -> list[Node]:
    """In the order of `Prior.parameters`, then the keywords."""
    name = call.function.text
    prior = PRIORS[name]
    if prior.defaults and not call.arguments and not call.keywords:
        return [nodes.constant(value) for value in prior.defaults]
    form = f"it is `{name}({', '.join([*prior.parameters, *(f'{key} = …' for key in prior.keywords)])})`"
    given = dict(zip(prior.parameters, call.arguments, strict=False))
    for keyword in call.keywords:
        key = keyword.name.text
        if key in given:
            raise Mismatch(f"`{key}` is given twice", form, keyword.span)
        if key not in (*prior.parameters, *prior.keywords):
            raise Mismatch(f"`{name}` has no parameter `{key}`", form, keyword.span)
        given[key] = keyword.value
    if len(call.arguments) > len(prior.parameters):
        _check_count(call, prior.parameters)
    if left := [key for key in prior.parameters if key not in given]:
        raise Mismatch(f"`{name}` needs its {listed(left)}", form)
    values = {key: checker.number(value, NUMBER.over(axes)) for key, value in given.items()}
    for key, value in values.items():
        if tables.union([axes, value.axes]) != axes:
            message = f"`{key}` is a `{value.type}`, which does not fit a `{NUMBER.over(axes)}`"
            raise Mismatch(message, span=given[key].span)
    limits = [values.get(key) or nodes.constant(default) for key, default in prior.keywords.items()]
    return [*(values[key] for key in prior.parameters), *limits]


def _noise(checker: Checker, call: tree.Call, expected: Type | None) -> Node:
    name = call.function.text
    if checker.noises is None:
        hint = f"a decision or a state is drawn by {listed(DISTRIBUTIONS, 'or')}"
        raise Mismatch(
            f"`{name}` is a prior: it stands after the `~` of a weight or of a numeric feature", hint
        )
    if PRIORS[name].draw is None or (PRIORS[name].defaults and not call.arguments and not call.keywords):
        raise Mismatch(f"a feature cannot be drawn from `{call.span.text}`")
    variable = Variable(name, Role.NOISE, NUMBER.over(checker.noise_axes), call.span)
    parameters = [
        nodes.spread(node, variable.axes) for node in prior_parameters(checker, call, variable.axes)
    ]
    checker.noises.append(Noise(variable, PRIORS[name], tuple(parameters)))
    return variable


def _missing(checker: Checker, call: tree.Call) -> Node:
    _check_count(call, ["x"])
    name = checker.written(call.arguments[0])
    if isinstance(name, tree.Name) and checker.scope.is_column(name.text):
        return checker.scope.column(name, BOOL, "")
    value = maps.named(checker, call.arguments[0]) or checker.check(call.arguments[0], NUMBER)
    if value.type.kind is Kind.DISTRIBUTION:
        raise Mismatch("a distribution cannot be missing")
    value = checker.scope.as_observed(value)
    blank = apply("blank", value)
    return apply("or", blank, apply("<", value, nodes.ZERO)) if value.type.options else blank


def _previous(checker: Checker, call: tree.Call) -> Node:
    if len(call.arguments) != 1:
        _check_count(call, ["x", "first"])
    name = checker.written(call.arguments[0])
    if checker.scope.previous is None:
        raise Mismatch("`previous` cannot be used in a condition on the file's raw columns")
    if not isinstance(name, tree.Name):
        hint = "to pick an entry, write `previous(x)[option]`; to carry anything else, use a `memory`"
        raise Mismatch("`previous` takes the name of a feature or a decision", hint, name.span)
    value, exists = checker.scope.previous(name)
    entry = value.type.over(())
    if len(call.arguments) == 1:
        return nodes.choose(
            exists, value, nodes.constant(NO_OPTION if entry.options else float("nan"), entry)
        )
    first = checker.check(call.arguments[1], value.type)
    if entry.kind is Kind.BOOL and is_truth(first):
        first = as_bool(first)
    elif entry.options and first.op == "constant" and not (first.type.options or first.axes):
        # A number outside the range, such as 0 for "none yet", makes the whole a number.
        with suppress(Mismatch):
            first = as_option(first, entry.options)
    return nodes.choose(exists, *alike([value, first]))
