"""The features that a simulation takes from the data, though they follow a decision that it draws anew."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from decisionlang.analysis.questions import unknown
from decisionlang.data.dataset import Dataset
from decisionlang.data.merging import merge
from decisionlang.data.values import CellReader
from decisionlang.data.weights import Values
from decisionlang.diagnostics.dependence import depends, ranks, running_means, standardised
from decisionlang.engine.forecasts import deciding
from decisionlang.engine.teller import read_by
from decisionlang.errors import DataError, Diagnostic, UsageError, listed
from decisionlang.graph.evaluator import over_rows
from decisionlang.graph.nodes import Variable
from decisionlang.graph.story import Factor, Story
from decisionlang.ops.types import Array, Kind
from decisionlang.tasks import inputs

_FEWEST_ROWS = 20
# With more, the regressions' own errors would begin to count as dependence.
_MOST_ROWS = 5000
_MOST_OPTIONS, _MOST_COLUMNS, _MOST_CROSSED = 12, 60, 16
_KNOTS = np.linspace(-0.4, 0.4, 9)[:, None, None]


def check_replays(design: Dataset, replay: Any) -> None:
    """Raises where the data shows that a feature was the outcome of a choice, unless `replay` names it."""
    story, meant = design.story, _meant(design.story, inputs.several(replay))
    replayed = _replayed(design)
    places, first = _places(story, replayed), story.factors.index(story.decisions[0])
    suspects = [
        each for each in places if each in replayed and places[each] > first and each.name not in meant
    ]
    if not suspects:
        return
    record, faults, unjudged = _Record(design), [], []
    passed = {each for each in places if each.name in meant}
    for feature in suspects:
        decisions = [each for each in story.factors[: places[feature]] if each.kind == "decision"]
        judged = [each for each in decisions if record.can_judge(each)]
        unjudged += [feature.name] * (judged != decisions)
        above = [each for each in list(places)[: list(places).index(feature)] if each in record.values]
        for decision, lag in itertools.product(judged, range(1 + bool(story.carries))):
            # Another outcome of the decision must not explain this one away.
            given = [
                each for each in above if places[each] <= story.factors.index(decision) or each in passed
            ]
            if record.shows(feature, decision, lag, given):
                faults.append(_fault(feature, decision, lag))
                break
        else:
            passed.add(feature)
    if faults:
        raise DataError(*faults)
    if unjudged:
        message = (
            f"{listed(unjudged)} will be replayed from the data, whatever is chosen. The data has no "
            "decisions, or too few, to show whether that is sound"
        )
        inputs.tell([Diagnostic(message, hint="`--replay NAME` says that it is meant", severity="note")])


def _meant(story: Story, names: Sequence[str]) -> set[str]:
    drawn = {each.variable.name for each in story.responses}
    known = [each.variable.name for each in story.features if each.variable.name not in drawn]
    for name in names:
        if name in drawn:
            raise UsageError.of(f"`{name}` has a `~`, so it is drawn", hint="to replay it, remove its `~`")
        if name not in known:
            raise unknown(name, "a feature to replay", known)
    return set(names)


def _replayed(design: Dataset) -> set[Variable]:
    """The features without a `~` on which something that is drawn depends, but for keys and maps."""
    story, graph = design.story, design.graph
    matter = graph.in_likelihood() | graph.needed_by(itertools.chain(*map(read_by, story.responses)))
    matter -= {each.variable for each in story.responses}
    return {
        each
        for each in matter.intersection(feature.variable for feature in story.features)
        if each.type.kind is not Kind.MAP and design.columns[each][0] not in design.keys
    }


def _places(story: Story, replayed: set[Variable]) -> dict[Variable, int]:
    """How many factors each feature follows, in that order. What only later rows need follows them all."""
    last = len(steps := deciding(story))
    responses = (read_by(each) for each in story.responses if each.position < last)
    late = replayed.difference(*(each.reads for each in steps), *responses)
    places = {each.variable: last if each.variable in late else each.position for each in story.features}
    return dict(sorted(places.items(), key=lambda pair: pair[1]))


def _fault(feature: Variable, decision: Factor, lag: int) -> Diagnostic:
    name = feature.name
    return Diagnostic(
        f"in the data, `{name}` depends on `{decision.name}`{' of the row before' * lag}, so a simulated "
        "player would get what followed the real player's choice, and not their own",
        feature.span,
        f"say how it comes about, as in `feature {name} ~ …`, or give it a column for each option. "
        f"To keep the data's values all the same, as for a recorded partner, use `--replay {name}`",
    )


class _Record:
    """What really happened, on as many rows as the test can use."""

    def __init__(self, design: Dataset) -> None:
        story, values = design.story, design.values | _unread(design)
        rows = _chosen_rows(design, [values[each.cell] for each in story.decisions if each.cell in values])
        self._story, self._count, self.values = story, len(rows), dict[Variable, Array]()
        variables = [each.variable for each in story.features] + [each.cell for each in story.decisions]
        for each in variables + ([story.long.present] if story.long else []):
            if each in values and each.type.kind is not Kind.MAP:
                self.values[each] = over_rows(values[each], len(design))[..., rows].reshape(-1, len(rows))
        levels = sorted({story.outermost_carried or 0, len(story.opens) - 1}) if story.carries else []
        self._opens = [design.opens(level)[rows] for level in levels]

    def _seen(self, decision: Factor) -> Array:
        return ~np.isnan(self.values[decision.cell]).any(axis=0)

    def can_judge(self, decision: Factor) -> bool:
        if decision.cell not in self.values:
            return False
        cells = self.values[decision.cell][:, self._seen(decision)]
        return cells.shape[1] >= _FEWEST_ROWS and bool(np.ptp(cells, axis=1).any())

    def _columns(self, variables: Sequence[Variable], as_given: bool = False) -> Array:
        """Options as indicators, and numbers as ranks; `as_given`, their own values too."""
        found = [np.zeros((0, self._count))]
        for variable in variables:
            for column in self.values[variable][:_MOST_COLUMNS]:
                kinds, counts = np.unique(column[~np.isnan(column)], return_counts=True)
                if variable.type.kind is not Kind.NUMBER or len(kinds) <= 4:
                    common = kinds[
                        np.argsort(-counts, kind="stable")[: _MOST_OPTIONS if len(kinds) > 2 else 1]
                    ]
                    found.append(column == common[:, None])
                else:
                    found.append(ranks(column[None]))
                    found += [_trimmed(column)[None]] * as_given
                found.append(np.isnan(column)[None])
        columns = np.vstack(found)
        return columns[columns.std(axis=1) > 0][:_MOST_COLUMNS]

    def _past(self, columns: Array) -> Iterator[Array]:
        columns = standardised(columns)
        for opens in self._opens:
            keeps = (0, 0.5, 0.8, 0.95, 1) if opens is self._opens[-1] else (0.8, 1)
            yield from (running_means(columns, opens, keep) for keep in keeps)

    def _past_in_like_rows(self, columns: Array, given: Sequence[Variable]) -> Iterator[Array]:
        """Of the earlier rows that had the same options above, such as the same arm of a bandit."""
        options = [row for each in given if each.type.kind is not Kind.NUMBER for row in self.values[each]]
        for opens in self._opens[-1:] if options else ():
            for keys in [*([row] for row in options[:4]), options]:
                kinds = merge([np.cumsum(opens), *keys], self._count).kinds
                order = np.argsort(kinds, kind="stable")
                sorted_columns, begins = (
                    standardised(columns)[:, order],
                    np.diff(kinds[order], prepend=-1) != 0,
                )
                yield from (
                    running_means(sorted_columns, begins, keep)[:, np.argsort(order)] for keep in (0.6, 1)
                )

    def shows(self, feature: Variable, decision: Factor, lag: int, given: Sequence[Variable]) -> bool:
        """Whether the feature depends on the decision, so many rows before, given the rest and the past."""
        story = self._story
        given = [*given, story.long.present] if story.long else given
        earlier = [each.cell for each in story.decisions[: story.decisions.index(decision)]]
        others = [each.variable for each in story.features if each.variable not in (feature, *given)]
        own, choice = self._columns([feature]), self._columns([decision.cell])
        above = self._columns([*given, *(each for each in earlier if each in self.values and not lag)], True)
        before = [*self._past(choice), *self._past_in_like_rows(choice, given), *([above] * lag)]
        plain = [above, *self._past(own), *self._past_in_like_rows(own, given)]
        plain += [np.roll(each, lag, axis=1) for each in before]
        rest = self._columns([each for each in [*others, *given] if each in self.values])
        opens = self._opens[-1] if self._opens else np.ones(self._count, bool)
        rows = np.flatnonzero(np.roll(self._seen(decision), lag) & ~(opens & bool(lag)))
        if len(rows) < _FEWEST_ROWS:
            return False
        begins = np.diff(np.cumsum(opens)[rows], prepend=-1) != 0
        choice = np.roll(choice, lag, axis=1)[:, rows]

        def holds(columns: list[Array]) -> bool:
            return depends(own[:, rows], choice, np.vstack(columns)[:, rows], above[:, rows], begins)

        # The richer regression is dearer, and is needed only to explain away what the first has found.
        return holds(plain) and holds([*plain, *_curved(above), *self._past(rest[:_MOST_CROSSED])])


def _trimmed(column: Array) -> Array:
    """Without outliers or blanks."""
    low, middle, high = np.quantile(column[np.isfinite(column)], [0.01, 0.5, 0.99])
    return np.nan_to_num(column.clip(low, high), nan=middle)


def _curved(columns: Array) -> list[Array]:
    """Splines of the columns, and their products in pairs."""
    columns = standardised(columns)[:_MOST_CROSSED]
    smooth = ranks(columns[[len(np.unique(each)) > 2 for each in columns]])
    first, second = np.triu_indices(len(columns))
    bumps = np.maximum(1 - 10 * abs(np.unique(smooth, axis=0) - _KNOTS), 0)
    return [columns[first] * columns[second], bumps.reshape(-1, columns.shape[1])]


def _unread(design: Dataset) -> Values:
    """The decisions, and the features with a `~`, where the data has columns for them that can be read."""
    story, found = design.story, Values()
    nothing = replace(story, features=[], factors=[])
    parts = {each.cell: replace(nothing, factors=[each]) for each in story.decisions}
    parts |= {each.variable: replace(nothing, features=[each]) for each in story.features}
    for variable, part in parts.items():
        if variable not in design.values and any(design.columns[variable]):
            with contextlib.suppress(DataError):
                found |= CellReader(part, design.table, design.listing).values(design.columns, set(), False)
    return found


def _chosen_rows(design: Dataset, cells: list[Array]) -> Array:
    """Whole sequences in a fixed random order, those with decisions first. The last may lose its tail."""
    owners = np.cumsum(design.opens(design.story.outermost_carried)) - 1
    seen = sum((~np.isnan(each.reshape(-1, len(design))[0]) for each in cells), np.zeros(len(design)))
    turns = np.random.default_rng(0).random(owners[-1] + 1) + (np.bincount(owners, seen) == 0)
    return np.sort(np.argsort(turns[owners], kind="stable")[:_MOST_ROWS])
