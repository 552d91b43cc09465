"""Where chains begin: the posterior's modes, and the normal approximation at each."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from decisionlang.inference.density import Point
from decisionlang.inference.hessian import Evaluate, Shape, dense_curvature, probed_scales
from decisionlang.inference.metric import Dense, Metric, can_be_dense, diagonal
from decisionlang.inference.optimise import climb, newton
from decisionlang.inference.quasi_newton import ROUGH

COMPARABLE = 7.0  # Modes within this of the best, in log height or log mass, get chains.
_NEWTON_LIMIT = 16
_DISPERSION = 2.0  # Chains start this many times wider than the approximation, for R-hat's sake.


@dataclass(frozen=True)
class Base:
    """A place to start chains around. At a proper mode, `log_mass` is Laplace's estimate."""

    point: Point
    metric: Metric
    log_mass: float | None = None

    def scatter(self, evaluate: Evaluate, rng: np.random.Generator) -> Point:
        size = len(self.point.position)
        offset = _DISPERSION * self.metric.velocity(rng.standard_normal(size))
        lowest = self.point.value - 2 * _DISPERSION**2 * (size + 4)
        for _ in range(30):
            point = evaluate(self.point.position + offset)
            if point.value > lowest:
                return point
            offset = -offset / 2
        return self.point


def explore(evaluate: Evaluate, start: Point, alone: bool, data_bytes: int) -> Base:
    """The mode above `start`, or `start` itself where there is none to trust, as in a funnel."""
    size, plain = len(start.position), functools.partial(diagonal, data_bytes=data_bytes)
    if not can_be_dense(size, data_bytes):
        # A joint mode in many dimensions lies far from the draws, so climb only to rank several starts.
        point = start if alone else evaluate(climb(evaluate, start, rounds=1).position)
        return Base(point, plain(probed_scales(evaluate, point)))
    peak = newton(evaluate, start, steps=40) if size <= _NEWTON_LIMIT else None
    if peak is None:
        peak = evaluate(climb(evaluate, start, rounds=5).position)
    shape = Shape.of(dense_curvature(evaluate, peak), peak)
    root = shape.root(1e-12)
    if shape.eigenvalues[0] > 1e-12 and np.sum((peak.gradient @ root) ** 2) < 1e-2:
        return Base(
            peak, Dense(_no_wider_than_peak(evaluate, peak, root)), peak.value + np.linalg.slogdet(root)[1]
        )
    return Base(start if alone else peak, plain(probed_scales(evaluate, start)))


def _no_wider_than_peak(evaluate: Evaluate, peak: Point, root: np.ndarray) -> np.ndarray:
    """Shorten the axes along which a flat top hides steep sides."""
    root = root.copy()
    for axis in root.T:
        for _ in range(30):
            if max(evaluate(peak.position + side).value for side in (axis, -axis)) > peak.value - 2:
                break
            axis /= 2
    return root


def distinct(bases: list[Base]) -> list[Base]:
    """The different modes, highest first; or, where none was found, every base."""
    top = max(base.point.value for base in bases)
    # Of twins, the earlier start's comes first whatever the rounding.
    bases = sorted(bases, key=lambda base: max(top - base.point.value, ROUGH / 10))
    modes: list[Base] = []
    for base in bases:
        if base.log_mass is not None and not any(_same(base, mode) for mode in modes):
            modes.append(base)
    # A place that is no mode still counts when it is higher than all of them.
    higher = [base for base in bases if not modes or base.point.value > modes[0].point.value]
    return [base for base in higher if base.log_mass is None] + modes


def comparable(bases: list[Base], is_relabelling: Callable[[np.ndarray, np.ndarray], bool]) -> list[Base]:
    height = max(base.point.value for base in bases) - COMPARABLE
    mass = max((base.log_mass for base in bases if base.log_mass is not None), default=0.0) - COMPARABLE
    homes: list[Base] = []
    for base in bases:
        matters = base.point.value > height or (base.log_mass is not None and base.log_mass > mass)
        twins = (home for home in homes if abs(home.point.value - base.point.value) < ROUGH)
        if matters and not any(is_relabelling(base.point.position, home.point.position) for home in twins):
            homes.append(base)
    # Where chains are fewer than modes, they go to the heaviest. A tall mode may be a narrow one.
    return sorted(homes, key=lambda home: home.log_mass is not None and home.log_mass < mass + COMPARABLE - 1)


def _same(base: Base, mode: Base) -> bool:
    assert isinstance(mode.metric, Dense)
    return bool(
        np.linalg.norm(np.linalg.solve(mode.metric.root, base.point.position - mode.point.position)) < 0.5
    )
