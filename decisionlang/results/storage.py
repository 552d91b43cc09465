"""Fits as netCDF files. docs/saved-fits.md defines the format; every version of it must stay readable."""

from __future__ import annotations

import io
import json
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from decisionlang.errors import DataError, UsageError
from decisionlang.files import FilePath, check_ending, read_bytes, replacing
from decisionlang.results import netcdf
from decisionlang.results.fit import Fit, GroupedFit
from decisionlang.results.layout import group_attributes, lay_out
from decisionlang.results.quantity import Quantity
from decisionlang.results.strict_json import strict

FORMAT_VERSION = 1
_VERSION_ATTRIBUTE = "decisionlang_format"
_OWN_GROUP = "decisionlang"
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_INPUT_SUFFIXES = ".dec .csv .tsv .txt .dat .gz .parquet .json .jsonl .ndjson .xlsx .xls"
_PLAIN_FIELDS = ("method", "rows", "converged", "warnings", "notes", "sources", "options", "seed")
# A quantity's optional numbers, each with the axes that stand before the quantity's own.
_TABLES: dict[str, tuple[int, ...]] = {
    "sd": (),
    "robust_sd": (),
    "margin": (),
    "steps": (-1,),
    "equivalents": (-1, 2),
}


def check_fit_destination(path: FilePath) -> None:
    """A fit does not know its data's path, so it takes the place of no file that could be an input."""
    file = Path(path).expanduser()
    if file.suffix.lower() in _INPUT_SUFFIXES.split() and os.path.isfile(file) and not is_saved_fit(file):
        raise UsageError.of(
            f"`{path}` is not a saved fit, and would be overwritten", hint="end the name in .nc"
        )
    check_ending(path, "a fit", [".nc", ".nc4", ".h5", ".hdf5"])


def save_fit(fit: Fit | GroupedFit, path: FilePath, *, data: bool = True) -> None:
    check_fit_destination(path)
    content = io.BytesIO()
    with netcdf.in_memory(content, "w") as root:
        root.attrs[_VERSION_ATTRIBUTE] = FORMAT_VERSION
        if isinstance(fit, GroupedFit):
            _write_grouped(root, fit, data)
        else:
            _write_fit(root, fit, data)
    with replacing(path) as temporary:
        temporary.write_bytes(content.getbuffer())


def _write_grouped(node: Any, fits: GroupedFit, data: bool) -> None:
    places = {label: f"group_{number}" for number, label in enumerate(fits)}
    record = {"by": fits.by, "groups": places, "failures": fits.failures, "pending": fits.pending}
    _write_record(node.create_group(_OWN_GROUP), record)
    for label, place in places.items():
        _write_fit(node.create_group(place), fits[label], data)


def _write_fit(node: Any, fit: Fit, data: bool) -> None:
    groups = lay_out(fit)
    for name, group in groups.items():
        netcdf.write_group(node, name, group, group_attributes(fit))
    record = {name: getattr(fit, name) for name in _PLAIN_FIELDS} | {
        "incomplete": fit.incomplete,
        "stand_in": fit.stand_in,
        # Text, because it may be infinite.
        "log_likelihood": None if fit.log_likelihood is None else repr(float(fit.log_likelihood)),
        "quantities": [_describe(each, groups["posterior"].names[each.name]) for each in fit.quantities],
        "checksum": _checksum(fit),
        "sample_stats": groups["sample_stats"].names if fit.sample_stats else {},
    }
    own = node.create_group(_OWN_GROUP)
    _write_record(own, record)
    if data and fit.data is not None:
        parquet = io.BytesIO()
        fit.data.write_parquet(parquet, compression="zstd")
        netcdf.write_bytes(own, "data", parquet.getvalue())


def _checksum(fit: Fit) -> int:
    """HDF5's own checksums miss damage to the index that says where an array lies."""
    checksum = 0
    for values in (*fit.draws.values(), *fit.sample_stats.values()):
        checksum = zlib.crc32(np.asarray(values, dtype="<f8").tobytes(), checksum)
    return checksum


def _describe(quantity: Quantity, variable: str) -> dict[str, Any]:
    return {
        "name": quantity.name,
        "kind": quantity.kind,
        "variable": variable,
        "axes": [{"name": name, "options": options} for name, options in quantity.axes],
        "per": quantity.per,
        "fixed": np.flatnonzero(quantity.fixed),
        "unidentified": np.flatnonzero(quantity.unidentified),
        "bounds": None if quantity.bounds is None else np.reshape(quantity.bounds, (2, -1)),
        "caveats": None if quantity.caveats is None else np.ravel(quantity.caveats).tolist(),
    } | {key: None if (table := getattr(quantity, key)) is None else np.ravel(table) for key in _TABLES}


def _write_record(node: Any, record: dict[str, Any]) -> None:
    netcdf.write_bytes(node, "record", json.dumps(strict(record), default=str).encode())


def is_saved_fit(path: FilePath) -> bool:
    """Whether the file begins as a saved fit does. A pipe is left unread."""
    try:
        if not (file := Path(path).expanduser()).is_file():
            return False
        with file.open("rb") as stream:
            return stream.read(len(_SIGNATURE)) == _SIGNATURE
    except OSError:
        return False


def load_fit(path: FilePath) -> Fit | GroupedFit:
    """Open a file that `fit -o` or `Fit.save` wrote."""
    content = read_bytes(path, DataError)
    if not content.startswith(_SIGNATURE):
        raise _not_a_fit(path)
    try:
        with netcdf.in_memory(io.BytesIO(content), "r") as root:
            _check_version(root, path)
            return _read(netcdf.Reader(), root)
    except netcdf.Foreign as error:
        raise DataError.of(f"`{path}` is not opened as a saved fit, because it holds {error}") from None
    except (
        OSError,
        RuntimeError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        OverflowError,
    ) as error:
        raise DataError.of(
            f"`{path}` is damaged, and cannot be read as a saved fit", hint="copy it again, or fit again"
        ) from error


def _not_a_fit(path: object) -> Exception:
    return DataError.of(
        f"`{path}` is not a saved fit", hint="`decisionlang fit SPEC DATA -o FIT.nc` saves one"
    )


def _check_version(root: Any, path: object) -> None:
    if _VERSION_ATTRIBUTE not in root.attrs:
        raise _not_a_fit(path)
    version = np.asarray(root.attrs[_VERSION_ATTRIBUTE]).item()
    if version > FORMAT_VERSION:
        raise DataError.of(
            f"`{path}` has a newer format, version {version}; this decisionlang reads up to {FORMAT_VERSION}",
            hint="upgrade decisionlang",
        )


def _read(reader: netcdf.Reader, root: Any) -> Fit | GroupedFit:
    record = _read_record(reader, root)
    if "groups" not in record:
        return _read_fit(reader, root, record)
    nodes = {label: reader.member(root, place) for label, place in record["groups"].items()}
    fits = {label: _read_fit(reader, node, _read_record(reader, node)) for label, node in nodes.items()}
    return GroupedFit(record["by"], fits, record.get("failures"), record.get("pending", ()))


def _read_record(reader: netcdf.Reader, node: Any) -> Any:
    return json.loads(reader.array(reader.member(node, _OWN_GROUP), "record").tobytes())


def _read_fit(reader: netcdf.Reader, node: Any, record: dict[str, Any]) -> Fit:
    from decisionlang.data.formats.content import Content
    from decisionlang.data.formats.parquet import read_parquet

    def array(group: str, name: str) -> np.ndarray:
        return reader.array(reader.member(node, group), name)

    has_data = "data" in reader.member(node, _OWN_GROUP)
    fit = Fit(
        **{name: record[name] for name in _PLAIN_FIELDS},
        incomplete=record.get("incomplete", False),
        stand_in=record.get("stand_in"),
        log_likelihood=None if record["log_likelihood"] is None else float(record["log_likelihood"]),
        quantities=tuple(
            _read_quantity(array("posterior", each["variable"]), each) for each in record["quantities"]
        ),
        sample_stats={name: array("sample_stats", at) for name, at in record["sample_stats"].items()},
        data=read_parquet(Content(array(_OWN_GROUP, "data").tobytes()), "the fit's data").frame
        if has_data
        else None,
    )
    if _checksum(fit) != record["checksum"]:
        raise ValueError("the arrays do not match their checksum")
    return fit


def _read_quantity(stored: np.ndarray, record: dict[str, Any]) -> Quantity:
    axes = tuple((axis["name"], tuple(axis["options"])) for axis in record["axes"])
    shape = tuple(len(options) for _, options in axes)
    values = np.asarray(stored, dtype=np.float64)
    if values.ndim < 2 or values.shape[2:] != shape:
        raise ValueError(f"the draws of {record['name']} do not match its options")

    def flags(key: str) -> np.ndarray:
        return np.isin(np.arange(np.prod(shape, dtype=int)), record[key]).reshape(shape)

    tables: dict[str, Any] = {
        key: np.array(record[key], np.float64).reshape(before + shape)
        for key, before in _TABLES.items()
        if record.get(key) is not None
    }
    caveats = None if record.get("caveats") is None else np.array(record["caveats"], object).reshape(shape)
    tables |= {
        "bounds": _read_bounds(record.get("bounds"), shape),
        "per": record.get("per"),
        "caveats": caveats,
    }
    return Quantity(
        record["name"], record["kind"], axes, values, flags("fixed"), flags("unidentified"), **tables
    )


def _read_bounds(stored: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """JSON has no infinity, so an open end is stored as null."""
    if stored is None:
        return None
    bounds = np.array(stored, dtype=np.float64)
    return np.where(np.isnan(bounds), [[-np.inf], [np.inf]], bounds).reshape(2, *shape)
