"""What the commands that fit have in common: their options, and a Ctrl-C that keeps the work done."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click

from decisionlang.cli import options
from decisionlang.cli.status import on_first_sigterm, saving_work
from decisionlang.cli.terminal import progress_bar

Progress = Callable[[str, int, int], None]

scheduler = click.option(
    "--scheduler", "executor", metavar="ADDRESS", help="Run the fits on this Dask cluster."
)


def method(command: Callable[..., Any]) -> Callable[..., Any]:
    command = options.count("--starts", "How many starting points to try.")(command)
    command = options.count("--draws", "How many draws each chain keeps.")(command)
    command = options.count("--chains", "How many chains NUTS runs.")(command)
    return click.option(
        "--method",
        type=click.Choice(["nuts", "map", "mle"], case_sensitive=False),
        default="nuts",
        help="Sample the posterior (the default), find its mode, or maximise the likelihood.",
    )(command)


@contextmanager
def keeping_work() -> Iterator[Callable[[], AbstractContextManager[Progress]]]:
    """Yields a progress bar to open. Once that is full, one Ctrl-C stops neither checks nor saving."""
    is_done = False

    @contextmanager
    def watched() -> Iterator[Progress]:
        with progress_bar() as move:

            def progress(label: str, done: int, total: int) -> None:
                nonlocal is_done
                is_done = done >= total
                if move:
                    move(label, done, total)

            yield progress

    def interrupt(*_: object) -> None:
        is_first = not saving_work.is_set()
        saving_work.set()
        if not (is_done and is_first):
            raise KeyboardInterrupt

    handlers = {signal.SIGINT: interrupt, signal.SIGTERM: on_first_sigterm(interrupt)}
    is_main = threading.current_thread() is threading.main_thread()
    saving_work.clear()
    with ExitStack() as undo:
        for number, handler in handlers.items():
            if is_main and callable(signal.getsignal(number)):
                undo.callback(signal.signal, number, signal.signal(number, handler))
        yield watched


def destination(path: str, incomplete: bool) -> str:
    """An incomplete result never replaces an earlier one, which may be whole."""
    file = Path(path)
    is_taken = incomplete and os.path.isfile(file.expanduser())
    return str(file.with_name(f"incomplete-{file.name}")) if is_taken else path
