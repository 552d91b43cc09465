"""The plan for summing out: which factors touch hidden values, and where those values can be merged."""

from __future__ import annotations

import bisect
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from decisionlang import limits
from decisionlang.errors import DecisionError, SpecError
from decisionlang.graph import distributions, nodes
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.laws import Domain
from decisionlang.graph.nodes import Node, Role, Variable
from decisionlang.graph.story import Carry, Factor
from decisionlang.ops.types import BOOL, BOOL_OPTIONS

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
    return factor.law.certain is not None and not factor.law.certain.reads_weights and not factor.domain.many


def combinations(variables: Collection[Variable]) -> int:
    return math.prod(len(nodes.outcomes_of(variable)) for variable in variables)


class Plan:
    """With `relays`, some of its factors stand in for one of the story's; see `_relayed`.

    `entering` is carried, and hidden whether or not anything reads it.
    """

    def __init__(
        self,
        graph: FactorGraph,
        unobserved: Collection[Variable] = (),
        probes: Sequence[Probe] = (),
        relays: bool = False,
        entering: Collection[Variable] = (),
    ) -> None:
        story = self.story = graph.story
        self.unobserved = set(unobserved)
        self.hidden = graph.hidden(unobserved, [variable for probe in probes for variable in probe.reads])
        self.hidden.update(entering)
        self._positions = {
            step: position
            for position, factor in enumerate(story.factors)
            if self.hidden.intersection([*graph.reads(factor), *factor.variables])
            for step in (_relayed(factor, self.hidden) if relays else [factor])
        }
        self.factors = list(self._positions)
        self.hidden |= {each for step in self.factors for each in step.variables if each.role is Role.STATE}
        self.probes = [probe for probe in probes if self.hidden & probe.reads]
        carries = [carry for carry in story.carries if carry.variable in self.hidden]
        self.carries: list[Carry] = sorted(carries, key=lambda carry: _rank(carry.variable))
        self.level = min((carry.level for carry in self.carries), default=None)
        self.legs = self._legs() if self.factors else []

    def _steps_before(self, probe: Probe) -> int:
        return bisect.bisect_left(list(self._positions.values()), probe.position)

    def _last_uses(self) -> dict[Variable, float]:
        """For each variable, the number of the last factor that reads it; probes sit between factors."""
        uses: list[tuple[float, frozenset[Variable]]] = list(enumerate(each.reads for each in self.factors))
        uses += [(self._steps_before(probe) - 0.5, probe.reads) for probe in self.probes]
        uses += [(math.inf, carry.source.reads) for carry in self.carries]
        return {variable: at for at, reads in sorted(uses, key=lambda use: use[0]) for variable in reads}

    def _fan(self, factor: Factor) -> int:
        """At most how many ways one combination can go, on a row within a sequence."""
        if factor.kind == "decision":
            return combinations(self.unobserved & self.hidden & set(factor.variables))
        opens_sequence = factor.level is not None and factor.level == self.level
        return 1 if opens_sequence or is_certain(factor) else combinations(factor.variables)

    def _stands_alone(self, factor: Factor, live: tuple[Variable, ...]) -> bool:
        reads_data = any(each.role is not Role.WEIGHT for each in factor.reads - self.hidden)
        is_wide = factor.kind == "update" and self._fan(factor) > 2
        return is_wide and not reads_data and combinations(live) >= _WORTH_A_MATRIX

    def _legs(self) -> list[Leg]:
        legs: list[Leg] = []
        factors: list[Factor] = []
        live, last_use = [tuple(carry.variable for carry in self.carries)], self._last_uses()
        waiting = sorted(self.probes, key=lambda probe: probe.position)
        mergeable, was_alone, fan = False, False, 1

        def cut(step: int) -> None:
            asked = tuple(probe for probe in waiting if self._steps_before(probe) <= step)
            legs.append(Leg(tuple(factors), tuple(live), asked))
            del waiting[: len(asked)], factors[:], live[:-1]

        for step, factor in enumerate(self.factors):
            alone, ways = self._stands_alone(factor, live[-1]), self._fan(factor)
            # Merging pays before the paths multiply; one doubling alone is cheaper than a leg.
            splits = alone or was_alone or (mergeable and ways > 1 and fan * ways > 2)
            if (waiting and self._steps_before(waiting[0]) <= step) or (splits and factors):
                cut(step)
                mergeable, fan = False, 1
            seen = [*live[-1], *self.hidden.intersection(factor.variables)]
            factors.append(factor)
            live.append(tuple(sorted((each for each in seen if last_use.get(each, -1) > step), key=_rank)))
            mergeable |= len(live[-1]) < len(seen) and (factor.level is None or factor.level != self.level)
            was_alone, fan = alone, fan * ways
        if waiting:
            cut(len(self.factors))
        cut(len(self.factors))
        return legs

    @property
    def nominal_states(self) -> int:
        return combinations([factor.variables[0] for factor in self.story.states])

    @property
    def nominal_cost(self) -> int:
        """The most transitions that one row could need."""
        return sum(combinations(leg.live[0]) * math.prod(map(self._fan, leg.factors)) for leg in self.legs)

    def refuse_vast(self) -> None:
        """Without data, only the first values that read nothing are sure to be reachable."""
        count = 1
        for factor in self.story.states:
            if factor.level is not None and factor.law.possible.op == "constant":
                count *= int((factor.law.possible.detail == 1).sum())
                if count > limits.JOINT_STATES:
                    raise too_many_states(factor)


def _relayed(factor: Factor, hidden: set[Variable]) -> list[Factor]:
    """Splits `mix(p, fresh, value)`, where `fresh` reads nothing hidden, into three steps.

    The paths that draw afresh first meet in one spare value, and spread out from there. A set of n
    options then needs some 3 n transitions, not n squared.
    """
    mixed = factor.law.mixed
    if factor.kind != "update" or mixed is None or len(factor.domain.outcomes) < _WORTH_A_MATRIX:
        return [factor]
    share, fresh, kept = mixed
    if fresh.certain is not None:
        share, fresh, kept = nodes.apply("-", nodes.ONE, share), kept, fresh
    if fresh.log_table.reads & hidden or kept.certain is None:
        return [factor]
    new = factor.variables[0]
    redraws = Variable(f"{new.name} is drawn afresh", Role.STATE, BOOL, new.span)
    relay = Variable(new.name, Role.STATE, new.type, new.span)
    spare, coin = nodes.constant(len(factor.domain.outcomes), new.type), Domain(BOOL_OPTIONS)
    law = distributions.lower(distributions.call("chance", share), coin)
    stays = nodes.apply("and", factor.when, nodes.apply("not", redraws))
    before = spare if factor.when is nodes.TRUE else nodes.choose(redraws, spare, factor.otherwise)
    return [
        replace(factor, variables=(redraws,), domain=coin, law=law, otherwise=nodes.FALSE, masks=()),
        replace(factor, variables=(relay,), law=kept, when=stays, otherwise=before),
        replace(factor, law=fresh, when=nodes.same(relay, spare), otherwise=relay),
    ]


def too_many_states(factor: Factor) -> DecisionError:
    return SpecError.of(
        f"at `{factor.name}`, more than {limits.JOINT_STATES:,} combinations of hidden values are reachable",
        factor.variables[0].span,
        "use fewer or smaller states; what follows from the data alone is cheaper as a `memory`",
    )


def too_many_transitions(factor: Factor) -> DecisionError:
    return SpecError.of(
        f"at `{factor.name}`, summing out the hidden values of this data takes too many transitions",
        factor.variables[0].span,
        "rows with the same inputs share their transitions, so round the features that the states read; "
        "or use fewer states, or fewer rows",
    )


def _rank(variable: Variable) -> tuple[str, int]:
    """Keeps a state's versions in the same place, so that equal combinations get equal numbers."""
    return variable.name, variable.serial
