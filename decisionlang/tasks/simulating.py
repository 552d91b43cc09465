"""Simulated rows, written so that they are valid input again."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from decisionlang.data import schema
from decisionlang.data.dataset import Dataset
from decisionlang.data.merging import merge
from decisionlang.data.weights import Values
from decisionlang.data.words import folded, option_finder, written_forms
from decisionlang.engine import simulator
from decisionlang.engine.observations import NOT_TAKEN
from decisionlang.errors import SpecError
from decisionlang.graph import nodes
from decisionlang.graph.evaluator import evaluate, over_rows
from decisionlang.graph.nodes import Node, Role
from decisionlang.graph.story import Factor, Feature
from decisionlang.ops.types import BOOL_OPTIONS, Array, Kind, OptionSet
from decisionlang.tasks.filtering import as_series


def simulate(dataset: Dataset, weights: Values, seed: int) -> pl.DataFrame:
    story, frame = dataset.story, dataset.table.frame
    values = simulator.simulate(dataset, weights, np.random.default_rng(seed))
    columns: dict[str, Any] = {}
    drawn = {response.variable for response in story.responses}
    for feature in story.features:
        # Numbers are written anew, since the input's decimal mark may not be the output's.
        if feature.variable in drawn or feature.variable.type.kind is Kind.NUMBER:
            columns |= _feature_columns(dataset, feature, values[feature.variable], feature.variable in drawn)
    by_column: dict[str, list[Factor]] = {}
    for decision in story.decisions:
        name = dataset.columns[decision.cell][0] or decision.column or decision.name
        by_column.setdefault(
            next((each for each in by_column if folded(each) == folded(name)), name), []
        ).append(decision)
    columns |= {name: _decision_column(sharing, values, len(dataset)) for name, sharing in by_column.items()}
    read = {
        folded(name) for name in itertools.chain(dataset.keys, columns, *dataset.columns.values()) if name
    }
    for mark in story.state_marks():
        labels = nodes.outcomes_of(mark.node).options
        columns[f"{mark.name}_state" if folded(mark.name) in read else mark.name] = (
            _typed(labels),
            values[mark.node].astype(int),
        )
    return frame.with_columns(as_series(name, column) for name, column in columns.items())[
        np.argsort(dataset.order)
    ]


def _typed(words: Sequence[str]) -> list[Any]:
    """Whole numbers, if that is what they all are."""
    whole = all(
        word.removeprefix("-").isdecimal() and len(word) < 16 and str(int(word)) == word for word in words
    )
    return [int(word) if whole else word for word in words]


def _spellings(options: OptionSet) -> list[list[str]]:
    """Codes come first, since they are what the user's files and `keep` conditions hold."""
    if options is BOOL_OPTIONS:
        return [["0"], ["1"]]
    return [[*(code for code in codes if code.strip()), name] for name, *codes in written_forms(options)]


def _options_column(options: OptionSet, positions: Array) -> tuple[list[Any], Array]:
    return _typed([words[0] for words in _spellings(options)]), positions.astype(int)


def _many_column(options: OptionSet, present: Array) -> tuple[list[str], Array]:
    words = np.array(
        [next(word for word in each if not set(word) & set(" ,;|")) for each in _spellings(options)]
    )
    examples, kinds = merge([present], present.shape[-1])
    return [" ".join(words[pattern == 1]) for pattern in present[:, examples].T], kinds


def _whole_numbers(numbers: Array) -> Array:
    rounded = np.round(numbers)
    return rounded.astype(np.int64) if (np.abs(rounded) < 2**53).all() else rounded


def _feature_columns(dataset: Dataset, feature: Feature, table: Array, is_drawn: bool) -> dict[str, Any]:
    type, found = feature.variable.type, {}
    wanted = schema.feature_columns(feature)
    entries = table.reshape(len(wanted), -1, len(dataset))
    for want, column, entry in zip(wanted, dataset.columns[feature.variable], entries, strict=True):
        if want is None or not (
            is_drawn or (column not in dataset.keys and dataset.table.frame.schema[column or ""] == pl.String)
        ):
            continue
        if feature.many:
            cells: Any = _many_column(feature.many, entry)
        elif type.kind is Kind.NUMBER:
            cells = _whole_numbers(entry[0]) if feature.whole else entry[0]
        else:
            cells = _options_column(type.options or BOOL_OPTIONS, entry[0])
        found[column or want.spellings[0]] = cells
    return found


def _decision_column(
    sharing: list[Factor], values: Mapping[Node, Array], count: int
) -> tuple[list[Any], Array]:
    """Where decisions share a column, each cell is a word that they all read as what they drew."""
    drawn = [over_rows(evaluate(decision.drawn, values), count) for decision in sharing]
    if many := sharing[0].domain.many:
        return _many_column(many, drawn[0])
    taken = [
        np.where(evaluate(each.when, values) == 1, value, -1)
        for each, value in zip(sharing, drawn, strict=True)
    ]
    # A blank says "not seen", which tells less than "not taken" where the data does not settle the `when`.
    is_hidden = any(decision.when.reading(Role.STATE) for decision in sharing)
    if len(sharing) == 1 and not is_hidden:
        return _options_column(sharing[0].domain.outcomes, taken[0])
    examples, kinds = merge(taken, count)
    finders = [option_finder(decision.domain.outcomes) for decision in sharing]
    words = [
        word for each in sharing[::-1] for spellings in _spellings(each.domain.outcomes) for word in spellings
    ]
    meanings = {
        tuple(-1 if (at := find(word)) is None else at for find in finders): word for word in words[::-1]
    }
    free = (word for word in NOT_TAKEN if all(find(word) is None for find in finders))
    meanings[(-1,) * len(sharing)] = next(free, "not taken") if is_hidden else ""
    patterns = [tuple(int(each[row]) for each in taken) for row in examples]
    if any(pattern not in meanings for pattern in patterns):
        message = "these decisions share a column, but no word stands for all that they drew"
        raise SpecError.of(
            message,
            sharing[-1].cell.span,
            'list the later options as codes of the earlier one: `go = "north" | "south"`',
        )
    return [meanings[pattern] or None for pattern in patterns], kinds
