"""The data that a caller gives, checked and in the engine's forms."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from decisionlang.analysis import declarations
from decisionlang.data import keys
from decisionlang.data.dataset import Dataset
from decisionlang.data.loading import Reading, load
from decisionlang.data.row_weights import as_survey
from decisionlang.errors import DataError, Diagnostic, Source, UsageError
from decisionlang.graph.story import Keep, Story
from decisionlang.ops.types import Array
from decisionlang.syntax.parser import parse_expression

_LEVELS = {"note": logging.INFO, "warning": logging.WARNING}

log = logging.getLogger("decisionlang")


def tell(messages: Sequence[Diagnostic]) -> None:
    for message in messages:
        log.log(_LEVELS[message.severity], "%s", message)


def several(values: Any) -> tuple[str, ...]:
    """One name or code may stand for a list of one."""
    return tuple(map(str, [values] if isinstance(values, str | int | float) else values or ()))


def condition(text: str | None, option: str) -> Keep | None:
    if text is not None and not isinstance(text, str):
        raise UsageError.of(f"`{option}` takes a condition as text, such as 'round > 1'")
    return None if text is None else declarations.keep(parse_expression(Source(option, text)))


def read(
    story: Story,
    data: Any,
    *,
    where: str | None = None,
    score_where: str | None = None,
    hide: Any = (),
    blank: Any = (),
    row_weights: str | None = None,
    survey_weights: str | None = None,
    also: Sequence[str | None] = (),
    to_simulate: bool = False,
    to_predict: bool = False,
    checked: bool = True,
    quiet: bool = False,
) -> Dataset:
    if row_weights is not None and survey_weights is not None:
        hint = "`--row-weights` counts copies of a row, and `--survey-weights` corrects for who was sampled"
        raise UsageError.of("give row weights or survey weights, not both", hint=hint)
    row_weights = row_weights if survey_weights is None else survey_weights
    columns = tuple(name for name in (*also, row_weights) if name is not None)
    if unnamed := [name for name in columns if not isinstance(name, str) or not name.strip()]:
        raise UsageError.of(
            f"`by`, `truth`, `row_weights` and `survey_weights` need a column's name, not {unnamed[0]!r}"
        )
    conditions = condition(where, "--where"), condition(score_where, "--score-where")
    reading = Reading(
        *conditions,
        several(hide),
        several(blank),
        columns,
        to_simulate,
        row_weights,
        to_predict=to_predict,
        checked=checked,
    )
    dataset = load(story, data, reading, compile_loop)
    tell(() if quiet else dataset.messages)
    return dataset if survey_weights is None else as_survey(dataset)


def compile_loop(*arguments: Any) -> list[Array]:
    from decisionlang.engine.jax_library import run_loop

    return run_loop(*arguments)


def groups(dataset: Dataset, by: str) -> Iterator[tuple[str, Dataset]]:
    """The dataset for each value of a column."""
    codes, labels = keys.keys(dataset.table, dataset.named[by], None)
    inside = ~dataset.opens(dataset.story.outermost_carried)
    if len(cuts := np.flatnonzero(inside & (codes != np.roll(codes, 1)))):
        message = f"`--by {by}` would cut a sequence in two ({dataset.places(cuts)})"
        raise DataError.of(
            message, dataset.story.group_span, "to count only some rows of a sequence, use `--score-where`"
        )
    order = np.argsort(codes, kind="stable")
    for label, rows in zip(labels, np.split(order, np.cumsum(np.bincount(codes))[:-1]), strict=True):
        yield label, dataset.take(rows)
