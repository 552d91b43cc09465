"""What a game loop tells a tracker or an agent, and the errors for what is missing or out of turn."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from decisionlang.analysis.questions import unknown
from decisionlang.data.words import label
from decisionlang.engine.faults import Obstacle
from decisionlang.engine.live.values import as_python, decision_cell, feature_value
from decisionlang.errors import DataError, DecisionError, Span, SpecError, UsageError, listed
from decisionlang.graph.labels import SEPARATOR
from decisionlang.graph.nodes import Node, Role, Variable, in_order
from decisionlang.graph.story import Carry, Factor, Feature, Story
from decisionlang.ops.types import NEWCOMER, Array


class Observations:
    def __init__(self, story: Story) -> None:
        self.story = story
        self.decisions = {decision.name: decision for decision in story.decisions}
        self.features: dict[str, list[Feature]] = {
            name: [] for name in (*(story.group or ()), *(story.order or ()))
        }
        for feature in story.features:
            self.features.setdefault(feature.variable.name, []).append(feature)
        self._keys = [feature for feature in story.features if feature.within is not None]
        if story.long and story.long.options.from_data:
            hint = f"declare `set {story.long.options} {{ … }}`, or use `filter` on a file"
            raise SpecError.of(
                "row by row, the options of `long` must be known beforehand", story.long.span, hint
            )
        if story.long:
            present = Feature(story.long.present, many=story.long.options)
            self.features[story.long.options.name] = [present]
        self._carries = [
            (carry, inputs)
            for carry in story.carries
            if carry.variable.role is not Role.STATE and (inputs := _to_give(carry, story))
        ]
        self._may_be_blank = {each.variable for each in story.features}
        self._may_be_blank |= {carry.variable for carry, _ in self._carries}

    def read(self, name: str, value: Any) -> list[tuple[Variable, Array]]:
        """None stands for a value that was not seen."""
        if name in self.decisions:
            return [(self.decisions[name].cell, decision_cell(self.decisions[name], value))]
        if name not in self.features:
            raise unknown(name, "a decision or a feature", [*self.decisions, *self.features])
        return [(feature.variable, feature_value(name, feature, value)) for feature in self.features[name]]

    def unsaid(self) -> dict[Variable, Array]:
        """What a row holds before anything is given: blanks, a newcomer, and every option on offer."""
        story = self.story
        found = {each.variable: np.full((*each.variable.type.shape, 1), np.nan) for each in story.features}
        found |= {each.variable: feature_value("", each, NEWCOMER) for each in self._keys}
        found |= dict.fromkeys(story.unobserved, np.zeros(1))
        return found | ({story.long.present: np.ones((len(story.long.options), 1))} if story.long else {})

    def lasting(self, level: int | None) -> list[Variable]:
        """The keys that still hold on a row that opens a group at this level, or none."""
        same = (self.story.group or [])[:level]
        return [each.variable for each in self._keys if each.variable.name in same]

    def with_whole_labels(self, seen: dict[str, Any]) -> dict[str, Any]:
        """An inner group is known by its outer keys too."""
        whole = dict(seen)
        for key in self._keys:
            if key.within and (name := key.variable.name) in seen:
                if absent := [outer for outer in key.within if outer not in seen]:
                    raise UsageError.of(f"`{name}` lies within {listed(absent)}, so give them together")
                whole[name] = SEPARATOR.join(label(str(seen[each])) for each in (*key.within, name))
        return whole

    def decision(self, name: str) -> Factor:
        if name not in self.decisions:
            raise unknown(name, "a decision", list(self.decisions))
        return self.decisions[name]

    def boundaries(self, level: int | None) -> dict[Node, Array]:
        """For a row that opens a group at this level, or none."""
        return {
            each: np.full(1, float(level is not None and at >= level))
            for at, each in enumerate(self.story.opens)
        }

    def level(self, key: str | None) -> int:
        """The level that a `group` key names; the innermost by default."""
        keys = self.story.group or []
        if key is not None and key not in keys:
            raise unknown(key, "a `group` key", keys)
        return max(len(keys) - 1, 0) if key is None else keys.index(key)

    def refuse_forgotten(
        self, given: Collection[Node], level: int | None, value_of: Callable[[Variable], Array]
    ) -> None:
        """What is carried to the next row could not be mended there, so a gap in it is refused now."""
        for carry, inputs in self._carries:
            absent = [each for each in inputs if each not in given]
            if absent and (level is None or carry.level < level) and np.isnan(value_of(carry.variable)).any():
                raise _not_given(carry.variable.name, absent, carry.variable.span)

    def lacking(
        self,
        name: str,
        span: Span | None,
        reads: frozenset[Variable],
        given: Collection[Node],
        value_of: Callable[[Variable], Array],
    ) -> DecisionError:
        """For something that is undefined on this row."""
        known = [each for each in in_order(reads) if each in self._may_be_blank]
        blank = [each for each in known if np.isnan(value_of(each)).any()]
        if absent := [each for each in blank if each.role is Role.FEATURE and each not in given]:
            return _not_given(name, absent, span)
        if not blank:
            cause = "a formula comes to something like 0 / 0, or a probability is not between 0 and 1"
            return DataError.of(f"`{name}` is undefined on this row", span, cause)
        lost = any(each.role is Role.MEMORY for each in blank)
        hint = "a memory is lost for the rest of its group once it reads a blank value" if lost else None
        names = listed(dict.fromkeys(each.name for each in blank))
        return DataError.of(f"`{name}` needs {names}, which this row has no value for", span, hint)


def _to_give(carry: Carry, story: Story) -> list[Variable]:
    """The features that a carry reads; and for a memory the decisions, which it cannot sum out."""
    reads = carry.source.reads
    cells = [each.cell for each in story.decisions if reads.intersection(each.variables)]
    features = [each for each in in_order(reads) if each.role is Role.FEATURE]
    return [*cells, *features] if carry.variable.role is Role.MEMORY else features


def impossible(factor: Factor, cell: Array | None, reason: Obstacle) -> DecisionError:
    """`cell` is what was given for a decision."""
    if cell is None or np.isnan(cell).any():
        problem = "has no value that it could take"
    else:
        value = as_python(factor.cell, cell)
        problem = "cannot be left out" if value is None else f"cannot be `{value}`"
    return DataError.of(f"`{factor.name}` {problem} on this row: {reason.value}", factor.span)


def out_of_order(name: str, waiting: str | None, hint: str | None = None) -> DecisionError:
    if waiting is None:
        return UsageError.of(f"`{name}` is already settled on this row", hint="call `next_row()` to move on")
    hint = hint or f"give `{waiting}` first; `observe({waiting}=None)` says that it was not seen"
    return UsageError.of(f"`{name}` comes after `{waiting}`, which is not known yet on this row", hint=hint)


def _not_given(step: str, absent: list[Variable], span: Span | None) -> DecisionError:
    names = list(dict.fromkeys(each.name for each in absent))
    hint = f"give it first, as in `observe({names[0]}=…)`"
    return UsageError.of(f"`{step}` needs {listed(names)}, which this row has not been given", span, hint)
