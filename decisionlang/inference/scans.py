"""From one peak to a higher one, by scanning the whole range of a coordinate or two with the rest held."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from decisionlang.inference.density import Point
from decisionlang.inference.hessian import Evaluate
from decisionlang.inference.quasi_newton import ROUGH, ascend
from decisionlang.inference.ranges import Ranges, at_levels

_COARSE, _FINE_IF_DEAR, _FINE, _FINEST, _IN_A_PLANE = 8, 12, 48, 768, 144
_MOST_LINES, _MOST_PLANES, _MOST_PASSES = 24, 6, 5
_SATURATED = 4.0
_HELD_STEPS = 8

_Scan = tuple[Callable[..., Iterator[Point]], np.ndarray, int]


def improve(
    evaluate: Evaluate,
    ranges: Ranges,
    is_dear: bool,
    peak: Point,
    thoroughly: bool = False,
    done: Sequence[float] = (),
) -> Point:
    """Only the rugged coordinates are scanned, one by one, unless `thoroughly`.

    `done` holds the heights of the peaks that scans are known not to improve.
    """
    scans: list[_Scan] = [
        (_along, line, _FINE_IF_DEAR if is_dear else _FINE) for line in ranges.rugged[:_MOST_LINES]
    ]
    if thoroughly:
        scans += [(_along, line, _COARSE) for line in ranges.smooth if len(ranges.smooth) <= _MOST_LINES]
        scans += [(_across, pair, _IN_A_PLANE) for pair in _pairs(ranges)]
    idle = 0
    for scan, coordinates, count in scans * _MOST_PASSES:
        if idle == len(scans) or any(abs(peak.value - height) < ROUGH for height in done):
            break
        idle += 1
        # A weight that has shrunk to nothing would hide whatever it multiplies.
        base = np.where(
            ranges.bounded & (abs(peak.position) > _SATURATED) & (count > _COARSE), 0.0, peak.position
        )
        others = ~np.isin(np.arange(len(base)), coordinates)
        for start in scan(evaluate, ranges, base, coordinates, count):
            if not start.finite or (is_dear and start.value < peak.value):
                continue
            end = ascend(evaluate, ascend(evaluate, start, others, _HELD_STEPS))
            if end.value > peak.value + ROUGH:
                peak, idle = end, 0
                break
    return peak


def _pairs(ranges: Ranges) -> list[np.ndarray]:
    """Those that stand closest in the spec, as the two coordinates of a place on a map do."""
    singles = [line[0] for line in ranges.rugged[:_MOST_LINES] if len(line) == 1]
    return sorted(map(np.array, itertools.combinations(singles, 2)), key=np.ptp)[:_MOST_PLANES]


def _moved(evaluate: Evaluate, base: np.ndarray, coordinates: np.ndarray, values: np.ndarray) -> Point:
    position = base.copy()
    position[coordinates] = values
    return evaluate(position)


def _across(
    evaluate: Evaluate, ranges: Ranges, base: np.ndarray, pair: np.ndarray, count: int
) -> Iterator[Point]:
    # A Fibonacci lattice covers a square evenly.
    levels = np.outer(np.arange(count) + 0.5, [1 / count, (5**0.5 - 1) / 2]) % 1
    points = [_moved(evaluate, base, pair, each) for each in at_levels(ranges.likely[:, pair], levels)]
    yield max(points, key=lambda point: point.value)
    yield min(points, key=lambda point: point.value)


def _along(
    evaluate: Evaluate, ranges: Ranges, base: np.ndarray, line: np.ndarray, count: int
) -> Iterator[Point]:
    """The promising starts on a line through `base`."""
    levels = np.linspace(0, 1, count)[:, None]
    grid = at_levels(ranges.likely[:, line], levels)
    if len(line) == 1 and count == _COARSE:
        grid = np.unique(np.vstack([grid, at_levels(ranges.prior[:, line], levels)]), axis=0)
    points = (_moved(evaluate, base, line, each) for each in grid)
    values, slopes = map(np.array, zip(*((each.value, each.gradient[line]) for each in points), strict=True))
    # Where the slope changes sign every few points, there are peaks between them.
    if _COARSE < count < _FINEST and np.mean(slopes[1:] * slopes[:-1] < 0) > 0.2:
        yield from _along(evaluate, ranges, base, line, 2 * count)
    elif len(line) > 1:
        yield from _each_at_its_best(evaluate, base, line, grid, np.nan_to_num(slopes))
    else:
        padded = np.pad(values, 1, constant_values=-np.inf)
        is_top = (values >= np.maximum(padded[:-2], padded[2:])) & (
            values > np.minimum(padded[:-2], padded[2:]) + 1e-9
        )
        here = np.searchsorted(grid[:, 0], base[line[0]])
        is_top[max(here - 1, 0) : here + 1] = False
        is_top[[0, -1]] &= values[[0, -1]] > values[[1, -2]] + ROUGH
        tops = sorted(np.flatnonzero(is_top), key=lambda at: -values[at])[:1]
        # The lowest place is the best one for a multiplier of the other sign.
        has_dip = count > _COARSE and 0 < values.argmin() < len(values) - 1
        for at in [*tops, *[values.argmin()] * bool(has_dip)]:
            yield _moved(evaluate, base, line, grid[at])


def _each_at_its_best(
    evaluate: Evaluate, base: np.ndarray, line: np.ndarray, grid: np.ndarray, slopes: np.ndarray
) -> Iterator[Point]:
    """The coordinates share no rows, so each one's own profile is the integral of its slope."""
    rises = np.diff(grid, axis=0) * (slopes[1:] + slopes[:-1]) / 2
    profiles = np.cumsum(np.vstack([0 * rises[0], rises]), axis=0)
    best, here = profiles.argmax(axis=0), abs(grid - base[line]).argmin(axis=0)
    if (is_moved := abs(best - here) > 1).any():
        yield _moved(evaluate, base, line, np.where(is_moved, grid[best, np.arange(len(line))], base[line]))
