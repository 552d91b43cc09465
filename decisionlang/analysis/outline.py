"""A spec's structure in plain terms: what `compile` prints, and the graph that users see."""

from __future__ import annotations

from typing import Any

import networkx as nx

from decisionlang.analysis.plan import Plan
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.nodes import Node, Role, Variable, in_order
from decisionlang.graph.story import Story


def _label(variable: Variable) -> str:
    return f"{variable.name}[{', '.join(map(str, variable.axes))}]" if variable.axes else variable.name


def _names(variables: frozenset[Variable]) -> list[str]:
    return list(
        dict.fromkeys(
            each.name.partition("[")[0] for each in in_order(variables) if each.role is not Role.BOUNDARY
        )
    )


def _per(story: Story, level: int | None) -> str:
    return "row" if level is None else story.group[level] if story.group else "the table"


def outline(graph: FactorGraph) -> dict[str, Any]:
    story, plan = graph.story, Plan(graph)
    memories = [carry for carry in story.carries if carry.variable.role is Role.MEMORY]
    return {
        "weights": [
            {
                "name": each.name,
                "kind": each.kind,
                "type": str(each.variable.type),
                "prior": each.prior_span.text,
            }
            for each in story.weights
        ],
        "factors": [
            {"name": each.name, "kind": each.kind, "distribution": each.form, "reads": _names(each.reads)}
            for each in story.factors
        ],
        "states": [
            {"name": each.name, "type": str(each.drawn.type), "per": _per(story, each.level)}
            for each in story.states
        ],
        "memories": [
            {"name": each.variable.name, "type": str(each.variable.type), "per": _per(story, each.level)}
            for each in memories
        ],
        "joint_states": {"nominal": plan.nominal_states, "reachable": None, "cost_per_row": plan.nominal_cost}
        if story.states
        else None,
    }


def named_graph(graph: FactorGraph) -> nx.DiGraph:
    """The factor graph with text for keys. Each node has a `kind`, a `label`, and a `type` if it is a variable."""
    story, network = graph.story, nx.DiGraph()
    keys: dict[Node, str] = {}

    def add(name: str, kind: str, label: str, variables: tuple[Node, ...] = (), **attributes: Any) -> str:
        key = next(
            key for n in range(len(network) + 1) if (key := f"{name}#{n + 1}" if n else name) not in network
        )
        network.add_node(key, kind=kind, label=label, **attributes)
        keys.update(dict.fromkeys(variables, key))
        return key

    def connect(reads: frozenset[Variable], key: str) -> None:
        network.add_edges_from((keys[each], key) for each in in_order(reads) if each in keys)

    for kind, variable in [
        *(("feature", each.variable) for each in story.features),
        *((w.kind, w.variable) for w in story.weights),
    ]:
        add(variable.name, kind, _label(variable), (variable,), type=str(variable.type))
    for carry in story.carries:
        variable, kind = carry.variable, "state" if carry.variable.role is Role.STATE else "memory"
        if variable.role is Role.PREVIOUS and variable.name in network:
            keys[variable] = variable.name
        else:
            name = variable.name if variable.role is Role.PREVIOUS else f"{variable.name} (carried)"
            add(name, kind, _label(variable), (variable,), type=str(variable.type), step=0)
    for step, factor in enumerate(story.factors, 1):
        key = add(f"{factor.name} ~", "factor", factor.form, step=step)
        connect(factor.reads, key)
        kind = "decision" if factor.kind == "decision" else "state"
        network.add_edge(
            key, add(factor.name, kind, factor.name, factor.variables, type=str(factor.drawn.type), step=step)
        )
    for mark in story.reports:
        connect(
            mark.node.reads, add(mark.name, "report", mark.name, type=str(mark.node.type), step=mark.position)
        )
    for carry in story.carries:
        variable, last = carry.variable, keys.get(carry.source)
        if variable.role is Role.MEMORY:
            last = add(
                variable.name,
                "memory",
                _label(variable),
                type=str(variable.type),
                step=len(story.factors) + 1,
            )
            connect(carry.source.reads, last)
        if last:
            network.add_edge(last, keys[variable], carried=True)
    return network
