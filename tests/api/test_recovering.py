import numpy as np
import polars as pl
import pytest
from scipy import stats

import decisionlang as dl
from decisionlang.engine.compiling import compilations
from decisionlang.results.recovery import Recovery
from decisionlang.tasks import inputs
from decisionlang.tasks.designs import resized
from decisionlang.tasks.refitting import true_weights

SLOPE = "feature x\nweight slope ~ normal(0, 1)\ndecision go: bool ~ logistic(slope * x)"
DESIGN = {"x": np.linspace(-2, 2, 200)}


def story_of(text):
    return inputs.read(
        dl.compile(text).story, {"id": range(2000), "x": np.zeros(2000)}, to_simulate=True
    ).story


def test_errors_and_widths_follow_the_fisher_information():
    found = dl.recover(dl.compile(SLOPE), DESIGN, {"slope": 0.7}, method="mle", refits=40, rows=[200, 800])
    chances = stats.logistic.cdf(0.7 * DESIGN["x"])
    errors = (np.array([1, 4]) * (chances * (1 - chances) @ DESIGN["x"] ** 2)) ** -0.5
    summary = found.summary()
    np.testing.assert_allclose(summary["width"], 2 * stats.norm.ppf(0.97) * errors, rtol=0.05)
    np.testing.assert_allclose(summary["rmse"], errors, rtol=0.35)
    assert summary["verdict"].to_list() == ["ok", "ok"] and (summary["coverage"] > 0.8).all()
    assert not found.warnings and list(found.plot()) == ["recovery", "calibration", "rows"]


def test_an_unidentified_spec_is_exposed_from_one_compilation():
    model = dl.compile(SLOPE.replace("weight slope", "weight a, b").replace("slope * x", "(a + b) * x"))
    before, found = compilations(), dl.recover(model, DESIGN, method="map", refits=8)
    assert compilations() - before == 1
    verdicts = dict(found.summary().select("name", "verdict").iter_rows())
    assert verdicts == {"a": "unidentified", "b": "unidentified", "a + b": "ok"}
    assert "`a` and `b` cannot be recovered" in found.warnings[0]
    true = found.refits.pivot("name", index="refit", values="true")
    np.testing.assert_allclose(true["a + b"], true["a"] + true["b"])


@pytest.mark.parametrize(
    ("spread", "shift", "noise", "sd", "verdict"),
    [
        (3, 0, 1, 1, "ok"),
        (3, 0, 1, 0.5, "undercovered"),
        (3, 0, 1, 2, "miscalibrated"),
        (0.1, 0, 1, 1, "weak"),
        (0, 0.6, 1, 1.5, "biased"),
    ],
)
def test_each_verdict(spread, shift, noise, sd, verdict):
    rng = np.random.default_rng(0)
    records = []
    for refit, true in enumerate(rng.normal(size=200) * spread):
        estimate = true + shift + noise * rng.normal()
        record = {"rows": 9, "refit": refit, "name": "w", "true": true, "estimate": estimate, "caveat": None}
        ends = {"low": estimate - 1.881 * sd, "high": estimate + 1.881 * sd}
        records.append(record | ends | {"rank": stats.norm.cdf(true, estimate, sd), "converged": True})
    found = Recovery("nuts", "prior", records, [], incomplete=False)
    assert found.summary()["verdict"].item() == verdict and bool(found.warnings) == (verdict != "ok")


def test_players_are_drawn_from_their_population_and_the_rest_from_their_priors():
    story = story_of("""
        group id  set Kind { p, q, r }  feature x
        weight mean ~ normal(0, 5)  weight share[Kind] ~ dirichlet(2)  weight own per id ~ normal(mean, 0.5)
        decision kind: Kind ~ softmax(log(share) * own)
    """)
    mean, share, own = (weight.variable for weight in story.weights)
    rng = np.random.default_rng(0)
    assert (
        stats.kstest(true_weights(story, [{"mean": 3}], rng)[own].ravel(), stats.norm(3, 0.5).cdf).pvalue
        > 0.01
    )
    draws = [true_weights(story, [], rng) for _ in range(60)]
    assert stats.kstest([each[mean].item() for each in draws], stats.norm(0, 5).cdf).pvalue > 0.01
    assert stats.kstest([each[share][0].item() for each in draws], stats.beta(2, 4).cdf).pvalue > 0.01


@pytest.mark.parametrize("ids", [[7, 8, 12], ["007", "7", "ann"]])
def test_a_larger_design_has_new_players_and_a_smaller_one_no_holes(ids):
    model = dl.compile(
        "group id\norder round\nweight w ~ normal(0, 1)\nmemory m = 0\n"
        "decision go: bool ~ logistic(w * m)\nupdate m = m + go"
    )
    data = {"id": np.repeat(ids, 4), "round": np.tile([4, 3, 2, 1], 3)}
    design = inputs.read(model.story, data, to_simulate=True)
    for rows, lengths in ((6, [2, 4]), (29, [1, *[4] * 7])):
        rounds = resized(design, rows, 0).frame.group_by("id").agg(pl.col("round").sort())["round"].to_list()
        assert sorted(rounds) == [list(range(1, length + 1)) for length in lengths]


def test_true_weights_come_from_the_data_where_it_has_decisions():
    model = dl.compile("weight bias ~ normal(0, 1)\ndecision go: bool ~ logistic(bias)")
    data, options = {"go": [1] * 30 + [0] * 10}, {"method": "mle", "refits": 3}
    fitted, drawn = (dl.recover(model, data, from_prior=each, **options) for each in (False, True))
    assert (fitted.source, drawn.source) == ("fit", "prior") and drawn.refits["true"].n_unique() == 3
    np.testing.assert_allclose(fitted.refits["true"], np.log(3))


def test_an_interrupt_keeps_the_refits_that_are_done():
    def interrupt(_, done, __):
        if done == 3:
            raise KeyboardInterrupt

    found = dl.recover(dl.compile(SLOPE), DESIGN, method="mle", progress=interrupt)
    assert found.incomplete and found.count == 3 and "3 of 100 refits" in found.warnings[0]


@pytest.mark.parametrize(
    ("spec", "options", "words"),
    [
        (SLOPE.replace("normal(0, 1)", "flat()"), {}, "improper"),
        (SLOPE, {"rows": [0]}, "`rows` must be a whole number"),
        (SLOPE, {"rows": 10**12}, "at most"),
        (SLOPE, {"pin": {"slope": 1}, "refits": 2}, "no free weight"),
        (f"group none\norder file\n{SLOPE}", {"rows": 201}, "one sequence"),
    ],
)
def test_what_cannot_be_done_is_refused(spec, options, words):
    with pytest.raises(dl.UsageError, match=words):
        dl.recover(dl.compile(spec), DESIGN, method="mle", **options)


def test_the_command_prints_and_writes_the_summary(command, folder):
    (folder / "slope.dec").write_text(SLOPE)
    pl.DataFrame(DESIGN).write_csv("design.csv")
    run = command(
        "recover slope.dec design.csv --method mle --refits 3 --rows 50,100 --set slope=1 -o out.csv"
    )
    assert run.status == 0 and "94% coverage" in run.out
    assert pl.read_csv("out.csv").select("rows", "name", "true").rows() == [
        (50, "slope", 1),
        (100, "slope", 1),
    ]
