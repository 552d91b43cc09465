"""Writing a table in the format that its file's name asks for."""

from __future__ import annotations

import gzip
import io
import json
import sys
from pathlib import Path
from typing import IO

import polars as pl

from decisionlang import files
from decisionlang.data.formats import spreadsheet_text
from decisionlang.data.table import as_text

_FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_ROWS_PER_WRITE = 100_000


def table_format(path: files.FilePath) -> str:
    """The format for a path; call it before long work, as it refuses those that cannot be written."""
    name = Path(Path(path).name.lower().removesuffix(".gz"))
    files.check_ending(name, "a table", list(_FORMATS), "end the name in .csv, .tsv, .parquet or .jsonl")
    return _FORMATS.get(name.suffix, "csv")


def write_table(frame: pl.DataFrame, path: files.FilePath | None) -> None:
    """Without a path, writes CSV to standard output."""
    if path is None:
        for start in range(0, max(1, frame.height), _ROWS_PER_WRITE):
            rows = _flat(frame.slice(start, _ROWS_PER_WRITE))
            sys.stdout.write(rows.write_csv(include_header=not start, null_value=_blank(frame)))
        return
    kind = table_format(path)
    with files.replacing(path) as draft, draft.open("wb") as file:
        if Path(path).suffix.lower() == ".gz":
            _write(frame, kind, content := io.BytesIO())
            file.write(gzip.compress(content.getbuffer(), compresslevel=6))
        else:
            _write(frame, kind, file)


def _write(frame: pl.DataFrame, kind: str, file: IO[bytes]) -> None:
    if kind == "parquet":
        frame.write_parquet(file)
    elif kind == "jsonl":
        _write_json_lines(frame, file)
    else:
        _flat(frame).write_csv(file, separator="\t" if kind == "tsv" else ",", null_value=_blank(frame))


def _write_json_lines(frame: pl.DataFrame, file: IO[bytes]) -> None:
    if not any(cells.dtype.is_float() and cells.is_infinite().any() for cells in frame):
        frame.write_ndjson(file)
        return
    # Polars would write an infinity as null, which reads back as a blank.
    for row in frame.fill_nan(None).iter_rows(named=True):
        file.write(json.dumps(row, default=str, ensure_ascii=False).encode() + b"\n")


def _blank(frame: pl.DataFrame) -> str:
    """A row of empty cells would not read back as a row."""
    return "NA" if frame.width == 1 else ""


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    return spreadsheet_text.guarded(pl.DataFrame({cells.name: _flat_column(cells) for cells in frame}))


def _flat_column(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        return cells.fill_nan(None)
    return cells if cells.dtype.is_integer() else as_text(cells)
