"""Tables that are already in memory: Polars, pandas, Arrow, and dicts of columns."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sized
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from decisionlang.data.formats.header import Selection
from decisionlang.data.table import IN_MEMORY, Table
from decisionlang.errors import DataError, counted

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def read_object(source: Any, selection: Selection, name: str = IN_MEMORY) -> Table:
    columns = _columns(source)
    header = tuple(_text(str(label)) or "" for label, _ in columns)
    kept = {
        column: _series(column, columns[position][1])
        for position, column in selection.kept(header, name).items()
    }
    by_length = {len(cells): column for column, cells in kept.items()}
    if len(by_length) > 1:
        lengths = ", ".join(
            f"`{column}` has {counted(length, 'row')}" for length, column in by_length.items()
        )
        raise DataError.of(f"the columns of {name} differ in length: {lengths}")
    return Table(pl.DataFrame(kept), name, header=header, has_nulls=True)


def _library(value: object) -> set[str]:
    """Asks the value's classes, so that neither pandas nor pyarrow need be imported."""
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}


def _columns(source: Any) -> list[tuple[object, Any]]:
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        return [(cells.name, cells) for cells in source]
    if isinstance(source, Mapping):
        return list(source.items())
    if "pandas" in _library(source) and hasattr(source, "columns"):
        levels = [level for level in source.index.names if level is not None and level not in source.columns]
        return [*((level, source.index.get_level_values(level)) for level in levels), *source.items()]
    if hasattr(source, "column_names") and hasattr(source, "columns"):
        return list(zip(source.column_names, source.columns, strict=True))
    if isinstance(source, np.ndarray) and source.dtype.names:
        return [(field, source[field]) for field in source.dtype.names]
    if isinstance(source, list | tuple) and all(isinstance(record, Mapping) for record in source):
        fields = dict.fromkeys(field for record in source for field in record)
        return [(field, [record.get(field) for record in source]) for field in fields]
    raise DataError.of(
        f"cannot read a table from a value of type `{type(source).__name__}`",
        hint="pass a path, a pandas, Polars or Arrow table, or a dict of columns",
    )


def _series(column: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return _from_objects(values.to_list()) if values.dtype == pl.Object else values
    if "pyarrow" in _library(values):
        return pl.Series(values)
    if "pandas" in _library(values) and not isinstance(values.dtype, np.dtype):
        return _from_pandas_extension(column, values)
    if np.ma.isMaskedArray(values):
        values = values.filled(np.nan) if values.dtype.kind == "f" else values.tolist()
    if hasattr(values, "__array__"):
        return _from_array(column, np.asarray(values))
    if isinstance(values, str | bytes | Mapping | set) or not isinstance(values, Sized):
        raise DataError.of(f"column `{column}` must be a list or an array with a value for each row")
    return _from_objects(list(values))  # type: ignore[call-overload]


def _from_pandas_extension(column: str, values: Any) -> pl.Series:
    array = getattr(values, "array", values)
    if getattr(values.dtype, "tz", None):
        return _from_array(column, array.tz_convert(None).to_numpy())
    if getattr(values.dtype, "storage", None) == "pyarrow":
        return pl.Series(array.__arrow_array__())
    if hasattr(array, "categories"):
        codes = pl.Series(array.codes).replace(-1, None)
        return _series(column, array.categories).gather(codes)
    if values.dtype.kind == "f" and hasattr(values.dtype, "numpy_dtype"):
        return pl.Series(array.to_numpy(values.dtype.numpy_dtype, na_value=np.nan), nan_to_null=True)
    return _from_objects(array.to_numpy(dtype=object, na_value=None).tolist())


def _from_array(column: str, values: np.ndarray) -> pl.Series:
    if values.ndim != 1:
        raise DataError.of(
            f"column `{column}` must have one value for each row, but its shape is {values.shape}",
            hint=f"give each option a column of its own, as in `{column}_<option>`",
        )
    kind = values.dtype.kind
    if kind in "mM":
        fine = np.datetime_data(values.dtype)[0] == "ns"
        return pl.Series(values if fine else values.astype(f"{kind}8[us]"))
    if kind in "biuf" and values.dtype.itemsize <= 8:
        return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))
    return _from_objects(values.tolist())


def _from_objects(values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) == 1 and kinds <= {str, bool, float}:
        with suppress(UnicodeEncodeError):
            return pl.Series(values)
    if kinds == {int} and all(value is None or abs(value) < 2**63 for value in values):
        return pl.Series(values, dtype=pl.Int64)
    # Text is the one type that loses nothing of a mixture.
    texts = pl.Series(list(map(_text, values)), dtype=pl.String)
    return texts.str.split(", ") if any(issubclass(kind, _COLLECTIONS) for kind in kinds) else texts


def _text(value: Any) -> str | None:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, _COLLECTIONS) and getattr(value, "shape", None) != ():
        return ", ".join(filter(None, map(_text, value)))
    raw = value if isinstance(value, bytes) else str(value).encode(errors="backslashreplace")
    return raw.decode(errors="backslashreplace")
