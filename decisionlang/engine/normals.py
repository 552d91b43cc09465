"""Small normal distributions in their standard coordinates, without LAPACK."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp

from decisionlang.ops.library import Library
from decisionlang.ops.types import Array

Lower = list[list[Array]]
"""The lower triangle of a matrix, row by row."""


def from_standard(
    xp: Library, precision: Lower, pull: list[Array], standard: list[Array]
) -> tuple[list[Array], Array]:
    """Maps a standard normal to the one whose mean is `pull` over `precision`. Gives the log Jacobian too."""
    size = len(precision)
    root: Lower = []
    widths: list[Array] = []
    forward: list[Array] = []
    for i, row in enumerate(precision):
        root.append([])
        for j in range(i):
            root[i].append((row[j] - sum(root[i][k] * root[j][k] for k in range(j))) * widths[j])
        widths.append(1 / xp.sqrt(row[i] - sum(each * each for each in root[i])))
        forward.append((pull[i] - sum(root[i][j] * forward[j] for j in range(i))) * widths[i])
    values: dict[int, Array] = {}
    for i in reversed(range(size)):
        rest = sum(root[j][i] * values[j] for j in range(i + 1, size))
        values[i] = (forward[i] + standard[i] - rest) * widths[i]
    return [values[i] for i in range(size)], xp.log(math.prod(widths))


@jax.custom_vjp
def many_from_standard(
    curvature: Array, diagonal: Array, pull: Array, standard: Array
) -> tuple[Array, Array]:
    """The same for [size, units] at once, where the precision is a fixed `curvature` plus a `diagonal`.

    Given the long chain of `from_standard`, XLA would work all of it out again for each slope.
    """
    return _forward(curvature, diagonal, pull, standard)[0]


def _times(matrix: Array, vector: Array) -> Array:
    return (matrix * vector[None]).sum(axis=1)


def _transposed_times(matrix: Array, vector: Array) -> Array:
    return (matrix * vector[:, None]).sum(axis=0)


def _forward(curvature: Array, diagonal: Array, pull: Array, standard: Array) -> Any:
    def add_row(i: Array, inverse: Array) -> Array:
        root = _times(inverse, curvature[i])
        width = jax.lax.rsqrt(curvature[i, i] + diagonal[i] - (root * root).sum(axis=0))
        unit = (jnp.arange(len(pull)) == i)[:, None].astype(pull.dtype)
        return inverse.at[i].set((unit - _transposed_times(inverse, root)) * width[None])

    # The inverse of the precision's Cholesky factor.
    inverse = jax.lax.fori_loop(0, len(pull), add_row, jnp.zeros_like(curvature))
    centre = _times(inverse, pull)
    log_jacobian = jnp.log(math.prod(inverse[i, i] for i in range(len(pull))))
    return (_transposed_times(inverse, centre + standard), log_jacobian), (inverse, centre, standard)


def _backward(kept: tuple[Array, Array, Array], slopes: tuple[Array, Array]) -> Any:
    (inverse, centre, standard), (by_value, by_jacobian) = kept, slopes
    by_standard = _times(inverse, by_value)
    by_pull, by_diagonal = jnp.zeros_like(by_value), jnp.zeros_like(by_value)
    for row, slope, position in zip(inverse, by_standard[:, None], standard[:, None], strict=True):
        by_diagonal -= row * (position * (by_pull + slope * row / 2) + by_jacobian[None] * row / 2)
        by_pull += slope * row
    return None, by_diagonal - by_pull * _transposed_times(inverse, centre), by_pull, by_standard


many_from_standard.defvjp(_forward, _backward)
