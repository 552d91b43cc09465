"""A spec's structure in plain terms: what `compile` prints, and the graph that users see."""

from __future__ import annotations

from collections import Counter
from typing import Any

import networkx as nx

from decisionlang.analysis.plan import Plan
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.nodes import Node, Role, Variable, in_order
from decisionlang.graph.story import Story, Weight


def _label(name: str, value: Node) -> str:
    return f"{name}[{', '.join(map(str, value.axes))}]" if value.axes else name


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
    unwritten = {story.long.present} if story.long else set()
    memories = [carry for carry in story.carries if carry.variable.role is Role.MEMORY]
    return {
        "weights": [
            {
                "name": each.name,
                "kind": each.kind,
                "type": str(each.variable.type),
                "prior": each.prior_span.text,
                "per": each.per.name if each.per else None,
            }
            for each in story.weights
        ],
        "factors": [
            {
                "name": each.name,
                "kind": each.kind,
                "distribution": each.form,
                "reads": _names(each.reads - unwritten),
            }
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
    """The factor graph with text for keys. Each node has a `kind` and a `label`, and a variable a `type`."""
    story, drawn = graph.story, _NamedGraph()
    for feature in story.features:
        drawn.variable(feature.variable, "feature")
    for weight in story.weights:
        drawn.variable(weight.variable, weight.kind)
        if weight.per:
            drawn.population(weight)
    for carry in story.carries:
        drawn.carried(carry.variable)
    for step, factor in enumerate(story.factors, 1):
        is_first = factor.level is not None
        label = f"{factor.form}, on the first row of {_per(story, factor.level)}" if is_first else factor.form
        kind = "decision" if factor.kind == "decision" else "state"
        given = drawn.step(factor.name, label, factor.reads, kind, factor.drawn, step)
        drawn.keys.update(dict.fromkeys(factor.variables, given))
    for mark in story.reports:
        drawn.step(mark.name, "report", mark.node.reads, "report", mark.node, mark.position)
    for carry in story.carries:
        variable, last = carry.variable, drawn.keys.get(carry.source)
        if variable.role is Role.MEMORY:
            end = len(story.factors) + 1
            last = drawn.step(variable.name, "update", carry.source.reads, "memory", variable, end)
        if last:
            drawn.network.add_edge(last, drawn.keys[variable], carried=True)
    return drawn.network


class _NamedGraph:
    def __init__(self) -> None:
        self.network = nx.DiGraph()
        self.keys: dict[Node, str] = {}
        self._counts: Counter[str] = Counter()

    def _add(self, name: str, **attributes: Any) -> str:
        self._counts[name] += 1
        key = name if self._counts[name] == 1 else f"{name}#{self._counts[name]}"
        self.network.add_node(key, **attributes)
        return key

    def variable(self, variable: Variable, kind: str, name: str | None = None, **attributes: Any) -> None:
        label, type = _label(variable.name, variable), str(variable.type)
        self.keys[variable] = self._add(
            name or variable.name, kind=kind, label=label, type=type, **attributes
        )

    def population(self, weight: Weight) -> None:
        reads = frozenset().union(*(node.reads for node in weight.population))
        if reads:
            factor = self._add(f"{weight.name} ~", kind="factor", label=weight.prior_name, step=0)
            self.network.add_edges_from((self.keys[each], factor) for each in in_order(reads))
            self.network.add_edge(factor, self.keys[weight.variable])

    def carried(self, variable: Variable) -> None:
        if variable.role is not Role.PREVIOUS:
            self.variable(variable, variable.role.value, f"{variable.name} (carried)", step=0)
        elif variable.name in self.network:
            self.keys[variable] = variable.name
        else:
            self.variable(variable, "memory", step=0)

    def step(
        self, name: str, form: str, reads: frozenset[Variable], kind: str, value: Node, step: int
    ) -> str:
        """Adds a factor and what it gives, and returns the latter's key."""
        sign = "~" if kind in ("decision", "state") else "="
        factor = self._add(f"{name} {sign}", kind="factor", label=form, step=step)
        self.network.add_edges_from(
            (self.keys[each], factor) for each in in_order(reads) if each in self.keys
        )
        given = self._add(name, kind=kind, label=_label(name, value), type=str(value.type), step=step)
        self.network.add_edge(factor, given)
        return given
