"""Dates and times written as text, as microseconds that sort in time order."""

from __future__ import annotations

import re
from datetime import date

import numpy as np
import polars as pl

from decisionlang.data.table import Table, as_text
from decisionlang.data.words import distinct
from decisionlang.errors import DataError, Span

_CLOCK = (
    r"(?:^|[t\s,_]+)(?:at )?(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-6][0-9](?:[.,][0-9]+)?))?"
    r"\s*(?:(?<half>[ap])\.?m\.?)?\s*"
    r"(?<zone>(?:z|utc|gmt)?\s*(?:(?<sign>[-+])(?<zone_hour>[0-9]{1,2}):?(?<zone_minute>[0-9]{2})?)?)$"
)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: at for at, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]*\s+")
_CONVENTIONS = ("dmy", "mdy", "ymd")
YEAR_FIRST = "yy/mm/dd"
"""A convention that is only taken where the others do not fit, or the order of the rows speaks for it."""
DAY = 86_400_000_000
_HALF_A_CENTURY = 50 * 365
_DAYS_TO_1970 = date(1970, 1, 1).toordinal()
_NO_DATES = [
    date.fromisoformat(day).toordinal() for day in ("1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01")
]
_ISO = re.compile(r"\d{4}-\d\d-\d\d((?P<joint>[T ])\d\d:\d\d:\d\d(\.\d{1,6})?(?P<zone>Z|[-+][\d:]+)?)?")
FULL_YEAR_HINT = "write dates with a four-digit year first, as in 2026-04-03"
_HINT = "write numbers, or dates such as 2026-04-03 and 2026-04-03 14:30:00"


def parse_dates(table: Table, column: str, span: Span | None) -> tuple[np.ndarray, bool]:
    """Microseconds, and whether the cells hold dates and not just times of day."""
    texts = as_text(table.frame[column]).str.strip_chars().str.to_lowercase()
    seconds, is_zoned = _seconds(texts.str.extract_groups(_CLOCK).struct.unnest())
    positions, days = distinct(texts.str.replace(_CLOCK, ""))
    if days == [""]:
        ordinals = np.zeros(len(texts), np.int64)
    else:
        ordinals = _ordinals(table, column, positions, days, span)
        _refuse_two_centuries(table, column, ordinals, days, span)
    if np.isnan(seconds).any():
        raise DataError(table.fault(column, np.isnan(seconds), "is not a time of day", span, _HINT))
    if is_zoned.any() and not is_zoned.all():
        raise DataError(table.fault(column, ~is_zoned, "has no time zone, while others have one", span))
    return ordinals * DAY + np.rint(seconds * 1e6).astype(np.int64), days != [""]


def iso_times(texts: pl.Series) -> np.ndarray | None:
    """The quick way, where every cell is written like the first and that is ISO 8601."""
    if not len(texts) or not (first := _ISO.fullmatch(texts[0] or "")):
        return None
    clock = f"{first['joint']}%H:%M:%S%.f{'%#z' if first['zone'] else ''}" if first["joint"] else ""
    parsed = pl.first().str.to_datetime(f"%Y-%m-%d{clock}", time_unit="us", strict=False, cache=not clock)
    stamps = texts.to_frame().lazy().select(parsed.to_physical()).collect(engine="streaming").to_series()
    # Polars would take `26-04-03` for a day in the year 26.
    if stamps.has_nulls() or (texts.str.slice(4, 1) != "-").any():
        return None
    return stamps.to_numpy() + _DAYS_TO_1970 * DAY


def has_zone(text: str) -> bool:
    return bool(pl.Series([text.lower()]).str.extract_groups(_CLOCK).struct["zone"].item())


def units(cells: pl.Series) -> tuple[int, int]:
    """For a column's times as numbers: the length of a day, and the ordinal of day 0."""
    unit = getattr(cells.dtype, "time_unit", "ns" if cells.dtype == pl.Time else "us")
    return int(
        np.timedelta64(1, "D").astype(f"m8[{unit}]").astype(int)
    ), _DAYS_TO_1970 * cells.dtype.is_temporal()


def day_length(cells: pl.Series, values: np.ndarray) -> int:
    """A day in the units of `values`, if these are times of day; otherwise 0.

    Excel, pandas and others give a bare time the date from which they count.
    """
    day, epoch = units(cells)
    if cells.dtype == pl.Time:
        return day
    if cells.dtype in (pl.Date, pl.Duration) or not len(values):
        return 0
    ordinal = int(values[0]) // day + epoch
    return day if ordinal in _NO_DATES and values.min() // day == values.max() // day else 0


def as_datetimes(table: Table, column: str) -> pl.Series:
    since_1970 = parse_dates(table, column, None)[0] - _DAYS_TO_1970 * DAY
    return pl.Series(column, since_1970).cast(pl.Datetime("us"))


def _seconds(clock: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Seconds past midnight in UTC, and which cells give a zone."""

    def part(name: str) -> np.ndarray:
        return clock[name].str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0).to_numpy()

    def holds(name: str, text: str) -> np.ndarray:
        return (clock[name].fill_null("") == text).to_numpy()

    hour, on_24_hours = part("hour"), holds("half", "")
    valid = hour <= np.where(on_24_hours, 24, 12)
    hour = np.where(on_24_hours, hour, hour % 12 + 12 * holds("half", "p"))
    offset = np.where(holds("sign", "-"), -1, 1) * (60 * part("zone_hour") + part("zone_minute"))
    seconds = 60 * (60 * hour + part("minute") - offset) + part("second")
    return np.where(valid, seconds, np.nan), ~holds("zone", "")


def _ordinals(
    table: Table, column: str, positions: np.ndarray, days: list[str], span: Span | None
) -> np.ndarray:
    """Day numbers, under the one order of day, month and year that fits the whole column."""
    readings = np.array([[_ordinal(day, convention) for day in days] for convention in _CONVENTIONS])
    # A date or two that fit no other way are more likely slips.
    if table.conventions.get(column) == YEAR_FIRST or (readings.max(axis=0) == 0).mean() > 1 / 3:
        year_first = np.array([_ordinal(day, YEAR_FIRST) for day in days])
        if year_first.all():
            table.conventions[column] = YEAR_FIRST
            return year_first[positions]
    if (no_date := readings.max(axis=0) == 0).any():
        raise DataError(table.fault(column, no_date[positions], "is not a number or a date", span, _HINT))
    fitting = readings[readings.all(axis=1)]
    if not len(fitting):
        likeliest = readings[np.count_nonzero(readings, axis=1).argmax()]
        problem = "puts day and month in another order than the other dates"
        raise DataError(table.fault(column, (likeliest == 0)[positions], problem, span, _HINT))
    if table.conventions.get(column) in _CONVENTIONS:
        proved = readings[_CONVENTIONS.index(table.conventions[column])]
        fitting = proved[None] if proved.all() else fitting
    if (unclear := (fitting != fitting[0]).any(axis=0)).any():
        problem = "is ambiguous: nothing in the column tells the day from the month"
        raise DataError(table.fault(column, unclear[positions], problem, span, FULL_YEAR_HINT))
    if ((readings > 0) & (readings != fitting[0])).any():
        table.conventions[column] = _CONVENTIONS[(readings == fitting[0]).all(axis=1).argmax()]
    return fitting[0][positions]


def _refuse_two_centuries(
    table: Table, column: str, ordinals: np.ndarray, days: list[str], span: Span | None
) -> None:
    if np.ptp(ordinals) > _HALF_A_CENTURY and not all(re.search("[0-9]{4}", day) for day in days):
        unique = np.unique(ordinals)
        if (gaps := np.diff(unique)).max() > _HALF_A_CENTURY:
            problem = "is ambiguous: a year of two digits does not tell its century"
            raise DataError(
                table.fault(column, ordinals > unique[gaps.argmax()], problem, span, FULL_YEAR_HINT)
            )


def _ordinal(text: str, convention: str) -> int:
    """The day's number, or 0. The convention counts only where the text leaves room for it."""
    text = re.sub(r"(?<=[0-9])(st|nd|rd|th)\b|\bof\b", "", _WEEKDAY.sub("", text))
    if compact := re.fullmatch("([0-9]{4})([0-9]{2})([0-9]{2})", text):
        text = "-".join(compact.groups())
    parts = re.findall(r"[0-9]+|[^-0-9\s.,/]+", text)
    order = _field_order(parts, text, convention)
    if len(order) != len(parts):
        return 0
    fields = dict(zip(order, parts, strict=True))
    try:
        year = int(fields["y"]) if len(fields["y"]) in (2, 4) else 0
        if len(fields["y"]) == 2:
            year += 2000 if year < 69 else 1900
        return date(year, _MONTHS.get(fields["m"]) or int(fields["m"]), int(fields.get("d", 1))).toordinal()
    except (ValueError, OverflowError):
        return 0


def _field_order(parts: list[str], text: str, convention: str) -> str:
    if convention == YEAR_FIRST:
        return "ymd" if len(parts) == 3 and len(parts[0]) == 2 == len(parts[2]) else ""
    if len(parts) == 2 and any(len(part) == 4 and part.isdigit() for part in parts):
        return "ym" if len(parts[0]) == 4 and parts[0].isdigit() else "my"
    if len(parts) != 3:
        return "ymd"
    if parts[0] in _MONTHS:
        return "mdy"
    if len(parts[0]) == 4:
        return "ymd"
    if parts[1] in _MONTHS or "." in text:
        return "dmy"
    # Only with dashes is a short year as likely to stand first as last.
    return convention if convention != "ymd" or ("-" in text and len(parts[2]) == 2) else ""
