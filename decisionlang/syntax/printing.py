"""Fits nested groups of text to a width: a group goes on one line if it can, or else breaks at its gaps."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field
from typing import Literal

from decisionlang.syntax.words import Remarks

WIDTH = 110
INDENT = 2


@dataclass(frozen=True)
class Gap:
    """A place between two parts of a group. A comment there always ends the line."""

    flat: str
    remarks: Remarks
    breaks: Literal["never", "with its group", "when full", "always"] = "never"
    indent: Literal["inside", "closing", "continuing"] = "inside"
    ending: str = ""
    """What ends the line where the gap breaks."""

    @property
    def width(self) -> float:
        return math.inf if self.remarks.comments or self.breaks == "always" else len(self.flat)


@dataclass
class Group:
    parts: list[Group | Gap | str]
    width: float = field(init=False)

    def __post_init__(self) -> None:
        self.width = sum(map(_width, self.parts))


def _width(part: Group | Gap | str) -> float:
    return len(part) if isinstance(part, str) else part.width


def _lead(part: Group | Gap | str, tail: float) -> float:
    """The width up to the first place where a line could end. `tail` is that of what follows the part."""
    if isinstance(part, Group):
        for inner in reversed(part.parts):
            tail = _lead(inner, tail)
        return tail
    if isinstance(part, Gap) and (part.breaks != "never" or part.remarks.comments):
        return len(part.ending)
    return _width(part) + tail


@dataclass
class _Line:
    indent: int
    code: str = ""
    comment: str = ""

    @property
    def end(self) -> int:
        return self.indent + len(self.code)


class Page:
    def __init__(self) -> None:
        self._lines = [_Line(0)]

    def break_line(self, remarks: Remarks, indent: int, comments_at: int) -> None:
        self._lines[-1].comment = remarks.beside
        self._lines += [_Line(comments_at if line else 0, line) for line in remarks.above]
        self._lines.append(_Line(indent))

    def write(self, group: Group, tail: float = 0) -> None:
        """`tail` is the width that must fit after the group, on its last line."""
        first = self._lines[-1]
        is_broken = first.end + group.width + tail > WIDTH
        inside = first.indent + INDENT
        indents = {
            "inside": inside,
            "closing": first.indent,
            "continuing": inside if first.code else first.indent,
        }
        tails = list(
            itertools.accumulate(group.parts[:0:-1], lambda after, part: _lead(part, after), initial=tail)
        )
        for at, part in enumerate(group.parts):
            line = self._lines[-1]
            if isinstance(part, str):
                line.code += part
            elif isinstance(part, Group):
                self.write(part, tails[-1 - at] if is_broken else 0)
            elif (
                part.width == math.inf
                or (is_broken and part.breaks == "with its group")
                or (
                    part.breaks == "when full"
                    and line.end + part.width + _width(group.parts[at + 1]) + tails[-2 - at] > WIDTH
                )
            ):
                line.code += part.ending
                indent = indents[part.indent]
                remarks = Remarks(part.remarks.beside, tuple(filter(None, part.remarks.above)))
                self.break_line(remarks, indent, inside if part.indent == "closing" else indent)
            else:
                line.code += part.flat

    def __str__(self) -> str:
        """Comments beside adjacent lines are aligned, and blank lines come singly."""
        lines: list[str] = []
        for has_comments, adjacent in itertools.groupby(self._lines, lambda line: bool(line.comment)):
            run = list(adjacent)
            column = max(line.end for line in run) + 2 if has_comments else 0
            for line in run:
                if line.code or (lines and lines[-1]):
                    lines.append((" " * line.indent + line.code).ljust(column) + line.comment)
        return "\n".join(lines)
