"""Groups, time order, and what `previous` carries from row to row."""

from __future__ import annotations

from decisionlang.analysis.declarations import declared_type, slot_axes
from decisionlang.analysis.maps import is_grid
from decisionlang.analysis.scope import AlreadyReported, Scope, whole_map
from decisionlang.errors import Span, SpecError, did_you_mean, listed
from decisionlang.graph import nodes
from decisionlang.graph.conversions import refuse_slots
from decisionlang.graph.nodes import Node, Role, Variable, apply
from decisionlang.graph.story import Carry, Factor, Story
from decisionlang.ops.types import BOOL, NUMBER, OptionSet
from decisionlang.syntax import tree


def _blank_where(flag: Variable, decision: Variable) -> Node:
    """A decision that is yet to be forecast has no value either, so the flag alone must tell."""
    filled = nodes.choose(apply("blank", decision), nodes.constant(0, decision.type), decision)
    return nodes.choose(flag, nodes.constant(float("nan"), decision.type), filled)


class History:
    def __init__(self, story: Story, scope: Scope) -> None:
        self.story, self.scope = story, scope
        self.is_broken = False
        """Whether a `group` or `order` statement was at fault."""
        self._keys: dict[str, Node] = {}
        self._lags: dict[str, tuple[list[Variable], Variable | None]] = {}
        self._blank: dict[str, Variable] = {}
        self._was_blank: dict[str, Variable] = {}

    def declare(self, statement: tree.Group | tree.Order) -> None:
        story, is_group = self.story, isinstance(statement, tree.Group)
        word, nothing = ("group", "none") if is_group else ("order", "file")
        if (story.group if is_group else story.order) is not None:
            raise SpecError.of(
                f"a spec has one `{word}` statement", statement.span, "list its columns together"
            )
        columns = [name.text for name in statement.names]
        if len(set(columns)) < len(columns):
            raise SpecError.of("a column is listed twice", statement.span)
        columns = [] if columns == [nothing] else columns
        self.scope.keys.update(columns)
        if not is_group:
            story.order, story.order_span = columns, statement.span
            return
        story.group, story.group_span = columns, statement.span
        for key in columns or ["the table"]:
            story.opens.append(Variable(f"first row of {key}", Role.BOUNDARY, BOOL, statement.span))
            story.closes.append(Variable(f"last row of {key}", Role.BOUNDARY, BOOL, statement.span))

    def level(self, per: tree.Name | None, what: str, span: Span) -> int:
        """The level of group that something carried lasts for."""
        group = self.story.group
        if self.is_broken:
            raise AlreadyReported
        if group is None or self.story.order is None:
            raise SpecError.of(
                f"{what} carries over from row to row, so `group` and `order` must stand above it",
                span,
                "as in `group player` and `order round`; or `group none` and `order file`, for one sequence",
            )
        if per is None:
            return len(self.story.opens) - 1
        if per.text not in group:
            hint = did_you_mean(per.text, group) or (f"it can be {listed(group, 'or')}" if group else None)
            raise SpecError.of(f"`{per.text}` is not a `group` key", per.span, hint)
        return group.index(per.text)

    def previous(self, name: tree.Name) -> tuple[Node, Node]:
        """A column's value on the row before, and whether there is one."""
        level = self.level(None, "`previous`", name.span)
        if name.text not in self._lags:
            self._lags[name.text] = self._lag(name)
        values, happened = self._lags[name.text]
        many = self._declared_many(name)
        exists = apply("not", self.story.opens[level])
        value = nodes.stack(many, values) if many else values[0]
        refuse_slots("`previous`", value.type.options, *value.axes)
        return value, apply("and", exists, happened) if happened else exists

    def as_observed(self, node: Node) -> Node:
        """`node`, but undefined where it needs a blank decision, whatever value is being summed over."""
        flags: dict[Variable, Variable] = {}
        for decision in self.story.decisions:
            if node.reads.intersection(decision.variables):
                flags |= dict.fromkeys(decision.variables, self._is_blank(decision))
        for name, (values, happened) in self._lags.items():
            if isinstance(self.scope.statements.get(name), tree.Decision) and node.reads.intersection(values):
                flag = Variable(f"missing(previous({name}))", Role.PREVIOUS, BOOL, values[0].span)
                flags |= dict.fromkeys(
                    filter(None, [*values, happened]), self._was_blank.setdefault(name, flag)
                )
        return nodes.substituted(node, {each: _blank_where(flag, each) for each, flag in flags.items()})

    def _is_blank(self, decision: Factor) -> Variable:
        if decision.name not in self._blank:
            flag = Variable(f"missing({decision.name})", Role.DECISION, BOOL, decision.variables[0].span)
            self._blank[decision.name] = flag
            self.story.unobserved[flag] = apply("blank", decision.variables[0])
        return self._blank[decision.name]

    def _declared_many(self, name: tree.Name) -> OptionSet | None:
        statement = self.scope.statements.get(name.text)
        return (
            declared_type(self.scope, statement.type).many if isinstance(statement, tree.Decision) else None
        )

    def _lag(self, name: tree.Name) -> tuple[list[Variable], Variable | None]:
        statement, label = self.scope.statements.get(name.text), f"previous({name.text})"
        if isinstance(statement, tree.Decision):
            declared = declared_type(self.scope, statement.type)
            count = len(declared.many) if declared.many else 1
            values = [Variable(label, Role.PREVIOUS, declared.type.over(()), name.span) for _ in range(count)]
            return values, Variable(label, Role.PREVIOUS, BOOL, name.span) if statement.when else None
        if isinstance(statement, tree.Feature):
            self.scope.refuse_opaque(name)
            if is_grid(statement.type):
                raise whole_map(name)
            slot = next(slot for slot in statement.slots if slot.name.text == name.text)
            type = declared_type(self.scope, statement.type).type
            type = type.over(slot_axes(self.scope, slot)[0] + type.axes)
            return [Variable(label, Role.PREVIOUS, type, name.span)], None
        if self.scope.is_column(name.text):
            self._keys[name.text] = self.scope.column(name, NUMBER)
            return [Variable(label, Role.PREVIOUS, NUMBER, name.span)], None
        if statement is None or name.text in self.scope.broken:
            raise self.scope.unknown(name, list(self.scope.statements))
        hint = "a `let` above an `update` keeps the old value; to carry anything else, use a `memory`"
        raise SpecError.of(
            f"`previous` takes a feature or a decision, and `{name.text}` is neither", name.span, hint
        )

    def connect(self) -> None:
        """Ties each `previous` to its column, once the whole story is known."""
        story, level = self.story, len(self.story.opens) - 1
        decisions = {factor.name: factor for factor in story.decisions}
        for name, (values, happened) in self._lags.items():
            if name in decisions:
                pairs = [
                    *zip(values, decisions[name].variables, strict=True),
                    (happened, decisions[name].when),
                ]
            else:
                pairs = [(values[0], self._keys.get(name) or self.scope.values[name])]
            story.carries += [Carry(variable, source, level) for variable, source in pairs if variable]

    def connect_blanks(self) -> None:
        """After all other carries, so that theirs keep their places in a saved tracker."""
        story = self.story
        story.carries += [
            Carry(self._was_blank[each.name], self._is_blank(each), len(story.opens) - 1)
            for each in story.decisions
            if each.name in self._was_blank
        ]
