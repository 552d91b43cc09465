"""Beliefs and predictions for each row of a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from decisionlang.analysis import questions
from decisionlang.analysis.endings import without_idle_updates
from decisionlang.data.dataset import Dataset
from decisionlang.data.weights import Values
from decisionlang.engine.answers import Answering, unset_weights
from decisionlang.errors import Diagnostic, SpecError, UsageError
from decisionlang.graph import nodes
from decisionlang.graph.factors import FactorGraph
from decisionlang.tasks.inputs import tell
from decisionlang.tasks.labelling import answer_columns, key_columns, with_labels
from decisionlang.tasks.scoring import rows_at_once


def as_series(name: str, column: Any) -> pl.Series:
    """From numbers, or (labels, each row's position among them or -1). What is undefined becomes null."""
    if isinstance(column, pl.Series):
        return column
    if not isinstance(column, tuple):
        return pl.Series(name, column, nan_to_null=True)
    labels, positions = column
    return pl.Series(name, [*labels, None]).gather(np.where(positions < 0, len(labels), positions))


def side_by_side(*parts: Mapping[str, Any]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for part in parts:
        if clash := next((name for name in part if name in columns), None):
            hint = f"rename the report or `let` called `{clash}`"
            raise SpecError.of(f"two columns of the output would be called `{clash}`", hint=hint)
        columns |= part
    return columns


def filter_rows(
    graph: FactorGraph,
    dataset: Dataset,
    point: Values,
    draws: Values,
    *,
    via: str | None,
    smooth: bool,
    path: bool,
    show: Sequence[str],
) -> pl.DataFrame:
    story = graph.story
    if path and not story.states:
        raise UsageError.of("the spec has no state, so there is no path")
    asked = questions.for_filter(story, via, smooth, show)
    unset = filter(None, (unset_weights(question, draws) for question in asked))
    tell([Diagnostic(f"{problem}, so it is left empty", severity="warning") for problem in unset])
    frames = []
    for part in dataset.parts(rows_at_once(story)):
        answers = [answer_columns(part, answer) for answer in Answering(graph, part, asked).run(draws)[1]]
        columns = side_by_side(
            key_columns(part), *answers, with_labels(part, _path_columns(part, point)) if path else {}
        )
        frames.append(pl.DataFrame([as_series(name, column) for name, column in columns.items()]))
    return pl.concat(frames)[np.argsort(dataset.order)]


def _path_columns(dataset: Dataset, weights: Values) -> dict[str, Any]:
    # With the unseen last move on it, a path would favour ending in a state whose next move is easy to guess.
    story = without_idle_updates(dataset.story)
    asked = [questions.about_value(story, mark, "state", smooth=True) for mark in story.state_marks()]
    answers = Answering(FactorGraph(story), dataset, asked, best_path=True).run(weights)[1]
    return {
        f"{each.question.name}_path": (nodes.outcomes_of(each.question.node).options, each.predicted[0])
        for each in answers
    }
