"""One record for every message to the user, and the exceptions that carry them."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

_WIDEST_EXCERPT = 160


@dataclass(frozen=True)
class Source:
    name: str
    text: str = field(repr=False)


@dataclass(frozen=True)
class Span:
    """Characters `start` to `end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return " ".join(self.source.text[self.start : self.end].split())

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def within(self, other: Span) -> bool:
        return self.source == other.source and other.start <= self.start < other.end

    def excerpt(self) -> str:
        line = self.source.text[self.start - self.column + 1 :].partition("\n")[0]
        skipped = max(0, self.column - _WIDEST_EXCERPT * 3 // 4)
        line, offset = line[skipped : skipped + _WIDEST_EXCERPT].rstrip(), self.column - 1 - skipped
        line = "".join(letter if letter.isprintable() else " " for letter in line)
        carets = "^" * max(1, min(self.end - self.start, len(line) - offset))
        number = str(self.line)
        gutter = " " * len(number)
        return f"{gutter}--> {self}\n{number} | {line}\n{gutter} | {' ' * offset}{carets}"


@dataclass(frozen=True)
class Diagnostic:
    message: str
    span: Span | None = None
    hint: str | None = None
    severity: Literal["error", "warning", "note"] = "error"

    def __str__(self) -> str:
        parts = [f"{self.severity}: {self.message}"]
        if self.span:
            parts.append(self.span.excerpt())
        if self.hint:
            parts.append(f"hint: {self.hint}")
        return "\n".join(parts)


class DecisionError(Exception):
    """A fault that the user can mend. Its text is ready to print."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    @classmethod
    def of(cls, message: str, span: Span | None = None, hint: str | None = None) -> DecisionError:
        return cls(Diagnostic(message, span, hint))

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class SpecError(DecisionError):
    """A fault in a spec."""


class DataError(DecisionError):
    """A fault in the data, the weights or a saved fit."""


class UsageError(DecisionError, ValueError):
    """A call or a command line that asks for something that makes no sense."""


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word.casefold(), folded, n=1)
    return f"did you mean `{folded[close[0]]}`?" if close else None


def listed(items: Iterable[object], last: str = "and", most: int = 12) -> str:
    """`a`, `b` and `c`."""
    words = [f"`{item}`" for item in items]
    if len(words) > most:
        words[most:] = [f"{len(words) - most} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
