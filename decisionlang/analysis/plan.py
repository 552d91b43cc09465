"""The plan for summing out: which factors touch hidden values, and where those values can be merged."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from decisionlang import limits
from decisionlang.errors import DecisionError, SpecError
from decisionlang.graph import nodes
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.nodes import Node, Role, Variable
from decisionlang.graph.story import Carry, Factor
from decisionlang.graph.zeros import reads_weights

# From this many combinations up, a step that reads no data is worth a matrix product of its own.
_WORTH_A_MATRIX = 8


@dataclass(frozen=True, eq=False)
class Probe:
    """Asks for the mean of each `exp(table)`, given all that stands above `position`."""

    position: int
    log_tables: tuple[Node, ...]
    via: Variable | None = None
    """Splits the answer by this state."""
    smooth: bool = False
    """Given all the rows of the sequence instead."""

    @property
    def reads(self) -> frozenset[Variable]:
        return frozenset().union(*(table.reads for table in self.log_tables), [self.via] if self.via else [])

    @property
    def shape(self) -> tuple[int, int]:
        return len(nodes.outcomes_of(self.via)) if self.via else 1, sum(t.type.size for t in self.log_tables)


@dataclass(frozen=True, eq=False)
class Leg:
    """Consecutive factors, after which equal combinations of the live variables are merged."""

    factors: tuple[Factor, ...]
    live: tuple[tuple[Variable, ...], ...]
    """The hidden variables still needed on entering, and after each factor."""
    probes: tuple[Probe, ...]
    """Asked at its end."""


def is_certain(factor: Factor) -> bool:
    return factor.law.certain is not None and not reads_weights(factor.law.certain) and not factor.domain.many


def combinations(variables: Collection[Variable]) -> int:
    return math.prod(len(nodes.outcomes_of(variable)) for variable in variables)


class Plan:
    def __init__(
        self, graph: FactorGraph, unobserved: Collection[Variable] = (), probes: Sequence[Probe] = ()
    ) -> None:
        story = self.story = graph.story
        self.unobserved = set(unobserved)
        self.hidden = graph.hidden(unobserved, [variable for probe in probes for variable in probe.reads])
        self.factors = [
            factor
            for factor in story.factors
            if self.hidden.intersection([*graph.reads(factor), *factor.variables])
        ]
        self.probes = [probe for probe in probes if self.hidden & probe.reads]
        self.carries: list[Carry] = sorted(
            (carry for carry in story.carries if carry.variable in self.hidden),
            key=lambda c: _rank(c.variable),
        )
        self.level = min((carry.level for carry in self.carries), default=None)
        self._last_use = self._last_uses(graph)
        self.opening = self._opening()
        self.legs = self._legs() if self.factors else []

    def _position(self, factor: Factor) -> int:
        return self.story.factors.index(factor)

    def _last_uses(self, graph: FactorGraph) -> dict[Variable, float]:
        """For each hidden variable, the position of its last reader; probes sit between factors."""
        positions: dict[object, int] = {factor: at for at, factor in enumerate(self.story.factors)}
        last: dict[Variable, float] = {}
        for variable in self.hidden:
            readers = [
                step for step in graph.readers(variable) if step in self.factors or step in self.carries
            ]
            uses = [positions.get(step, math.inf) for step in readers]
            uses += [probe.position - 0.5 for probe in self.probes if variable in probe.reads]
            last[variable] = max(uses, default=-1)
        return last

    def _opening(self) -> int:
        """How many factors at the very top only draw a sequence's first states."""
        earliest = min((probe.position for probe in self.probes), default=math.inf)
        for count, factor in enumerate(self.factors):
            opens = factor.kind == "state" and factor.level is not None and factor.level == self.level
            if not opens or self._position(factor) >= earliest:
                return count
        return len(self.factors)

    def _branches(self, factor: Factor) -> bool:
        if factor.kind == "decision":
            return bool(self.unobserved.intersection(factor.variables))
        return not is_certain(factor)

    def _stands_alone(self, factor: Factor, live: tuple[Variable, ...]) -> bool:
        reads_data = any(each.role is not Role.WEIGHT for each in factor.reads - self.hidden)
        is_update = factor.kind == "update" and self._branches(factor)
        return is_update and not reads_data and combinations(live) >= _WORTH_A_MATRIX

    def _legs(self) -> list[Leg]:
        legs: list[Leg] = []
        factors: list[Factor] = []
        live = [tuple(carry.variable for carry in self.carries)]
        waiting = sorted(self.probes, key=lambda probe: probe.position)
        mergeable = was_alone = False

        def cut(position: float) -> None:
            asked = tuple(probe for probe in waiting if probe.position <= position)
            legs.append(Leg(tuple(factors), tuple(live), asked))
            del waiting[: len(asked)], factors[:], live[:-1]

        for count, factor in enumerate(self.factors):
            position, alone = self._position(factor), self._stands_alone(factor, live[-1])
            splits = count >= self.opening and (alone or was_alone or (mergeable and self._branches(factor)))
            if (waiting and waiting[0].position <= position) or (splits and factors):
                cut(position)
                mergeable = False
            seen = [*live[-1], *self.hidden.intersection(factor.variables)]
            factors.append(factor)
            live.append(tuple(sorted((each for each in seen if self._last_use[each] > position), key=_rank)))
            mergeable |= count >= self.opening and len(live[-1]) < len(seen)
            was_alone = alone
        if waiting:
            cut(math.inf)
        cut(math.inf)
        return legs

    @property
    def nominal_states(self) -> int:
        return combinations([factor.variables[0] for factor in self.story.states])

    @property
    def nominal_cost(self) -> int:
        """The most transitions that one row could need."""
        return sum(
            combinations(leg.live[0])
            * combinations([f.variables[0] for f in leg.factors if self._branches(f) and f.level is None])
            for leg in self.legs
        )

    def refuse_vast(self) -> None:
        """Without data, only the first values that read nothing are sure to be reachable."""
        count = 1
        for factor in self.story.states:
            if factor.level is not None and factor.law.possible.op == "constant":
                count *= int((factor.law.possible.detail == 1).sum())
                if count > limits.JOINT_STATES:
                    raise too_many_states(factor)


def too_many_states(factor: Factor) -> DecisionError:
    return SpecError.of(
        f"at `{factor.name}`, more than {limits.JOINT_STATES:,} combinations of hidden values can be alive at once",
        factor.variables[0].span,
        "use fewer or smaller states; what follows from the data alone is cheaper as a `memory`",
    )


def _rank(variable: Variable) -> tuple[str, int]:
    """Keeps a state's versions in the same place, so that equal combinations get equal numbers."""
    return variable.name, variable.serial
