import numpy as np
import polars as pl
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

from decisionlang.data import cells
from decisionlang.data.reading import read_table
from decisionlang.errors import DataError
from decisionlang.ops.types import BOOL_OPTIONS, OptionSet

MODE = OptionSet("Mode", ("train", "car", "NA"), (("1",), ("2", "by road"), ()))
SPEECH = OptionSet("Speech", ("offer", "threat"), (("0", "thank you"), ("1",)))


def column(values, **options):
    return read_table({"x": values}, [], all_columns=True, **options)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([" 1 ", "+2.5", "1e3", "-Inf", "\N{MINUS SIGN}4"], [1, 2.5, 1000, -inf, -4]),
        (["NA", "", " ", ".", "#N/A", None, "nan"], [nan] * 7),
        (["1,5", "1,234", "1.234,5", "1 000", "1.234"], [1.5, 1.234, 1234.5, 1000, 1234]),
        (["1,234", "1,234,567", "1'000.5"], [1234, 1234567, 1000.5]),
        (["0,123", "NA"], [0.123, nan]),
        (["TRUE", "false"], [1, 0]),
        ([True, None], [1, nan]),
        ([None, None], [nan, nan]),
        (pl.Series(["2", "3"], dtype=pl.Categorical), [2, 3]),
    ],
)
def test_numbers(values, expected):
    assert_array_equal(cells.numbers(column(values), "x", None), expected)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1", "5%", "x"], "`5%` in column `x` is not a number .row 2 .*1 more row: `x` on row 3"),
        (["1,5", "2.5", "3.5"], "`1,5` in column `x` has another decimal mark than `2.5`"),
        (["1,234", "12"], "ambiguous"),
        (["1,23,4"], "not a number"),
        ([1.0, 2.5], "`2.5` in column `x` is not a whole number"),
        (np.array(["2026-01-01"], "M8[D]"), "not a number"),
    ],
)
def test_faulty_numbers(values, message):
    with pytest.raises(DataError, match=message):
        cells.numbers(column(values), "x", None, whole=True)


@pytest.mark.parametrize("values", [[-999, 1], [-999.0, 1.0], ["-999.0", "1"], ["Refused", "1"]])
def test_blank_codes(values):
    table = column(values, blank=["-999", "refused"])
    assert_array_equal(cells.numbers(table, "x", None), [nan, 1])
    assert_array_equal(cells.options(table, "x", MODE, None), [nan, 0])
    assert cells.blanks(table, "x").tolist() == [True, False]


def test_reading_leaves_the_users_array_alone():
    values = np.array([-999.0, 1.0])
    cells.numbers(column(values, blank=["-999"]), "x", None)
    assert values.tolist() == [-999, 1]


def test_options_by_name_or_code_and_before_blanks():
    table = column([" Train", "2.0", "BY ROAD", "1,0", "NA", "", "NaN"])
    assert_array_equal(cells.options(table, "x", MODE, None), [0, 1, 1, 0, 2, nan, nan])


def test_options_that_differ_in_case_match_exactly():
    signs = OptionSet("Sign", ("ab", "AB", "gap"), ((), (), (" ",)))
    found = cells.options(column(["AB ", "ab", "Ab", " ", ""]), "x", signs, None, lenient=True)
    assert_array_equal(found, [1, 0, cells.UNREADABLE, 2, nan])


@pytest.mark.parametrize(
    ("values", "message"),
    [([1, 3], "`3` .* not an option of `Mode`"), ([1.5], "`train = 1`"), (["trian"], "did you mean `train`")],
)
def test_an_undeclared_option_is_an_error(values, message):
    with pytest.raises(DataError, match=message):
        cells.options(column(values), "x", MODE, None)


@pytest.mark.parametrize(
    "values", [[True, False, None], [1, 0, None], [1.0, 0.0, nan], ["Yes", "NO", ""], ["TRUE", "0.0", "NA"]]
)
def test_bools(values):
    assert_array_equal(cells.bools(column(values), "x", None), [1, 0, nan])


def test_a_lenient_reading_can_be_reported_later():
    table = column(["1", "-", "2"])
    assert cells.bools(table, "x", None, lenient=True).tolist() == [1, cells.UNREADABLE, cells.UNREADABLE]
    message = cells.unreadable(table, "x", np.array([2]), BOOL_OPTIONS, None).message
    assert message == "`2` in column `x` is not a bool (row 3 of the table, counting from 1)"


@pytest.mark.parametrize(
    "values",
    [
        ["threat offer offer", "Threat", "", "?"],
        ["thank you; threat", "1.0", " ", " ? "],
        ["1,0", "|1|", None, "?"],
        ["['offer', 'threat']", '["threat"]', "[]", "?"],
        [{"offer", "threat"}, np.array(["threat"]), [], "?"],
        pl.Series([["offer", "threat"], ["threat"], [], ["?"]]),
    ],
)
def test_many(values):
    assert_array_equal(cells.many(column(values), "x", SPEECH, None), [[1, 0, 0, nan], [1, 1, 0, nan]])


def test_many_names_the_word_at_fault():
    with pytest.raises(DataError, match=r"(?s)lists `thret`.*did you mean `threat`"):
        cells.many(column(["offer thret"]), "x", SPEECH, None)


@pytest.mark.parametrize(
    ("values", "text", "expected"),
    [
        ([" d5r32 ", "D5R40", None], "D5R32", [1, 0, 0]),
        (["a", "A"], "a", [1, 0]),
        (["007", "7", "7.0"], "7", [0, 1, 1]),
        (["x", "NA", None], "", [0, 1, 1]),
    ],
)
def test_equals_text(values, text, expected):
    assert cells.equals_text(column(values), "x", text, None).tolist() == expected


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ([1, 5, -999, nan], "-999"),
        ([0, 5000, -999], "-999"),
        ([-3, 120, 99999, inf], "99999"),
        ([1, 5, 998, 999], "999"),
        ([1, 5, 99], "99"),
        ([199, 499, 999], None),
        ([0, 99], None),
        ([1, 2, 123456], None),
        ([nan], None),
    ],
)
def test_outlying_codes(values, code):
    warning = cells.outlying_codes(column(values), "x", np.array(values, float), None)
    assert warning.hint.endswith(f"`--blank {code}`") if code else warning is None
