"""The classical covariance at an optimum: the inverse of the curvature, where there is any.

A covariance is kept as a root, [dimension, directions], whose columns are independent steps of one
standard error. Differences along them stay accurate however closely the weights are correlated.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from decisionlang.diagnostics.differences import slopes_along
from decisionlang.diagnostics.plateaus import PROBE, Axes, Surface
from decisionlang.inference.density import Objective
from decisionlang.ops.types import Array

# Eigenvalues of the curvature, scaled to a unit diagonal: lost in rounding, flat, and plainly curved.
_LOST, FLAT, _CURVED = 1e-14, 1e-6, 1e-4
# A cliff is sought no further off than this eigenvalue leads, since the direction is not exact.
_FURTHEST = 1e-10
_INVOLVED = 1e-3
# Over this part of a standard error, a smooth peak keeps at least so much of its curvature.
_WIDE_STEP, _HOLDS, _MOST_WIDENINGS, _STEEPEST = 0.3, 0.7, 8, 400.0


class Covariance(NamedTuple):
    shared: Array
    own: Array
    """More of the root, where one column holds a step for each of many players who are independent."""
    axes: Axes
    runaways: Array
    """[dimension, directions] in which several coordinates together have reached a plateau."""
    ridges: Array
    """The same where the objective is level, though the rank check does not know it."""


def involved_part(directions: Array, scale: Array) -> Array:
    """Without the coordinates that only rounding moves. `scale` is the root of each one's curvature."""
    sizes = abs(directions * scale[..., None])
    return directions * (sizes > _INVOLVED * sizes.max(axis=-2, keepdims=True, initial=0))


def estimable(axes: Axes, flat: Array, among: Array = np.True_) -> Array:
    """The coordinates with a peak, less one for each of the rank check's `flat` directions.

    Whichever is held, what the data does know gets the same error.
    """
    inside = axes.peaked & among
    if not flat.size:
        return inside
    from scipy import linalg

    # A direction through a coordinate that is held already is flat no more.
    _, sizes, mixtures = np.linalg.svd(flat[axes.edge | axes.level])
    if (flat := (flat @ mixtures[(sizes > _INVOLVED).sum() :].T) * inside[:, None]).size:
        triangle, pivots = linalg.qr(flat.T, mode="r", pivoting=True)
        inside[pivots[: (abs(np.diag(triangle)) > _INVOLVED).sum()]] = False
    return inside


def dense(surface: Surface, curvature: Array, flat: Array) -> Covariance:
    axes = surface.axes(np.diag(curvature), surface.falls)
    inside, scale = estimable(axes, flat), np.sqrt(np.diag(curvature).clip(0))
    root, *rest = inverse(surface, curvature[np.ix_(inside, inside)], np.eye(len(scale))[:, inside], scale)
    return Covariance(root, root[:, :0], axes, *rest)


def inverse(surface: Surface, curvature: Array, basis: Array, scale: Array) -> tuple[Array, Array, Array]:
    """The root, the runaways and the ridges, from the curvature along the columns of `basis`."""
    lengths = np.linalg.norm(basis * scale[:, None], axis=0)
    values, vectors = np.linalg.eigh(np.nan_to_num(curvature / lengths / lengths[:, None]))
    directions = basis / lengths @ vectors
    is_doubtful, kept = values < _CURVED, np.ones(len(values), bool)
    for at in np.flatnonzero(is_doubtful):
        # The search may have gone far beyond where any slope is left.
        way_back = 2 * abs(directions[:, at] * scale**2 @ surface.position)
        length = max(way_back, PROBE / np.sqrt(max(abs(values[at]), _FURTHEST)))
        kept[at] = not surface.ends_in_cliff(directions[:, at] * length)
    root, ridges = _measured_lengthwise(
        surface, directions[:, kept] / np.sqrt(np.maximum(abs(values[kept]), _LOST)), is_doubtful[kept]
    )
    return root, involved_part(directions[:, ~kept], scale), involved_part(ridges, scale)


def _measured_lengthwise(surface: Surface, root: Array, doubtful: Array) -> tuple[Array, Array]:
    """A feature far from 0, such as a date, leaves a ridge too narrow to be measured along the axes."""
    if not doubtful.any():
        return root, root[:, :0]
    whitened = np.eye(len(doubtful))
    whitened[:, doubtful] = -slopes_along(
        root[:, doubtful], lambda at: surface.objective(at).gradient @ root, surface.position
    )
    whitened[doubtful] = whitened[:, doubtful].T
    values, vectors = np.linalg.eigh(np.nan_to_num(whitened))
    # Across a kink a curvature can come out below 0, and leaving it out would understate every error.
    curved = abs(values) > FLAT
    return root @ vectors[:, curved] / np.sqrt(abs(values[curved])), root @ vectors[:, ~curved]


@np.errstate(invalid="ignore")
def across_kinks(objective: Objective, position: Array, root: Array) -> Array:
    """On a kink, as `max` or `if` can make, short differences find a curvature that holds no further."""

    for _ in range(_MOST_WIDENINGS if root.size else 0):
        whitened = -root.T @ slopes_along(root, lambda at: objective(at).gradient, position, _WIDE_STEP)
        values, vectors = np.linalg.eigh(np.nan_to_num(whitened + whitened.T, posinf=0, neginf=0) / 2)
        # A far greater curvature is the cliff at the end of a plateau.
        if not 0 < abs(values).min() < _HOLDS or values[-1] > _STEEPEST:
            break
        root = root @ vectors / np.sqrt(abs(values))
    return root
