"""What is worth saying about data that is not at fault."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from decisionlang.data.dataset import Dataset
from decisionlang.data.keys import case_warning
from decisionlang.data.listing import runs_down
from decisionlang.data.selection import Columns
from decisionlang.data.table import Table
from decisionlang.data.words import distinct, label
from decisionlang.errors import Diagnostic, counted, did_you_mean, listed
from decisionlang.graph.story import Factor, Feature, Story

_MOST_COMPARED = 20_000


def notes_on_letter_case(dataset: Dataset) -> list[Diagnostic]:
    story, listing = dataset.story, dataset.listing
    keys = [(dataset.table, column, story.group_span) for column in dataset.keys[: len(story.group or ())]]
    if story.long and listing and listing.options.are_slots:
        keys.append((listing.lines, listing.column, story.long.span))
    return [warning for key in keys if (warning := case_warning(*key))]


def notes_on_texts(features: Iterable[Feature], table: Table, columns: Columns) -> list[Diagnostic]:
    """A warning for each text that is compared with a column, and equals none of its cells."""
    return [
        warning
        for feature in features
        if feature.equals and (column := columns[feature.variable][0])
        if (warning := unmatched(feature, column, distinct(table.frame[column])[1]))
    ]


def unmatched(feature: Feature, column: str, texts: Iterable[str]) -> Diagnostic | None:
    values, sought = sorted(set(map(label, texts)) - {""}), label(feature.equals or "")
    if sought.casefold() in map(str.casefold, values):
        return None
    hint = did_you_mean(sought, values[:_MOST_COMPARED]) or (f"it holds {listed(values)}" if values else None)
    message = f'no cell of column `{column.strip()}` is "{feature.equals}"'
    return Diagnostic(message, feature.variable.span, hint, "warning")


def null_lists(decision: Factor, table: Table, column: str) -> Diagnostic | None:
    """pandas and Polars make a null of an empty cell, but people also write one for a missing answer."""
    if not (decision.domain.many and table.has_nulls) or "" in table.blank:
        return None
    if not (nulls := table.frame[column].is_null()).any():
        return None
    place = table.places(nulls.to_numpy())
    message = f"a null in column `{column.strip()}` is read as listing no option ({place})"
    hint = 'write "?" where the decision was not seen, and "" or [] where nothing was chosen'
    return Diagnostic(message, decision.cell.span, hint, "warning")


def notes_on_hidden_features(story: Story, hidden: set[str]) -> list[Diagnostic]:
    return [
        Diagnostic(f"`{name}` is hidden, so it is taken to be empty on every row", severity="note")
        for name in (feature.variable.name for feature in story.features)
        if name in hidden
    ]


def notes_on_decisions(dataset: Dataset, hidden: set[str]) -> list[Diagnostic]:
    notes, nulls = [], []
    for decision in dataset.story.decisions:
        if decision.name not in hidden and not runs_down(dataset.story.long, decision):
            nulls.append(null_lists(decision, dataset.table, dataset.columns[decision.cell][0] or ""))
        blank = np.count_nonzero(np.isnan(dataset.values[decision.variables[0]]))
        if blank:
            state = "hidden" if decision.name in hidden else "blank"
            notes.append(
                f"`{decision.name}` is {state} on {counted(int(blank), 'row')}, and is summed out there"
            )
    return [
        *notes_on_hidden_features(dataset.story, hidden),
        *filter(None, nulls),
        *(Diagnostic(note, severity="note") for note in notes),
    ]


def notes_on_variety(dataset: Dataset) -> list[Diagnostic]:
    """Options that nobody chose leave their weights to the prior."""
    notes = []
    for decision in dataset.story.decisions:
        taken = dataset.taken(decision) & dataset.counted
        if decision.domain.many or decision.domain.outcomes.are_slots or not taken.any():
            continue
        options = decision.domain.outcomes.options
        counts = np.bincount(dataset.values[decision.cell][taken].astype(int), minlength=len(options))
        if np.count_nonzero(counts) == 1 < len(options):
            notes.append(f"`{decision.name}` is always `{options[counts.argmax()]}`")
        elif not counts.all():
            notes.append(f"`{decision.name}` is never {listed(np.array(options)[counts == 0], 'or')}")
    return [
        Diagnostic(f"{note} in this data, so some weights may rest on their priors", severity="note")
        for note in notes
    ]
