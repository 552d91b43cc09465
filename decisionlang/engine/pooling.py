"""The sampler's coordinates for `per` weights: between centred and non-centred, for each player alone.

Given the shared weights, a player's values are close to a normal: the population's, times a quadratic
that stands for that player's own rows. The sampler moves in its standard coordinates. For a player with
no rows that is the non-centred form, and with many the centred one. The map is exact, with its Jacobian,
however rough the quadratics are; only speed depends on them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decisionlang.data import population
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.normals import from_standard, many_from_standard
from decisionlang.engine.transforms import Piece
from decisionlang.graph.factors import FactorGraph, Step
from decisionlang.graph.nodes import Node
from decisionlang.ops.library import NUMPY, Library
from decisionlang.ops.types import Array

# Past this many values a player, their correlations cost more than they save.
_MOST_JOINT = 12
_MOST_COUPLINGS = 2_000_000


class Evidence(NamedTuple):
    """Each unit's log likelihood, as (pull + coupling @ shared) @ x - x @ curvature @ x / 2."""

    curvature: Array
    """[size, size, units]"""
    pull: Array
    """[size, units]"""
    coupling: Array
    """[coupled shared coordinates, size, units]"""


@dataclass(frozen=True)
class Block:
    """Weights with one key, none of which reads another. A unit is a label, or else a single value."""

    pieces: tuple[Piece, ...]
    span: slice
    size: int

    @property
    def units(self) -> int:
        return (self.span.stop - self.span.start) // self.size


class Pooling:
    """The sampler's position holds the shared coordinates, and then each block as [size, units]."""

    def __init__(self, graph: FactorGraph, coordinates: Coordinates) -> None:
        self.coordinates = coordinates
        self._plain = [piece for piece in coordinates.spans if not piece.labels]
        everything = np.arange(coordinates.dimension)
        self.shared = np.concatenate(
            [everything[:0], *(everything[coordinates.spans[p]] for p in self._plain)]
        )
        """The ordinary coordinates that no block holds."""
        self.blocks: list[Block] = []
        start = len(self.shared)
        for pieces in _runs([piece for piece in coordinates.spans if piece.labels and piece.size]):
            count = sum(piece.size for piece in pieces)
            size = count // pieces[0].labels
            self.blocks.append(Block(pieces, slice(start, start + count), size if size <= _MOST_JOINT else 1))
            start += count
        # The weights that only a population reads move a player through the sketch of that population.
        steps: list[Step] = [*graph.story.factors, *graph.story.carries]
        direct = {each for step in steps for each in graph.reads(step)}
        coupled = np.flatnonzero([coordinates.owners[at].variable in direct for at in self.shared])
        self.coupled = coupled if len(coupled) * start <= _MOST_COUPLINGS else coupled[:0]

    def no_evidence(self) -> list[Evidence]:
        return [
            Evidence(
                *(
                    np.zeros((*more, block.size, block.units))
                    for more in ([block.size], [], [len(self.coupled)])
                )
            )
            for block in self.blocks
        ]

    def apply(self, position: Array, evidence: list[Evidence], xp: Library = NUMPY) -> tuple[Array, Array]:
        """The ordinary coordinates of `position` ([dimension, draws]), and the map's log Jacobian."""
        parts, log_jacobian, _ = self._walk(xp, position, evidence)
        return xp.concatenate([parts[piece] for piece in self.coordinates.spans if piece.size]), log_jacobian

    def normals(self, position: Array, evidence: list[Evidence]) -> list[tuple[Array, Array]]:
        """Each block's values as [units, size] and their precision as [units, size, size]."""
        found = []
        for block, each, (values, widths) in zip(
            self.blocks, evidence, self._walk(NUMPY, position[:, None], evidence)[2], strict=True
        ):
            precision = each.curvature.T + np.eye(block.size) * widths[..., 0].T[:, None] ** -2.0
            found.append((values[..., 0].T, precision))
        return found

    def _walk(
        self, xp: Library, position: Array, evidence: list[Evidence]
    ) -> tuple[dict[Piece, Array], Array, list[tuple[Array, Array]]]:
        draws, log_jacobian, seen = position.shape[-1], 0.0, []
        parts = dict.fromkeys(self.coordinates.spans, position[:0]) | _split(position, self._plain)
        for block, each in zip(self.blocks, evidence, strict=True):
            shape = (block.size, block.units, draws)
            means, widths = (table.reshape(shape) for table in self._sketch(xp, block, parts, draws))
            tightness = 1 / (widths * widths)
            pull = each.pull[..., None] + means * tightness
            if len(self.coupled):
                pull += (each.coupling.reshape(len(self.coupled), -1).T @ position[self.coupled]).reshape(
                    shape
                )
            values, log_widths = _values(
                xp, each.curvature, tightness, pull, position[block.span].reshape(shape)
            )
            seen.append((values, widths))
            parts |= _split(values.reshape(-1, draws), block.pieces)
            log_jacobian = log_jacobian + log_widths.sum(axis=0)
        return parts, log_jacobian, seen

    def _sketch(self, xp: Library, block: Block, parts: dict[Piece, Array], draws: int) -> list[Array]:
        """The mean and the sd that the prior gives each coordinate."""
        known = self.coordinates.of_pieces(xp, parts, draws, _read_by(block.pieces))
        sketches = [
            piece.sketch(xp, population.parameters(piece.weight, known, xp)) for piece in block.pieces
        ]
        return [
            xp.concatenate([xp.broadcast_to(each, (len(each), draws)) for each in tables])
            for tables in zip(*sketches, strict=True)
        ]


def _values(
    xp: Library, curvature: Array, tightness: Array, pull: Array, standard: Array
) -> tuple[Array, Array]:
    size = len(pull)
    if xp is not NUMPY and size > 1 and standard.shape[-1] == 1:
        values, log_widths = many_from_standard(
            xp.asarray(curvature), tightness[..., 0], pull[..., 0], standard[..., 0]
        )
        return values[..., None], log_widths[..., None]
    precision = [[curvature[i, j, :, None] for j in range(i + 1)] for i in range(size)]
    for i in range(size):
        precision[i][i] = precision[i][i] + tightness[i]
    rows, log_widths = from_standard(xp, precision, list(pull), list(standard))
    return xp.stack(rows), log_widths


def _split(table: Array, pieces: tuple[Piece, ...] | list[Piece]) -> dict[Piece, Array]:
    ends = np.cumsum([piece.size for piece in pieces], dtype=int).tolist()
    return {piece: table[end - piece.size : end] for piece, end in zip(pieces, ends, strict=True)}


def _read_by(pieces: tuple[Piece, ...]) -> set[Node]:
    return {each for piece in pieces for node in piece.weight.population for each in node.reads}


def _runs(pieces: list[Piece]) -> list[tuple[Piece, ...]]:
    """In an order in which each block comes after those that its priors read."""
    runs: list[tuple[Piece, ...]] = []
    for piece in pieces:
        reads = _read_by((piece,))
        first = max(
            (at + 1 for at, run in enumerate(runs) if any(p.weight.variable in reads for p in run)), default=0
        )
        alike = (at for at in range(first, len(runs)) if runs[at][0].weight.per is piece.weight.per)
        if (at := next(alike, None)) is None:
            runs.append((piece,))
        else:
            runs[at] += (piece,)
    return runs
