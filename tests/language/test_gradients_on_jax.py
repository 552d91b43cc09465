"""JAX gives NumPy's values, and gradients that match finite differences."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_expit, log_ndtr, log_softmax
from speaking import columns

import decisionlang as dl
from decisionlang.engine.direct import General
from decisionlang.engine.logits import Logit, fastest_form
from decisionlang.tasks import inputs
from decisionlang.tasks.given import Given

ABOVE = "set S { a, b, c } set Wide { 1..12 } feature x, t[S] feature k: S weight u, v, w[S] ~ flat()\n"
t = np.array([[1, 2, 0], [0, 3, 1], [2, 0.5, 4], [0.3, 1, 2]])
DATA = {"x": np.array([0, 2, 3, 1.0]), **columns("t", "abc", t), "k": list("abca")}


def weights_at(position):
    return {"u": position[0], "v": position[1], "w": dict(zip("abc", position[2:], strict=True))}


def check(story, data, *positions):
    """Returns the last value and gradient."""
    target = dl.compile(ABOVE + story).bind(data)
    for position in map(np.array, positions):
        with jax.enable_x64(True):
            value, slope = jax.value_and_grad(target.logdensity_fn)(jax.numpy.asarray(position))
        ahead, behind = (
            np.array([target.log_likelihood(weights_at(position + sign * step)) for step in 1e-6 * np.eye(5)])
            for sign in (1, -1)
        )
        assert_allclose(value, target.log_likelihood(weights_at(position)), rtol=1e-9)
        assert_allclose(slope, (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-6)
    return float(value), np.asarray(slope)


POSITION = [0.7, 1.3, 0.2, -0.4, 0.9]


def test_every_function_and_reduction():
    story = """
    let each = exp(u * t) / 9 - log(v + t) + sqrt(v * t) + abs(w - x) + sigmoid(w) * softplus(u - t)
      + tanh(w * t) - normal_cdf(u * x) * w + clip(w * t, -v, u) + round(t) * v + (v + t) % u + max(w, t / 3)
    let wide = sigmoid(u * Wide - v * x)
    let all = sum(each) + mean(w * t) - min(each) + max(w * t) + logsumexp(w * x) + each[argmax(t)] + w[k]
      + any(t > u) + all(t < 3 * v) + wide[x + 1] + max(wide) - min(wide) + logsumexp(wide) - sum(wide)
    decision one: S ~ softmax(each + all * t / 10)"""
    check(story, DATA | {"one": list("bcaa")}, POSITION)


def test_every_distribution_under_masks():
    story = """
    let p = sigmoid(u)
    decision one: S ~ mix(p, tremble(chance(v * t), p / 2), softmax(w) if x > 1 else k) mask when t > 2.5
    decision flag: bool ~ tremble(mix(p, logistic(v * x), x > 1), sigmoid(w[a])) mask when flag and x == 0
    decision some: many(S) ~ mix(p, chance(t / 5 * p), tremble(logistic(w * t), p)) mask when t == 3"""
    data = {"one": list("caab"), "flag": [0, 1, 0, 1], "some": ["a c", "", "b", "a b c"]}
    check(story, DATA | data, POSITION)


def test_nests_and_cuts_under_masks():
    """The second row's mask empties a nest."""
    story = """
    set Nest { near, far }
    decision one: S ~ nested(u * t / (t != 3) + w, { b: far, else: near }, { near: v, far: 2 })
      mask when t == 3
    decision two: S ~ ordered(300 * u * x, w[a], v) mask when t == 4"""
    check(story, DATA | {"one": list("caab"), "two": list("baab")}, POSITION)


def test_only_the_branch_taken_counts():
    story = """
    let ratio = v * t / (u * t) + w / t + log(v * t) + sqrt(u * t) if t > 0 else 0
    let other = match { x == 0: u, x < 2: v / (x * u), else: log(x - u) }
    decision one: S ~ softmax(ratio + t ** v + (u * t) ** 0.5 + other * t)
    then flag: bool when x > 0 ~ logistic(u / x + log(v * x))"""
    check(story, DATA | {"one": list("caab"), "flag": [None, 1, 0, 1]}, POSITION)


@pytest.mark.parametrize("law", ["softmax(u * t + w)", "mix(0.5, softmax(t ** u * v), chance(exp(w * t)))"])
def test_what_a_masked_option_holds_changes_nothing(law):
    shut = np.eye(3, dtype=bool)[[0, 1, 2, 0]]
    spoiled = np.where(shut, np.array([np.nan, np.inf, 1e300, -np.inf])[:, None], t)
    data = DATA | columns("t", "abc", spoiled) | {"one": list("baab")}
    story = f"decision one: S ~ {law} mask when S == k"
    value, _ = check(story, data, POSITION)
    clean = dl.compile(ABOVE + story).log_likelihood(DATA | {"one": list("baab")}, weights_at(POSITION))
    assert_allclose(value, clean)


def test_utilities_of_a_thousand():
    story = """decision one: S ~ softmax(1000 * u * t)
    then two: S ~ softmax(1000 * tanh(v * t))
    then flag: bool ~ logistic(1000 * exp(u) * x)"""
    value, _ = check(story, DATA | {"one": list("aaaa"), "two": list("aaaa"), "flag": [0] * 4}, POSITION)
    tables = [700 * t, 1000 * np.tanh(1.3 * t)]
    expected = log_softmax(tables, axis=2)[..., 0].sum() + log_expit(-1000 * np.exp(0.7) * DATA["x"]).sum()
    assert_allclose(value, expected)


def test_a_probit_and_a_sigmoid_keep_their_tails():
    story = (
        "decision one: bool ~ chance(normal_cdf(20 * u * x)) then two: bool ~ chance(sigmoid(100 * v * x))"
    )
    value, _ = check(story, DATA | {"one": [0] * 4, "two": [0] * 4}, POSITION)
    assert_allclose(value, np.sum(log_ndtr(-14 * DATA["x"]) + log_expit(-130 * DATA["x"])))


def linear_utility(rng, depth):
    """Text that is linear in functions of the weights."""
    if depth == 0:
        return rng.choice(["u", "w", "t", "x", "v * t", "w[k]", "w * x", "exp(u)", "2", "(S == k)", "w[b]"])
    one, other = (f"({linear_utility(rng, rng.integers(depth))})" for _ in range(2))
    forms = [
        *(f"{one} {sign} {other}" for sign in "+-*+"),
        f"-{one} / (1 + t)",
        f"{one} / exp(w)",
        f"{one} if t > 1 else {other}",
        f"match k {{ a: {one}, else: {other} }}",
        f"{{ a: ({one} * t)[b], else: sum({other} + w) }}",
        f"mean({one} * t) * t + ({other} + t)[k]",
    ]
    return rng.choice(forms)


def test_the_linear_form_of_a_utility_equals_the_general_one():
    rng, linear = np.random.default_rng(1), 0
    for _ in range(120):
        utility = f"w + {linear_utility(rng, 4)}"
        story = rng.choice(
            [
                f"decision one: S ~ softmax({utility})",
                f"decision one: S ~ softmax({utility}) mask when t == 3",
                f"decision flag: bool ~ logistic(sum({utility}))",
            ]
        )
        model = dl.compile(ABOVE + story)
        dataset = inputs.read(model.story, DATA | {"one": list("caab"), "flag": [0, 1, 1, 0]})
        decision, values = (
            dataset.story.decisions[0],
            Given(dataset.graph, weights_at(rng.normal(size=5)), None).for_likelihood(),
        )
        fast = fastest_form(decision, dataset)
        linear += isinstance(fast, Logit)
        expected = General(decision, dataset, np.arange(4)).checked_total(values)
        assert_allclose(fast.checked_total(values), expected, rtol=1e-9, atol=1e-10, err_msg=story)
    assert linear > 100
