"""A fit for each value of a column. A group that fails, or a run that is cut short, loses no other group."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from typing import Any

from decisionlang.data.dataset import Dataset
from decisionlang.data.table import Table
from decisionlang.engine.room import Room, rooms
from decisionlang.errors import DecisionError, counted, listed
from decisionlang.files import FilePath
from decisionlang.results.fit import Fit, GroupedFit
from decisionlang.tasks import inputs
from decisionlang.tasks.checkpoints import Checkpoints
from decisionlang.tasks.fitter import Fitter, Progress
from decisionlang.tasks.given import for_group, given
from decisionlang.tasks.spreading import reason, spread

_MOST_TOLD_APART = 3
_NUMBER = re.compile(r"-?\b\d[\d.,]*(e[-+]\d+)?")


def fit_groups(
    fitter: Fitter,
    whole: Dataset,
    progress: Progress | None,
    executor: Executor | str | None,
    checkpoint: FilePath | None,
) -> GroupedFit:
    request, by = fitter.request, str(fitter.request.by)
    given(whole.story, request.set)
    parts = dict(inputs.groups(whole, by))
    groups = {label: (part.source(), for_group(request.init, label)) for label, part in parts.items()}
    fitter = replace(fitter, request=replace(request, init=None))
    spaces = dict(zip(parts, rooms(list(parts.values())), strict=True))
    del parts
    kept = None if checkpoint is None else Checkpoints(checkpoint, fitter, groups)
    fits: dict[str, Any] = kept.load() if kept else {}
    errors: dict[str, Any] = {}
    if fits:
        inputs.log.info(
            "note: resuming, with %s of %s already fitted", f"{len(fits):,}", counted(len(groups), "group")
        )
    left = {label: (*group, spaces[label]) for label, group in groups.items() if label not in fits}
    try:
        with closing(spread(functools.partial(_fit_group, fitter), left, executor)) as outcomes:
            for label, outcome in outcomes:
                (errors if isinstance(outcome, Exception) else fits)[label] = outcome
                if kept and label in fits:
                    kept.store(label, outcome)
                if progress:
                    progress(f"{request.method} by {by}", len(fits) + len(errors), len(groups))
    except KeyboardInterrupt:
        if not fits:
            raise
    if not fits:
        raise _labelled(errors[first := next(iter(groups))], f"{by} {first}: ")
    result = GroupedFit(
        by,
        {label: fits[label] for label in groups if label in fits},
        {label: reason(errors[label]) for label in groups if label in errors},
        [label for label in groups if label not in fits and label not in errors],
    )
    _tell_all(result)
    for label, fit in result.items():
        fit.sources, fit.data = dict(fitter.sources), groups[label][0].frame
    return result


def _fit_group(fitter: Fitter, group: tuple[Table, Any, Room], check: Callable[[], None]) -> Fit:
    table, start, room = group
    dataset = fitter.read(table)
    fit = fitter.fit(dataset, start, fitter.request.seed, lambda *_: check(), room)
    # Warnings about cells were given for the whole file.
    fit.notes[:0] = [each.message for each in dataset.messages if each.severity == "note"]
    return fit


def _labelled(error: Exception, label: str) -> Exception:
    if not isinstance(error, DecisionError):
        return error
    return type(error)(*(replace(each, message=label + each.message) for each in error.diagnostics))


def _tell_all(fits: GroupedFit) -> None:
    log, by = inputs.log, fits.by
    _tell(log.info, f"note: {by}", {label: fit.notes for label, fit in fits.items()})
    _tell(log.warning, f"warning: {by}", {label: fit.warnings for label, fit in fits.items()})
    _tell(log.error, f"error: {by}", {label: [error] for label, error in fits.failures.items()})
    if fits.pending:
        log.warning("warning: interrupted with %s still to fit", counted(len(fits.pending), "group"))


def _tell(write: Callable[..., None], prefix: str, messages: Mapping[str, Iterable[str]]) -> None:
    """A message that many groups share, but for its numbers, is told once."""
    alike: dict[str, dict[str, str]] = {}
    for label, texts in messages.items():
        for text in texts:
            alike.setdefault(_NUMBER.sub("", text), {}).setdefault(label, text)
    for by_label in alike.values():
        labels = list(by_label)
        if len(labels) > _MOST_TOLD_APART:
            others = listed(labels[1:], most=5)
            write("%s %s (and likewise %s): %s", prefix, labels[0], others, by_label[labels[0]])
        else:
            for label, text in by_label.items():
                write("%s %s: %s", prefix, label, text)
