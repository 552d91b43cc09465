import polars as pl
import pytest

import decisionlang as dl
from decisionlang.data.columns import Wanted, find_columns, spellings
from decisionlang.data.table import Table
from decisionlang.errors import DataError, Source, Span
from decisionlang.ops.types import OptionSet

MODE = OptionSet("Mode", ("train", "car"), (("1",), ("2",)))
SIDE = OptionSet("Side", ("left", "right"), ((), ()))


def table(*names):
    return Table(pl.DataFrame({name: [0] for name in names}))


@pytest.mark.parametrize(
    ("pattern", "entry", "expected"),
    [
        (None, [], ["time"]),
        ("TT", [], ["TT"]),
        (None, [(MODE, 1)], ["time_car", "car_time", "time.car", "time[car]", "time_2", "time2"]),
        ("TT", [(MODE, 0)], ["TT_train", "TT1"]),
        ("{}_TT", [(MODE, 0)], ["train_TT", "1_TT"]),
        (None, [(MODE, 0), (SIDE, 1)], ["time_train_right", "time.1.right", "time[train, right]"]),
        ("{}-{}", [(MODE, 0), (SIDE, 1)], ["train-right", "1-right"]),
        ("t_{}", [(SIDE, 1), (MODE, 0)], ["t_right_train", "t_right1"]),
    ],
)
def test_spellings(pattern, entry, expected):
    names = spellings("time", pattern, entry)
    assert names[0] == expected[0]
    assert set(expected) <= set(names)


def test_names_match_regardless_of_case_and_spaces():
    wanted = [Wanted("price", ("price",)), Wanted("weight", ("weight",), optional=True)]
    assert find_columns(table(" PRICE ", "other"), wanted) == [" PRICE ", None]


def test_names_that_the_spec_tells_apart_by_case_match_exactly():
    assert find_columns(table("X", "x"), [Wanted("x", ("x",)), Wanted("X", ("X",))]) == ["x", "X"]


@pytest.mark.parametrize("names", [("time_car", "car_time"), ("time_car", "Time_Car")])
def test_two_candidates_are_an_error(names):
    with pytest.raises(DataError, match=f"more than one column .*`{names[0]}` and `{names[1]}`"):
        find_columns(table(*names), [Wanted("time[car]", spellings("time", None, [(MODE, 1)]))])


def test_one_error_lists_every_missing_column_by_declaration():
    source = Source("trip.dec", "time price")
    wanted = [Wanted("time", spellings("time", None, [(MODE, at)]), Span(source, 0, 4)) for at in (0, 1)]
    with pytest.raises(DataError) as caught:
        find_columns(table("tim_train", "cost"), [*wanted, Wanted("price", ("price",), Span(source, 5, 10))])
    time, price = caught.value.diagnostics
    assert time.message == "the table has no column `time_train` or `time_car`"
    assert "`tim_train` for `time_train`" in time.hint
    assert price.message == "the table has no column `price`"
    assert "`cost`" in price.hint


def test_unquoted_text_in_a_condition_gets_a_hint():
    model = dl.compile("decision act: bool ~ uniform()")
    with pytest.raises(DataError, match='write `"pilot"`'):
        model.score({"act": [1], "study": ["pilot"]}, where="study == pilot")
