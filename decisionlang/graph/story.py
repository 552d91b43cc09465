"""A checked spec: the story of one row, as typed steps over the expression graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from decisionlang.errors import Span
from decisionlang.graph import nodes
from decisionlang.graph.distributions import log_probability_of_many
from decisionlang.graph.laws import Domain, Law
from decisionlang.graph.nodes import Node, Role, Variable
from decisionlang.ops.priors import PRIORS, Prior
from decisionlang.ops.types import Array, OptionSet


@dataclass(frozen=True, eq=False)
class Feature:
    variable: Variable
    pattern: str | None = None
    """The text after `from`."""
    excepted: Array = np.False_
    """The entries that need no column, and are 0."""
    whole: bool = False
    many: OptionSet | None = None
    equals: str | None = None
    """Given where the value is whether the cell holds this text."""
    within: tuple[str, ...] | None = None
    """Given for a key read as a label: the `group` keys outside it, which are part of that label."""
    position: int = 0
    """How many factors stand above it."""

    @property
    def labels(self) -> OptionSet | None:
        """Its set, if it is a label."""
        options = self.variable.type.options
        return options if options and options.from_data and not options.are_slots else None


@dataclass(frozen=True, eq=False)
class Weight:
    variable: Variable
    kind: str
    prior_name: str
    parameters: tuple[Array, ...]
    """The prior's, each in the weight's own shape. One that is fitted has a stand-in here."""
    excepted: Array
    prior_span: Span
    per: Variable | None = None
    """The feature that says whose value a row takes. Its set is the table's last axis."""
    population: tuple[Node, ...] = ()
    """The prior's parameters as expressions, where some of them read other weights."""

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def prior(self) -> Prior:
        return PRIORS[self.prior_name]

    @property
    def is_simplex(self) -> bool:
        return self.prior_name == "dirichlet"

    @property
    def share_axis(self) -> int:
        """The axis along which a Dirichlet's entries add up to 1."""
        return len(self.variable.axes) - (2 if self.per else 1)

    @property
    def bounds(self) -> tuple[Array, Array]:
        low, high = self.prior.bounds(*self.parameters)
        return np.broadcast_to(low, self.excepted.shape), np.broadcast_to(high, self.excepted.shape)


@dataclass(frozen=True, eq=False)
class Mask:
    closes: Node
    span: Span


@dataclass(frozen=True, eq=False)
class Factor:
    """One draw: a decision, a state's first value or its update, or a feature's response."""

    name: str
    kind: str
    """`decision`, `state`, `update`, `response`, or `condition` for a `when` that reads weights."""
    variables: tuple[Variable, ...]
    """What is drawn: one variable, or one for each option of a `many`."""
    domain: Domain
    law: Law
    when: Node
    otherwise: Node
    """The value where `when` is false."""
    masks: tuple[Mask, ...]
    span: Span
    form: str
    """The distribution's name, for display."""
    column: str | None = None
    level: int | None = None
    """For a state's first value: the group that it lasts for, or None for one row."""

    @cached_property
    def drawn(self) -> Node:
        return nodes.stack(self.domain.many, self.variables) if self.domain.many else self.variables[0]

    @cached_property
    def cell(self) -> Variable:
        """What a decision's column says: an outcome, NaN if it is blank, or below 0 for a non-option."""
        return Variable(self.name, Role.CELL, self.drawn.type, self.variables[0].span)

    @cached_property
    def log_table(self) -> Node:
        """By outcome; for a `many`, the one log probability of what its variables hold."""
        return log_probability_of_many(self.law, self.drawn) if self.domain.many else self.law.log_table

    @cached_property
    def log_probability(self) -> Node:
        """Of what the variables hold, where `when` does."""
        return self.log_table if self.domain.many else nodes.pick(self.log_table, [0], [self.drawn])

    @cached_property
    def reads(self) -> frozenset[Variable]:
        parts = [self.when, self.log_table, self.law.possible]
        parts += [] if self.when is nodes.TRUE else [self.otherwise]
        return frozenset().union(*(part.reads for part in parts)) - set(self.variables)


@dataclass(frozen=True, eq=False)
class Noise:
    """A random number in a feature's response."""

    variable: Variable
    prior: Prior
    parameters: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Response:
    """How `simulate` makes a feature, once the factors before `position` are drawn."""

    variable: Variable
    value: Node
    noises: tuple[Noise, ...]
    factor: Factor | None
    position: int


@dataclass(frozen=True, eq=False)
class Carry:
    """`variable` holds, on each row, what `source` was at the end of the row before."""

    variable: Variable
    source: Node
    level: int

    def lags(self, name: str) -> bool:
        """Whether it is part of `previous(name)`: the value, or that a decision happened."""
        return self.variable.name == f"previous({name})"


@dataclass(frozen=True, eq=False)
class Marked:
    """A named value, at the point where the factors before `position` are drawn."""

    name: str
    node: Node
    position: int
    span: Span


@dataclass(frozen=True, eq=False)
class Long:
    """The file has a line for each option of `options`, and the lines that share `key` are one row."""

    options: OptionSet
    column: str
    key: str
    present: Variable
    """A bool for each option: whether the row has a line for it."""
    span: Span


@dataclass(eq=False)
class Story:
    sized: Callable[[Mapping[str, Sequence[str]]], Story]
    """The story told again, with these options for the sets that only the data can tell."""
    long: Long | None = None
    features: list[Feature] = field(default_factory=list)
    weights: list[Weight] = field(default_factory=list)
    factors: list[Factor] = field(default_factory=list)
    responses: list[Response] = field(default_factory=list)
    carries: list[Carry] = field(default_factory=list)
    unobserved: dict[Variable, Node] = field(default_factory=dict)
    """For each decision that `missing` reads: a bool that says its cell is blank, and how to tell.

    It is a fact of the data, so it keeps its value where the decision is summed out.
    """
    reports: list[Marked] = field(default_factory=list)
    values: dict[str, Marked] = field(default_factory=dict)
    """What `--show` can name: each `let`, and each memory as the row finds it."""
    keeps: list[Keep] = field(default_factory=list)
    group: list[str] | None = None
    """The key columns: empty for `group none`."""
    order: list[str] | None = None
    """The time columns: empty for `order file`."""
    group_span: Span | None = None
    order_span: Span | None = None
    opens: list[Variable] = field(default_factory=list)
    closes: list[Variable] = field(default_factory=list)
    """For each level of group, outermost first: whether the row is its first, or its last."""

    @property
    def decisions(self) -> list[Factor]:
        return [factor for factor in self.factors if factor.kind == "decision"]

    @property
    def outermost_carried(self) -> int | None:
        """The level of the groups that have nothing to do with each other."""
        return min((carry.level for carry in self.carries), default=None)

    @property
    def states(self) -> list[Factor]:
        return [factor for factor in self.factors if factor.kind == "state"]

    @property
    def nest_scales(self) -> list[Node]:
        """The `scale` of each `nested`, as it was written: one number, or a table over the nests."""
        tables = [factor.log_table for factor in self.factors]
        return [node.args[0] for node in nodes.descend(tables) if node.op == "scale"]

    def state_marks(self) -> list[Marked]:
        """Each state just after the last decision, or at its own line if that is lower."""
        settled = self.factors.index(self.decisions[-1]) + 1 if self.decisions else 0
        marks = []
        for state in self.states:
            position = max(settled, self.factors.index(state) + 1)
            variable = self.version(state.name, position)
            assert variable is not None
            marks.append(Marked(state.name, variable, position, state.span))
        return marks

    def version(self, state: str, position: int) -> Variable | None:
        """The variable that holds a state once the factors before `position` are drawn."""
        drawn = [factor.variables[0] for factor in self.factors[:position] if factor.name == state]
        return drawn[-1] if drawn and drawn[-1].role is Role.STATE else None


@dataclass(frozen=True, eq=False)
class Keep:
    condition: Node
    columns: tuple[Feature, ...]
    span: Span
