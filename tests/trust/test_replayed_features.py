"""Simulating stops where a replayed feature was the outcome of a choice, and nowhere else."""

import numpy as np
import polars as pl
import pytest
from feedback_designs import FORMS, OUTCOMES, SOUND, play

import decisionlang as dl
from decisionlang.bundled import SPECS
from decisionlang.cli.main import main
from decisionlang.workflows.gallery import GALLERY

MODELS = {form: dl.compile(text) for form, text in FORMS.items()}
DECKS = """set Deck { rich, poor } group id order trial
    weight rate ~ beta(1, 1)
    memory value[Deck] = 50
    decision deck: Deck ~ softmax(0.05 * value)
    feature gain
    update value = value + (Deck == deck) * rate * (gain - value)"""
RICH = np.random.default_rng(0).random(60) < 0.55
PLAYED = pl.DataFrame(
    {"id": 1, "trial": range(60), "deck": np.where(RICH, "rich", "poor"), "gain": 100 * RICH}
)
RATE = {"rate": 0.3}


@pytest.mark.parametrize(("seed", "name"), list(enumerate(SOUND)))
def test_feedback_that_ignores_the_choice_is_replayed(seed, name):
    form = list(FORMS)[seed % 4]
    data = play(np.random.default_rng(seed), 100, 30, *SOUND[name], form)
    column = "gain_b" if form == "table" else "gain"
    assert MODELS[form].simulate(data)[column].to_list() == data[column].tolist()


@pytest.mark.parametrize(("seed", "name"), list(enumerate(OUTCOMES)))
def test_an_outcome_of_the_choice_is_refused(seed, name):
    form = "number" if name in ("spread", "rare") else list(FORMS)[seed % 4]
    with pytest.raises(dl.DataError, match="`gain` depends on `arm`"):
        MODELS[form].simulate(play(np.random.default_rng(seed), 12, 40, *OUTCOMES[name], form))


def test_the_commands_stop_unless_replay_is_meant(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.dec").write_text(DECKS)
    PLAYED.write_csv("d.csv")
    words = ["s.dec", "d.csv", "--set", "rate=0.3"]
    for command in ("simulate", "recover"):
        assert main([command, *words]) not in (0, 3)
        assert "--replay gain" in capsys.readouterr().err
    assert main(["simulate", *words, "--replay", "gain", "-o", "out.csv"]) == 0
    assert pl.read_csv("out.csv")["gain"].to_list() == PLAYED["gain"].to_list()
    assert main(["recover", *words, "--replay", "gian"]) != 0
    assert "did you mean `gain`" in capsys.readouterr().err


def test_an_outcome_is_found_wherever_it_is_declared():
    model = dl.compile(DECKS.replace("feature gain", "").replace("weight", "feature gain weight"))
    with pytest.raises(dl.DataError, match="`gain` depends on `deck`"):
        model.simulate(PLAYED, RATE)


@pytest.mark.parametrize("won", ["feature won report shown = won", "feature won ~ deck == rich"])
def test_another_outcome_does_not_explain_one_away(won):
    model = dl.compile(DECKS.replace("feature gain", f"{won} feature gain"))
    with pytest.raises(dl.DataError, match="`gain` depends on `deck`"):
        model.simulate(PLAYED.with_columns(won=1 * RICH), RATE)


def test_a_feature_that_is_drawn_or_idle_is_no_replay():
    drawn = dl.compile(DECKS.replace("feature gain", "feature gain ~ 100 * (deck == rich)"))
    games = drawn.simulate(PLAYED, RATE)
    assert ((games["deck"] == "rich") == (games["gain"] == 100)).all()
    with pytest.raises(dl.UsageError, match="has a `~`"):
        drawn.simulate(PLAYED, RATE, replay="gain")
    idle = dl.compile(DECKS.replace("(gain - value)", "value report paid = gain"))
    assert idle.simulate(PLAYED, RATE)["gain"].to_list() == PLAYED["gain"].to_list()


@pytest.mark.parametrize("deck", [None, pl.lit(None), pl.lit("rich"), pl.lit("to come")])
def test_without_decisions_a_note_names_what_is_replayed(deck, caplog):
    design = PLAYED.drop("deck") if deck is None else PLAYED.with_columns(deck=deck)
    with caplog.at_level("INFO", "decisionlang"):
        dl.compile(DECKS).simulate(design, RATE, replay=["gain"])
        assert "replayed" not in caplog.text
        dl.compile(DECKS).simulate(design, RATE)
    assert "`gain` will be replayed" in caplog.text


def test_a_long_files_payoff_on_the_chosen_line_alone_is_an_outcome():
    model = dl.compile("""long Shop per trip decision buy: Shop ~ uniform()
        feature pay[Shop] then again: bool ~ logistic(0 if missing(pay[buy]) else pay[buy])""")
    rng = np.random.default_rng(0)
    sizes = rng.integers(2, 5, 150)
    shops = np.concatenate([np.arange(size) for size in sizes])
    buy, pay = shops == rng.integers(sizes).repeat(sizes), rng.normal(size=len(shops))
    lines = {"trip": np.arange(150).repeat(sizes), "Shop": shops, "buy": buy, "pay": pay}
    assert model.simulate(lines)["pay"].to_list() == pay.tolist()
    with pytest.raises(dl.DataError, match="`pay` depends on `buy`"):
        model.simulate(lines | {"pay": np.where(buy, pay, np.nan)})


@pytest.mark.parametrize("name", ["bandit", "talk"])
def test_bundled_specs_with_full_feedback_need_no_replay(name):
    model, example = dl.load(SPECS / f"{name}.dec"), GALLERY[name]
    games = model.simulate(example.design(np.random.default_rng(7)), example.weights)
    assert len(model.simulate(games, example.weights, seed=1)) == len(games)


def test_real_payoffs_pass_and_real_partners_do_not(real_data):
    dl.load(SPECS / "bandit.dec").simulate(real_data / "bandit.csv", GALLERY["bandit"].weights)
    with pytest.raises(dl.DataError, match="--replay other_choice"):
        dl.load(SPECS / "strategies.dec").simulate(real_data / "df2011.csv", GALLERY["strategies"].weights)
