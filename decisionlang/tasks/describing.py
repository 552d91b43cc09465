"""What `compile` says of a spec, and of its data if there is any."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from decisionlang.analysis import lints
from decisionlang.analysis.identifiability import structure
from decisionlang.analysis.outline import outline
from decisionlang.errors import DataError, Diagnostic
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.nodes import MapVariable
from decisionlang.graph.story import Feature, Story
from decisionlang.ops.tables import entry_names

if TYPE_CHECKING:
    from decisionlang.data.dataset import Dataset
    from decisionlang.engine.coordinates import Coordinates
    from decisionlang.engine.likelihood import Likelihood
    from decisionlang.ops.types import Array


def describe(graph: FactorGraph, dataset: Dataset | None, pins: Any = None) -> dict[str, Any]:
    found: dict[str, Any] = outline(graph) | {"columns": _columns(graph.story), "rows": None}
    if dataset is None:
        return found | {"warnings": _texts([*lints.warnings(graph), *structure.findings(graph)])}
    likelihood, coordinates, position = checked(dataset, pins)
    found["rows"] = int(dataset.counted.sum())
    if likelihood.chain and found["joint_states"]:
        trellis = likelihood.chain.trellis
        found["joint_states"] |= {"reachable": trellis.reachable, "cost_per_row": float(trellis.cost_per_row)}
    return found | {"warnings": _before_fitting(likelihood, coordinates, position) if len(position) else []}


def _texts(warnings: list[Diagnostic]) -> list[str]:
    return [str(warning).removeprefix("warning: ") for warning in warnings]


def _before_fitting(likelihood: Likelihood, coordinates: Coordinates, position: Array) -> list[str]:
    from decisionlang.diagnostics import states
    from decisionlang.tasks.findings import Findings
    from decisionlang.tasks.quantities import Reported

    found = Findings(likelihood, Reported(likelihood.graph.story, coordinates), position, uses_priors=True)
    found.check_separation(None)
    found.tell_tangles()
    # Away from the middle of the priors, two options cannot look alike by chance.
    weights = coordinates.weights(coordinates.scattered(position, 1, np.random.default_rng(0)).T)
    swaps = states.interchangeable(found.terms, coordinates, weights, uses_priors=False)
    found.tell_swaps(swap for swap in swaps if swap.keeps_priors())
    return found.warnings


def checked(dataset: Dataset, pins: Any = None) -> tuple[Likelihood, Coordinates, Array]:
    """The likelihood, and a position at which it is finite if one is found.

    Raises for data that no weights can explain.
    """
    from decisionlang.engine.coordinates import Coordinates
    from decisionlang.engine.likelihood import Likelihood
    from decisionlang.tasks.given import given

    likelihood, coordinates = (
        Likelihood(dataset),
        Coordinates(dataset.story, given(dataset.story, pins)),
    )
    centre, errors = coordinates.unconstrain(), []
    for position in [centre, *coordinates.scattered(centre, 4, np.random.default_rng(0))]:
        try:
            likelihood.checked_total(coordinates.constrain(position[:, None]).weights)
        except DataError as error:
            errors.append(error)
        else:
            return likelihood, coordinates, position
    if lints.has_hard_edges(dataset.story):
        return likelihood, coordinates, centre
    raise errors[-1]


def _columns(story: Story) -> list[dict[str, Any]]:
    keys = [*(story.group or ()), *(story.order or ()), *([story.long.key] if story.long else [])]
    found = [{"name": name, "type": "key", "columns": [name]} for name in dict.fromkeys(keys)]
    if story.long:
        found.append({"name": story.long.options.name, "type": "long", "columns": [story.long.column]})
    for feature in (each for each in story.features if each.variable.name not in keys):
        columns = _feature_columns(story, feature)
        found.append({"name": feature.variable.name, "type": _type(feature), "columns": columns})
    for decision in story.decisions:
        type = f"many({decision.domain.many})" if decision.domain.many else str(decision.drawn.type)
        found.append({"name": decision.name, "type": type, "columns": [decision.column or decision.name]})
    listed = {name.casefold() for each in found for name in each["columns"]}
    raw = dict.fromkeys(column.variable.name for keep in story.keeps for column in keep.columns)
    return found + [
        {"name": name, "type": "for keep", "columns": [name]} for name in raw if name.casefold() not in listed
    ]


def _type(feature: Feature) -> str:
    variable = feature.variable
    if isinstance(variable, MapVariable):
        return f"grid({variable.tiles})"
    if feature.many and not np.ndim(feature.excepted):
        return f"many({feature.many})"
    return "label" if feature.labels and not variable.axes else str(variable.type)


def _feature_columns(story: Story, feature: Feature) -> list[str]:
    if story.long:
        from decisionlang.data.listing import on_a_line

        feature = on_a_line(story.long, feature)
    stem, depth = feature.pattern or feature.variable.name, np.ndim(feature.excepted)
    pattern = stem if "{}" in stem or not depth else stem + "_{}"
    entries = zip(entry_names("", feature.variable.axes[:depth]), np.ravel(feature.excepted), strict=True)
    return [
        pattern.replace("{}", entry[1:-1].replace(",", "_")) for entry, excepted in entries if not excepted
    ]
