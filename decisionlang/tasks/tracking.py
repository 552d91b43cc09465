"""A tracker that can be saved, and opened again with its model."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from decisionlang.data import grids
from decisionlang.data.weights import Values, read_json
from decisionlang.engine.live import tracker
from decisionlang.engine.live.stepping import Support
from decisionlang.errors import DataError
from decisionlang.files import FilePath, replacing
from decisionlang.graph.factors import FactorGraph
from decisionlang.graph.nodes import MapVariable, Variable
from decisionlang.ops import maps

_FORMAT = "decisionlang tracker 1"


def _text(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def _stored(variable: Variable, raw: bytes) -> str:
    """A map's number means nothing to another process."""
    if not isinstance(variable, MapVariable):
        return _text(raw)
    number = np.frombuffer(raw).item()
    return "" if np.isnan(number) else maps.numbered(number).text


def _restored(variable: Variable, text: str) -> bytes:
    if not isinstance(variable, MapVariable):
        return base64.b64decode(text)
    return (grids.of_text(variable, text) if text else grids.given(variable, None)).tobytes()


def _fingerprint(sources: Mapping[str, str], record: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps([list(sources.values()), record], sort_keys=True).encode()).hexdigest()


class Tracker(tracker.Tracker):
    def __init__(
        self, graph: FactorGraph, weights: Values, sources: Mapping[str, str], reopen: Callable[..., Tracker]
    ) -> None:
        super().__init__(graph, weights)
        self._sources, self._reopen = sources, reopen
        self.variables = list(self.moment.row)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON, which `model.load_tracker` takes."""
        opening, now, row, given = self.moment
        record = {
            "weights": [
                _text(np.ascontiguousarray(self.stepper.weights[each.variable]).tobytes())
                for each in self.story.weights
            ],
            "beliefs": [
                [at.position, at.size, _text(at.columns), _text(belief.tobytes())]
                for at, belief in (opening, now)
            ],
            "row": [[_stored(variable, row[variable]), variable in given] for variable in self.variables],
            "labels": {
                each.labels.name: list(each.labels.options) for each in self.story.features if each.labels
            },
        }
        return {"format": _FORMAT, "state": record, "fingerprint": _fingerprint(self._sources, record)}

    def save(self, path: FilePath) -> None:
        with replacing(path) as draft:
            draft.write_text(json.dumps(self.to_dict()))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, (self.to_dict(),)


def restore(
    graph: FactorGraph, saved: Any, sources: Mapping[str, str], reopen: Callable[..., Tracker]
) -> Tracker:
    saved = saved if isinstance(saved, Mapping) else read_json(saved)
    if saved.get("format") != _FORMAT:
        raise DataError.of("this is not a saved tracker, or it was saved by a newer version")
    record = saved.get("state", {})
    if saved.get("fingerprint") != _fingerprint(sources, record):
        raise DataError.of("this tracker was saved with another spec, or its file has been changed")
    if labels := record.get("labels"):
        graph = FactorGraph(graph.story.sized(labels))
    weights: Values = {
        weight.variable: np.frombuffer(base64.b64decode(text)).reshape(*weight.excepted.shape, -1)
        for weight, text in zip(graph.story.weights, record["weights"], strict=True)
    }
    found = Tracker(graph, weights, sources, reopen)
    draws = found.moment.now[1].shape[1:]
    opening, now = (
        (
            Support(position, count, base64.b64decode(columns)),
            np.frombuffer(base64.b64decode(belief)).reshape(count, *draws),
        )
        for position, count, columns, belief in record["beliefs"]
    )
    cells = dict(zip(found.variables, record["row"], strict=False))
    row = found.moment.row | {variable: _restored(variable, text) for variable, (text, _) in cells.items()}
    found.moment = tracker.Moment(
        opening, now, row, frozenset(each for each, (_, given) in cells.items() if given)
    )
    return found
