"""Each strategy's moves were worked out from the wording of the paper's table 2."""

import polars as pl
import pytest

import decisionlang as dl
from decisionlang.bundled import SPECS
from decisionlang.workflows.ssharp_games import pure_strategy, strategy_names

PARTNER = "cdccddccdddccc"
MOVES = {
    "allc": "cccccccccccccc",
    "tft": "ccdccddccdddcc",
    "tf2t": "ccccccdcccddcc",
    "tf3t": "cccccccccccdcc",
    "two_tft": "ccddcdddcddddc",
    "two_tf2t": "ccccccddccdddc",
    "t2": "ccddcddccddccc",
    "grim": "ccdddddddddddd",
    "grim2": "ccccccdddddddd",
    "grim3": "cccccccccccddd",
    "wsls": "ccdddcdddcdccc",
    "ptft2": "ccddddcccddccc",
    "alld": "dddddddddddddd",
    "false_cooperator": "cddddddddddddd",
    "expl_tft": "dcdccddccdddcc",
    "expl_tf2t": "dcccccdcccddcc",
    "expl_tf3t": "dccccccccccdcc",
    "expl_grim2": "dcccccdddddddd",
    "expl_grim3": "dccccccccccddd",
    "alternator": "dcdcdcdcdcdcdc",
    "pavlov": "ccdccdcccdcdcc",
}
SLIP = 0.1


@pytest.fixture(scope="module")
def strategies():
    return dl.load(SPECS / "fixed_strategies.dec")


@pytest.fixture(scope="module")
def filtered(strategies):
    """One person for each strategy, who plays it without a slip."""
    rows = [
        {"id": name, "game": 1, "period": period, "choice": own, "other_choice": other}
        for name, moves in MOVES.items()
        for period, (own, other) in enumerate(zip(moves, PARTNER, strict=True))
    ]
    return strategies.filter(pl.DataFrame(rows), {"share": dict.fromkeys(MOVES, 1 / 21), "slip": SLIP})


def play(bot, partner):
    moves = ""
    for other in partner:
        moves += bot.decide("choice")
        bot.observe(other_choice=other)
        bot.next_row()
    return moves


def test_the_game_tells_all_21_apart():
    assert list(MOVES) == strategy_names()
    assert len(set(MOVES.values())) == 21


@pytest.mark.parametrize("name", MOVES)
def test_a_strategy_plays_as_worded(strategies, name):
    assert play(strategies.agent(pure_strategy(name)), PARTNER) == MOVES[name]


@pytest.mark.parametrize("name", MOVES)
def test_a_strategy_predicts_its_own_moves(filtered, name):
    cooperates = filtered.filter(id=name)[f"cooperates[{name}]"]
    assert "".join("c" if each else "d" for each in cooperates) == MOVES[name]


@pytest.mark.parametrize(
    ("name", "history", "next_move"),
    [
        ("tft", "dc", "c"),
        ("grim", "dc", "d"),
        ("grim2", "dc cd", "d"),
        ("t2", "dc", "d"),
        ("expl_grim2", "dd cd", "d"),
        ("expl_grim2", "dc cd", "c"),
        ("ptft2", "dd", "d"),
        ("ptft2", "dd dd", "c"),
        ("alternator", "cc", "c"),
    ],
)
def test_a_strategy_after_moves_that_were_not_its_own(strategies, name, history, next_move):
    bot = strategies.agent(pure_strategy(name))
    for own, other in history.split():
        bot.observe(choice=own, other_choice=other)
        bot.next_row()
    assert bot.decide("choice") == next_move


def test_a_new_game_forgets_the_last(strategies):
    bot = strategies.agent(pure_strategy("expl_grim2"))
    assert play(bot, "ddd") == "dcd"
    bot.observe(other_choice="d")
    bot.next_group()
    assert play(bot, "ccc") == "dcc"


def test_the_mixture_follows_bayes_rule(filtered):
    opening = filtered.filter(id="alld", period=0).row(0, named=True)
    cooperators = sum(moves[0] == "c" for moves in MOVES.values())
    defection = (cooperators * SLIP + (21 - cooperators) * (1 - SLIP)) / 21
    assert opening["choice[d]"] == pytest.approx(defection)
    assert opening["strategy[alld]"] == pytest.approx((1 - SLIP) / 21 / defection)


def test_the_mixture_recognises_every_strategy(filtered):
    last = filtered.filter(period=len(PARTNER) - 1)
    assert last["strategy_predicted"].to_list() == list(MOVES)


def test_the_mixture_beats_tit_for_tat_on_people_left_out_of_the_fit(strategies, real_data):
    moves = pl.read_csv(real_data / "df2011.csv").sort("id", "game", "period")
    fit = strategies.fit(moves, method="map", starts=1, where="id % 2 == 0")
    score = strategies.score(moves, fit, where="id % 2 == 1", score_where="period > 1")
    copied = (pl.col("choice") == pl.col("other_choice").shift()).filter(
        pl.col("period") > 1, pl.col("id") % 2 == 1
    )
    assert score["decisions"]["choice"]["accuracy"] > max(0.877, moves.select(copied.mean()).item())
