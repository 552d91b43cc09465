"""What `compile SPEC` finds with no data."""

import subprocess
import sys

import pytest

import decisionlang as dl
from decisionlang.bundled import SPECS

HEAD = """set Way { a, b, c } set Kind { p, q } group id order t
feature x[Way], z[Way], m feature kind: Kind feature male: bool
"""


def warnings(weights, rest):
    return dl.compile(f"{HEAD}weight {weights} ~ normal(0, 1)\n{rest}").describe()["warnings"]


def way(law):
    return f"decision way: Way ~ {law}"


def yes(score):
    return f"decision yes: bool ~ logistic({score})"


@pytest.mark.parametrize(
    ("weights", "rest", "words"),
    [
        ("w, idle", way("softmax(w * x)"), "no decision depends on `idle`"),
        ("w, cut", way("tremble(softmax(w * (x - cut)), 0.1)"), "no probability changes with `cut`,"),
        ("w, v", way("softmax(w * x + v * log(m))"), "no probability changes with `v`,"),
        ("u per id", way("softmax(u + x)"), "no probability changes with `u`,"),
        ("asc[Way]", way("softmax(asc + x)"), "only `asc[a] - asc[c]` and `asc[b] - asc[c]` are known"),
        ("asc[Way]", way("softmax(asc + x)"), "`asc[Way except c]`"),
        ("w, v", way("softmax(w * x + v * x * 1000)"), "only `w + 1000 * v` is known"),
        ("w, v, heat", way("softmax((w * x + v * z) / heat)"), "only `w / heat` and `v / heat` are known"),
        ("w, cut, width", yes("w * (m - cut) / width"), "only `w / width` is known"),
        ("k, w, cut", yes("k + exp(w) * (m - cut)"), "only `k - cut * exp(w)` is known"),
        ("k, by[Kind]", yes("k + by[kind]"), "tell `k`, `by[p]` and `by[q]` apart"),
        ("k, u, v", yes("k + u * male + v * (not male)"), "tell `k`, `u` and `v` apart"),
        ("k, cut", way("ordered(k + m, cut, 1)"), "only `k - cut` is known"),
    ],
)
def test_what_cancels_is_named(weights, rest, words):
    (found,) = warnings(weights, rest)
    assert words in found


@pytest.mark.parametrize(
    ("weights", "rest", "words"),
    [
        ("w[Kind]", "state s: Kind ~ uniform()" + yes("w[s] * m"), "`p` and `q` of `Kind`"),
        (
            "w[Way]",
            "weight go[Way, Way] ~ dirichlet(1) state s: Way ~ uniform()"
            f"{yes('w[s]')} update s ~ chance(go[s])",
            "`a`, `b` and `c` of `Way`",
        ),
        (
            "w, v",
            "weight first, stay, enter ~ beta(1, 1) state s: bool ~ chance(first)"
            f"{yes('(w if s else v) * m')} update s ~ chance(stay if s else enter)",
            "`w`, `v`, `first`, `stay` and `enter` can trade",
        ),
        (
            "k, w",
            "state s: bool per row ~ logistic(k)" + yes("w * m if s else -w * m"),
            "`k` and `w` can trade",
        ),
        (
            "w[Kind]",
            "weight slip ~ beta(1, 9) state s: Kind ~ uniform() "
            "decision yes: bool ~ tremble(logistic(w[s] * m), slip)",
            "`w[p]` and `w[q]` can trade",
        ),
        (
            "mu[Kind]",
            "weight w[Kind] per id ~ normal(mu, 1) state s: Kind ~ uniform()" + yes("w[s] * m"),
            "`mu[p]`",
        ),
    ],
)
def test_interchangeable_states_are_named(weights, rest, words):
    (found,) = warnings(weights, rest)
    assert words in found and "are interchangeable" in found and "`--by` groups are not aligned" in found


@pytest.mark.parametrize(
    ("weights", "rest"),
    [
        ("k, by[Kind except p], w", yes("k + by[kind] + w * (m > 1000)")),
        ("w, cut", way("softmax(w * max(x - cut - 1000, 0))")),
        ("w", yes("w * m * 1e300 - 1e300")),
        ("w, v", way("softmax(w * x * 1e9 + v * z / 1e9)")),
        ("k", "weight sd ~ halfnormal(1) weight u per id ~ normal(0, sd)" + yes("k + u")),
        ("w, v", f"state s: bool ~ false {yes('(w if s else v) * m')} update s when not s ~ chance(0.1)"),
        ("w", "weight gap ~ halfnormal(1) state s: bool ~ uniform()" + yes("(w + gap * s) * m")),
        ("k", "weight w[Kind] ~ normal({ p: -2, q: 2 }, 1) state s: Kind ~ uniform()" + yes("k + w[s] * m")),
        ("w[Kind]", "state s: Kind ~ uniform()" + yes("w[s] * m + (s == kind)")),
        ("w", "long Shop per trip feature price[Shop] decision buy: Shop ~ softmax(w * price)"),
    ],
)
def test_a_sound_spec_gets_no_warning(weights, rest):
    assert warnings(weights, rest) == []


@pytest.mark.parametrize("name", ["swissmetro", "electricity", "bandit", "strategies", "talk"])
def test_bundled_specs_are_silent(name):
    assert dl.load(SPECS / f"{name}.dec").describe()["warnings"] == []


def test_boomtowns_combination_is_found_without_jax():
    script = "import sys; from decisionlang.cli.main import main; main(sys.argv[1:])"
    script += "; assert not {'jax', 'polars'} & set(sys.modules)"
    command = [sys.executable, "-c", script, "compile", SPECS / "boomtown.dec"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "only `w_gold * enough_gold - w_rock * enough_rock` is known" in result.stderr
