"""Choice probabilities and shares, as the data stands or with its features changed."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from decisionlang.data import contradictions, recurrence
from decisionlang.data.dataset import Dataset
from decisionlang.data.notes import notes_on_decisions, notes_on_hidden_features
from decisionlang.data.weights import Values
from decisionlang.engine.answering import rows_at_once
from decisionlang.engine.forecasts import Chances, Forecast
from decisionlang.engine.lookahead import Forecaster
from decisionlang.engine.staging import one_draw
from decisionlang.errors import DataError, Diagnostic, listed
from decisionlang.graph.nodes import Role
from decisionlang.graph.story import Story
from decisionlang.results.prediction import Prediction
from decisionlang.tasks import elasticities, inputs, what_ifs
from decisionlang.tasks.doubt import Doubt
from decisionlang.tasks.estimability import Estimability
from decisionlang.tasks.given import Given, opened
from decisionlang.tasks.labelling import as_frame, key_columns, side_by_side, with_labels
from decisionlang.tasks.tallies import Tally

# In rows times draws.
_WORTH_COMPILING = 1_000_000
_HELD_NUMBERS = 30_000_000


def predict(
    story: Story,
    data: Any,
    reading: Mapping[str, Any],
    weights: Any,
    changes: Any,
    what_if: Any,
    elastic: Any,
    with_rows: bool,
    population: bool,
) -> Prediction:
    asked, source = what_ifs.parsed(what_if), opened(weights)
    baseline = _read(story, data, reading)
    dataset = what_ifs.applied(baseline, asked) if asked else baseline
    entries = elasticities.entries(dataset, elastic)
    given = Given(dataset.graph, source, changes, players=not population)
    doubt = Doubt.of(given, source)
    inputs.tell([] if population else _left_out(baseline, dataset, entries))
    forecasts_made = 1 + bool(asked) + 2 * len(entries)
    is_compiled = len(dataset) * doubt.count * forecasts_made > _WORTH_COMPILING
    tallies = [
        Tally(dataset, each, doubt, 1 + bool(asked) + len(entries)) for each in dataset.story.decisions
    ]
    width = sum(len(each.domain.axes[-1]) + 1 for each in dataset.story.decisions)
    held = width * (doubt.count * with_rows + 8 * forecasts_made)
    # Each part is handed everyone's own weights, so it should have no fewer rows than there are people.
    people = max(
        (weight.variable.type.shape[-1] for weight in dataset.story.weights if weight.per), default=1
    )
    most, frames = max(people, min(rows_at_once(story), _HELD_NUMBERS // held)), []
    before, support = baseline.parts(most), Estimability(given, source, bool(asked), len(entries))
    for part in dataset.parts(most):
        real = next(before) if asked else part
        forecast = Forecaster(real, not population, is_compiled, one_draw(doubt.draws, 0))
        now, then = forecast(part), [_baseline(real, forecast, doubt)] if asked else []
        slopes = [elasticities.Slope(part, entry, forecast) for entry in entries]
        versions = functools.partial(_versions, [now, *then], slopes)
        for tally in tallies:
            tally.begin(part, with_rows)
        for draw in range(doubt.count):
            for tally, chances in zip(tallies, versions(one_draw(doubt.draws, draw)), strict=True):
                tally.add(draw, chances)
        support.check(tallies, versions, then[0] if then else now, one_draw(doubt.draws, 0))
        if with_rows:
            columns = side_by_side(key_columns(part), *(each.columns() for each in tallies))
            frames.append(as_frame(with_labels(part, columns)))
    inputs.tell(support.warnings(baseline, dataset))
    return Prediction(
        probabilities=pl.concat(frames)[np.argsort(dataset.order)] if with_rows else None,
        shares=pl.concat(tally.shares(bool(asked)) for tally in tallies),
        elasticities=pl.concat(tally.elasticities(entries) for tally in tallies),
        rows=int(dataset.counted.sum()),
        what_if=[each.text for each in asked],
        intervals=doubt.kind,
        population=population,
    )


def _versions(
    forecasts: list[Forecast], slopes: list[elasticities.Slope], values: Values
) -> list[list[Chances]]:
    """For each decision: as predicted, then before any what-if, then each slope."""
    found = [each(values) for each in forecasts]
    return list(map(list, zip(*found, *(slope(values, found[0]) for slope in slopes), strict=True)))


def _read(story: Story, data: Any, reading: Mapping[str, Any]) -> Dataset:
    """Decisions are read only where they bear on later rows."""
    carried = {each.role for carry in story.carries for each in carry.source.reads}
    has_history, hidden = bool(carried & {Role.DECISION, Role.STATE}), inputs.several(reading.get("hide"))
    unread = () if has_history else tuple(each.name for each in story.decisions)
    dataset = inputs.read(story, data, **{**reading, "hide": hidden + unread}, to_predict=True)
    recurrence.resolve(dataset.story, dataset.values, len(dataset), inputs.compile_loop)
    if has_history:
        contradictions.check_cells(dataset)
        inputs.tell(notes_on_decisions(dataset, set(hidden)))
    else:
        inputs.tell(notes_on_hidden_features(dataset.story, set(hidden)))
    return dataset


def _left_out(real: Dataset, changed: Dataset, entries: list[str]) -> list[Diagnostic]:
    """A note for each changed feature that a carried state's own distribution reads."""
    story, notes = real.story, []
    named, carried = (
        {each.partition("[")[0].strip() for each in entries},
        {each.variable.name for each in story.carries},
    )
    for variable in (feature.variable for feature in story.features):
        if variable.name in named or changed.values[variable] is not real.values[variable]:
            moves = (each for each in story.factors if each.kind != "decision" and each.name in carried)
            if states := [each.name for each in moves if variable in real.graph.needed_by(each.reads)]:
                message = (
                    f"`{variable.name}` also moves {listed(dict.fromkeys(states))}, but each row starts from "
                    "the belief that the real history gives"
                )
                hint = "with `--population`, states follow the change from the first row on"
                notes.append(Diagnostic(message, hint=hint, severity="note"))
    return notes


def _baseline(part: Dataset, forecast: Forecaster, doubt: Doubt) -> Forecast:
    """A what-if may fill in the very cells without which there is no prediction to compare it with."""
    try:
        found = forecast(part)
        found(one_draw(doubt.draws, 0))
    except DataError as error:
        note = f"there is no baseline, since without the what-if, {error.diagnostics[0].message}"
        inputs.tell([Diagnostic(note, severity="note")])
        shapes = [(len(each.domain.axes[-1]), len(part)) for each in part.story.decisions]
        return lambda _: [Chances(np.full(shape, np.nan), np.ones(len(part))) for shape in shapes]
    return found
