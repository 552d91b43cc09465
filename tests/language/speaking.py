"""Asking a spec for values, as a user can."""

import numpy as np

import decisionlang as dl

ANY_DECISION = "\ndecision done: bool ~ uniform()"


def value_of(expression, above="", data=None, weights=None):
    """As numbers: [rows] for one value, and [rows, entries] for a table."""
    data = data or {}
    rows = len(next(iter(data.values()), [0]))
    model = dl.compile(f"{above}\nlet asked = 1 * ({expression}){ANY_DECISION}")
    return shown(model.filter(data | {"done": [1] * rows}, weights, show=["asked"]), "asked")


def shown(frame, name):
    if name in frame.columns:
        return frame[name].to_numpy()
    return np.column_stack([frame[column] for column in frame.columns if column.startswith(f"{name}[")])


def columns(name, options, table):
    return {f"{name}_{option}": np.asarray(table)[:, at] for at, option in enumerate(options)}
