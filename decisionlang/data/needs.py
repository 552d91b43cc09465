"""The columns that a story, and the options of a call, need from a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from decisionlang.analysis.lints import reads_decision
from decisionlang.data import schema
from decisionlang.data.columns import Wanted, find_columns
from decisionlang.data.listing import on_a_line
from decisionlang.data.table import Table
from decisionlang.errors import DataError, UsageError, did_you_mean, listed
from decisionlang.graph.story import Keep, Story


@dataclass(frozen=True)
class Reading:
    where: Keep | None = None
    score_where: Keep | None = None
    hide: tuple[str, ...] = ()
    blank: tuple[str, ...] = ()
    also: tuple[str, ...] = ()
    """Columns that the caller needs, beyond the spec's."""
    to_simulate: bool = False
    """Decisions and responses will be drawn, so they are not read; every other column is kept."""
    row_weights: str | None = None
    """One of `also`."""
    to_predict: bool = False
    """A decision without a column is hidden, and nothing is `checked`, as features may yet change."""
    checked: bool = True
    """Without it, decisions and memories are not worked out: enough to split the data into groups."""


Wants = dict[Any, list[Wanted | None]]
"""By variable, and under "keys", "long" and "also"."""


def hidden_names(story: Story, hide: Sequence[str]) -> set[str]:
    known = [each.name for each in story.decisions] + [
        each.variable.name for each in story.features if each.many
    ]
    for name in hide:
        if name not in known:
            hint = did_you_mean(name, known) or f"the spec has {listed(known)}"
            raise UsageError.of(
                f"only a decision or a `many` feature can be hidden, and `{name}` is neither", hint=hint
            )
    return set(hide)


def wanted_by(story: Story, reading: Reading, hidden: set[str]) -> Wants:
    drawn = {response.variable for response in story.responses} if reading.to_simulate else set()
    raw = [
        column
        for keep in (*story.keeps, reading.where, reading.score_where)
        if keep
        for column in keep.columns
    ]
    wanted: Wants = {
        feature.variable: schema.feature_columns(
            on_a_line(story.long, feature), feature.variable in drawn or feature.variable.name in hidden
        )
        for feature in story.features
    }
    for column in raw:
        name = column.variable.name
        advice = f'a bare name here is a column; for text, write `"{name}"`'
        wanted[column.variable] = [
            Wanted(
                name, (name,), column.variable.span, advice=advice, shared=True, cells=schema.cells_of(column)
            )
        ]
    for decision in story.decisions:
        wanted[decision.cell] = [
            schema.decision_column(decision, reading.to_simulate or decision.name in hidden)
        ]
    wanted["keys"] = [Wanted(name, (name,), story.group_span, is_key=True) for name in story.group or ()]
    wanted["keys"] += [
        Wanted(name, (name,), story.order_span, cells="times", is_key=True) for name in story.order or ()
    ]
    long = story.long
    names = (long.column, long.key) if long else ()
    wanted["long"] = [
        Wanted(name, (name,), long.span if long else None, is_key=at > 0) for at, name in enumerate(names)
    ]
    wanted["also"] = [Wanted(name, (name,), shared=True) for name in reading.also]
    return wanted


def flat(wanted: Wants) -> list[Wanted]:
    return [want for wants in wanted.values() for want in wants if want]


def find(story: Story, table: Table, wanted: Wants) -> dict[Any, Any]:
    """The columns, laid out as `wanted` is."""
    found = iter(find_columns(table, flat(wanted)))
    columns: dict[Any, Any] = {key: [want and next(found) for want in wants] for key, wants in wanted.items()}
    decided = {columns[decision.cell][0]: decision.name for decision in story.decisions}
    for feature in story.features:
        for column in filter(None, columns[feature.variable]):
            if column in decided:
                raise DataError(reads_decision(feature.variable, decided[column]))
    return columns
