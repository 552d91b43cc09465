"""A fit's arrays under the names that ArviZ and netCDF need: unique within a group, and free of slashes."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

    from decisionlang.results.fit import Fit
    from decisionlang.results.quantity import Quantity

_SAMPLE_DIMENSIONS = ("chain", "draw")


@dataclass
class Group:
    coordinates: dict[str, np.ndarray]
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = field(default_factory=dict)
    # The variable that holds each of the fit's names.
    names: dict[str, str] = field(default_factory=dict)

    def unused(self, wanted: str) -> str:
        name = re.sub(r"\W", "_", wanted) or "_"
        while name in self.coordinates or name in self.names.values():
            name += "_"
        return name

    def add_dimension(self, wanted: str, labels: np.ndarray) -> str:
        name = self.unused(wanted)
        self.coordinates[name] = labels
        return name


def lay_out(fit: Fit) -> dict[str, Group]:
    groups = {"posterior": _posterior(fit), "sample_stats": _sample_stats(fit)}
    return {name: group for name, group in groups.items() if group.variables}


def to_datatree(fit: Fit) -> xr.DataTree:
    import xarray as xr

    attributes = group_attributes(fit)
    groups = lay_out(fit).items()
    return xr.DataTree.from_dict(
        {name: xr.Dataset(group.variables, group.coordinates, attributes) for name, group in groups}
    )


def group_attributes(fit: Fit) -> dict[str, str]:
    return {"inference_library": "decisionlang", "method": fit.method}


def _group_for(fit: Fit, names: list[str]) -> Group:
    group = Group({name: np.arange(size) for name, size in zip(_SAMPLE_DIMENSIONS, fit.shape, strict=True)})
    # Names that can stay as they are go first, so that no renamed one takes their place.
    for name in sorted(names, key=lambda name: group.unused(name) != name):
        group.names[name] = group.unused(name)
    return group


def _posterior(fit: Fit) -> Group:
    group = _group_for(fit, list(fit.draws))
    known: dict[tuple[object, int], str] = {}
    for quantity in fit.quantities:
        dimensions = (*_SAMPLE_DIMENSIONS, *_option_dimensions(quantity, group, known))
        group.variables[group.names[quantity.name]] = (dimensions, quantity.values)
    return group


def _option_dimensions(quantity: Quantity, group: Group, known: dict[tuple[object, int], str]) -> list[str]:
    dimensions = []
    for position, axis in enumerate(quantity.axes):
        name, options = axis
        use = quantity.axes[: position + 1].count(axis)
        if (axis, use) not in known:
            labels = np.array([_storable(option) for option in options], dtype=object)
            known[axis, use] = group.add_dimension(name if use == 1 else f"{name}_{use}", labels)
        dimensions.append(known[axis, use])
    return dimensions


def _storable(label: str) -> str:
    return label.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def _sample_stats(fit: Fit) -> Group:
    group = _group_for(fit, list(fit.sample_stats))
    for name, given in fit.sample_stats.items():
        values = np.asarray(given)
        dimensions = tuple(
            _SAMPLE_DIMENSIONS[axis]
            if values.shape[: axis + 1] == fit.shape[: axis + 1]
            else group.add_dimension(f"{name}_dim_{axis}", np.arange(size))
            for axis, size in enumerate(values.shape)
        )
        group.variables[group.names[name]] = (dimensions, values)
    return group
