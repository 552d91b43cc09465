"""What a story means, by listing every hidden path in plain Python. Nothing here imports the package."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

UNSEEN, NOT_TAKEN = "?", "none"
LEVELS = ("id", "game", "row")


class Term(NamedTuple):
    """Spec text beside its meaning: `of(values)`, or for a distribution `of(values, open_options)`."""

    text: str
    of: Callable


@dataclass
class Line:
    kind: str
    """`state`, `update`, `decision`, `memory`, `remember` or `report`."""
    name: str
    text: str
    term: Term
    options: tuple = ()
    """For a `many`, every subset."""
    per: str = "game"
    when: Term | None = None
    mask: Term | None = None

    @property
    def is_many(self):
        return frozenset() in self.options

    def happens(self, values):
        return self.when is None or self.when.of(values)

    def chances(self, values):
        open_options = [each for each in self.options if not (self.mask and self.mask.of(values, each))]
        return self.term.of(values, open_options)

    def ways(self, values, opens):
        """Each value that the line can give its name, and how likely it is."""
        if self.kind in ("state", "memory") and self.per not in opens:
            return {values[self.name]: 1.0}
        if not self.happens(values):
            return {
                (frozenset() if self.is_many else None) if self.kind == "decision" else values[self.name]: 1.0
            }
        if self.kind in ("memory", "remember", "report"):
            return {self.term.of(values): 1.0}
        return {option: chance for option, chance in self.chances(values).items() if chance > 0}


class Path(NamedTuple):
    chance: float
    values: dict
    marks: tuple
    """What each state and report was on each row so far."""


class TooManyPaths(Exception):
    pass


@dataclass
class Truth:
    """Columns are keyed by (id, game, round), and then by their names in `filter`."""

    log_likelihood: float = 0.0
    by_row: dict = field(default_factory=dict)
    filtered: dict = field(default_factory=lambda: defaultdict(dict))
    smoothed: dict = field(default_factory=lambda: defaultdict(dict))
    paths: dict = field(default_factory=dict)


def key(row):
    return row["id"], row["game"], row["round"]


def label(option):
    return str(option).lower()


def sequences(rows):
    return [list(each) for _, each in itertools.groupby(sorted(rows, key=key), lambda row: row["id"])]


def changes(row, neighbour):
    """The levels at which two rows lie in different groups."""
    if neighbour is None:
        return LEVELS
    return LEVELS[1:] if row["game"] != neighbour["game"] else LEVELS[2:]


def entered(lines, values, row, opens):
    decisions = [line.name for line in lines if line.kind == "decision"]
    before = {} if "game" in opens else {name: values[name] for name in [*decisions, "x", "cue"]}
    return values | {"previous": before, "x": row["x"], "cue": row["cue"]}


def last_decision(lines):
    return max(at for at, line in enumerate(lines) if line.kind == "decision")


def _marked(lines, at):
    """The states and reports that `filter` gives just after this line."""
    last = last_decision(lines)
    places = {"state": lambda own: max(own, last), "report": lambda own: own}
    return [line for own, line in enumerate(lines) if line.kind in places and places[line.kind](own) == at]


def _fits(line, cell, value, values):
    if cell == UNSEEN:
        return True
    return not line.happens(values) if cell == NOT_TAKEN else cell == value


def _shares(line, pairs):
    """The columns for (value, weight) pairs; NaN if there are none."""
    totals = defaultdict(float)
    for value, weight in pairs:
        totals[value] += weight
    whole = sum(totals.values()) or math.nan
    if not line.options:
        return {line.name: sum(value * weight for value, weight in totals.items()) / whole}
    if line.is_many:
        return {
            f"{line.name}[{word}]": sum(weight for words, weight in totals.items() if word in words) / whole
            for word in sorted(frozenset().union(*line.options))
        }
    return {f"{line.name}[{label(option)}]": totals[option] / whole for option in line.options}


def _within_likeliest(paths, lines, via):
    state = next((line for line in lines if line.kind == "state" and line.name == via), None)
    if state is None:
        return paths
    parts = [[path for path in paths if path.values[via] == option] for option in state.options]
    totals = [sum(path.chance for path in part) for part in parts]
    return next(part for part, total in zip(parts, totals, strict=True) if total >= max(totals) * (1 - 1e-12))


def _is_moot(lines, at, closes):
    """An update after the last decision leads nowhere once its state, and all that reads it, has ended."""
    line = lines[at]
    if line.kind != "update" or at < last_decision(lines) or line.per not in closes:
        return False
    return all(
        _is_moot(lines, later, closes)
        for later in range(at + 1, len(lines))
        if lines[later].kind != "report" and line.name in re.findall(r"\w+", lines[later].text)
    )


def is_read(lines, decision):
    """The best path takes a value for a blank decision only if something reads it."""
    others = (line.text for line in lines if line is not decision)
    is_named = any(decision.name in re.findall(r"\w+", text) for text in others)
    return is_named or f"previous({decision.name}" in decision.text


def _follow(lines, rows, weights, via, truth, most, skip_moot):
    paths, total = [Path(1.0, dict(weights), ())], 1.0
    for before, row, after in zip([None, *rows], rows, [*rows[1:], None], strict=False):
        opens, columns = changes(row, before), truth.filtered[key(row)]
        paths = [path._replace(values=entered(lines, path.values, row, opens)) for path in paths]
        for at, line in enumerate(lines):
            if skip_moot and _is_moot(lines, at, changes(row, after)):
                continue
            if line.kind == "decision":
                within = [p for p in _within_likeliest(paths, lines[:at], via) if line.happens(p.values)]
                columns |= _shares(
                    line, [(v, p.chance * c) for p in within for v, c in line.chances(p.values).items()]
                )
            is_summed = skip_moot and row.get(line.name) == UNSEEN and not is_read(lines, line)
            paths = [
                Path(path.chance * chance, path.values | {line.name: value}, path.marks)
                for path in paths
                for value, chance in ({None: 1.0} if is_summed else line.ways(path.values, opens)).items()
                if line.kind != "decision" or _fits(line, row[line.name], value, path.values)
            ]
            if len(paths) > most:
                raise TooManyPaths
            for mark in _marked(lines, at):
                within = _within_likeliest(paths, lines[:at], via if mark.kind == "report" else None)
                columns |= _shares(mark, [(path.values[mark.name], path.chance) for path in within])
                paths = [path._replace(marks=(*path.marks, path.values[mark.name])) for path in paths]
        total, earlier = sum(path.chance for path in paths), total
        truth.by_row[key(row)] = math.log(total / earlier)
    return paths


def enumerate_paths(lines, rows, weights, via=None, most=math.inf, skip_moot=False):
    truth = Truth()
    marks = [mark for at in range(len(lines)) for mark in _marked(lines, at)]
    for sequence in sequences(rows):
        paths = _follow(lines, sequence, weights, via, truth, most, skip_moot)
        truth.log_likelihood += math.log(sum(path.chance for path in paths))
        places = list(itertools.product(map(key, sequence), marks))
        for at, (place, mark) in enumerate(places):
            truth.smoothed[place] |= _shares(mark, [(path.marks[at], path.chance) for path in paths])
        states = {(place, mark.name): at for at, (place, mark) in enumerate(places) if mark.kind == "state"}
        best = defaultdict(float)
        for path in paths:
            route = tuple(label(path.marks[at]) for at in states.values())
            best[route] = max(best[route], path.chance)
        truth.paths[tuple(states)] = best
    return truth
