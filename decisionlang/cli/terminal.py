"""Results go to standard output; progress, notes, warnings and errors to standard error."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from decisionlang.results.figures import printable
from decisionlang.results.strict_json import strict

log = logging.getLogger("decisionlang")

# Rich cuts cells to fit its width. A terminal wraps a long line instead, and loses nothing.
_UNLIMITED_WIDTH = 1_000_000


def tell(text: str) -> None:
    sys.stderr.write(f"{text}\n")
    sys.stderr.flush()


class _TellOnce(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._told: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self._told:
            self._told.add(text)
            tell(text)


@contextmanager
def messages_on_stderr() -> Iterator[None]:
    handler, level, propagate = _TellOnce(), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    """A function that moves a bar, or None where no person is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True, soft_wrap=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("preparing", total=None)

        def move(label: str, done: int, total: int) -> None:
            bar.update(task, description=printable(label), completed=done, total=total)

        yield move


def print_json(value: Any, *, one_line: bool = False) -> None:
    print(json.dumps(strict(value), indent=None if one_line else 2, default=str), flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool] = ()) -> None:
    """Columns flagged in `numeric` line up on the right. A table without rows is left out."""
    if not rows:
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for position, title in enumerate(header):
        right = position < len(numeric) and numeric[position]
        table.add_column(Text(printable(title)), justify="right" if right else "left", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=_UNLIMITED_WIDTH, height=1)
    with console.capture() as captured:
        console.print(table)
    print("", *(line.rstrip() for line in captured.get().splitlines()), sep="\n")
