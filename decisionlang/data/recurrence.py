"""Working out what is carried from row to row and known for sure: memories, and `previous`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import networkx as nx
import numpy as np

from decisionlang.data.lanes import Lanes, lay_out
from decisionlang.graph import nodes
from decisionlang.graph.evaluator import Evaluator, evaluate, over_rows
from decisionlang.graph.nodes import TRUE, Node, Role, Variable, apply
from decisionlang.graph.story import Carry, Factor, Story
from decisionlang.ops.library import NUMPY, Library
from decisionlang.ops.types import Array, Kind

# Past this many steps, compiling the loop costs less than running it in Python.
_LONG_LOOP = 4000
_COMPILED_LANES = 256
_CARRIED = (Role.MEMORY, Role.PREVIOUS)

Compile = Callable[[Callable[..., list[Array]], Sequence[Array], Lanes], list[Array]]
"""Runs `function(library, arrays, lanes)` as a compiled program."""


class Recurrence:
    """Variables defined in terms of each other: a carried one by the row before, a decision by its own."""

    def __init__(self, definitions: Mapping[Variable, Node]) -> None:
        self.variables = list(definitions)
        self._carried = [variable for variable in definitions if variable.role in _CARRIED]
        self._evaluators = {
            variable: Evaluator(
                [node], lambda node: not node.reads & definitions.keys() and _is_outside(node)
            )
            for variable, node in definitions.items()
        }
        inputs = (node for evaluator in self._evaluators.values() for node in evaluator.inputs)
        self.inputs = [node for node in dict.fromkeys(inputs) if node not in definitions]

    def run(self, xp: Library, arrays: Sequence[Array], lanes: Lanes) -> list[Array]:
        """Each variable on every row, from the values of `inputs`."""
        ticks, width = lanes.rows.shape
        given = dict(zip(self.inputs, arrays, strict=True))
        varying = [node for node in self.inputs if given[node].shape[-1] > 1]

        def step(carried: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
            known = (
                given | dict(zip(varying, row, strict=True)) | dict(zip(self._carried, carried, strict=True))
            )

            def value(variable: Variable) -> Array:
                return over_rows(self._evaluators[variable](known, xp)[0], width, xp)

            for variable in self.variables:
                if variable.role not in _CARRIED:
                    known[variable] = value(variable)
            return [value(variable) for variable in self._carried], [known[each] for each in self.variables]

        start = [xp.zeros((*variable.type.shape, width)) for variable in self._carried]
        history = xp.scan(
            step, start, [xp.moveaxis(given[node][..., lanes.rows], -2, 0) for node in varying], ticks
        )
        return [
            xp.moveaxis(each, 0, -2).reshape(*each.shape[1:-1], -1)[..., lanes.places] for each in history
        ]


def _is_outside(node: Node) -> bool:
    """It can be computed before the loop, on one library."""
    return len({variable.role is Role.WEIGHT for variable in node.reads}) == 1


def settled(decision: Factor) -> dict[Variable, Node]:
    """What the cell and the `when` tell of each of a decision's variables; NaN where it is unobserved."""
    cells: list[Node] = [decision.cell]
    if many := decision.domain.many:
        cells = [nodes.pick(decision.cell, [0], [nodes.option(many, at)]) for at in range(len(many))]
    if decision.when is not TRUE:
        absent = decision.otherwise
        cells = [
            nodes.choose(
                apply("blank", cell),
                nodes.choose(decision.when, cell, absent),
                nodes.choose(apply("<", cell, nodes.ZERO), absent, cell),
            )
            for cell in cells
        ]
    return dict(zip(decision.variables, cells, strict=True))


def known_source(story: Story, carry: Carry) -> Node:
    """What is carried, as the data tells it: a cell shows whether a `when` held, even a hidden one."""
    source = carry.source
    for decision in story.decisions:
        if (
            carry.variable.role is Role.PREVIOUS
            and carry.source is decision.when
            and not decision.domain.many
        ):
            source = nodes.choose(
                apply("blank", decision.cell), source, apply(">=", decision.cell, nodes.ZERO)
            )
    return source


def resolve(story: Story, values: dict[Node, Array], count: int, compile: Compile | None) -> None:
    """Adds each decision, and all that is carried without weights, to `values`."""
    definitions = {variable: node for each in story.decisions for variable, node in settled(each).items()}
    # What was observed stays so, whatever a what-if changes afterwards.
    definitions |= {flag: node for flag, node in story.unobserved.items() if flag not in values}
    definitions |= {
        carry.variable: known_source(story, carry)
        for carry in story.carries
        if carry.variable.role in _CARRIED and not carry.variable.learned
    }
    needs = nx.DiGraph()
    needs.add_nodes_from(definitions)
    needs.add_edges_from(
        (read, each) for each, node in definitions.items() for read in node.reads & definitions.keys()
    )
    stages = nx.condensation(needs)
    for stage in nx.topological_sort(stages):
        group = {each: node for each, node in definitions.items() if each in stages.nodes[stage]["members"]}
        variable, node = next(iter(group.items()))
        if len(group) > 1 or variable in node.reads:
            values.update(zip(group, _loop(story, Recurrence(group), values, compile), strict=True))
        else:
            value = over_rows(evaluate(node, values), count)
            values[variable] = np.roll(value, 1, axis=-1) if variable.role in _CARRIED else value


def _loop(
    story: Story, recurrence: Recurrence, values: dict[Node, Array], compile: Compile | None
) -> list[Array]:
    arrays = Evaluator(recurrence.inputs, values.__contains__)(values)
    opens = sequence_opens(story, recurrence.variables, values)
    lanes = lay_out(opens)
    reads_a_map = any(node.type.kind is Kind.MAP for node in recurrence.inputs)
    if compile and len(lanes.rows) > _LONG_LOOP and not reads_a_map:
        return compile(recurrence.run, arrays, lay_out(opens, _COMPILED_LANES))
    return recurrence.run(NUMPY, arrays, lanes)


def sequence_opens(story: Story, variables: Sequence[Variable], values: Mapping[Node, Array]) -> Array:
    """The rows on which none of these variables remembers anything."""
    level = min(carry.level for carry in story.carries if carry.variable in variables)
    return values[story.opens[level]] == 1
