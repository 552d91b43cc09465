"""Arrays in a netCDF-4 file, by way of HDF5. A netCDF library takes far longer over a thousand groups."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any

import numpy as np

from decisionlang import limits
from decisionlang.results.layout import Group

if TYPE_CHECKING:
    import h5py

_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable.{:10}"


class Foreign(Exception):
    """Something that no saved fit holds, and that is not safe to read."""


def in_memory(content: io.BytesIO, mode: str) -> h5py.File:
    """There HDF5 needs no file locks, and a full disk is an ordinary error."""
    import h5py

    return h5py.File(content, mode, track_order=True)


def write_group(parent: h5py.Group, name: str, group: Group, attributes: dict[str, str]) -> None:
    import h5py

    node = parent.create_group(name, track_order=True)
    node.attrs.update(attributes)
    scales = {dimension: _write(node, dimension, labels) for dimension, labels in group.coordinates.items()}
    for dimension, scale in scales.items():
        h5py.h5ds.set_scale(scale, dimension.encode())
    for variable, (dimensions, values) in group.variables.items():
        array = _write(node, variable, values.astype(np.int8) if values.dtype == bool else values)
        if values.dtype == bool:
            h5py.Dataset(array).attrs["dtype"] = "bool"
        for axis, dimension in enumerate(dimensions):
            h5py.h5ds.attach_scale(array, scales[dimension], axis)


def _write(node: h5py.Group, name: str, values: np.ndarray) -> h5py.h5d.DatasetID:
    import h5py

    dtype = h5py.string_dtype() if values.dtype == object else values.dtype
    return node.create_dataset(name, values.shape, dtype, values).id


def write_bytes(node: h5py.Group, name: str, content: bytes) -> None:
    import h5py

    scale = node.create_dataset(f"{name}_byte", (len(content),), ">f4").id
    h5py.h5ds.set_scale(scale, _BARE_DIMENSION.format(len(content)).encode())
    array = node.create_dataset(name, data=np.frombuffer(content, np.uint8), fletcher32=True)
    h5py.h5ds.attach_scale(array.id, scale, 0)


class Reader:
    """Reads only what the file itself holds: links and filters can open other files, and load code."""

    def __init__(self) -> None:
        self._bytes_left = limits.TABLE_BYTES

    def member(self, node: h5py.Group, name: str) -> Any:
        import h5py

        if "/" in name or node.id.links.get_info(name.encode()).type != h5py.h5l.TYPE_HARD:
            raise Foreign("a link to something else")
        return node[name]

    def array(self, node: h5py.Group, name: str) -> np.ndarray:
        from h5py import h5d, h5z

        array = self.member(node, name)
        layout = array.id.get_create_plist()
        if layout.get_layout() == h5d.VIRTUAL or layout.get_external_count():
            raise Foreign("an array that is kept in another file")
        built_in = h5z.FILTER_FLETCHER32, h5z.FILTER_DEFLATE, h5z.FILTER_SHUFFLE
        if any(layout.get_filter(at)[0] not in built_in for at in range(layout.get_nfilters())):
            raise Foreign("an array that needs a plug-in")
        if array.dtype.kind not in "biuf":
            raise Foreign("an array that is not of numbers")
        self._bytes_left -= array.nbytes
        if self._bytes_left < 0:
            raise Foreign(f"more than the limit of {limits.TABLE_BYTES // 2**30} GiB")
        values = np.asarray(array[()])
        return values.astype(bool) if "dtype" in array.attrs else values
