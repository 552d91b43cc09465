"""The syntax tree: a spec as it was written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields

from decisionlang.errors import Span


@dataclass(frozen=True, eq=False)
class Syntax:
    span: Span

    def children(self) -> Iterator[Syntax]:
        for field in fields(self):
            value = getattr(self, field.name)
            for child in value if isinstance(value, tuple) else (value,):
                if isinstance(child, Syntax):
                    yield child


class Expression(Syntax): ...


class Statement(Syntax): ...


@dataclass(frozen=True, eq=False)
class Name(Expression):
    text: str


@dataclass(frozen=True, eq=False)
class Number(Expression):
    value: float


@dataclass(frozen=True, eq=False)
class Text(Expression):
    text: str


@dataclass(frozen=True, eq=False)
class Qualified(Expression):
    set_name: Name
    option: Name | Number


@dataclass(frozen=True, eq=False)
class Unary(Expression):
    operator: str
    operand: Expression


@dataclass(frozen=True, eq=False)
class Operation(Expression):
    """Operands of one precedence, joined from the left. Flat, so that a long sum is not deep."""

    operators: tuple[str, ...]
    operands: tuple[Expression, ...]


class Comparison(Operation): ...


@dataclass(frozen=True, eq=False)
class Conditional(Expression):
    then: Expression
    condition: Expression
    otherwise: Expression


@dataclass(frozen=True, eq=False)
class Index(Expression):
    table: Expression
    indices: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Listing(Expression):
    items: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Arm(Syntax):
    keys: tuple[Expression, ...]
    """Empty for `else`."""
    value: Expression


@dataclass(frozen=True, eq=False)
class Literal(Expression):
    arms: tuple[Arm, ...]


@dataclass(frozen=True, eq=False)
class Match(Expression):
    subject: Expression | None
    arms: tuple[Arm, ...]


@dataclass(frozen=True, eq=False)
class Keyword(Syntax):
    name: Name
    value: Expression


@dataclass(frozen=True, eq=False)
class Call(Expression):
    function: Name
    arguments: tuple[Expression, ...]
    keywords: tuple[Keyword, ...]


@dataclass(frozen=True, eq=False)
class Member(Syntax):
    name: Name
    codes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Axis(Syntax):
    set_name: Name
    excepted: tuple[Name | Number, ...]


@dataclass(frozen=True, eq=False)
class Slot(Syntax):
    name: Name
    axes: tuple[Axis, ...]


@dataclass(frozen=True, eq=False)
class Set(Statement):
    names: tuple[Name, ...]
    members: tuple[Member, ...]
    bounds: tuple[int, int] | None


@dataclass(frozen=True, eq=False)
class Group(Statement):
    names: tuple[Name, ...]


@dataclass(frozen=True, eq=False)
class Order(Statement):
    names: tuple[Name, ...]


@dataclass(frozen=True, eq=False)
class Long(Statement):
    set_name: Name
    column: Text | None
    per: Name


@dataclass(frozen=True, eq=False)
class Keep(Statement):
    condition: Expression


@dataclass(frozen=True, eq=False)
class Feature(Statement):
    slots: tuple[Slot, ...]
    type: Name | Call | None
    column: Text | None
    response: Expression | None


@dataclass(frozen=True, eq=False)
class Weight(Statement):
    word: str
    slots: tuple[Slot, ...]
    per: Name | None
    prior: Expression


@dataclass(frozen=True, eq=False)
class Let(Statement):
    name: Name
    value: Expression


class Report(Let): ...


@dataclass(frozen=True, eq=False)
class Function(Statement):
    name: Name
    parameters: tuple[Name, ...]
    body: Expression


@dataclass(frozen=True, eq=False)
class Decision(Statement):
    word: str
    name: Name
    type: Name | Call
    column: Text | None
    when: Expression | None
    distribution: Expression


@dataclass(frozen=True, eq=False)
class Mask(Statement):
    condition: Expression


@dataclass(frozen=True, eq=False)
class State(Statement):
    names: tuple[Name, ...]
    type: Name | Call
    per: Name | None
    distribution: Expression


@dataclass(frozen=True, eq=False)
class Memory(Statement):
    slots: tuple[Slot, ...]
    per: Name | None
    start: Expression


@dataclass(frozen=True, eq=False)
class Update(Statement):
    name: Name
    when: Expression | None
    sign: str
    value: Expression


@dataclass(frozen=True, eq=False)
class Include(Statement):
    path: Text


def walk(root: Syntax) -> Iterator[tuple[Syntax, int]]:
    """Every part of `root`, in reading order, with its depth."""
    waiting = [(root, 0)]
    while waiting:
        part, depth = waiting.pop()
        yield part, depth
        waiting.extend((child, depth + 1) for child in reversed(list(part.children())))


def declared_names(statement: Statement) -> tuple[Name, ...]:
    match statement:
        case Set() | State():
            return statement.names
        case Feature() | Weight() | Memory():
            return tuple(slot.name for slot in statement.slots)
        case Let() | Decision():
            return (statement.name,)
    return ()
