"""What to fit and how, in a form that can travel to another process and fit many datasets there."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from decisionlang.analysis.statements import build_story
from decisionlang.data.dataset import Dataset
from decisionlang.data.fingerprint import fingerprint
from decisionlang.errors import Source, UsageError, counted, did_you_mean
from decisionlang.graph.story import Story
from decisionlang.inference.blas import one_blas_thread
from decisionlang.results.fit import Fit
from decisionlang.syntax.includes import gather
from decisionlang.tasks import inputs
from decisionlang.tasks.arguments import whole_number
from decisionlang.tasks.given import given, opened

if TYPE_CHECKING:
    from decisionlang.engine.room import Room

Progress = Callable[[str, int, int], None]

_METHODS = ("nuts", "map", "mle")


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

    @classmethod
    def of(
        cls, method: str, chains: Any, draws: Any, starts: Any, seed: Any, set: Any, init: Any, by: str | None
    ) -> Request:
        """From a caller's arguments, checked, with the defaults filled in and the files opened."""
        if method not in _METHODS:
            hint = did_you_mean(str(method), _METHODS) or "it is `nuts`, `map` or `mle`"
            raise UsageError.of(f"there is no method `{method}`", hint=hint)
        if method != "nuts" and (chains is not None or draws is not None):
            raise UsageError.of(f"chains and draws are for `nuts`, not `{method}`")
        return cls(
            method,
            whole_number(4 if chains is None else chains, "chains"),
            whole_number(1000 if draws is None else draws, "draws"),
            None if starts is None else whole_number(starts, "starts"),
            whole_number(seed, "seed", 0),
            opened(set),
            opened(init),
            by,
        )


def check_progress(progress: Any) -> None:
    if progress and not callable(progress):
        raise UsageError.of("`progress` takes a function of a label, the steps done and their total")


@dataclass
class Fitter:
    sources: Mapping[str, str]
    reading: Mapping[str, Any]
    request: Request
    _traces: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def story(self) -> Story:
        # Threads may race to build it, and all must end up with the same one.
        return vars(self).setdefault("story", self.story_with(""))

    def story_with(self, statements: str) -> Story:
        name, text = next(iter(self.sources.items()))
        return build_story(gather(Source(name, f"{text}\n{statements}"), self.sources.__getitem__)[0])

    def read(self, data: Any) -> Dataset:
        return inputs.read(self.story, data, also=[self.request.by], quiet=True, **self.reading)

    def fit(
        self,
        dataset: Dataset,
        start: Any,
        seed: int,
        progress: Callable[[int, int], None] | None,
        room: Room | None = None,
    ) -> Fit:
        from decisionlang.tasks import fitting

        request, story = self.request, dataset.story
        settings = fitting.Settings(
            request.method,
            request.chains,
            request.draws,
            request.starts,
            seed,
            given(story, request.set),
            None if start is None else given(story, start, {}),
            progress,
            room,
            # A story that the data has sized is new each time, so its trace would never be used again.
            self._traces if room and story is self.story else None,
        )
        with one_blas_thread():
            result = fitting.fit(dataset, settings)
        if result.incomplete:
            kept = f"{counted(result.shape[0], 'chain')} of {counted(result.shape[1], 'draw')}"
            wanted = f"{request.chains} of {request.draws:,}"
            result.warnings.insert(0, f"interrupted: this fit is incomplete, with {kept} and not {wanted}")
        result.sources, result.seed = dict(self.sources), seed
        result.options = self.options(start) | {"fingerprint": fingerprint(dataset)}
        return result

    def options(self, start: Any) -> dict[str, Any]:
        """As a saved fit records them."""
        request = self.request
        weights = {"init": start, "set": request.set}
        weights = {name: each.weights if isinstance(each, Fit) else each for name, each in weights.items()}
        unused = ("seed", "method") if request.method == "nuts" else ("seed", "method", "chains", "draws")
        kept = {
            name: value
            for name, value in (vars(request) | dict(self.reading) | weights).items()
            if name not in unused and value is not None and value != ()
        }
        return json.loads(
            json.dumps(kept, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
        )
