"""The logits whose options have a structure: nests, or an order. Each gives a table by outcome."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

from decisionlang.graph import nodes
from decisionlang.graph.laws import Domain
from decisionlang.graph.nodes import IMPOSSIBLE, ZERO, Node, apply, choose

_INFINITE = nodes.constant(float("inf"))


def nested_utility(domain: Domain, utility: Node, nest: Node, scale: Node) -> Node:
    """The utility whose softmax over the open options is the nested logit. `scale` is by option."""
    # A set of its own, since options may serve as the names of their nests.
    nests = replace(nodes.outcomes_of(nest), name="nests")
    scaled = apply("*", scale, utility)
    members = apply("and", domain.open, nodes.same(nodes.every_option(nests), nest))
    totals = nodes.reduce("logsumexp", choose(members, scaled, IMPOSSIBLE), domain.axes)
    own = nodes.pick(totals, [0], [nest])
    adjusted = apply("+", apply("-", scaled, own), apply("/", own, scale))
    return choose(apply("==", scaled, IMPOSSIBLE), IMPOSSIBLE, adjusted)


def ordered_log_table(domain: Domain, score: Node, first_cut: Node, gaps: Sequence[Node]) -> Node:
    """sigmoid(b) - sigmoid(a) is taken as sigmoid(b) sigmoid(-a) (1 - exp(a - b)), which never cancels."""
    cuts = list(itertools.accumulate([first_cut, *gaps], lambda cut, gap: apply("+", cut, gap)))
    past_upper = [*(apply("-", score, cut) for cut in cuts), IMPOSSIBLE]
    short_of_lower = [IMPOSSIBLE, *(apply("-", cut, score) for cut in cuts)]
    widths = apply("log1mexp", nodes.stack(domain.outcomes, [_INFINITE, *gaps, _INFINITE])) if gaps else ZERO
    costs = (apply("softplus", nodes.stack(domain.outcomes, each)) for each in (past_upper, short_of_lower))
    return apply("-", widths, apply("+", *costs))
