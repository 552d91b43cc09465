"""Learners who choose one of two arms, in worlds whose feedback does or does not depend on the choice."""

import numpy as np
from scipy.special import expit

SPEC = """set Arm {{ a, b }} group id order t feature x feature cue: Arm
    memory total = 0
    decision arm: Arm ~ softmax((Arm == b) * (total + x + (cue == b)))
    feature gain{shape}
    update total = tanh({reads})"""
FORMS = {
    "number": SPEC.format(shape="", reads="gain"),
    "bool": SPEC.format(shape=": bool", reads="gain"),
    "option": SPEC.format(shape=": Arm", reads="gain == a"),
    "table": SPEC.format(shape="[Arm]", reads="sum(gain)"),
}


def play(rng, players, trials, pay, pull, form="number"):
    """`pull` gives the log odds of the choice `b`, and `pay` the feedback, from all that holds on a trial."""
    state = {
        "level": rng.normal(size=players),
        "walk": rng.normal(size=players),
        "b": np.zeros(players, bool),
    }
    value, columns = np.zeros(players), {name: [] for name in ("x", "cue", "arm", "gain")}
    for t in range(trials):
        state |= {
            "x": rng.normal(size=players),
            "cue": rng.random(players) < 0.5,
            "t": t,
            "before": state["b"],
        }
        state |= {"walk": state["walk"] + 0.3 * rng.normal(size=players), "noise": rng.normal(size=players)}
        state |= {"value": value, "coin": rng.random(players)}
        state["b"] = rng.random(players) < expit(pull(state) + 0.5 * state["before"] - 0.25)
        gain = np.asarray(pay(state)) + np.zeros(players)
        value = value + 0.3 * ((np.sign(gain) if form in ("bool", "option") else gain) - value)
        for name, column in zip(columns, (state["x"], state["cue"], state["b"], gain), strict=True):
            columns[name].append(column)
    data = {name: np.array(each).T.ravel() for name, each in columns.items()}
    data |= {name: np.where(data[name], "b", "a") for name in ("cue", "arm")}
    data |= {"id": np.repeat(range(players), trials), "t": np.tile(range(trials), players)}
    gain = data["gain"]
    if form == "table":
        return data | {"gain_a": rng.normal(size=len(gain)), "gain_b": gain}
    return data | {"gain": {"number": gain, "bool": gain > 0, "option": np.where(gain > 0, "a", "b")}[form]}


def learner(trial):
    return 2.5 * trial["value"]


SCHEDULE = np.random.default_rng(5).normal(size=5000)
SOUND = {
    "noise": (lambda s: s["noise"], learner),
    "drift": (lambda s: s["walk"] + s["noise"], learner),
    "clean drift": (lambda s: s["walk"], learner),
    "own levels": (lambda s: 2 * s["level"] + s["noise"], learner),
    "reversals": (lambda s: np.sign(s["level"]) * (-1) ** (s["t"] // 15) + 0.7 * s["noise"], learner),
    "shared reversals": (lambda s: 1.0 * (s["coin"] < (0.8 if s["t"] // 20 % 2 else 0.2)) - 0.5, learner),
    "one schedule": (lambda s: SCHEDULE[s["t"]], lambda s: np.sin(s["t"]) + 3 * s["value"] ** 3),
    "feature above": (lambda s: s["x"] + 0.5 * s["noise"], lambda s: 2 * s["x"]),
    "curved": (lambda s: s["x"] ** 2 - 1 + 0.3 * s["noise"], lambda s: 2 * abs(s["x"]) - 1.5),
    "step": (lambda s: (s["x"] > 0.3) - 0.5, lambda s: 6 * s["x"] - 2),
    "crossed": (
        lambda s: s["x"] * (2 * s["cue"] - 1) + 0.3 * s["noise"],
        lambda s: 2 * s["x"] * (2 * s["cue"] - 1),
    ),
    "spread above": (lambda s: np.exp(s["x"]) * s["noise"], lambda s: 2 * s["x"]),
    "rare and heavy": (lambda s: s["noise"] / s["coin"], lambda s: -4),
}
OUTCOMES = {
    "fixed": (lambda s: s["b"] - 0.5, lambda s: 1),
    "mean": (lambda s: s["b"] - 0.5 + s["noise"], learner),
    "spread": (lambda s: (1 + 3 * s["b"]) * s["noise"], lambda s: 0.2 * s["value"]),
    "chance": (lambda s: (s["coin"] < 0.25 + 0.5 * s["b"]) - 0.5, learner),
    "match": (lambda s: (s["b"] == s["cue"]) - 0.5, lambda s: 2 * s["cue"] - 1),
    "own best arm": (lambda s: np.sign(s["level"]) * (2 * s["b"] - 1) + s["noise"], lambda s: s["level"]),
    "rare": (lambda s: 3 * s["b"] + 0.3 * s["noise"], lambda s: -2.5),
    "tit for tat": (lambda s: (s["before"] != (s["coin"] < 0.1)) - 0.5, learner),
}
