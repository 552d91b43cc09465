"""Usage: logit_xlogit.py TRIPS.csv. Prints the log-likelihood and the estimates as JSON.

Polars reads the wide file, and NumPy lays it out in xlogit's long form, which is quicker than its own tools.
"""

import json
import sys

import numpy as np
import polars as pl
from xlogit import MultinomialLogit

MODES, FEATURES = ("walk", "bus", "train", "car"), ("time", "cost", "wait")

trips = pl.read_csv(sys.argv[1])
names = [f"asc[{mode}]" for mode in MODES[1:]] + [f"b_{feature}" for feature in FEATURES]
columns = np.empty((len(trips), len(MODES), len(names)))
columns[..., : len(MODES) - 1] = np.eye(len(MODES))[:, 1:]
for at, feature in enumerate(FEATURES, len(MODES) - 1):
    columns[..., at] = trips.select(f"{feature}_{mode}" for mode in MODES).to_numpy()
chosen = np.column_stack([(trips["choice"] == mode).to_numpy() for mode in MODES])
alternatives, ids = np.tile(np.arange(len(MODES)), len(trips)), np.arange(len(trips)).repeat(len(MODES))
del trips
model = MultinomialLogit()
model.fit(columns.reshape(-1, len(names)), chosen.ravel(), names, alternatives, ids, verbose=0)
estimates = dict(zip(names, model.coeff_.tolist(), strict=True))
print(json.dumps({"log_likelihood": model.loglikelihood, "estimates": estimates}))
