"""What `compile` says of a spec, and of its data if there is any."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from decisionlang.analysis import lints
from decisionlang.analysis.outline import outline
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.story import Story
from decisionlang.ops.tables import entry_names

if TYPE_CHECKING:
    from decisionlang.data.dataset import Dataset
    from decisionlang.engine.coordinates import Coordinates
    from decisionlang.engine.likelihood import Likelihood
    from decisionlang.ops.types import Array


def describe(graph: FactorGraph, dataset: Dataset | None, pins: Any = None) -> dict[str, Any]:
    found: dict[str, Any] = outline(graph) | {"columns": _columns(graph.story), "rows": None, "warnings": []}
    if dataset is None:
        return found
    from decisionlang.diagnostics import identifiability
    from decisionlang.tasks.quantities import Reported

    likelihood, coordinates, position = checked(graph, dataset, pins)
    found["rows"] = int(dataset.counted.sum())
    if likelihood.chain and found["joint_states"]:
        trellis = likelihood.chain.trellis
        found["joint_states"] |= {"reachable": trellis.reachable, "cost_per_row": float(trellis.cost_per_row)}
    if coordinates.dimension:
        reported, flat = (
            Reported(graph.story, coordinates),
            identifiability.before_fitting(likelihood, coordinates, position),
        )
        count = reported.weight_count
        found["warnings"] = identifiability.warnings(
            reported.names[:count], flat.movements(reported.at)[:count]
        )
    return found


def checked(graph: FactorGraph, dataset: Dataset, pins: Any = None) -> tuple[Likelihood, Coordinates, Array]:
    """The likelihood, and a position at which it is finite if one is found.

    Raises for data that no weights can explain.
    """
    from decisionlang.engine.coordinates import Coordinates
    from decisionlang.engine.likelihood import Likelihood
    from decisionlang.errors import DataError
    from decisionlang.tasks import inputs

    likelihood, coordinates = (
        Likelihood(graph, dataset),
        Coordinates(graph.story, inputs.given(graph.story, pins)),
    )
    centre, errors = coordinates.unconstrain(), []
    for position in [centre, *coordinates.scattered(centre, 4, np.random.default_rng(0))]:
        try:
            likelihood.checked_total(coordinates.constrain(position[:, None]).weights)
        except DataError as error:
            errors.append(error)
        else:
            return likelihood, coordinates, position
    if lints.has_hard_edges(graph.story):
        return likelihood, coordinates, centre
    raise errors[-1]


def _columns(story: Story) -> list[dict[str, Any]]:
    found = [
        {"name": name, "type": "key", "columns": [name]}
        for name in dict.fromkeys([*(story.group or ()), *(story.order or ())])
    ]
    for feature in story.features:
        variable, depth = feature.variable, np.ndim(feature.excepted)
        stem = feature.pattern or variable.name
        pattern = stem if "{}" in stem or not depth else stem + "_{}"
        entries = zip(entry_names("", variable.axes[:depth]), np.ravel(feature.excepted), strict=True)
        names = [
            pattern.replace("{}", entry[1:-1].replace(",", "_"))
            for entry, excepted in entries
            if not excepted
        ]
        type = f"many({feature.many})" if feature.many and not depth else str(variable.type)
        found.append({"name": variable.name, "type": type, "columns": names})
    for decision in story.decisions:
        type = f"many({decision.domain.many})" if decision.domain.many else str(decision.drawn.type)
        found.append({"name": decision.name, "type": type, "columns": [decision.column or decision.name]})
    listed = {name.casefold() for each in found for name in each["columns"]}
    raw = dict.fromkeys(column.variable.name for keep in story.keeps for column in keep.columns)
    return found + [
        {"name": name, "type": "for keep", "columns": [name]} for name in raw if name.casefold() not in listed
    ]
