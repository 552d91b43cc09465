"""Parquet, from a data file or from inside a saved fit."""

from __future__ import annotations

import polars as pl

from decisionlang.data.formats.content import Content
from decisionlang.data.formats.header import Selection
from decisionlang.data.table import Table, check_size
from decisionlang.errors import DataError

MARK = b"PAR1"


def read_parquet(content: Content, name: str, selection: Selection | None = None) -> Table:
    try:
        rows = pl.scan_parquet(content.source, glob=False, hive_partitioning=False)
        header = tuple(rows.collect_schema())
        kept = list(selection.kept(header, name) if selection else range(len(header)))
        check_size(name, rows.select(pl.len()).collect().item(), len(kept))
        frame = rows.select(pl.nth(kept)).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as fault:
        reason = str(fault).partition("\n")[0]
        raise DataError.of(f"cannot read {name} as Parquet: {reason}") from None
    return Table(frame, name, header=header, has_nulls=True)
