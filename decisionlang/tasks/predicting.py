"""Choice probabilities and shares, as the data stands or with its features changed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from decisionlang.data import contradictions
from decisionlang.data.dataset import Dataset
from decisionlang.engine import forecasts
from decisionlang.engine.answers import most_probable
from decisionlang.engine.forecasts import Chances, Forecast
from decisionlang.engine.staging import one_draw
from decisionlang.graph.nodes import Role
from decisionlang.graph.story import Factor, Story
from decisionlang.ops.tables import entry_names
from decisionlang.ops.types import Array
from decisionlang.results.prediction import Prediction
from decisionlang.tasks import elasticities, inputs, what_ifs
from decisionlang.tasks.doubt import Doubt
from decisionlang.tasks.filtering import as_series, side_by_side
from decisionlang.tasks.given import opened
from decisionlang.tasks.labelling import key_columns, with_labels
from decisionlang.tasks.scoring import rows_at_once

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
) -> Prediction:
    asked, source = what_ifs.parsed(what_if), opened(weights)
    baseline = _read(story, data, reading)
    dataset = what_ifs.applied(baseline, asked) if asked else baseline
    entries, doubt = elasticities.entries(dataset, elastic), Doubt.of(dataset.graph, source, changes)
    forecasts_made = 1 + bool(asked) + 2 * len(entries)
    forecast = _forecaster(dataset, doubt, len(dataset) * doubt.count * forecasts_made > _WORTH_COMPILING)
    tallies = [
        _Tally(dataset, each, doubt, 1 + bool(asked) + len(entries)) for each in dataset.story.decisions
    ]
    width = sum(len(each.domain.axes[-1]) + 1 for each in dataset.story.decisions)
    held = width * (doubt.count * with_rows + 8 * forecasts_made)
    most, frames = max(1, min(rows_at_once(story), _HELD_NUMBERS // held)), []
    before = baseline.parts(most)
    for part in dataset.parts(most):
        now, then = forecast(part), [forecast(next(before))] if asked else []
        slopes = [elasticities.Slope(part, entry, forecast) for entry in entries]
        for tally in tallies:
            tally.begin(part, with_rows)
        for draw in range(doubt.count):
            here = now(values := one_draw(doubt.draws, draw))
            others = [*(each(values) for each in then), *(slope(values, here) for slope in slopes)]
            for tally, *chances in zip(tallies, here, *others, strict=True):
                tally.add(draw, chances)
        if with_rows:
            columns = with_labels(
                part, side_by_side(key_columns(part), *(each.columns() for each in tallies))
            )
            frames.append(pl.DataFrame([as_series(name, column) for name, column in columns.items()]))
    return Prediction(
        probabilities=pl.concat(frames)[np.argsort(dataset.order)] if with_rows else None,
        shares=pl.concat(tally.shares(bool(asked)) for tally in tallies),
        elasticities=pl.concat(tally.elasticities(entries) for tally in tallies),
        rows=int(dataset.counted.sum()),
        what_if=[each.text for each in asked],
        intervals=doubt.kind,
    )


def _read(story: Story, data: Any, reading: Mapping[str, Any]) -> Dataset:
    """Decisions are read only where they bear on later rows."""
    carried = {each.role for carry in story.carries for each in carry.source.reads}
    has_history, hidden = bool(carried & {Role.DECISION, Role.STATE}), inputs.several(reading.get("hide"))
    unread = () if has_history else tuple(each.name for each in story.decisions)
    dataset = inputs.read(story, data, **{**reading, "hide": hidden + unread}, to_predict=True)
    dataset = what_ifs.with_features(dataset, {})
    contradictions.check_cells(dataset)
    inputs.tell(
        contradictions.notes_on_decisions(dataset, set(hidden))
        if has_history
        else contradictions.notes_on_hidden_features(dataset.story, set(hidden))
    )
    return dataset


def _forecaster(whole: Dataset, doubt: Doubt, is_compiled: bool) -> Callable[[Dataset], Forecast]:
    def row_by_row(dataset: Dataset) -> Forecast:
        forecast = forecasts.RowByRow(dataset, is_compiled)
        forecast.check(one_draw(doubt.draws, 0))
        return forecast

    return row_by_row if forecasts.rows_stand_alone(whole) else forecasts.by_filter


class _Tally:
    """One decision's expected counts: as predicted, then before any what-if, then their slopes."""

    def __init__(self, whole: Dataset, decision: Factor, doubt: Doubt, versions: int) -> None:
        self.decision, self.doubt, self.options = decision, doubt, decision.domain.axes[-1]
        self.labels = (
            whole.listing.labels if whole.listing and self.options.are_slots else self.options.options
        )
        self.counts = np.zeros((versions, doubt.count, len(self.labels)))
        self.totals = np.zeros((versions, doubt.count, 1))

    def begin(self, part: Dataset, with_rows: bool) -> None:
        self.listing, self.times = part.listing if self.options.are_slots else None, part.multiplicity
        shape, precision = (len(self.options), len(part)), np.float32 if self.doubt.is_sampled else float
        self.answers = np.empty((self.doubt.count * with_rows, *shape), precision)
        self.sums = Chances(np.zeros(shape), np.zeros(len(part)))

    @np.errstate(invalid="ignore")
    def add(self, draw: int, versions: list[Chances]) -> None:
        for at, (options, happens) in enumerate(versions):
            self.totals[at, draw] += np.einsum("r,r", happens, self.times)
            if self.listing:
                places = self.listing.codes.ravel() + 1
                self.counts[at, draw] += np.bincount(
                    places, (options * self.times).ravel(), len(self.labels) + 1
                )[1:]
            else:
                self.counts[at, draw] += np.einsum("or,r", options, self.times)
        if len(self.answers):
            np.divide(*versions[0], out=self.answers[draw], casting="same_kind")
            for total, each in (
                zip(self.sums, versions[0], strict=True) if self.doubt.is_sampled or not draw else ()
            ):
                total += each

    @np.errstate(invalid="ignore")
    def columns(self) -> dict[str, Any]:
        """Given that the decision happens; and where it may not, the probability that it does."""
        name, chances = self.decision.name, self.sums.options / self.sums.happens
        tables = {name: chances}
        if self.doubt.kind:
            tables |= zip(
                (f"{name}_low", f"{name}_high"), self.doubt.interval(self.answers, True), strict=True
            )
        found: dict[str, Any] = {}
        for label, table in tables.items():
            shown = self.listing.shown if self.listing else self.options
            table = self.listing.spread(table, 0, 0 * chances[0]) if self.listing else table
            found |= zip(entry_names(label, (shown,)), table, strict=True)
            if label == name and not self.decision.domain.many:
                found[f"{name}_predicted"] = self.options.options, most_probable(chances)
        if self.decision.when.reads:
            found[f"{name}_happens"] = self.sums.happens / (self.doubt.count if self.doubt.is_sampled else 1)
        return found

    def _summary(self, answers: Array, names: tuple[str, str, str], is_chance: bool) -> dict[str, Array]:
        numbers = self.doubt.estimate(answers), *self.doubt.interval(answers, is_chance)
        return dict(zip(names, numbers, strict=True))

    def _frame(self, labels: dict[str, Any], numbers: dict[str, Array]) -> pl.DataFrame:
        texts = {"decision": [self.decision.name] * len(labels["option"])} | labels
        return pl.DataFrame(
            [pl.Series(name, each, pl.String) for name, each in texts.items()]
            + [as_series(name, np.ravel(each)) for name, each in numbers.items()]
        )

    @np.errstate(all="ignore")
    def shares(self, has_baseline: bool) -> pl.DataFrame:
        shares = self.counts / self.totals
        numbers = self._summary(shares[0], ("share", "low", "high"), True)
        numbers["count"] = self.doubt.estimate(self.counts[0])
        if has_baseline:
            numbers["baseline"] = self.doubt.estimate(shares[1])
            numbers |= self._summary(shares[0] - shares[1], ("change", "change_low", "change_high"), False)
        return self._frame({"option": self.labels}, numbers)

    @np.errstate(all="ignore")
    def elasticities(self, entries: list[str]) -> pl.DataFrame:
        own = slice(len(self.counts) - len(entries), None)
        slopes = (self.counts[own] / self.counts[0] - self.totals[own] / self.totals[0]).swapaxes(0, 1)
        labels = {
            "option": list(self.labels) * len(entries),
            "feature": np.repeat(entries, len(self.labels)).tolist(),
        }
        return self._frame(labels, self._summary(slopes, ("elasticity", "low", "high"), False))
