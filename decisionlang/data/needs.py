"""The columns that a story, and the options of a call, need from a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from decisionlang.analysis.lints import reads_decision
from decisionlang.data import schema
from decisionlang.data.columns import Cells, Wanted, find_columns
from decisionlang.data.listing import on_a_line, runs_down
from decisionlang.data.table import Table
from decisionlang.errors import DataError, Span, UsageError, did_you_mean, listed
from decisionlang.graph.nodes import Variable
from decisionlang.graph.story import Feature, Keep, Story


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


class Found(NamedTuple):
    """The table's columns, laid out as `Needs` is. None where an entry has no column."""

    variables: dict[Variable, list[Any]]
    group: list[str]
    order: list[str]
    long: list[str]
    also: list[str]


class Needs(NamedTuple):
    variables: dict[Variable, list[Wanted | None]]
    """For each entry of a feature or of a condition's column, and for each decision's cell."""
    group: list[Wanted]
    order: list[Wanted]
    long: list[Wanted]
    """The column that names a line's option, then the one that joins the lines of a row."""
    also: list[Wanted]

    def flat(self) -> list[Wanted]:
        of_variables = (want for wants in self.variables.values() for want in wants if want)
        return [*of_variables, *self.group, *self.order, *self.long, *self.also]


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


def wanted_by(story: Story, reading: Reading, hidden: set[str]) -> Needs:
    drawn = {response.variable for response in story.responses} if reading.to_simulate else set()
    variables = {
        feature.variable: schema.feature_columns(
            on_a_line(story.long, feature), feature.variable in drawn or feature.variable.name in hidden
        )
        for feature in story.features
    }
    for keep in filter(None, (*story.keeps, reading.where, reading.score_where)):
        variables |= {column.variable: [_raw(column)] for column in keep.columns}
    for decision in story.decisions:
        is_optional = reading.to_simulate or decision.name in hidden
        variables[decision.cell] = [schema.decision_column(decision, is_optional)]
    long = story.long
    return Needs(
        variables,
        [_key(name, story.group_span) for name in story.group or ()],
        [_key(name, story.order_span, "times") for name in story.order or ()],
        [Wanted(long.column, (long.column,), long.span), _key(long.key, long.span)] if long else [],
        [Wanted(name, (name,), shared=True) for name in reading.also],
    )


def listing_columns(story: Story, columns: Mapping[Variable, Sequence[str | None]]) -> list[str]:
    """Those whose cells list the options of a `many`."""
    variables = [each.variable for each in story.features if on_a_line(story.long, each).many]
    variables += [
        each.cell for each in story.decisions if each.domain.many and not runs_down(story.long, each)
    ]
    return [column for each in variables for column in columns.get(each, ()) if column]


def _raw(column: Feature) -> Wanted:
    name = column.variable.name
    advice = f'a bare name here is a column; for text, write `"{name}"`'
    return Wanted(
        name, (name,), column.variable.span, advice=advice, shared=True, cells=schema.cells_of(column)
    )


def _key(name: str, span: Span | None, cells: Cells = "text") -> Wanted:
    return Wanted(name, (name,), span, cells=cells, is_key=True)


def find(story: Story, table: Table, needs: Needs) -> Found:
    names = iter(find_columns(table, needs.flat()))

    def named(wants: Sequence[Wanted | None]) -> list[Any]:
        return [want and next(names) for want in wants]

    variables = {variable: named(wants) for variable, wants in needs.variables.items()}
    decided = {variables[decision.cell][0]: decision.name for decision in story.decisions}
    for feature in story.features:
        for column in filter(None, variables[feature.variable]):
            if column in decided:
                raise DataError(reads_decision(feature.variable, decided[column]))
    return Found(variables, *map(named, (needs.group, needs.order, needs.long, needs.also)))
