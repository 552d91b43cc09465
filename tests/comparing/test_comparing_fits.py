"""Which fits can be compared, and by what."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from exact_posteriors import COIN, coin, drawn, posterior, tosses
from scipy import special

import decisionlang as dl
from decisionlang.cli.commands.compare import command

WINS = np.array([7, 1, 6, 8, 0, 2, 7, 1, 1, 7, 2, 6])
DATA = pl.DataFrame(tosses(WINS, 8))
TYPES = """group id
    order round
    weight p ~ uniform(0.5, 1)
    state lucky: bool ~ uniform()
    decision won: bool ~ chance(p if lucky else 1 - p)"""


@pytest.fixture(scope="module")
def plain():
    return dl.compile("group id\n" + COIN).fit(DATA, method="mle")


def test_aic_and_bic_follow_their_definitions(plain):
    (found,) = dl.compare(plain).fits
    height = 96 * np.log(0.5)
    assert (found["aic"], found["bic"]) == pytest.approx((2 - 2 * height, np.log(96) - 2 * height))


def test_cross_validation_equals_fitting_without_each_group():
    few = DATA.filter(pl.col("id") < 3)
    fit = dl.compile("group id\n" + COIN).fit(few, method="mle")
    wins = WINS[:3]
    chances = (wins.sum() - wins) / 16
    result = dl.compare([fit], unit="id", folds=3)
    assert result.criterion == "kfold"
    assert result.fits[0]["elpd"] == pytest.approx(
        (wins * np.log(chances) + (8 - wins) * np.log1p(-chances)).sum(), abs=1e-3
    )


@pytest.mark.parametrize("truth", ["types", "plain"])
def test_the_true_model_wins_with_and_without_states(truth):
    rng = np.random.default_rng(0)
    wins = rng.binomial(8, rng.choice([0.15, 0.85], 40) if truth == "types" else np.full(40, 0.7))
    grid = np.linspace(0.5, 1, 501)[1:-1, None]
    terms = np.logaddexp(*(wins * np.log(p) + (8 - wins) * np.log1p(-p) for p in (grid, 1 - grid)))
    belief = special.softmax(terms.sum(axis=1))
    fits = {
        "plain": coin(tosses(wins, 8), wins.sum(), (8 - wins).sum(), draws=400),
        "types": posterior(TYPES, tosses(wins, 8), drawn("p", rng.choice(grid[:, 0], 400, p=belief))),
    }
    result = dl.compare(fits)
    assert (result.best, result.unit) == (truth, "sequence")
    assert "clear margin" in result.verdict[0]
    exact = -np.log(belief @ np.exp(np.log(2) - terms)).sum()
    assert next(fit["elpd"] for fit in result.fits if fit["name"] == "types") == pytest.approx(exact, abs=0.3)


def test_a_fit_by_group_is_compared_as_a_whole(plain, tmp_path):
    halves = DATA.with_columns(good=pl.Series(np.repeat(WINS > 4, 8)))
    grouped = dl.compile("group id\n" + COIN).fit(halves, method="mle", by="good")
    best = dl.compare({"pooled": plain, "apart": grouped}).fits[0]
    height = 2 * (41 * np.log(41 / 48) + 7 * np.log(7 / 48))
    assert (best["name"], best["parameters"], best["log_likelihood"]) == ("apart", 2, pytest.approx(height))
    grouped.save(tmp_path / "bare.nc", data=False)
    assert dl.compare([tmp_path / "bare.nc"], halves).fits[0]["aic"] == pytest.approx(best["aic"])


def test_the_outermost_group_is_left_out_by_default(plain):
    assert (dl.compare(plain).key, dl.compare(plain).units, dl.compare(plain, unit="row").units) == (
        "id",
        12,
        96,
    )
    alone = dl.compile("group id\n" + COIN).fit(DATA, method="mle", where="id == 2")
    assert dl.compare(alone).unit == "row"


def test_a_player_with_rows_in_several_groups_counts_in_all():
    halves = DATA.with_columns(odd=pl.Series(np.arange(96) % 2))
    grouped = dl.compile("group id\n" + COIN).fit(halves, method="mle", by="odd")
    wins = np.bincount(halves["odd"], halves["won"])
    height = (wins * np.log(wins / 48) + (48 - wins) * np.log1p(-wins / 48)).sum()
    result = dl.compare(grouped)
    assert (result.units, result.fits[0]["log_likelihood"]) == (12, pytest.approx(height))


def test_shuffled_rows_are_paired_again():
    spec = "group id\norder round\n" + COIN
    fits = [
        coin(each, 48, 48, spec, draws=100) for each in (DATA, DATA.sample(fraction=1, shuffle=True, seed=1))
    ]
    result = dl.compare(fits, unit="id", refit=False)
    assert {fit["name"] for fit in result.fits} == {"spec", "spec (2)"}
    assert result.fits[1]["difference_se"] == pytest.approx(0, abs=1e-9)


def test_long_and_wide_files_are_the_same_data():
    price = np.random.default_rng(0).normal(size=(20, 2))
    chosen = (np.arange(20) % 3 == 0).astype(int)
    law = "feature price[Brand]\nweight w ~ flat()\ndecision choice: Brand ~ softmax(w * price)"
    lines = {"trip": np.repeat(np.arange(20), 2), "brand": ["a", "b"] * 20, "price": price.ravel()}
    rows = {"price_a": price[:, 0], "price_b": price[:, 1], "choice": np.array(["a", "b"])[chosen]}
    draws = drawn("w", np.random.default_rng(0).normal(0, 0.2, 100))
    wide = posterior("set Brand { a, b }\n" + law, rows, draws)

    def long(choices):
        data = lines | {"choice": np.eye(2, dtype=int)[choices].ravel()}
        return posterior('long Brand from "brand" per trip\n' + law, data, draws)

    assert dl.compare([wide, long(chosen)]).fits[1]["difference_se"] == pytest.approx(0, abs=1e-9)
    with pytest.raises(dl.DataError, match="different data"):
        dl.compare([wide, long(np.roll(chosen, 1))])


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"data": DATA[:90]}, "one counts 96 rows, and the other 90"),
        ({"data": DATA.with_columns(DATA["won"].clone().scatter(3, False))}, "column `won`"),
        ({"options": {"score_where": "id > 0"}}, "the other 88"),
        ({"data": DATA.with_columns(w=2), "options": {"row_weights": "w"}}, "row weights differ"),
    ],
)
def test_fits_of_different_data_are_refused(plain, changes, reason):
    with pytest.raises(dl.DataError, match=f"fits of different data.*{reason}"):
        dl.compare([plain, replace(plain, **changes)])


def test_a_fit_without_its_data_takes_that_data_and_no_other(plain, tmp_path):
    path, data = tmp_path / "bare.nc", tmp_path / "tosses.csv"
    plain.save(path, data=False)
    with pytest.raises(dl.UsageError, match="saved without its data"):
        dl.compare([path])
    with pytest.raises(dl.DataError, match="is not the data that"):
        dl.compare([path], DATA.with_columns(DATA["won"].clone().scatter(3, False)))
    DATA.reverse().write_csv(data)
    printed = json.loads(CliRunner().invoke(command, [str(path), "--data", str(data), "--json"]).stdout)
    expected = dl.compare({str(path): plain}).to_dict()
    assert printed == expected | {"fits": [pytest.approx(expected["fits"][0])]}
    assert "AIC and BIC" in CliRunner().invoke(command, [str(path), "--data", str(data)]).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fits": []}, "no fit to compare"),
        ({"fits": [3]}, "not a int"),
        ({"unit": "idd"}, "did you mean `id`"),
        ({"folds": 1}, "from 2 up"),
        ({"folds": 3, "refit": False}, "fitted again"),
    ],
)
def test_wrong_usage_is_explained(plain, options, message):
    with pytest.raises(dl.UsageError, match=message):
        dl.compare(**{"fits": [plain]} | options)
