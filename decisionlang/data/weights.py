"""Values for a spec's weights, as the user gives them."""

from __future__ import annotations

import json
import math
import numbers
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from decisionlang.data.labels import positions_of
from decisionlang.data.population import Values
from decisionlang.data.words import label as as_label
from decisionlang.data.words import option_finder
from decisionlang.errors import DataError, DecisionError, Diagnostic, did_you_mean, listed
from decisionlang.files import FilePath, read_text
from decisionlang.graph.nodes import Node
from decisionlang.graph.story import Story, Weight
from decisionlang.ops.tables import entry_names
from decisionlang.ops.types import Array, OptionSet

__all__ = [
    "Strangers",
    "Values",
    "check_range",
    "complete",
    "draw_count",
    "partial",
    "read_json",
    "refuse_missing",
    "unbalanced",
]

Strangers = dict[str, dict[str, None]]
"""For each `per` key, the labels that weights were given for and that its set lacks."""

# Published shares are rounded, so they need not add up exactly.
_SHARE_TOLERANCE = 0.02
_ENTRY = re.compile(r"\s*([^\[\]\s]+)\s*(?:\[(.*)\])?\s*")


def read_json(path: FilePath) -> Mapping[str, Any]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(table := dict(pairs)) < len(pairs):
            names = [name for name, _ in pairs]
            raise DataError.of(f"`{max(names, key=names.count)}` is given twice in {path}")
        return table

    try:
        given = json.loads(read_text(path, DataError), object_pairs_hook=unique)
    except json.JSONDecodeError as fault:
        message = f"{path} is neither a saved fit nor JSON: {fault.msg.lower()} on line {fault.lineno}"
        raise DataError.of(
            message, hint='weights are written as in {"slip": 0.1, "asc": {"car": 1}}'
        ) from None
    except (RecursionError, ValueError):
        raise DataError.of(f"{path} is nested too deeply, or has too long a number") from None
    if not isinstance(given, dict):
        raise DataError.of(f"{path} must hold one JSON object, from each weight's name to its value")
    return given


def partial(story: Story, given: Mapping[str, Any], strangers: Strangers | None = None) -> Values:
    """The entries that are given, and NaN elsewhere. A key is a name, or an entry such as `asc[car]`.

    A label that the data lacks is an error, unless `strangers` is there to collect it.
    """
    weights = {weight.name: weight for weight in story.weights}
    values: Values = {w.variable: np.full((*w.variable.type.shape, 1), np.nan) for w in story.weights}
    for key, value in given.items():
        parts = _ENTRY.fullmatch(str(key))
        name = parts[1] if parts else str(key)
        if name not in weights:
            hint = did_you_mean(name, weights) or (f"its weights are {listed(weights)}" if weights else None)
            raise DataError.of(f"the spec has no weight `{name}`", hint=hint)
        for option in reversed(re.split(r",|\]\s*\[", parts[2]) if parts and parts[2] is not None else []):
            value = {option.strip(): value}
        _fill(values[weights[name].variable], weights[name].variable.axes, value, name, strangers)
    for weight in story.weights:
        check_range(weight, values[weight.variable][..., 0])
    return values


def _is_number(value: Any) -> bool:
    return (
        isinstance(value, numbers.Real) and not isinstance(value, bool) and abs(float(str(value))) < math.inf
    )


def _plain_numbers(value: Any) -> Array | None:
    """An array, or a flat list, as long as it holds only finite numbers. The rest goes entry by entry."""
    if isinstance(value, list | tuple) and set(map(type, value)) <= {float, int, np.float64}:
        value = np.array(value)
    is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "fiu" and not np.ma.is_masked(value)
    return value if is_numeric and np.isfinite(value).all() else None


def _fill(
    table: Array, axes: tuple[OptionSet, ...], value: Any, label: str, strangers: Strangers | None
) -> None:
    if axes and axes[0].from_data and not _is_number(value):
        _fill_by_label(table, axes[0], value, label, strangers)
        return
    if axes and isinstance(value, Mapping) and tuple(value) == axes[0].options:
        value = list(value.values())
    if (plain := _plain_numbers(value)) is not None and plain.shape == table.shape[:-1]:
        table[..., 0] = plain
        return
    if hasattr(value, "tolist"):
        # A pandas series is matched by its labels, unless these only count its entries.
        labelled = hasattr(value, "to_dict") and all(isinstance(key, str) for key in value.index)
        value = value.to_dict() if labelled else value.tolist()
    if _is_number(value):
        table[...] = value
    elif axes and isinstance(value, list | tuple) and len(value) == len(axes[0]):
        for part, option, entry in zip(table, axes[0].options, value, strict=True):
            _fill(part, axes[1:], entry, f"{label}[{option}]", strangers)
    elif axes and isinstance(value, Mapping):
        find = option_finder(axes[0])
        for key, entry in value.items():
            position = find(str(key))
            if position is None or position < 0:
                hint = did_you_mean(str(key), axes[0].options) or f"its options are {listed(axes[0].options)}"
                raise DataError.of(
                    f"`{key}`, given for `{label}`, is not an option of `{axes[0]}`", hint=hint
                )
            _fill(table[position], axes[1:], entry, f"{label}[{key}]", strangers)
    else:
        wanted = f"a number for each option of `{axes[0]}`" if axes else "one finite number"
        shown = f'the text "{value[:60]}"' if isinstance(value, str) else f"`{str(value)[:60]}`"
        raise DataError.of(f"`{label}` needs {wanted}, not {shown}")


def _fill_by_label(
    table: Array, labels: OptionSet, value: Any, name: str, strangers: Strangers | None
) -> None:
    value = value.to_dict() if hasattr(value, "to_dict") else value
    if not isinstance(value, Mapping):
        raise DataError.of(f"`{name}` needs a number for each `{labels}`, by name, not `{str(value)[:60]}`")
    positions, keys = positions_of(labels), dict[str, Any]()
    for key, entry in value.items():
        label = as_label(str(key))
        if (first := keys.setdefault(label, key)) != key and value[first] != entry:
            raise DataError.of(f"`{name}` is given twice for `{label}`, as {first!a} and as {key!a}")
        if label in positions:
            _fill(table[positions[label]], (), entry, f"{name}[{key}]", None)
        elif strangers is None:
            hint = did_you_mean(label, labels.options[:1000])
            raise DataError.of(f"`{key}`, given for `{name}`, is no `{labels}` of this data", hint=hint)
        else:
            strangers.setdefault(labels.name, {})[label] = None


def _names(weight: Weight, entries: Array) -> list[str]:
    names = entry_names(weight.name, weight.variable.axes)
    return [name for name, chosen in zip(names, np.ravel(entries), strict=True) if chosen]


def check_range(weight: Weight, table: Array) -> None:
    low, high = weight.bounds
    # 0 switches a weight off, whatever its range.
    given = ~np.isnan(table) & (table != 0)
    wrong: Array = given & weight.excepted
    if wrong.any():
        raise DataError.of(f"the spec fixes {listed(_names(weight, wrong))} at 0", weight.variable.span)
    if (wrong := given & ((table < low) | (table > high))).any():
        limits = f"{low[wrong][0]:g} to {high[wrong][0]:g}"
        message = (
            f"`{_names(weight, wrong)[0]}` is given as {table[wrong][0]:g}, but its prior runs from {limits}"
        )
        raise DataError.of(message, weight.prior_span)


def complete(story: Story, base: Values, changes: Values) -> Values:
    """`base` with `changes` on top. Shares that were not changed make room for those that were."""
    values: Values = {}
    for weight in story.weights:
        old, new = base[weight.variable], changes[weight.variable]
        table = _shares(weight, old, new) if weight.is_simplex else np.where(np.isnan(new), old, new)
        values[weight.variable] = np.where(weight.excepted[..., None], 0.0, table)
    return values


def refuse_missing(story: Story, values: Values, needed: Collection[Node]) -> None:
    """A `per` value is missing only for want of its population's weights, so those are named instead."""
    lacking = {each: np.asarray(np.isnan(values[each.variable]).any(axis=-1)) for each in story.weights}
    populations = {
        read
        for each, absent in lacking.items()
        if absent.any()
        for node in each.population
        for read in node.reads
    }
    idle = {read for each in story.weights for node in each.population for read in node.reads} - populations
    idle -= {read for factor in story.factors for read in factor.reads}
    idle -= {read for carry in story.carries for read in carry.source.reads}
    missing = []
    for weight, absent in lacking.items():
        if weight.variable in needed and weight.variable not in idle and absent.any() and not weight.per:
            missing += [weight.name] if absent[~weight.excepted].all() else _names(weight, absent)
    if missing:
        hint = f"give a fit or JSON with `--weights`, or one value with `--set {missing[0]}=…`"
        raise DataError(Diagnostic(f"no value is given for {listed(missing)}", hint=hint))


def _shares(weight: Weight, old: Array, new: Array) -> Array:
    changed, axis = ~np.isnan(new), weight.share_axis
    unknown = (np.isnan(old) & ~changed).all(axis, keepdims=True)
    if unknown.all():
        return old
    rest, fixed = np.where(changed, 0.0, np.nan_to_num(old)), np.nan_to_num(new)
    total: Array = np.nansum(old, axis)
    if (off := ~np.isnan(old).all(axis) & (abs(total - 1) > _SHARE_TOLERANCE)).any():
        raise unbalanced(weight, total[off][0])
    room = np.maximum(1 - fixed.sum(axis, keepdims=True), 0)
    table = fixed + rest * room / np.maximum(rest.sum(axis, keepdims=True), np.finfo(float).tiny)
    total = np.where(unknown & bool(weight.per), np.nan, table.sum(axis, keepdims=True))
    if (off := abs(total - 1) > _SHARE_TOLERANCE).any():
        raise unbalanced(weight, total[off][0])
    return table / total


def unbalanced(weight: Weight, total: float) -> DecisionError:
    return DataError.of(f"the shares of `{weight.name}` must add up to 1, not {total:g}", weight.prior_span)


def draw_count(values: Values) -> int:
    return max((table.shape[-1] for table in values.values()), default=1)
