"""Weights that the data cannot tell apart are named; sound ones never are."""

import re

import numpy as np
import pytest

import decisionlang as dl

THRESHOLDS = {"enough_gold", "enough_rock"}
CHOICE = "set Way {{ a, b, c }}\nfeature price[Way], twice[Way], mood\n{}\ndecision way: Way ~ {}"
FORMS = ["softmax({})", "tremble(softmax({}), 0.1)"]


def named(warnings):
    return [set(re.findall(r"`([\w\[\]]+)`", warning)) for warning in warnings]


def check(weights, law, scale=1.0):
    rng = np.random.default_rng(0)
    data = {f"price_{way}": rng.random(50) * scale for way in "abc"}
    data |= {f"twice_{way}": 2 * data[f"price_{way}"] for way in "abc"}
    data |= {"mood": rng.normal(size=50) * scale, "way": rng.choice(list("abc"), 50)}
    return named(dl.compile(CHOICE.format(weights, law)).describe(data)["warnings"])


def test_boomtowns_thresholds_are_named_and_marked(posterior):
    assert posterior.converged and named(posterior.warnings) == [THRESHOLDS]
    assert set(posterior.summary().filter("unidentified")["name"]) == THRESHOLDS


def test_under_mle_they_have_no_standard_error(command):
    weights = command("fit boomtown.dec moves.csv --method mle --json").json["weights"]
    assert {name for name, each in weights.items() if each["sd"] is None} == THRESHOLDS


def test_compile_names_them_until_one_is_pinned(command):
    result = command("compile boomtown.dec moves.csv")
    assert result.status == 0 and named([result.err]) == [THRESHOLDS]
    assert command("compile boomtown.dec moves.csv --set enough_rock=45").err == ""


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("weights", "utility", "expected"),
    [
        ("asc[Way], w", "asc + w * price", {"asc[a]", "asc[b]", "asc[c]"}),
        ("w, v, u", "w * price + v * twice + u * price ** 2", {"w", "v"}),
        ("w, v", "w * price + v * mood", {"v"}),
        ("w, t", "w * (price - t)", {"t"}),
    ],
)
def test_the_warning_names_the_weights(form, weights, utility, expected):
    assert check(f"weight {weights} ~ normal(0, 1)", form.format(utility)) == [expected]


@pytest.mark.parametrize("scale", [1e-6, 1e-3, 1, 1e3, 1e6])
@pytest.mark.parametrize("prior", ["normal(0, 1)", "lognormal(0, 1)"])
def test_a_sound_model_gets_no_warning_at_any_scale(scale, prior):
    weights = f"weight asc[Way except a] ~ normal(0, 1)\nweight w, v ~ {prior}\n"
    law = "softmax(asc - w * price + v * mood * (Way == b))"
    assert check(weights, law, scale) == []
    assert check(weights + "weight slip ~ beta(1, 9)", f"tremble({law}, slip)", scale) == []
