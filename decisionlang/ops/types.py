"""Sets of options, and the types of values.

Every value is a float64 array with one axis per set and a last axis of rows (of length 1 where all
rows agree). A bool is 0 or 1 and an option is its position in its set; for a map, see `maps`.
NaN stands for a value that is blank or undefined, and spreads to whatever needs it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum
from typing import Any

Array = Any  # NumPy's or JAX's

NO_OPTION = -1.0
"""An option that is known to be absent, such as `previous(choice)` on a first row."""

NEWCOMER = ""
"""The label of whoever has not been seen. No cell can hold it, since it is blank."""


@dataclass(frozen=True)
class OptionSet:
    name: str
    options: tuple[str, ...]
    codes: tuple[tuple[str, ...], ...]
    """For each option, the other ways in which the data may write it."""
    low: int | None = None
    """The first option, where the set is a range of integers."""
    from_data: bool = False
    """Its options are whatever the data holds. Until that is read, it has only `NEWCOMER`."""
    are_slots: bool = False
    """Its options are the places in each row's own list, so one means nothing on another row."""

    def __len__(self) -> int:
        return len(self.options)

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name


BOOL_OPTIONS = OptionSet("bool", ("false", "true"), ((), ()))


class Kind(Enum):
    NUMBER = "number"
    BOOL = "bool"
    OPTION = "option"
    DISTRIBUTION = "distribution"
    MAP = "map"


@dataclass(frozen=True)
class Type:
    kind: Kind
    axes: tuple[OptionSet, ...] = ()
    options: OptionSet | None = None
    """The set that an option belongs to."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def over(self, axes: tuple[OptionSet, ...]) -> Type:
        return Type(self.kind, axes, self.options)

    def __str__(self) -> str:
        entry = self.options.name if self.options else self.kind.value
        return f"{entry}[{', '.join(map(str, self.axes))}]" if self.axes else entry


NUMBER = Type(Kind.NUMBER)
BOOL = Type(Kind.BOOL)
DISTRIBUTION = Type(Kind.DISTRIBUTION)


def option_type(options: OptionSet) -> Type:
    return BOOL if options is BOOL_OPTIONS else Type(Kind.OPTION, (), options)
