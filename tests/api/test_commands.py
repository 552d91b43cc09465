"""The commands from end to end: their output, their streams and their exit statuses."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import decisionlang as dl
from decisionlang.workflows.boomtown_maps import PLAYERS

FIT = "fit boomtown.dec moves.csv"
SCORE = "score boomtown.dec moves.csv --json"
TRUTH = PLAYERS["rock-averse"]


@pytest.fixture
def coins(folder):
    Path("coin.dec").write_text("weight p ~ beta(1, 1)\ndecision heads: bool ~ chance(p)")
    Path("coins.csv").write_text("coin,heads,toss\n" + "b,1,1\n007,1,1\nb,1,2\n007,0,2\nb,0,3\nb,1,4\n")


def test_fit_prints_json_and_saves_a_whole_fit(command, posterior, moves):
    result = command(f"{FIT} --chains 2 --seed 3 --json -o fit.nc")
    assert result.status == 0 and "cannot tell" in result.err and "wrote fit.nc" in result.err
    assert {"method": "nuts", "converged": True, "rows": 600, "reports": {}}.items() <= result.json.items()
    assert result.json["weights"].keys() == TRUTH.keys() and len(result.json["warnings"]) == 1
    assert {"estimate", "mean", "sd", "low", "high", "ess", "rhat"} <= result.json["weights"]["w_rock"].keys()
    saved = dl.load_fit("fit.nc")
    assert (saved.draws["w_rock"] == posterior.draws["w_rock"]).all()
    assert saved.sources == {"boomtown.dec": Path("boomtown.dec").read_text()}
    assert (saved.seed, saved.options["chains"], saved.data.shape) == (3, 2, moves.shape)
    again = dl.compile(saved.sources["boomtown.dec"])
    assert again.log_likelihood(saved.data, saved) == pytest.approx(again.log_likelihood(moves, posterior))


def test_too_few_draws_are_marked_saved_and_exit_with_3(command, posterior):
    result = command(f"{FIT} --chains 2 --draws 30 --seed 4 -o fit.nc --no-data")
    assert result.status == 3 and "NOT CONVERGED" in result.out and "try `--draws" in result.err
    saved = dl.load_fit("fit.nc")
    assert (saved.converged, saved.data, saved.shape) == (False, None, (2, 30))
    assert not np.isin(saved.draws["w_rock"], posterior.draws["w_rock"]).any()
    assert "did not converge" in command(f"{SCORE} --weights fit.nc").err


def test_by_fits_and_scores_each_value(command, coins):
    result = command("fit coin.dec coins.csv --method mle --by coin --json -o fit.nc")
    Path("fit.json").write_text(result.out)
    groups = result.json["groups"]
    estimates = {label: fit["weights"]["p"]["estimate"] for label, fit in groups.items()}
    assert estimates == pytest.approx({"007": 1 / 2, "b": 3 / 4}, 1e-4)
    for name in ("fit.nc", "fit.json"):
        scores = command(f"score coin.dec coins.csv --weights {name} --by coin --json").json["groups"]
        assert scores["b"]["log_likelihood"] == pytest.approx(np.log(0.75**3 * 0.25))
        assert "separate weights for each group" in command(f"score coin.dec coins.csv --weights {name}").err


def test_where_is_an_extra_keep(command, coins):
    result = command(
        "score coin.dec coins.csv --set p=0.8 --json --where", 'coin == "b"', "--where", "toss > 1"
    )
    log_likelihood = np.log(0.8 * 0.2 * 0.8)
    assert "leaves out 3 of 6 rows" in result.err
    assert (result.json["rows"], result.json["log_likelihood"]) == (3, pytest.approx(log_likelihood))
    expected = {"rows": 3, "accuracy": 2 / 3, "log_loss": -log_likelihood / 3}
    assert result.json["decisions"] == {"heads": pytest.approx(expected)}


def test_weights_come_from_a_fit_its_json_or_plain_json(command, coins, boomtown, moves):
    Path("printed.json").write_text(command("fit coin.dec coins.csv --method mle --json -o fit.nc").out)
    Path("plain.json").write_text(json.dumps(dl.load_fit("fit.nc").weights))
    for name in ("fit.nc", "printed.json", "plain.json"):
        scores = command(f"score coin.dec coins.csv --json --weights {name}").json
        assert scores["log_likelihood"] == pytest.approx(4 * np.log(4 / 6) + 2 * np.log(2 / 6))
    changed = command(f"{SCORE} --weights true.json --set w_rock=0.3").json["log_likelihood"]
    assert changed == pytest.approx(boomtown.log_likelihood(moves, PLAYERS["rock-agnostic"]))


def test_set_pins_a_weight_and_init_picks_the_peak(command, coins):
    Path("coin.dec").write_text("weight a, b ~ normal(0, 1)\ndecision heads: bool ~ logistic(a ** 2 + b)")
    for sign in (1, -1):
        Path("start.json").write_text(json.dumps({"a": 2 * sign}))
        result = command("fit coin.dec coins.csv --method mle --json --set b=-1 --init start.json --starts 1")
        a, b = result.json["weights"].values()
        assert (b["estimate"], b["fixed"], result.err) == (-1, True, "")
        assert a["estimate"] == pytest.approx(sign * np.sqrt(np.log(4 / 2) + 1), 1e-4)


def test_simulate_repeats_with_its_seed_and_feeds_fit(command):
    first, same, other = (
        command(f"simulate boomtown.dec moves.csv --weights true.json --seed {n}") for n in (1, 1, 2)
    )
    assert first.out == same.out != other.out and first.err == ""
    Path("moves.csv").write_text(first.out)
    rock = command(f"{FIT} --chains 2 --json").json["weights"]["w_rock"]
    assert abs(rock["estimate"] - TRUTH["w_rock"]) < 3 * rock["sd"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("compile missing.dec", 1, "no file `missing.dec`"),
        ("compile moves.csv", 1, "moves.csv:1:1"),
        ("fit boomtown.dec true.json", 1, "true.json"),
        (f"{FIT} --where gold_arond>1", 1, "did you mean `gold_around`"),
        (f"{FIT} --by moev", 1, "did you mean `move`"),
        (f"{FIT} --set w_rok=1", 1, "did you mean `w_rock`"),
        (SCORE, 1, "no value is given for `w_gold`"),
        (f"{FIT} --method mle --draws 10", 2, "for `nuts`"),
        (f"{FIT} --method gibbs", 2, "gibbs"),
        (f"{FIT} -o moves.csv", 2, "would be overwritten"),
        ("compile boomtown.dec --where x>1", 2, "without data"),
        ("fit boomtown.dec", 2, "DATA"),
    ],
)
def test_a_fault_goes_to_standard_error_with_its_status(command, words, status, message):
    result = command(words)
    assert (result.status, result.out) == (status, "") and message in result.err


def test_a_bad_cell_names_its_line_and_column(command, moves):
    cells = pl.when(pl.int_range(pl.len()) == 9).then(pl.lit("lots")).otherwise(pl.col("rock_east").cast(str))
    moves.with_columns(rock_east=cells).write_csv("moves.csv")
    result = command(FIT)
    assert result.status == 1 and all(
        part in result.err for part in ("moves.csv line 11", "rock_east", "lots")
    )


def test_compile_draws_the_graph_without_importing_jax(folder):
    program = (
        "import sys; from decisionlang.cli.main import main;"
        "sys.exit(main(sys.argv[1:]) or 'jax' in sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", program, "compile", "boomtown.dec", "--graph", "graph.svg"], check=True
    )
    assert "enough_gold" in Path("graph.svg").read_text()


def test_the_demo_tells_the_two_players_apart(command):
    result = command("demo --json")
    assert result.status == 0 and "simulated" in result.json["text"][0]
    agnostic, averse = ({row["weight"]: row for row in table} for table in result.json["tables"].values())
    assert (agnostic["w_rock"]["true"], averse["w_rock"]["true"]) == (0.3, 0.8)
    assert agnostic["w_rock"]["94% high"] < 0.4 and averse["w_rock"]["94% low"] > 0.65
    assert not averse["enough_gold"]["identified"]
    assert set(map(Path, result.json["files"])) == set(Path("boomtown-demo").iterdir())
    assert {path.stem for path in Path("boomtown-demo").glob("*.png")} == {
        "posteriors",
        "traces",
        "autocorrelation",
    }
    assert dl.load_fit("boomtown-demo/rock-averse.nc").rows == 5000
