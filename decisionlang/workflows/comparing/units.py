"""What is left out at a time: the smallest parts of the data that no fit ties to one another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from decisionlang.data import keys
from decisionlang.data.dataset import Dataset
from decisionlang.data.words import folded
from decisionlang.errors import UsageError, did_you_mean, listed
from decisionlang.graph.story import Feature, Story
from decisionlang.ops.types import Array

ROW = "row"


@dataclass(frozen=True, eq=False)
class Units:
    kind: str
    """`row`, `sequence`, `player` or `group`."""
    key: str | None
    of_rows: list[list[Array]]
    """For each fit and each of its groups, every row's unit, or -1."""
    copies: Array
    """How many times each unit counts."""
    cuts: bool
    """Whether rows are left out of sequences or players whose other rows stay."""
    is_survey: bool
    """Whether `copies` are survey weights."""


@dataclass(frozen=True, eq=False)
class _Ties:
    kind: str
    key: str | None
    codes: Array


def sequences(dataset: Dataset) -> Array:
    """Each row's sequence. Where nothing is carried, each row is its own."""
    return np.cumsum(dataset.opens(dataset.story.outermost_carried)) - 1


def player_key(story: Story) -> Feature | None:
    """Other `per` keys, such as an item's, cut across the players, and their weights are shared ones."""
    own = {weight.per for weight in story.weights}
    pooled = {weight.per for weight in story.weights if weight.population}
    labels = [each for each in story.features if each.labels and not each.variable.axes]
    if groups := [each for each in labels if each.variable in own and each.within is not None]:
        return min(groups, key=lambda each: len(each.within or ()))
    others = [each for each in labels if each.variable in pooled]
    return max(others, key=lambda each: len(each.labels or ()), default=None)


def _ties(datasets: Sequence[Dataset]) -> list[_Ties]:
    story, found = datasets[0].story, []
    if key := player_key(story):
        players = [(each, player_key(each.story)) for each in datasets]
        codes = [_coded(each.per_row(player.variable)) for each, player in players if player]
        found.append(_Ties("player", key.variable.name, _end_to_end(codes)))
    if (level := story.outermost_carried) is not None:
        group = story.group or []
        kind = "player" if level < len(group) - 1 else "sequence"
        found.append(
            _Ties(kind, group[level] if group else None, _end_to_end(list(map(sequences, datasets))))
        )
    return found


def _coded(labels: Array) -> Array:
    """A row without a label is tied to no other."""
    return np.unique(labels, return_inverse=True, equal_nan=False)[1]


def _end_to_end(codes: Sequence[Array]) -> Array:
    starts = np.cumsum([0, *(each.max() + 1 for each in codes)])
    return np.concatenate([each + start for each, start in zip(codes, starts, strict=False)])


def _by_column(fits: Sequence[Sequence[Dataset]], name: str) -> tuple[int, _Ties]:
    known = {
        folded(column): (at, column) for at, each in enumerate(fits) for column in each[0].table.frame.columns
    }
    if folded(name) not in known:
        hint = did_you_mean(name, [ROW, *known]) or f"the unit is `{ROW}`, or one of {listed(known, 'or')}"
        raise UsageError.of(f"no fit reads a column `{name}`", hint=hint)
    at, column = known[folded(name)]
    return at, _by_key(fits[at], column)


def _by_key(datasets: Sequence[Dataset], column: str) -> _Ties:
    found = [keys.keys(each.table, column, None) for each in datasets]
    labels = np.concatenate([np.array(labels)[codes] for codes, labels in found])
    return _Ties("group", column.strip(), _coded(labels))


def common_units(fits: Sequence[Sequence[Dataset]], matched: Sequence[Array], wanted: str | None) -> Units:
    """`matched` pairs the fits' rows. `wanted` is `row`, or a column whose rows go together."""
    ties = [(at, each) for at, datasets in enumerate(fits) for each in _ties(datasets)]
    if wanted == ROW:
        choices = []
    elif wanted:
        choices = [[*ties, _by_column(fits, wanted)]]
    else:
        # One person's rows are seldom independent, whatever the spec says.
        groups = [(at, _by_key(each, each[0].keys[0])) for at, each in enumerate(fits) if each[0].story.group]
        choices = [ties + groups] * bool(groups) + [ties]
    for choice in choices:
        units = _linked(fits, matched, choice)
        # Leaving out the only sequence or player would leave nothing to predict it from.
        if not choice or all(np.ptp(rows[rows >= 0]) for parts in units.of_rows for rows in parts):
            return units
    if wanted not in (None, ROW):
        raise UsageError.of(f"a fit has only one `{wanted}`, or ties them all together, so none can go")
    return _linked(fits, matched, [], cuts=bool(ties))


def _linked(
    fits: Sequence[Sequence[Dataset]],
    matched: Sequence[Array],
    ties: Sequence[tuple[int, _Ties]],
    cuts: bool = False,
) -> Units:
    count = len(matched[0])
    units, kind, key = np.arange(count), ROW, None
    if ties:
        codes = [_coded(each.codes[matched[at]]) for at, each in ties]
        ends = np.tile(units, len(codes)), count + _end_to_end(codes)
        links = sparse.coo_array((np.ones(len(ends[0]), bool), ends), shape=(ends[1].max() + 1,) * 2)
        units = _coded(sparse.csgraph.connected_components(links, directed=False)[1][:count])
        alike = (tie for (_, tie), each in zip(ties, codes, strict=True) if each.max() == units.max())
        kind, key = next(((each.kind, each.key) for each in alike), ("group", None))
    copies = np.full(units.max() + 1, np.inf)
    np.minimum.at(copies, units, np.concatenate([each.multiplicity for each in fits[0]])[matched[0]])
    is_survey = fits[0][0].is_survey
    if kind == "group" and not is_survey:
        # A copy of a row joins its group.
        copies[:] = 1.0
    of_rows = []
    for datasets, rows in zip(fits, matched, strict=True):
        # A sequence's blank rows go with it, since its likelihood may be booked on any of its rows.
        owners = np.arange(sum(map(len, datasets))) if cuts else _end_to_end(list(map(sequences, datasets)))
        of_owner = np.full(owners.max() + 1, -1)
        of_owner[owners[rows]] = units
        of_rows.append(np.split(of_owner[owners], np.cumsum([len(each) for each in datasets])[:-1]))
    return Units(kind, key, of_rows, copies, cuts, is_survey)
