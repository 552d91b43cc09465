"""Working on several columns at once. NumPy and Polars let other threads run meanwhile."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import polars as pl

T = TypeVar("T")
R = TypeVar("R")

_ROWS_WORTH_THREADS = 100_000


def each(work: Callable[[T], R], items: Iterable[T], rows: int) -> list[R]:
    if rows < _ROWS_WORTH_THREADS:
        return list(map(work, items))
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(work, items))
