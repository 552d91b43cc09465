"""Chains that take their steps together, so that an accelerator runs one wide program for all of them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from decisionlang.engine.compiling import Executable


class Lockstep:
    """Each chain calls the kernel from its own thread, as if alone, and waits until all have called."""

    def __init__(self, batched: Callable[[], Executable], chains: int) -> None:
        self._batched, self._running = batched, chains
        self._calls: dict[int, Any] = {}
        self._answers: list[Any] = [None] * chains
        self._turn = threading.Condition()

    @contextmanager
    def joined(self, chain: int) -> Iterator[Callable[..., Any]]:
        """The kernel as one chain sees it. Once it leaves, the others no longer wait for it."""

        def call(*arguments: Any) -> Any:
            with self._turn:
                self._calls[chain] = arguments
                self._turn.wait_for(lambda: chain not in self._calls or len(self._calls) >= self._running)
                if chain in self._calls:
                    self._step()
                return self._answers[chain]

        try:
            yield call
        finally:
            with self._turn:
                self._running -= 1
                self._turn.notify_all()

    def _step(self) -> None:
        *example, _, arrays = next(iter(self._calls.values()))
        idle = (*example, np.int64(0), arrays)
        calls = [self._calls.get(chain, idle)[:-1] for chain in range(len(self._answers))]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *calls)
        tunings, tables = map(np.asarray, self._batched()(*stacked, arrays))
        self._answers = list(zip(tunings, tables, strict=True))
        self._calls.clear()
        self._turn.notify_all()
