"""`predict` against closed forms, enumeration, and the same change made to the file."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

import decisionlang as dl
from decisionlang.cli.main import main
from decisionlang.results.quantity import Quantity

ROWS, MODES = 40, ["bus", "car", "walk"]
RNG = np.random.default_rng(0)
SPEC = """set Mode { bus, car, walk }
set Weather { sun, rain }
feature fare[Mode except walk]
feature open[Mode]: bool
feature bags: integer
feature weather: Weather
weight asc[Mode except walk], cost, load ~ normal(0, 5)
let effort = (bags + (weather == rain)) * (Mode == walk)
decision mode: Mode ~ softmax(asc + cost * fare + load * effort + (fare > 2))
  mask when not open
"""
TRAVEL = dl.compile(SPEC)
WEIGHTS = {"asc": {"bus": 0.5, "car": 1.0}, "cost": -0.7, "load": -0.4}
TRIPS = pl.DataFrame(
    {
        "fare_bus": RNG.integers(1, 4, ROWS) * 1.0,
        "fare_car": RNG.uniform(1, 4, ROWS),
        "open_bus": RNG.random(ROWS) < 0.8,
        "open_car": np.ones(ROWS, bool),
        "open_walk": np.ones(ROWS, bool),
        "bags": RNG.integers(0, 3, ROWS),
        "weather": RNG.choice(["sun", "rain"], ROWS),
    }
)
C = pl.col


def chances(trips, cost=-0.7):
    fare = np.stack([trips["fare_bus"], trips["fare_car"], np.zeros(len(trips))], axis=1)
    effort = (trips["bags"] + (trips["weather"] == "rain")).to_numpy()[:, None] * [0, 0, 1]
    utility = [0.5, 1.0, 0] + cost * fare - 0.4 * effort + (fare > 2)
    return special.softmax(np.where(trips.select("^open.*$"), utility, -np.inf), axis=1)


def table(prediction, name, options):
    return prediction.probabilities.select(f"{name}[{option}]" for option in options).to_numpy()


@pytest.mark.parametrize(
    ("what_if", "edit"),
    [
        ((), {}),
        ("fare[car] = fare[car] * 1.2", {"fare_car": C("fare_car") * 1.2}),
        ("fare += 1", {"fare_car": C("fare_car") + 1, "fare_bus": C("fare_bus") + 1}),
        ({"open[bus]": False, "weather": "rain"}, {"open_bus": False, "weather": pl.lit("rain")}),
        ("open[car] = fare[car] <= 3", {"open_car": C("fare_car") <= 3}),
        (["bags = 2 * bags", "fare[bus] = bags"], {"bags": 2 * C("bags"), "fare_bus": 2 * C("bags")}),
        ("fare = 0 if Mode == bus else fare", {"fare_bus": 0}),
    ],
)
def test_a_what_if_equals_editing_the_file(what_if, edit):
    expected = chances(TRIPS.with_columns(**edit))
    prediction = TRAVEL.predict(TRIPS, WEIGHTS, what_if=what_if)
    assert table(prediction, "mode", MODES) == pytest.approx(expected)
    assert prediction.shares["share"].to_numpy() == pytest.approx(expected.mean(axis=0))
    assert prediction["mode_predicted"].to_list() == [MODES[at] for at in expected.argmax(axis=1)]
    assert prediction.intervals is None and prediction["shares"]["mode"]["car"]["low"] is None
    if what_if:
        assert prediction.shares["baseline"].to_numpy() == pytest.approx(chances(TRIPS).mean(axis=0))


def test_a_what_if_can_fill_in_blanks_and_read_keys():
    model = dl.compile("group id keep zone > 0 feature x decision y: bool ~ logistic(x)")
    data = {"id": ["ann", "bo", "cy"], "zone": [1, 2, 3], "x": [None, 1.0, 1.0]}
    prediction = model.predict(data, what_if='x = x if id == "bo" else zone')
    assert prediction["y[true]"].to_numpy() == pytest.approx(special.expit([1, 1, 3]))
    assert prediction.shares["baseline"].to_list() == [None, None]
    with pytest.raises(dl.DataError, match="blank"):
        model.predict(data)


def test_closing_an_option_that_was_chosen_is_no_contradiction():
    prediction = TRAVEL.predict(TRIPS.with_columns(mode=pl.lit("car")), WEIGHTS, what_if="open[car] = false")
    assert prediction["shares"]["mode"]["car"]["estimate"] == 0


@pytest.mark.parametrize(
    ("what_if", "error", "words"),
    [
        ("fare[car] == 2", dl.UsageError, "gives no feature a value"),
        (3, dl.UsageError, "takes text"),
        ("cost = 2", dl.SpecError, "`--set` changes a weight"),
        ("fare[cra] = 2", dl.SpecError, "did you mean `car`"),
        ("fare[walk] = 2", dl.SpecError, "`except` fixes it at 0"),
        ("fare[car] = fare", dl.SpecError, "is a `number`, but this is"),
        ("weather = 3", dl.SpecError, "expected an option"),
        ("bags = bags / 2", dl.DataError, "gives an integer a fraction"),
        ("fare[car] = log(-fare[car])", dl.DataError, "undefined"),
        ("open = false", dl.DataError, "every option of `mode` is masked"),
    ],
)
def test_a_bad_what_if_is_explained(what_if, error, words):
    with pytest.raises(error, match=words):
        TRAVEL.predict(TRIPS, WEIGHTS, what_if=what_if)


def test_elasticities_are_the_logits_own_and_ignore_jumps():
    found = TRAVEL.predict(TRIPS, WEIGHTS, elasticities=True)["elasticities"]["mode"]
    p = chances(TRIPS)
    for at, mode in enumerate(MODES[:2]):
        slopes = p * -0.7 * TRIPS[f"fare_{mode}"].to_numpy()[:, None] * (np.eye(3)[at] - p[:, at, None])
        assert [found[each][f"fare[{mode}]"]["estimate"] for each in MODES] == pytest.approx(
            slopes.sum(axis=0) / p.sum(axis=0), 1e-4
        )
    assert list(found["car"]) == ["fare[bus]", "fare[car]"]


def test_a_row_weight_of_two_is_a_duplicate():
    times = np.arange(ROWS) % 3
    prediction = TRAVEL.predict(TRIPS.with_columns(times=times), WEIGHTS, row_weights="times")
    assert prediction.shares["count"].to_numpy() == pytest.approx(times @ chances(TRIPS))


def test_intervals_are_those_of_the_draws():
    costs = np.linspace(-1.2, -0.2, 101)

    def quantity(name, values, axes=()):
        return Quantity(name, "weight", axes, values[None], *[np.zeros(values.shape[1:], bool)] * 2)

    asc = quantity("asc", np.tile([0.5, 1.0, 0.0], (101, 1)), (("Mode", tuple(MODES)),))
    fit = dl.Fit(
        method="nuts", rows=1, quantities=[asc, quantity("cost", costs), quantity("load", np.full(101, -0.4))]
    )
    prediction = TRAVEL.predict(TRIPS, fit, what_if="fare[car] += 1")
    before = np.array([chances(TRIPS, cost) for cost in costs])
    after = np.array([chances(TRIPS.with_columns(C("fare_car") + 1), cost) for cost in costs])
    assert table(prediction, "mode", MODES) == pytest.approx(after.mean(axis=0))
    assert table(prediction, "mode_high", MODES) == pytest.approx(np.quantile(after, 0.97, axis=0), 1e-5)
    assert prediction.shares["low"].to_numpy() == pytest.approx(np.quantile(after.mean(axis=1), 0.03, axis=0))
    changes = (after - before).mean(axis=1)
    assert prediction.shares["change_high"].to_numpy() == pytest.approx(np.quantile(changes, 0.97, axis=0))


def test_a_saved_optimum_gives_the_interval_of_its_weights(tmp_path):
    model = dl.compile("weight a ~ flat() decision y: bool ~ logistic(a)")
    model.fit({"y": np.arange(50) < 15}, method="mle").save(tmp_path / "fit.nc")
    found = model.predict({"id": [1, 2]}, tmp_path / "fit.nc")["shares"]["y"]["true"]
    ends = stats.t(49, special.logit(0.3), np.sqrt((1 / 15 + 1 / 35) * 50 / 49)).interval(0.94)
    assert [found["estimate"], found["low"], found["high"]] == pytest.approx(
        [0.3, *special.expit(ends)], 1e-3
    )


def test_earlier_decisions_of_the_row_are_summed_out():
    model = dl.compile("""
        set Way { left, right }
        set Kind { a, b }
        feature x
        state kind: Kind per row ~ chance({ a: 1, b: 3 })
        decision move: bool ~ logistic(x if kind == a else 0)
        then way: Way when move
          ~ chance({ left: 0.9, right: 0.1 } if kind == a else { left: 0.2, right: 0.8 })
        then shout: bool ~ chance(0.5 if way == left else 0)""")
    x = np.array([-1.0, 2.0])
    a, b = special.expit(x) / 4, 3 / 8
    prediction = model.predict({"x": x, "move": [0, 1], "way": ["", "left"]})
    left = 0.9 * a + 0.2 * b
    assert prediction["way_happens"].to_numpy() == pytest.approx(a + b)
    assert prediction["way[left]"].to_numpy() == pytest.approx(left / (a + b))
    assert prediction["shout[true]"].to_numpy() == pytest.approx(left / 2)
    assert prediction["shares"]["way"]["left"]["estimate"] == pytest.approx(left.sum() / (a + b).sum())


def test_memories_and_previous_follow_a_what_if():
    model = dl.compile("""
        group id order t
        memory total = 0
        decision y: bool ~ logistic(total - previous(pay, 0) + previous(y, false))
        feature pay
        update total = total + pay""")
    data = {"id": [1, 1, 1], "t": [3, 1, 2], "pay": [0.0, 0.5, 0.25], "y": [0, 1, 0]}
    found = model.predict(data, what_if="pay *= 2")["y[true]"].to_numpy()
    assert found == pytest.approx(special.expit([1.0, 0.0, 1.0]))


def test_a_state_learns_from_earlier_rows_where_they_are_given():
    model = dl.compile("""
        group id order file
        state keen: bool ~ chance(0.5)
        decision y: bool ~ chance(0.9 if keen else 0.3)""")
    assert model.predict({"id": [1, 1], "y": [1, 0]})["y[true]"].to_list() == pytest.approx([0.6, 0.75])
    assert model.predict({"id": [1, 1]})["y[true]"].to_list() == pytest.approx([0.6, 0.6])


def test_an_unseen_player_comes_from_the_population():
    model = dl.compile("group id weight p per id ~ beta(2, 6) decision y: bool ~ chance(p)")
    prediction = model.predict({"id": ["ann", "new"]}, {"p": {"ann": 0.9}})
    assert prediction["y[true]"].to_list() == pytest.approx([0.9, 0.25], abs=0.025)
    assert prediction["y_high[true]"].to_list() == pytest.approx([0.9, stats.beta(2, 6).ppf(0.97)], abs=0.06)


def test_a_long_files_options_go_by_their_labels():
    model = dl.compile("long Shop per trip feature price[Shop] decision buy: Shop ~ softmax(-price)")
    lines = {"trip": [1, 1, 1, 2, 2], "Shop": ["7", "acme", "b&b", "b&b", "acme"], "price": [1.0, 2, 3, 1, 2]}
    what_if = ['price["b&b"] = 0', "price[7] *= 3", "price = price + (Shop == acme)"]
    prediction = model.predict(lines, what_if=what_if, elasticities="price")
    expected = special.softmax([[-3, -3, 0], [-np.inf, -3, 0]], axis=1)
    assert table(prediction, "buy", ["7", "acme", "b&b"]) == pytest.approx(expected)
    assert prediction["buy_predicted"].to_list() == ["b&b", "b&b"]
    assert prediction["shares"]["buy"]["acme"]["estimate"] == pytest.approx(expected[:, 1].mean())
    own = prediction["elasticities"]["buy"]["7"]["price[7]"]["estimate"]
    assert own == pytest.approx(-3 * (1 - expected[0, 0]), 1e-4)


def test_the_command_prints_shares_and_writes_rows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "travel.dec").write_text(SPEC)
    (tmp_path / "weights.json").write_text(json.dumps(WEIGHTS))
    TRIPS.write_csv("trips.csv")
    words = ["predict", "travel.dec", "trips.csv", "--weights", "weights.json", "--what-if", "bags = 0"]
    expected = chances(TRIPS.with_columns(bags=0))
    assert main([*words, "--elasticity", "fare[car]"]) == 0
    assert f"{expected[:, 2].mean():.4f}" in capsys.readouterr().out
    assert main([*words, "-o", "out.csv", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["shares"]["mode"]["bus"]["estimate"] == pytest.approx(expected[:, 0].mean())
    assert pl.read_csv("out.csv")["mode[car]"].to_numpy() == pytest.approx(expected[:, 1])
