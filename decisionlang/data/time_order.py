"""`order` columns that can be read in two ways, which put the rows in two orders."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from decisionlang.data.dates import FULL_YEAR_HINT, YEAR_FIRST, has_zone, parse_dates, units
from decisionlang.data.keys import Times
from decisionlang.data.merging import merge
from decisionlang.data.table import Table
from decisionlang.errors import DataError, Span

_SHORT_YEAR = re.compile(r"(\w+[.,]* )?[0-9]{2}[-./ ]+\w+[-./ ]+[0-9]{2}\b")
_AUTUMN_MONTHS = (3, 4, 10, 11)  # of either hemisphere
_CLEARLY_LONGER = 3
_STANDARD_DEVIATIONS = 4
_CLOCK_HINT = "give each time its date; or write `order file`, if the rows stand in time order"


def checked(
    table: Table,
    column: str,
    clock: Times,
    keys: Sequence[np.ndarray],
    inner: Sequence[np.ndarray],
    span: Span | None,
) -> Times:
    """The times to sort by. Rows with the same `keys` are put in order, and `inner` keys part them."""
    if not len(table):
        return clock
    if clock.day:
        _refuse_other_days(table, column, clock, _Sequences(keys, len(table)), span)
        _refuse_steps_back(table, column, clock, _Sequences([*keys, *inner], len(table)), span)
    elif clock.is_count:
        _refuse_year_last(table, column, clock.values, span)
    elif clock.is_dated and _SHORT_YEAR.match(table.cell(0, column)):
        sequences = _Sequences(keys, len(table))
        return clock._replace(values=_by_short_year(table, column, clock.values, sequences, span))
    elif clock.is_dated:
        _refuse_repeated_hour(table, column, clock.values, [*keys, *inner], span)
    return clock


class _Sequences:
    def __init__(self, keys: Sequence[np.ndarray], length: int) -> None:
        self.codes = merge(list(keys), length).kinds if keys else np.zeros(length, int)
        self.rows = np.argsort(self.codes, kind="stable")
        self.owners = self.codes[self.rows][1:]
        self.within = self.owners == self.codes[self.rows][:-1]

    def steps(self, values: np.ndarray) -> np.ndarray:
        """From each row to the next of its sequence in the file; 0 between sequences."""
        return np.diff(values[self.rows]) * self.within

    def is_only_step_back(self, steps: np.ndarray) -> np.ndarray:
        return (steps < 0) & (np.bincount(self.owners, steps < 0)[self.owners] == 1)

    def sorted(self, values: np.ndarray) -> np.ndarray:
        return np.lexsort((values, self.codes))


def _refuse_other_days(
    table: Table, column: str, clock: Times, sequences: _Sequences, span: Span | None
) -> None:
    """Times that are out of order, and would lie closer together if the clock had started again."""
    values, hour, owners = clock.values, clock.day / 24, sequences.owners
    steps, gaps = sequences.steps(values), np.diff(values[sequences.sorted(values)]) * sequences.within
    is_half_dial = values.min() % clock.day >= hour and values.max() % clock.day < 13 * hour
    is_split = np.isin(owners, owners[gaps > (9 if is_half_dial else 12) * hour])
    wraps = sequences.is_only_step_back(steps) & (steps < -12 * hour)
    if (doubtful := (is_split & (steps < 0)) | wraps).any():
        problem = f"goes back in time, so its sequence may pass {'noon or ' if is_half_dial else ''}midnight"
        raise DataError(table.fault(column, sequences.rows[1:][doubtful], problem, span, _CLOCK_HINT))


def _refuse_steps_back(
    table: Table, column: str, clock: Times, sequences: _Sequences, span: Span | None
) -> None:
    """In a shuffled file half the steps go back. In one that is mostly in order, a long one is a new day."""
    steps = sequences.steps(clock.values)
    count, back = np.count_nonzero(steps), np.count_nonzero(steps < 0)
    spread = np.sqrt((count + 2 * len(np.unique(sequences.owners[steps != 0]))) / 12)
    if count / 2 - back > _STANDARD_DEVIATIONS * spread and (far := steps < -clock.day / 48).any():
        problem = "goes back in time in a file that is otherwise in order, so it may be on another day"
        raise DataError(table.fault(column, sequences.rows[1:][far], problem, span, _CLOCK_HINT))


def _refuse_repeated_hour(
    table: Table, column: str, values: np.ndarray, keys: Sequence[np.ndarray], span: Span | None
) -> None:
    """Where summer time ends, on a Sunday between 1 and 3, local times run through an hour twice."""
    cells = table.frame[column]
    if cells.dtype == pl.Date or getattr(cells.dtype, "time_zone", None) or has_zone(table.cell(0, column)):
        return
    day, epoch = units(cells)
    week, hour = (values + epoch % 7 * day) % (7 * day), day // 24
    is_then = (week >= hour) & (week < 3 * hour)
    if not len(then := np.flatnonzero(is_then)):
        return
    if (_Sequences([each[then] for each in keys], len(then)).steps(values[then]) >= 0).all():
        return
    sequences = _Sequences(keys, len(table))
    steps, is_then = sequences.steps(values), is_then[sequences.rows]
    doubtful = sequences.is_only_step_back(steps) & (steps > -hour) & is_then[1:] & is_then[:-1]
    rows = sequences.rows[1:][doubtful]
    rows = [at for at in rows if date.fromordinal(values[at] // day + epoch).month in _AUTUMN_MONTHS]
    if rows:
        problem = "goes back in time, as clocks do when summer time ends"
        hint = "give the times in UTC or with their zones; or write `order file`, if the rows are in order"
        raise DataError(table.fault(column, np.array(rows), problem, span, hint))


def _by_short_year(
    table: Table, column: str, values: np.ndarray, sequences: _Sequences, span: Span | None
) -> np.ndarray:
    """`26/01/31` is in 2031 or in 2026. The wrong reading scatters the rows over decades."""
    try:
        other = parse_dates(replace(table, conventions={column: YEAR_FIRST}), column, span)[0]
    except DataError:
        return values
    if not (differs := sequences.sorted(values) != sequences.sorted(other)).any():
        return values
    if np.ptp(other) > _CLEARLY_LONGER * np.ptp(values) or (sequences.steps(values) >= 0).all():
        table.conventions.setdefault(column, "dmy")
        return values
    if np.ptp(values) > _CLEARLY_LONGER * np.ptp(other) and (sequences.steps(other) >= 0).all():
        table.conventions[column] = YEAR_FIRST
        return other
    problem = "is ambiguous: its year may stand first or last, and the rows' order depends on which"
    raise DataError(table.fault(column, sequences.sorted(values)[differs], problem, span, FULL_YEAR_HINT))


def _refuse_year_last(table: Table, column: str, values: np.ndarray, span: Span | None) -> None:
    """As a number, 31012026 comes after 01022026."""
    if not 1_01_1900 < values[0] < 31_12_2100 or not 1900 < values[0] % 10_000 < 2100:
        return
    unique = np.unique(values)
    first, second, year = unique // 10**6, unique // 10**4 % 100, unique % 10**4
    for day, month in ((first, second), (second, first)):
        is_date = (day >= 1) & (day <= 31) & (month >= 1) & (month <= 12) & (year > 1900) & (year < 2100)
        if is_date.all() and (back := np.diff((year * 100 + month) * 100 + day) < 0).any():
            problem = "may be a date with its year last, which does not sort as a number"
            raise DataError(
                table.fault(column, values == unique[back.argmax()], problem, span, FULL_YEAR_HINT)
            )
