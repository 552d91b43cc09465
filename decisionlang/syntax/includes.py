"""A spec's statements, with those of its includes in place."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

from decisionlang import limits
from decisionlang.errors import Source, SpecError
from decisionlang.syntax import tree
from decisionlang.syntax.parser import parse_spec


def gather(source: Source, read: Callable[[str], str]) -> tuple[list[tree.Statement], dict[str, str]]:
    """Returns the statements, and the text of every file by its path, the spec first."""
    sources = {source.name: source.text}
    seen = {os.path.realpath(source.name)}

    def expand(current: Source) -> Iterator[tree.Statement]:
        for statement in parse_spec(current):
            if isinstance(statement, tree.Include):
                yield from expand(open_included(statement, os.path.dirname(current.name)))
            else:
                yield statement

    def open_included(statement: tree.Include, folder: str) -> Source:
        path = os.path.normpath(os.path.join(folder, statement.path.text))
        if len(sources) > limits.INCLUDES:
            raise SpecError.of(f"a spec may include at most {limits.INCLUDES} files", statement.span)
        try:
            sources[path] = read(path)
        except SpecError as fault:
            raise SpecError.of(fault.diagnostics[0].message, statement.span) from None
        if os.path.realpath(path) in seen:
            raise SpecError.of(f"{path} is already part of this spec", statement.span, "include a file once")
        seen.add(os.path.realpath(path))
        return Source(path, sources[path])

    return list(expand(source)), sources
