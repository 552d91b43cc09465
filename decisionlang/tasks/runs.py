"""One call of `fit`: for the whole data or for each group, with the record that makes a fit whole."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from decisionlang.data.dataset import Dataset
from decisionlang.errors import DecisionError
from decisionlang.graph.factors import FactorGraph
from decisionlang.results.fit import Fit, GroupedFit
from decisionlang.tasks import inputs


@dataclass(frozen=True)
class Request:
    method: str
    chains: int
    draws: int
    starts: int | None
    seed: int
    set: Any
    init: Any
    by: str | None


def fit_all(
    graph: FactorGraph,
    sources: Mapping[str, str],
    data: Any,
    reading: Mapping[str, Any],
    request: Request,
    progress: Callable[[str, int, int], None] | None,
) -> Fit | GroupedFit:
    by, init = request.by, inputs.opened(request.init)
    whole = inputs.read(graph.story, data, also=[by], **reading)
    story, graph = whole.story, whole.graph
    pins = inputs.given(story, request.set)
    from decisionlang.tasks import fitting

    def fit(dataset: Dataset, start: Any, label: str) -> Fit:
        settings = fitting.Settings(
            request.method,
            request.chains,
            request.draws,
            request.starts,
            request.seed,
            pins,
            None if start is None else inputs.given(story, start),
            functools.partial(progress, f"{label}{request.method}") if progress else None,
        )
        try:
            result = fitting.fit(graph, dataset, settings)
        except DecisionError as error:
            raise type(error)(
                *(replace(each, message=label + each.message) for each in error.diagnostics)
            ) from None
        for note in result.notes:
            inputs.log.info("note: %s%s", label, note)
        for warning in result.warnings:
            inputs.log.warning("warning: %s%s", label, warning)
        result.notes[:0] = [each.message for each in whole.messages if each.severity == "note"]
        result.warnings[:0] = [each.message for each in whole.messages if each.severity == "warning"]
        result.sources, result.seed, result.options = (
            dict(sources),
            request.seed,
            _options(request, reading, start),
        )
        result.data = dataset.table.frame[np.argsort(dataset.order)]
        return result

    if by is None:
        return fit(whole, init, "")
    parts = inputs.groups(whole, by)
    return GroupedFit(
        by, {label: fit(part, inputs.for_group(init, label), f"{by} {label}: ") for label, part in parts}
    )


def _options(request: Request, reading: Mapping[str, Any], start: Any) -> dict[str, Any]:
    given = {"init": start, "set": inputs.opened(request.set)}
    weights = {name: each.weights if isinstance(each, Fit) else each for name, each in given.items()}
    options = vars(request) | dict(reading) | weights
    unused = ("seed", "method") if request.method == "nuts" else ("seed", "method", "chains", "draws")
    kept = {
        name: value
        for name, value in options.items()
        if name not in unused and value is not None and value != ()
    }
    return json.loads(
        json.dumps(kept, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
    )
