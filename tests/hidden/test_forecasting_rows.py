"""`predict` against a list of every hidden path: the real history, and then one row with other features."""

import json
import math
import random
from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from path_oracle import NOT_TAKEN, UNSEEN, changes, entered, key, label, last_decision, sequences
from random_stories import WORDS, random_case
from scipy import stats
from scipy.special import expit, softmax

import decisionlang as dl
from decisionlang.cli.main import main
from decisionlang.engine import forecasts
from decisionlang.engine.hidden import shared_survey


def merged(paths):
    found = defaultdict(float)
    for chance, values in paths:
        found[tuple((name, value) for name, value in values.items() if name != "previous")] += chance
    return [(chance, dict(values)) for values, chance in found.items()]


def really(lines, paths, row, opens, evidence):
    for line in lines:
        cell = row[line.name] if line.kind == "decision" else UNSEEN
        seen = None if cell == NOT_TAKEN else cell
        paths = [
            (chance * share, values | {line.name: value})
            for chance, values in paths
            for value, share in (
                line.ways(values, opens) if evidence or cell == UNSEEN else {seen: 1}
            ).items()
            if cell == UNSEEN or value == seen
        ]
    return merged(paths)


def one_row(lines, paths, opens):
    found, total = {}, sum(chance for chance, _ in paths)
    for line in lines[: last_decision(lines) + 1]:
        paths = [
            (chance * share, values | {line.name: value})
            for chance, values in paths
            for value, share in line.ways(values, opens).items()
        ]
        if line.kind == "decision":
            taken = [(chance, values[line.name]) for chance, values in paths if line.happens(values)]
            happens = sum(chance for chance, _ in taken)
            for option in WORDS if line.is_many else line.options:
                share = sum(c for c, value in taken if (option in value if line.is_many else option == value))
                found[f"{line.name}[{label(option)}]"] = share / (happens or math.nan)
            found[f"{line.name}_happens"] = happens / total
    return found


def enumerated(case, change, evidence=True):
    """Memories and `previous` follow the changed features, and the real choices."""
    found, memories = {}, [line for line in case.lines if line.kind in ("memory", "remember")]
    for rows in sequences(case.rows):
        paths, other = [(1.0, dict(case.weights))], {}
        for before, row in zip([None, *rows], rows, strict=False):
            opens, new = changes(row, before), row | change(row)
            starts = [(c, entered(case.lines, values | other, new, opens)) for c, values in paths]
            found[key(row)] = one_row(case.lines, starts, opens)
            faced = [(c, entered(case.lines, values, row, opens)) for c, values in paths]
            paths, values = (
                really(case.lines, faced if evidence else starts, row, opens, evidence),
                starts[0][1],
            )
            values = values | {line.name: paths[0][1][line.name] for line in case.decisions}
            for line in memories:
                values |= dict.fromkeys([line.name], *line.ways(values, opens))
            other = {name: values[name] for name in ["x", "cue", *(line.name for line in memories)]}
    return found


def check(number, shape, blanks, population):
    case = random_case(random.Random(f"{number} {shape}"), shape, blanks)
    prediction = dl.compile(case.text).predict(
        case.table, case.weights, what_if=["x = -x", "cue = not cue"], population=population
    )
    truth = enumerated(case, lambda row: {"x": -row["x"], "cue": not row["cue"]}, not population)
    for row in prediction.probabilities.to_dicts():
        expected = truth[key(row)]
        found = {name: math.nan if row.get(name, 1.0) is None else row.get(name, 1.0) for name in expected}
        assert found == pytest.approx(expected, rel=1e-8, abs=1e-11, nan_ok=True), case
    baseline = np.mean(
        [each["last[true]"] for each in enumerated(case, lambda _: {}, not population).values()]
    )
    assert prediction["shares"]["last"]["true"]["baseline"] == pytest.approx(baseline)


@pytest.mark.parametrize(
    ("number", "shape", "blanks", "population", "is_shared"),
    [(0, "any", 0.3, False, True), (8, "memory", 0.3, False, False), (21, "any", 0, True, True)],
)
def test_random_stories(number, shape, blanks, population, is_shared, monkeypatch):
    for limit in () if is_shared else ("_SHARED_STATES", "_SHARED_PAIRS"):
        monkeypatch.setattr(shared_survey, limit, 0)
    check(number, shape, blanks, population)


RNG = np.random.default_rng(0)
PRICE, BUY = RNG.uniform(0, 1, (5, 6)), RNG.integers(0, 2, (5, 6))
SHOP = pl.DataFrame(
    {"id": np.repeat(range(5), 6), "round": np.tile(range(6), 5), "price": PRICE.ravel(), "buy": BUY.ravel()}
)
CLASSES = """group id order round feature price
    state thrifty: bool ~ chance(0.5)
    decision buy: bool ~ logistic(2 - (3 if thrifty else 0) * price)"""


def test_real_choices_are_weighed_against_real_prices():
    slopes = np.array([0, 3])[:, None, None]
    fits = stats.bernoulli.pmf(BUY, expit(2 - slopes * PRICE))
    beliefs = softmax(np.log(fits).cumsum(axis=-1) - np.log(fits), axis=0)
    chances = expit(2 - slopes * (PRICE + 2))
    found = dl.compile(CLASSES).predict(SHOP, what_if="price += 2", elasticities=True)
    assert found["buy[true]"].to_numpy() == pytest.approx((beliefs * chances).sum(axis=0).ravel())
    rise = (beliefs * chances * (1 - chances) * -slopes * (PRICE + 2)).sum() / (beliefs * chances).sum()
    assert found["elasticities"]["buy"]["true"]["price"]["estimate"] == pytest.approx(rise, 1e-4)


def test_the_command_says_whom_it_predicts_for(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.dec").write_text(CLASSES)
    SHOP.write_csv("d.csv")
    assert main(["predict", "s.dec", "d.csv", "--population", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    expected = (expit(2) + expit(2 - 3 * PRICE).mean()) / 2
    assert printed["population"] and printed["shares"]["buy"]["true"]["estimate"] == pytest.approx(expected)
    assert main(["predict", "s.dec", "d.csv"]) == 0
    assert "for its own player" in capsys.readouterr().out


@pytest.mark.parametrize("variant", ["whole", "blank", "idle state", "many ways"])
def test_a_rows_own_choices_never_enter_its_forecast(variant, monkeypatch):
    model = dl.compile(f"""group id order round feature price
        {"state keen: bool ~ chance(0.5)" * (variant == "idle state")}
        decision enter: bool
          ~ logistic(1 - price + previous(enter, false) {"+ 0 * keen" * (variant == "idle state")})
        then buy: bool ~ logistic(4 * enter - 2 + missing(enter))""")
    monkeypatch.setattr(forecasts, "_MOST_BRANCHES", 0 if variant == "many ways" else 64)
    enter = [*BUY.ravel()[:-1].tolist(), None if variant == "blank" else 1]
    found = model.predict(SHOP.with_columns(enter=pl.Series(enter)), what_if="price += 2")
    enters = expit(-1 - PRICE + np.pad(BUY[:, :-1], [(0, 0), (1, 0)])).ravel()
    assert found["buy[true]"].to_numpy() == pytest.approx(enters * expit(2) + (1 - enters) * expit(-2))


def test_a_what_if_can_close_what_was_chosen_in_a_long_file():
    model = dl.compile("""group id order trip long Shop per trip
        feature price[Shop] feature open[Shop]: bool
        state thrifty: bool ~ chance(0.5)
        decision buy: Shop ~ softmax(-thrifty * price) mask when not open""")
    lines = {"id": [1] * 5, "trip": [1, 1, 2, 2, 2], "Shop": [*"ababc"], "price": [0.0, 1, 1, 2, 3]}
    lines |= {"open": [1] * 5, "buy": [1, 0, 1, 0, 0]}
    thrifty = expit(1) / (expit(1) + 0.5)
    found = model.predict(lines, what_if="open[a] = false")
    assert found["buy[b]"].to_list() == pytest.approx([1, thrifty * expit(1) + (1 - thrifty) / 2])
    with pytest.raises(dl.DataError, match="every option of `buy` is masked"):
        model.predict(lines, what_if="open = open and (trip == 1 or price > 5)")
    with pytest.raises(dl.DataError, match=r"`price` is blank.*row 5"):
        model.predict(lines | {"price": [0.0, 1, 1, 2, None]}, hide="buy")


def test_the_population_has_no_players_values_but_keeps_an_options_constant():
    model = dl.compile("""group id feature sale: bool
        weight p per id ~ beta(2, 6) weight lift per sale ~ uniform(0, 1)
        decision y: bool ~ chance(p * lift)""")
    weights = {"p": {"ann": 0.9}, "lift": {"true": 1, "false": 0.5}}
    data = {"id": ["ann", "ann"], "sale": [1, 0]}
    assert model.predict(data, weights)["y[true]"].to_list() == pytest.approx([0.9, 0.45])
    found = model.predict(data, weights, population=True)
    assert found["y[true]"].to_list() == pytest.approx([0.25, 0.125], rel=0.1)


def test_the_populations_classes_follow_a_what_if(caplog):
    model = dl.compile("""group id order file feature income
        state keen: bool ~ logistic(income) decision y: bool ~ chance(0.9 if keen else 0.3)""")
    data, first = {"id": [1, 1], "income": [0.0, 0.0], "y": [1, 0]}, 0.3 + 0.6 * expit(2)
    found = model.predict(data, what_if="income = 2", population=True)
    assert found["y[true]"].to_list() == pytest.approx([first, first])
    with caplog.at_level("INFO", "decisionlang"):
        assert model.predict(data, what_if="income = 2")["y[true]"].to_list() == pytest.approx([first, 0.75])
    assert "`income` also moves `keen`" in caplog.text
