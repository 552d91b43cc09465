"""Every distribution, written once as expression nodes that give each option's log probability.

The likelihood, filter, simulator, tracker and agent all evaluate these same nodes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from decisionlang.graph import nodes
from decisionlang.graph.conversions import as_bool, as_number, as_option
from decisionlang.graph.nodes import (
    FALSE,
    IMPOSSIBLE,
    ONE,
    TRUE,
    UNDEFINED,
    ZERO,
    Mismatch,
    Node,
    apply,
    choose,
)
from decisionlang.graph.zeros import may_be_nonzero, reads_weights
from decisionlang.ops.types import BOOL_OPTIONS, DISTRIBUTION, Kind, OptionSet


@dataclass(frozen=True)
class Domain:
    """What is being drawn. A `many` is a bool for each option of its set."""

    outcomes: OptionSet
    many: OptionSet | None = None
    open: Node = TRUE

    @property
    def axes(self) -> tuple[OptionSet, ...]:
        return (self.outcomes, self.many) if self.many else (self.outcomes,)

    @property
    def openings(self) -> Node:
        return self.total("sum", self.open)

    @functools.cached_property
    def any_open(self) -> Node:
        return TRUE if self.many else self.total("any", self.open)

    def total(self, reduction: str, table: Node) -> Node:
        return nodes.reduce(reduction, nodes.spread(table, self.axes), [self.outcomes])


@dataclass(frozen=True)
class Part:
    log_table: Node
    log_share: Node = ZERO


@dataclass(frozen=True)
class Law:
    parts: tuple[Part, ...]
    """Only a `mix` over a `many` needs more than one."""
    possible: Node
    """False for the outcomes that no value of the weights allows."""
    certain: Node | None = None
    utility: Node | None = None
    """Given where the whole law is a softmax of this table over the open options."""

    @property
    def log_table(self) -> Node:
        return self.parts[0].log_table


def call(name: str, *arguments: Node) -> Node:
    return Node(name, arguments, DISTRIBUTION)


def lower(distribution: Node, domain: Domain) -> Law:
    """The law of a distribution, or of a plain value, under the domain's masks."""
    try:
        if distribution.type.kind is not Kind.DISTRIBUTION:
            law = _certain(domain, distribution)
        else:
            law = (_either if distribution.op == "either" else DISTRIBUTIONS[distribution.op].lower)(
                domain, *distribution.args
            )
    except Mismatch as mismatch:
        if mismatch.span is None and distribution.type.kind is Kind.DISTRIBUTION:
            mismatch.span = distribution.span
        raise
    parts = tuple(replace(part, log_table=nodes.spread(part.log_table, domain.axes)) for part in law.parts)
    exact = len(parts) == 1 and not reads_weights(law.log_table)
    possible = apply(">", law.log_table, IMPOSSIBLE) if exact else law.possible
    return replace(law, parts=parts, possible=nodes.spread(possible, domain.axes))


def log_probability_of_many(law: Law, listed: Node) -> Node:
    """Of the bools in `listed`, with each blank one summed out."""
    terms = []
    for part in law.parts:
        each = choose(apply("blank", listed), ZERO, nodes.pick(part.log_table, [0], [listed]))
        terms.append(_weighed(part.log_share, nodes.reduce("sum", each, listed.axes)))
    return functools.reduce(functools.partial(apply, "logaddexp"), terms)


def log_marginals(law: Law) -> Node:
    """Each outcome's log probability; for a `many`, option by option."""
    terms = [_weighed(part.log_share, part.log_table) for part in law.parts]
    return functools.reduce(functools.partial(apply, "logaddexp"), terms)


def _weighed(log_share: Node, log_value: Node) -> Node:
    if log_share is ZERO:
        return log_value
    return choose(apply("==", log_share, IMPOSSIBLE), IMPOSSIBLE, apply("+", log_share, log_value))


def _within(table: Node, allowed: tuple[OptionSet | None, ...], what: str) -> Node:
    extra = [axis for at, axis in enumerate(table.axes) if axis not in allowed or axis in table.axes[:at]]
    if extra:
        raise Mismatch(
            f"{what} runs over `{extra[0]}`, which is not what is chosen here",
            f"pick an entry with `[…]`, or add them up with `sum(…, {extra[0]})`",
        )
    return table


def _normalised(domain: Domain, log_table: Node) -> Node:
    kept = choose(domain.open, log_table, IMPOSSIBLE)
    return choose(domain.open, apply("-", kept, domain.total("logsumexp", kept)), IMPOSSIBLE)


def _evenly(domain: Domain) -> Node:
    return choose(domain.open, apply("negate", apply("log", domain.openings)), IMPOSSIBLE)


def _restricted(domain: Domain, log_table: Node, possible: Node) -> Law:
    """Renormalised over the open options, or uniform where nothing is left."""
    if domain.open is TRUE:
        return Law((Part(log_table),), possible)
    left = domain.total("any", apply("and", domain.open, apply(">", log_table, IMPOSSIBLE)))
    return Law((Part(choose(left, _normalised(domain, log_table), _evenly(domain))),), domain.open)


def _certain(domain: Domain, value: Node) -> Law:
    if domain.many and value.type.kind is Kind.OPTION:
        value = nodes.same(nodes.every_option(domain.many), as_option(value, domain.many))
    value = as_bool(value) if domain.outcomes is BOOL_OPTIONS else as_option(value, domain.outcomes)
    _within(value, (domain.many,), "this value")
    value = choose(apply("<", value, ZERO), nodes.constant(float("nan"), value.type.over(())), value)
    law = _restricted(domain, apply("log", nodes.same(nodes.every_option(domain.outcomes), value)), TRUE)
    return replace(law, certain=value) if domain.open is TRUE else law


def _uniform(domain: Domain) -> Law:
    return Law((Part(_evenly(domain)),), domain.open)


def _softmax(domain: Domain, utility: Node) -> Law:
    if domain.outcomes is BOOL_OPTIONS:
        raise Mismatch(
            "`softmax` chooses one option of a set", "for a `bool` or a `many`, use `logistic(score)`"
        )
    utility = _within(as_number(utility), domain.axes, "the utility")
    if not utility.axes:
        raise Mismatch(
            f"`softmax` needs a utility for each `{domain.outcomes}`, but this is one number",
            f"give it a feature or a weight declared with `[{domain.outcomes}]`",
        )
    return Law((Part(_normalised(domain, utility)),), domain.open, utility=utility)


def _logistic(domain: Domain, score: Node) -> Law:
    if domain.outcomes is not BOOL_OPTIONS:
        raise Mismatch(
            "`logistic` is for a `bool` or a `many`", "to choose one option, use `softmax(utility)`"
        )
    score = _within(as_number(score), (domain.many,), "the score")
    against = nodes.stack(BOOL_OPTIONS, [score, apply("negate", score)])
    log_table = apply("negate", apply("softplus", against))
    if domain.open is not TRUE:
        log_table = choose(apply("==", domain.openings, nodes.constant(2)), log_table, _evenly(domain))
    return Law((Part(log_table),), domain.open, utility=nodes.stack(BOOL_OPTIONS, [ZERO, score]))


def _chance(domain: Domain, table: Node) -> Law:
    if domain.outcomes is BOOL_OPTIONS:
        true = apply("probability", _within(as_number(table), (domain.many,), "the probability"))
        both = nodes.stack(BOOL_OPTIONS, [apply("-", ONE, true), true])
        return _restricted(domain, apply("log", both), may_be_nonzero(both))
    table = _within(as_number(table), domain.axes, "the table")
    if not table.axes:
        raise Mismatch(f"`chance` needs an entry for each `{domain.outcomes}`, but this is one number")
    if domain.open is TRUE:
        shares = apply("/", choose(apply("<", table, ZERO), UNDEFINED, table), domain.total("sum", table))
        # Where all are zero, every option stays in view so that the fault is found.
        some = may_be_nonzero(table)
        return Law((Part(apply("log", shares)),), apply("or", some, apply("not", domain.total("any", some))))
    nothing = domain.total("all", choose(apply("blank", table), FALSE, apply("==", table, ZERO)))
    return _restricted(domain, choose(nothing, UNDEFINED, apply("log", table)), TRUE)


def _tremble(domain: Domain, intended: Node, slip: Node) -> Law:
    slip = apply("probability", _within(as_number(slip), (domain.many,), "the probability"))
    others = apply("-", domain.openings, ONE)

    def shaken(part: Part) -> Part:
        meant = apply("minimum", apply("exp", part.log_table), ONE)
        kept = apply("*", meant, apply("-", ONE, slip))
        gained = apply("*", apply("-", ONE, meant), apply("/", slip, others))
        chances = choose(domain.open, choose(apply(">", others, ZERO), apply("+", kept, gained), ONE), ZERO)
        return replace(part, log_table=apply("log", chances))

    return Law(tuple(map(shaken, lower(intended, domain).parts)), domain.open)


def _mix(domain: Domain, share: Node, first: Node, second: Node) -> Law:
    share = apply("probability", _within(as_number(share), (), "the probability"))
    parts, possible = [], FALSE
    for portion, side in ((share, first), (apply("-", ONE, share), second)):
        law = lower(side, domain)
        parts += [Part(part.log_table, _weighed(part.log_share, apply("log", portion))) for part in law.parts]
        possible = apply("or", possible, apply("and", may_be_nonzero(portion), law.possible))
    mixed = Law(tuple(parts), possible)
    return mixed if domain.many else Law((Part(log_marginals(mixed)),), possible)


def _either(domain: Domain, condition: Node, then: Node, otherwise: Node) -> Law:
    _within(condition, (domain.many,), "the condition")
    a, b = lower(then, domain), lower(otherwise, domain)
    possible = (
        apply("or", a.possible, b.possible)
        if reads_weights(condition)
        else choose(condition, a.possible, b.possible)
    )
    if len(a.parts) == len(b.parts) == 1:
        return Law((Part(choose(condition, a.log_table, b.log_table)),), possible)
    if condition.axes:
        raise Mismatch(
            "a `mix` picks one part for all the options, so it cannot stand under a condition on them"
        )
    parts = [Part(part.log_table, choose(condition, part.log_share, IMPOSSIBLE)) for part in a.parts]
    parts += [Part(part.log_table, choose(condition, IMPOSSIBLE, part.log_share)) for part in b.parts]
    return Law(tuple(parts), possible)


@dataclass(frozen=True)
class Distribution:
    parameters: tuple[str, ...]
    lower: Callable[..., Law]
    outcomes: tuple[str, ...] = ()
    """The parameters that are themselves values or distributions of what is drawn."""


DISTRIBUTIONS: dict[str, Distribution] = {
    "softmax": Distribution(("utility",), _softmax),
    "logistic": Distribution(("score",), _logistic),
    "chance": Distribution(("table",), _chance),
    "uniform": Distribution((), _uniform),
    "tremble": Distribution(("value", "p"), _tremble, ("value",)),
    "mix": Distribution(("p", "a", "b"), _mix, ("a", "b")),
}
