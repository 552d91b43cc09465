"""Cells that look like something else: each gives the right value, or a message that names it."""

import json
import math
import random
from dataclasses import replace
from datetime import datetime, time

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import decisionlang as dl

YES = 1 / (1 + math.exp(-2))
PICKS = dl.compile("set T { a, b }  weight w ~ normal(0, 2)  decision picks: many(T) ~ logistic(w)")
HEARD = dl.compile("set T { a, b }  feature heard: many(T)  decision go: bool ~ logistic(2 * any(heard))")
HABIT = dl.compile("group p  order time  decision go: bool ~ logistic(2 * previous(go, false))")
NO_BREAK = "Ann\N{NO-BREAK SPACE}Lée"
LOOK_ALIKES = [NO_BREAK, "Ann\u202fLée", "Ann  Lée", "\ufeffAnn Lée\u200b", "Ann Le\u0301e", "An\u200dn Lée"]


def log_likelihood(model, data, weights=None, **options):
    return model.score(data, weights, **options)["log_likelihood"]


@pytest.mark.parametrize("code", ["?", "NA", "-999", "-999.0", ".", "NaN"])
def test_a_blank_code_in_a_many_is_unobserved(code, tmp_path):
    (path := tmp_path / "d.csv").write_text(f"id,picks\n1,a b\n2,\n3,{code}\n")
    expected = 2 * math.log(YES) + 2 * math.log(1 - YES)
    assert log_likelihood(PICKS, path, {"w": 2}, blank=[-999]) == pytest.approx(expected)
    with pytest.raises(dl.DataError, match=r"`heard` is blank where its value is needed .row 2"):
        HEARD.score({"heard": ["a", code], "go": [1, 1]}, blank=[-999])


@pytest.mark.parametrize(
    "picks",
    [
        [["a", "b"], [], None],
        [("a", "b"), set(), math.nan],
        ["a b", "", None],
        pl.Series([["a", "b"], [], None]),
        pd.Series([["a", "b"], [], pd.NA]),
    ],
)
def test_a_null_beside_an_empty_list_is_unobserved(picks):
    expected = 2 * math.log(YES) + 2 * math.log(1 - YES)
    assert log_likelihood(PICKS, {"picks": picks}, {"w": 2}) == pytest.approx(expected)


def test_a_stream_and_a_tracker_know_an_unobserved_many():
    model = dl.compile(
        "set T { a }  group none  order file  state s: bool ~ uniform()"
        "  decision picks: many(T) ~ logistic(2 * s)"
    )
    for unseen in (None, "NA", "?"):
        lines = map(json.dumps, [{"picks": ["a"]}, {"picks": unseen}])
        assert [each["s[true]"] for each in model.filter_lines(lines)] == pytest.approx(
            [YES / (YES + 0.5)] * 2
        )
        (tracker := model.tracker()).observe(picks=unseen)
        assert tracker.belief("s")["true"] == pytest.approx(0.5)


def test_blank_flags_of_a_long_many():
    model = dl.compile('set T { a, b }  long T from "t" per n  decision picks: many(T) ~ logistic(2)')

    def score(*picks):
        return log_likelihood(model, {"n": [1, 1, 2, 2], "t": list("abab"), "picks": picks}, blank=[-9])

    assert score(1, 0, -9, -9) == pytest.approx(math.log(YES * (1 - YES)))
    assert score(1, None, 1, 1) == pytest.approx(math.log(YES**3 * (1 - YES)))
    for picks in [(1, 0, 1, -9), (1, 0, 1, None), (1, "NA", 1, 1), (1, None, None, None)]:
        with pytest.raises(dl.DataError, match="other lines of its row have an answer"):
            score(*picks)


def habit(times, order=None):
    """The chances of a player who goes on the first half of the rows, which stand in this order."""
    order = range(len(times)) if order is None else order
    rows = [{"p": 1, "time": times[at], "go": at < len(times) / 2} for at in order]
    found = HABIT.filter(pd.DataFrame(rows))["go[true]"].to_numpy()[np.argsort(order)]
    assert found == pytest.approx([YES if 0 < at < len(times) / 2 + 1 else 0.5 for at in range(len(times))])


MIDNIGHT = ["23:58:00", "23:59:00", "00:00:30", "00:01:00"]


@pytest.mark.parametrize(
    ("times", "order", "doubt"),
    [
        (MIDNIGHT, None, "midnight .row 3"),
        (MIDNIGHT, [2, 0, 3, 1], "midnight"),
        (["11:58 PM", "11:59 PM", "12:00 AM", "12:01 AM"], None, "midnight"),
        (["22:00", "23:00", "06:00", "11:00"], None, "midnight"),
        (["12:58", "12:59", "1:00", "1:01"], None, "noon or midnight"),
        (list(map(time.fromisoformat, MIDNIGHT)), None, "midnight"),
        ([datetime.strptime(each, "%H:%M:%S") for each in MIDNIGHT], None, "midnight"),
        ([f"1899-12-31 {each}" for each in MIDNIGHT], None, "midnight"),
        ([f"{hour}:{day}0" for day in range(3) for hour in range(9, 17)], None, "another day"),
        (["26/01/30", "26/01/31", "26/02/01", "26/02/02"], [1, 0, 3, 2], "first or last"),
        (["30/12/68", "31/12/68", "13/01/69", "14/01/69"], None, "century"),
        ([f"2026-10-25 02:{minute}:00" for minute in (40, 50, 10, 20)], None, "summer time"),
        ([datetime(2026, 11, 1, 1, minute) for minute in (40, 50, 10, 20)], None, "summer time"),
        ([30012026, 31012026, 1022026, 2022026], None, "year last"),
    ],
)
def test_a_doubtful_order_is_named(times, order, doubt):
    with pytest.raises(dl.DataError, match=doubt):
        habit(times, order)


@pytest.mark.parametrize("form", ["26/0{}/{}", "26.0{}.{}", "99/0{}/{}", "26/0{}/{} 10:00"])
def test_a_short_year_may_stand_first(form):
    habit([form.format(*each) for each in [(1, 30), (1, 31), (2, "01"), (2, "02")]])


@pytest.mark.parametrize(
    "times",
    [
        ["09:58", "09:59", "10:00", "10:01"],
        [f"{hour}:15" for hour in range(6, 24)],
        ["30/01/26", "31/01/26", "01/02/26", "02/02/26"],
        ["30.12.25", "31.12.25", "01.01.26", "13.01.26"],
        [f"2026-01-0{1 + (at > 1)} {each}" for at, each in enumerate(MIDNIGHT)],
        [20260130, 20260131, 20260201, 20260202],
    ],
)
def test_shuffled_rows_are_still_put_in_order(times):
    for seed in range(5):
        habit(times, random.Random(seed).sample(range(len(times)), len(times)))


def test_games_that_pass_midnight_between_them():
    model = dl.compile(
        "group p, g  order time  state s: bool per p ~ uniform()  decision go: bool ~ tremble(s, 0.1)"
    )
    with pytest.raises(dl.DataError, match="midnight"):
        model.score({"p": [1] * 4, "g": [1, 1, 2, 2], "time": MIDNIGHT, "go": [1] * 4})


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_names_that_look_alike_are_one_player(name):
    rows = {"p": ["Ann Lée", name, "Ann Lée"], "time": [1, 2, 3], "go": [1, 1, 1]}
    assert log_likelihood(HABIT, rows, where=f'p == "{name}"') == pytest.approx(math.log(0.5 * YES**2))
    model = dl.compile(
        'group p  weight w per p ~ normal(0, 1)  decision go: bool ~ logistic(w + (p == "Ann Lée"))'
    )
    assert log_likelihood(model, rows, {"w": {name: 1}}) == pytest.approx(3 * math.log(YES))
    (tracker := model.tracker({"w": {"Ann Lée": 1}})).observe(p=name)
    assert tracker.predict("go")["true"] == pytest.approx(YES)


def test_a_key_of_invisible_marks_is_blank():
    with pytest.raises(dl.DataError, match="without a group"):
        HABIT.score({"p": ["a", "\u200b"], "time": [1, 2], "go": [1, 1]})


def test_a_text_that_matches_no_cell_gets_a_warning(caplog):
    spec = 'group partner  decision go: bool ~ logistic(1 * (partner == "{}"))'
    rows = {"partner": ["bot", "human"], "go": [1, 0]}
    right, wrong = dl.compile(spec.format("Bot")), dl.compile(spec.format("bott"))
    lines = [json.dumps({"partner": each, "go": 1}) for each in rows["partner"]]
    right.score(rows, where='partner != "bot"'), list(right.filter_lines(lines))
    assert "no cell" not in caplog.text
    for run in (
        lambda: wrong.score(rows),
        lambda: list(wrong.filter_lines(lines)),
        lambda: dl.compile('keep partner != "bott"  decision go: bool ~ uniform()').score(rows),
        lambda: right.score(rows, where='partner in ["bott", "human"]'),
        lambda: right.score(rows, score_where='partner != "bott"'),
    ):
        caplog.clear()
        run()
        assert 'no cell of column `partner` is "bott"' in caplog.text and "did you mean `bot`" in caplog.text
    with pytest.raises(dl.DataError, match=r"(?s)leaves none.*did you mean `bot`"):
        right.score(rows, where='partner == "bott"')


@pytest.mark.parametrize(
    ("column", "error"),
    [(0, "#REF!"), (1, "#DIV/0!"), (2, "#NAME?"), (3, "#VALUE!"), (3, "#N/A"), (4, "#REF!")],
)
def test_an_error_cell_of_a_workbook_is_named(column, error, tmp_path):
    model = dl.compile("group p  order t  feature x  decision go: bool when x > 0 ~ logistic(previous(x, 0))")
    with xlsxwriter.Workbook(path := tmp_path / "d.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["p", "t", "x", "go", "other"], *([1, t, 2, 1, 1] for t in range(3))]):
            sheet.write_row(at + 2, 1, row)
        sheet.write_formula(4, 1 + column, "=A1", None, error)
    if error == "#N/A" or column == 4:
        assert log_likelihood(model, path) == pytest.approx(math.log(0.5 * YES ** (1 + (column == 4))))
        return
    with pytest.raises(dl.DataError) as caught:
        model.score(path)
    assert f"`{error}` in column" in str(caught.value) and "d.xlsx line 5" in str(caught.value)


def test_short_floats_are_the_decimals_that_they_print_as(tmp_path):
    model = dl.compile("feature x  decision go: bool ~ logistic(2 * (x <= 0.6 and x >= 0.6))")
    x = np.full(300, 0.6, np.float32)
    pl.DataFrame({"x": x, "go": [1] * 300}).write_parquet(path := tmp_path / "d.parquet")
    columns = [x, x.astype(np.float16), list(x), np.ma.array(x), pd.Series(x), pd.Series(x, dtype="Float32")]
    for data in (path, *({"x": each, "go": [1] * 300} for each in columns)):
        assert log_likelihood(model, data, where="x == 0.6") == pytest.approx(300 * math.log(YES))
    (tracker := model.tracker()).observe(x=x[0])
    assert tracker.predict("go")["true"] == pytest.approx(YES)


def test_names_of_games_do_not_overrule_the_order_of_the_file():
    model = dl.compile(
        "group p, g  order t  memory n per p = 0  decision go: bool ~ logistic(n)  update n = n + 1"
    )

    def counts(first, second):
        rows = {"p": [1] * 4, "g": [first, first, second, second], "t": [1, 2, 1, 2], "go": [1] * 4}
        return model.filter(rows, show=["n"])["n"].to_list()

    assert counts("g10", "g2") == [2, 3, 0, 1] and counts("easy", "hard") == [0, 1, 2, 3]
    with pytest.raises(dl.DataError, match="against the order of the file"):
        counts("practice", "main")


def test_an_empty_line_in_a_file_of_one_column(tmp_path):
    (path := tmp_path / "d.csv").write_text("picks\na b\n\na b\n\n")
    with pytest.raises(dl.DataError, match=r"may be a row .d.csv line 3"):
        PICKS.score(path, {"w": 2})
    path.write_text('picks\na b\n""\na b\n\n')
    assert log_likelihood(PICKS, path, {"w": 2}) == pytest.approx(math.log(YES**4 * (1 - YES) ** 2))


def test_a_fit_whose_labels_are_spelled_otherwise_still_matches_its_data(tmp_path):
    model = dl.compile("group p  weight w per p ~ flat()  decision go: bool ~ logistic(w)")
    rows = {"p": [NO_BREAK] * 4, "go": [1, 1, 1, 0]}
    fit = model.fit(rows, method="mle")
    fit.quantities = [replace(each, axes=(("p", (NO_BREAK,)),)) for each in fit.quantities]
    assert log_likelihood(model, rows, fit) == pytest.approx(math.log(0.75**3 * 0.25))
    groups = {"groups": {NO_BREAK: {"method": "mle", "weights": {"w": {"estimate": 2}}}}}
    model = dl.compile("weight w ~ flat()  decision go: bool ~ logistic(w)")
    (score,) = model.score(rows, groups, by="p")["groups"].values()
    assert score["log_likelihood"] == pytest.approx(math.log(YES**3 * (1 - YES)))
    with pytest.raises(dl.UsageError, match="cannot write a fit as"):
        fit.save(tmp_path / "fit.csv")


def test_a_text_of_a_what_if_that_matches_no_cell_gets_a_warning(caplog):
    model = dl.compile("group partner  feature x  decision go: bool ~ logistic(x)")
    model.predict({"partner": ["bot"], "x": [1]}, {}, what_if='x = 2 * (partner == "bott")')
    assert caplog.text.count("did you mean `bot`") == 1
