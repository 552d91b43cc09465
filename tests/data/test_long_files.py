"""Files with a line for each option. Expected values come from a logit written out by hand."""

import logging
import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import decisionlang as dl
from decisionlang import limits

SPEC = """
group id
long Shop from "shop" per trip
feature price[Shop], age
weight b, c ~ normal(0, 5)
decision choice: Shop ~ softmax(b * price + c * price * age)
"""
DECLARED = "set Shop { north, east, south, west }" + SPEC
WEIGHTS = {"b": -0.8, "c": 0.01}
TRIPS = """id,trip,shop,price,age,choice,times
ann,1,north,1.5,30,0,2
ann,1,west,2,30,1,2
ann,1,east,4,30,0,2
ann,2,south,3,30,1,1
bob,1,west,1,45,0,1
bob,1,south,2.5,45,1,1
"""
CHANCES = [softmax(-0.5 * np.array([1.5, 2, 4])), [1.0], softmax(-0.35 * np.array([1, 2.5]))]
TERMS = np.log([CHANCES[0][1], 1, CHANCES[2][1]])
either_set = pytest.mark.parametrize("spec", [SPEC, DECLARED], ids=["undeclared", "declared"])


def table(text=TRIPS):
    return pl.read_csv(text.encode())


def total(spec, data, **options):
    return dl.compile(spec).log_likelihood(data, WEIGHTS, **options)


@either_set
def test_choice_sets_of_different_sizes_add_up_in_any_order_of_lines(spec):
    assert total(spec, table()) == pytest.approx(TERMS.sum())
    for seed in range(3):
        assert total(spec, table().sample(fraction=1, shuffle=True, seed=seed)) == pytest.approx(TERMS.sum())
    apart = [total(spec, part) for part in table().partition_by("id", "trip")]
    assert_allclose(apart, TERMS, atol=1e-12)


@either_set
def test_conditions_groups_and_row_weights_act_on_whole_rows(spec, caplog):
    with caplog.at_level(logging.INFO, "decisionlang"):
        assert total(spec, table(), where="age > 40") == pytest.approx(TERMS[2])
    assert "leaves out 2 of 3 rows" in caplog.text
    assert total(spec, table(), score_where='id == "ann"') == pytest.approx(TERMS[0])
    groups = dl.compile(spec).score(table(), WEIGHTS, by="id")["groups"]
    assert [(each["rows"], each["log_likelihood"]) for each in groups.values()] == [
        (2, pytest.approx(TERMS[0])),
        (1, pytest.approx(TERMS[2])),
    ]
    doubled = pl.concat([table(), table().head(3).with_columns(trip=pl.lit(9, pl.Int64))])
    assert total(spec, table(), row_weights="times") == pytest.approx(total(spec, doubled))


def test_lines_that_keep_leaves_out_may_hold_anything():
    assert total(SPEC, table(TRIPS + ",,?,free,0,x,1\n"), where="age > 0") == pytest.approx(TERMS.sum())


def test_a_row_whose_flags_are_all_blank_is_unobserved_and_other_blanks_are_not_chosen():
    assert total(SPEC, table(TRIPS.replace("45,0", "45,").replace("45,1", "45,"))) == pytest.approx(TERMS[0])
    assert total(SPEC, table(TRIPS.replace(",0,", ",,"))) == pytest.approx(TERMS.sum())


def test_a_plain_value_may_be_spelled_differently_on_each_line():
    lines = table().with_columns(age=pl.Series(["30", " 30", "30.0", "30", "45", "45.00"]))
    assert total(SPEC, lines) == pytest.approx(TERMS.sum())


@either_set
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("east,4", "north,4", r"`north` in column `shop` repeats the option on line 2.*line 4\)"),
        ("2.5,45,1", "2.5,45,0", r"`choice` flags no line of a row \(trips.csv line 6\)"),
        ("4,30,0", "4,30,1", r"`choice` flags both line 3 and another of its row \(trips.csv line 4\)"),
        ("4,30,0", "4,30,2", r"`2` in column `choice` is not a bool \(trips.csv line 4\)"),
        ("4,30", "4,31", r"`31` in column `age` differs from `30` on line 2.*line 4\)"),
        ("4,30", "4,", r"an empty cell in column `age` differs from `30` on line 2"),
        ("east,4", "east,", r"column `price` is blank where its value is needed \(trips.csv line 4\)"),
        ("east,4", "east,x", r"`x` in column `price` is not a number \(trips.csv line 4\)"),
        ("east,4", ",4", r"an empty cell in column `shop` .*option \(trips.csv line 4\)"),
        (
            "ann,2",
            "ann,",
            r"an empty cell in column `trip` leaves its row without a key \(trips.csv line 5\)",
        ),
        ("shop,", "shoop,", "`shoop` for `shop`"),
    ],
)
def test_a_faulty_line_is_named(tmp_path, spec, old, new, message):
    (path := tmp_path / "trips.csv").write_text(TRIPS.replace(old, new))
    with pytest.raises(dl.DataError, match=message):
        total(spec, path)


@pytest.mark.parametrize("option", ["where", "score_where"])
def test_a_condition_may_not_split_a_row(option):
    with pytest.raises(dl.DataError, match=r"(?s)some lines of a row and not on others \(row 3 .*mask when"):
        total(SPEC, table(), **{option: "price < 4"})


@either_set
def test_contradictions_name_options_by_their_labels(spec):
    with pytest.raises(dl.DataError, match=r"(?s)`choice` is west, but west is masked.*price is 2 on row 2"):
        total(spec + "mask when price == 2", table())
    with pytest.raises(
        dl.DataError, match=r"(?s)every option .*row 4 .*`mask when price == 3` \(line \d\) closes `south`"
    ):
        total(spec + "mask when price == 3", table())


def test_an_option_without_a_line_has_no_value():
    with pytest.raises(
        dl.DataError, match=r"`price` is needed for `north`, but a row has no line for it \(row 4"
    ):
        total(DECLARED.replace("* age", "* price[north]"), table())


def test_a_decision_that_did_not_happen_has_no_flag():
    spec = SPEC.replace("Shop ~", "Shop when age < 40 ~")
    assert total(spec, table(TRIPS.replace("45,1", "45,0"))) == pytest.approx(TERMS[0])
    with pytest.raises(dl.DataError, match="`choice` is `south`, but its `when` is false"):
        total(spec, table())
    with pytest.raises(dl.DataError, match="flags no line of a row"):
        total(spec, table(TRIPS.replace("45,1", "45,0").replace("2,30,1", "2,30,0")))
    drawn = dl.compile(spec).simulate(table(), WEIGHTS)
    assert drawn["choice"].tail(3).to_list() == [1, 0, 0]


@either_set
def test_filter_gives_a_column_for_each_label(spec):
    answers = dl.compile(spec + "let dear = 2 * price").filter(table().reverse(), WEIGHTS, show="dear")
    assert answers.select("id", "trip", "choice_predicted").rows() == [
        ("bob", 1, "west"),
        ("ann", 2, "south"),
        ("ann", 1, "north"),
    ]
    chances = answers.select("choice[north]", "choice[west]", "choice[east]", "choice[south]")
    assert_allclose(chances, [[0, CHANCES[2][0], 0, CHANCES[2][1]], [0, 0, 0, 1], [*CHANCES[0], 0]])
    assert answers["dear[west]"].to_list() == [2, None, 4]


@either_set
def test_several_lines_of_a_row_can_be_chosen(spec):
    spec = spec.replace("Shop ~ softmax", "many(Shop) ~ logistic")
    lines = table().with_columns(choice=pl.Series([1, 1, 0, 0, 0, 1]))
    chances = 1 / (1 + np.exp(-lines["price"].to_numpy() * (-0.8 + 0.01 * lines["age"].to_numpy())))
    assert total(spec, lines) == pytest.approx(np.log(np.where(lines["choice"], chances, 1 - chances)).sum())
    model = dl.compile(spec)
    assert_allclose(model.filter(lines, WEIGHTS)["choice[west]"], [chances[1], 0, chances[4]])
    assert model.simulate(lines, {"b": 50, "c": 0})["choice"].to_list() == [1] * 6


@either_set
def test_simulated_lines_are_valid_input(spec):
    model = dl.compile(spec.replace("price[Shop], age", "age feature price[Shop] ~ uniform(1, 2)"))
    lines = table().drop("choice", "price").sample(fraction=1, shuffle=True, seed=1)
    drawn = model.simulate(lines, {"b": -1e4, "c": 0})
    assert drawn.select(lines.columns).equals(lines)
    assert (
        drawn.select(pl.col("choice") == (pl.col("price") == pl.min("price").over("id", "trip")))
        .to_series()
        .all()
    )
    assert model.log_likelihood(drawn, {"b": -1e4, "c": 0}) == pytest.approx(0, abs=1e-6)


def test_a_plain_column_may_name_one_of_the_rows_options():
    spec = SPEC.replace("weight", "feature usual: Shop weight").replace("c * price * age", "(Shop == usual)")
    lines = table().with_columns(usual=pl.Series(["east"] * 4 + ["elsewhere"] * 2))
    expected = softmax([-1.2, -1.6, -2.2])[1] * softmax([-0.8, -2])[1]
    assert total(spec, lines) == pytest.approx(np.log(expected))


def test_weights_per_person_and_per_label_of_a_line():
    spec = """
        group id  long Shop from "shop" per trip
        feature price[Shop]  feature brand[Shop]: label from "shop"
        weight b per id ~ normal(0, 1)  weight pull per brand ~ normal(0, 1)
        decision choice: Shop ~ softmax(b * price + pull)
    """
    weights = {"b": {"ann": -0.5, "bob": -1}, "pull": {"north": 0, "east": 1, "south": 2, "west": 3}}
    expected = softmax([-0.75, 2, -1])[1] * softmax([2, -0.5])[1]
    assert dl.compile(spec).log_likelihood(table(), weights) == pytest.approx(np.log(expected))


def test_rows_are_put_in_order_and_carry_a_state():
    spec = "order trip " + DECLARED.replace("decision", "state keen: bool ~ chance(0.3) decision").replace(
        "b * price + c * price * age", "b * price * keen + (Shop == previous(choice))"
    )
    lines = pl.concat([table(), table().head(3).with_columns(trip=pl.lit(0, pl.Int64))])
    prices, again = np.array([1.5, 2, 4]), np.array([0, 1, 0])
    ann = [softmax(-0.8 * keen * prices)[1] * softmax(-0.8 * keen * prices + again)[1] for keen in (0, 1)]
    bob = [softmax(-0.8 * keen * np.array([1, 2.5]))[1] for keen in (0, 1)]
    assert total(spec, lines) == pytest.approx(np.log(np.dot([ann, bob], [0.7, 0.3])).sum())
    with pytest.raises(dl.DataError, match="hole in a sequence"):
        total(spec, lines, where="trip != 1")


def catalogue(rows):
    count = np.arange(5 * rows)
    columns = {"id": 0 * count, "trip": count // 5, "shop": count[::-1], "price": count % 5, "age": 0 * count}
    return pl.DataFrame(columns | {"choice": count % 5 == 1})


def test_many_distinct_options_stay_in_slots():
    model, lines = dl.compile(SPEC), catalogue(20_000)
    tracemalloc.start()
    answers = model.filter(lines, WEIGHTS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert answers.shape == (20_000, 13) and peak < 100e6
    first = answers.row(0, named=True)
    assert (first["shop[#1]"], first["shop[#5]"], first["choice_predicted"]) == ("99995", "99999", "99999")
    assert first["choice[#5]"] == pytest.approx(softmax(-0.8 * np.arange(5))[0])


def test_one_vast_row_among_many_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "TABLE_CELLS", 1000)
    lines = catalogue(40).with_columns(pl.col("trip").clip(20))
    with pytest.raises(dl.DataError, match="20 rows of up to 105 options need more than the limit"):
        total(SPEC, lines)


def test_a_saved_fit_holds_the_lines_that_it_read(tmp_path):
    (tmp_path / "trips.csv").write_text(TRIPS.replace(",", ";").replace("1.5", "1,500").replace("2.5", "2,5"))
    model = dl.compile(SPEC)
    model.fit(tmp_path / "trips.csv", method="map", where="age < 40").save(tmp_path / "fit.nc")
    stored = dl.load_fit(tmp_path / "fit.nc").data
    assert stored["price"].to_list() == [1.5, 2, 4, 3]
    assert model.log_likelihood(stored, WEIGHTS) == pytest.approx(TERMS[0])


def test_electricity_is_the_same_in_both_layouts_and_as_published(real_data):
    rest = """
        set Attribute { pf, cl, loc, wk, tod, seas }
        feature offer[Attribute, Supplier] from "%s"
        weight taste[Attribute] ~ normal(0, 10)
        decision choice: Supplier ~ softmax(sum(taste * offer, Attribute))
    """
    long = dl.compile('long Supplier from "alt" per chid' + rest % "{}")
    fit = long.fit(real_data / "electricity_long.csv", method="mle")
    assert fit.log_likelihood == pytest.approx(-4958.6491, abs=1e-4)
    published = [-0.62523, -0.10830, 1.44224, 0.99550, -5.46276, -5.84003]
    assert_allclose(list(fit.weights["taste"].values()), published, atol=1e-4)
    wide = dl.compile("set Supplier { 1..4 }" + rest % "{}{}")
    assert wide.log_likelihood(real_data / "electricity_wide.csv", fit) == pytest.approx(fit.log_likelihood)


def test_travel_mode_is_as_published(real_data):
    fit = dl.compile("""
        set Mode { air = 1, train = 2, bus = 3, car = 4 }
        long Mode from "mode" per individual
        feature gc[Mode], ttme[Mode], hinc
        weight asc[Mode except car], b_gc, b_ttme, b_hinc ~ normal(0, 10)
        decision choice: Mode ~ softmax(asc + b_gc * gc + b_ttme * ttme + b_hinc * hinc * (Mode == air))
    """).fit(real_data / "travelmode.csv", method="mle")
    assert fit.log_likelihood == pytest.approx(-199.1284, abs=1e-4)
    found = [*fit.weights["asc"].values(), *(fit.weights[name] for name in ("b_gc", "b_ttme", "b_hinc"))]
    assert_allclose(found, [5.2074, 3.8690, 3.1632, 0, -0.015502, -0.096125, 0.013287], rtol=1e-4)
