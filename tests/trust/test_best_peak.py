"""Default fits end on the highest peak, whatever the seed, the start and the data's units."""

import numpy as np
import pytest
from scipy import optimize
from scipy.special import expit, log_expit, logsumexp

import decisionlang as dl
from decisionlang.diagnostics import peaks
from decisionlang.inference import search
from decisionlang.inference.density import Objective, Point
from decisionlang.inference.ranges import Ranges

SWEET_SPOT = """
feature level
weight sweet ~ {prior}
weight base ~ normal(0, 2)
weight gain ~ halfnormal(3)
decision stay: bool ~ logistic(base + gain * exp(-({distance} / 5) ** 2))
"""


def bump(x, centre, width=5):
    return np.exp(-(((x - centre) / width) ** 2))


def tosses(rng, score):
    return rng.random(np.shape(score)) < expit(score)


def highest(log_likelihood, start):
    return -optimize.minimize(lambda weights: -log_likelihood(*weights), start).fun


def of_tosses(outcomes, score):
    return log_expit(np.where(outcomes, score, -score)).sum()


@pytest.fixture(scope="module")
def levels():
    """With a lesser sweet spot in the middle of the prior; and the log likelihood of the greater."""
    rng = np.random.default_rng(0)
    level = rng.integers(0, 101, 1000)
    stay = tosses(rng, -1 + 3 * bump(level, 85) + 1.8 * bump(level, 48))
    top = highest(lambda sweet, base, gain: of_tosses(stay, base + gain * bump(level, sweet)), [85, -1, 3])
    return {"level": level, "stay": stay}, top


@pytest.mark.parametrize(
    ("prior", "distance", "options"),
    [
        ("normal(50, 25)", "(level - sweet)", {}),
        ("normal(50, 25)", "(level - sweet)", {"init": {"sweet": 48}, "starts": 2}),
        ("flat()", "(level - sweet)", {"starts": 1}),
        ("uniform(0, 100)", "(level - exp(log(sweet)))", {"starts": 1}),
        ("lognormal(0, 1)", "(85 * (level / sweet - 1))", {"starts": 1}),
    ],
)
def test_the_sweet_spot_far_from_the_middle_of_its_prior(levels, prior, distance, options):
    data, top = levels
    fit = dl.compile(SWEET_SPOT.format(prior=prior, distance=distance)).fit(data, method="mle", **options)
    assert fit.converged and fit.weights["sweet"] == pytest.approx(85, abs=1)
    assert fit.log_likelihood == pytest.approx(top, abs=0.1 if "/" in distance else 1e-4)


def test_no_chain_stays_on_the_lesser_sweet_spot(levels):
    model = dl.compile(SWEET_SPOT.format(prior="normal(50, 25)", distance="(level - sweet)"))
    assert abs(model.fit(levels[0], draws=200, starts=1).draws["sweet"] - 85).max() < 3


def test_each_player_has_a_sweet_spot_of_their_own():
    rng = np.random.default_rng(0)
    truth, who = np.linspace(10, 90, 6), np.arange(6).repeat(250)
    level = rng.uniform(0, 100, len(who))
    data = {"who": who, "level": level, "stay": tosses(rng, -1.5 + 4 * bump(level, truth[who]))}
    spec = SWEET_SPOT.format(prior="normal(50, 25)", distance="(level - sweet)")
    fit = dl.compile("group who" + spec.replace("weight sweet", "weight sweet per who")).fit(
        data, method="map"
    )
    assert fit.draws["sweet"][0, 0] == pytest.approx(truth, abs=3)


def test_three_sweet_spots_at_once():
    rng = np.random.default_rng(0)
    x, truth = rng.uniform(0, 100, (3, 1200)), np.array([85, 12, 72])
    stay = tosses(rng, -1.5 + (3 * bump(x, truth[:, None]) + 1.5 * bump(x, 50)).sum(axis=0))
    model = dl.compile("""
        set Dial { a, b, c }
        feature x[Dial]
        weight sweet[Dial] ~ normal(50, 25)
        weight base, gain ~ normal(0, 3)
        decision stay: bool ~ logistic(base + gain * sum(exp(-((x - sweet) / 5) ** 2)))
    """)
    fit = model.fit({"x_a": x[0], "x_b": x[1], "x_c": x[2], "stay": stay}, method="map", starts=1)
    assert fit.draws["sweet"][0, 0] == pytest.approx(truth, abs=1.5)


def test_a_heavy_tailed_prior_does_not_hold_a_weight_that_the_data_wants_elsewhere():
    rng = np.random.default_rng(0)
    x = rng.normal(0, 0.05, 200)
    y, grid = tosses(rng, 50 * x), np.linspace(0, 100, 1001)
    density = [of_tosses(y, w * x) - 2 * np.log1p((w / 0.05) ** 2 / 3) for w in grid]
    model = dl.compile("feature x\nweight w ~ student_t(3, 0, 0.05)\ndecision y: bool ~ logistic(w * x)")
    assert model.fit({"x": x, "y": y}, method="map").weights["w"] == pytest.approx(
        grid[np.argmax(density)], abs=0.1
    )


UNITS = [(1e6, 0), (1e-6, 0), (1, 1e5)]


@pytest.mark.parametrize(
    "rest",
    [
        "weight scale ~ lognormal(0, 1)\ndecision choice: Brand ~ softmax(scale * (worth - price))",
        "weight scale ~ normal(0, 1)\nset Nest { near, far }\n"
        "decision choice: Brand ~ nested(exp(scale) * (worth - price), { c: far, else: near }, 1)",
    ],
)
def test_willingness_to_pay_in_any_currency(rest):
    rng = np.random.default_rng(0)
    price = rng.uniform(1, 5, (150, 3))
    choice = ([0, 1, -0.5] - price + rng.gumbel(size=price.shape)).argmax(axis=1)

    def plain_logit(b, c, cost):
        utility = [0, b, c] - cost * price
        return (utility[np.arange(150), choice] - logsumexp(utility, axis=1)).sum()

    top = highest(plain_logit, [0, 0, 1])
    model = dl.compile(
        "set Brand { a, b, c }\nfeature price[Brand]\nweight worth[Brand except a] ~ flat()\n" + rest
    )
    for unit, shift in UNITS:
        data = {f"price_{name}": price[:, at] * unit + shift for at, name in enumerate("abc")}
        fit = model.fit(data | {"choice": np.array(list("abc"))[choice]}, method="mle")
        assert fit.converged and fit.log_likelihood == pytest.approx(top, abs=1e-4)


def test_a_threshold_in_any_units_keeps_its_standard_error():
    rng = np.random.default_rng(0)
    x = rng.normal(5, 2, 300)
    y = tosses(rng, -0.8 * (x - 7))
    found = optimize.minimize(lambda w: -of_tosses(y, w[0] * (x - w[1])), [-1, 7])
    slope, cut = found.x
    slopes = np.array([x - cut, np.full(300, -slope)])
    variances = expit(slope * (x - cut)) * expit(-slope * (x - cut))
    sd = np.sqrt(np.linalg.inv(slopes * variances @ slopes.T)[1, 1])
    model = dl.compile("feature x\nweight w, cut ~ normal(0, 1)\ndecision y: bool ~ logistic(w * (x - cut))")
    for unit, shift in UNITS:
        entry = model.fit({"x": x * unit + shift, "y": y}, method="mle").to_dict()["weights"]["cut"]
        assert ((entry["estimate"] - shift) / unit, entry["sd"] / unit) == pytest.approx((cut, sd), rel=1e-3)


def test_a_learner_with_rewards_in_any_units():
    rng = np.random.default_rng(0)
    rewards = rng.normal(size=(20, 15)) + rng.normal(size=(20, 1))

    def scores(rate, sharpness, first, enough):
        values = [np.full(20, first)]
        for reward in rewards.T[:-1]:
            values.append(values[-1] + rate * (reward - values[-1]))
        return sharpness * (np.transpose(values) - enough)

    stay = tosses(rng, scores(0.4, 2, 1, 0.2))
    top = highest(lambda *weights: of_tosses(stay, scores(*weights)), [0.4, 2, 1, 0.2])
    model = dl.compile("""
        group who
        order file
        weight rate ~ uniform(0, 1)
        weight sharpness ~ lognormal(0, 1)
        weight first, enough ~ normal(0, 1)
        memory value = first
        decision stay: bool ~ logistic(sharpness * (value - enough))
        feature reward
        update value = value + rate * (reward - value)
    """)
    for unit, shift in UNITS:
        data = {"who": np.arange(300) // 15, "stay": stay.ravel(), "reward": rewards.ravel() * unit + shift}
        fit = model.fit(data, method="mle")
        assert fit.converged and fit.log_likelihood == pytest.approx(top, abs=1e-4)


def test_a_three_state_glm_hmm_from_any_seed():
    rng = np.random.default_rng(0)
    biases, slopes, moves = np.array([0, -2.5, 2.5]), np.array([4, 0.5, 0.5]), 0.94 * np.eye(3) + 0.02
    x, states = rng.normal(size=(40, 30)), [rng.integers(3, size=30)]
    for _ in range(39):
        states.append(np.where(rng.random(30) < 0.06, rng.integers(3, size=30), states[-1]))
    right = tosses(rng, biases[states] + slopes[states] * x)
    belief = np.full((30, 3), 1 / 3)
    for stimulus, answer in zip(x, right, strict=True):
        belief = (belief * expit((biases + slopes * stimulus[:, None]) * (2 * answer[:, None] - 1))) @ moves
    model = dl.compile("""
        set State { 1..3 }
        group day
        order file
        feature x
        weight bias[State], slope[State] ~ normal(0, 3)
        weight move[State, State] ~ dirichlet(1)
        state z: State ~ uniform()
        decision right: bool ~ logistic(bias[z] + slope[z] * x)
        update z ~ chance(move[z])
    """)
    data = {"day": np.arange(1200) // 40, "x": 1e6 * x.T.ravel(), "right": right.T.ravel()}
    fits = [model.fit(data, method="mle", seed=seed, starts=4) for seed in range(2)]
    assert np.ptp([fit.log_likelihood for fit in fits]) < 1e-3
    assert fits[0].log_likelihood > np.log(belief.sum(axis=1)).sum()
    assert np.sort(fits[0].draws["bias"][0, 0]) == pytest.approx(np.sort(biases), abs=0.7)


CLASSES = """
set Class { 1..3 }
set Item { 1..5 }
feature item: Item
group who
order file
weight liking[Class, Item] ~ beta(2, 2)
weight share[Class] ~ dirichlet(1)
state kind: Class ~ chance(share)
decision yes: bool ~ chance(liking[kind, item])
"""


@pytest.fixture(scope="module")
def answers():
    """Of five classes, so that three can fit them in many ways; and the best of 100 runs of EM."""
    rng = np.random.default_rng(0)
    yes = rng.random((100, 3, 5)) < rng.choice([0.15, 0.85], (5, 5))[np.arange(100) % 5, None]
    counts, liking, share = yes.sum(axis=1), rng.uniform(0.2, 0.8, (100, 3, 5)), np.full((100, 3, 1), 1 / 3)
    for _ in range(150):
        joint = share * np.exp(np.log(liking) @ counts.T + np.log1p(-liking) @ (3 - counts.T))
        weights = joint / joint.sum(axis=1, keepdims=True)
        share = weights.mean(axis=2, keepdims=True)
        liking = weights @ counts / (3 * 100 * share)
    heights = np.log(joint.sum(axis=1)).sum(axis=1)
    assert np.mean(heights > heights.max() - 0.01) < 0.5
    return {"who": np.arange(1500) // 15, "item": np.arange(1500) % 5 + 1, "yes": yes.ravel()}, heights.max()


def test_latent_classes_on_any_number_of_threads(answers, monkeypatch):
    data, top = answers
    model = dl.compile(CLASSES)
    fit = model.fit(data, method="mle")
    assert fit.log_likelihood == pytest.approx(top, abs=1e-3)
    assert "starts reached the best peak" in fit.notes[-1]
    monkeypatch.setattr(search, "cores", lambda: 5)
    again = model.fit(data, method="mle")
    assert (again.weights, again.notes) == (fit.weights, fit.notes)


def test_chains_share_one_labelling_of_the_classes():
    rng = np.random.default_rng(0)
    yes = rng.random((60, 12)) < np.where(np.arange(60) < 20, 0.15, 0.8)[:, None]
    spec = CLASSES.replace("1..3", "1..2").replace("1..5", "1..2")
    data = {"who": np.arange(720) // 12, "item": np.arange(720) % 2 + 1, "yes": yes.ravel()}
    fit = dl.compile(spec).fit(data, draws=300)
    assert np.sort(fit.draws["share"].mean(axis=(0, 1))) == pytest.approx([1 / 3, 2 / 3], abs=0.03)
    assert any("interchangeable" in warning for warning in fit.warnings)


class EggCrate(Objective):
    """With millions of peaks, of which no two are equally high."""

    dimension, bytes = 8, 0

    def __init__(self):
        self.tilt = np.sqrt(np.arange(2, 10))

    def __call__(self, x):
        value = np.sum(np.cos(9 * x) + self.tilt * x / 9 - x**2 / 9)
        return Point(x, value, -9 * np.sin(9 * x) + self.tilt / 9 - 2 * x / 9)


def test_a_best_peak_that_one_start_reached_makes_the_search_go_on_and_then_warn():
    quantiles, zeros = np.outer([-9, 9], np.ones(8)), np.zeros(8)
    ranges = Ranges(quantiles, quantiles, zeros, zeros, zeros > 0, zeros > 0, rugged=[], smooth=[])
    ends = search.Search(ranges, None, None, 0, uses_prior=True, has_one_peak=False).ends(EggCrate())
    assert "only 1 of 128 starts" in peaks.unconfirmed([end.value for end in ends])[0]
    assert not peaks.unconfirmed([-10, -10.001, -12]) and not peaks.unconfirmed([-10])


def test_a_change_of_sign_is_no_relabelling():
    assert peaks.are_relabelled(np.array([2, -1, 0.3]), np.array([-1, 2, 0.7]))
    assert not peaks.are_relabelled(np.array([2.0, -1]), np.array([-2.0, 1]))
