"""Exit statuses. Users' scripts rely on them."""

from enum import IntEnum


class Status(IntEnum):
    DONE = 0
    FAULT = 1
    USAGE = 2
    NOT_CONVERGED = 3
    # What a shell reports for SIGINT and SIGPIPE.
    INTERRUPTED = 130
    PIPE_CLOSED = 141
