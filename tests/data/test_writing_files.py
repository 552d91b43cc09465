import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from decisionlang import files
from decisionlang.data import cells
from decisionlang.data.columns import Wanted
from decisionlang.data.reading import read_table
from decisionlang.data.writing import write_table
from decisionlang.errors import SpecError, UsageError


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.CSV.gz", "out.parquet", "out.jsonl", "out"])
def test_output_reads_back_the_same(tmp_path, name):
    ids = ["=1+1", "'=1", "-3", "@a, b", "007", 'say "x"\nnow', "'tis"]
    values = [-1.5, 1 / 3, np.nan, 1e-300, 1.234, np.inf, -np.inf]
    write_table(pl.DataFrame({"id": ids, "=x": values}), tmp_path / name)
    table = read_table(tmp_path / name, [Wanted("id", ("id",)), Wanted("x", ("=x",))])
    assert table.frame["id"].to_list() == ids
    assert_array_equal(cells.numbers(table, "=x", None), values)


def test_a_blank_in_a_single_column_is_still_a_row(tmp_path):
    write_table(pl.DataFrame({"x": [1, None, 2]}), tmp_path / "out.csv")
    table = read_table(tmp_path / "out.csv", [Wanted("x", ("x",))])
    assert_array_equal(cells.numbers(table, "x", None), [1, np.nan, 2])


def test_formulas_stay_text_and_numbers_stay_numbers(capsys):
    write_table(pl.DataFrame({"id": ["=1+1", "-3"], "x": [-1.5, np.nan], "said": [["a"], ["a", "b"]]}), None)
    assert capsys.readouterr().out == 'id,x,said\n\'=1+1,-1.5,a\n-3,,"a, b"\n'


@pytest.mark.parametrize("name", ["t.xlsx", "t.tex", "t.MD", "t.html", "t.csv.bz2", "t.tex.gz", "t.RData"])
def test_a_format_that_cannot_be_written_is_refused(tmp_path, name):
    with pytest.raises(UsageError, match="cannot write a table as"):
        write_table(pl.DataFrame({"x": [1]}), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "fit.nc"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), files.replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_new_file_has_ordinary_permissions(tmp_path):
    (tmp_path / "plain").touch()
    with files.replacing(tmp_path / "fit.nc") as draft:
        assert draft.suffix == ".nc"
        draft.touch()
    assert (tmp_path / "fit.nc").stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize(
    ("name", "message"),
    [(".", "is a folder"), ("no/out.csv", "no folder"), ("in.csv", "is an input"), ("link", "is an input")],
)
def test_a_bad_destination_is_refused(tmp_path, name, message):
    (tmp_path / "in.csv").touch()
    (tmp_path / "link").symlink_to("in.csv")
    with pytest.raises(UsageError, match=message):
        files.check_destination(tmp_path / name, [tmp_path / "absent", tmp_path / "in.csv"])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(("é,è\n1,2\n", encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        ("→←↑↓±§\n", "utf-8"),
        ("", "utf-8-sig"),
    ],
)
def test_text_is_decoded(tmp_path, text, encoding):
    (tmp_path / "a.dec").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert files.read_text(tmp_path / "a.dec", SpecError) == text


@pytest.mark.parametrize(
    ("name", "message"), [(".", "is a folder"), ("modle.dec", "did you mean `model.dec`")]
)
def test_an_unreadable_path_is_explained(tmp_path, name, message):
    (tmp_path / "model.dec").touch()
    with pytest.raises(SpecError, match=message):
        files.read_text(tmp_path / name, SpecError)
