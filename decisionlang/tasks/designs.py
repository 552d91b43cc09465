"""The user's design at another size: fewer of its players or rows, or copies of them as new ones."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from decisionlang.data import keys
from decisionlang.data.dataset import Dataset
from decisionlang.data.table import Table, as_text, check_size
from decisionlang.errors import UsageError, counted
from decisionlang.ops.types import Array

_MOST_COPIES = 10_000


def resized(design: Dataset, rows: int, seed: int) -> Table:
    """Whole groups are taken in a random order, and the last may lose its tail."""
    story, whole = design.story, design.source()
    copies, rest = divmod(rows, len(design))
    if rows > len(design) and story.group is not None and not story.group:
        message = f"the data is one sequence of {counted(len(design), 'row')}, so it cannot give {rows:,}"
        raise UsageError.of(message, story.group_span, "give a longer design")
    if copies > _MOST_COPIES:
        raise UsageError.of(f"`rows` may be at most {_MOST_COPIES:,} times the data's {len(design):,}")
    check_size("the design", len(whole) * rows // len(design), whole.frame.width)
    tables = [whole] * copies
    if rest:
        tables.append(design.take(np.sort(_shuffled(design, seed)[:rest])).source())
    frames = [table.frame for table in tables]
    if len(frames) > 1 and (story.group or story.long):
        key = design.keys[0 if story.group else -1]
        frames = [
            frame.with_columns(_renamed(frame[key], whole.frame[key], n)) for n, frame in enumerate(frames)
        ]
    lines = [np.arange(len(table)) + 1 if table.lines is None else table.lines for table in tables]
    return replace(whole, frame=pl.concat(frames, how="vertical_relaxed"), lines=np.concatenate(lines))


def _shuffled(design: Dataset, seed: int) -> Array:
    group, rng = design.story.group, np.random.default_rng(seed)
    if not group:
        return rng.permutation(len(design)) if group is None else np.arange(len(design))
    codes, labels = keys.keys(design.table, design.keys[0], design.story.group_span)
    return np.argsort(rng.permutation(len(labels))[codes], kind="stable")


def _renamed(cells: pl.Series, everyone: pl.Series, copy: int) -> pl.Series:
    """Keys that are whole numbers stay so, since the spec may read them as features."""
    numbers = as_text(everyone).cast(pl.Int32, strict=False)
    if numbers.has_nulls() or numbers.n_unique() < everyone.n_unique():
        return as_text(cells) + (f" (copy {copy})" if copy else "")
    return as_text(cells).cast(pl.Int64) + copy * (int(np.ptp(numbers.to_numpy().astype(np.int64))) + 1)
