"""Running part of the expression graph, on NumPy or on JAX."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from decisionlang.graph.nodes import Node, Variable
from decisionlang.ops.library import NUMPY, Library
from decisionlang.ops.types import Array


def descend(roots: Iterable[Node], stop: Callable[[Node], bool] = lambda node: False) -> Iterator[Node]:
    """Each node under `roots` once, arguments first, going no further down where `stop` holds."""
    seen: set[Node] = set()
    waiting = [(root, False) for root in reversed(list(roots))]
    while waiting:
        node, ready = waiting.pop()
        if ready:
            yield node
        elif node not in seen:
            seen.add(node)
            waiting.append((node, True))
            if not stop(node):
                waiting.extend((arg, False) for arg in reversed(node.args))


class Evaluator:
    """Computes `outputs` from `inputs`: the variables, and the highest nodes for which `given` holds."""

    def __init__(self, outputs: Sequence[Node], given: Callable[[Node], bool] = lambda node: False) -> None:
        def is_input(node: Node) -> bool:
            return isinstance(node, Variable) or (bool(node.reads) and given(node))

        nodes = list(descend(outputs, is_input))
        self.outputs = tuple(outputs)
        self.inputs = [node for node in nodes if is_input(node)]
        self._steps = [node for node in nodes if not is_input(node)]
        self._last_reader = {arg: node for node in self._steps for arg in node.args}
        for output in self.outputs:
            self._last_reader.pop(output, None)

    def __call__(self, known: Mapping[Node, Array], xp: Library = NUMPY) -> list[Array]:
        values = {node: known[node] for node in self.inputs}
        with np.errstate(all="ignore"):
            for node in self._steps:
                values[node] = node.compute(xp, [values[arg] for arg in node.args])
                for arg in node.args:
                    if self._last_reader.get(arg) is node:
                        values.pop(arg, None)
        return [values[node] for node in self.outputs]


def evaluate(node: Node, known: Mapping[Node, Array], xp: Library = NUMPY) -> Array:
    return Evaluator([node], known.__contains__)(known, xp)[0]


def over_rows(value: Array, count: int, xp: Library = NUMPY) -> Array:
    """A value that all rows share, repeated for each."""
    return xp.broadcast_to(value, (*value.shape[:-1], count))


def at_rows(value: Array, rows: Array | slice) -> Array:
    return value if value.shape[-1] == 1 else value[..., rows]
