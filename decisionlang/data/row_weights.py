"""The column that says how much each row counts: as so many copies, or as a survey weight."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from decisionlang.data import cells
from decisionlang.data.dataset import Dataset
from decisionlang.errors import DataError, Span
from decisionlang.graph.evaluator import over_rows
from decisionlang.ops.types import Array


def read_row_weights(dataset: Dataset, column: str) -> Array:
    table, story = dataset.table, dataset.story
    weights = cells.numbers(table, column, None, whole=False)
    if (wrong := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise DataError(table.fault(column, wrong, "is no row weight, which is a number from 0 up", None))
    if not weights[dataset.counted].any():
        raise DataError.of(f"every row weight in `{column.strip()}` is 0")
    rows = np.arange(len(dataset))
    shared: list[tuple[str, Array, Span | None]] = [
        (f"the state `{state.name}`", np.cumsum(dataset.opens(state.level))[None], state.span)
        for state in story.states
    ]
    shared += [
        (f"a value of `{each.name}`", over_rows(dataset.values[each.per], len(rows)), each.variable.span)
        for each in story.weights
        if each.per
    ]
    for what, owners, span in shared:
        owners = owners.reshape(-1, len(rows))
        known = np.nonzero(owners >= 0)
        _, first, kinds = np.unique(owners[known], return_index=True, return_inverse=True)
        if (uneven := weights[known[1]] != weights[known[1][first]][kinds]).any():
            problem = f"differs from the weight of other rows that share {what}"
            hint = "a row weight stands for copies of the whole sequence or player"
            raise DataError(table.fault(column, np.unique(known[1][uneven]), problem, span, hint))
    return weights


def as_survey(dataset: Dataset) -> Dataset:
    """Scaled to average 1 over the rows that count, so that the column's own scale changes nothing."""
    times = dataset.multiplicity
    return replace(dataset, row_weights=dataset.row_weights / times[times > 0].mean(), is_survey=True)


def refuse_fractions(dataset: Dataset, column: str) -> None:
    """Sampling weights that were taken for counts would give errors as large or small as their scale."""
    if (wrong := dataset.multiplicity % 1 != 0).any():
        hint = "for sampling weights, use `--survey-weights` with `--method mle` or `map`"
        problem = "is no whole number, and in a fit a row weight counts copies of the row"
        raise DataError(dataset.table.fault(dataset.named[column], wrong, problem, None, hint))
