"""Finished groups, kept in a folder under a digest of all that went into each."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
from pathlib import Path
from typing import Any

from decisionlang.data.table import Table
from decisionlang.errors import DataError, UsageError
from decisionlang.files import FilePath, check_destination, make_folder
from decisionlang.results.fit import Fit
from decisionlang.results.storage import load_fit
from decisionlang.tasks.fitter import Fitter
from decisionlang.tasks.inputs import log

_ANY_NAME = "[0-9a-f]" * 64 + ".nc"


class Checkpoints:
    def __init__(self, folder: FilePath, fitter: Fitter, groups: dict[str, tuple[Table, Any]]) -> None:
        place = make_folder(Path(folder).expanduser())
        self._paths = {label: place / f"{_digest(fitter, *group)}.nc" for label, group in groups.items()}
        check_destination(next(iter(self._paths.values())))

    def load(self) -> dict[str, Fit]:
        """A file that is missing or damaged only means that its group is fitted again."""
        fits = {}
        for label, path in self._paths.items():
            with contextlib.suppress(DataError):
                if path.exists() and isinstance(fit := load_fit(path), Fit):
                    fits[label] = fit
        return fits

    def store(self, label: str, fit: Fit) -> None:
        try:
            if self._paths:
                fit.save(self._paths[label], data=False)
        except UsageError as error:
            log.warning("warning: no more groups are kept for resuming: %s", error.diagnostics[0].message)
            self._paths = {}


def discard(folder: FilePath) -> None:
    """Removes the checkpoints, and the folder if it holds nothing else."""
    with contextlib.suppress(OSError):
        for path in Path(folder).expanduser().glob(_ANY_NAME):
            path.unlink()
        Path(folder).expanduser().rmdir()


def _digest(fitter: Fitter, table: Table, start: Any) -> str:
    request, content = fitter.request, io.BytesIO()
    table.frame.rechunk().write_parquet(content, compression="uncompressed", statistics=False)
    facts = list(fitter.sources.values()), request.method, request.seed, fitter.options(start)
    content.write(json.dumps([*facts, table.decimal_mark], sort_keys=True).encode())
    return hashlib.sha256(content.getbuffer()).hexdigest()
