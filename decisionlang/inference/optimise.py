"""Peaks of a log density: SciPy's L-BFGS in whitened coordinates, judged by the Newton step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from decisionlang.data.threads import cores
from decisionlang.inference import kinks
from decisionlang.inference.blas import one_blas_thread
from decisionlang.inference.crew import Crew
from decisionlang.inference.density import Density, Point
from decisionlang.inference.hessian import DENSE_LIMIT, Evaluate, Shape, dense_curvature, probed_scales, reach
from decisionlang.inference.plateaus import escape, retreat, revive

TOLERANCE = 1e-7  # Of the log density still to be gained.
_STALL_TOLERANCE = 1e-4  # The same, where rounding stops every further step.
_ROUNDS = 30

_PEAK = "no step can raise the log density any further"
_STALLED = "the log density still slopes, but no step raises it; it may have a jump here"
_RISING = "the log density was still rising at the limit on iterations"


@dataclass(frozen=True)
class Optimum:
    position: np.ndarray
    value: float
    converged: bool
    iterations: int
    message: str
    curvature: np.ndarray | None = None
    """Minus the Hessian as last measured, within a negligible step of the peak."""


def maximise(
    density: Density, starts: np.ndarray, *, progress: Callable[[int, int], None] | None = None
) -> list[Optimum]:
    """Climb from each usable start, and return the peaks, best first. `progress` counts finished starts."""
    objective = density.objective
    with Crew(cores()) as crew:
        evaluate = objective.checked(crew.check)

        def report() -> None:
            if progress is not None:
                progress(sum(task.done() for task in tasks), len(tasks))

        tasks = [crew.start(climb, evaluate, point) for point in objective.usable(starts)]
        # Of peaks that are equally high but for rounding, the earlier start's comes first.
        top = max(optimum.value for optimum in crew.gather(tasks, report))
        return sorted(
            (task.result() for task in tasks), key=lambda each: max(top - each.value, 10 * TOLERANCE)
        )


def curvature(density: Density, position: np.ndarray) -> np.ndarray:
    """Minus the Hessian: exact where the objective knows it, or by central differences of the gradient."""
    objective = density.objective
    exact = objective.curvature(position)
    return dense_curvature(objective, objective(position), central=True) if exact is None else exact


@np.errstate(all="ignore")
def climb(evaluate: Evaluate, point: Point, rounds: int = _ROUNDS) -> Optimum:
    if len(point.position) == 0:
        return Optimum(point.position, point.value, True, 0, _PEAK)
    if len(point.position) <= DENSE_LIMIT:
        point, iterations, message, matrix = _climb_dense(evaluate, point, rounds)
    else:
        (point, iterations, message), matrix = _climb_large(evaluate, point, rounds), None
    converged = message == _PEAK
    return Optimum(point.position, point.value, converged, iterations, message, matrix if converged else None)


@np.errstate(all="ignore")
def newton(evaluate: Evaluate, point: Point, steps: int) -> Point | None:
    """The peak, if Newton steps alone reach a proper one. This spares small problems SciPy's import."""
    for _ in range(steps):
        shape = Shape.of(dense_curvature(evaluate, point), point)
        step, promise = _newton_step(shape, point)
        if promise < _STALL_TOLERANCE:
            return point if shape.eigenvalues[0] > 1e-8 else None
        before, point = point, line_search(evaluate, point, step)
        if point is before:
            break
    return None


def _noise(point: Point) -> float:
    return 1e-9 + 1e-14 * abs(point.value)


def _climb_dense(evaluate: Evaluate, point: Point, rounds: int) -> tuple[Point, int, str, np.ndarray]:
    point, iterations, message, matrix = _ascend(evaluate, point, rounds)
    position = retreat(point, matrix)
    if position is not None and (start := evaluate(position)).finite:
        other, more, verdict, its_matrix = _ascend(evaluate, start, rounds)
        iterations += more
        if other.value > point.value + TOLERANCE:
            point, message, matrix = other, verdict, its_matrix
    return point, iterations, message, matrix


def _ascend(evaluate: Evaluate, point: Point, rounds: int) -> tuple[Point, int, str, np.ndarray]:
    iterations, stalled = 0, False
    for attempt in range(rounds):
        matrix = dense_curvature(evaluate, point)
        shape = Shape.of(matrix, point)
        step, promise = _newton_step(shape, point)
        if promise < TOLERANCE or stalled:
            higher = escape(evaluate, point, matrix, _noise(point) + TOLERANCE)
            if higher is None:
                if promise >= _STALL_TOLERANCE:
                    point, is_peak = kinks.settle(evaluate, point, _bounded(shape.root(1e-6), point))
                    return point, iterations, _PEAK if is_peak else _STALLED, matrix
                last = evaluate(point.position + _within_reach(step, point))
                return last if last.value > point.value else point, iterations, _PEAK, matrix
            point, stalled = higher, False
            continue
        before = point
        if attempt:
            point = line_search(evaluate, point, step)
        # Far from a peak the correlations mislead, so the first round trusts only the stiff directions.
        root = _bounded(shape.root(1e-6 if attempt else 0.1), point)
        point, taken = _lbfgs(evaluate, point, root, 40 + 3 * len(root))
        iterations += taken + 1
        gain = point.value - before.value
        # On a kink, round after round gains a crumb of what the Newton step promises.
        stalled = gain < _noise(point) or (promise > _STALL_TOLERANCE and gain < min(promise / 100, 1e-2))
    return point, iterations, _RISING, matrix


def _climb_large(evaluate: Evaluate, point: Point, rounds: int) -> tuple[Point, int, str]:
    iterations = 0
    for _ in range(rounds):
        before, scales = point, probed_scales(evaluate, point)
        point, taken = _lbfgs(evaluate, point, scales, 300)
        iterations += taken
        if point.value - before.value < 10 * TOLERANCE + _noise(point):
            remote = np.flatnonzero((np.abs(point.position) > 6) & (scales > 1))
            before, point = point, revive(evaluate, point, remote, _noise(point) + TOLERANCE)
            if point is before:
                level = np.abs(scales * point.gradient).max() < np.sqrt(_STALL_TOLERANCE)
                return point, iterations, _PEAK if level else _STALLED
    return point, iterations, _RISING


def _newton_step(shape: Shape, point: Point) -> tuple[np.ndarray, float]:
    """The step, and what it promises: twice the gain on a parabola, all of it on the way to an edge."""
    root = shape.root(1e-9)
    whitened = point.gradient @ root
    return root @ whitened, float(whitened @ whitened)


def _bounded(root: np.ndarray, point: Point) -> np.ndarray:
    return root / np.maximum(1.0, np.abs(root / reach(point.position)[:, None]).max(axis=0))


def _within_reach(step: np.ndarray, point: Point) -> np.ndarray:
    return step / max(1.0, np.abs(step / reach(point.position)).max())


def line_search(evaluate: Evaluate, point: Point, step: np.ndarray) -> Point:
    step = _within_reach(step, point)
    for _ in range(25):
        moved = evaluate(point.position + step)
        if moved.value - point.value > 1e-2 * (point.gradient @ step):
            return moved
        step = step / 3
    return point


def _lbfgs(evaluate: Evaluate, start: Point, root: np.ndarray, iterations: int) -> tuple[Point, int]:
    """Climb in the coordinates `start + root @ z`. A vector stands for a diagonal `root`."""
    from scipy.optimize import minimize

    multiply = np.multiply if root.ndim == 1 else np.matmul
    best = start

    def loss(whitened: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        position = start.position + multiply(root, whitened)
        step = position - best.position
        if not step.any():
            point = best
        elif not (np.abs(step) < 3 * reach(best.position)).all() or not (point := evaluate(position)).finite:
            # The line search cannot back away from an infinity, but it can from a parabola.
            point = Point(position, best.value - abs(best.gradient @ step), -3 * best.gradient)
        best = point if point.value > best.value else best
        return start.value - point.value, -multiply(point.gradient, root)

    recent = [start.value]

    def stop_when_level(_: np.ndarray) -> None:
        recent.append(best.value)
        if len(recent) > 3 and recent[-1] - recent[-4] < TOLERANCE / 10 + _noise(best):
            raise StopIteration

    options = {"maxiter": iterations, "maxcor": 30, "ftol": 0.0, "gtol": 1e-9}
    with one_blas_thread():
        minimize(
            loss, np.zeros(len(root)), jac=True, method="L-BFGS-B", callback=stop_when_level, options=options
        )
    return best, len(recent) - 1
