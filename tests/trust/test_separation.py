"""Separated weights are named, and sound ones are not, on designs whose truth is known."""

import os

import numpy as np
import pytest
from designs import KINDS
from scipy import optimize, special

import decisionlang as dl

SEEDS = range(int(os.environ.get("DECISIONLANG_DESIGNS", 3)))
GAMES = 'set Side { home, away } feature team[Side]: label from "{}"\n'
PAIRS = (
    f"{GAMES} weight skill per team ~ normal(0, 3) decision won: bool ~ logistic(skill[home] - skill[away])"
)


def caveats(fit, ignored=("prior",)):
    return {each["name"]: each["caveat"] for each in fit.records() if each["caveat"] not in (None, *ignored)}


def designs(make, law):
    return (each for seed in SEEDS if (each := make(np.random.default_rng(seed), law)).is_full_rank)


@pytest.mark.parametrize(("make", "law"), KINDS)
def test_mle_marks_what_a_linear_program_finds_and_keeps_the_rest(make, law):
    for design in designs(make, law):
        fit = dl.compile(design.spec).fit(design.data, method="mle", starts=1)
        assert caveats(fit) == dict.fromkeys(design.separated, "separated")
        assert fit.converged == (not design.separated)
        found = fit.to_dict()["weights"]
        assert all(found[name]["sd"] is found[name]["low"] is None for name in design.separated)
        for name, (estimate, sd) in design.sound().items():
            assert [found[name]["estimate"], found[name]["sd"]] == pytest.approx([estimate, sd], abs=sd / 100)


@pytest.mark.parametrize(("make", "law"), KINDS[:-1])
def test_compile_names_the_same_weights(make, law):
    for design in designs(make, law):
        text = " ".join(dl.compile(design.spec).describe(design.data)["warnings"])
        assert {name for name in design.names if f"`{name}`" in text} == design.separated
        assert "cannot tell" not in text


def test_zones_that_nobody_chose_leave_the_price_weight_sound():
    rng = np.random.default_rng(0)
    x, k = rng.normal(size=(400, 100)), rng.normal(size=100) * 0.6
    went = (k - x + rng.gumbel(size=x.shape)).argmax(axis=1)
    model = dl.compile("""set Zone { 0..99 } feature x[Zone] weight w, k[Zone except 0] ~ normal(0, 2)
    decision went: Zone ~ softmax(w * x + k)""")
    fit = model.fit({f"x_{at}": x[:, at] for at in range(100)} | {"went": went}, method="mle", starts=1)
    used, counts = np.unique(went, return_counts=True)

    def loss(point):
        utility = point[0] * x[:, used] + np.r_[0, point[1:]]
        chances, chosen = special.softmax(utility, axis=1), x[np.arange(400), went].sum()
        value = special.logsumexp(utility, axis=1).sum() - point[0] * chosen - counts[1:] @ point[1:]
        return value, np.r_[(chances * x[:, used]).sum() - chosen, (chances.sum(axis=0) - counts)[1:]]

    expected, found = optimize.minimize(loss, np.zeros(len(used)), jac=True).x[0], fit.records()[0]
    assert found["estimate"] == pytest.approx(expected, abs=1e-4) and 0.04 < found["sd"] < 0.06
    assert caveats(fit) == {f"k[{at}]": "separated" for at in set(range(100)) - {*used}} and not fit.converged


def test_a_report_in_which_runaways_cancel_keeps_its_error():
    model = dl.compile("""set Rating { 1..3 } weight cut ~ normal(0, 3) weight gap ~ halfnormal(2)
    decision rating: Rating ~ ordered(0, cut, gap) report second = cut + gap""")
    fit = model.fit({"rating": [2] * 10 + [3] * 30}, method="mle", starts=1)
    second = fit.to_dict()["reports"]["second"]
    assert caveats(fit) == {"cut": "separated", "gap": "separated"} and not fit.converged
    assert [second["estimate"], second["sd"]] == pytest.approx(
        [np.log(1 / 3), np.sqrt(1 / 10 + 1 / 30)], 1e-3
    )


def test_separation_is_not_hidden_by_a_tangle_nor_blamed_on_it():
    x, rare = np.random.default_rng(0).normal(size=90), np.arange(90) % 9 == 0
    model = dl.compile("""feature x, rare weight w, v, r, c ~ normal(0, 3)
    decision yes: bool ~ probit(c + w * x + v * 2 * x + r * (1 - rare))""")
    data = {"x": x, "rare": rare * 1.0, "yes": (np.arange(90) % 2 == 0) | rare}
    for method in ("mle", "map"):
        fit = model.fit(data, method=method, starts=1)
        assert caveats(fit) == {"w": "unidentified", "v": "unidentified", "r": "separated", "c": "separated"}
        assert fit.converged == (method == "map")


def test_a_feature_that_is_constant_within_players_is_lost_among_their_constants():
    player, x = np.arange(200) % 10, np.random.default_rng(0).normal(size=200)
    model = dl.compile("""group id feature x, age weight w, b ~ flat() weight u per id ~ normal(0, 1)
    decision yes: bool ~ logistic(u + w * x + b * age)""")
    data = {"id": player, "x": x, "age": 20 + player**2, "yes": np.arange(200) % 3 == 0}
    fit = model.fit(data, method="mle")
    assert caveats(fit) == dict.fromkeys(["b", *(f"u[{at}]" for at in range(10))], "unidentified")
    assert fit.converged and fit.records()[0]["sd"] > 0


@pytest.mark.parametrize("law", ["tremble(logistic(c + w * t), 0.05)", "logistic(w * (t - c))"])
def test_a_timestamp_is_no_constant(law):
    rng, model = (
        np.random.default_rng(0),
        dl.compile(f"feature t weight c, w ~ flat() decision y: bool ~ {law}"),
    )
    t = rng.normal(0, 1000, 300)
    y = rng.logistic(size=300) < t / 1000
    plain, late = (model.fit({"t": t + start, "y": y}, method="mle") for start in (0, 1.7e9))
    assert late.converged and not late.warnings
    assert late.summary().select("estimate", "sd").row(1) == pytest.approx(
        plain.summary().select("estimate", "sd").row(1), 0.01
    )


def league(teams):
    home, away = np.nonzero(~np.eye(teams, dtype=bool))
    home, away = home.repeat(4), away.repeat(4)
    return {"home": home, "away": away, "won": np.arange(len(home)) % 4 < 1 + 2 * (home > away)}


@pytest.mark.parametrize("teams", [3, 7])
def test_of_skills_only_the_common_level_is_unknown(teams):
    data = league(teams)
    fit = dl.compile(PAIRS).fit(data, method="map")
    design = np.eye(teams)[data["home"]] - np.eye(teams)[data["away"]]
    p = special.expit(design @ fit.summary()["estimate"].to_numpy())
    covariance = np.linalg.inv(design.T * (p * (1 - p)) @ design + np.eye(teams) / 9)
    assert fit.summary()["sd"].to_numpy() == pytest.approx(np.sqrt(np.diag(covariance)), 1e-3)
    assert not fit.warnings and not caveats(fit) and "common level" in fit.notes[0]


def test_without_a_prior_skills_need_a_reference_and_a_loss():
    model, data = dl.compile(PAIRS), league(5)
    (warning,) = model.fit(data, method="mle").warnings
    assert "common level" in warning and "--set 'skill[0]=0'" in warning and "remove" not in warning
    data["won"] = (data["home"] == 3) | (data["won"] & (data["away"] != 3))
    fit = model.fit(data, method="mle", set={"skill[0]": 0})
    assert caveats(fit) == {"skill[3]": "separated"} and not fit.converged


@pytest.mark.parametrize(("mean", "named"), [("0", []), ("mu", ["`mu`"])])
def test_a_population_of_skills_is_sound_but_for_its_mean(mean, named):
    spec = f"""{GAMES} weight mu, edge ~ normal(0, 1) weight sd ~ halfnormal(1)
    weight skill per team ~ normal({mean}, sd)
    decision won: bool ~ logistic(edge + skill[home] - skill[away])"""
    found = dl.compile(spec).describe(league(6), set={} if named else {"mu": 0})["warnings"]
    assert [each.split(":")[0].removeprefix("the data says nothing about ") for each in found] == named


@pytest.mark.parametrize("players", [2, 6, 10])
@pytest.mark.parametrize(("extra", "is_sound"), [("0", True), ("k * x[1]", False)])
def test_a_small_study_is_judged_as_a_large_one(players, extra, is_sound):
    rng, rows = np.random.default_rng(0), 20 * players
    data = {f"x_{at}": rng.normal(size=rows) for at in range(1, 6)}
    model = dl.compile(f"""set P {{ 1..5 }} group id feature x[P]
    weight k, mu[P] ~ normal(0, 1) weight sd[P] ~ halfnormal(1) weight w[P] per id ~ normal(mu, sd)
    decision a: bool ~ logistic(sum(w * x) + {extra})""")
    data |= {"id": np.arange(rows) % players, "a": rng.random(rows) < 0.5}
    found = model.describe(data, set={"k": 0} if is_sound else {})["warnings"]
    assert ["tell `k`, `mu[1]` and `w[1]` apart" in each for each in found] == [True] * (not is_sound)
