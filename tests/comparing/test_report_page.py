"""The report as a browser sees it, its figures, and what a notebook shows."""

import base64
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from exact_posteriors import coin, drawn, posterior, tosses
from playwright.sync_api import sync_playwright
from scipy import stats

import decisionlang as dl
from decisionlang.cli.commands.report import command
from decisionlang.results.fit import GroupedFit
from decisionlang.workflows import predictions

SCRIPT = "<script>window.ran = 1</script>"
IMAGE = '<img src=x onerror="ran=1">'
PLAYERS = ("<script>", "=1+1", "$\\frac$", IMAGE)
SPEC = f"""# </pre>{SCRIPT}
group id
order round
weight slip ~ beta(1, 9)
weight skill per id ~ normal(0, 1)
state lucky: bool ~ uniform()
decision won: bool ~ tremble(logistic(skill + lucky), slip)
"""


@pytest.fixture(scope="module")
def fit():
    rng, data = np.random.default_rng(0), tosses([1, 5, 3, 6], 6)
    data["id"] = np.array(PLAYERS)[data["id"]]
    skills = drawn("skill", rng.normal(size=(40, 4)), ("id", PLAYERS), per="id")
    fit = posterior(SPEC, data, drawn("slip", rng.beta(1, 9, 40)), skills)
    return replace(fit, warnings=[f"`{SCRIPT}` always chose the same"], sources={f"{IMAGE}.dec": SPEC})


@pytest.fixture(scope="module")
def page(fit, tmp_path_factory):
    saved = tmp_path_factory.mktemp("report") / "fit.nc"
    fit.save(saved)
    assert CliRunner().invoke(command, [str(saved)], catch_exceptions=False).exit_code == 0
    return saved.with_suffix(".html")


def pictures(html):
    """The texts in each."""
    drawings = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', html)
    trees = (ElementTree.fromstring(base64.b64decode(each)) for each in drawings)
    return [{element.text for element in tree.findall(".//{*}text")} for tree in trees]


def test_a_browser_loads_nothing_and_runs_nothing(page):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        # The page's own policy is switched off, so that it cannot hide a lapse in escaping.
        tab, requests = browser.new_page(bypass_csp=True, offline=True), []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(page.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
        assert tab.evaluate("[window.ran, document.scripts.length]") == [None, 0]
        assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 9
        sections = tab.evaluate("[...document.querySelectorAll('section')].map(section => section.id)")
        assert sections == [
            "estimates",
            "calibration",
            "checks",
            "players",
            "beliefs",
            "traces",
            "spec",
            "graph",
        ]
        assert tab.title() == f"Fit of {IMAGE}.dec"
        assert SCRIPT in tab.inner_text("#warnings")
        assert SPEC.strip() in tab.inner_text("#spec")
        assert all(f"skill[{player}]" in tab.text_content("#players") for player in PLAYERS)


def test_players_names_stay_text_in_the_figures(page):
    assert any(set(PLAYERS) <= texts for texts in pictures(page.read_text(encoding="utf-8")))


def test_plot_gives_the_reports_figures(fit):
    assert set(fit.plot()) == {
        *("posteriors", "traces", "autocorrelation", "graph"),
        *("calibration", "checks", "players", "player_weights", "beliefs"),
    }
    assert list(replace(fit, data=None).plot(names=["slip"])) == ["posteriors", "traces", "autocorrelation"]


def test_replicates_follow_the_beta_binomial_and_expose_a_streak():
    fit = coin(
        tosses([10] * 10, 20), 100, 100, "group id\nweight p ~ beta(1, 1)\ndecision won: bool ~ chance(p)"
    )
    shares, again, *_ = fit.plot()["checks"].axes
    band = shares.patches[0].get_bbox().intervalx
    assert band == pytest.approx(stats.betabinom(200, 101, 101).interval(0.94) / np.array(200), abs=0.025)
    # Nine of each player's ten wins follow a win, which independent tosses cannot explain.
    inside, outside = again.lines
    assert (list(inside.get_xdata()), list(outside.get_xdata())) == ([], [pytest.approx(0.9)])


def test_many_groups_and_rows_are_sampled_and_the_page_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(predictions, "_MOST_ROWS", 40)
    one = replace(coin(tosses([4], 10), 4, 6), method="mle", quantities=[], log_likelihood=-6.0)
    optimum = replace(drawn("p", [0.4, 0.4]), values=np.full((1, 1), 0.4), sd=np.array(0.1))
    fits = {f"={number}": replace(one, quantities=[optimum]) for number in range(8)}
    grouped = GroupedFit("team", fits, {"<b>": "error: no decision is observed"})
    html = dl.report(grouped, tmp_path / "groups.html").read_text(encoding="utf-8")
    assert "a random 40 of the 80 rows" in html
    assert "team &lt;b&gt;: not fitted: no decision is observed" in html
    assert set(fits) <= pictures(html)[0]


def test_a_report_overwrites_no_fit(page):
    saved = page.with_suffix(".nc")
    for source in (saved, dl.load_fit(saved)):
        with pytest.raises(dl.UsageError, match="would be overwritten"):
            dl.report(source, saved)


def test_notebooks_show_tables_and_the_graph_as_text(fit):
    model = dl.compile(SPEC)
    comparison = dl.compare({SCRIPT: coin({"won": [1, 0] * 9}, 9, 9, draws=100)}, refit=False)
    for shown in (fit, model, comparison):
        assert "&lt;script&gt;" in shown._repr_html_()
        assert "<script" not in shown._repr_html_()
    assert {"lucky₁", "tremble", "won"} <= pictures(model._repr_html_())[0]
