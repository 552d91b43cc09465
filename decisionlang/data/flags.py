"""A decision over the set of a `long` file, whose column flags the chosen lines."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from decisionlang.data import cells
from decisionlang.data.listing import Listing
from decisionlang.data.table import as_text
from decisionlang.errors import DataError, Diagnostic
from decisionlang.graph.story import Factor
from decisionlang.ops.types import BOOL_OPTIONS, Array

_HINT = "write 1 on the chosen line and 0 on the others; a row whose lines are all blank is unobserved"


def read_flags(listing: Listing, decision: Factor, column: str, lenient: bool) -> Array:
    """The chosen slot, or for a `many` each slot's flag. A `lenient` reading allows rows with no flag."""
    lines, span = listing.lines, decision.cell.span
    flags = listing.of_slots(cells.bools(lines, column, span, lenient=True))
    chosen, unreadable = flags == 1, flags == cells.UNREADABLE
    count, is_blank = np.count_nonzero(chosen, axis=0), np.isnan(flags).all(axis=0)
    if (wrong := unreadable & (count > 0) if lenient else unreadable).any():
        fault = cells.unreadable(lines, column, listing.at[wrong], BOOL_OPTIONS, span)
        raise DataError(replace(fault, hint=_HINT))
    if decision.domain.many:
        _refuse_partly_blank(listing, decision, column, flags, is_blank)
        return np.where(is_blank, np.nan, np.where(unreadable.any(axis=0), cells.UNREADABLE, chosen))
    faults = [_several(listing, decision, column, chosen, count > 1)] if (count > 1).any() else []
    if not lenient and len(rows := np.flatnonzero((count == 0) & ~is_blank)):
        faults.append(no_flag(listing, decision, column, rows))
    if faults:
        raise DataError(*faults)
    return np.where(is_blank, np.nan, np.where(count == 0, cells.UNREADABLE, chosen.argmax(axis=0)))


def _refuse_partly_blank(
    listing: Listing, decision: Factor, column: str, flags: Array, is_blank: Array
) -> None:
    """A blank beside an answer means "not chosen" only in a file that never writes 0 for that."""
    gaps = np.isnan(flags) & listing.present & ~is_blank
    if gaps.any():
        lines, at = listing.lines, listing.at[gaps]
        is_coded = as_text(lines.frame[column].gather(at)).fill_null("").str.strip_chars() != ""
        if (flags == 0).any() or is_blank.any() or is_coded.any():
            problem = "is blank, while other lines of its row have an answer"
            hint = "write 0 where the option was not chosen; a row whose lines are all blank is unobserved"
            raise DataError(lines.fault(column, at, problem, decision.cell.span, hint))


def no_flag(listing: Listing, decision: Factor, column: str, rows: Array) -> Diagnostic:
    place = listing.lines.places(listing.first_lines(rows))
    return Diagnostic(f"`{column.strip()}` flags no line of a row ({place})", decision.cell.span, _HINT)


def _several(listing: Listing, decision: Factor, column: str, chosen: Array, rows: Array) -> Diagnostic:
    lines, flagged = listing.lines, np.where(chosen[:, rows], listing.at[:, rows], len(listing.lines))
    firsts, seconds = np.sort(flagged, axis=0)[:2]
    other = f"{lines.unit} {lines.line(firsts[seconds.argmin()])}"
    message = f"`{column.strip()}` flags both {other} and another of its row ({lines.places(seconds)})"
    hint = f"{_HINT}. If several can be chosen, the decision's type is `many({listing.options})`"
    return Diagnostic(message, decision.cell.span, hint)
