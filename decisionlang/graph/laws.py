"""What is drawn, and each outcome's log probability as expression nodes.

The likelihood, filter, simulator, tracker and agent all evaluate these same nodes.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

from decisionlang.graph import nodes
from decisionlang.graph.nodes import IMPOSSIBLE, TRUE, ZERO, Node, apply, choose
from decisionlang.ops.types import OptionSet


@dataclass(frozen=True)
class Domain:
    """What is being drawn. A `many` is a bool for each option of its set."""

    outcomes: OptionSet
    many: OptionSet | None = None
    open: Node = TRUE
    lowered: dict[Node, Law] = field(default_factory=dict, init=False, compare=False, repr=False)
    """The law of each distribution met so far: a `let` can name one many times over."""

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
    mixed: tuple[Node, Law, Law] | None = None
    """Given where the whole law is a `mix`: the first part's share, and the two parts."""

    @property
    def log_table(self) -> Node:
        return self.parts[0].log_table


def log_marginals(law: Law) -> Node:
    """Each outcome's log probability; for a `many`, option by option."""
    terms = [weighed(part.log_share, part.log_table) for part in law.parts]
    return nodes.joined("logaddexp", terms)


def weighed(log_share: Node, log_value: Node) -> Node:
    if log_share is ZERO:
        return log_value
    return choose(apply("==", log_share, IMPOSSIBLE), IMPOSSIBLE, apply("+", log_share, log_value))
