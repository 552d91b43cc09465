"""The entry point: which failure gives which exit status, and how the process ends."""

from __future__ import annotations

import gc
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from io import TextIOWrapper
from typing import NoReturn

from decisionlang.cli.status import Status, on_first_sigterm, saving_work, terminated

COMPLETION_VARIABLE = "_DECISIONLANG_COMPLETE"

_SECONDS_TO_UNWIND = 0.5
_CLEAR_LINE_AND_SHOW_CURSOR = b"\r\x1b[2K\x1b[?25h"


def run() -> NoReturn:
    # Importing and tracing make many objects and no garbage, so looking for it often only costs time.
    gc.set_threshold(100_000)
    _prepare_streams()
    try:
        _watch_for_interrupts()
        status = main(sys.argv[1:])
    except KeyboardInterrupt:
        status = Status.INTERRUPTED
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Every file is closed by now. Unloading JAX is slow, and would wait for chains that Ctrl-C abandoned.
    os._exit(Status.TERMINATED if status == Status.INTERRUPTED and terminated.is_set() else status)


def main(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    import click

    from decisionlang.cli.commands import cli
    from decisionlang.cli.terminal import messages_on_stderr, tell
    from decisionlang.errors import DecisionError, UsageError

    if instruction := os.environ.get(COMPLETION_VARIABLE):
        from decisionlang.cli.commands.completion import answer_shell

        return answer_shell(instruction)
    try:
        with messages_on_stderr(), cli.make_context("decisionlang", list(arguments)) as context:
            status = cli.invoke(context) or Status.DONE
        sys.stdout.flush()
        return status
    except click.exceptions.Exit as early:
        return early.exit_code
    except click.ClickException as error:
        error.show()
        return Status.USAGE
    except DecisionError as error:
        tell(str(error))
        return Status.USAGE if isinstance(error, UsageError) else Status.FAULT
    except BrokenPipeError:
        return Status.PIPE_CLOSED
    except OSError as error:
        tell(f"error: {error}")
        return Status.FAULT
    except MemoryError:
        tell("error: out of memory\nhint: use fewer rows (`--where`) or fewer draws (`--draws`)")
        return Status.FAULT


def _prepare_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if isinstance(sys.stdin, TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")


def _watch_for_interrupts() -> None:
    """Python sees Ctrl-C only between its own instructions, and one compilation can take many seconds."""
    ends = socket.socketpair()
    ends[1].setblocking(False)
    signal.set_wakeup_fd(ends[1].fileno())
    signal.signal(signal.SIGTERM, on_first_sigterm(signal.default_int_handler))
    threading.Thread(target=_end_after_interrupt, args=(ends,), daemon=True).start()


def _end_after_interrupt(ends: tuple[socket.socket, socket.socket]) -> None:
    """A command that is saving its work is spared the first time."""
    seen = b""
    while seen.count(signal.SIGINT) + (signal.SIGTERM in seen) < 1 + saving_work.is_set():
        seen += ends[0].recv(16)
        time.sleep(_SECONDS_TO_UNWIND)
    if os.isatty(2):
        os.write(2, _CLEAR_LINE_AND_SHOW_CURSOR)
    os._exit(Status.TERMINATED if signal.SIGTERM in seen else Status.INTERRUPTED)
