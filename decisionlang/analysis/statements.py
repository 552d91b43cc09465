"""Statements to a story, top to bottom."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from decisionlang.analysis import declarations, draws
from decisionlang.analysis.declarations import Declared, declared_type, slot_axes
from decisionlang.analysis.expressions import Checker
from decisionlang.analysis.history import History
from decisionlang.analysis.scope import AlreadyReported, Scope, located, not_supported
from decisionlang.errors import Diagnostic, SpecError
from decisionlang.graph import nodes
from decisionlang.graph.conversions import as_type
from decisionlang.graph.nodes import Mismatch, Node, Role, Variable
from decisionlang.graph.story import Carry, Feature, Marked, Response, Story
from decisionlang.graph.zeros import reads_weights
from decisionlang.ops import tables
from decisionlang.ops.types import Kind, Type
from decisionlang.syntax import tree

_MOST_ERRORS = 20


def build_story(statements: Sequence[tree.Statement]) -> Story:
    """Raises one `SpecError` for all the statements at fault."""
    story = _Builder(statements, set()).build()
    # Whether a memory depends on weights is settled by lines below those that read it.
    while learning := [
        carry.variable
        for carry in story.carries
        if reads_weights(carry.source) and not carry.variable.learned
    ]:
        for variable in learning:
            variable.learned = True
    learned = {carry.variable.name for carry in story.carries if carry.variable.learned}
    return _Builder(statements, learned).build() if learned else story


def _with_masks(statements: Sequence[tree.Statement]) -> Iterator[tuple[tree.Statement, list[tree.Mask]]]:
    groups: list[tuple[tree.Statement, list[tree.Mask]]] = []
    for statement in statements:
        if isinstance(statement, tree.Mask) and groups and _takes_masks(groups[-1][0]):
            groups[-1][1].append(statement)
        else:
            groups.append((statement, []))
    return iter(groups)


def _takes_masks(statement: tree.Statement) -> bool:
    is_draw = isinstance(statement, tree.Update) and statement.sign == "~"
    return is_draw or isinstance(statement, tree.Decision | tree.State)


class _Builder:
    def __init__(self, statements: Sequence[tree.Statement], learned: set[str]) -> None:
        self.statements, self.learned = statements, learned
        self.story, self.scope = Story(), Scope()
        self.checker = Checker(self.scope)
        self.history = History(self.story, self.scope, statements)
        self.scope.previous = self.history.previous
        self.scope.further_down = {
            n.text: n.span for each in statements[::-1] for n in tree.declared_names(each)
        }
        self.carried: dict[str, tuple[Variable, int]] = {}
        self.states: set[str] = set()

    def build(self) -> Story:
        errors: list[Diagnostic] = []
        for statement, masks in _with_masks(self.statements):
            try:
                with located(statement.span):
                    self._add(statement, masks)
                continue
            except SpecError as error:
                errors += error.diagnostics
            except RecursionError:
                errors.append(Diagnostic("this statement is nested too deeply", statement.span))
            except AlreadyReported:
                pass
            self._give_up_on(statement)
            if len(errors) >= _MOST_ERRORS:
                break
        if errors:
            raise SpecError(*dict.fromkeys(errors))
        self.history.connect()
        self.story.features += self.scope.columns.values()
        for name, (variable, level) in self.carried.items():
            self.story.carries.append(Carry(variable, self.scope.values[name], level))
        return self.story

    def _give_up_on(self, statement: tree.Statement) -> None:
        names = [name.text for name in tree.declared_names(statement) if name.text not in self.scope.declared]
        if isinstance(statement, tree.Set):
            names += [member.name.text for member in statement.members]
        if isinstance(statement, tree.Function):
            names.append(f"{statement.name.text}()")
        self.scope.broken.update(names)
        if isinstance(statement, tree.Decision):
            # Its own name is still good for the lines below, if its type was.
            with contextlib.suppress(SpecError, AlreadyReported):
                type = declared_type(self.scope, statement.type).type
                self.scope.declare(statement.name, Variable(statement.name.text, Role.DECISION, type, None))
                self.scope.broken.discard(statement.name.text)

    def _add(self, statement: tree.Statement, masks: list[tree.Mask]) -> None:
        match statement:
            case tree.Set():
                for name in statement.names:
                    self.scope.declare(name, declarations.option_set(statement, name))
            case tree.Group() | tree.Order():
                self.history.declare(statement)
            case tree.Keep():
                self.story.keeps.append(declarations.keep(statement.condition))
            case tree.Feature():
                for slot in statement.slots:
                    self._feature(statement, slot)
            case tree.Weight():
                for slot in statement.slots:
                    self.story.weights.append(declarations.weight(self.checker, statement, slot))
                    self.scope.declare(slot.name, self.story.weights[-1].variable)
            case tree.Let():
                self._let(statement)
            case tree.Function():
                declarations.check_function(self.checker, statement)
                self.scope.functions[statement.name.text] = statement
            case tree.Decision():
                self._decision(statement, masks)
            case tree.State():
                for name in statement.names:
                    self._state(statement, name, masks)
            case tree.Memory():
                for slot in statement.slots:
                    self._memory(statement, slot)
            case tree.Update():
                self._update(statement, masks)
            case tree.Mask():
                raise Mismatch("a `mask` must stand right below a decision, a state or a state's update")
            case _:
                raise not_supported("`long`", statement.span)

    def _mark(self, name: tree.Name, value: Node) -> Marked:
        self.scope.declare(name, value)
        mark = Marked(name.text, value, len(self.story.factors), name.span)
        if value.type.kind is not Kind.DISTRIBUTION:
            self.story.values[name.text] = mark
        return mark

    def _let(self, statement: tree.Let) -> None:
        mark = self._mark(statement.name, self.checker.check(statement.value))
        if isinstance(statement, tree.Report):
            if mark.node.type.kind is Kind.DISTRIBUTION:
                raise Mismatch("a report must be a value, not a distribution", span=statement.value.span)
            self.story.reports.append(mark)

    def _feature(self, statement: tree.Feature, slot: tree.Slot) -> None:
        declared = declared_type(self.scope, statement.type)
        axes, excepted = slot_axes(self.scope, slot)
        if excepted.any() and declared.type.options:
            raise Mismatch("`except` makes an entry 0, which an option cannot be", span=slot.span)
        type = declared.type.over(axes + declared.type.axes)
        variable = Variable(slot.name.text, Role.FEATURE, type, slot.name.span)
        if statement.response:
            self.story.responses.append(self._response(slot.name, variable, statement.response))
        pattern = statement.column.text if statement.column else None
        self.story.features.append(Feature(variable, pattern, excepted, declared.whole, declared.many))
        self.scope.declare(slot.name, variable)

    def _response(self, name: tree.Name, variable: Variable, written: tree.Expression) -> Response:
        type, position = variable.type, len(self.story.factors)
        if type.kind is not Kind.NUMBER:
            if len(type.axes) > (type.kind is Kind.BOOL):
                raise Mismatch(f"a `{type}` cannot be drawn with one `~`", span=written.span)
            declared = Declared(type, many=type.axes[0] if type.axes else None)
            factor = draws.draw(self.checker, "response", name, declared, written)
            return Response(variable, factor.drawn, (), factor, position)
        noises = self.checker.noises = []
        self.checker.noise_axes = type.axes
        try:
            value = self._fitted(written, type, f"`{name.text}`")
        finally:
            self.checker.noises = None
        return Response(variable, value, tuple(noises), None, position)

    def _fitted(self, written: tree.Expression, type: Type, what: str) -> Node:
        with located(written.span):
            value = as_type(self.checker.check(written, type), type)
            if tables.union([type.axes, value.axes]) != type.axes:
                raise Mismatch(f"{what} is a `{type}`, but this is a `{value.type}`")
            return nodes.spread(value, type.axes)

    def _decision(self, statement: tree.Decision, masks: list[tree.Mask]) -> None:
        name, self.scope.used = statement.name, []
        declared = declared_type(self.scope, statement.type)
        when = draws.condition(self.checker, statement.when)
        factor = draws.draw(self.checker, "decision", name, declared, statement.distribution, masks)
        earlier = {
            each.name.text
            for each in self.statements[: self.statements.index(statement)]
            if isinstance(each, tree.Decision)
        }
        named = [used for used in self.scope.used if used.text in earlier]
        if named and statement.word == "decision":
            message = f"`{name.text}` depends on the decision `{named[0].text}` above it"
            raise SpecError.of(
                message, named[0].span, f"write `then {name.text}` in place of `decision {name.text}`"
            )
        if not earlier and statement.word == "then":
            raise SpecError.of(
                "no decision stands above this `then`", name.span, f"write `decision {name.text}`"
            )
        factor = replace(factor, column=statement.column.text if statement.column else name.text)
        self.story.factors += draws.under(when, factor, statement.span)
        self.scope.declare(name, factor.drawn)

    def _state(self, statement: tree.State, name: tree.Name, masks: list[tree.Mask]) -> None:
        declared = declared_type(self.scope, statement.type)
        if declared.many:
            raise Mismatch(
                "a state cannot be a `many`", "declare a `bool` state for each option", statement.type.span
            )
        factor = draws.draw(self.checker, "state", name, declared, statement.distribution, masks)
        per = statement.per
        if not (per and per.text == "row" and "row" not in (self.story.group or ())):
            level = self.history.level(per, "a state without `per row`", name.span)
            before = Variable(name.text, Role.STATE, declared.type, name.span)
            factor = replace(factor, when=self.story.opens[level], otherwise=before, level=level)
            self.carried[name.text] = before, level
        self.scope.declare(name, factor.drawn)
        self.story.factors.append(factor)
        self.states.add(name.text)

    def _memory(self, statement: tree.Memory, slot: tree.Slot) -> None:
        name = slot.name
        level = self.history.level(statement.per, "a memory", name.span)
        axes, excepted = slot_axes(self.scope, slot)
        if excepted.any():
            raise Mismatch("`except` is for features and weights", span=slot.span)
        first = self.checker.check(statement.start)
        if first.type.kind is Kind.DISTRIBUTION:
            raise Mismatch(
                "a memory starts from a value", "what is drawn at random is a `state`", statement.start.span
            )
        type = first.type.over(axes or first.axes)
        start = self._fitted(statement.start, type, f"`{name.text}`")
        draws.refuse_states(start, "a memory")
        before = Variable(name.text, Role.MEMORY, type, name.span)
        before.learned = name.text in self.learned or reads_weights(start)
        self._mark(name, nodes.spread(nodes.choose(self.story.opens[level], start, before), type.axes))
        self.carried[name.text] = before, level

    def _update(self, statement: tree.Update, masks: list[tree.Mask]) -> None:
        name, values = statement.name, self.scope.values
        is_state = name.text in self.states
        if not is_state and name.text not in self.carried:
            if name.text not in self.scope.declared:
                raise self.scope.unknown(name, [*self.states, *self.carried])
            raise SpecError.of(
                f"only a state or a memory can be updated, and `{name.text}` is neither", name.span
            )
        if (statement.sign == "~") != is_state:
            what, sign = ("state", "~") if is_state else ("memory", "=")
            raise SpecError.of(
                f"`{name.text}` is a {what}, so its update is written with `{sign}`", name.span
            )
        old, when = values[name.text], draws.condition(self.checker, statement.when)
        if is_state:
            factor = draws.draw(self.checker, "update", name, Declared(old.type), statement.value, masks)
            self.story.factors += draws.under(when, replace(factor, otherwise=old), statement.span)
            values[name.text] = factor.drawn
            return
        new = nodes.choose(when, self._fitted(statement.value, old.type, f"`{name.text}`"), old)
        draws.refuse_states(new, "a memory")
        values[name.text] = nodes.spread(new, old.axes)
