"""Beliefs and predictions for each row of a table."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from decisionlang.analysis import questions
from decisionlang.analysis.endings import without_idle_updates
from decisionlang.data.dataset import Dataset
from decisionlang.data.weights import Values
from decisionlang.engine.answering import Answering, in_pieces, rows_at_once
from decisionlang.engine.answers import unset_weights
from decisionlang.engine.likelihood import Likelihood
from decisionlang.errors import Diagnostic, UsageError
from decisionlang.graph import nodes
from decisionlang.tasks.given import Given
from decisionlang.tasks.inputs import tell
from decisionlang.tasks.labelling import answer_columns, as_frame, key_columns, with_labels


def filter_rows(
    dataset: Dataset, given: Given, via: str | None, smooth: bool, path: bool, show: Sequence[str]
) -> pl.DataFrame:
    story, draws = dataset.story, given.draws()
    if path and not story.states:
        raise UsageError.of("the spec has no state, so there is no path")
    asked = questions.for_filter(story, via, smooth, show)
    unset = filter(None, (unset_weights(question, draws) for question in asked))
    tell([Diagnostic(f"{problem}, so it is left empty", severity="warning") for problem in unset])
    frames, point = [], _point(dataset, given) if path else {}
    for answering in in_pieces(dataset, asked, whole=smooth or path):
        part = answering.dataset
        answers = [answer_columns(part, answer) for answer in answering.run(draws)[1]]
        paths = with_labels(part, _path_columns(part, point)) if path else {}
        frames.append(as_frame(key_columns(part), *answers, paths))
    return pl.concat(frames)[np.argsort(dataset.order)]


def _point(dataset: Dataset, given: Given) -> Values:
    """One for all the rows, judged on as many as are summed at once."""
    likelihood = functools.cache(lambda: Likelihood(next(dataset.parts(rows_at_once(dataset.story)))))
    return given.point(lambda weights: likelihood().checked_total(weights))


def _path_columns(dataset: Dataset, weights: Values) -> dict[str, Any]:
    # With the unseen last move on it, a path would favour ending in a state whose next move is easy to guess.
    story = without_idle_updates(dataset.story)
    asked = [questions.about_value(story, mark, "state", smooth=True) for mark in story.state_marks()]
    answers = Answering(replace(dataset, story=story), asked, best_path=True).run(weights)[1]
    return {
        f"{each.question.name}_path": (nodes.outcomes_of(each.question.node).options, each.predicted[0])
        for each in answers
    }
