"""`missing` of a blank decision is true by every route, and in every command."""

import json
import math

import pytest

import decisionlang as dl

HEAD = "set Way { a, b }\ngroup id\norder n\nweight h ~ normal(0, 1)\n"
GO = "decision go: bool ~ logistic(h * lapsed)\n"
ROUTES = {
    "memory": f"memory lapsed = 0\n{GO}update lapsed = missing(go)",
    "state": f"state lapsed: bool ~ false\n{GO}update lapsed ~ missing(go)",
    "previous": f"let lapsed = n > 1 and missing(previous(go))\n{GO}",
    "previous with a first value": f"let lapsed = missing(previous(go, false))\n{GO}",
    "let": f"state lapsed: bool ~ false\n{GO}let twice = 2 * go\nupdate lapsed ~ missing(twice)",
    "function": f"let gone(x) = missing(x)\nstate lapsed: bool ~ false\n{GO}update lapsed ~ gone(go)",
    "memory beside a state that sums it out": (
        f"memory lapsed = 0\nstate last: bool ~ false\n{GO}update last ~ go\nupdate lapsed = missing(go)"
    ),
}
ROWS = {"id": [1] * 4, "n": [1, 2, 3, 4], "go": [1, None, 1, 0]}
CHANCES = [0.5, 0.5, 1 / (1 + math.exp(-2)), 0.5]


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_and_command_agrees(route):
    model, weights = dl.compile(HEAD + ROUTES[route]), {"h": 2}
    expected = math.log(0.5 * CHANCES[2] * 0.5)
    assert model.score(ROWS, weights)["log_likelihood"] == pytest.approx(expected)
    assert model.filter(ROWS, weights)["go[true]"].to_list() == pytest.approx(CHANCES)
    lines = [json.dumps(dict(zip(ROWS, row, strict=True))) for row in zip(*ROWS.values(), strict=True)]
    assert [each["go[true]"] for each in model.filter_lines(lines, weights)] == pytest.approx(CHANCES)
    tracker = model.tracker(weights)
    for n, go, chance in zip(ROWS["n"], ROWS["go"], CHANCES, strict=True):
        tracker.observe(n=n)
        assert tracker.predict("go")["true"] == pytest.approx(chance)
        tracker.observe(go=go)
        tracker.next_row()
        tracker = model.load_tracker(tracker.to_dict())


@pytest.mark.parametrize("route", ["memory", "state", "previous"])
def test_a_decision_that_is_drawn_is_never_blank(route):
    model = dl.compile(HEAD + ROUTES[route])
    design = {"id": [1] * 300, "n": list(range(1, 301))}
    assert 0.4 < model.simulate(design, {"h": 20}, seed=1)["go"].mean() < 0.6
    assert model.predict(design, {"h": 20}).shares["share"].to_list() == pytest.approx([0.5, 0.5])
    agent, drawn = model.agent({"h": 20}, seed=1), []
    for n in range(1, 101):
        agent.observe(n=n)
        drawn.append(agent.decide("go"))
        agent.next_row()
    assert 30 < sum(drawn) < 70


@pytest.mark.parametrize(
    ("decision", "test", "cells", "expected"),
    [
        ("Way ~ uniform()", "missing(x)", ["a", None, "b"], [0, 1, 0]),
        ("Way when n != 3 ~ uniform()", "missing(x)", ["a", None, None], [0, 1, 1]),
        ("bool when n != 3 ~ uniform()", "missing(x)", [1, None, None], [0, 1, 0]),
        ("many(Way) ~ uniform()", "any(missing(x))", ["a", "?", ""], [0, 1, 0]),
        ("many(Way) ~ uniform()", "any(missing(previous(x)))", ["?", "", ""], [1, 1, 0]),
        ("bool ~ uniform()", "missing(x or n == 2)", [None, None, 1], [1, 0, 0]),
    ],
)
def test_a_later_decision_of_the_row_sees_it(decision, test, cells, expected):
    model = dl.compile(f"{HEAD}decision x: {decision}\nthen go: bool ~ logistic(h * {test})")
    rows = {"id": [1] * 3, "n": [1, 2, 3], "x": cells, "go": [1] * 3}
    chances = [CHANCES[2] if each else 0.5 for each in expected]
    assert model.filter(rows, {"h": 2})["go[true]"].to_list() == pytest.approx(chances)
