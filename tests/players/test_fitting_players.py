"""A hierarchical fit against quadrature, and what is done with its players afterwards."""

import json
import pickle

import jax
import numpy as np
import polars as pl
import pytest
from scipy import special, stats

import decisionlang as dl

SPEC = """
group id
feature x
weight typical ~ normal(0, 1)
weight spread ~ halfnormal(1)
weight slope ~ normal(0, 1)
weight taste per id ~ normal(typical, spread)
report keenness = sigmoid(taste)
decision buy: bool ~ logistic(taste + slope * x)
"""
MODEL = dl.compile(SPEC)
NODES, MASSES = np.polynomial.hermite_e.hermegauss(41)
MASSES = MASSES / MASSES.sum()


@pytest.fixture(scope="module")
def data():
    """Most players have three rows, which makes a funnel, and one has forty."""
    rng = np.random.default_rng(3)
    players = np.repeat(np.arange(13), [3] * 12 + [40])
    x = rng.normal(size=len(players))
    buy = rng.random(len(x)) < special.expit(rng.normal(0.5, 1, 13)[players] - x)
    return pl.DataFrame({"id": [f"p{each}" for each in players], "x": x, "buy": buy})


@pytest.fixture(scope="module")
def fit(data):
    return MODEL.fit(data, chains=2, draws=2000, seed=1)


def by_quadrature(data):
    """The posterior on a grid of the shared weights, with each player integrated out."""
    grid = np.meshgrid(np.linspace(-2, 3, 26), np.arange(0.05, 4, 0.1), np.linspace(-3, 1, 21), sparse=True)
    typical, spread, slope = (each[..., None] for each in grid)
    mass = stats.norm.pdf(typical) * stats.halfnorm.pdf(spread) * stats.norm.pdf(slope)
    tastes, means = typical + spread * NODES, {}
    for (name,), rows in data.group_by("id"):
        likelihood = MASSES
        for x, buy in rows.select("x", "buy").rows():
            likelihood = likelihood * special.expit((2 * buy - 1) * (tastes + slope * x))
        total = likelihood.sum(-1, keepdims=True)
        mass, means[f"taste[{name}]"] = mass * total, (likelihood * tastes).sum(-1, keepdims=True) / total
    means |= {"typical": typical, "spread": spread, "slope": slope, "narrow": spread < 0.3}
    return {name: float((mass * each).sum() / mass.sum()) for name, each in means.items()}


def test_the_posterior_is_that_of_quadrature(data, fit):
    expected, found = by_quadrature(data), fit.to_dict()["weights"]
    assert fit.converged
    assert (fit.draws["spread"] < 0.3).mean() == pytest.approx(expected.pop("narrow"), abs=0.03)
    for name, mean in expected.items():
        assert found[name]["mean"] == pytest.approx(
            mean, abs=4 * found[name]["sd"] / found[name]["ess"] ** 0.5
        )
    assert fit.draws["keenness"] == pytest.approx(special.expit(fit.draws["taste"]))


def test_a_saved_fit_matches_players_by_name(data, fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    some = data.filter(pl.col("id").is_in(["p7", "p12"])).reverse()
    found = MODEL.filter(some, tmp_path / "fit.nc")["buy[true]"].to_numpy()
    tastes = fit.draws["taste"].reshape(-1, 13)[:, [int(name[1:]) for name in some["id"]]]
    expected = special.expit(tastes + fit.draws["slope"].reshape(-1, 1) * some["x"].to_numpy()).mean(axis=0)
    assert found == pytest.approx(expected, abs=0.03)
    scores = MODEL.score(data, fit)
    assert scores["conditional"]
    assert scores["log_likelihood"] == pytest.approx(-len(data) * scores["decisions"]["buy"]["log_loss"])
    medians = np.median(fit.draws["taste"], axis=(0, 1))[[int(name[1:]) for name in data["id"]]]
    chances = special.expit(medians + np.median(fit.draws["slope"]) * data["x"].to_numpy())
    assert MODEL.log_likelihood(data, json.loads(json.dumps(fit.weights))) == pytest.approx(
        np.log(np.where(data["buy"], chances, 1 - chances)).sum()
    )


WEIGHTS = {"typical": 1, "spread": 2, "slope": 0.5, "taste": {"7": -1, "007": 2, "absent": 0}}
ROWS = {"id": ["007", "new", "7", "other"], "x": [0, 0, 2, 0], "buy": [1, 1, 0, 0]}


def test_a_newcomer_comes_from_the_population():
    found = MODEL.filter(ROWS, WEIGHTS)["buy[true]"].to_list()
    assert found[::2] == pytest.approx(special.expit([2, 0]))
    assert found[1] == found[3] == pytest.approx(MASSES @ special.expit(1 + 2 * NODES), abs=0.035)
    assert MODEL.log_likelihood(ROWS, WEIGHTS) == pytest.approx(np.log(special.expit([2, 1, 0, -1])).sum())
    lines = [json.dumps(dict(zip(ROWS, row, strict=True))) for row in zip(*ROWS.values(), strict=True)]
    assert [each["buy[true]"] for each in MODEL.filter_lines(lines, WEIGHTS)] == pytest.approx(found)


def test_a_tracker_follows_the_player_that_it_is_told_of():
    expected = MODEL.filter(ROWS, WEIGHTS)["buy[true]"]
    tracker = MODEL.tracker(WEIGHTS)
    for key, at in [({}, 1), ({"id": "007"}, 0), ({}, 0), (None, 1), ({"id": "new"}, 1)]:
        if key is None:
            tracker.next_group()
        tracker.observe(x=0, **key or {})
        assert tracker.predict("buy")["true"] == pytest.approx(expected[at])
        tracker.next_row()
        tracker = pickle.loads(pickle.dumps(tracker))
    agent = MODEL.agent(WEIGHTS | {"taste": {"keen": 50}, "typical": -50})
    agent.observe(id="keen", x=0), agent.next_row(), agent.observe(x=0)
    assert agent.decide("buy") is True
    agent.next_group(), agent.observe(x=0)
    assert agent.decide("buy") is False


def test_simulated_newcomers_each_keep_one_draw():
    rows = {"id": np.repeat(np.arange(300), 100), "x": np.zeros(30_000)}
    made = MODEL.simulate(rows, {"typical": 0.5, "spread": 1, "slope": 0})
    scores = special.logit(
        made["buy"].cast(pl.Boolean).to_numpy().reshape(300, 100).mean(axis=1).clip(0.005, 0.995)
    )
    assert (scores.mean(), scores.std()) == pytest.approx((0.5, 1.05), abs=0.15)


def test_what_is_missing_or_mistyped_is_named():
    with pytest.raises(dl.DataError, match="no value is given for `typical` and `spread`"):
        MODEL.log_likelihood(ROWS, {"slope": 0, "taste": {"7": 1}})
    with pytest.raises(dl.DataError, match="`8`, given for `taste`, is no `id`"):
        MODEL.log_likelihood(ROWS, WEIGHTS, set={"taste[8]": 1})
    assert MODEL.log_likelihood(ROWS, {"slope": 0, "taste": 0}) == pytest.approx(4 * np.log(0.5))
    with pytest.raises(dl.SpecError, match="cannot fit the prior of `taste`"):
        MODEL.fit(ROWS, method="mle")


def test_a_fixed_prior_gives_each_player_their_own_share():
    model = dl.compile("feature who: label\nweight p per who ~ beta(2, 3)\ndecision go: bool ~ chance(p)")
    rows = {"who": list("aaaabbb"), "go": [1, 1, 1, 0, 0, 1, 0]}
    assert model.fit(rows, method="map").weights["p"] == pytest.approx({"a": 4 / 7, "b": 2 / 6}, abs=1e-4)


STORY = """
set Move { left, right, stay }
group id
order turn
feature blocked[Move]: bool
feature reward
weight rate PER ~ beta(2, 2)
weight keen[Move] PER ~ normal(0, 1)
state lazy: bool ~ chance(rate)
memory value[Move] = 0
decision move: Move ~ softmax(value + (0 if lazy else keen))
  mask when blocked
update value = value + rate * (reward - value) * (Move == move)
update lazy ~ tremble(lazy, rate / 2)
"""


def test_players_with_masks_states_and_memories_add_up_to_their_separate_runs():
    rng, moves = np.random.default_rng(0), ["left", "right", "stay"]
    design = {"id": np.repeat(list("abc"), [1, 4, 9]), "turn": np.arange(14), "reward": rng.normal(size=14)}
    design |= {f"blocked_{move}": (rng.random(14) < 0.3) & (move != "stay") for move in moves}
    rates, keens = rng.random(3), rng.normal(size=(3, 3))
    weights = {
        "rate": dict(zip("abc", rates, strict=True)),
        "keen": {move: dict(zip("abc", row, strict=True)) for move, row in zip(moves, keens, strict=True)},
    }
    together, alone = dl.compile(STORY.replace("PER", "per id")), dl.compile(STORY.replace("PER", ""))
    rows = together.simulate(design, weights)
    separate = (
        alone.log_likelihood(rows.filter(id=name), {"rate": rates[at], "keen": keens[:, at]})
        for at, name in enumerate("abc")
    )
    assert together.log_likelihood(rows, weights) == pytest.approx(sum(separate))


def test_the_fast_path_for_logits_equals_the_plain_one():
    spec = """
    set Move { left, right, stay }
    feature who, foe: label
    feature gain[Move]
    weight keen[Move except stay] per who ~ normal(0, 1)
    weight fear per foe ~ lognormal(0, 1)
    decision move: Move ~ softmax(UTILITY)
      mask when gain < -1 and Move != stay
    """
    rng, utility = np.random.default_rng(0), "keen - gain / fear"
    design = {"who": rng.integers(0, 30, 200) ** 2 // 90, "foe": rng.integers(0, 2, 200)}
    design |= {f"gain_{move}": rng.normal(size=200) for move in ("left", "right", "stay")}
    fast, plain = (dl.compile(spec.replace("UTILITY", each)) for each in (utility, f"max({utility}, -inf)"))
    rows = fast.simulate(design)
    targets = fast.bind(rows), plain.bind(rows)
    assert [type(each._likelihood.directs[0]).__name__ for each in targets] == ["PanelLogit", "General"]
    with jax.enable_x64(True):
        for size in (1, 4):
            position = size * rng.normal(size=len(targets[0].initial_position)) - 8 * (size > 1)
            one, other = (np.hstack(jax.value_and_grad(each.logdensity_fn)(position)) for each in targets)
            assert one == pytest.approx(other)
