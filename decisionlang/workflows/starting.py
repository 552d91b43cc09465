"""A new spec to start from: a bundled one with simulated data, or a draft for the user's own log."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from decisionlang import files
from decisionlang.bundled import SPECS
from decisionlang.data.writing import write_table
from decisionlang.errors import UsageError, did_you_mean, listed
from decisionlang.model import load
from decisionlang.tasks.arguments import whole_number
from decisionlang.workflows.drafting.spec import draft_spec
from decisionlang.workflows.gallery import GALLERY


def new(
    name: files.FilePath,
    log: Any = None,
    *,
    decision: str | None = None,
    like: str | None = None,
    seed: int = 0,
) -> list[Path]:
    """Writes `name`.dec, and returns the files written, the spec first. Nothing is ever overwritten.

    With `log`, a path or a table, the spec is drafted from its columns, of which `decision` holds the choice.
    Otherwise it is the bundled spec `like`, and comes with simulated data and the weights behind them.
    """
    stem = os.path.expanduser(name).removesuffix(".dec")
    if os.path.basename(stem) in ("", ".", ".."):
        raise UsageError.of(f"`{name}` cannot name a spec", hint="give a name such as `mygame`")
    if log is None:
        if decision is not None:
            raise UsageError.of("`decision` names a column of a log, but no log is given")
        return _copy(stem, like or "starter", whole_number(seed, "seed", 0))
    if like is not None:
        raise UsageError.of("a new spec comes from a log or from the gallery, not from both")
    spec = Path(f"{stem}.dec")
    _refuse_existing(spec)
    _write({spec: draft_spec(log, decision)})
    return [spec]


def _copy(stem: str, like: str, seed: int) -> list[Path]:
    if like not in GALLERY:
        hint = did_you_mean(str(like), GALLERY) or f"it has {listed(GALLERY, most=len(GALLERY))}"
        raise UsageError.of(f"the gallery has no `{like}`", hint=hint)
    example, model = GALLERY[like], load(SPECS / f"{like}.dec")
    spec, data, weights = (Path(stem + ending) for ending in (".dec", ".csv", "_weights.json"))
    (_, text), *included = model.sources.items()
    parts = {spec.parent / Path(path).relative_to(SPECS): part for path, part in included}
    _refuse_existing(spec, data, weights, *parts)
    # Situations and decisions drawn from one stream would not be independent.
    design = example.design(np.random.default_rng(seed).spawn(1)[0])
    drawn = {response.variable for response in model.story.responses}
    made_up = [each.variable.name for each in model.story.features if each.variable not in drawn]
    table = model.simulate(design, example.weights, seed=seed, replay=made_up)
    _write({spec: text, data: table, weights: json.dumps(example.weights, indent=2) + "\n", **parts})
    return [spec, data, weights, *parts]


def _refuse_existing(*paths: Path) -> None:
    for path in filter(os.path.lexists, paths):
        raise UsageError.of(f"`{path}` exists already", hint="choose another name or folder")


def _write(contents: Mapping[Path, Any]) -> None:
    """All of them or none, so that a second try finds no leftovers in its way."""
    with contextlib.ExitStack() as drafts:
        for path, content in contents.items():
            files.make_folder(path.parent)
            draft = drafts.enter_context(files.replacing(path))
            if isinstance(content, str):
                draft.write_text(content, encoding="utf-8")
            else:
                write_table(content, draft)
