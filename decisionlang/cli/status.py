"""Exit statuses. Users' scripts rely on them."""

import threading
from enum import IntEnum

saving_work = threading.Event()
"""A command has seen Ctrl-C and is saving what it has, so only a second one should end the process."""


class Status(IntEnum):
    DONE = 0
    FAULT = 1
    USAGE = 2
    NOT_CONVERGED = 3
    # What a shell reports for SIGINT and SIGPIPE.
    INTERRUPTED = 130
    PIPE_CLOSED = 141

    @classmethod
    def of(cls, converged: bool, *, failed: bool, interrupted: bool) -> "Status":
        if interrupted:
            return cls.INTERRUPTED
        return cls.FAULT if failed else cls.DONE if converged else cls.NOT_CONVERGED
