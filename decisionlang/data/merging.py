"""Finding the distinct rows among columns of numbers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from decisionlang.ops.types import Array

_WIDEST_KEY = 2**62


class Merged(NamedTuple):
    examples: Array
    """One row of each kind."""
    kinds: Array
    """The kind of each row. Kinds are numbered in the order of their values."""


def merge(tables: Iterable[Array], count: int) -> Merged:
    """Each table has the rows along its last axis, or length 1 there if all rows agree."""
    key, width = np.zeros(count, np.int64), 1
    for table in tables:
        if table.shape[-1] != count or count < 2:
            continue
        for column in table.reshape(-1, count):
            digits, base = _digits(column)
            if width * base > _WIDEST_KEY:
                key, width = _compact(key, width)
            key *= base
            key += digits
            width *= base
            if width > count**2:
                key, width = _compact(key, width)
                if width == count:
                    return _merged(key, width)
    return _merged(*_compact(key, width))


def _merged(kinds: Array, width: int) -> Merged:
    examples = np.empty(width, np.int64)
    examples[kinds[::-1]] = np.arange(len(kinds) - 1, -1, -1)
    return Merged(examples, kinds)


def _digits(column: Array) -> tuple[Array, int]:
    """Small whole numbers that differ where the values do. They need no sorting where the values are such."""
    low, high = column.min(), column.max()
    if np.isnan(low):
        blank = np.isnan(column)
        digits, base = _digits(np.where(blank, 0.0, column))
        return np.where(blank, base, digits), base + 1
    if low >= -(2**31) and high <= 2**31 and float(high) - float(low) <= 4 * len(column):
        whole = column.astype(np.int64)
        if column.dtype.kind != "f" or (whole == column).all():
            return whole - int(low), int(high) - int(low) + 1
    values, digits = np.unique(column, return_inverse=True)
    return digits, len(values)


def _compact(key: Array, width: int) -> tuple[Array, int]:
    if width > 8 * len(key) + 1024:
        values, kinds = np.unique(key, return_inverse=True)
        return kinds, len(values)
    present = np.zeros(width, bool)
    present[key] = True
    return (np.cumsum(present) - 1)[key], int(present.sum())
