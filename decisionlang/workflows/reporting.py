"""One page that tells a fit's whole story, and needs nothing but itself."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from decisionlang.errors import UsageError
from decisionlang.files import FilePath, check_ending, replacing, reserving
from decisionlang.results.digest import Digest
from decisionlang.results.fit import Fit, GroupedFit
from decisionlang.results.pages import render
from decisionlang.results.storage import is_saved_fit
from decisionlang.tasks import inputs
from decisionlang.tasks.arguments import whole_number
from decisionlang.workflows.figures import figures
from decisionlang.workflows.reopening import as_fit, holds_data, model_of

_SAID_BY_THE_PAGE = ("Posteriors", "Calibration", "Predictive checks", "Beliefs", "Traces", "Autocorrelation")


def report(fit: Any, path: FilePath, data: Any = None, *, seed: int = 0) -> Path:
    """Writes the report of a fit, or of a saved fit's path. `data` is for a fit that was saved without it."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError.of("`report` takes a fit, and then the path of the page to write")
    if is_saved_fit(path):
        raise UsageError.of(
            f"`{path}` is a saved fit, and would be overwritten", hint="end the name in `.html`"
        )
    with reserving(path, [each for each in (fit, data) if isinstance(each, str | os.PathLike)]):
        check_ending(path, "a report", [".html", ".htm"])
        page = _page(as_fit(fit), data, whole_number(seed, "seed", 0))
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")
    return Path(path)


def _page(result: Fit | GroupedFit, data: Any, seed: int) -> str:
    model, has_data = model_of(result), data is not None or holds_data(result)
    if not has_data:
        inputs.log.warning(
            "warning: the fit was saved without its data, so the report cannot check it against any\n"
            "hint: give that data with `--data`"
        )
    found = figures(result, data=data, seed=seed)
    for figure in found.by_name.values():
        if figure.get_suptitle() in _SAID_BY_THE_PAGE:
            figure.suptitle("")
    return render(
        "report",
        fit=Digest(result),
        model=model,
        figures=found.by_name,
        sample=found.sample,
        has_data=has_data,
    )
