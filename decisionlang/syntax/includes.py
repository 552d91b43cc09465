"""A spec's statements, with those of its includes in place."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import replace

from decisionlang import limits
from decisionlang.errors import Source, SpecError
from decisionlang.syntax import tree
from decisionlang.syntax.parser import parse_spec


def gather(source: Source, read: Callable[[str], str]) -> tuple[list[tree.Statement], dict[str, str]]:
    """Returns the statements, and the text of every file by its path, the spec first."""
    sources = {source.name: source.text}
    sizes = [len(source.text)]

    def expand(chain: list[Source]) -> Iterator[tree.Statement]:
        for statement in parse_spec(chain[-1]):
            if isinstance(statement, tree.Include):
                yield from expand([*chain, open_included(statement, chain)])
            else:
                yield statement

    def open_included(statement: tree.Include, chain: list[Source]) -> Source:
        path = os.path.normpath(os.path.join(os.path.dirname(chain[-1].name), statement.path.text))
        if len(sizes) > limits.INCLUDES:
            raise SpecError.of(f"a spec may have at most {limits.INCLUDES} includes", statement.span)
        try:
            sources[path] = read(path)
        except SpecError as fault:
            raise SpecError(replace(fault.diagnostics[0], span=statement.span)) from None
        if os.path.realpath(path) in [os.path.realpath(each.name) for each in chain]:
            raise SpecError.of(f"{path} would include itself", statement.span)
        sizes.append(len(sources[path]))
        if sum(sizes) > limits.SPEC_CHARACTERS:
            message = f"with this file, the spec is past the limit of {limits.SPEC_CHARACTERS:,} characters"
            raise SpecError.of(message, statement.span)
        return Source(path, sources[path])

    return list(expand([source])), sources
