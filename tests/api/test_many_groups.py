"""`fit --by`: one compilation, failures, resuming and executors."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from scipy.special import logit

import decisionlang as dl
from decisionlang.engine.compiling import compilations
from decisionlang.tasks import grouping

COIN = """
feature closed: bool
weight bias ~ normal(0, 3)
decision go: bool ~ logistic(bias) mask when go and closed
"""
MODEL = dl.compile(COIN)
SIZES = {"a": 9, "b": 40, "c": 130, "=1+1": 700}


def tosses(sizes=SIZES):
    who = np.repeat(list(sizes), list(sizes.values()))
    rows = np.arange(len(who))
    return pl.DataFrame({"who": who, "round": rows, "closed": 0 * rows, "go": (rows**2 % 7 < 2) * 1})


def biases(data):
    return {who: logit(share) for who, share in data.group_by("who").agg(pl.col("go").mean()).iter_rows()}


def estimates(fits, name="bias"):
    return {label: fit.weights[name] for label, fit in fits.items()}


def with_a_contradiction():
    return tosses().with_columns(closed=(pl.col("who") == "b") * 1)


@pytest.fixture
def fitted(monkeypatch):
    """The number of rows of each group that is really fitted."""
    sizes, fit_group = [], grouping._fit_group
    monkeypatch.setattr(grouping, "_fit_group", lambda *all: sizes.append(len(all[1][0])) or fit_group(*all))
    return sizes


def test_groups_of_any_size_share_one_compilation():
    model, before = (
        dl.compile("weight share ~ beta(1, 1.001)\ndecision go: bool ~ chance(share)"),
        compilations(),
    )
    fits = model.fit(tosses(), by="who", method="mle", starts=1)
    assert compilations() - before == 1
    assert {who: logit(share) for who, share in estimates(fits, "share").items()} == pytest.approx(
        biases(tosses()), abs=1e-4
    )


@pytest.mark.parametrize(
    "story",
    [
        "memory m = 0.5\ndecision go: bool ~ chance(m)\nupdate m = m + rate / 2 * (go - m)",
        "state s: bool ~ uniform()\ndecision go: bool ~ tremble(s, 0.2)\nupdate s ~ tremble(s, rate)",
    ],
    ids=["learning", "hidden"],
)
def test_sequences_of_other_lengths_and_numbers_share_programs_and_keep_their_likelihood(story):
    model = dl.compile(f"group who, game\norder round\nweight rate ~ beta(2, 2)\n{story}")
    data = tosses({"a": 50, "b": 90, "c": 77}).with_columns(game=pl.col("round") // 31)
    options = {"method": "map", "starts": 1}
    before = compilations()
    model.fit(data.filter(who="a"), **options)
    for_one = compilations() - before
    fits = model.fit(data, by="who", **options)
    assert compilations() - before <= 2 * for_one
    for who in "ac":
        total = 0.0
        for game in data.filter(who=who).partition_by("game"):
            tracker = model.tracker(fits[who])
            for go in game["go"]:
                total += np.log(tracker.predict("go")["true" if go else "false"])
                tracker.observe(go=bool(go))
                tracker.next_row()
        assert fits[who].log_likelihood == pytest.approx(total)


def test_each_group_has_only_its_own_players():
    model = dl.compile("group id\nweight bias per id ~ normal(0, 3)\ndecision go: bool ~ logistic(bias)")
    data = tosses({"a": 20, "b": 20}).with_columns(id=pl.col("round") // 10)
    fits = model.fit(data, by="who", method="mle")
    for who, ids in (("a", (0, 1)), ("b", (2, 3))):
        shares = {str(each): logit(data.filter(id=each)["go"].mean()) for each in ids}
        assert fits[who].weights["bias"] == pytest.approx(shares, abs=1e-4)


def test_a_failing_group_loses_no_other(command, folder):
    (folder / "coin.dec").write_text(COIN)
    with_a_contradiction().write_csv("tosses.csv")
    run = command("fit coin.dec tosses.csv --by who --method mle --json -o fit.nc --table all.csv")
    assert run.status == 1 and "error: who b:" in run.err and "tosses.csv line" in run.json["failures"]["b"]
    expected = {who: bias for who, bias in biases(tosses()).items() if who != "b"}
    assert {
        who: fit["weights"]["bias"]["estimate"] for who, fit in run.json["groups"].items()
    } == pytest.approx(expected)
    saved = dl.load_fit("fit.nc")
    assert (
        estimates(saved) == pytest.approx(expected) and list(saved.failures) == ["b"] and not saved.converged
    )
    table = pl.read_csv("all.csv")
    assert (
        table.filter(pl.col("error").is_not_null())["group"].to_list() == ["b"]
        and "=1+1" not in table["group"]
    )

    tosses().write_csv("tosses.csv")
    run = command("fit coin.dec tosses.csv --by who --method mle -o fit.nc")
    assert run.status == 0 and "3 of 4 groups already fitted" in run.err and run.out.count("estimate") == 1
    assert not (folder / "fit.nc.partial").exists()


def test_a_fault_in_every_group_is_raised():
    with pytest.raises(dl.DataError, match="who "):
        MODEL.fit(tosses().with_columns(closed=1), by="who", method="mle")


def test_an_interrupted_run_resumes(tmp_path):
    def interrupt(_, done, __):
        if done == 2:
            raise KeyboardInterrupt

    options = {"by": "who", "method": "mle", "checkpoint": tmp_path}
    cut = MODEL.fit(tosses(), progress=interrupt, **options)
    assert cut.incomplete and not cut.converged and len(cut) == len(cut.to_dict()["pending"]) == 2
    counts = []
    whole = MODEL.fit(tosses(), progress=lambda _, done, __: counts.append(done), **options)
    assert counts == [3, 4] and whole.to_dict() == MODEL.fit(tosses(), by="who", method="mle").to_dict()
    assert all(fit.data.height == SIZES[who] for who, fit in whole.items())


@pytest.mark.parametrize(
    ("change", "again"),
    [
        ({}, 0),
        ({"seed": 1}, 2),
        ({"starts": 2}, 2),
        ({"init": {"bias": 1}}, 2),
        ({"model": dl.compile(COIN.replace("(bias)", "(-bias)"))}, 2),
        ({"data": tosses({"a": 9, "b": 41})}, 1),
    ],
)
def test_only_what_matches_is_resumed(tmp_path, fitted, change, again):
    def fit(model=MODEL, data=None, **options):
        data = tosses({"a": 9, "b": 40}) if data is None else data
        model.fit(data, by="who", method="mle", checkpoint=tmp_path, **options)

    fit()
    fit(**change)
    assert len(fitted) == 2 + again


def test_a_damaged_checkpoint_is_fitted_again(tmp_path):
    first = MODEL.fit(tosses(), by="who", method="mle", checkpoint=tmp_path)
    next(tmp_path.iterdir()).write_bytes(b"\x89HDF\r\n\x1a\nbroken")
    assert MODEL.fit(tosses(), by="who", method="mle", checkpoint=tmp_path).to_dict() == first.to_dict()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind", ["threads", "fork"])
def test_an_executor_changes_no_result(kind):
    if kind not in ("threads", *multiprocessing.get_all_start_methods()):
        pytest.skip("this system cannot fork")
    here = MODEL.fit(with_a_contradiction(), by="who", method="mle")
    with (
        ThreadPoolExecutor(3)
        if kind == "threads"
        else ProcessPoolExecutor(1, multiprocessing.get_context(kind)) as pool
    ):
        there = MODEL.fit(with_a_contradiction(), by="who", method="mle", executor=pool)
    assert there.to_dict() == here.to_dict() and list(there.failures) == ["b"]


@pytest.mark.parametrize("options", [{"by": "who", "executor": 4}, {"executor": ThreadPoolExecutor(1)}])
def test_what_is_no_executor_or_has_no_groups_is_refused(options):
    with pytest.raises(dl.UsageError, match="executor"):
        MODEL.fit(tosses(), method="mle", **options)
