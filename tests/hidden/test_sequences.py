"""Sequences of every length and order, exact zeros, blanks, and rows that are left out."""

import itertools
import logging
import math
import time

import jax
import numpy as np
import polars as pl
import pytest
from small_stories import WEATHER, WEATHER_WEIGHTS, days, weather_filter, weather_log_likelihood

import decisionlang as dl

COATS = [[1], [0, None, 1, 1], [int(hour % 7 < 3) for hour in range(60)]]

ONE_WAY = """
set Stage { early, middle, late }
group none
order file
weight move ~ uniform(0, 1)
state stage: Stage ~ chance({ early: 1, else: 0 })
decision sign: Stage ~ tremble(stage, 0.3)
update stage ~ match stage {
  early: chance({ early: 1 - move, middle: move, late: 0 }), middle: late, late: late,
}
"""


@pytest.fixture(scope="module")
def weather():
    return dl.compile(WEATHER)


def test_uneven_sequences_add_up(weather):
    found = weather.log_likelihood(days(*COATS), WEATHER_WEIGHTS)
    assert found == pytest.approx(weather_log_likelihood(*COATS))


def test_shuffled_rows_and_renamed_groups_keep_their_labels_and_results(weather):
    table = pl.DataFrame(days(*COATS)).with_columns(
        pl.col("day").replace_strict({1: "zoe", 2: "007", 3: "Al"}),
        expected=np.concatenate([weather_filter(coats)[:, 2] for coats in COATS]),
    )
    table = table.sample(fraction=1, shuffle=True, seed=0)
    found = weather.filter(table, WEATHER_WEIGHTS)
    assert found["day", "hour"].equals(table["day", "hour"])
    np.testing.assert_allclose(found["wet[true]"], table["expected"])


def test_later_rows_and_other_groups_never_change_a_row(weather):
    changed = [[0], COATS[1], COATS[2][:30] + [1 - coat for coat in COATS[2][30:]]]
    before, after = (weather.filter(days(*each), WEATHER_WEIGHTS) for each in (COATS, changed))
    assert before[1:35].equals(after[1:35])
    assert before["coat[true]"][35] == after["coat[true]"][35]
    assert before["wet[true]"][35] != after["wet[true]"][35]


def test_each_game_starts_its_memories_and_previous_anew():
    model = dl.compile("""
        group id, game  order game, round
        memory here = 0
        memory ever per id = 0
        let last = previous(go, false)
        decision go: bool ~ uniform()
        update here = here + go
        update ever = ever + go""")
    table = {"id": [1, 1, 1, 1, 2], "game": [1, 1, 2, 2, 1], "round": [1, 2, 1, 2, 1], "go": [1] * 5}
    found = model.filter(table, show=["here", "ever", "last"])
    assert found["here"].to_list() == [0, 1, 0, 1, 0]
    assert found["ever"].to_list() == [0, 1, 2, 3, 0]
    assert found["last"].to_list() == ["false", "true", "false", "true", "false"]


def test_a_blank_decision_is_summed_out_where_previous_reads_it():
    model = dl.compile("group none order file decision go: bool ~ tremble(previous(go, true), 0.2)")
    assert model.log_likelihood({"go": [1, None, 0]}) == pytest.approx(
        math.log(0.8 * (0.8 * 0.2 + 0.2 * 0.8))
    )


def test_a_memory_knows_from_the_cell_whether_a_hidden_when_held():
    model = dl.compile("""
        group none order file
        state awake: bool per row ~ chance(0.25)
        memory runs = 0
        decision go: bool when awake ~ chance(1 / (2 + runs))
        update runs = runs + previous(go, false)""")
    found = model.log_likelihood({"go": ["1", "none", "1", "1"]})
    assert found == pytest.approx(math.log(0.25 / 2 * 0.75 * 0.25 / 3 * 0.25 / 3))


def test_a_memory_refuses_a_blank_decision():
    model = dl.compile("group none order file memory n = 0 decision go: bool ~ logistic(n) update n = n + go")
    with pytest.raises(dl.DataError, match=r"`go` is blank, but a memory needs.*row 2"):
        model.log_likelihood({"go": [1, None, 0]})


def test_exact_zeros_stay_zero_and_have_finite_gradients():
    model, table = dl.compile(ONE_WAY), {"sign": ["late", "late"]}
    with jax.enable_x64(True):
        slope = jax.grad(model.bind(table).logdensity_fn)(np.zeros(1))
    # Both signs are slips whatever `move` is, and the Jacobian of a uniform weight peaks at its middle.
    assert float(slope[0]) == pytest.approx(0, abs=1e-12)
    found = model.filter(table, {"move": 0.5}, smooth=True)
    assert found["stage[late]"].to_list() == [0, 0]
    assert found["stage[middle]"].to_list() == [0, pytest.approx(0.5)]


def test_the_best_path_takes_no_impossible_step():
    found = dl.compile(ONE_WAY).filter({"sign": ["early", "late", "late"]}, {"move": 0.5}, path=True)
    assert found["stage_path"].to_list() == ["early", "middle", "late"]


def test_the_best_path_adds_up_both_ways_of_staying():
    """Staying has probability 0.2 + 0.8 / 8, three times that of a move, and the evidence is 2.5 to 1."""
    model = dl.compile("""
        set Level { 1..8 } group none order file
        state level: Level ~ 1
        decision high: bool ~ chance(0.5 if level == 8 else 0.2)
        update level ~ mix(0.8, uniform(), level)""")
    assert model.filter({"high": [0, 1]}, path=True)["level_path"].to_list() == ["1", "1"]


def test_the_best_path_ignores_the_move_after_the_last_decision():
    model = dl.compile("""
        group none order file
        state lost: bool ~ chance(0.6)
        decision call: bool ~ uniform()
        update lost ~ uniform() if lost else false""")
    assert model.filter({"call": [1]}, path=True)["lost_path"].to_list() == ["true"]


def test_a_feature_may_be_blank_where_only_the_last_move_would_read_it():
    model = dl.compile("""
        group game order round
        state on: bool ~ chance(0.3)
        decision lit: bool ~ on
        feature push: bool
        update on when push ~ not on""")
    table = {"game": [1, 1, 2], "round": [1, 2, 1], "lit": [1, 0, 0], "push": [1, None, None]}
    assert len(set(model.simulate(table)["on"][:2])) == 2
    tracker = model.tracker()
    tracker.observe(lit=True)
    tracker.next_group()
    assert tracker.predict("lit")["true"] == pytest.approx(0.3)
    assert model.log_likelihood(table) == pytest.approx(math.log(0.3 * 0.7))


def test_data_that_no_state_explains_names_its_sequence_and_row(weather):
    with pytest.raises(dl.DataError, match=r"`coat` is `0`, but .*\(day 2: row 4"):
        weather.log_likelihood(days([0], [1, 1, 0]), {"right": 1, "change": 0})


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        ("when on and not on ~ uniform()", "its `when` is false"),
        ("~ uniform() mask when go and (on or not on)", "is masked"),
        ("~ false mask when on", "no hidden state can explain it"),
    ],
)
def test_a_cause_is_named_only_if_it_holds_in_every_state(decision, message):
    model = dl.compile(f"state on: bool per row ~ uniform() decision go: bool {decision}")
    with pytest.raises(dl.DataError, match=message):
        model.tracker().observe(go=True)


def test_a_state_comes_back_after_long_evidence_against_it(weather):
    """The first half leaves `wet` at odds of 4 ** -50,000, and the second brings it back to its prior."""
    table = {"day": np.ones(100_000, int), "hour": np.arange(100_000), "coat": np.arange(100_000) >= 50_000}
    found = weather.score(table, {"right": 0.8, "change": 0}, score_where="hour == 99999")
    odds = 0.25 / 0.75 / 4
    assert found["log_likelihood"] == pytest.approx(math.log((0.8 * odds + 0.2) / (odds + 1)), rel=1e-6)


def test_simulator_filter_and_smoother_agree_on_when_an_input_acts():
    model = dl.compile("""
        group none order file
        feature push: bool
        state on: bool ~ false
        decision lit: bool ~ tremble(on, 0.4)
        update on when push ~ not on""")
    table, expected = model.simulate({"push": [0, 1, 0, 1, 1, 0]}), ["false", "false", "true", "true"]
    expected += ["false", "true"]
    assert table["on"].to_list() == expected
    for smooth in (False, True):
        assert model.filter(table, smooth=smooth)["on_predicted"].to_list() == expected


def test_a_gap_in_the_rounds_gets_a_warning_and_blank_rows_fill_it(weather, caplog):
    with caplog.at_level(logging.WARNING, "decisionlang"):
        weather.describe({"day": [1] * 3 + [2] * 4, "hour": [1, 2, 5, 1, 2, 3, 4], "coat": [1] * 7})
    assert "`hour`" in caplog.text
    filled = [1, 1, None, None, 1]
    assert weather.log_likelihood(days(filled), WEATHER_WEIGHTS) == pytest.approx(
        weather_log_likelihood(filled)
    )


def test_keep_may_drop_tails_and_whole_sequences(weather):
    found = weather.log_likelihood(days(*COATS), WEATHER_WEIGHTS, where="day == 3 and hour <= 5")
    assert found == pytest.approx(weather_log_likelihood(COATS[2][:5]))


@pytest.mark.parametrize("where", ["hour != 2", "hour > 1"])
def test_keep_may_not_leave_a_hole(weather, where):
    with pytest.raises(dl.DataError, match=r"(?s)hole in a sequence.*--score-where"):
        weather.log_likelihood(days(*COATS), WEATHER_WEIGHTS, where=where)


def test_by_may_not_cut_a_sequence(weather):
    with pytest.raises(dl.DataError, match=r"would cut a sequence in two \(day 1: row 2"):
        weather.fit(days([1, 0]) | {"half": ["am", "pm"]}, method="mle", by="half")


def many_states(start):
    updates = " ".join(f"update {name} ~ uniform()" for name in "abcde")
    return f"""set N {{ 1..40 }} group none order file state a, b, c, d, e: N ~ {start}
        decision go: bool ~ logistic(a + b + c + d + e) {updates}"""


def test_too_many_reachable_states_are_refused_quickly():
    started = time.process_time()
    with pytest.raises(dl.SpecError, match="100,000 combinations"):
        dl.compile(many_states("uniform()"))
    model = dl.compile(many_states(1))
    with pytest.raises(dl.SpecError, match="100,000 combinations"):
        model.log_likelihood({"go": [1, 1, 1]})
    with pytest.raises(dl.SpecError, match="100,000 combinations"):
        model.tracker().next_row()
    assert time.process_time() - started < 15


def test_interchangeable_and_unused_states_are_reported():
    model = dl.compile("""
        set Kind { a, b, ghost }
        group id order file
        weight keen[Kind] ~ beta(2, 2)
        state kind: Kind ~ chance({ ghost: 0, else: 1 })
        decision go: bool ~ chance(keen[kind])""")
    people = itertools.product(range(6), range(10))
    ids, goes = zip(*((id, (at == 0) == (id < 3)) for id, at in people), strict=True)
    fit = model.fit({"id": ids, "go": goes}, method="map")
    assert any(
        "`a` and `b` of `Kind` are interchangeable" in each and "--by" in each for each in fit.warnings
    )
    assert any("`kind` is never `ghost`" in each for each in fit.notes)
    # Each kind has 30 choices with 3 exceptions, and the prior adds one each way.
    found = sorted(each["estimate"] for each in fit.to_dict()["weights"].values())
    assert found == pytest.approx([4 / 32, 0.5, 28 / 32], abs=1e-3)
