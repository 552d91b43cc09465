"""The tracker as a game loop uses it."""

import copy
import json
import math
import pickle

import pytest
from small_stories import TALK_WEIGHTS, WEATHER, example

import decisionlang as dl

DOORS = """
set Door { left, right }
group player order round
feature locked[Door]: bool
feature open_day: bool
state keen: bool ~ uniform()
memory visits = 0
decision door: Door when open_day ~ left mask when locked
then knock: bool when keen ~ chance(0.5)
feature gift
update visits = visits + gift
"""
FREE = {"locked": [False, False], "open_day": True}


@pytest.fixture(scope="module")
def talk():
    return example("talk")


@pytest.fixture
def spoken(talk):
    tracker = talk.tracker(TALK_WEIGHTS)
    tracker.observe(says="offer", heard="silence")
    return tracker


# An offer has probability 0.3 from each fair expert, and 0.05 from a defector.
COOPERATES = (0.6 * 0.9 + 0.05 * 0.1) / 0.65


def test_a_round_of_talk(spoken):
    assert spoken.predict("action") == pytest.approx({"c": COOPERATES, "d": 1 - COOPERATES})
    assert spoken.predict("action", via="expert") == pytest.approx({"c": 0.9, "d": 0.1})
    assert spoken.belief("plan")["leader"] == pytest.approx(0.3 / 0.65)
    spoken.observe(action="c", partner_action="d")
    leader = 0.27 / 0.545
    assert spoken.belief("expert")["fair_leader"] == pytest.approx(leader)
    spoken.next_row()
    assert spoken.belief("angry")["true"] == pytest.approx(leader)
    spoken.next_group()
    assert spoken.belief("angry") == {"false": 1, "true": 0}


@pytest.mark.parametrize("way", ["copy", "shallow", "deep", "pickle", "json", "file"])
def test_a_copy_goes_on_by_itself(talk, spoken, way, tmp_path):
    spoken.save(tmp_path / "player.json")
    twin = {
        "copy": spoken.copy,
        "shallow": lambda: copy.copy(spoken),
        "deep": lambda: copy.deepcopy(spoken),
        "pickle": lambda: pickle.loads(pickle.dumps(spoken)),
        "json": lambda: talk.load_tracker(json.loads(json.dumps(spoken.to_dict()))),
        "file": lambda: example("talk").load_tracker(tmp_path / "player.json"),
    }[way]()
    twin.observe(action="c", partner_action="d")
    assert twin.belief("expert")["defector"] == pytest.approx(0.005 / 0.545)
    twin.next_row()
    assert spoken.predict("action")["c"] == pytest.approx(COOPERATES)


def test_a_tracker_opens_only_with_its_own_spec(spoken):
    with pytest.raises(dl.DataError, match="another spec"):
        dl.compile(WEATHER).load_tracker(spoken.to_dict())


@pytest.mark.parametrize(
    ("given", "call", "message"),
    [
        ({}, lambda t: t.observe(dor="left"), "did you mean `door`"),
        (FREE, lambda t: t.observe(gift=1, door="lft"), "did you mean `left`"),
        (FREE, lambda t: t.observe(gift="one"), "must be a number"),
        ({}, lambda t: t.observe(locked=[True]), "a value for each option"),
        (FREE, lambda t: t.observe(knock=True), "comes after `door`"),
        (FREE, lambda t: t.observe(open_day=False), "already settled"),
        ({"open_day": True}, lambda t: t.observe(door="left"), "needs `locked`"),
        ({"locked": [0, 0], "open_day": None}, lambda t: t.predict("door"), "`open_day`, which .* no value"),
        (FREE, lambda t: t.observe(door="right"), "cannot be `right` .* probability 0"),
        (FREE, lambda t: t.observe(door="none"), "`when` is true"),
        (FREE | {"locked": [1, 0]}, lambda t: t.observe(door="left"), "that option is masked"),
        (FREE | {"locked": [1, 1]}, lambda t: t.observe(door="left"), "every option is masked"),
        (FREE | {"open_day": False}, lambda t: t.observe(door="left"), "`when` is false"),
        (FREE | {"open_day": False}, lambda t: t.predict("door", via="keen"), "does not happen"),
        (FREE, lambda t: t.next_row(), "`visits` needs `gift`"),
        (FREE, lambda t: t.next_group("team"), "not a `group` key"),
        (FREE, lambda t: t.predict("keen"), r"belief\('keen'\)"),
        (FREE, lambda t: t.belief("door"), r"predict\('door'\)"),
    ],
)
def test_a_wrong_call_says_why_and_changes_nothing(given, call, message):
    tracker = dl.compile(DOORS).tracker()
    tracker.observe(**given)
    before = tracker.to_dict()
    with pytest.raises(dl.DecisionError, match=message):
        call(tracker)
    assert tracker.to_dict() == before


@pytest.mark.parametrize(("knock", "keen"), [(True, 1), ("none", 0), (None, 0.5)])
def test_not_taken_is_evidence_and_not_seen_is_none(knock, keen):
    tracker = dl.compile(DOORS).tracker()
    tracker.observe(**FREE, door="left", knock=knock)
    assert tracker.belief("keen")["true"] == pytest.approx(keen)


def test_a_feature_that_previous_needs_is_asked_for_while_it_can_be_given():
    model = dl.compile("group id order t feature x decision go: bool ~ logistic(previous(x, 0))")
    tracker = model.tracker()
    with pytest.raises(dl.UsageError, match="needs `x`"):
        tracker.next_row()
    tracker.observe(x=math.log(3))
    tracker.next_row()
    assert tracker.predict("go")["true"] == pytest.approx(0.75)


def test_a_state_comes_back_however_unlikely_it_became():
    tracker = dl.compile(WEATHER).tracker({"right": 0.8, "change": 0})
    for coat in [False] * 2000 + [True] * 2000:
        tracker.observe(coat=coat)
        tracker.next_row()
    assert tracker.belief("wet")["true"] == pytest.approx(0.25)
