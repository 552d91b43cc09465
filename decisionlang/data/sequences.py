"""Putting rows into groups and into time order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from decisionlang.data import time_order
from decisionlang.data.keys import Times, key_codes, read_times
from decisionlang.data.merging import merge
from decisionlang.data.table import Table, as_array
from decisionlang.errors import DataError, DecisionError, Diagnostic, Span, counted

_COMPACT_DATES = (19000101, 21001231)


@dataclass(frozen=True)
class Arrangement:
    rows: np.ndarray
    """The table's rows in story order."""
    starts: np.ndarray
    """[levels, rows], in story order: whether the row opens a group at that level."""
    warnings: list[Diagnostic]
    guessed: tuple[bool, ...]
    """For each level, whether its groups overlap in time, so that `order` leaves their order open."""
    ties: np.ndarray
    """In story order: whether the row is at the same moment as the one before."""


def arrange(
    table: Table,
    group_columns: Sequence[str],
    order_columns: Sequence[str] | None,
    group_span: Span | None,
    order_span: Span | None,
    ties_matter: np.ndarray | None = None,
    carried: int = 0,
) -> Arrangement:
    """Without `order_columns`, time is the rows' order. `ties_matter` marks the rows that may not tie.

    Nothing passes between the groups of level `carried`.
    """
    codes = [_sortable(table, column, group_span) for column in group_columns]
    clocks: list[Times] = []
    for column in order_columns or ():
        clock, keys = (
            read_times(table, column, order_span),
            [*codes[: carried + 1], *(c.values for c in clocks)],
        )
        clocks.append(time_order.checked(table, column, clock, keys, codes[carried + 1 :], order_span))
    rows = _sorted_rows(codes + [clock.values for clock in clocks])
    is_sorted = rows is None
    rows = np.arange(len(table)) if rows is None else rows
    starts = _starts([code if is_sorted else code[rows] for code in codes], len(table))
    del codes
    warnings = []
    tied = np.zeros(len(table), bool)
    if order_columns and len(table):
        ordered = [clock.values if is_sorted else clock.values[rows] for clock in clocks]
        steady = ~starts[-1, 1:] & _repeats(ordered[:-1], len(table))
        ties = steady & _repeats(ordered[-1:], len(table))
        tied[1:] = ties
        if ties.any():
            used = np.ones(len(table), bool) if ties_matter is None else ties_matter[rows]
            if (clashes := np.diff(np.cumsum(~tied)[used]) == 0).any():
                raise _tie(table, rows[used], clashes, group_columns, order_columns, order_span)
        if clocks[-1].is_count:
            warnings = _gaps(table, rows, ordered[-1], steady & ~ties, order_columns[-1], order_span)
    else:
        clocks = [Times(np.arange(len(table)), is_count=False, is_dated=True)]
    guessed = [False] * len(group_columns)
    for level in reversed(range(1 if order_columns else 0, len(group_columns) if len(table) else 0)):
        moves, overlap = _in_time_order(rows, starts[level], starts[level + 1], clocks)
        guessed[level] = overlap and level > 0
        if moves is not None:
            rows, tied = rows[moves], tied[moves]
            starts[level + 1 :] = starts[level + 1 :, moves]
    return Arrangement(rows, starts[1:], warnings, tuple(guessed), tied)


def _sortable(table: Table, column: str, span: Span | None) -> np.ndarray:
    cells = table.frame[column]
    if cells.dtype == pl.Int64 and not cells.has_nulls() and not table.blank:
        return as_array(cells, np.int64)
    return key_codes(table, column, span)[0]


def _precedes(left: Sequence[np.ndarray], right: Sequence[np.ndarray]) -> np.ndarray:
    """Compares tuples, given as one array for each of their parts."""
    earlier = left[-1] < right[-1]
    for one, other in zip(left[-2::-1], right[-2::-1], strict=True):
        earlier = (one < other) | ((one == other) & earlier)
    return earlier


def _repeats(columns: Sequence[np.ndarray], length: int) -> np.ndarray:
    """For each row but the first, whether it equals the row before."""
    same = np.ones(length - 1, bool)
    for values in columns:
        same &= values[1:] == values[:-1]
    return same


def _frame(columns: Sequence[np.ndarray]) -> pl.DataFrame:
    return pl.DataFrame({str(at): values for at, values in enumerate(columns)})


def _sorted_rows(columns: Sequence[np.ndarray]) -> np.ndarray | None:
    """A stable order by the columns, or None where the rows are in it already."""
    if (
        not columns
        or not _precedes([values[1:] for values in columns], [values[:-1] for values in columns]).any()
    ):
        return None
    if all(values.dtype.kind == "i" for values in columns):
        examples, kinds = merge(columns, len(columns[0]))
        return examples if len(examples) == len(kinds) else np.argsort(kinds, kind="stable")
    frame = _frame(columns)
    return (
        frame.select(pl.arg_sort_by(frame.columns, maintain_order=True)).to_series().cast(pl.Int64).to_numpy()
    )


def _starts(codes: list[np.ndarray], length: int) -> np.ndarray:
    """Where groups open, with a first level that stands for the whole table."""
    starts = np.zeros((len(codes) + 1, length), bool)
    starts[:, :1] = True
    for level, code in enumerate(codes):
        starts[level + 1, 1:] = starts[level, 1:] | (code[1:] != code[:-1])
    return starts


def _in_time_order(
    rows: np.ndarray, outer_starts: np.ndarray, starts: np.ndarray, clocks: list[Times]
) -> tuple[np.ndarray | None, bool]:
    """The moves that order the groups within each outer group, and whether any two overlap in time."""
    heads = np.flatnonzero(starts)
    lengths = np.diff(heads, append=len(rows))
    outer = np.cumsum(outer_starts[heads]) - 1
    opening = [outer, *(clock.values[rows[heads]] for clock in clocks)]
    closing = [outer, *(clock.values[rows[heads + lengths - 1]] for clock in clocks)]
    order = _sorted_rows(opening)
    order = np.arange(len(heads)) if order is None else order
    overlaps = ~_precedes([part[order[:-1]] for part in closing], [part[order[1:]] for part in opening])
    if overlaps.any() and not clocks[-1].is_dated:
        restarts = np.zeros(outer[-1] + 1, bool)
        restarts[outer[1:][_repeats([part[order] for part in opening], len(heads))]] = True
        doubtful = np.isin(outer, outer[1:][overlaps]) & ~restarts[outer]
        if doubtful.any():
            their_rows, owners = (
                rows[np.repeat(doubtful, lengths)],
                np.repeat(outer[doubtful], lengths[doubtful]),
            )
            shared = _frame([owners, *(clock.values[their_rows] for clock in clocks)]).is_duplicated()
            restarts[owners[shared.to_numpy()]] = True
        # A count that starts again in each group says nothing of their order, which is left to the keys.
        opening[-1] = np.where(restarts[outer], 0, opening[-1])
        order = _sorted_rows(opening)
    if order is None or (np.diff(order) == 1).all():
        return None, bool(overlaps.any())
    shifts = heads[order] - (np.cumsum(lengths[order]) - lengths[order])
    return np.arange(len(rows)) + np.repeat(shifts, lengths[order]), bool(overlaps.any())


def _tie(
    table: Table,
    rows: np.ndarray,
    ties: np.ndarray,
    group_columns: Sequence[str],
    order_columns: Sequence[str],
    span: Span | None,
) -> DecisionError:
    first, second = rows[ties.argmax() :][:2]
    columns = dict.fromkeys([*group_columns, *order_columns])
    values = ", ".join(f"`{column.strip()}` {table.cell(first, column)}" for column in columns)
    more = f", and {counted(int(ties.sum()) - 1, 'more tie')}" if ties.sum() > 1 else ""
    return DataError.of(
        f"two rows of one sequence tie in time: both have {values} "
        f"({table.place(first)}, and {table.unit} {table.line(second)}{more})",
        span,
        "remove a duplicated row, or add the column that tells the two apart to `group` or `order`",
    )


def _gaps(
    table: Table, rows: np.ndarray, counts: np.ndarray, steady: np.ndarray, column: str, span: Span | None
) -> list[Diagnostic]:
    """A warning where a column that mostly counts by one skips ahead."""
    if _COMPACT_DATES[0] <= counts.min() and counts.max() <= _COMPACT_DATES[1]:
        return []
    by_one = counts[1:] == counts[:-1] + 1
    gaps = np.flatnonzero(steady & ~by_one)
    if not 0 < len(gaps) <= np.count_nonzero(steady & by_one):
        return []
    gap = gaps[np.argmax(rows[gaps + 1] == table.first(rows[gaps + 1]))]
    message = (
        f"`{column.strip()}` mostly counts by one, but jumps from {table.cell(rows[gap], column)} "
        f"to {table.cell(rows[gap + 1], column)} ({table.places(rows[gaps + 1])})"
    )
    hint = "the rows on either side are taken as consecutive; if time passed, add rows with blank decisions"
    return [Diagnostic(message, span, hint, "warning")]
