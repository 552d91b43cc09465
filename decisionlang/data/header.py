"""Telling a header from a title or a row, and choosing the columns to keep."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from decisionlang.data.columns import Wanted
from decisionlang.data.words import folded
from decisionlang.errors import DataError

HEADER_SEARCH_LINES = 100


class Likeness(NamedTuple):
    """How much a row looks like the header; the greatest wins."""

    wanted_names: int
    heads_several_columns: bool
    as_wide_as_next_row: bool
    has_several_names: bool


class Selection:
    """The columns that a reader should keep."""

    def __init__(self, wanted: Sequence[Wanted], all_columns: bool) -> None:
        self._names = {folded(spelling) for want in wanted for spelling in want.spellings}
        required = [want for want in wanted if not want.optional] or wanted
        self._required = [set(map(folded, want.spellings)) for want in required]
        self._all_columns = all_columns

    def likeness(self, cells: Sequence[str], next_width: int | None = None) -> Likeness:
        names = set(map(folded, cells)) - {""}
        fits, several = next_width in (None, len(cells)), len(names) > 1
        return Likeness(len(names & self._names), fits and several, fits, several)

    def is_met_by(self, cells: Sequence[str]) -> bool:
        names = set(map(folded, cells))
        return all(names & spellings for spellings in self._required)

    def kept(self, header: Sequence[str], place: str) -> dict[int, str]:
        """The position of each column to keep, and a name that no other has."""
        positions: dict[str, int] = {}
        for position, name in enumerate(header):
            is_wanted = folded(name) in self._names
            if is_wanted and name in positions:
                raise DataError.of(
                    f"columns {positions[name] + 1} and {position + 1} are both called `{name}` ({place})",
                    hint="rename or remove one of them",
                )
            if is_wanted or self._all_columns:
                while name in positions or (not name and self._all_columns):
                    name = f"{name or 'column'}_{position + 1}"
                    name += "_" * (name in header)
                positions[name] = position
        # A frame needs a column to have a length.
        return {position: name for name, position in positions.items()} or dict(enumerate(header[:1]))
