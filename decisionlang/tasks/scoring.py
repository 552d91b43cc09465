"""How well given weights predict each decision, and any truth that is known about the hidden values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from decisionlang.analysis import questions
from decisionlang.analysis.questions import Question
from decisionlang.data import cells
from decisionlang.data.dataset import Dataset
from decisionlang.data.weights import Values, draw_count
from decisionlang.engine.answering import in_pieces, rows_at_once
from decisionlang.engine.answers import Answer
from decisionlang.engine.likelihood import Likelihood
from decisionlang.errors import UsageError
from decisionlang.graph.story import Story
from decisionlang.ops.types import Array, Kind
from decisionlang.tasks.given import Given


@dataclass
class _Tally:
    rows: int = 0
    weight: float = 0.0
    right: float = 0.0
    loss: float = 0.0

    def add(self, answer: Answer, actual: Array, multiplicity: Array) -> None:
        """`actual` is [entries, rows]. A `many` is right only if all its options are."""
        rows = multiplicity > 0
        actual, times = actual[:, rows].astype(int), multiplicity[rows]
        if answer.question.node.axes:
            log_probability = answer.log_means[-1, rows]
        else:
            log_probability = np.take_along_axis(answer.log_probabilities[:, 0, rows], actual, 0)
        self.rows += actual.shape[1]
        self.weight += float(times.sum())
        self.right += float((answer.predicted[:, rows] == actual).all(axis=0) @ times)
        # Within the most probable state, a decision that happened may not have been possible at all.
        self.loss -= float(np.where(np.isnan(log_probability), -np.inf, log_probability).ravel() @ times)

    def result(self) -> dict[str, Any]:
        accuracy, loss = (self.right / self.weight, self.loss / self.weight) if self.rows else (None, None)
        return {"rows": self.rows, "accuracy": accuracy, "log_loss": loss}


def _truth_questions(story: Story, truth: Mapping[str, str], via: str | None) -> list[Question]:
    marks = {mark.name: (mark, "report") for mark in story.reports}
    marks |= {mark.name: (mark, "state") for mark in story.state_marks()}
    for name in truth:
        if name not in marks:
            raise questions.unknown(name, "a state or a report", list(marks))
        if marks[name][0].node.axes or marks[name][0].node.type.kind is Kind.NUMBER:
            raise UsageError.of(
                f"only a bool or an option can be scored, and `{name}` is a `{marks[name][0].node.type}`"
            )
    return [questions.about_value(story, *marks[name], via) for name in truth]


def _actual(dataset: Dataset, question: Question, truth: Mapping[str, str]) -> tuple[Array, Array]:
    if question.decision:
        return dataset.values[question.decision.cell].reshape(-1, len(dataset)), dataset.taken(
            question.decision
        )
    column, options = dataset.named[truth[question.name]], question.node.type.options
    if options and options.are_slots and (listing := dataset.listing):
        slots = listing.slots_of(cells.among(dataset.table, column, listing.labels, np.nan))
        return slots[None], slots >= 0
    known = (
        cells.options(dataset.table, column, options, None)
        if options
        else cells.bools(dataset.table, column, None)
    )
    return known[None], ~np.isnan(known)


def _cell_questions(story: Story) -> list[Question]:
    return [questions.about_cell(story, decision) for decision in story.decisions]


def _predictive(part: Dataset, answers: Sequence[Answer]) -> float:
    """As for the log loss, each probability is averaged over the draws before its logarithm is taken."""
    rows = part.multiplicity > 0
    return float(sum(each.log_means[0, rows] @ part.multiplicity[rows] for each in answers))


def log_likelihood(dataset: Dataset, draws: Values) -> float:
    """Posterior predictive, where there are several draws."""
    if draw_count(draws) == 1:
        return sum(
            Likelihood(part).checked_total(draws) for part in dataset.parts(rows_at_once(dataset.story))
        )
    pieces = in_pieces(dataset, _cell_questions(dataset.story))
    return sum(_predictive(each.dataset, each.run(draws)[1]) for each in pieces)


def score(dataset: Dataset, given: Given, via: str | None, truth: Mapping[str, str]) -> dict[str, Any]:
    story, weights, draws = dataset.story, given.for_likelihood(), given.draws()
    questions.check_via(story, via)
    asked = [questions.about_decision(story, decision, via, scored=True) for decision in story.decisions]
    asked += _truth_questions(story, truth, via)
    averaged = _cell_questions(story) if draw_count(weights) > 1 else []
    total, tallies = 0.0, {question: _Tally() for question in asked}
    for answering in in_pieces(dataset, asked + averaged):
        part, (part_total, answers) = answering.dataset, answering.run(weights)
        total += _predictive(part, answers[len(asked) :]) if averaged else part_total
        if draw_count(draws) > draw_count(weights):
            answers = answering.run(draws)[1]
        for answer in answers[: len(asked)]:
            actual, seen = _actual(part, answer.question, truth)
            tallies[answer.question].add(answer, actual, seen * part.multiplicity)
    return {
        "log_likelihood": total,
        **({"predictive": True} if averaged else {}),
        **({"conditional": True} if any(weight.per for weight in story.weights) else {}),
        "rows": int(dataset.counted.sum()),
        "decisions": {each.name: tally.result() for each, tally in tallies.items() if each.decision},
        "truth": {each.name: tally.result() for each, tally in tallies.items() if not each.decision},
    }
