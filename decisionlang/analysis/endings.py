"""The updates on a group's last row that nothing will ever read."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from decisionlang.graph.nodes import FALSE, Variable, apply
from decisionlang.graph.story import Factor, Story


def without_idle_updates(story: Story, wanted: Iterable[Variable] = ()) -> Story:
    """The same story, but an update below the last decision is skipped where it leads nowhere.

    So a feature that only such an update reads may be blank there. `wanted` is read on every row.
    """
    factors, per_row, wanted = list(story.factors), len(story.closes), set(wanted)
    levels = {state.name: per_row if state.level is None else state.level for state in story.states}
    # For each factor, the level of group at whose end nothing reads it; -1 if something always may.
    lasts: dict[Factor, int] = {}
    for at, factor in reversed(list(enumerate(story.factors))):
        if factor.kind == "decision":
            break
        readers = [level for later, level in lasts.items() if later.reads.intersection(factor.variables)]
        is_read = factor.kind == "state" or wanted.intersection(factor.variables)
        level = lasts[factor] = -1 if is_read else min([levels.get(factor.name, per_row), *readers])
        if factor.kind == "update" and level >= 0:
            goes_on = apply("not", story.closes[level]) if level < per_row else FALSE
            factors[at] = replace(factor, when=apply("and", goes_on, factor.when))
    return replace(story, factors=factors)
