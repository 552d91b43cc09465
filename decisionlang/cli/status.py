"""Exit statuses. Users' scripts rely on them."""

import threading
from collections.abc import Callable
from enum import IntEnum

saving_work = threading.Event()
"""A command has seen Ctrl-C and is saving what it has, so only a second one should end the process."""

terminated = threading.Event()
"""SIGTERM has come. It acts as Ctrl-C does."""


def on_first_sigterm(handler: Callable[..., None]) -> Callable[..., None]:
    """`timeout` and job schedulers send it more than once, and use SIGKILL when they mean it."""

    def handle(*arguments: object) -> None:
        if not terminated.is_set():
            terminated.set()
            handler(*arguments)

    return handle


class Status(IntEnum):
    DONE = 0
    FAULT = 1
    USAGE = 2
    NOT_CONVERGED = 3
    # What a shell reports for SIGINT, SIGPIPE and SIGTERM.
    INTERRUPTED = 130
    PIPE_CLOSED = 141
    TERMINATED = 143

    @classmethod
    def of(cls, converged: bool, *, failed: bool, interrupted: bool) -> "Status":
        if interrupted:
            return cls.INTERRUPTED
        return cls.FAULT if failed else cls.DONE if converged else cls.NOT_CONVERGED
