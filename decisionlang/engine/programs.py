"""Functions of the weights, compiled on first use and called from NumPy to NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from decisionlang.data.weights import Values
from decisionlang.engine.compiling import compiled, on_device
from decisionlang.engine.jax_library import JAX
from decisionlang.graph.nodes import Node
from decisionlang.ops.library import Library


def on_weights(
    function: Callable[[Library, Values, Any], Any], arrays: Any, fuse_matmul: bool = False
) -> Callable[[Values], Any]:
    @functools.cache
    def prepared(variables: tuple[Node, ...], shapes: tuple[tuple[int, ...], ...]) -> tuple[Any, Any]:
        def flat(tables: list[Any], arrays: Any) -> Any:
            return function(JAX, dict(zip(variables, tables, strict=True)), arrays)

        placed = on_device(arrays)
        return compiled(flat, list(map(np.zeros, shapes)), placed, fuse_matmul=fuse_matmul), placed

    def run(known: Values) -> Any:
        program, placed = prepared(tuple(known), tuple(table.shape for table in known.values()))
        return jax.tree.map(np.asarray, program(list(known.values()), placed))

    return run
