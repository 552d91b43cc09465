"""What the sampler and the optimisers work on."""

import copy
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from decisionlang.engine.compiling import Executable, Program, on_device

_tracing = threading.Lock()


class NoFiniteStart(Exception):
    """The log density or its gradient is not finite at any start."""


@dataclass(frozen=True)
class Density:
    """A log density `fn(position, arrays)` in pure JAX, on unconstrained float64 positions.

    It needs only first derivatives, and may be NaN or -inf far away. The data goes in `arrays`, never in
    a closure, so that one executable serves every data set of the same shape.
    """

    fn: Callable[[jax.Array, Any], jax.Array]
    arrays: Any
    dimension: int
    fuse_matmul: bool = False
    dense: int | None = None
    """Given where only the first so many coordinates are correlated."""
    traces: dict[Any, Any] | None = None
    """Shared by densities whose `fn` computes the same, so that only the first of each shape is traced."""

    @cached_property
    def objective(self) -> "Objective":
        """Traced, and copied to the device, once for every use of this density."""
        return Objective(self)

    def in_units(self, origin: np.ndarray, unit: np.ndarray) -> "Density":
        """For evaluating only: the position that it calls `z` is `origin + unit * z` here."""
        other = copy.copy(self)
        vars(other)["objective"] = InUnits(self.objective, origin, unit)
        return other


class Point(NamedTuple):
    position: np.ndarray
    value: float
    gradient: np.ndarray

    @property
    def finite(self) -> bool:
        return self.value > -np.inf


class Objective:
    """A density's value and gradient, from NumPy to NumPy. Where either is not finite, the value is -inf."""

    def __init__(self, density: Density) -> None:
        self.dimension, self.fuse_matmul, self.dense = density.dimension, density.fuse_matmul, density.dense
        self.arrays = on_device(density.arrays)
        leaves, tree = jax.tree.flatten(self.arrays)
        self.bytes = sum(leaf.nbytes for leaf in leaves)
        shapes = tree, *((leaf.shape, leaf.dtype) for leaf in leaves)
        traces = {} if density.traces is None else density.traces
        with _tracing:
            if shapes not in traces:
                traces[shapes] = self._traced(density.fn)
        self.value_and_grad, self.program = traces[shapes]
        self._executable: Executable | None = None

    def _traced(self, fn: Callable[[jax.Array, Any], jax.Array]) -> tuple[Callable[..., Any], Program]:
        # Jitted, so that the sampler's program reuses this trace.
        both = jax.jit(jax.value_and_grad(lambda x, arrays: fn(x, arrays)))
        return both, Program(both, np.zeros(self.dimension), self.arrays, fuse_matmul=self.fuse_matmul)

    def __call__(self, position: np.ndarray) -> Point:
        if self._executable is None:
            self._executable = self.program.compile()
        position = np.array(position, dtype=np.float64)
        value, gradient = map(np.asarray, self._executable(position, self.arrays))
        finite = np.isfinite(value) and np.isfinite(gradient).all()
        return Point(position, float(value) if finite else -np.inf, gradient)

    def curvature(self, position: np.ndarray) -> np.ndarray | None:
        """Minus the Hessian, where there is a formula for it."""
        return None

    def checked(self, check: Callable[[], None]) -> Callable[[np.ndarray], Point]:
        """The same function, with a chance to be interrupted before each evaluation."""

        def evaluate(position: np.ndarray) -> Point:
            check()
            return self(position)

        return evaluate

    def usable(self, starts: np.ndarray) -> list[Point]:
        points = [point for point in map(self, np.atleast_2d(starts)) if point.finite]
        if not points:
            raise NoFiniteStart("the log density or its gradient is not finite at any start")
        return points


class InUnits(Objective):
    """Another objective's coordinates at `slots`, from `origin` in steps of `unit`. The rest are 0."""

    def __init__(
        self, plain: Objective, origin: np.ndarray, unit: np.ndarray, slots: np.ndarray | slice = slice(None)
    ) -> None:
        self.dimension, self.bytes = len(unit), plain.bytes
        self._plain, self._origin, self._unit, self._slots = plain, origin, unit, slots

    def plain(self, position: np.ndarray) -> np.ndarray:
        whole = np.zeros(self._plain.dimension)
        whole[self._slots] = self._origin + self._unit * position
        return whole

    def __call__(self, position: np.ndarray) -> Point:
        point = self._plain(self.plain(position))
        return Point(
            np.array(position, dtype=np.float64), point.value, point.gradient[self._slots] * self._unit
        )
