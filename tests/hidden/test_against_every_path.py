"""Random stories, against a sum over every hidden path. `DECISIONLANG_EXAMPLES=50` runs 50 times as many.

Compiling is nearly all of the cost, so the usual run compiles only short stories. On NumPy, and in a longer
run, they have any length.
"""

import functools
import itertools
import math
import os
import random
import re
from contextlib import contextmanager
from typing import NamedTuple

import jax
import numpy as np
import pytest
from path_oracle import UNSEEN, is_read, key, sequences
from random_stories import random_case

import decisionlang as dl
from decisionlang.data import recurrence
from decisionlang.diagnostics.probing import Terms
from decisionlang.engine.hidden import dense_chain, forward, hops, shared_survey
from decisionlang.engine.likelihood import Likelihood
from decisionlang.tasks import inputs
from decisionlang.tasks.given import given

REGIMES = {
    "usual": [],
    "unrolled": [(shared_survey, "_SHARED_STATES", 0), (shared_survey, "_SHARED_PAIRS", 0)],
    "no matrices": [(hops, "_SHARED_MATRIX", 0), (hops, "_OWN_MATRIX", 0)],
    "logarithmic": [(forward, "LEAST_LOG_STEP", math.inf)],
    "whole tables": [
        (dense_chain, "_fastest_way", lambda *_: "whole"),
        (forward, "LEAST_LOG_STEP", math.inf),
    ],
    "cut lanes": [(dense_chain, "_fastest_way", lambda *_: "cut")],
    "compiled loop": [(recurrence, "_LONG_LOOP", 0)],
}
SHAPES = ("any", "mixture", "memory", "dense", "sparse", "restless")
TIMES = int(os.environ.get("DECISIONLANG_EXAMPLES", 1))
SHORT = 550  # characters


class Story(NamedTuple):
    test: str
    shape: str
    regime: str
    number: int
    is_short: bool
    blanks: bool

    @functools.cache  # noqa: B019
    def first(self):
        return next(self.candidates())

    def candidates(self):
        """Each has a state, unless it is about a memory; and with `blanks`, a blank that a line reads."""
        for attempt in itertools.count():
            rng = random.Random(f"{self.test} {self.shape} {self.regime} {self.number} {attempt}")
            case = random_case(rng, self.shape, 0.3 * self.blanks, SHORT if self.is_short else math.inf)
            if (case.states or self.shape == "memory") and (reads_a_blank(case) or not self.blanks):
                yield case


STORIES = []


def stories(test, kinds, count=1, is_compiled=True):
    """So many for each shape and regime, of which every other has blanks."""
    chosen = [
        Story(test, shape, regime, number, is_compiled and number < count, (at + number) % 2 == 0)
        for at, (shape, regime) in enumerate(kinds)
        for number in range(count * TIMES)
    ]
    STORIES.extend(chosen)
    return pytest.mark.parametrize("story", chosen, ids=lambda each: "-".join(map(str, each[1:4])))


def reads_a_blank(case):
    read = [line for line in case.decisions if is_read(case.lines, line)]
    return any(row[line.name] == UNSEEN for row in case.rows for line in read)


@contextmanager
def told(story, case=None):
    case = case or story.first()
    with pytest.MonkeyPatch.context() as patch:
        for change in REGIMES[story.regime]:
            patch.setattr(*change)
        try:
            yield case, dl.compile(case.text)
        except Exception as error:
            error.add_note(repr(case))
            raise


def assert_columns(found, expected):
    found = {name: math.nan if found[name] is None else found[name] for name in expected}
    assert found == pytest.approx(expected, rel=1e-8, abs=1e-11, nan_ok=True)


def check_density_and_gradient(case, target):
    def log_posterior(position):
        weights = {name: float(value) for name, value in target.constrain(position).items()}
        log_prior = -(position @ position + len(position) * math.log(2 * math.pi)) / 2
        return case.truth(weights=weights).log_likelihood + log_prior

    position, direction = np.array(list(case.weights.values())), np.array([0.7, -0.4, 1.1]) * 1e-5
    with jax.enable_x64(True):
        value, slope = jax.value_and_grad(target.logdensity_fn)(position)
    assert float(value) == pytest.approx(log_posterior(position), rel=1e-9)
    rise = (log_posterior(position + direction) - log_posterior(position - direction)) / 2
    assert np.asarray(slope) @ direction == pytest.approx(rise, rel=1e-5, abs=1e-11)


def check_filter(case, model, via=None, smooth=False):
    truth = case.truth(via=via)
    found = model.filter(case.table, case.weights, via=via, smooth=smooth).to_dicts()
    assert list(map(key, found)) == list(map(key, case.rows))
    for row in found:
        assert_columns(row, truth.filtered[key(row)] | (truth.smoothed[key(row)] if smooth else {}))


def check_path(case, model):
    found = {key(row): row for row in model.filter(case.table, case.weights, path=True).to_dicts()}
    for places, chances in case.truth(skip_moot=True).paths.items():
        chance = chances[tuple(found[place][f"{name}_path"] for place, name in places)]
        assert chance == pytest.approx(max(chances.values()), rel=1e-9)


def check_tracker(case, model, via=None):
    truth, fresh = case.truth(via=via), model.tracker(case.weights)
    for rows in sequences(case.rows):
        tracker = fresh.copy()
        for before, row in zip([None, *rows], rows, strict=False):
            # A game loop may or may not finish the last row before it begins the next game.
            if before and (row["round"] > 1 or row["cue"]):
                tracker.next_row()
            if before and row["round"] == 1:
                tracker.next_group("game")
            tracker.observe(x=row["x"], cue=row["cue"])
            expected, found = truth.filtered[key(row)], {}
            for line in case.decisions:
                if math.isnan(next(value for name, value in expected.items() if name.startswith(line.name))):
                    with pytest.raises(dl.UsageError, match="does not happen"):
                        tracker.predict(line.name, via)
                else:
                    found[line.name] = tracker.predict(line.name, via)
                tracker.observe(**{line.name: None if row[line.name] == UNSEEN else row[line.name]})
            found |= {name: tracker.belief(name) for name in case.states}
            found |= {
                each.name: tracker.belief(each.name, via) for each in case.lines if each.kind == "report"
            }
            flat = {name: value for name, value in found.items() if not isinstance(value, dict)}
            flat |= {f"{name}[{o}]": p for name in found.keys() - flat.keys() for o, p in found[name].items()}
            assert_columns(flat, {name: value for name, value in expected.items() if not math.isnan(value)})


@stories(
    "gradient",
    [
        ("any", "usual"),
        ("any", "unrolled"),
        ("restless", "logarithmic"),
        ("dense", "usual"),
        ("mixture", "usual"),
        ("sparse", "no matrices"),
        ("memory", "compiled loop"),
    ],
)
def test_likelihood_and_gradient(story):
    with told(story) as (case, model):
        target = model.bind(case.table)
        assert target.log_likelihood(case.weights) == pytest.approx(case.truth().log_likelihood, rel=1e-9)
        check_density_and_gradient(case, target)


@stories("via", [("any", "unrolled"), ("dense", "logarithmic")])
def test_filter_via_a_state(story):
    with told(story) as (case, model):
        check_filter(case, model, via=case.states[0])


@stories("smoother", [("any", "unrolled"), ("restless", "no matrices")])
def test_filter_and_smoother(story):
    with told(story) as (case, model):
        check_filter(case, model, smooth=True)


@stories("path", [("any", "unrolled"), ("any", "usual")])
def test_best_path(story):
    with told(story) as (case, model):
        check_path(case, model)


@stories("tracker", [(shape, "usual") for shape in SHAPES], 4, is_compiled=False)
def test_tracker(story):
    with told(story) as (case, model):
        check_tracker(case, model)
        if case.states:
            check_tracker(case, model, via=case.states[-1])


@stories("total", [(shape, "usual") for shape in SHAPES if shape != "memory"], 6, is_compiled=False)
def test_total_on_numpy(story):
    with told(story) as (case, model):
        dataset = inputs.read(model.story, case.table)
        total = Terms(Likelihood(dataset), row_by_row=True).total(given(dataset.story, case.weights))
        assert total == pytest.approx(case.truth().log_likelihood, rel=1e-9)


@stories("tables", [("restless", "whole tables"), ("restless", "cut lanes")])
def test_tables_with_an_axis_for_each_state(story):
    for candidate in story.candidates():
        with told(story, candidate) as (case, model):
            dataset = inputs.read(model.story, case.table)
            if dense_chain.DenseChain.where_faster(Likelihood(dataset)):
                return check_density_and_gradient(case, model.bind(case.table))


def test_the_stories_differ_and_cover_the_language():
    cases = {story: story.first() for story in STORIES}
    assert len({case.text for case in cases.values()}) == len(cases) > 60
    assert {reads_a_blank(case) for story, case in cases.items() if story.test == "path"} == {True, False}
    words = "softmax logistic chance tremble mix uniform mask when previous memory report many row"
    for is_short in (True, False):
        texts = [
            line.text for story, case in cases.items() if story.is_short == is_short for line in case.lines
        ]
        assert set(words.split()) <= set(re.findall(r"\w+", " ".join(texts)))
