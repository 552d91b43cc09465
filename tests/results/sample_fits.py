"""Fits built from known numbers. `stored_fit` describes format_1.nc, so neither may ever change."""

import numpy as np
import polars as pl

from decisionlang.results.fit import Fit, GroupedFit, Quantity

MODE = ("Mode", ("train", "car"))
STAGE = ("Stage", ("calm", "angry"))


def quantity(name, values, *axes, kind="weight", fixed=False, unidentified=False, **errors):
    values = np.asarray(values, dtype=float)
    flags = (np.broadcast_to(flag, values.shape[2:]) for flag in (fixed, unidentified))
    return Quantity(name, kind, axes, values, *flags, **{key: np.array(sd) for key, sd in errors.items()})


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def posterior(*quantities, **fields):
    return Fit(method="nuts", quantities=quantities, rows=5000, **fields)


def healthy():
    return posterior(
        quantity("ratio", noise(2, 1000, seed=1), kind="report"),
        quantity("enough", 50 + noise(2, 1000, seed=2), kind="threshold", unidentified=True),
        quantity("asc", noise(2, 1000, 2) * [1, 0], MODE, fixed=[False, True]),
    )


def optimum(method="mle", **fields):
    asc = quantity("asc", [[[1.5, 0]]], MODE, fixed=[False, True], sd=[0.25, np.nan], robust_sd=[0.5, np.nan])
    edge = quantity("edge", [[0]], sd=np.nan, unidentified=True)
    return Fit(method=method, quantities=(asc, edge), rows=6768, log_likelihood=-5331.252, **fields)


def stored_fit():
    sampled = posterior(
        quantity("transition", np.arange(24).reshape(2, 3, 2, 2), STAGE, STAGE),
        quantity("draw", [[1, 2, 3], [4, 5, 6]], kind="threshold", unidentified=True),
        quantity("Stage", [[1, np.inf, 3], [np.nan, 5, 6]], kind="report"),
        converged=False,
        warnings=["too few draws"],
        notes=["2 rows left out"],
        sample_stats={"diverging": np.array([[True, False, False]] * 2), "step_size": np.array([0.5, 0.25])},
        sources={"main.dec": 'include "größe.dec"\n', "größe.dec": "set Stage { calm, angry }\n"},
        data=pl.DataFrame({"id": ["007", None], "gold": [1.5, 2.0], "move": [True, False]}),
        options={"chains": 2, "set": {"w": 0.5}, "where": None},
        seed=2**63 + 1,
    )
    return GroupedFit("treatment", {"a/b": sampled, "": optimum()})
