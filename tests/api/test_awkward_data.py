"""Codes, masks and extreme numbers, from the table to the likelihood and its gradient."""

import jax
import numpy as np
import pytest
from scipy import special
from scipy.optimize import approx_fprime

import decisionlang as dl

ROWS = 90
SHOP = """
set Item { tea, milk, soda }
feature price[Item]
feature gone[Item]: bool
weight asc[Item except tea] ~ normal(0, 2)
weight w ~ normal(0, 1)
decision item: Item ~ softmax(asc + w * price)
  mask when gone
"""
ITEMS = ["tea", "milk", "soda"]
WEIGHTS = {"asc": {"milk": 0.5, "soda": -0.5}, "w": -2}
PRICES = np.random.default_rng(0).random((3, ROWS))
GONE = np.arange(ROWS) % 3 == 0


@pytest.fixture(scope="module")
def shop():
    return dl.compile(SHOP)


@pytest.fixture(scope="module")
def sales(shop):
    data = {f"price_{item}": prices for item, prices in zip(ITEMS, PRICES, strict=True)}
    data |= {"gone_tea": np.zeros(ROWS, bool), "gone_milk": np.zeros(ROWS, bool), "gone_soda": GONE}
    return data | {"item": shop.simulate(data, WEIGHTS)["item"].to_numpy()}


def shop_log_likelihood(items, w):
    utility = np.array([[0], [0.5], [-0.5]]) + w * PRICES
    utility[2, GONE] = -np.inf
    return special.log_softmax(utility, axis=0)[list(map(ITEMS.index, items)), range(ROWS)].sum()


def value_and_slope(target, position):
    with jax.enable_x64(True):
        return tuple(map(np.asarray, jax.value_and_grad(target.logdensity_fn)(position)))


def coded(options):
    return dl.compile(
        f"set Side {{ {options} }}\nweight w ~ flat()\ndecision side: Side ~ softmax(w * (Side == right))"
    )


@pytest.mark.parametrize(
    ("options", "cells"),
    [
        ("left = 0, right = 1", [0, 1, 1]),
        ("left = 1, right = 2", [1, 2, 2]),
        ("left = 1, right = 2", [1.0, 2.0, 2.0]),
        ("right = 0, left = 1", [1, 0, 0]),
        ("left, right", ["left", "Right", "RIGHT"]),
        ("left = 1, right = 2", ["left", "2", "right"]),
    ],
)
def test_every_coding_gives_one_likelihood(options, cells):
    assert coded(options).log_likelihood({"side": cells}, {"w": np.log(3)}) == pytest.approx(
        np.log(1 / 4 * (3 / 4) ** 2)
    )


@pytest.mark.parametrize("code", [0, 3, -1, 257, 1.5])
def test_an_undeclared_code_is_an_error(code):
    with pytest.raises(dl.DataError, match=rf"(?s)(?=.*`{code}`)(?=.*row 2)"):
        coded("left = 1, right = 2").log_likelihood({"side": [1, code, 2]}, {"w": 0})


@pytest.mark.parametrize(("choices", "note"), [(["tea", "milk"], "never `soda`"), (["tea"], "always `tea`")])
def test_an_option_that_nobody_chose_still_fits(shop, sales, choices, note):
    fit = shop.fit(sales | {"item": np.resize(choices, ROWS)})
    assert fit.converged and any(note in each for each in fit.notes)
    assert fit.weights["asc"]["soda"] < -2


def test_a_masked_option_is_impossible(shop, sales):
    keen = {"asc[soda]": 1000}
    assert (shop.filter(sales, WEIGHTS, set=keen)["item[soda]"].to_numpy() == ~GONE).all()
    assert ((shop.simulate(sales, WEIGHTS, set=keen)["item"] == "soda").to_numpy() == ~GONE).all()
    with pytest.raises(dl.DataError, match=r"(?s)soda.*row 1\b.*mask when gone"):
        shop.log_likelihood(sales | {"item": ["soda"] * ROWS}, WEIGHTS)


@pytest.mark.parametrize("law", ["softmax(asc + w * price)", "tremble(softmax(asc + exp(w * price)), 0.1)"])
def test_a_masked_options_features_change_neither_value_nor_gradient(sales, law):
    model, position = dl.compile(SHOP.replace("softmax(asc + w * price)", law)), np.array([0.1, 0.2, 0.3])
    junk = np.where(GONE, np.resize([np.nan, np.inf, -np.inf, 1e300, -1e300], ROWS), PRICES[2])
    clean, dirty = (
        value_and_slope(model.bind(sales | {"price_soda": each}), position) for each in (PRICES[2], junk)
    )
    assert np.isfinite(clean[1]).all()
    assert dirty[0] == pytest.approx(clean[0], 1e-12) and dirty[1] == pytest.approx(clean[1], 1e-12)


def test_masks_that_close_every_option_are_all_named(sales):
    model = dl.compile(
        SHOP + "  mask when Item == tea and price > 5\n  mask when Item == milk and price > 7\n"
    )
    dear = np.where(np.arange(ROWS) == 3, 9, 0)
    data = sales | {"price_tea": dear, "price_milk": dear}
    for call in (model.log_likelihood, model.simulate):
        with pytest.raises(dl.DataError) as error:
            call(data, WEIGHTS)
        assert all(part in str(error.value) for part in ("when gone", "price > 5", "price > 7", "row 4"))


RATIO = "feature gain, cost\nweight w, k ~ lognormal(0, 1)\ndecision buy: bool ~ logistic({})"
OFFERS = {"gain": np.array([2.0, 0, 1, 3]), "cost": np.array([1.0, 0, 4, 2]), "buy": np.array([1, 0, 0, 1])}


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        ("(w * gain / cost ** k) if cost > 0 else 0", [1.5 * 2, 0, 1.5 / 2, 1.5 * 3 / 2**0.5]),
        ("w * gain ** k", 1.5 * OFFERS["gain"] ** 0.5),
    ],
)
def test_a_guarded_ratio_and_a_power_of_zero_have_the_right_gradient(score, expected):
    target, position = dl.compile(RATIO.format(score)).bind(OFFERS), np.log([1.5, 0.5])
    signed = np.where(OFFERS["buy"], 1, -1) * expected
    assert target.log_likelihood({"w": 1.5, "k": 0.5}) == pytest.approx(special.log_expit(signed).sum())
    assert value_and_slope(target, position)[1] == pytest.approx(
        approx_fprime(position, target.logdensity_fn), abs=1e-6
    )


@pytest.mark.parametrize("score", ["w * gain / cost + k", "w * gain / cost ** k"])
def test_an_unguarded_ratio_names_its_row(score):
    model = dl.compile(RATIO.format(score))
    for call in (model.fit, model.bind, lambda data: model.score(data, {"w": 1, "k": 1})):
        with pytest.raises(dl.DataError, match=r"row 2\b"):
            call(OFFERS)


def test_utilities_of_thousands_work_everywhere(shop, sales):
    weights = WEIGHTS | {"w": 5000}
    expected = pytest.approx(shop_log_likelihood(sales["item"], 5000))
    scores = shop.score(sales, weights)
    assert (
        scores["log_likelihood"] == expected and -scores["decisions"]["item"]["log_loss"] * ROWS == expected
    )
    dearest = [ITEMS[at] for at in np.argmax(PRICES - np.outer([0, 0, 9], GONE), axis=0)]
    assert shop.filter(sales, weights)["item_predicted"].to_list() == dearest
    assert shop.simulate(sales, weights)["item"].to_list() == dearest
    value, slope = value_and_slope(shop.bind(sales), np.array([0.5, -0.5, 5000]))
    assert value + 5000**2 / 2 == pytest.approx(shop_log_likelihood(sales["item"], 5000), abs=10)
    assert np.isfinite(slope).all()


@pytest.mark.parametrize("seed", range(3))
def test_prices_in_the_tens_of_thousands_fit_under_any_seed(shop, sales, seed):
    dear = sales | {f"price_{item}": 20_000 + 50_000 * sales[f"price_{item}"] for item in ITEMS}
    fit, plain = shop.fit(dear, seed=seed), shop.fit(sales, method="mle").to_dict()["weights"]["w"]
    assert fit.converged and not fit.warnings
    assert fit.weights["w"] * 50_000 == pytest.approx(plain["estimate"], abs=0.4 * plain["sd"])
    assert shop.fit(dear, method="mle", seed=seed).weights["w"] * 50_000 == pytest.approx(
        plain["estimate"], 1e-4
    )


def test_a_positive_weight_is_found_however_large_its_feature():
    """At the prior's centre every row is saturated, and the lapse keeps the likelihood level."""
    rng = np.random.default_rng(0)
    price = rng.normal(size=300)
    buy = rng.random(300) < 0.05 + 0.9 / (1 + np.exp(-2 * price))
    model = dl.compile(
        "feature price weight w ~ lognormal(0, 10) decision buy: bool ~ tremble(logistic(w * price), 0.05)"
    )
    grid = np.linspace(0.5, 5, 4501)[:, None]
    heights = np.log(0.05 + 0.9 / (1 + np.exp((1 - 2 * buy) * grid * price))).sum(axis=1)
    fit = model.fit({"price": price * 1e8, "buy": buy}, method="mle")
    assert fit.weights["w"] * 1e8 == pytest.approx(grid[heights.argmax(), 0], abs=2e-3)
