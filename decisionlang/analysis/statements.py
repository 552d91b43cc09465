"""Statements to a story, top to bottom."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import networkx as nx

from decisionlang.analysis import declarations, draws, long_sets, maps, weights
from decisionlang.analysis.carrying import Carrier
from decisionlang.analysis.declarations import Declared, declared_type, slot_axes
from decisionlang.analysis.expressions import Checker
from decisionlang.analysis.history import History
from decisionlang.analysis.scope import AlreadyReported, Scope, located
from decisionlang.errors import Diagnostic, Span, SpecError
from decisionlang.graph.conversions import refuse_slots
from decisionlang.graph.nodes import Mismatch, Node, Role, Variable
from decisionlang.graph.story import Feature, Marked, Response, Story
from decisionlang.ops.types import Kind, option_type
from decisionlang.syntax import tree

_MOST_ERRORS = 20


Sizes = Mapping[str, Sequence[str]]


def build_story(statements: Sequence[tree.Statement], sizes: Sizes | None = None) -> Story:
    """Raises one `SpecError` for all the statements at fault."""
    story = _Builder(statements, set(), sizes or {}).build()
    learned = _learned(story)
    return _Builder(statements, learned, sizes or {}).build() if learned else story


def scope_despite_errors(statements: Sequence[tree.Statement]) -> Scope:
    """What the names mean at the end of a spec, but for those whose statements are at fault."""
    builder = _Builder(statements, set(), {})
    with contextlib.suppress(SpecError):
        builder.build()
    return builder.scope


def _sized(statements: Sequence[tree.Statement], sizes: Sizes, more: Sizes) -> Story:
    return build_story(statements, {**sizes, **more})


def _learned(story: Story) -> set[str]:
    """The memories that depend on weights, which is settled by lines below those that read them."""
    memories = {carry.variable: carry.source for carry in story.carries if carry.variable.role is Role.MEMORY}
    feeds = nx.DiGraph((read, memory) for memory, source in memories.items() for read in source.reads)
    feeds.add_nodes_from(memories)
    first = [memory for memory, source in memories.items() if source.reads_weights]
    return {memory.name for layer in nx.bfs_layers(feeds, first) for memory in layer}


def _with_masks(statements: Sequence[tree.Statement]) -> Iterator[tuple[tree.Statement, list[tree.Mask]]]:
    groups: list[tuple[tree.Statement, list[tree.Mask]]] = []
    for statement in statements:
        if isinstance(statement, tree.Mask) and groups and _takes_masks(groups[-1][0]):
            groups[-1][1].append(statement)
        else:
            groups.append((statement, []))
    return iter(groups)


def _introduced(statement: tree.Statement) -> list[str]:
    if isinstance(statement, tree.Function):
        return [f"{statement.name.text}()"]
    return [name.text for name in tree.declared_names(statement)]


def _takes_masks(statement: tree.Statement) -> bool:
    is_draw = isinstance(statement, tree.Update) and statement.sign == "~"
    return is_draw or isinstance(statement, tree.Decision | tree.State)


class _Builder:
    def __init__(self, statements: Sequence[tree.Statement], learned: set[str], sizes: Sizes) -> None:
        self.statements = statements
        self.story = Story(functools.partial(_sized, statements, sizes))
        self.scope = Scope(sizes=sizes)
        self.checker = Checker(self.scope)
        self.history = History(self.story, self.scope)
        self.scope.previous, self.scope.as_observed = self.history.previous, self.history.as_observed
        self.scope.statements = {name: each for each in statements[::-1] for name in _introduced(each)}
        self.carrier = Carrier(self.checker, self.history, learned)
        self.long = next((each for each in statements if isinstance(each, tree.Long)), None)
        self.decided: set[str] = set()

    def build(self) -> Story:
        errors: dict[Span | None, Diagnostic] = {}
        for statement, masks in _with_masks(self.statements):
            self.scope.declaring = set(_introduced(statement))
            try:
                with located(statement.span):
                    self._add(statement, masks)
                continue
            except SpecError as error:
                errors.setdefault(error.diagnostics[0].span, error.diagnostics[0])
            except RecursionError:
                errors[statement.span] = Diagnostic("this statement is nested too deeply", statement.span)
            except AlreadyReported:
                pass
            self._give_up_on(statement)
            if len(errors) >= _MOST_ERRORS or self.checker.is_spent or self.scope.is_full:
                break
        if errors:
            raise SpecError(*errors.values())
        self.history.connect()
        self.story.features += self.scope.columns.values()
        self.carrier.connect()
        self.history.connect_blanks()
        maps.note_summaries(self.story)
        return self.story

    def _give_up_on(self, statement: tree.Statement) -> None:
        """Keeps the lines below from repeating this statement's fault."""
        scope = self.scope
        names = _introduced(statement)
        if isinstance(statement, tree.Set):
            scope.lost_a_set = True
            names += [member.name.text for member in statement.members if not scope.owners(member.name.text)]
        elif isinstance(statement, tree.Long):
            names.append(statement.set_name.text)
        elif isinstance(statement, tree.Group | tree.Order):
            names += [name.text for name in statement.names]
            self.history.is_broken = True
        scope.broken.update(name for name in names if name not in scope.declared)
        if isinstance(statement, tree.Decision):
            self.decided.add(statement.name.text)
            # Its own name is still good for the lines below, if its type was.
            with contextlib.suppress(SpecError, AlreadyReported):
                type = declared_type(scope, statement.type).type
                scope.declare(statement.name, Variable(statement.name.text, Role.DECISION, type, None))

    def _add(self, statement: tree.Statement, masks: list[tree.Mask]) -> None:
        match statement:
            case tree.Set():
                for name in statement.names:
                    self.scope.declare(name, declarations.option_set(statement, name))
                    # At once, so that no line above the `long` can miss it.
                    if self.long and self.long.set_name.text == name.text:
                        self._long(self.long)
            case tree.Long():
                self._long(statement)
            case tree.Group() | tree.Order():
                self.history.declare(statement)
            case tree.Keep():
                self.story.keeps.append(declarations.keep(statement.condition))
            case tree.Feature():
                for slot in statement.slots:
                    self._feature(statement, slot)
            case tree.Weight():
                for slot in statement.slots:
                    weights.declare(self.story, self.checker, statement, slot)
                    refuse_slots("a weight", *self.story.weights[-1].variable.axes, span=slot.span)
            case tree.Let():
                self._let(statement)
            case tree.Function():
                declarations.check_function(self.checker, statement)
                self.scope.functions[statement.name.text] = statement
            case tree.Decision():
                self._decision(statement, masks)
            case tree.State():
                for name in statement.names:
                    self.carrier.state(statement, name, masks)
            case tree.Memory():
                for slot in statement.slots:
                    self._mark(slot.name, self.carrier.memory(statement, slot))
            case tree.Update():
                self.carrier.update(statement, masks)
            case tree.Mask():
                raise Mismatch(
                    "a `mask` must stand right below a decision, a state or a state's update",
                    "move any `let` or `feature` that it needs above that statement",
                )

    def _long(self, statement: tree.Long) -> None:
        if statement is not self.long:
            raise Mismatch("a spec has one `long` statement", "a file's lines can run over only one set")
        if self.story.long is None:
            self.story.long = self.scope.long = long_sets.declare(self.scope, statement)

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
        pattern = statement.column.text if statement.column else None
        if maps.is_grid(statement.type):
            self.story.features.append(Feature(maps.variable(self.scope, statement, slot), pattern))
            self.scope.declare(slot.name, self.story.features[-1].variable)
            return
        if isinstance(statement.type, tree.Name) and statement.type.text == "label":
            if statement.response:
                raise Mismatch(
                    "a `label` comes from the data, and cannot be drawn", span=statement.response.span
                )
            declared = Declared(option_type(self.scope.set_from_data(slot.name.text)))
            self.scope.labels.add(slot.name.text)
        else:
            declared = declared_type(self.scope, statement.type)
        axes, excepted = slot_axes(self.scope, slot)
        if excepted.any() and declared.type.options:
            raise Mismatch("`except` makes an entry 0, which an option cannot be", span=slot.span)
        type = declared.type.over(axes + declared.type.axes)
        variable = Variable(slot.name.text, Role.FEATURE, type, slot.name.span)
        if statement.response:
            self.story.responses.append(self._response(slot.name, variable, statement.response))
        feature = Feature(variable, pattern, excepted, declared.whole, declared.many)
        self.story.features.append(replace(feature, position=len(self.story.factors)))
        self.scope.declare(slot.name, variable)

    def _response(self, name: tree.Name, variable: Variable, written: tree.Expression) -> Response:
        type, position = variable.type, len(self.story.factors)
        if type.kind is not Kind.NUMBER:
            if len(type.axes) > (type.kind is Kind.BOOL):
                hint = "declare a feature for each entry, or leave this one to the data"
                raise Mismatch(f"a `{type}` cannot be drawn with one `~`", hint, written.span)
            declared = Declared(type, many=type.axes[0] if type.axes else None)
            factor = draws.draw(self.checker, "response", name, declared, written)
            return Response(variable, factor.drawn, (), factor, position)
        noises = self.checker.noises = []
        self.checker.noise_axes = type.axes
        try:
            value = self.checker.fitted(written, type, name.text)
        finally:
            self.checker.noises = None
        return Response(variable, value, tuple(noises), None, position)

    def _decision(self, statement: tree.Decision, masks: list[tree.Mask]) -> None:
        name, self.scope.used = statement.name, []
        declared = declared_type(self.scope, statement.type)
        when = draws.condition(self.checker, statement.when)
        factor = draws.draw(self.checker, "decision", name, declared, statement.distribution, masks)
        named = [used for used in self.scope.used if used.text in self.decided]
        if named and statement.word == "decision":
            message = f"`{name.text}` depends on the decision `{named[0].text}` above it"
            raise SpecError.of(
                message, named[0].span, f"write `then {name.text}` in place of `decision {name.text}`"
            )
        if not self.decided and statement.word == "then":
            raise SpecError.of(
                "no decision stands above this `then`", name.span, f"write `decision {name.text}`"
            )
        factor = replace(factor, column=statement.column.text if statement.column else name.text)
        self.story.factors += draws.under(when, factor, statement.span)
        self.scope.declare(name, factor.drawn)
        self.decided.add(name.text)
