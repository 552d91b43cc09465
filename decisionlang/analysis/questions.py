"""What can be asked at a point of the story: a decision's prediction, or a belief about a value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from decisionlang.analysis.plan import Probe
from decisionlang.errors import UsageError, did_you_mean, listed
from decisionlang.graph import distributions, nodes
from decisionlang.graph.nodes import IMPOSSIBLE, TRUE, ZERO, Node, apply, choose
from decisionlang.graph.story import Factor, Marked, Story
from decisionlang.ops.types import Kind


@dataclass(frozen=True, eq=False)
class Question:
    """Its probe's tables are: 1; whether it applies; each outcome; and for a decision, the observed one.

    A number's outcomes are its positive and its negative part.
    """

    name: str
    kind: str
    """`decision`, `state`, `report`, `shown` or `cell`."""
    node: Node
    probe: Probe
    decision: Factor | None = None


def about_decision(story: Story, decision: Factor, via: str | None = None, scored: bool = False) -> Question:
    position = story.factors.index(decision)
    tables = [distributions.log_marginals(decision.law)]
    if scored and decision.domain.many:
        tables.append(distributions.log_probability_of_many(decision.law, decision.cell))
    tables = [
        table if decision.when is TRUE else choose(decision.when, table, IMPOSSIBLE) for table in tables
    ]
    tables[0] = nodes.spread(tables[0], decision.domain.axes)
    probe = Probe(
        position, (ZERO, apply("log", decision.when), *tables), story.version(via, position) if via else None
    )
    return Question(decision.name, "decision", decision.drawn, probe, decision)


def about_cell(story: Story, decision: Factor) -> Question:
    """Its one outcome is what the cell says: an option, that the decision did not happen, or nothing."""
    cell, many = decision.cell, decision.domain.many

    def somewhere(table: Node) -> Node:
        return nodes.reduce("any", table, table.axes) if many else table

    if many:
        chosen = distributions.log_probability_of_many(decision.law, cell)
    else:
        chosen = nodes.pick(decision.log_table, [0], [cell])
    if decision.when is not TRUE:
        is_given = somewhere(apply(">", cell, ZERO) if many else apply(">=", cell, ZERO))
        due = choose(somewhere(apply("<", cell, ZERO)), IMPOSSIBLE, chosen)
        chosen = choose(decision.when, due, choose(is_given, IMPOSSIBLE, ZERO))
    table = choose(somewhere(apply("blank", cell)), ZERO, chosen)
    probe = Probe(story.factors.index(decision), (ZERO, ZERO, table))
    return Question(decision.name, "cell", decision.drawn, probe, decision)


def about_value(
    story: Story, mark: Marked, kind: str, via: str | None = None, smooth: bool = False
) -> Question:
    node = mark.node
    if node.type.kind is Kind.NUMBER:
        parts = [apply("maximum", node, ZERO), apply("maximum", apply("negate", node), ZERO)]
    else:
        parts = [nodes.indicators(node)]
    splitter = story.version(via, mark.position) if via and kind != "state" else None
    probe = Probe(mark.position, (ZERO, ZERO, *(apply("log", part) for part in parts)), splitter, smooth)
    return Question(mark.name, kind, node, probe)


def for_filter(story: Story, via: str | None, smooth: bool, show: Sequence[str]) -> list[Question]:
    """In the order of the output's columns."""
    check_via(story, via)
    questions = [about_decision(story, decision, via) for decision in story.decisions]
    questions += [about_value(story, mark, "report", via, smooth) for mark in story.reports]
    questions += [about_value(story, mark, "state", None, smooth) for mark in story.state_marks()]
    for name in dict.fromkeys(show):
        if name not in (question.name for question in questions):
            if name not in story.values:
                raise unknown(name, "a `let` or a memory", list(story.values))
            questions.append(about_value(story, story.values[name], "shown", via, smooth))
    return questions


def check_via(story: Story, via: str | None) -> None:
    if via is not None and via not in (states := [state.name for state in story.states]):
        raise unknown(via, "a state", states)


def unknown(name: str, what: str, known: Sequence[str]) -> Exception:
    hint = did_you_mean(str(name), known) or (
        f"the spec has {listed(known)}" if known else "the spec has none"
    )
    return UsageError.of(f"`{name}` is not {what}", hint=hint)
