"""The values of `per` keys and of `label` features, which become the options of their sets."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import polars as pl

from decisionlang.data import cells
from decisionlang.data.keys import keys
from decisionlang.data.table import Table
from decisionlang.data.words import as_labels
from decisionlang.errors import DataError
from decisionlang.graph.labels import SEPARATOR
from decisionlang.graph.story import Feature
from decisionlang.ops.types import NEWCOMER, Array, OptionSet


def read_labels(
    table: Table, feature: Feature, columns: Sequence[str], key_columns: Sequence[str]
) -> tuple[Array, list[str]]:
    """Each cell's position among the labels, as [columns, rows] with NaN for a blank, and those labels."""
    span = feature.variable.span
    if feature.within:
        return _nested(table, feature, [*key_columns[: len(feature.within)], columns[0]])
    found = []
    for column in columns:
        filled = ~cells.blanks(table, column)
        found.append((filled, *keys(table if filled.all() else table.take(filled), column, span)))
    labels = list(dict.fromkeys(label for _, _, some in found for label in some))
    place = {label: at for at, label in enumerate(labels)}
    positions = np.full((len(columns), len(table)), np.nan)
    for line, (filled, codes, some) in zip(positions, found, strict=True):
        line[filled] = np.array([place[label] for label in some], float)[codes]
    return positions, labels or [NEWCOMER]


def position_or_newcomer(labels: OptionSet, label: str) -> int:
    """In a set that was made without data, whose last option is the newcomer."""
    return positions_of(labels).get(label, len(labels) - 1)


@functools.lru_cache(maxsize=16)
def positions_of(labels: OptionSet) -> dict[str, int]:
    return label_positions(labels.options)


def label_positions(labels: Sequence[str]) -> dict[str, int]:
    """Labels that were saved may be spelled otherwise than a cell is read. An exact spelling wins."""
    exact = {label: at for at, label in enumerate(labels)}
    return dict(zip(as_labels(pl.Series(labels, dtype=pl.String)), range(len(labels)), strict=True)) | exact


def _nested(table: Table, feature: Feature, columns: Sequence[str]) -> tuple[Array, list[str]]:
    codes, labels = keys(table, columns[0], feature.variable.span)
    for column in columns[1:]:
        inner, names = keys(table, column, feature.variable.span)
        pairs, codes = np.unique(codes * len(names) + inner, return_inverse=True)
        labels = [
            labels[pair // len(names)] + SEPARATOR + names[pair % len(names)] for pair in pairs.tolist()
        ]
    if len(set(labels)) < len(labels):
        message = f"two groups of `{feature.variable.name}` have keys that read alike once joined"
        raise DataError.of(message, feature.variable.span, f"take `{SEPARATOR}` out of those keys")
    return codes[None].astype(float), labels
