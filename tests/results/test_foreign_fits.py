"""A saved fit may come from anyone. Opening it reads no other file and runs no code."""

import dataclasses
import io
import pickle

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from sample_fits import MODE, healthy, optimum, posterior, quantity

import decisionlang as dl
from decisionlang.errors import UsageError
from decisionlang.results.fit import GroupedFit

SHAPE = (2, 1000)


def external_link(group, other):
    group["enough"] = h5py.ExternalLink(other, "/posterior/enough")


def soft_link(group, other):
    group["outside"] = h5py.ExternalLink(other, "/posterior/enough")
    group["enough"] = h5py.SoftLink("outside")


def external_storage(group, other):
    group.create_dataset("enough", SHAPE, float, external=[(other, 0, 16_000)])


def virtual_array(group, other):
    layout = h5py.VirtualLayout(SHAPE, float)
    layout[:] = h5py.VirtualSource(other, "/posterior/enough", SHAPE)
    group.create_virtual_dataset("enough", layout)


def plug_in_filter(group, other):
    group.create_dataset("enough", SHAPE, float, compression=32001, allow_unknown_filter=True)


def vast_array(group, other):
    group.create_dataset("enough", (2**20, 2**20), float, chunks=True)


@pytest.mark.parametrize(
    "change", [external_link, soft_link, external_storage, virtual_array, plug_in_filter, vast_array]
)
def test_what_points_outside_the_file_is_not_followed(tmp_path, change):
    for name in ("fit.nc", "other.nc"):
        healthy().save(tmp_path / name)
    with h5py.File(tmp_path / "fit.nc", "r+") as root:
        del root["posterior/enough"]
        change(root["posterior"], str(tmp_path / "other.nc"))
    with pytest.raises(dl.DataError, match="is not opened as a saved fit, because it holds"):
        dl.load_fit(tmp_path / "fit.nc")


@pytest.mark.filterwarnings("ignore")
def test_a_pickle_in_the_stored_data_is_not_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    notes = {
        "ARROW:extension:name": "arrow.py_extension_type",
        "ARROW:extension:metadata": pickle.dumps(Marker(), 0),
    }
    pyarrow.parquet.write_table(
        pa.table([[1]], pa.schema([pa.field("x", pa.int64(), metadata=notes)])), parquet := io.BytesIO()
    )
    healthy().save(tmp_path / "fit.nc")
    with h5py.File(tmp_path / "fit.nc", "r+") as root:
        root["decisionlang/data"] = np.frombuffer(parquet.getvalue(), np.uint8)
    assert dl.load_fit(tmp_path / "fit.nc").data.shape == (1, 1)
    assert not (tmp_path / "ran").exists()


def test_the_later_fields_of_the_record_survive(tmp_path):
    marked = dataclasses.replace(
        quantity("asc", [[[1, 2]]], MODE), caveats=np.array(["", "flat"]), steps=np.arange(6.0).reshape(3, 2)
    )
    GroupedFit("id", {"a": posterior(marked, incomplete=True)}, {"b": "no rows"}, ["c"]).save(
        tmp_path / "fit.nc"
    )
    found = dl.load_fit(tmp_path / "fit.nc")
    assert (found.failures, found.pending, found["a"].incomplete) == ({"b": "no rows"}, ["c"], True)
    np.testing.assert_equal(dataclasses.asdict(found["a"].quantities[0]), dataclasses.asdict(marked))


def test_a_fit_is_not_saved_over_data(tmp_path):
    (tmp_path / "moves.csv").write_text("move\n")
    with pytest.raises(UsageError, match="would be overwritten"):
        healthy().save(tmp_path / "moves.csv")
    assert (tmp_path / "moves.csv").read_text() == "move\n"


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("weight asc[Mode] ~ normal(0, 1)", "not of this spec, which has no weight `edge`"),
        ("weight asc[Other], edge ~ normal(0, 1)", "not of this spec: its `asc` has other options"),
        ("weight asc[Mode], edge, more ~ normal(0, 1) let x = more", "`more`"),
        ("weight asc[Mode], edge ~ uniform(0, 1)", r"`asc\[train\]` is given as 1.5"),
    ],
)
def test_a_fit_of_another_spec_is_refused_by_name(weights, message):
    score = "sum(asc)" + " + x" * ("more" in weights)
    model = dl.compile(
        f"set Mode {{ train, car }} set Other {{ a, b }} {weights} decision y: bool ~ logistic({score})"
    )
    with pytest.raises(dl.DataError, match=message):
        model.log_likelihood({"y": [1]}, optimum())
