import gc
import subprocess
import sys
import threading

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from arviz_stats import summary

import decisionlang as dl
from decisionlang.engine.compiling import compilations
from decisionlang.inference.chain import Chain
from decisionlang.workflows.boomtown_maps import PLAYERS, features

TRUTH = PLAYERS["rock-averse"]
TRIP = "set Way {{ {} }}\nweight asc[Way except walk] ~ normal(0, 1)\ndecision way: Way ~ softmax(asc)"


def test_every_kind_of_table_gives_one_answer(boomtown, moves, folder):
    arrays = {name: moves[name].to_numpy() for name in moves.columns}
    shuffled = moves.to_pandas().sample(frac=1, random_state=0).astype({"direction": "category"})
    tables = ["moves.csv", folder / "moves.csv", shuffled, moves.to_arrow(), moves.lazy(), arrays]
    answers = [boomtown.log_likelihood(table, TRUTH) for table in tables]
    assert answers == pytest.approx([boomtown.log_likelihood(moves, TRUTH)] * len(tables), 1e-12)
    assert type(answers[0]) is float


@pytest.mark.parametrize(
    "asc",
    [{"bus": 1, "car": 2}, {"car": 2, "bus": 1}, [0, 1, 2], np.arange(3), pd.Series({"car": 2, "bus": 1})],
)
def test_a_table_of_weights_may_be_given_in_many_forms(asc):
    model = dl.compile(TRIP.format("walk, bus, car"))
    assert model.log_likelihood({"way": ["car"]}, {"asc": asc}) == pytest.approx(
        2 - np.log(np.exp([0, 1, 2]).sum())
    )


@pytest.mark.parametrize(
    "asc", [[0, 1], [0, 1, True], [0, 1, 10**400], np.array([0, 1, np.nan]), [0, 1, "2"]]
)
def test_a_table_of_weights_needs_a_number_for_each_option(asc):
    with pytest.raises(dl.DataError, match="`asc"):
        dl.compile(TRIP.format("walk, bus, car")).log_likelihood({"way": ["car"]}, {"asc": asc})


@pytest.mark.parametrize(
    "method", ["describe", "bind", "fit", "log_likelihood", "score", "filter", "simulate"]
)
def test_a_misspelt_keyword_is_named(boomtown, moves, method):
    with pytest.raises(dl.UsageError, match=f"`{method}` has no option `wehre`\nhint: did you mean `where`"):
        getattr(boomtown, method)(moves, wehre="gold_around > 0")


@pytest.mark.parametrize(
    "call",
    [
        lambda model, data: model.fit(data, by=["move"]),
        lambda model, data: model.fit(data, by=""),
        lambda model, data: model.fit(data, progress=True),
        lambda model, data: model.score(data, TRUTH, truth=["move"]),
        lambda model, data: model.bind(data).logdensity_fn(np.zeros(7)),
        lambda model, data: model.bind(data).constrain(np.zeros((6, 7))),
        lambda model, data: dl.compile(next(iter(model.sources))),
        lambda model, data: dl.load(next(iter(model.sources.values()))),
    ],
)
def test_an_argument_of_the_wrong_form_is_a_usage_error(boomtown, moves, call):
    with pytest.raises(dl.UsageError):
        call(boomtown, moves)


def test_results_are_float64_and_no_jax_setting_changes(boomtown, moves, posterior):
    before = dict(jax.config.values)
    with jax.enable_x64(True):
        wide = boomtown.fit(moves, chains=2, seed=3)
    boomtown.bind(moves)
    assert dict(jax.config.values) == before and not jax.config.jax_enable_x64
    for name, draws in posterior.draws.items():
        assert type(draws) is np.ndarray and draws.dtype == np.float64 and draws.shape == (2, 1000)
        assert (draws == wide.draws[name]).all()


def test_arviz_opens_a_saved_fit_and_agrees(posterior, tmp_path):
    posterior.save(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        assert not tree["sample_stats"]["diverging"].any()
        theirs = summary(tree, round_to="none").loc["w_rock"]
    ours = posterior.to_dict()["weights"]["w_rock"]
    keys = {"mean": "mean", "sd": "sd", "ess": "ess_bulk", "rhat": "r_hat"}
    assert [ours[key] for key in keys] == pytest.approx([float(theirs[key]) for key in keys.values()], 1e-3)
    draws = np.sort(posterior.draws["w_rock"], axis=None)
    windows = np.lib.stride_tricks.sliding_window_view(draws, round(0.94 * len(draws)) + 1)[:, [0, -1]]
    assert [ours["low"], ours["high"]] == pytest.approx(windows[np.diff(windows).argmin()])
    assert ours["estimate"] == np.median(draws)


def test_a_fit_predicts_the_same_in_a_new_process(boomtown, moves, posterior, folder):
    posterior.save("fit.nc")
    moves.reverse().select(reversed(moves.columns)).write_csv("other.csv")
    spec = folder / "boomtown.dec"
    spec.write_text(spec.read_text().replace("north, south, east, west", "west, north, east, south"))
    words = "-m decisionlang filter boomtown.dec other.csv --weights fit.nc -o out.parquet"
    subprocess.run([sys.executable, *words.split()], check=True)
    ours = boomtown.filter(moves, posterior).drop("direction_predicted").to_pandas()
    theirs = pd.read_parquet("out.parquet")[ours.columns][::-1].reset_index(drop=True)
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-12)


def test_a_saved_fits_options_are_matched_by_name(tmp_path):
    trips = {"way": ["walk"] + ["bus"] * 2 + ["car"] * 5}
    dl.compile(TRIP.format("walk, bus, car")).fit(trips, method="mle").save(tmp_path / "fit.nc")
    row = dl.compile(TRIP.format("car, walk, bus")).filter(trips, tmp_path / "fit.nc").row(0, named=True)
    assert [row["way[walk]"], row["way[bus]"], row["way[car]"]] == pytest.approx([1 / 8, 2 / 8, 5 / 8], 1e-4)
    with pytest.raises(dl.DataError, match="other options"):
        dl.compile(TRIP.format("car, walk, tram")).score({"way": ["car"]}, tmp_path / "fit.nc")


def test_refitting_same_sized_data_compiles_nothing(boomtown, moves, posterior):
    before = compilations()
    for seed, threshold in enumerate([30, 60]):
        other = boomtown.simulate(features(len(moves), seed), TRUTH, set={"enough_gold": threshold})
        boomtown.fit(other, chains=1, draws=20 + seed, seed=seed)
    assert compilations() == before


def test_memory_stays_flat_over_twenty_fits():
    model, rng = dl.compile(TRIP.format("walk, bus, car")), np.random.default_rng(0)

    def held_after(fits):
        for _ in range(fits):
            model.fit({"way": rng.choice(["walk", "bus", "car"], 500)}, chains=1, draws=20)
        gc.collect()
        return np.array([len(gc.get_objects()), len(jax.live_arrays()), threading.active_count()])

    settled = held_after(3)
    assert (held_after(20) - settled <= [2000, 0, 0]).all()


def test_chains_run_side_by_side_after_the_host_has_used_jax(boomtown, moves, posterior, monkeypatch):
    jax.numpy.ones(3).sum().block_until_ready()
    meeting, start = threading.Barrier(2, timeout=60), Chain.__init__

    def wait_for_the_other(*arguments, **keywords):
        meeting.wait()
        start(*arguments, **keywords)

    monkeypatch.setattr(Chain, "__init__", wait_for_the_other)
    assert boomtown.fit(moves, chains=2, draws=20).shape == (2, 20)
