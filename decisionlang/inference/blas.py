"""Keeping BLAS on one thread.

Starts, chains and groups already fill the cores. BLAS's own threads spin while they wait for one, which can
make a small fit ten times slower, and their number would show in the rounding.
"""

import functools
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_users: Counter[str] = Counter()
_usual: dict[str, int] = {}


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For the libraries loaded by now. The last thread to leave restores them."""
    libraries = _libraries("scipy.optimize._lbfgsb" in sys.modules)
    with _lock:
        for library in libraries:
            if not _users[library.filepath]:
                _usual[library.filepath] = library.num_threads
                _limit(library, 1)
            _users[library.filepath] += 1
    try:
        yield
    finally:
        with _lock:
            for library in libraries:
                _users[library.filepath] -= 1
                if not _users[library.filepath]:
                    _limit(library, _usual[library.filepath])


def _limit(library: Any, threads: int) -> None:
    # For OpenBLAS, threadpoolctl heeds only the thread that called it first, unless that one lets go.
    let_go = getattr(library, "clear_controlling_thread", lambda force: None)
    let_go(force=True)
    library.set_num_threads(threads)
    let_go(force=True)


@functools.cache
def _libraries(_with_scipy: bool) -> list[Any]:
    """Finding them is slow, and SciPy brings one of its own."""
    return ThreadpoolController().select(user_api="blas").lib_controllers
