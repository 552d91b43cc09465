"""The bundled demos, and what each hands back."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

Progress = Callable[[str, int, int], None]


@dataclass(frozen=True, kw_only=True)
class Demo:
    """Paragraphs to read, tables by title, the files written, and whether every fit converged."""

    text: Sequence[str]
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    files: Sequence[Path] = ()
    converged: bool = True


def _run_from(module: str) -> Callable[..., Demo]:
    def run(folder: Path, *, seed: int = 0, progress: Progress | None = None) -> Demo:
        return importlib.import_module(f"{__package__}.{module}").run(folder, seed=seed, progress=progress)

    return run


# Each module has `run(folder, *, seed, progress)`, and is imported only when its demo is asked for.
DEMOS = {name: _run_from(name) for name in ("boomtown", "ssharp")}
