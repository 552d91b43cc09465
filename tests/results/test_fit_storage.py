import dataclasses
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from arviz_stats import summary
from sample_fits import healthy, noise, posterior, quantity, stored_fit
from scipy import stats

import decisionlang as dl
from decisionlang.errors import DataError
from decisionlang.results.storage import is_saved_fit, load_fit

FORMAT_1 = Path(__file__).with_name("format_1.nc")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def assert_same(found, expected):
    for name in ("method", "rows", "converged", "warnings", "notes", "log_likelihood", "options", "seed"):
        assert getattr(found, name) == getattr(expected, name)
    assert list(found.sources.items()) == list(expected.sources.items())
    assert found.data is None if expected.data is None else found.data.equals(expected.data)
    assert list(found.sample_stats) == list(expected.sample_stats)
    for name, values in expected.sample_stats.items():
        np.testing.assert_array_equal(found.sample_stats[name], values, strict=True)
    for one, other in zip(found.quantities, expected.quantities, strict=True):
        np.testing.assert_equal(dataclasses.asdict(one), dataclasses.asdict(other))


def test_the_first_format_still_opens_and_so_does_the_current_one(path):
    expected = stored_fit()
    expected.save(path)
    for found in (load_fit(FORMAT_1), load_fit(path)):
        assert (found.by, list(found)) == ("treatment", ["a/b", ""])
        for label in expected:
            assert_same(found[label], expected[label])


def test_data_can_be_left_out(path):
    stored_fit()["a/b"].save(path, data=False)
    assert load_fit(path).data is None


def test_any_name_and_label_survives_and_arviz_still_opens_the_file(path):
    odd = ("a/b", ("", "x/y", "nul\0", "名前", "a,b"))
    names = ["chain", "chain_", "draw", "a_b", "größe"]
    fit = posterior(*(quantity(name, noise(2, 3, 5, seed=seed), odd) for seed, name in enumerate(names)))
    fit.save(path)
    assert_same(load_fit(path), fit)
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        xr.testing.assert_equal(tree["posterior"], fit.to_arviz()["posterior"])
        np.testing.assert_array_equal(tree["posterior"]["chain_"], fit.draws["chain_"])


def test_arviz_summarises_a_saved_fit(path):
    draws = noise(2, 100)
    posterior(quantity("w", draws), sample_stats={"diverging": draws > 2}).save(path)
    with xr.open_datatree(path) as tree:
        assert float(summary(tree, round_to=6).loc["w", "mean"]) == pytest.approx(draws.mean(), abs=1e-5)
        assert tree["sample_stats"]["diverging"].dtype == bool


def test_a_fit_without_weights_is_saved_too(path):
    posterior(log_likelihood=-np.inf).save(path)
    assert_same(load_fit(path), posterior(log_likelihood=-np.inf))


def test_other_files_are_refused(path):
    with pytest.raises(DataError, match="there is no file"):
        load_fit(path)
    path.write_text('{"w": 1}')
    assert not is_saved_fit(path) and is_saved_fit(FORMAT_1)
    with pytest.raises(DataError, match="not a saved fit"):
        load_fit(path)
    healthy().to_arviz().to_netcdf(path, engine="h5netcdf")
    with pytest.raises(DataError, match="not a saved fit"):
        load_fit(path)


def test_a_newer_format_says_so(path):
    healthy().save(path)
    with h5py.File(path, "r+") as root:
        root.attrs["decisionlang_format"] = 999
    with pytest.raises(DataError, match="newer format, version 999"):
        load_fit(path)


def test_a_cut_or_changed_file_is_damaged(path):
    fit = healthy()
    fit.save(path)
    whole, one_draw = path.read_bytes(), fit.draws["enough"][0, 0].tobytes()
    for content in (
        whole[: len(whole) // 2],
        whole.replace(one_draw, bytes(8)),
        whole.replace(b"5000", b"6000"),
    ):
        path.write_bytes(content)
        with pytest.raises(DataError, match="is damaged"):
            load_fit(path)


def test_an_optimum_saved_by_0_3_0_keeps_its_intervals_and_knows_what_it_cannot_answer():
    fit = load_fit(FORMAT_1.with_name("optimum_0_3_0.nc"))
    slope, toll, _ = fit.records()
    assert slope["high"] - slope["estimate"] == pytest.approx(stats.norm.ppf(0.97) * slope["sd"])
    assert (toll["caveat"], fit.options["row_weights"], fit.data.height) == ("unidentified", "w", 60)
    model = dl.compile(fit.sources["spec"])
    changes = (
        model.predict(fit.data, fit, what_if=each).shares["change"][1] for each in ("toll = 5", "x += 1")
    )
    assert next(changes) is None and next(changes) > 0
