"""Worker threads that stop when their caller does."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.1


class Crew:
    """Leaving the `with` block, as Ctrl-C does, waits for nobody: each task ends at its next `check`."""

    def __init__(self, size: int) -> None:
        self._pool = ThreadPoolExecutor(size, thread_name_prefix="decisionlang")
        self._dismissed = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._dismissed.set()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def start(self, task: Callable[..., T], *args: Any) -> Future[T]:
        return self._pool.submit(task, *args)

    def check(self) -> None:
        if self._dismissed.is_set():
            raise CancelledError

    def gather(self, tasks: Sequence[Future[T]], report: Callable[[], None] = lambda: None) -> list[T]:
        """Wait for the results in order, calling `report` now and then and once at the end."""
        while True:
            done, pending = wait(tasks, _POLL_SECONDS, FIRST_EXCEPTION)
            for task in done:
                task.result()
            report()
            if not pending:
                return [task.result() for task in tasks]
