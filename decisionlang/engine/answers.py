"""Answers to questions on every row, averaged over the draws of the weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from decisionlang.analysis.plan import Probe
from decisionlang.analysis.questions import Question
from decisionlang.data.dataset import Dataset
from decisionlang.data.weights import Values, draw_count
from decisionlang.engine.likelihood import Likelihood
from decisionlang.engine.staging import Sites, Staged, one_draw
from decisionlang.errors import listed
from decisionlang.graph import nodes
from decisionlang.graph.evaluator import over_rows
from decisionlang.graph.factors import FactorGraph
from decisionlang.ops.library import NUMPY
from decisionlang.ops.tables import entry_names
from decisionlang.ops.types import Array, Kind

# Probabilities closer than this tie, and the first option wins.
_TIE = 1e-12


def most_probable(probabilities: Array) -> Array:
    """Along the first axis; -1 where nothing is probable."""
    top = np.nan_to_num(probabilities).max(axis=0)
    return np.where(top > 0, (probabilities >= top * (1 - _TIE)).argmax(axis=0), -1)


def unset_weights(question: Question, weights: Values) -> str | None:
    """A weight that no decision depends on may be left out, but a report can still read it."""
    unset = [each.name for each in question.node.reading(nodes.Role.WEIGHT) if np.isnan(weights[each]).any()]
    return f"`{question.name}` reads {listed(unset)}, for which no value is given" if unset else None


@dataclass(frozen=True)
class Answer:
    question: Question
    log_means: Array
    """[entries, rows]: the probe's tables after the first two, given that the question applies."""
    exact: Array | None = None
    """A number that involves nothing hidden, without the detour through logarithms."""

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, question: Question, log_answer: Array, exact: Array | None = None) -> Answer:
        """From [splits, entries, rows], within the most probable split."""
        chosen = log_answer[0]
        if len(log_answer) > 1:
            chosen = np.take_along_axis(log_answer, most_probable(np.exp(log_answer[:, 0]))[None, None], 0)[0]
        return cls(question, chosen[2:] - chosen[1], exact)

    @property
    def log_probabilities(self) -> Array:
        """[outcomes, entries, rows]"""
        node = self.question.node
        count = len(nodes.outcomes_of(node))
        return np.minimum(self.log_means[: count * node.type.size], 0).reshape(count, node.type.size, -1)

    @property
    def predicted(self) -> Array:
        return most_probable(np.exp(self.log_probabilities))

    def columns(self) -> dict[str, Any]:
        """Numbers as arrays; options as (their names, each row's position among them or -1)."""
        name, node = self.question.name, self.question.node
        names = list(entry_names(name, node.axes))
        if node.type.kind is Kind.NUMBER:
            positive, negative = np.exp(self.log_means).reshape(2, len(names), -1)
            means = positive - negative if self.exact is None else self.exact.reshape(len(names), -1)
            return dict(zip(names, means, strict=True))
        outcomes, probabilities = nodes.outcomes_of(node), np.exp(self.log_probabilities)
        if node.type.kind is Kind.BOOL and node.axes:
            found: dict[str, Any] = dict(zip(names, probabilities[1], strict=True))
            if len(node.axes) == 1:
                patterns, kinds = np.unique(self.predicted == 1, axis=1, return_inverse=True)
                lists = [" ".join(np.array(node.axes[0].options)[pattern]) for pattern in patterns.T]
                found[f"{name}_predicted"] = lists, np.where(self.predicted[0] < 0, -1, kinds.ravel())
            return found
        best = [(outcomes.options, each) for each in self.predicted]
        is_known = self.question.kind in ("report", "shown") and not node.reading(nodes.Role.STATE)
        found = dict(zip(names, best, strict=True)) if is_known else {}
        if not (is_known and self.question.kind == "shown"):
            flat = probabilities.swapaxes(0, 1).reshape(-1, probabilities.shape[-1])
            found |= zip(entry_names(name, (*node.axes, outcomes)), flat, strict=True)
            found |= zip((f"{each}_predicted" for each in names), best, strict=True)
        return found


class Answering:
    def __init__(
        self,
        graph: FactorGraph,
        dataset: Dataset,
        questions: Sequence[Question],
        before: Answering | None = None,
        best_path: bool = False,
    ) -> None:
        """`before` answered the slice of the data that comes before this one.

        With `best_path`, the answers are those of the most probable path.
        """
        self._best_path = best_path
        self.dataset, self.questions = dataset, questions
        chain = before.likelihood.chain if before else None
        probes = [question.probe for question in questions]
        # On a path a `mix` must stay one step: split in two, its likelier part would stand in for both.
        self.likelihood: Likelihood = Likelihood(
            graph, dataset, probes, chain.handover if chain else None, relays=not best_path
        )
        self._direct = {}
        for question in questions:
            if question.probe not in self.likelihood.plan.probes:
                is_number = question.node.type.kind is Kind.NUMBER
                staged = Staged([*question.probe.log_tables, *([question.node] if is_number else [])])
                self._direct[question] = staged, Sites(dataset.evaluate(staged.data))

    def _once(self, weights: Values) -> tuple[float, list[Array], list[Array | None]]:
        likelihood, count = self.likelihood, len(self.dataset)
        known = likelihood.with_memories(weights)
        total = sum(part.checked_total(known) for part in likelihood.directs)
        probed: dict[Probe, Array] = {}
        if likelihood.chain:
            terms, probed = likelihood.chain.answer(known, self._best_path)
            total += terms @ self.dataset.multiplicity
        answers, exact = [], []
        for question in self.questions:
            values = []
            if question in self._direct:
                staged, sites = self._direct[question]
                values = [over_rows(each, count).reshape(-1, count) for each in staged(NUMPY, sites, known)]
                answers.append(np.concatenate(values[: len(question.probe.log_tables)])[None])
            else:
                answer = probed[question.probe]
                answers.append(answer - np.logaddexp.reduce(answer[:, 0], axis=0))
            exact.append(values[-1] if len(values) > len(question.probe.log_tables) else None)
        return float(total), answers, exact

    @np.errstate(all="ignore")
    def run(self, weights: Values) -> tuple[float, list[Answer]]:
        """The log likelihood at the first draw, and the answers averaged over all."""
        draws = draw_count(weights)
        total, answers, exact = self._once(one_draw(weights, 0))
        for draw in range(1, draws):
            _, more, numbers = self._once(one_draw(weights, draw))
            answers = list(map(np.logaddexp, answers, more))
            exact = [None if old is None else old + new for old, new in zip(exact, numbers, strict=True)]
        found = zip(self.questions, answers, exact, strict=True)
        return total, [
            Answer.of(question, answer - np.log(draws), None if number is None else number / draws)
            for question, answer, number in found
        ]
