"""Gathering the lines of a `long` file into rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from decisionlang import limits
from decisionlang.data import cells, selection
from decisionlang.data.columns import Wanted
from decisionlang.data.keys import key_codes, keys, refuse_blanks
from decisionlang.data.listing import Listing
from decisionlang.data.merging import merge
from decisionlang.data.table import Table, as_text
from decisionlang.data.words import as_number, folded, is_blank
from decisionlang.errors import DataError, Diagnostic, Span, counted
from decisionlang.graph.story import Keep, Long
from decisionlang.ops.types import Array


@dataclass
class LongRows(selection.Rows):
    """Rows are numbered in the order of their first lines, and `table` holds those lines."""

    long: Long
    lines: Table
    columns: selection.Columns
    option_column: str
    key_columns: list[str]
    plain: Mapping[str, Wanted]
    """The columns that have one value for a whole row."""
    values_per_line: int

    def __post_init__(self) -> None:
        self.key_columns = list(dict.fromkeys(self.key_columns))
        self.row_of, self.heads = _rows(self.lines, self.key_columns, self.long.span)
        self.table = self.lines.only([*self.key_columns, *self.plain]).take(self.heads)

    def _lines_of(self, rows: Array) -> tuple[Table, Array]:
        """The lines of these rows, and for each the position of its row among them."""
        if len(rows) == len(self.heads) and (rows[1:] > rows[:-1]).all():
            return self.lines, self.row_of
        positions = np.full(len(self.heads), -1)
        positions[rows] = np.arange(len(rows))
        positions = positions[self.row_of]
        used = positions >= 0
        return self.lines.take(used), positions[used]

    def holds(self, keep: Keep, rows: Array) -> Array:
        lines, row_of = self._lines_of(rows)
        on_lines = selection.holds(keep, lines, self.columns)
        verdict = np.zeros(len(rows), bool)
        verdict[row_of[on_lines]] = True
        if (split := verdict[row_of] & ~on_lines).any():
            message = f"this condition holds on some lines of a row and not on others ({lines.places(split)})"
            hint = "a row is kept or left out whole; to close one of its options, use `mask when`"
            raise DataError.of(message, keep.span, hint)
        return verdict

    def check(self, rows: Array) -> None:
        for column in self.key_columns:
            refuse_blanks(self.table.take(rows), column, self.long.span, "a key")
        plain = {column: want for column, want in self.plain.items() if column not in self.key_columns}
        if plain := {column: want for column, want in plain.items() if not want.optional}:
            lines, row_of = self._lines_of(rows)
            heads = self.heads[rows][row_of]
            faults = [self._varying(lines, heads, column, want.span) for column, want in plain.items()]
            if any(faults):
                raise DataError(*filter(None, faults))

    def _varying(self, lines: Table, heads: Array, column: str, span: Span | None) -> Diagnostic | None:
        own, first = lines.frame[column], self.lines.frame[column].gather(heads)
        if not len(doubtful := own.ne_missing(first).arg_true().to_numpy()):
            return None
        pairs = list(zip(*(as_text(each[doubtful]).fill_null("") for each in (own, first)), strict=True))
        differs = {pair: _meaning(pair[0], lines) != _meaning(pair[1], lines) for pair in set(pairs)}
        if not len(wrong := doubtful[[differs[pair] for pair in pairs]]):
            return None
        head = heads[lines.first(wrong)]
        other = f"`{text}`" if (text := self.lines.cell(head, column)) else "the empty cell"
        problem = f"differs from {other} on {lines.unit} {self.lines.line(head)}, which is of the same row"
        hint = (
            "a row has one value here, repeated on each of its lines; "
            f"a feature with a value for each option is declared as `name[{self.long.options}]`"
        )
        return lines.fault(column, wrong, problem, span, hint)

    def listing(self, rows: Array) -> Listing:
        (lines, row_of), column = self._lines_of(rows), self.option_column
        labels, codes = self._options(lines, column)
        pairs, order = row_of * len(labels) + codes, np.arange(len(lines))
        if (pairs[1:] <= pairs[:-1]).any():
            order = np.argsort(pairs, kind="stable")
            if (again := np.diff(pairs[order]) == 0).any():
                raise self._repeated(lines, column, order[:-1][again], order[1:][again])
            row_of = row_of[order]
        del pairs
        if self.long.options.are_slots:
            lengths = np.bincount(row_of)
            slots = np.arange(len(lines)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
            width = int(lengths.max())
        else:
            slots, width = codes[order], len(labels)
        self._check_size(width, len(rows))
        at = np.full((width, len(rows)), -1)
        at[slots, row_of] = order
        return Listing(self.long.options, lines, column, labels, codes.astype(np.int32), at)

    def _options(self, lines: Table, column: str) -> tuple[tuple[str, ...], Array]:
        options, span = self.long.options, self.long.span
        if options.are_slots:
            codes, labels = keys(lines, column, span, "an option")
            return tuple(labels), codes
        positions = cells.options(lines, column, options, span)
        if (blank := np.isnan(positions)).any():
            raise DataError(lines.fault(column, blank, "names no option", span, "fill it in"))
        return options.options, positions.astype(np.int64)

    def _repeated(self, lines: Table, column: str, earlier: Array, later: Array) -> DataError:
        first = lines.line(earlier[later.argmin()])
        problem = f"repeats the option on {lines.unit} {first}, which is of the same row"
        hint = (
            f"lines are one row if they share {' and '.join(f'`{key.strip()}`' for key in self.key_columns)}"
        )
        hint += f"; if `{self.long.key}` starts again for each person, name the person's column in `group`"
        return DataError(lines.fault(column, later, problem, self.long.span, hint))

    def _check_size(self, width: int, rows: int) -> None:
        if width * rows * (self.values_per_line + 1) > limits.TABLE_CELLS:
            size = f"{counted(rows, 'row')} of up to {counted(width, 'option')}"
            message = f"{size} need more than the limit of {limits.TABLE_CELLS:,} values"
            hint = "every row has room for as many options as the longest; fit a sample of rows or of options"
            raise DataError.of(message, self.long.span, hint)


def _meaning(text: str, table: Table) -> object:
    number = as_number(text)
    return None if is_blank(text, table.blank) else folded(text) if number is None else number


def _rows(lines: Table, columns: list[str], span: Span) -> tuple[Array, Array]:
    """Each line's row, and each row's first line."""
    lines = lines.only(columns)
    # A row's lines mostly stand together, so the keys are read once for each run of equal ones.
    opens = np.logical_or.reduce([cells.ne_missing(cells.shift()).to_numpy() for cells in lines.frame])
    opens[0] = True
    starts = np.flatnonzero(opens)
    runs = lines.take(starts)
    # A run with a blank key stays a row of its own, which `keep` may yet leave out.
    keyed, leaders = np.flatnonzero(selection.has_keys(runs, columns)), np.arange(len(runs))
    if len(keyed):
        runs = runs.take(keyed)
        examples, kinds = merge(
            [key_codes(runs, column, span, in_order=False)[0] for column in columns], len(runs)
        )
        leaders[keyed] = keyed[examples][kinds]
    leads = leaders == np.arange(len(leaders))
    return np.repeat((np.cumsum(leads) - 1)[leaders], np.diff(starts, append=len(lines))), starts[leads]
