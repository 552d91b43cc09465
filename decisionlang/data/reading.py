"""The one way in for data, whatever its format."""

from __future__ import annotations

import io
import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from decisionlang import files
from decisionlang.data import parquet
from decisionlang.data.columns import Wanted
from decisionlang.data.delimited import read_delimited
from decisionlang.data.header import Selection
from decisionlang.data.objects import read_object
from decisionlang.data.table import Table
from decisionlang.data.workbooks import read_workbook
from decisionlang.errors import DataError

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_LINES = re.compile(rb'\s*\{\s*["}]')
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_JSON_ARRAY = re.compile(rb"\s*\[\s*\{")


def read_table(
    source: Any, wanted: Sequence[Wanted], *, blank: Sequence[str] = (), all_columns: bool = False
) -> Table:
    """Reads a path or a table in memory. `wanted` picks a file's header and the columns to keep."""
    codes = tuple(map(str, [blank] if isinstance(blank, str) else blank))
    if isinstance(source, Table):
        return replace(source, blank=source.blank + codes) if set(codes) - set(source.blank) else source
    selection = Selection(wanted, all_columns)
    if isinstance(source, str | os.PathLike):
        table = replace(_read_file(source, selection), folder=Path(source).expanduser().absolute().parent)
    else:
        table = read_object(source, selection)
    if not len(table):
        raise DataError.of(f"{table.name} has no rows")
    return replace(table, blank=codes)


def _read_file(path: files.FilePath, selection: Selection) -> Table:
    """A file's content tells its format more reliably than its name does."""
    name = Path(path).name
    content = files.read_bytes(path, DataError)
    if content.startswith(parquet.MARK) and b"\0" in content:
        return parquet.read_parquet(content, name, selection)
    if content.startswith(_WORKBOOK_MARKS):
        return read_workbook(content, name, selection)
    content = files.as_utf8(content, path, DataError)
    if _JSON_ARRAY.match(content) and not name.lower().endswith(_JSON_LINES_SUFFIXES):
        return read_object(_parse_json(content, name, 1), selection, name)
    if _JSON_LINES.match(content) or name.lower().endswith(_JSON_LINES_SUFFIXES):
        return _read_json_lines(content, name, selection)
    return read_delimited(content, name, selection)


def _read_json_lines(content: bytes, name: str, selection: Selection) -> Table:
    lines = np.flatnonzero([not line.isspace() for line in io.BytesIO(content)]) + 1
    try:
        records: Any = pl.read_ndjson(content, infer_schema_length=None)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        records = ()
    if len(records) != len(lines):
        # Python takes `NaN` and mixed types, and can say which line is at fault.
        numbered = enumerate(io.BytesIO(content), 1)
        records = [_parse_record(line, name, number) for number, line in numbered if not line.isspace()]
    return replace(read_object(records, selection, name), lines=lines, unit="line")


def _parse_record(text: bytes, name: str, line: int) -> dict[str, Any]:
    record = _parse_json(text.rstrip(), name, line)
    if not isinstance(record, dict):
        raise DataError.of(f"{name} line {line} is not a JSON object", hint="write one `{...}` for each row")
    return record


def _parse_json(text: bytes, name: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as fault:
        line = first_line + getattr(fault, "lineno", 1) - 1
        reason = getattr(fault, "msg", "it is too large").lower()
        raise DataError.of(
            f"{name} line {line} is not valid JSON: {reason}", hint="write one `{...}` on each line"
        ) from None
