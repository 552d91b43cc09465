"""What a game loop tells a tracker or an agent, as checked values."""

from __future__ import annotations

import numbers
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from decisionlang.analysis.questions import unknown
from decisionlang.data.words import option_finder
from decisionlang.errors import DataError, DecisionError, UsageError, did_you_mean, listed
from decisionlang.graph.nodes import TRUE, Node, Variable
from decisionlang.graph.story import Factor, Feature, Story
from decisionlang.ops.types import BOOL_OPTIONS, NO_OPTION, Array, Kind, OptionSet, Type

_LIST_MARKS = re.compile(r"[\s,;|]+")
_NOT_TAKEN = ("none", "-")


class Observations:
    def __init__(self, story: Story) -> None:
        self.story = story
        self.decisions = {decision.name: decision for decision in story.decisions}
        self.features: dict[str, list[Feature]] = {
            name: [] for name in (*(story.group or ()), *(story.order or ()))
        }
        for feature in story.features:
            self.features.setdefault(feature.variable.name, []).append(feature)

    def read(self, name: str, value: Any) -> list[tuple[Variable, Array]]:
        """None stands for a value that was not seen."""
        if name in self.decisions:
            decision, cell = self.decisions[name], self.decisions[name].cell
            if _says_not_taken(decision, value):
                return [(cell, np.full(1, float(NO_OPTION)))]
            return [(cell, _table(name, cell.type, value, bool(cell.axes)))]
        if name not in self.features:
            raise unknown(name, "a decision or a feature", [*self.decisions, *self.features])
        return [(feature.variable, _feature(name, feature, value)) for feature in self.features[name]]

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


def _says_not_taken(decision: Factor, value: Any) -> bool:
    """A file may hold any non-option there, but in a program any other word is more likely a typing error."""
    if decision.when is TRUE or decision.domain.many or not isinstance(value, str):
        return False
    return value.casefold() in _NOT_TAKEN and option_finder(decision.domain.outcomes)(value) is None


def _feature(name: str, feature: Feature, value: Any) -> Array:
    if feature.equals is not None:
        return np.full(
            1, float(str("" if value is None else value).strip().casefold() == feature.equals.casefold())
        )
    excepted = np.reshape(feature.excepted, np.shape(feature.excepted) + (1,) * (1 + bool(feature.many)))
    table = np.where(excepted, 0.0, _table(name, feature.variable.type, value, bool(feature.many)))
    if feature.whole and (np.nan_to_num(table) % 1).any():
        raise DataError.of(f"`{name}` must be a whole number, not `{value}`")
    return table


def _position(name: str, options: OptionSet, value: Any) -> int:
    position = option_finder(options)(str(value))
    if position is None:
        hint = did_you_mean(str(value), options.options) or f"it can be {listed(options.options, 'or')}"
        raise DataError.of(f"`{value}`, given for `{name}`, is not an option of `{options}`", hint=hint)
    return position


def _table(name: str, type: Type, value: Any, many: bool) -> Array:
    value = value.tolist() if hasattr(value, "tolist") else value
    table = np.full((*type.shape, 1), np.nan)
    if value is None or value != value or (many and value == "?"):
        return table
    if not type.axes:
        if type.kind is Kind.NUMBER and not isinstance(value, numbers.Real):
            raise DataError.of(f"`{name}` must be a number, not `{value}`")
        return np.full(
            1,
            float(
                value if type.kind is Kind.NUMBER else _position(name, type.options or BOOL_OPTIONS, value)
            ),
        )
    options, inner = type.axes[0], type.over(type.axes[1:])
    if many and not inner.axes and isinstance(value, str | int | list | tuple | set | frozenset):
        words = filter(None, _LIST_MARKS.split(str(value))) if isinstance(value, str | int) else value
        return (
            np.isin(np.arange(len(options)), [_position(name, options, word) for word in words])[:, None]
            * 1.0
        )
    if isinstance(value, list | tuple) and len(value) == len(options):
        value = dict(zip(options.options, value, strict=True))
    if not isinstance(value, Mapping) or (many and not inner.axes):
        wanted = (
            "a list of options"
            if many and not inner.axes
            else "a dict, or a list, with a value for each option"
        )
        raise DataError.of(f"`{name}` needs {wanted} of `{options}`, not `{value}`")
    for key, entry in value.items():
        table[_position(name, options, key)] = _table(name, inner, entry, many)
    return table


def as_python(node: Node, value: Array) -> Any:
    """An option's name or number, a bool, or the list of a `many`; None for a decision not taken."""
    if node.axes:
        return [
            option for option, present in zip(node.axes[0].options, value.ravel(), strict=True) if present
        ]
    options, position = node.type.options, int(value.item())
    if options is None:
        return bool(position)
    return (
        None if position < 0 else options.options[position] if options.low is None else options.low + position
    )


def out_of_order(name: str, waiting: str | None) -> DecisionError:
    if waiting is None:
        return UsageError.of(f"`{name}` is already settled on this row", hint="call `next_row()` to move on")
    hint = f"give `{waiting}` first; `observe({waiting}=None)` says that it was not seen"
    return UsageError.of(f"`{name}` comes after `{waiting}`, which is not known yet on this row", hint=hint)


def lacking(step: str, features: list[str]) -> DecisionError:
    if not features:
        return DataError.of(
            f"`{step}` is undefined on this row", hint="a value that it needs is blank, or is 0 / 0"
        )
    hint = f"give it first, as in `observe({features[0]}=…)`"
    return UsageError.of(f"`{step}` needs {listed(features)}, which this row has not been given", hint=hint)
