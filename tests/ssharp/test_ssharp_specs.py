"""The S# specs against the algorithm's rules. Trackers and agents compile nothing, which keeps this quick."""

import itertools

import polars as pl
import pytest

import decisionlang as dl
from decisionlang.bundled import SPECS

WEIGHTS = SPECS / "ssharp_weights.json"
FAIR_OFFER = "greeting changing always:cc threat"
# Each expert's share under the paper's prior. 10, 9, 7, 5 and 2 experts meet aspirations of up to
# 20, 30, 50, 60 and 80, and none meets a higher one.
MAXIMIN, BULLIED, TURNS, FAIR, BULLY = itertools.accumulate(
    width / 80 / experts for width, experts in [(20, 10), (10, 9), (20, 7), (10, 5), (20, 2)]
)


@pytest.fixture(scope="module")
def dilemma():
    return dl.load(SPECS / "ssharp.dec")


@pytest.fixture(scope="module")
def chicken():
    return dl.load(SPECS / "ssharp_chicken.dec")


def follow(tracker, *rounds):
    for says, (own, other) in rounds:
        tracker.observe(says=says, heard="", action=own, partner_action=other)
        tracker.next_row()
    return tracker


def likeliest(belief):
    return max(belief, key=belief.get)


def statements(name):
    lines = (line.partition("#")[0].strip() for line in (SPECS / name).read_text().splitlines())
    return [line for line in lines if line]


def test_ssharp_opens_with_its_best_reply_to_a_coin_toss(dilemma):
    bot = dilemma.agent(WEIGHTS, set={"stranger": 0, "slip": 0, "stray": 0, "refuse": 0})
    assert bot.decide("says") == ["greeting"]
    bot.observe(heard="")
    assert (bot.decide("action"), bot.state("expert")) == ("d", "mbrl")


def test_the_papers_prior_spreads_each_aspiration_over_the_experts_that_meet_it(dilemma):
    expected = {"maximin": MAXIMIN, "mbrl": FAIR, "bouncer": 0}
    for target, share in {"bullied": BULLIED, "turns": TURNS, "fair": FAIR, "bully": BULLY}.items():
        expected |= {f"{target}_leader": share, f"{target}_follower": share}
    assert dilemma.tracker(WEIGHTS, set={"stranger": 1}).belief("expert") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("offer", "rounds", "guilts"),
    [
        (FAIR_OFFER, "cd dd", [44, 4]),
        (FAIR_OFFER, "cd dc", [44, 0]),
        ("greeting changing alternate:cc:dc this_round:cc threat", "cd dd dd dd dd", [44, 34, 24, 14, 4]),
        ("greeting changing alternate:cc:dc this_round:cc threat", "cd dc", [44, 14]),
        ("greeting changing alternate:cd:dc this_round:dc threat", "dd dc", [24, 0]),
        ("greeting changing always:cc", "cd", [0]),
    ],
)
def test_guilt_is_what_straying_gained_plus_a_margin(dilemma, offer, rounds, guilts):
    tracker, found = dilemma.tracker(WEIGHTS, set={"stranger": 1}), []
    for number, joint in enumerate(rounds.split()):
        follow(tracker, (None if number else offer, joint))
        found.append(int(likeliest(tracker.belief("guilt"))))
    assert found == guilts


def test_a_threat_reveals_a_leader_who_will_punish(dilemma):
    tracker = follow(dilemma.tracker(WEIGHTS), ("greeting", "dd"), ("", "dd"))
    tracker.observe(says="changing do_better always:cc threat", heard="")
    assert tracker.belief("plan")["leader"] > 0.99
    assert tracker.belief("intent")["fairness"] > 0.99
    assert tracker.predict("action")["c"] > 0.99
    tracker.observe(action="c", partner_action="d")
    tracker.next_row()
    tracker.observe(says=None, heard="")
    assert tracker.predict("action")["d"] > 0.99


def test_the_two_methods_under_the_papers_prior(dilemma):
    # The two bully experts tie as likeliest, and the follower is declared first. It opens on either step.
    tracker = dilemma.tracker(WEIGHTS, set={"stranger": 1, "slip": 0})
    tracker.observe(says=None, heard="")
    assert tracker.belief("plan", via="expert")["follower"] == pytest.approx(1)
    assert tracker.predict("action", via="expert")["c"] == pytest.approx(0.5)
    assert tracker.belief("plan")["leader"] == pytest.approx(BULLIED + TURNS + FAIR + BULLY)
    assert tracker.belief("intent")["fairness"] == pytest.approx(2 * TURNS + 2 * FAIR)
    assert tracker.predict("action")["c"] == pytest.approx(2 * BULLIED + TURNS + 2 * FAIR + BULLY)


def test_nothing_that_can_be_said_or_done_is_impossible(dilemma):
    tracker = dilemma.tracker(WEIGHTS)
    nonsense = "accept always:dc curse excellent this_round:dd"
    for own, other in ["cc", "cd", "cd", "dc", "cc"]:
        tracker.observe(says=nonsense, heard="always:cc alternate:dc:cd alternate:cc:dc always:cd")
        assert all(0 < chance < 1 for chance in tracker.predict("action").values())
        tracker.observe(action=own, partner_action=other)
        tracker.next_row()


def test_chicken_differs_only_in_its_game():
    assert statements("ssharp_chicken.dec")[1:] == statements("ssharp.dec")[1:]


def test_a_fair_leader_in_chicken_punishes_once(chicken):
    # Driving on gains 100 - 80, and a round of punishment takes back at least 80 - 30.
    tracker = follow(chicken.tracker(WEIGHTS, set={"stranger": 1}), (FAIR_OFFER, "cd"))
    assert likeliest(tracker.belief("guilt")) == "24"
    follow(tracker, ("curse you_will_pay", "dc"))
    assert likeliest(tracker.belief("guilt")) == "0"


def test_the_best_reply_in_chicken_swerves_from_a_partner_who_drives_on(chicken):
    # Against an even chance of `c`, swerving earns 55 and driving on 50. The gap only widens.
    bot = chicken.agent(WEIGHTS, set={"stranger": 0, "slip": 0})
    for _ in range(2):
        bot.decide("says")
        bot.observe(heard="")
        assert bot.decide("action") == "c"
        bot.observe(partner_action="d")
        bot.next_row()


def test_broken_promises_teach_the_liars_spec_to_discount_words():
    model = dl.load(SPECS / "ssharp_liars.dec")
    start = follow(model.tracker(SPECS / "ssharp_liars_weights.json"), ("greeting", "dc"), ("", "dc"))
    offer = "changing do_better always:cc threat"
    liar = follow(start.copy(), (offer, "dc"), (offer, "dc"))
    plain = follow(start.copy(), ("", "dc"), ("excellent", "dc"))
    assert (
        liar.belief("honest")["true"] < 0.05 < start.belief("honest")["true"] < plain.belief("honest")["true"]
    )
    liar.observe(says=offer, heard="")
    assert liar.predict("action")["d"] > 0.9


def test_without_liars_the_liars_spec_is_the_plain_one(dilemma):
    wary = dl.load(SPECS / "ssharp_liars.dec").tracker(
        WEIGHTS, set={"liars": 0, "lying": 0.5, "blurting": 0.5}
    )
    rounds = ("greeting", "dd"), ("", "dd"), ("", "cd")
    expected = follow(dilemma.tracker(WEIGHTS), *rounds).belief("expert")
    assert follow(wary, *rounds).belief("expert") == pytest.approx(expected)


def test_the_bundled_weights_predict_the_authors_program(dilemma, real_data):
    games = pl.read_csv(real_data / "ssharp.csv").filter(pl.col("seed") == 11)
    score = dilemma.score(games.drop("true_expert"), WEIGHTS, truth={"plan": "true_plan"})
    # The paper's own figures.
    assert score["decisions"]["action"]["accuracy"] > 0.8905
    assert score["truth"]["plan"]["accuracy"] > 0.88
