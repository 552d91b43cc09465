"""The far end of an executor, where a worker and its item arrive as bytes."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from typing import IO, Any

_RELAY = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def pack(worker: Any) -> tuple[int, bytes]:
    return os.getpid(), pickle.dumps(worker)


def perform(packed: tuple[int, bytes], item: bytes) -> bytes:
    """The pickled result, or exception."""
    sender, worker = packed
    # JAX and Polars deadlock in a forked process, and forking is what Python's own pool does on Linux.
    if os.getpid() != sender and multiprocessing.get_start_method(allow_none=True) == "fork":
        requests, answers = _fresh_process(os.getpid())
        _send((worker, item), requests)
        return pickle.load(answers)
    return _perform(worker, item)


def _perform(worker: bytes, item: bytes) -> bytes:
    try:
        return pickle.dumps(_revived(worker)(pickle.loads(item), lambda: None))
    except Exception as error:
        return pickle.dumps(error)


@functools.lru_cache(maxsize=1)
def _revived(worker: bytes) -> Any:
    """One worker takes all of a run's items here, and so keeps what it has compiled."""
    return pickle.loads(worker)


@functools.cache
def _fresh_process(_owner: int) -> tuple[Any, Any]:
    command = [sys.executable, "-c", _RELAY, *sys.path]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    return process.stdin, process.stdout


def _send(value: Any, pipe: IO[bytes]) -> None:
    pickle.dump(value, pipe)
    pipe.flush()


def serve() -> None:
    """Answers requests until the process that started this one ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    requests, answers, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    with contextlib.suppress(EOFError):
        while True:
            _send(_perform(*pickle.load(requests)), answers)
    os._exit(0)
