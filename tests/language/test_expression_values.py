import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from speaking import columns, value_of

from decisionlang.ops.operators import FUNCTIONS, REDUCTIONS

x, y, z = np.array([[0.5, 2.5, 3.0, 7.25], [-1.5, 2.5, 4.0, -2.0], [2.0, 0.0, 5.0, 1.0]])
NUMBERS = {"x": x, "y": y, "z": z}

SCALARS = {
    "x + y * z - x / y": x + y * z - x / y,
    "x - y - z": (x - y) - z,
    "x / y / 4 * z": x / y / 4 * z,
    "-x ** 2": -(x**2),
    "x ** -y": x**-y,
    "2 ** z ** 2": 2 ** (z**2),
    "y % x": y % x,
    "x % y": x % y,
    "+x - -y": x + y,
    "1_000 * .5 + 2. + 1e-2 + 0 * x": np.full(4, 502.01),
    "x < y": x < y,
    "x <= y": x <= y,
    "x > y": x > y,
    "x >= y": x >= y,
    "x == y": x == y,
    "x != y": x != y,
    "y < x <= z": (y < x) & (x <= z),
    "not x > y or z > 1 and y > 0": ~(x > y) | ((z > 1) & (y > 0)),
    "(x > 1) + (y > 1) + true - false": (x > 1) * 1 + (y > 1) + 1,
    "x if y > 3 else z if y > 0 else 9": np.where(y > 3, x, np.where(y > 0, z, 9)),
    "z in [0, 5, x]": np.isin(z, [0, 5]),
    "z not in [0, 5,]": ~np.isin(z, [0, 5]),
    "z in []": np.zeros(4),
    "x < inf and x > -inf": np.ones(4),
    "x / z if z > 0 else 0": [0.25, 0, 0.6, 7.25],
    "z > 0 and x / z > 0.5": [0, 0, 1, 1],
    "match { y > 3: 1, y > 0: 2, else: 3 }": [3, 2, 1, 3],
    "match z { 0 | 1: 10, 5: 20, else: 30 }": [30, 10, 20, 10],
    "match y > 0 { true: x, false: z }": np.where(y > 0, x, z),
    "min(x, y, z)": np.min([x, y, z], axis=0),
    "max(x, y, 3)": np.maximum(np.maximum(x, y), 3),
}
CALLS = {
    "exp(y)": np.exp(y),
    "log(x)": np.log(x),
    "sqrt(z)": np.sqrt(z),
    "abs(y)": np.abs(y),
    "sigmoid(y)": special.expit(y),
    "sigmoid(1000 * y)": y > 0,
    "softplus(y)": np.log1p(np.exp(y)),
    "softplus(1000 * y)": np.maximum(1000 * y, 0),
    "tanh(y)": np.tanh(y),
    "normal_cdf(y)": stats.norm.cdf(y),
    "clip(y, 0, x)": np.clip(y, 0, x),
    "round(x)": [0, 2, 3, 7],
}


@pytest.mark.parametrize(("expression", "expected"), (SCALARS | CALLS).items())
def test_expressions_read_like_python(expression, expected):
    assert_allclose(value_of(expression, "feature x, y, z", NUMBERS), expected)


rng = np.random.default_rng(0)
a, b, m = rng.normal(size=(3, 3)), rng.normal(size=(3, 2)), rng.normal(size=(3, 3, 2))
i, j, n = np.array([2, 0, 1]), np.array([1, 1, 0]), np.array([-1, 1, 0])
rows = np.arange(3)
TABLES = """
set A { p, q, r }
set B { u, v }
set N, M { -1..1, }
feature a[A], b[B], m[A, B]
feature i: A
feature j: B
feature n: N
feature heard: many(A)
let square = { p: { p: 1, q: 2, r: 3 }, q: { p: 4, q: 5, r: 6 }, r: { p: 7, q: 8, r: 9 } }
let kind = { p: v, else: u }
let tens = { N.-1: 10, 0: 20, 1: 30 }
"""
TABLE_DATA = {
    **columns("a", "pqr", a),
    **columns("b", "uv", b),
    **columns("m", [f"{s}_{t}" for s in "pqr" for t in "uv"], m.reshape(3, 6)),
    "i": np.array(list("pqr"))[i],
    "j": np.array(list("uv"))[j],
    "n": n,
    "heard": ["p r", "", "q"],
}
square, heard = np.arange(1, 10).reshape(3, 3), np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]])

ON_TABLES = {
    "a * b": a[:, :, None] * b[:, None],
    "b * a - m": b[:, :, None] * a[:, None] - m.transpose(0, 2, 1),
    "a[q] + a[A.r]": a[:, 1] + a[:, 2],
    "a[i]": a[rows, i],
    "m[i]": m[rows, i],
    "m[j]": m[rows, :, j],
    "m[v, i]": m[rows, i, 1],
    "m[i][j] + m[i, j]": 2 * m[rows, i, j],
    "b[kind]": b[:, [1, 0, 0]],
    "m[kind]": m[:, [0, 1, 2], [1, 0, 0]],
    "square[i]": square[i],
    "square[i, q]": square[i, 1],
    "square[A, i]": square.T[i],
    "square[A, A] + 0 * a": np.tile([1, 5, 9], (3, 1)),
    "(square if n > 0 else 0)[i]": square[i] * (n > 0)[:, None],
    "A == i": np.eye(3)[i],
    "a if A != i else 0": a * (1 - np.eye(3)[i]),
    "i in [p, q]": i < 2,
    "A in [i, r]": np.maximum(np.eye(3)[i], [0, 0, 1]),
    "heard[p]": heard[:, 0],
    "i in heard": heard[rows, i],
    "q not in heard": 1 - heard[:, 1],
    "A in heard": heard,
    "[p, i] and heard": np.maximum(np.eye(3)[i], [1, 0, 0]) * heard,
    "sum(heard)": heard.sum(axis=1),
    "n * 2 + N": 2 * n[:, None] + [-1, 0, 1],
    "N * M + 0 * n": np.tile(np.outer([-1, 0, 1], [-1, 0, 1]), (3, 1, 1)),
    "tens[-n]": 20 - 10 * n,
    "tens[n + 1e-10]": 20 + 10 * n,
    "tens[N - 1] if N > n else 0": [[0, 10, 20], [0, 0, 0], [0, 0, 20]],
    "n == 0.1 + 0.2 - 0.3": n == 0,
    "match n { -1: 5, 0 | 1: 6 }": [5, 6, 6],
    "match i { p | r: b, q: 0 }": b * (i != 1)[:, None],
    "match A { p: 0, else: a }": a * [0, 1, 1],
    "match A { else: n }": np.tile(n[:, None], 3),
    "{ p | r: n, q: b[u] }": np.column_stack([n, b[:, 0], n]),
    "{ v: a, u: 0 }": np.stack([0 * a, a], axis=1),
    "sum(a)": a.sum(axis=1),
    "sum(m, A)": m.sum(axis=1),
    "sum(m, B, A)": m.sum(axis=(1, 2)),
    "mean(m, B)": m.mean(axis=2),
    "min(m, A)": m.min(axis=1),
    "max(a)": a.max(axis=1),
    "max(a, 0)": np.maximum(a, 0),
    "max(N * n, N)": np.abs(n),
    "logsumexp(1000 * m, A, B)": special.logsumexp(1000 * m, axis=(1, 2)),
    "any(m > 0.5, B)": (m > 0.5).any(axis=2),
    "all(a > -0.5)": (a > -0.5).all(axis=1),
    "argmax(a) == A": np.eye(3)[a.argmax(axis=1)],
    "a[argmax(m, A)]": np.take_along_axis(a, m.argmax(axis=1), 1),
    "argmax(0 * a) == p": np.ones(3),
    "argmax(-abs(N - n))": n,
}


@pytest.mark.parametrize(("expression", "expected"), ON_TABLES.items())
def test_tables_line_up_by_set(expression, expected):
    found = value_of(expression, TABLES, TABLE_DATA)
    assert_allclose(found.reshape(3, -1), np.reshape(expected, (3, -1)), atol=1e-12)


def test_every_function_and_reduction_is_tried():
    assert {*FUNCTIONS, *REDUCTIONS} <= {each.partition("(")[0] for each in CALLS | ON_TABLES}


@pytest.mark.parametrize(
    ("functions", "expression", "expected"),
    [
        ("let total(table, over) = sum(table, over)", "total(m, B)", m.sum(axis=2)),
        ("let is(option) = i == option", "is(p) - is(r)", (i == 0) * 1 - (i == 2)),
        ("let only(option) = { option: 1, else: 0 }", "only(q) * a", a * [0, 1, 0]),
        ("let among(options) = i in options", "among([p, q])", i < 2),
        ("let f(a) = a + 1 let g(a, b) = f(b) * f(a)", "g(n, 2)", 3 * (n + 1)),
        ("let a(n) = a[p] * n let two() = 2", "a(two())", 2 * a[:, 0]),
        ("let exp = 2", "exp * exp(n)", 2 * np.exp(n)),
        ("let below(at) = tens[at - 1] if at > -1 else n", "below(-1) + below(1)", n + 20),
        ("let good = [p, r]", "i in good", i != 1),
        ("let best = q", "{ best: 1, else: 0 } * a", a * [0, 1, 0]),
    ],
)
def test_functions_take_values_options_and_sets(functions, expression, expected):
    assert_allclose(value_of(expression, TABLES + functions, TABLE_DATA), expected)


SHARED = """
set Mine, Theirs { c, d }
set Tile { gold, rock, mine }
feature mine: Mine
feature theirs: Theirs
feature gold
"""


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("mine == c", [1, 0]),
        ("d == theirs", [1, 1]),
        ("mine in [d]", [0, 1]),
        ("match mine { c: 1, d: 2 }", [1, 2]),
        ("mine == (c if gold > 1 else d)", [0, 0]),
        ("theirs == match mine { c: d, d: c }", [1, 0]),
        ("{ Mine.c: 1, d: 2 }[mine]", [1, 2]),
        ("{ Mine.c: { Theirs.c: 3, d: 0 }, d: { Theirs.c: 5, d: 1 } }[theirs, mine]", [0, 1]),
        ("gold * { gold: 2, else: 0 }[gold]", [2, 6]),
        ("gold == 3", [0, 1]),
        ("gold * (Tile.gold == gold)", [1, 3]),
    ],
)
def test_a_bare_name_takes_the_one_reading_that_fits(expression, expected):
    data = {"mine": ["c", "d"], "theirs": ["d", "d"], "gold": [1, 3]}
    assert_array_equal(value_of(expression, SHARED, data), expected)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("missing(x)", [0, 1]),
        ("missing(k)", [1, 0]),
        ("9 if missing(x) else x", [2, 9]),
        ("missing(x) or x > 5", [0, 1]),
        ("not missing(k) and k == a", [0, 1]),
    ],
)
def test_a_blank_matters_only_where_it_is_needed(expression, expected):
    above = "set K { a, b } feature x feature k: K"
    assert_array_equal(value_of(expression, above, {"x": [2, None], "k": [None, "a"]}), expected)


def test_a_long_sum_keeps_its_signs():
    signs = rng.choice([-1, 1], 300)
    expression = "0" + "".join(f" {'+' if sign > 0 else '-'} {at} * x" for at, sign in enumerate(signs))
    assert_allclose(value_of(expression, "feature x", {"x": x}), signs @ np.arange(300) * x)
