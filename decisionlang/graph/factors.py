"""The factor graph: which variables each step of the story reads, and which it gives.

Staging, the order of evaluation, the plan for summing out and the lints are all read off this graph.
"""

from __future__ import annotations

from collections.abc import Iterable

import networkx as nx

from decisionlang.graph.nodes import Role, Variable, in_order
from decisionlang.graph.story import Carry, Factor, Story, Weight

Step = Factor | Carry | Weight


class FactorGraph:
    """`network` holds variables and the steps that give them; edges out of a carry reach the next row."""

    def __init__(self, story: Story) -> None:
        self.story = story
        self.network = nx.DiGraph()
        self.network.add_nodes_from(each.variable for each in story.weights)
        self.network.add_nodes_from(each.variable for each in story.features)
        for weight in story.weights:
            if weight.population:
                self._add(
                    weight, frozenset().union(*(each.reads for each in weight.population)), [weight.variable]
                )
        for factor in story.factors:
            self._add(factor, factor.reads, factor.variables)
        for carry in story.carries:
            self._add(carry, carry.source.reads, [carry.variable])

    def _add(self, step: Step, reads: Iterable[Variable], gives: Iterable[Variable]) -> None:
        self.network.add_node(step)
        self.network.add_edges_from((variable, step) for variable in in_order(reads))
        self.network.add_edges_from((step, variable) for variable in gives)

    def reads(self, step: Step) -> list[Variable]:
        return list(self.network.predecessors(step))

    def readers(self, variable: Variable) -> list[Step]:
        return list(self.network.successors(variable)) if variable in self.network else []

    def needed_by(self, variables: Iterable[Variable]) -> set[Variable]:
        """These variables, and all that reach them through what is carried or through a population."""
        found = set(variables)
        waiting = list(found)
        while waiting:
            variable = waiting.pop()
            makers = self.network.predecessors(variable) if variable in self.network else ()
            for step in makers:
                fresh = set(self.reads(step)) - found if not isinstance(step, Factor) else set()
                found |= fresh
                waiting += fresh
        return found

    def in_likelihood(self) -> set[Variable]:
        """The variables on which the probability of some decision depends."""
        layers = nx.bfs_layers(self.network.reverse(copy=False), self.story.decisions)
        return {each for layer in layers for each in layer if isinstance(each, Variable)}

    def hidden(self, unobserved: Iterable[Variable], wanted: Iterable[Variable]) -> set[Variable]:
        """What has to be summed out: the states, and the unobserved decisions that something reads."""
        needed = self.needed_by(
            [*wanted, *(each for factor in self.story.factors for each in self.reads(factor))]
        )
        found = {each for each in self.network if isinstance(each, Variable) and each.role is Role.STATE}
        found |= needed.intersection(unobserved)
        lags = [carry for carry in self.story.carries if carry.variable.role is Role.PREVIOUS]
        while fresh := {
            lag.variable
            for lag in lags
            if lag.variable in needed - found and found.intersection(self.reads(lag))
        }:
            found |= fresh
        return found
