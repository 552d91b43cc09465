"""One Markov chain, advanced in short calls of the compiled kernel."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from decisionlang.inference.density import Point
from decisionlang.inference.kernel import SEVEN_STEPS, STATS, Tuning, capacity
from decisionlang.inference.metric import Metric

_CALL_SECONDS = 0.2


class Draws(NamedTuple):
    positions: np.ndarray
    gradients: np.ndarray  # Empty for kept draws.
    stats: dict[str, np.ndarray]


class Chain:
    """How a run is cut into calls follows the clock, but changes no draw."""

    def __init__(
        self,
        kernel: Callable[..., Any],
        arrays: Any,
        point: Point,
        metric: Metric,
        seed: np.random.SeedSequence,
        check: Callable[[], None],
    ) -> None:
        self.point, self.metric, self.step = point, metric, SEVEN_STEPS
        self.transitions = 0
        self.abandoned: list[float] = []
        """For each run that was given up at a divergence, the log density of that draw."""
        self.kept: Draws | None = None
        """The draws of the present run at a fixed step size, so far."""
        self._kernel, self._arrays, self._seed, self._check = kernel, arrays, seed, check
        self._size = len(point.position)
        self._tuning = Tuning.starting(self.step)
        self._pace = 2

    def warm(self, count: int, target: float = 0.0) -> Draws:
        """Draw while steering the step size towards an acceptance rate of `target`, if one is given."""
        self.kept = None
        self._pace = min(self._pace, 32)  # A new metric or target can make draws far dearer.
        table = np.concatenate([self._advance(table) for table in self._tables(count, target)])
        if target:
            self.step = min(SEVEN_STEPS, float(np.exp(np.clip(self._tuning.log_average, -100, 0))))
        positions, gradients, stats = self._split(table)
        return Draws(positions, gradients, dict(zip(STATS, stats, strict=True)))

    def keep(self, count: int) -> Draws:
        kept = self._keep(count, despite_divergence=True)
        assert kept is not None
        return kept

    def keep_unless_divergent(self, count: int) -> Draws | None:
        """Draw at a fixed step size, but give up at the first divergence."""
        return self._keep(count, despite_divergence=False)

    def _keep(self, count: int, despite_divergence: bool) -> Draws | None:
        positions, stats = np.empty((count, self._size)), np.empty((len(STATS), count))
        done = 0
        for table in self._tables(count, 0.0):
            diverged = np.flatnonzero(self._split(table)[2][STATS.index("diverging")])
            if len(diverged) and not despite_divergence:
                self._advance(table[: diverged[0] + 1])
                self.kept = None
                self.abandoned.append(float(self.point.value))
                return None
            rows = slice(done, done + len(table))
            positions[rows], _, stats[:, rows] = self._split(table)
            done += len(table)
            named = dict(zip(STATS, stats[:, :done], strict=True))
            self.kept = Draws(positions[:done], np.empty((0, self._size)), named)
            self._advance(table)  # Last, so that no draw is counted before it is kept.
        return self.kept

    def _split(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return table[:, : self._size], table[:, self._size : 2 * self._size], table[:, 2 * self._size :].T

    def _advance(self, table: np.ndarray) -> np.ndarray:
        positions, gradients, stats = self._split(table)
        self.point = Point(positions[-1], stats[STATS.index("lp"), -1], gradients[-1])
        self.transitions += len(table)
        return table

    def _tables(self, count: int, target: float) -> Iterator[np.ndarray]:
        # Each run has streams of its own, so abandoning one part-way leaves no trace on the next.
        momentum_rng, seed_rng = map(np.random.default_rng, self._seed.spawn(2))
        self._tuning = Tuning.starting(self.step, target)
        while count:
            self._check()
            rows = min(self._pace, count)
            momenta = np.zeros((capacity(self._size), self._size))
            seeds = np.zeros(len(momenta), np.uint64)
            momentum_rng.standard_normal(out=momenta[:rows])
            seeds[:rows] = seed_rng.bit_generator.random_raw(rows)
            yield self._call(momenta, seeds.view(np.uint32).reshape(-1, 2), rows)
            count -= rows

    def _call(self, momenta: np.ndarray, seeds: np.ndarray, rows: int) -> np.ndarray:
        point = self.point._replace(value=np.float64(self.point.value))
        began = time.perf_counter()
        tuning, table, *_ = self._kernel(
            point, self._tuning, self.metric, momenta, seeds, np.int64(rows), self._arrays
        )
        self._tuning = Tuning(*np.asarray(tuning))
        affordable = rows * _CALL_SECONDS / max(time.perf_counter() - began, 1e-6)
        self._pace = int(np.clip(affordable, 1, min(16 * self._pace, len(momenta))))
        return np.asarray(table)[:rows]
