"""What each name means at one point of the story."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from decisionlang import limits
from decisionlang.analysis.habits import other_name
from decisionlang.errors import Span, SpecError, did_you_mean, listed
from decisionlang.graph import nodes
from decisionlang.graph.conversions import refuse_slots, slots_hint
from decisionlang.graph.nodes import MapVariable, Mismatch, Node, Role, Variable
from decisionlang.graph.story import Feature, Long
from decisionlang.ops.types import BOOL, NEWCOMER, NUMBER, Kind, OptionSet, Type
from decisionlang.syntax import tree

LITERALS = {"true": nodes.TRUE, "false": nodes.FALSE, "inf": nodes.constant(float("inf"))}
RAW_COLUMNS = 'this condition reads the columns as the file has them: compare them with numbers or "text"'


class AlreadyReported(Exception):
    """A name's own declaration was at fault, so its uses need no message."""


@contextmanager
def located(span: Span) -> Iterator[None]:
    try:
        yield
    except Mismatch as mismatch:
        raise SpecError.of(mismatch.message, mismatch.span or span, mismatch.hint) from None


def whole_map(name: tree.Name) -> Exception:
    hint = f"read a tile with `{name.text}[x, y]`, or the way to one with `steps({name.text}, …)`"
    return SpecError.of(f"`{name.text}` is a whole map, which cannot be used here", name.span, hint)


class Scope:
    def __init__(self, raw_columns: bool = False, sizes: Mapping[str, Sequence[str]] | None = None) -> None:
        self._sizes = sizes or {}
        self.long: Long | None = None
        self.labels: set[str] = set()
        self.sets: dict[str, OptionSet] = {}
        self.values: dict[str, Node] = {}
        self.functions: dict[str, tree.Function] = {}
        self.built_in_calls: set[tree.Call] = set()
        """Those in functions' bodies, which keep their meaning if a line below takes the name."""
        self.declared: dict[str, Span] = {}
        self.broken: set[str] = set()
        """Names whose declaration was at fault. A function's ends in `()`."""
        self.lost_a_set = False
        self.statements: dict[str, tree.Statement] = {}
        """Where each name of the whole spec is declared, above or below."""
        self.declaring: set[str] = set()
        self.keys: set[str] = set()
        """Columns that can be read without being declared. In a `keep`, all can."""
        self.raw_columns = raw_columns
        self.columns: dict[tuple[str, Kind, str | None], Feature] = {}
        self.used: list[tree.Name] = []
        self.previous: Callable[[tree.Name], tuple[Node, Node]] | None = None
        self.as_observed: Callable[[Node], Node] = lambda node: node
        self._owners: dict[str, dict[OptionSet, int]] = {}
        self._options = self._entries = 0

    @property
    def is_full(self) -> bool:
        return self._options > limits.OPTIONS or self._entries > limits.HELD_ENTRIES

    def hold(self, value: Node | OptionSet, span: Span) -> None:
        """Counts what compiling has to keep in memory."""
        if isinstance(value, OptionSet):
            self._options += len(value)
            whose = f"sets are past the limit of {limits.OPTIONS:,} options"
        else:
            self._entries += value.type.size
            whose = f"tables are past the limit of {limits.HELD_ENTRIES:,} entries"
        if self.is_full:
            raise SpecError.of(f"with this, the spec's {whose} in all", span)

    def declare(self, name: tree.Name, value: Node | OptionSet) -> None:
        if name.text in LITERALS:
            raise SpecError.of(f"`{name.text}` is a value of its own, and cannot be declared", name.span)
        if name.text in self.declared:
            hint = "choose another name; a value that changes is a `memory`, moved with `update`"
            if self.declared[name.text] == name.span:
                hint = "its file is included twice; include it once, above both uses"
            raise SpecError.of(
                f"`{name.text}` is already declared, at {self.declared[name.text]}", name.span, hint
            )
        if isinstance(value, OptionSet | Variable):
            self.hold(value, name.span)
        self.declared[name.text] = name.span
        if isinstance(value, OptionSet):
            self.sets[name.text] = value
            for position, option in enumerate(() if value.are_slots else value.options):
                self._owners.setdefault(option, {})[value] = position
        else:
            self.values[name.text] = value

    def is_own(self, call: tree.Call) -> bool:
        """The spec's function wins over a built-in, so that adding a built-in breaks no spec."""
        return call.function.text in self.functions and call not in self.built_in_calls

    def set_from_data(self, name: str) -> OptionSet:
        options = tuple(self._sizes.get(name, [NEWCOMER]))
        return OptionSet(name, options, ((),) * len(options), from_data=True)

    def refuse_opaque(self, name: tree.Name) -> None:
        """Labels and maps are not values that an expression can use."""
        if isinstance(self.values.get(name.text), MapVariable):
            raise whole_map(name)
        if name.text in self.labels:
            hint = f"as in `weight w per {name.text} ~ …`; to compare its values, declare them as a `set`"
            raise SpecError.of(f"`{name.text}` is a label, which only `per` can read", name.span, hint)

    @contextmanager
    def meaning(self, values: dict[str, Node]) -> Iterator[None]:
        """Lets names stand for other values for a while."""
        outer = {name: self.values.pop(name) for name in values if name in self.values}
        self.values |= values
        try:
            yield
        finally:
            for name in values:
                del self.values[name]
            self.values |= outer

    def owners(self, option: str) -> dict[OptionSet, int]:
        """The sets that have this option, and its position in each."""
        return self._owners.get(option, {})

    def sets_of(self, name: str) -> set[OptionSet]:
        """The sets that a bare name could be an option of, as it stands or by what it is declared as."""
        declared = self.values[name].type.options if name in self.values else None
        return {*self.owners(name), *([declared] if declared else [])}

    def set_named(self, name: tree.Name) -> OptionSet:
        if name.text in self.sets:
            return self.sets[name.text]
        if name.text in self.values:
            raise SpecError.of(f"`{name.text}` is not a set", name.span)
        if owners := self.owners(name.text):
            raise SpecError.of(f"`{name.text}` is not a set, but an option of {listed(owners)}", name.span)
        raise self.unknown(name, list(self.sets))

    def position(self, options: OptionSet, key: tree.Name | tree.Number) -> int:
        text = key.text if isinstance(key, tree.Name) else f"{key.value:.15g}"
        with located(key.span):
            refuse_slots(f"naming `{text}`", options)
        if options not in self.owners(text):
            hint = did_you_mean(text, options.options) or f"its options are {listed(options.options)}"
            raise SpecError.of(f"`{text}` is not an option of `{options}`", key.span, hint)
        return self.owners(text)[options]

    def is_column(self, name: str) -> bool:
        is_taken = name in self.declared or name in self.values or name in LITERALS
        return not is_taken and (self.raw_columns or name in self.keys)

    def column(self, name: tree.Name, type: Type, equals: str | None = None) -> Node:
        key = (name.text, type.kind, equals)
        if key not in self.columns:
            self.columns[key] = Feature(Variable(name.text, Role.FEATURE, type, name.span), equals=equals)
        return self.columns[key].variable

    def is_value(self, name: str) -> bool:
        """Whether the name means something other than an option."""
        return name in self.values or name in self.sets or name in LITERALS or self.is_column(name)

    def is_known(self, name: str) -> bool:
        return self.is_value(name) or bool(self.owners(name))

    def resolve(self, name: tree.Name, expected: Type | None) -> Node:
        """The one reading of a bare name that fits its place."""
        text = name.text
        if text in self.broken and text not in self.declared:
            raise AlreadyReported
        declared = self._declared(name, expected)
        owners = self.owners(text)
        wanted = expected.options if expected else None
        if wanted in owners:
            owners = {wanted: owners[wanted]}
            if declared is not None and declared.type.options != wanted:
                declared = None
        elif declared is not None and (expected or text in LITERALS):
            owners = {}
        if declared is not None and not owners:
            if isinstance(declared, Variable) and declared.name == text:
                self.refuse_opaque(name)
            self.used.append(name)
            return declared
        if declared is None and len(owners) == 1:
            return nodes.option(*next(iter(owners.items())))
        if not owners:
            if wanted and wanted.are_slots and text not in self.statements and text not in self.broken:
                hint = did_you_mean(text, (name for name in self.values if wanted in self.sets_of(name)))
                raise SpecError.of(f"`{text}` is not declared", name.span, hint or slots_hint(wanted))
            raise self.unknown(
                name, [*self.declared, *self.keys, *(wanted.options if wanted else self._owners)]
            )
        readings = [f"an option of `{options}`" for options in owners]
        readings += ["the declared name"] if declared is not None else []
        hint = f"write {listed((f'{options}.{text}' for options in owners), 'or')}"
        hint += " for the option, or rename the declared name" if declared is not None else ""
        raise SpecError.of(f"`{text}` could be {' or '.join(readings)}", name.span, hint)

    def _declared(self, name: tree.Name, expected: Type | None) -> Node | None:
        if name.text in self.sets:
            return nodes.every_option(self.sets[name.text])
        if self.is_column(name.text):
            return self.column(name, BOOL if expected and expected.kind is Kind.BOOL else NUMBER)
        return self.values.get(name.text, LITERALS.get(name.text))

    def unknown(self, name: tree.Name, known: list[str]) -> Exception:
        text = name.text
        if text in self.broken:
            return AlreadyReported()
        if self.raw_columns:
            return SpecError.of(f"`{text}` cannot be used here", name.span, RAW_COLUMNS)
        if text in self.declaring:
            hint = "for the row before, use `previous` on a column, or carry a value in a `memory`"
            return SpecError.of(f"`{text}` is used in its own declaration", name.span, hint)
        if text in self.statements:
            below = self.statements[text]
            message = f"`{text}` is not known yet at this point: it is declared at {below.span}"
            hint = "a line can use only what stands above it"
            if isinstance(below, tree.Feature | tree.Decision):
                hint += f"; `previous({text})` is its value on the row before"
            return SpecError.of(message, name.span, hint)
        if text in self.functions:
            return SpecError.of(f"`{text}` is a function", name.span, f"call it: `{text}(…)`")
        suggestion = other_name(text) or did_you_mean(text, known)
        return SpecError.of(f"`{text}` is not declared", name.span, suggestion)
