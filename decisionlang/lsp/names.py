"""What the name at a place means, and which names could stand there."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pygments import token

from decisionlang.analysis.calls import BUILT_IN
from decisionlang.analysis.scope import LITERALS
from decisionlang.analysis.statements import scope_despite_errors
from decisionlang.errors import Source, Span, listed
from decisionlang.graph.distributions import DISTRIBUTIONS
from decisionlang.ops.operators import FUNCTIONS, REDUCTIONS
from decisionlang.ops.priors import PRIORS
from decisionlang.ops.types import OptionSet
from decisionlang.syntax import tree
from decisionlang.syntax.highlighting import DecisionLexer
from decisionlang.syntax.tree import STATEMENT_WORDS

_OTHER_WORDS = ("from", "when", "per", "except", "match", "if", "else", "and", "or", "not", "in", *LITERALS)
_TYPES = ("number", "integer", "bool", "label", "many", "grid")
_OTHER_PARAMETERS = dict.fromkeys(REDUCTIONS, "table, Set, …") | {
    "missing": "x",
    "previous": "x, first",
    "steps": "map, x, y, to = tile, through = [tiles]",
}
_QUALIFIER = re.compile(r"([^\W\d]\w*)\.\w*$")
_LONGEST_DECLARATION = 12


@dataclass(frozen=True)
class Meaning:
    name: str
    kind: str
    """A statement's word, or `option`, `function`, `parameter` or `keyword`."""
    summary: str
    span: Span | None = None
    statement: tree.Statement | None = None
    sets: tuple[OptionSet, ...] = ()

    def markdown(self) -> str:
        parts = [f"```dec\n{self.summary}\n```"]
        parts += [
            f"`{each}`: {'from the data' if each.from_data else listed(each.options)}" for each in self.sets
        ]
        parts += [f"```dec\n{_as_written(self.statement.span)}\n```"] if self.statement else []
        return "\n\n".join(parts)


def _as_written(span: Span) -> str:
    """With the comment beside it."""
    text = span.source.text
    whole = text[span.start : span.end] + text[span.end :].partition("\n")[0]
    lines = [line.removesuffix("\r") for line in whole.split("\n")]
    return "\n".join(lines[:_LONGEST_DECLARATION] + ["  …"] * (len(lines) > _LONGEST_DECLARATION))


class Names:
    def __init__(self, statements: Sequence[tree.Statement]) -> None:
        self._statements = statements
        self._scope = scope_despite_errors(statements)

    def at(self, source: Source, offset: int) -> list[Meaning]:
        """Several, where sets share an option's name."""
        start = source.text.rfind("\n", 0, offset) + 1
        line, column = source.text[start:].partition("\n")[0], offset - start
        for place, kind, word in DecisionLexer().get_tokens_unprocessed(line):
            if kind in token.Name and place <= column <= place + len(word):
                is_called = line[place + len(word) :].lstrip().startswith("(")
                known = self._qualified(line[:place]) or [
                    *self._parameters(source, offset),
                    *self._meanings(self._statements),
                ]
                found = [
                    each for each in known if each.name == word and (each.kind == "function") == is_called
                ]
                here = [each for each in found if each.span and _holds(each.span, source, offset)]
                return here or [each for each in found if each.kind == "parameter"] or found
        return []

    def offered(self, source: Source, offset: int) -> list[Meaning]:
        """A line can use only what stands above it, except in `previous`."""
        line = source.text[source.text.rfind("\n", 0, offset) + 1 : offset]
        kinds = [kind for _, kind, _ in DecisionLexer().get_tokens_unprocessed(line)]
        if token.Comment.Single in kinds or token.Error in kinds:
            return []
        if options := self._qualified(line):
            return options
        if re.search(r"\bprevious\(\s*\w*$", line):
            return [
                each
                for each in self._meanings(self._statements)
                if each.kind in ("feature", "decision", "then")
            ]
        words = [*_OTHER_WORDS, *_TYPES, *(STATEMENT_WORDS if re.fullmatch(r"\s*\w*", line) else ())]
        keywords = [Meaning(word, "keyword", word) for word in words]
        return [*self._parameters(source, offset), *self._meanings(self._above(source, offset)), *keywords]

    def _above(self, source: Source, offset: int) -> Sequence[tree.Statement]:
        for at, statement in enumerate(self._statements):
            if statement.span.source.name == source.name and statement.span.end >= offset:
                return self._statements[:at]
        return self._statements

    def _qualified(self, before: str) -> list[Meaning]:
        found = _QUALIFIER.search(before)
        sets = [each for each in self._statements if isinstance(each, tree.Set)]
        named = [each for each in sets if found and found[1] in (name.text for name in each.names)]
        return [option for each in named for option in self._options(each)]

    def _parameters(self, source: Source, offset: int) -> Iterator[Meaning]:
        for statement in self._statements:
            if isinstance(statement, tree.Function) and _holds(statement.span, source, offset):
                for name in statement.parameters:
                    yield Meaning(
                        name.text,
                        "parameter",
                        f"{name.text}  # a parameter of {statement.name.text}",
                        name.span,
                    )

    def _meanings(self, statements: Sequence[tree.Statement]) -> Iterator[Meaning]:
        for statement in statements:
            if isinstance(statement, tree.Function):
                name, parameters = statement.name, ", ".join(each.text for each in statement.parameters)
                yield Meaning(name.text, "function", f"let {name.text}({parameters})", name.span, statement)
            elif isinstance(statement, tree.Set):
                yield from self._options(statement)
            yield from (self._declared(name, statement) for name in self._introduced(statement))
        taken = {each.name.text for each in statements if isinstance(each, tree.Function)}
        built_in = (name for name in dict.fromkeys(BUILT_IN) if name not in taken)
        yield from (Meaning(name, "function", _signature(name)) for name in built_in)

    def _introduced(self, statement: tree.Statement) -> list[tree.Name]:
        """Keys and a `long` set need no declaration of their own."""
        if isinstance(statement, tree.Group | tree.Order | tree.Long):
            names = [statement.set_name] if isinstance(statement, tree.Long) else statement.names
            return [name for name in names if name.text not in self._scope.statements]
        return list(tree.declared_names(statement))

    def _declared(self, name: tree.Name, statement: tree.Statement) -> Meaning:
        word = re.split(r"\W", statement.span.text)[0]
        if (value := self._scope.values.get(name.text)) is None:
            return Meaning(name.text, word, f"{word} {name.text}", name.span, statement)
        sets = tuple(dict.fromkeys(filter(None, (value.type.options, *value.type.axes))))
        return Meaning(name.text, word, f"{word} {name.text}: {value.type}", name.span, statement, sets)

    def _options(self, statement: tree.Set) -> Iterator[Meaning]:
        owners = " | ".join(name.text for name in statement.names)
        for name in (member.name for member in statement.members):
            yield Meaning(name.text, "option", f"{name.text}: {owners}", name.span, statement)


def _holds(span: Span, source: Source, offset: int) -> bool:
    return span.source.name == source.name and span.start <= offset <= span.end


def _signature(name: str) -> str:
    tables: dict[str, Mapping[str, Any]] = {
        "a function": FUNCTIONS,
        "a distribution": DISTRIBUTIONS,
        "a prior": PRIORS,
    }
    forms = [
        f"{name}({', '.join(table[name].parameters)})  # {what}"
        for what, table in tables.items()
        if name in table
    ]
    return "\n".join(forms) or f"{name}({_OTHER_PARAMETERS.get(name, '…')})"
