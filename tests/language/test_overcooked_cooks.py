"""overcooked.dec on real cooks whom its bundled weights were not fitted to."""

import numpy as np
import polars as pl
from scipy.stats import entropy

import decisionlang as dl
from decisionlang.bundled import SPECS

LEFT_OUT = ["asymmetric_advantages", "inverse_marshmallow_experiment"]


def test_it_beats_any_rule_that_knows_only_the_last_action(real_data):
    """Repeating it and the action frequencies are such rules. The best one is read off these very moves."""
    source = real_data / "overcooked/moves.csv"
    moves = pl.read_csv(source).filter(pl.col("layout").is_in(LEFT_OUT)).sort("player", "t")
    moves = moves.with_columns(last=pl.col("action").shift().over("player"))
    pairs, lasts = (entropy(moves.group_by(keys).len()["len"]) for keys in (["last", "action"], ["last"]))
    model = dl.load(SPECS / "overcooked.dec")
    found = model.log_likelihood(source, SPECS / "overcooked_weights.json", where=f"layout in {LEFT_OUT}")
    assert np.isfinite(found) and -found / len(moves) < pairs - lasts - 0.2
