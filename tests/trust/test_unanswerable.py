"""A what-if on something that the data never showed gets no number, and any other keeps its own."""

import numpy as np
import pytest
from scipy import optimize, special

import decisionlang as dl

RNG = np.random.default_rng(0)
X = RNG.normal(size=300)
DATA = {"x": X, "twice": 2 * X, "toll": 0 * X, "y": RNG.logistic(size=300) < X, "z": RNG.random(300) < 0.3}
MODEL = dl.compile("""feature x, twice, toll weight a, b, c, d, e ~ normal(0, 2)
decision y: bool ~ logistic(a * x + d * twice + b * toll + c)
decision z: bool ~ logistic(e * x)""")


@pytest.fixture(scope="module", params=["mle", "map", "nuts", "json"])
def weights(request, tmp_path_factory):
    method = request.param.replace("json", "mle")
    fit = MODEL.fit(DATA, method=method, **({"chains": 2, "draws": 300} if method == "nuts" else {}))
    fit.save(path := tmp_path_factory.mktemp("fits") / "fit.nc", data=False)
    return fit.to_dict() if request.param == "json" else path


def changes(prediction):
    return {name: options["true"]["change"] for name, options in prediction["shares"].items()}


@pytest.mark.parametrize(
    ("what_if", "words"),
    [("toll = 5", "`b`, which the fit could not identify: `toll` never varied"), ("x += 40", "`a` and `d`")],
)
def test_only_the_decision_that_depends_on_it_goes_without(weights, what_if, words, caplog):
    prediction = MODEL.predict(DATA, weights, what_if=what_if)
    assert changes(prediction)["y"] is None and changes(prediction)["z"] is not None
    assert prediction["y[true]"].null_count() == prediction["y_predicted"].null_count() == 300
    assert prediction["shares"]["y"]["true"]["baseline"] == pytest.approx(DATA["y"].mean(), abs=0.01)
    assert words in caplog.text


def test_what_keeps_to_the_known_combination_is_answered(weights, caplog):
    design = np.array([X, X**0])
    slope, constant = optimize.root(lambda at: design @ (DATA["y"] - special.expit(at @ design)), [0, 0]).x
    expected = special.expit(slope * (X + 1) + constant).mean() - DATA["y"].mean()
    prediction = MODEL.predict(DATA, weights, what_if=["x += 1", "twice += 2"])
    assert changes(prediction)["y"] == pytest.approx(expected, abs=0.01) and "no number" not in caplog.text


def test_a_value_that_is_set_gives_an_answer_and_an_elasticity_needs_one_too(weights):
    assert changes(MODEL.predict(DATA, weights, what_if="toll = 5", set={"b": -1}))["y"] < -0.4
    found = MODEL.predict(DATA, weights, elasticities="x")["elasticities"]
    assert found["y"]["true"]["x"]["estimate"] is None and found["z"]["true"]["x"]["estimate"] is not None


def test_after_mle_other_rows_get_a_number_only_where_they_are_like_its_own():
    other = DATA | {"toll": np.arange(300) % 2 * 5.0}
    prediction = MODEL.predict(other, MODEL.fit(DATA, method="mle"))
    assert prediction["y[true]"].is_null().to_list() == [False, True] * 150


def test_a_separated_weight_answers_only_for_its_limit():
    model = dl.compile("feature x, rare weight a, b ~ flat() decision y: bool ~ logistic(a * x + b * rare)")
    rare = np.arange(300) % 30 == 0
    data = DATA | {"rare": rare * 1.0, "y": DATA["y"] | rare}
    fit = model.fit(data, method="mle")
    assert changes(model.predict(data, fit, what_if="x += 1"))["y"] > 0.1
    assert changes(model.predict(data, fit, what_if="rare = 0.1"))["y"] is None
