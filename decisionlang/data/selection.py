"""Which rows are used, and in what order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from decisionlang.data import cells, schema
from decisionlang.data.keys import key_codes
from decisionlang.data.listing import Listing
from decisionlang.data.sequences import arrange
from decisionlang.data.table import Table
from decisionlang.data.undefined import Trail
from decisionlang.errors import DataError, Diagnostic, counted
from decisionlang.graph.evaluator import evaluate, over_rows
from decisionlang.graph.nodes import Node, Variable
from decisionlang.graph.story import Keep, Story
from decisionlang.ops.types import Array

Columns = Mapping[Variable, list[str | None]]


def holds(keep: Keep, table: Table, columns: Columns) -> Array:
    values: dict[Node, Array] = {
        raw.variable: schema.read_feature(table, raw, columns[raw.variable]) for raw in keep.columns
    }
    verdict = over_rows(evaluate(keep.condition, values), len(table))
    if np.isnan(verdict).any():
        raise Trail(values, table, columns).error(
            keep.condition, np.flatnonzero(np.isnan(verdict)), keep.span
        )
    return verdict == 1


class Rows:
    """The rows of a file that has a line for each."""

    def __init__(self, table: Table, columns: Columns) -> None:
        self.table, self.columns = table, columns

    def holds(self, keep: Keep, rows: Array) -> Array:
        return holds(keep, self.table.take(rows), self.columns)

    def check(self, rows: Array) -> None:
        """Raises if the lines of these rows do not agree."""

    def listing(self, rows: Array) -> Listing | None:
        return None


def kept_rows(keeps: Sequence[Keep], source: Rows) -> tuple[Array, list[Diagnostic]]:
    rows, notes = np.arange(len(source.table)), []
    for keep in keeps:
        kept = rows[source.holds(keep, rows)]
        if not len(kept):
            raise DataError.of(f"this condition leaves none of the {counted(len(rows), 'row')}", keep.span)
        message = f"`{keep.span.text}` leaves out {len(rows) - len(kept):,} of {counted(len(rows), 'row')}"
        notes.append(Diagnostic(message, severity="note"))
        rows = kept
    return rows, notes


def in_story_order(
    story: Story, table: Table, kept: Array, group: list[str], order: list[str]
) -> tuple[Array, Array, list[Diagnostic]]:
    """The kept rows in order, where each level's groups open among them, and any warnings."""
    level = story.outermost_carried
    if level is None:
        return kept, np.zeros((0, len(kept)), bool), []
    is_kept = np.full(len(table), len(kept) == len(table))
    if len(kept) < len(table):
        is_kept[kept] = True
    # Rows that were left out are placed too, if they can be, to see whether they leave a hole.
    placed = np.flatnonzero(is_kept | has_keys(table, group + order)) if len(kept) < len(table) else kept
    found = arrange(
        table.take(placed),
        group,
        order or None,
        story.group_span,
        story.order_span,
        ties_matter=None if len(kept) == len(table) else is_kept[placed],
        carried=level,
    )
    rows = found.rows if len(placed) == len(table) else placed[found.rows]
    opens = found.starts if group else (np.arange(len(rows)) == 0)[None]
    warnings = list(found.warnings)
    if any(found.guessed[level + 1 :]):
        for inner in filter(found.guessed.__getitem__, range(level + 1, len(group))):
            _refuse_alphabetical(story, table, group[inner], rows, opens[inner - 1 :])
        message = f"`order` does not say which group comes first within one `{group[level].strip()}`"
        warnings.append(Diagnostic(message, story.order_span, "list the inner key in `order` too", "warning"))
    if len(kept) == len(rows):
        return rows, opens, warnings
    used = is_kept[rows]
    _refuse_holes(story, table, rows, used, found.ties, opens[level])
    return rows[used], np.diff(np.cumsum(opens, axis=1)[:, used], prepend=0) > 0, warnings


def _refuse_alphabetical(story: Story, table: Table, column: str, rows: Array, opens: Array) -> None:
    """Numbered keys tell their own order. Names do not, so they may not overrule a file that is in order.

    `opens` begins with the level outside that of `column`.
    """
    back = np.append(False, np.diff(rows) < 0)
    if (back & ~opens[-1]).any() or not (moved := back & opens[1] & ~opens[0]).any():
        return
    stems = key_codes(table.take(rows), column, None)[1].cast(pl.String).str.replace_all("[-+.0-9]", "")
    if stems.n_unique() > 1:
        problem = "would be put in alphabetical order among its neighbours, against the order of the file"
        hint = "put a column that numbers these groups first in `order`, or write `order file`"
        raise DataError(table.fault(column, rows[moved], problem, story.order_span, hint))


def has_keys(table: Table, keys: list[str]) -> Array:
    return ~np.any([np.zeros(len(table), bool), *(cells.blanks(table, column) for column in keys)], axis=0)


def _refuse_holes(story: Story, table: Table, rows: Array, used: Array, ties: Array, opens: Array) -> None:
    # Rows at one moment stand in for each other: keeping one of them leaves no hole.
    moments = np.flatnonzero(~ties)
    filled = np.logical_or.reduceat(used, moments)
    holes = moments[:-1][~filled[:-1] & filled[1:] & ~opens[moments[1:]]]
    if len(holes):
        message = "leaving out rows would make a hole in a sequence, and change its history"
        hint = "only whole sequences or their tails can go; `--score-where` keeps rows without counting them"
        span = story.keeps[0].span if story.keeps else story.order_span
        raise DataError.of(f"{message} ({table.places(rows[holes])})", span, hint)
