"""Python's values as checked tables of one row, and back."""

from __future__ import annotations

import numbers
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from decisionlang.data import grids
from decisionlang.data.cells import is_unobserved
from decisionlang.data.labels import position_or_newcomer
from decisionlang.data.numerals import widened
from decisionlang.data.words import is_blank, label, option_finder
from decisionlang.errors import DataError, did_you_mean, listed
from decisionlang.graph.nodes import TRUE, MapVariable, Node
from decisionlang.graph.story import Factor, Feature
from decisionlang.ops.types import BOOL_OPTIONS, NO_OPTION, Array, Kind, OptionSet, Type

_LIST_MARKS = re.compile(r"[\s,;|]+")
NOT_TAKEN = ("none", "-")
"""Words for a decision whose `when` was false."""


def decision_cell(decision: Factor, value: Any) -> Array:
    if _says_not_taken(decision, value):
        return np.full(1, float(NO_OPTION))
    return _table(decision.name, decision.cell.type, value, bool(decision.cell.axes))


def _says_not_taken(decision: Factor, value: Any) -> bool:
    """A file may hold any non-option there, but in a program any other word is more likely a typing error."""
    if decision.when is TRUE or decision.domain.many or not isinstance(value, str):
        return False
    return value.casefold() in NOT_TAKEN and option_finder(decision.domain.outcomes)(value) is None


def feature_value(name: str, feature: Feature, value: Any) -> Array:
    if isinstance(feature.variable, MapVariable):
        return grids.given(feature.variable, value)
    if feature.equals is not None:
        text, sought = label("" if value is None else str(value)), label(feature.equals)
        return np.full(1, float(text.casefold() == sought.casefold() if sought else is_blank(text, ())))
    excepted = np.reshape(feature.excepted, np.shape(feature.excepted) + (1,) * (1 + bool(feature.many)))
    table = np.where(excepted, 0.0, _table(name, feature.variable.type, value, bool(feature.many)))
    if feature.whole and (np.nan_to_num(table) % 1).any():
        raise DataError.of(f"`{name}` must be a whole number, not `{value}`")
    return table


def _position(name: str, options: OptionSet, value: Any) -> int:
    if options.from_data:
        return position_or_newcomer(options, label(str(value)))
    position = option_finder(options)(str(value))
    if position is None:
        hint = did_you_mean(str(value), options.options) or f"it can be {listed(options.options, 'or')}"
        raise DataError.of(f"`{value}`, given for `{name}`, is not an option of `{options}`", hint=hint)
    return position


def _says_unseen(options: OptionSet, value: Any) -> bool:
    return isinstance(value, str) and is_unobserved(value, ()) and option_finder(options)(value) is None


def _table(name: str, type: Type, value: Any, many: bool) -> Array:
    if getattr(value, "dtype", None) in (np.float32, np.float16):
        value = widened(np.asarray(value))
    value = value.tolist() if hasattr(value, "tolist") else value
    table = np.full((*type.shape, 1), np.nan)
    if value is None or (value == value) is not True or (many and _says_unseen(type.axes[-1], value)):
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
        return [_option(node.axes[0], int(position)) for position in np.flatnonzero(value)]
    options, position = node.type.options, int(value.item())
    return None if position < 0 else _option(options, position) if options else bool(position)


def _option(options: OptionSet, position: int) -> str | int:
    return options.options[position] if options.low is None else options.low + position
