"""Cheaper forms of an expression give what it gives, and so do their slopes."""

import jax
import numpy as np
import pytest
from scipy.special import log_expit, log_softmax

import decisionlang as dl
from decisionlang.analysis.rewriting import cheaper
from decisionlang.engine import learning
from decisionlang.graph.evaluator import Evaluator, over_rows


def value_and_slopes(target, position):
    with jax.enable_x64(True):
        return np.hstack(jax.value_and_grad(target.logdensity_fn)(position))


@pytest.mark.parametrize("exponent", [-1, 0, 0.5, 2, 3])
def test_a_power_of_the_data_is_the_same_at_every_edge(exponent):
    story = dl.compile("feature x\nweight w ~ flat()\nlet y = x ** w\ndecision go: bool ~ logistic(y)").story
    x = np.array([-2, -1, 0, 0.3, 1, 7, np.inf, np.nan])
    known = {story.features[0].variable: x, story.weights[0].variable: np.full(1, float(exponent))}
    with np.errstate(all="ignore"):
        expected = np.where(np.isnan(x), np.nan, x**exponent)
    found = Evaluator(cheaper([story.values["y"].node]))(known)[0]
    assert found[:-2] == pytest.approx(expected[:-2], nan_ok=True)
    assert np.isnan(found[-1])


@pytest.mark.parametrize(
    "law",
    [
        "softmax(w * x)",
        "tremble(softmax(x ** w), 0.1)",
        "mix(0.2, uniform(), chance({ a: w, b: x[b], c: 1 }))",
    ],
)
def test_picking_first_changes_nothing(law):
    spec = f"set K {{ a, b, c }}\nfeature x[K]\nweight w ~ flat()\ndecision k: K ~ {law}\nmask when x > 0.9"
    story, rng = dl.compile(spec).story, np.random.default_rng(0)
    decision = story.decisions[0]
    known = {
        story.features[0].variable: np.where(rng.random((3, 200)) < 0.05, np.nan, rng.random((3, 200))),
        story.weights[0].variable: np.full(1, 1.5),
        decision.variables[0]: rng.choice([0, 1, 2, -1, np.nan], 200),
    }
    plain, cheap = Evaluator([decision.log_probability, *cheaper([decision.log_probability])])(known)
    assert over_rows(cheap, 200) == pytest.approx(plain, nan_ok=True)


def test_hundreds_of_weights_and_of_options_stay_a_logit():
    spec = """
    set Signal, Rank { 1..200 }
    feature signal[Signal]
    weight effect[Signal], slide ~ flat()
    decision go: bool ~ logistic(-sum(effect * signal))
    decision pick: Rank ~ softmax(slide * log(Rank))
    """
    rng = np.random.default_rng(0)
    signals, go, pick = rng.normal(size=(200, 40)), rng.random(40) < 0.5, rng.integers(200, size=40)
    target = dl.compile(spec).bind(
        {"go": go, "pick": pick + 1} | {f"signal_{at}": x for at, x in enumerate(signals, 1)}
    )
    assert len(target._likelihood.logits) == 2
    position, ranks = rng.normal(0, 0.1, 201), np.log(np.arange(1, 201))
    scores, chances = (1 - 2 * go) * (position[:200] @ signals), log_softmax(position[200] * ranks)
    by_effect = signals @ ((1 - 2 * go) * np.exp(log_expit(-scores)))
    expected = [
        log_expit(scores).sum() + chances[pick].sum(),
        *by_effect,
        (ranks[pick] - np.exp(chances) @ ranks).sum(),
    ]
    assert value_and_slopes(target, position) == pytest.approx(expected)


def test_memories_that_decay_need_no_loop(monkeypatch):
    model = dl.compile("""
    set Arm { left, right }
    group player, game
    order turn
    feature reward
    weight keep, rate ~ beta(2, 2)
    weight start ~ normal(0, 1)
    memory seen per player = 1
    memory worth[Arm] = start
    decision arm: Arm ~ softmax(worth)
    update worth = (keep * seen * worth + (reward if Arm == arm else 0)) / (rate * seen + 1)
    update seen when reward > -1 = rate * seen + 1
    """)
    rng, lengths = np.random.default_rng(0), [1, 150, 4, 33, 1]
    rows = {"player": np.repeat([1, 1, 1, 2, 3], lengths), "game": np.repeat(range(5), lengths)}
    rows |= {
        "turn": np.arange(189),
        "reward": rng.normal(size=189),
        "arm": rng.choice(["left", "right"], 189),
    }
    rows["reward"][154] = np.nan  # A player's last reward leads nowhere.
    position, fast = np.array([-0.5, 0.4, 1.0]), model.bind(rows)
    assert isinstance(fast._likelihood.learning, learning._Decaying)
    monkeypatch.setattr(learning, "as_decays", lambda _: None)
    assert value_and_slopes(fast, position) == pytest.approx(value_and_slopes(model.bind(rows), position))
