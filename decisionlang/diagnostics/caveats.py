"""The reasons why a fitted number should not be read at face value, and how a table marks each."""

from __future__ import annotations

from typing import NamedTuple


class Caveat(NamedTuple):
    sign: str
    meaning: str
    unidentified: bool
    """Whether the number comes from the prior, or from where a search stopped, and not from the data."""


CAVEATS = {
    "unidentified": Caveat(
        "*", "The data cannot identify this number by itself. Do not read it as a finding.", True
    ),
    "separated": Caveat(">", "Only the prior limits this number: the data gives it no best value.", True),
    "prior": Caveat("?", "This is little more than the prior: the data says almost nothing about it.", True),
    "bound": Caveat("!", "This leans on a bound of its prior: the data would take it further.", False),
    "label": Caveat("~", "This belongs to interchangeable states: which is which is arbitrary.", False),
}
