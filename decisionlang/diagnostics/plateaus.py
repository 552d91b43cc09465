"""Where an optimum is no proper peak: it lies on the edge of a range, on a plateau, or on a level ridge.

Separated choices leave a plateau. The standard error there is so vast that a small part of it leads back
over the cliff, and that test needs no units.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decisionlang.data.population import is_improper
from decisionlang.engine.coordinates import Coordinates
from decisionlang.inference.density import Objective
from decisionlang.ops.types import Array

PROBE = 0.1
"""This many standard errors from a true peak, the log likelihood is lower by 0.005."""
CLIFF = 0.5
# So many probes together still fall by less than a cliff, however they are correlated.
_AT_ONCE = 8
# The curvature of a log or logit coordinate that has saturated, and of one that nothing feels.
_SLACK, _LEVEL = 1e-3, 1e-6
_REMOTE, _FURTHEST = 4.0, 50.0
_MOST_HALVINGS = 40

Falls = Callable[[Array], Array]
"""From a step for each coordinate, to whether that step alone goes over a cliff."""


class Axes(NamedTuple):
    """The coordinates that have no peak, whatever the others do."""

    edge: Array
    runaway: Array
    level: Array

    @property
    def peaked(self) -> Array:
        return ~(self.edge | self.runaway | self.level)


class Surface:
    """The objective around an optimum."""

    def __init__(self, objective: Objective, coordinates: Coordinates, position: Array, is_mle: bool) -> None:
        self.objective, self.position, self.sides = objective, position, coordinates.bounded_sides
        self._top = objective(position).value
        is_held = {each: not (is_mle or is_improper(each)) for each in dict.fromkeys(coordinates.owners)}
        # Newton's method ends only on a proper peak.
        self.may_run_off = ~np.array([is_held[each] for each in coordinates.owners]) & (
            objective.curvature(position) is None
        )

    def _drop(self, step: Array) -> float:
        return self._top - self.objective(self.position + step).value

    def falls(self, steps: Array) -> Array:
        found, moving, places = np.zeros(len(steps), bool), np.flatnonzero(steps), np.arange(len(steps))
        for group in (moving[at : at + _AT_ONCE] for at in range(0, len(moving), _AT_ONCE)):
            if self._drop(steps * np.isin(places, group)) > CLIFF:
                found[group] = [self._drop(steps * (places == at)) > CLIFF for at in group]
        return found

    @np.errstate(all="ignore")
    def axes(self, curvatures: Array, falls: Falls) -> Axes:
        position, sides, is_level = self.position, self.sides, ~(curvatures > 0)
        is_slack, is_free = (sides > 0) & ~(curvatures > _SLACK), (sides == 0) & self.may_run_off
        steps = np.where(is_level, 1e3 * (1 + abs(position)), PROBE / np.sqrt(curvatures))
        steps = np.where(
            is_slack & (sides == 1), np.minimum(steps, _FURTHEST + abs(position)), steps * is_free
        )
        down, up = falls(-steps), falls(steps)
        # The only bound of a coordinate lies at its lower end.
        edge = is_slack & np.where(sides == 2, abs(position) > _REMOTE, ~down & (up | (position < -_REMOTE)))
        runaway = self.may_run_off & (down | (up & is_free))
        is_level |= is_slack & ((curvatures < _LEVEL) | (position > _REMOTE))
        return Axes(edge, runaway, is_level & ~edge & ~runaway)

    def straight(self, step: Array) -> Array:
        """Such that a weight whose coordinate is a logarithm goes along a straight line too."""
        return np.where(self.sides == 1, np.log1p(np.maximum(step, -0.99)), step)

    def ends_in_cliff(self, probe: Array) -> bool:
        """Within this step, either way. The side of a bent ridge falls too, but less suddenly."""
        if not self.may_run_off[probe != 0].any():
            return False
        for step in (probe, -probe):
            step = step / max(1.0, -step[self.sides == 1].min(initial=0) / 0.99)
            drops = [self._drop(self.straight(step))]
            while drops[-1] > CLIFF and len(drops) < _MOST_HALVINGS:
                drops.append(self._drop(self.straight(step := step / 2)))
            if drops[1:] and self._drop(self.straight(step / 2)) < min(drops[-2], 16 * CLIFF) / 1e3:
                return True
        return False
