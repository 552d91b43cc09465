"""Which column of a table holds what a spec reads."""

from __future__ import annotations

import difflib
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from decisionlang.data.table import Table
from decisionlang.data.words import as_name, folded, written_forms
from decisionlang.errors import DataError, Diagnostic, Span, listed
from decisionlang.ops.types import OptionSet

_MOST_SUGGESTIONS = 12

Cells = Literal["text", "times", "codes", "numbers"]
"""What a column holds, from the kind whose spelling matters most to that whose spelling matters least."""


@dataclass(frozen=True)
class Wanted:
    label: str
    spellings: tuple[str, ...]
    span: Span | None = None
    optional: bool = False
    advice: str | None = None
    """The hint if the column is missing and no other looks like it."""
    shared: bool = False
    """Whether it may well be a column that is read for something else too."""
    cells: Cells = "text"
    is_key: bool = False
    """A key's name is its column's: it has no `from`."""


def spellings(name: str, pattern: str | None, entry: Sequence[tuple[OptionSet, int]]) -> tuple[str, ...]:
    """Every column name that may hold one entry of a feature, the most natural first."""
    stem = name if pattern is None else pattern
    if not entry:
        return (stem,)
    forms = [[word for word in written_forms(options)[index] if word.strip()] for options, index in entry]
    spell = _filled if "{}" in stem else _affixed
    return tuple(dict.fromkeys(text for words in itertools.product(*forms) for text in spell(stem, words)))


def _affixed(stem: str, words: tuple[str, ...]) -> list[str]:
    names = [
        "_".join((stem, *words)),
        "_".join((*words, stem)),
        ".".join((stem, *words)),
        *(f"{stem}[{joint.join(words)}]" for joint in (", ", ",", "][")),
    ]
    # A number needs no joint after a letter, as in `pf1`.
    head = "_".join((stem, *words[:-1]))
    if words[-1].isdigit() and not head[-1:].isdigit():
        names.append(head + words[-1])
    return names


def _filled(pattern: str, words: tuple[str, ...]) -> list[str]:
    """Each `{}` takes an option, and the last takes all that remain."""
    *leading, last = pattern.split("{}", len(words))
    early, late = words[: len(leading) - 1], words[len(leading) - 1 :]
    return [
        "".join(text + word for text, word in zip(leading, (*early, joint.join(late)), strict=True)) + last
        for joint in ("_", ".", "")
    ]


def find_columns(table: Table, wanted: Sequence[Wanted]) -> list[str | None]:
    """The column for each wanted value, or None for an optional one that is absent."""
    candidates = _candidates(table.frame.columns, wanted)
    faults = []
    missing: dict[Span | None, list[Wanted]] = defaultdict(list)
    for want, names in zip(wanted, candidates, strict=True):
        if len(names) > 1:
            message = f"{table.name} has more than one column for `{want.label}`: {listed(names)}"
            faults.append(Diagnostic(message, want.span, "rename or remove all but one"))
        elif not names and not want.optional:
            missing[want.span].append(want)
    taken = set(itertools.chain(*candidates))
    header = [name for name in table.header or table.frame.columns if name.strip()]
    spare = [name for name in header if name not in taken]
    faults += [_missing(table, wants, header, spare) for wants in missing.values()]
    if faults:
        raise DataError(*dict.fromkeys(faults))
    return [names[0] if names else None for names in candidates]


def _candidates(columns: Sequence[str], wanted: Sequence[Wanted]) -> list[list[str]]:
    alike, named = defaultdict(list), defaultdict(list)
    for column in columns:
        alike[folded(column)].append(column)
        named[as_name(column)].append(column)
    spelled_exactly = {spelling for want in wanted for spelling in want.spellings}
    candidates = []
    for want in wanted:
        spellings = list(map(folded, want.spellings))
        index = alike if any(text in alike for text in spellings) else named
        names = list(dict.fromkeys(name for text in spellings for name in index.get(text, ())))
        # Where the spec itself tells `x` from `X`, so may the table.
        own = [name for name in names if name in want.spellings or name not in spelled_exactly]
        candidates.append(own if any(name in want.spellings for name in names) else names)
    return candidates


def _missing(table: Table, wants: list[Wanted], header: list[str], spare: list[str]) -> Diagnostic:
    by_name = {want.spellings[0]: want for want in wants}
    nearest = {
        name: _nearest(want, header if want.shared else spare)
        for name, want in itertools.islice(by_name.items(), _MOST_SUGGESTIONS)
    }
    guesses = [f"`{match.strip()}` for `{name}`" for name, match in nearest.items() if match]
    hint: str | None
    if guesses:
        hint = f"did you mean {', '.join(guesses)}?"
        if wants[0].is_key:
            hint += " write `_` for a space in its name, or rename the column"
        elif not wants[0].shared:
            hint += ' `from "..."` names a column in the spec'
    elif wants[0].advice or not spare:
        hint = wants[0].advice
    else:
        hint = f"the columns that the spec does not read are {listed(map(str.strip, spare), most=30)}"
    message = f"{table.name} has no column {listed(by_name, last='or', most=100)}"
    return Diagnostic(message, wants[0].span, hint)


def _nearest(want: Wanted, columns: list[str]) -> str | None:
    names = {folded(column): column for column in columns}
    scored = [
        (difflib.SequenceMatcher(None, spelling, match).ratio(), match)
        for spelling in map(folded, want.spellings)
        for match in difflib.get_close_matches(spelling, names, n=1, cutoff=0.65)
    ]
    return names[max(scored)[1]] if scored else None
