"""Parameter recovery: how well a design's data could give back the weights that made it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from typing import Any

import numpy as np

from decisionlang.data.dataset import Dataset
from decisionlang.engine.room import Room
from decisionlang.errors import DataError, UsageError, counted
from decisionlang.graph.story import Story
from decisionlang.model import Model
from decisionlang.results.fit import Fit
from decisionlang.results.recovery import Recovery
from decisionlang.tasks import inputs
from decisionlang.tasks.arguments import whole_number
from decisionlang.tasks.designs import resized
from decisionlang.tasks.fitter import Fitter, Progress, Request, check_progress
from decisionlang.tasks.given import given, is_sampled, opened, warn_unless_converged
from decisionlang.tasks.refitting import Refitter, true_weights, worlds
from decisionlang.tasks.replaying import check_replays
from decisionlang.tasks.spreading import reason, spread

# Coverage is a mean over refits, so each needs far fewer draws than a fit that is read by itself.
_CHAINS, _DRAWS = 2, 500
_MOST_REFITS = 100_000


def recover(
    model: Model,
    data: Any,
    weights: Any = None,
    *,
    set: Mapping[str, Any] | None = None,
    pin: Mapping[str, Any] | None = None,
    from_prior: bool = False,
    refits: int = 100,
    rows: int | Iterable[int] | None = None,
    method: str = "nuts",
    chains: int | None = None,
    draws: int | None = None,
    starts: int | None = None,
    seed: int = 0,
    executor: Executor | str | None = None,
    progress: Progress | None = None,
    where: str | None = None,
    blank: Sequence[str] = (),
    hide: Sequence[str] = (),
    replay: str | Sequence[str] = (),
) -> Recovery:
    """Simulates decisions on the design in `data` and refits them, `refits` times for each size in `rows`.

    True values are drawn from a fit of `data`; or from their priors, where `data` cannot be fitted or with
    `from_prior`. `weights` and `set` give them instead, and `pin` gives some that the fits hold too.
    `replay` is as for `simulate`. After Ctrl-C, the result has the refits that were done by then.
    """
    if not isinstance(model, Model):
        raise UsageError.of("`recover` takes a model first", hint="`load` makes one from a spec's path")
    check_progress(progress)
    if method == "nuts":
        chains, draws = _CHAINS if chains is None else chains, _DRAWS if draws is None else draws
    request = Request.of(method, chains, draws, starts, seed, pin, None, None)
    fitter = Fitter(model.sources, {"blank": blank, "hide": hide}, request)
    refits, truths = whole_number(refits, "refits", 2), [opened(weights), opened(set), request.set]
    design = inputs.read(fitter.story, data, where=where, blank=blank, to_simulate=True)
    check_replays(design, replay)
    sizes = [len(design)] if rows is None else _sizes(rows)
    if refits * len(sizes) > _MOST_REFITS:
        raise UsageError.of(f"refits times sizes may be at most {_MOST_REFITS:,}")
    designs = {size: resized(design, size, request.seed) for size in sizes}
    source = "given" if weights is not None or _are_all_given(design.story, truths) else "prior"
    fit = _fit_of(fitter, design) if source == "prior" and not from_prior else None
    warn_unless_converged(truths[0])
    if is_sampled(truths[0]):
        fit = truths.pop(0)
    bases = worlds(fit, refits) if fit else [None] * refits
    true_weights(design.story, [bases[0], *truths], np.random.default_rng(0))
    # A new fitter, which has no story yet and so can be pickled.
    refitter = Refitter(Fitter(model.sources, fitter.reading, request), designs, truths)
    items = {(size, number): (size, number, bases[number]) for number in range(refits) for size in sizes}
    done: dict[tuple[int, int], Any] = {}
    try:
        with closing(spread(refitter, items, executor)) as outcomes:
            for item, outcome in outcomes:
                done[item] = outcome
                if progress:
                    progress("refits", len(done), len(items))
    except KeyboardInterrupt:
        if all(isinstance(outcome, Exception) for outcome in done.values()):
            raise
    errors = [done[item] for item in sorted(done) if isinstance(done[item], Exception)]
    if len(errors) == len(done):
        raise errors[0]
    records = [each for item in sorted(done) if not isinstance(done[item], Exception) for each in done[item]]
    if not records:
        raise UsageError.of("there is no free weight to recover")
    result = Recovery(
        method,
        "fit" if fit else source,
        records,
        list(map(reason, errors)),
        incomplete=len(done) < len(items),
    )
    if result.incomplete:
        result.warnings.insert(0, f"interrupted after {len(done):,} of {counted(len(items), 'refit')}")
    for warning in result.warnings:
        inputs.log.warning("warning: %s", warning)
    return result


def _are_all_given(story: Story, truths: Sequence[Any]) -> bool:
    stated = [given(story, each, {}) for each in truths]
    return all(
        np.all(weight.excepted | np.any([~np.isnan(each[weight.variable][..., 0]) for each in stated], 0))
        for weight in story.weights
        if not weight.population
    )


def _fit_of(fitter: Fitter, design: Dataset) -> Fit | None:
    """A vague prior mostly gives weights under which no one hesitates, and that says little about a study."""
    try:
        fit = fitter.fit(fitter.read(design.source()), None, fitter.request.seed, None, Room.of([design]))
    except DataError as error:
        cause = error.diagnostics[0].message
        inputs.log.info("note: true weights are drawn from their priors, as the data gives no fit: %s", cause)
        return None
    if fit.incomplete:
        raise KeyboardInterrupt
    return fit


def _sizes(rows: Any) -> list[int]:
    several = list(rows) if isinstance(rows, Iterable) and not isinstance(rows, str) else [rows]
    return sorted({whole_number(size, "rows") for size in several or [rows]})
