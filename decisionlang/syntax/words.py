"""A spec as the formatter sees it: its words in order, each with the comments before it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from decisionlang.errors import Source, Span
from decisionlang.syntax.lalr import parser
from decisionlang.syntax.parser import parse_spec

_VALUES = ("NAME", "NUMBER", "INTEGER", "CODE", "STRING")
_LINE_END = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class Remarks:
    """What stands between two words."""

    beside: str = ""
    """The comment that ends the first word's line."""
    above: tuple[str, ...] = ()
    """The lines before the second word's: each a comment, or empty."""

    @classmethod
    def of(cls, text: str) -> Remarks:
        beside, *above = (line.strip() for line in _LINE_END.split(text))
        return cls(beside, tuple(above[:-1]))

    @property
    def comments(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.beside, *self.above)))

    def __add__(self, later: Remarks) -> Remarks:
        return Remarks(self.beside, self.above + later.comments) if self.comments else later


@dataclass(frozen=True)
class Word:
    text: str
    role: str
    """The text again for a keyword or a sign; empty for a name, a number or a string."""
    before: Remarks
    span: Span


def read_words(source: Source) -> list[Word]:
    """Ends in an empty word, which holds the last comments. Raises `SpecError`."""
    parse_spec(source)
    places = []
    for token in parser().parse_interactive(source.text, "spec").exhaust_lexer():
        start, end = token.start_pos or 0, token.end_pos or 0
        # The grammar reads `match` together with the space and comments after it, and any `{` after those.
        if token.type.startswith("_MATCH"):
            places.append((start, start + len("match"), False))
            places += [(end - 1, end, False)] if token.endswith("{") else []
        else:
            places.append((start, end, token.type in _VALUES))
    words: list[Word] = []
    last = 0
    for start, end, is_value in places:
        text = source.text[start:end]
        between = ("" if words else "\n") + source.text[last:start]
        words.append(Word(text, "" if is_value else text, Remarks.of(between), Span(source, start, end)))
        last = end
    ending = Remarks.of(("" if words else "\n") + source.text[last:] + "\n")
    return [*words, Word("", "end", ending, Span(source, last, last))]
