"""One call of `fit`: for the whole data or for each group."""

from __future__ import annotations

import functools
import importlib
import threading
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

from decisionlang.data.dataset import Dataset
from decisionlang.data.row_weights import refuse_fractions
from decisionlang.errors import Diagnostic, UsageError, counted
from decisionlang.files import FilePath
from decisionlang.graph.story import Story
from decisionlang.results.fit import Fit, GroupedFit
from decisionlang.tasks import inputs
from decisionlang.tasks.fitter import Fitter, Progress, Request, check_progress

_LIKE_A_SURVEY = 10


def fit_all(
    story: Story,
    sources: Mapping[str, str],
    data: Any,
    reading: Mapping[str, Any],
    request: Request,
    progress: Progress | None,
    executor: Executor | str | None = None,
    checkpoint: FilePath | None = None,
) -> Fit | GroupedFit:
    check_progress(progress)
    if request.by is None and (executor is not None or checkpoint is not None):
        raise UsageError.of("a scheduler, an executor or a checkpoint is for fits `--by` a column")
    if reading.get("survey_weights") is not None and request.method == "nuts":
        hint = "use `--method mle` or `map`, whose errors allow for the weighting; a posterior would not"
        raise UsageError.of("`nuts` takes no survey weights", hint=hint)
    # Reading a large file leaves Python free, and importing JAX takes about as long.
    threading.Thread(target=importlib.import_module, args=("jax",)).start()
    fitter = Fitter(sources, reading, request)
    whole = inputs.read(story, data, also=[request.by], checked=request.by is None, **reading)
    _check_weighting(whole, reading, request.method)
    result: Fit | GroupedFit
    if request.by is None:
        report = functools.partial(progress, request.method) if progress else None
        result = fitter.fit(whole, request.init, request.seed, report)
        result.data = whole.source().frame
        for note in result.notes:
            inputs.log.info("note: %s", note)
        for warning in result.warnings:
            inputs.log.warning("warning: %s", warning)
    else:
        from decisionlang.tasks.grouping import fit_groups

        result = fit_groups(fitter, whole, progress, executor, checkpoint)
    for fit in [result] if isinstance(result, Fit) else result.values():
        fit.notes[:0] = [each.message for each in whole.messages if each.severity == "note"]
        fit.warnings[:0] = [each.message for each in whole.messages if each.severity == "warning"]
    return result


def _check_weighting(dataset: Dataset, reading: Mapping[str, Any], method: str) -> None:
    if column := reading.get("row_weights"):
        refuse_fractions(dataset, column)
        if (total := dataset.multiplicity.sum()) > _LIKE_A_SURVEY * len(dataset):
            note = (
                f"the row weights make {counted(len(dataset), 'row')} count as {total:,.0f} observations. "
                "If they are sampling weights, give them as `--survey-weights`"
            )
            dataset.messages.append(Diagnostic(note, severity="note"))
            inputs.tell(dataset.messages[-1:])
    if (
        dataset.is_survey
        and method == "map"
        and (own := [each for each in dataset.story.weights if each.per])
    ):
        message = f"`map` cannot weigh a player's rows without the prior of their `{own[0].name}`"
        raise UsageError.of(message, own[0].prior_span, "with survey weights, use `--method mle`")
