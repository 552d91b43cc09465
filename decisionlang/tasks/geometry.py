"""The coordinates that the sampler moves in, which follow from the spec's structure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from decisionlang.data import threads
from decisionlang.engine.pooling import Evidence, Pooling
from decisionlang.engine.recentring import Recentring
from decisionlang.engine.target import LogDensity
from decisionlang.inference.density import Density
from decisionlang.inference.hessian import DENSE_LIMIT
from decisionlang.inference.settling import Settling
from decisionlang.ops.types import Array

_ENTRIES_AT_ONCE = 2**16


@dataclass(frozen=True)
class Geometry:
    density: Density
    slots: Array
    """The place here of each ordinary coordinate."""
    standardised: Array
    """Whether each ordinary coordinate is replaced by one that is near a standard normal."""
    ordinary: Callable[[Array], Array]
    """Maps [dimension, draws] back."""
    settling: Settling | None = None

    def draws(self, positions: Array) -> Array:
        """Maps [chains, draws, dimension] back, in place."""
        flat = positions.reshape(-1, positions.shape[-1])
        step = max(1, _ENTRIES_AT_ONCE // flat.shape[1])

        def convert(start: int) -> None:
            flat[start : start + step] = self.ordinary(flat[start : start + step].T).T

        threads.each(convert, range(0, len(flat), step), flat.size)
        return flat.reshape(positions.shape)


def geometry(log_density: LogDensity, seed: int) -> Geometry:
    likelihood, coordinates = log_density.likelihood, log_density.coordinates

    def density(change: Recentring | Pooling, arrays: Any, dense: int | None = None) -> Density:
        both = log_density.arrays, arrays
        return Density(
            log_density.recentred(change),
            both,
            coordinates.dimension,
            log_density.fuse_matmul,
            dense=dense,
        )

    everything = np.arange(coordinates.dimension)
    pooled = [piece for piece in coordinates.spans if piece.labels and piece.size]
    if any(piece.weight.population for piece in pooled) or (pooled and coordinates.dimension > DENSE_LIMIT):
        pooling = Pooling(likelihood.graph, coordinates)
        settling = Settling(pooling, seed)
        own = (everything[coordinates.spans[piece]] for block in pooling.blocks for piece in block.pieces)
        slots = np.argsort(np.concatenate([pooling.shared, *own]))
        return Geometry(
            density(pooling, settling.evidence, settling.dense),
            slots,
            slots >= len(pooling.shared),
            lambda positions: pooling.apply(positions, settling.evidence)[0],
            settling,
        )
    recentring = Recentring(likelihood, coordinates)
    return Geometry(
        density(recentring, recentring.arrays),
        everything,
        np.isin(everything, recentring.places),
        lambda positions: recentring.apply(positions, recentring.arrays)[0],
    )


def settled_pooling(log_density: LogDensity, position: Array) -> tuple[Pooling, list[Evidence], Array]:
    """For a spec with a fitted population: its coordinates, and a start in them."""
    space = geometry(log_density, 0)
    assert space.settling is not None
    start = np.zeros(len(position))
    start[space.slots] = np.where(space.standardised, 0.0, position)
    base = space.settling(space.density.objective, start)[0]
    return space.settling.pooling, space.settling.evidence, base.point.position
