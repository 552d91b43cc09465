"""Telling the story forward: drawing states, decisions and the world's responses."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping

import numpy as np

from decisionlang.analysis.endings import without_idle_updates
from decisionlang.data import contradictions
from decisionlang.data.dataset import Dataset
from decisionlang.data.lanes import lay_out
from decisionlang.data.weights import Values
from decisionlang.engine import faults
from decisionlang.errors import DataError
from decisionlang.graph.evaluator import Evaluator, at_rows, over_rows
from decisionlang.graph.nodes import Node, Variable
from decisionlang.graph.story import Factor, Response, Story
from decisionlang.ops.types import Array

Row = MutableMapping[Node, Array]


class Stuck(Exception):
    """Nothing can be drawn in these lanes."""

    def __init__(self, step: Factor | Response, lanes: Array) -> None:
        self.step, self.lanes = step, lanes


class Teller:
    """Draws one step at a time, for one row in each of several lanes."""

    def __init__(self, story: Story) -> None:
        self.story = story
        self.steps: list[Factor | Response] = list(_in_order(story))
        self._evaluators: dict[object, Evaluator] = {}

    def _values(self, key: object, outputs: list[Node], row: Row, width: int) -> list[Array]:
        if key not in self._evaluators:
            self._evaluators[key] = Evaluator(outputs)
        return [over_rows(value, width) for value in self._evaluators[key](row)]

    def value(self, node: Node, row: Row, width: int = 1) -> Array:
        return self._values(node, [node], row, width)[0]

    def draw(self, step: Factor | Response, row: Row, width: int, rng: np.random.Generator) -> None:
        if isinstance(step, Factor):
            self._factor(step, row, width, rng)
            return
        if step.factor:
            self._factor(step.factor, row, width, rng)
        for noise in step.noises:
            assert noise.prior.draw is not None
            parameters = self._values(noise, list(noise.parameters), row, width)
            valid = noise.prior.allows(parameters)
            with np.errstate(all="ignore"):
                drawn = noise.prior.draw(rng, *(np.where(valid, each, 1.0) for each in parameters))
            row[noise.variable] = np.where(valid, drawn, np.nan)
        value = self.value(step.value, row, width)
        if (undefined := np.isnan(value).reshape(-1, width).any(axis=0)).any():
            raise Stuck(step, undefined)
        row[step.variable] = value

    def _factor(self, factor: Factor, row: Row, width: int, rng: np.random.Generator) -> None:
        parts = factor.law.parts
        outputs = [
            factor.when,
            factor.otherwise,
            *(part.log_share for part in parts),
            *(p.log_table for p in parts),
        ]
        when, otherwise, *values = self._values(factor, outputs, row, width)
        table = values[-1]
        if len(parts) > 1:
            chosen = _sample(np.stack(values[: len(parts)]), rng)
            table = np.take_along_axis(
                np.stack(values[len(parts) :]), np.nan_to_num(chosen).astype(int)[None, None, None], 0
            )[0]
            table = table + 0 * chosen
        drawn = np.where(when == 0, otherwise, _sample(table, rng) + 0 * when).reshape(-1, width)
        if (undefined := np.isnan(drawn).any(axis=0)).any():
            raise Stuck(factor, undefined)
        row.update(zip(factor.variables, drawn, strict=True))

    def carried(self, row: Row, width: int) -> dict[Node, Array]:
        """What the next row starts with."""
        carries = self.story.carries
        values = self._values("carried", [carry.source for carry in carries], row, width)
        return dict(zip((carry.variable for carry in carries), values, strict=True))

    def nothing_carried(self) -> dict[Node, Array]:
        return {carry.variable: np.zeros((*carry.variable.type.shape, 1)) for carry in self.story.carries}


def read_by(response: Response) -> frozenset[Variable]:
    parts = [response.value, *(each for noise in response.noises for each in noise.parameters)]
    return frozenset().union(
        *(part.reads for part in parts), response.factor.reads if response.factor else ()
    )


def _in_order(story: Story) -> Iterator[Factor | Response]:
    for position in range(len(story.factors) + 1):
        yield from (response for response in story.responses if response.position == position)
        yield from story.factors[position : position + 1]


def _sample(log_table: Array, rng: np.random.Generator) -> Array:
    """An outcome along the first axis, never one of probability 0; NaN where there is none."""
    cumulative = np.cumsum(np.exp(log_table), axis=0)
    total = cumulative[-1]
    return np.where(total > 0, (cumulative <= rng.random(total.shape) * total).sum(axis=0), np.nan)


def simulate(dataset: Dataset, weights: Values, rng: np.random.Generator) -> dict[Node, Array]:
    """Every variable on every row."""
    wanted = (each for response in dataset.story.responses for each in read_by(response))
    story, count = without_idle_updates(dataset.story, wanted), len(dataset)
    teller, lanes = Teller(story), lay_out(dataset.opens(story.outermost_carried))
    given = {each: value for each, value in dataset.values.items() if value.shape[-1] == count}
    drawn: list[Node] = [each for factor in story.factors for each in factor.variables]
    drawn += [each.variable for each in story.responses] + [each.variable for each in story.carries]
    found = {variable: np.zeros((*variable.type.shape, count)) for variable in drawn}
    carried, lengths = teller.nothing_carried(), lanes.used.sum(axis=0)
    running = np.arange(len(lengths))
    for tick, all_rows in enumerate(lanes.rows):
        going = np.flatnonzero(lengths[running] > tick)
        running = running[going]
        rows = all_rows[running]
        row = dataset.values | weights | {each: value[..., rows] for each, value in given.items()}
        row |= {each: at_rows(value, going) for each, value in carried.items()}
        try:
            for step in teller.steps:
                teller.draw(step, row, len(rows), rng)
        except Stuck as stuck:
            _record(found, row, rows)
            raise _explain(stuck, dataset, dataset.values | weights | found, rows) from None
        _record(found, row, rows)
        carried = teller.carried(row, len(rows))
    return dataset.values | weights | found


def _record(found: dict[Node, Array], row: Row, rows: Array) -> None:
    for variable in found.keys() & row.keys():
        found[variable][..., rows] = row[variable]


def _explain(stuck: Stuck, dataset: Dataset, values: dict[Node, Array], rows: Array) -> Exception:
    step, rows = stuck.step, rows[stuck.lanes]
    if isinstance(step, Factor):
        blank: dict[Node, Array] = {variable: np.zeros(1) for variable in step.variables}
        return faults.undefined(dataset, step, rows, {**values, **blank}, {})
    assert step.variable.span is not None
    if not step.noises and not step.factor:
        return contradictions.trail(dataset, values).error(step.value, rows, step.variable.span)
    message = f"`{step.variable.name}` cannot be drawn: a parameter is blank or out of range"
    return DataError.of(f"{message} ({dataset.places(rows)})", step.variable.span)
