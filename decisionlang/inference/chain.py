"""One Markov chain, advanced in short calls of the compiled kernel."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from decisionlang.engine.compiling import Executable
from decisionlang.inference.density import Point
from decisionlang.inference.kernel import STATS, Tuning, capacity
from decisionlang.inference.metric import Metric

_CALL_SECONDS = 0.2


class Draws(NamedTuple):
    positions: np.ndarray
    gradients: np.ndarray
    stats: dict[str, np.ndarray]


class Chain:
    """How a run is cut into calls follows the clock, but changes no draw."""

    def __init__(
        self,
        kernel: Executable,
        arrays: Any,
        point: Point,
        metric: Metric,
        seed: np.random.SeedSequence,
        advanced: Callable[[int], None],
    ) -> None:
        self.point, self.metric, self.step = point, metric, 1.0
        self._kernel, self._arrays, self._advanced = kernel, arrays, advanced
        self._momenta, self._seeds = map(np.random.default_rng, seed.spawn(2))
        self._pace = 2

    def tune(self, count: int, target: float) -> Draws:
        """Draw while steering the step size towards an acceptance rate of `target`."""
        self._pace = min(self._pace, 32)  # A new metric or target can make draws far dearer.
        draws, tuning = self._run(count, Tuning.starting(self.step, target), gradients=True)
        self.step = float(np.exp(np.clip(tuning.log_average, -100, 100)))
        return draws

    def draw(self, count: int, *, gradients: bool = False) -> Draws:
        return self._run(count, Tuning.starting(self.step), gradients)[0]

    def _run(self, count: int, tuning: Tuning, gradients: bool) -> tuple[Draws, Tuning]:
        size = len(self.point.position)
        positions, slopes = np.empty((count, size)), np.empty((count if gradients else 0, size))
        stats = np.empty((len(STATS), count))
        done = 0
        while done < count:
            tuning, table = self._call(min(self._pace, count - done), tuning)
            rows = slice(done, done + len(table))
            positions[rows], stats[:, rows] = table[:, :size], table[:, 2 * size :].T
            if gradients:
                slopes[rows] = table[:, size : 2 * size]
            done += len(table)
            self._advanced(len(table))
        return Draws(positions, slopes, dict(zip(STATS, stats, strict=True))), tuning

    def _call(self, count: int, tuning: Tuning) -> tuple[Tuning, np.ndarray]:
        size = len(self.point.position)
        momenta, seeds = np.zeros((capacity(size), size)), np.zeros(capacity(size), np.uint64)
        self._momenta.standard_normal(out=momenta[:count])
        seeds[:count] = self._seeds.bit_generator.random_raw(count)
        point = self.point._replace(value=np.float64(self.point.value))
        began = time.perf_counter()
        tuned, table = self._kernel(
            point,
            tuning,
            self.metric,
            momenta,
            seeds.view(np.uint32).reshape(-1, 2),
            np.int64(count),
            self._arrays,
        )
        table = np.asarray(table)[:count]
        affordable = count * _CALL_SECONDS / max(time.perf_counter() - began, 1e-6)
        self._pace = int(np.clip(affordable, 1, min(16 * self._pace, len(momenta))))
        self.point = Point(table[-1, :size], table[-1, 2 * size], table[-1, size : 2 * size])
        return Tuning(*map(np.asarray, tuned)), table
