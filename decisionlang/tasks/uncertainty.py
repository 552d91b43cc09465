"""The standard errors of what an optimum reports, and the reasons why some entries have none."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from decisionlang.diagnostics import identifiability, standard_errors
from decisionlang.engine.likelihood import Likelihood
from decisionlang.errors import listed
from decisionlang.inference.density import Density
from decisionlang.inference.optimise import Optimum, curvature
from decisionlang.ops.types import Array
from decisionlang.tasks.quantities import Reported

_NEAR_EDGE = 1e-3


@dataclass(frozen=True)
class Uncertainty:
    errors: list[Array]
    """Classical, then robust; NaN where an entry has none."""
    notes: list[str]
    failures: list[str]
    """Why this is no optimum after all."""


def at_optimum(
    likelihood: Likelihood,
    reported: Reported,
    density: Density,
    optimum: Optimum,
    *,
    is_mle: bool,
    flat_directions: int,
    unidentified: Array,
) -> Uncertainty:
    coordinates, position = reported.coordinates, optimum.position
    # The search's own curvature is rougher, but costs nothing more.
    hessian = curvature(density, position) if is_mle or optimum.curvature is None else optimum.curvature
    edge = standard_errors.at_edge(coordinates, position, hessian)
    objective = density.objective
    classical = standard_errors.classical_root(objective, position, hessian, ~edge, flat_directions * is_mle)
    robust = (
        standard_errors.robust_root(likelihood, coordinates, position, classical)
        if is_mle
        else classical[:, :0]
    )
    slopes = identifiability.jacobian(reported.at, position)
    errors = [standard_errors.errors(slopes, each) for each in (classical, robust)]

    on_edge = _on_edge(reported, position, edge)
    towards_bound = edge & ((coordinates.bounded_sides == 2) | (position < 0))
    plateau = standard_errors.on_plateau(objective, position, classical, ~towards_bound)
    runs_off = slopes[:, plateau].any(axis=1) & ~on_edge & ~unidentified
    blank = on_edge | runs_off | (unidentified & is_mle)

    names, count = np.array(reported.names), reported.weight_count
    notes, failures = [], []
    if on_edge.any():
        notes.append(
            f"on the edge of its prior's range, and so without a standard error: {listed(names[on_edge])}"
        )
    if runs_off[:count].any():
        advice = "Use `--method map` or `nuts`, and a prior" if is_mle else "Use a prior"
        failures.append(
            f"there is no best value for {listed(names[:count][runs_off[:count]])}: the likelihood "
            "levels off without a peak, as when the features separate the choices perfectly, so the "
            f"estimate is only where the search stopped. {advice} that limits the weight"
        )
    return Uncertainty([np.where(blank, np.nan, each) for each in errors], notes, failures)


def _on_edge(reported: Reported, position: Array, edge: Array) -> Array:
    width = np.ptp(reported.bounds, axis=0)
    distance = abs(reported.at(position) - reported.bounds).min(axis=0)
    owners = {reported.coordinates.owners[at].variable for at in np.flatnonzero(edge)}
    near = distance < _NEAR_EDGE * np.where(np.isfinite(width), width, 1.0)
    return near & ~reported.fixed & np.array([owner in owners for owner in reported.owners])
