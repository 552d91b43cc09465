"""For each bundled spec, weights and made-up situations to simulate it with."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from decisionlang.bundled import SPECS
from decisionlang.workflows import boomtown_maps
from decisionlang.workflows import gallery_designs as designs


@dataclass(frozen=True)
class Example:
    design: Callable[[np.random.Generator], Mapping[str, Any] | pl.DataFrame]
    """The keys, and the features that the spec cannot draw for itself."""
    given: Mapping[str, Any] | str
    """The weights, or the bundled file that holds them."""

    @property
    def weights(self) -> Mapping[str, Any]:
        return json.loads((SPECS / self.given).read_bytes()) if isinstance(self.given, str) else self.given


def _named(names: str, *values: float) -> dict[str, float]:
    return dict(zip(names.split(), values, strict=True))


_ATTRIBUTES = " ".join(designs.ATTRIBUTES)

GALLERY = {
    "starter": Example(designs.rounds(player=20, round=25), _named("greed fear habit", 0.4, 1.5, 0.6)),
    "prospect": Example(
        designs.rounds(trial=1000),
        _named("curvature loss_aversion distortion sensitivity", 0.85, 2.2, 0.65, 0.2),
    ),
    "level_k": Example(
        designs.rounds(player=50, game=10),
        {"share": _named("0 1 2 3", 0.15, 0.45, 0.3, 0.1), "precision": 1.2},
    ),
    "ewa": Example(
        designs.rounds(player=30, round=40),
        _named("retention imagination lock_in sensitivity", 0.8, 0.4, 0.3, 1),
    ),
    "engagement": Example(
        designs.rounds(player=200, level=20),
        _named("keen_at_first tiring reviving quest_if_keen quest_if_bored", 0.85, 0.3, 0.2, 0.75, 0.15)
        | _named("quit_if_keen quit_if_bored", 0.01, 0.15),
    ),
    "bandit": Example(
        designs.bandit, _named("raw_rate_gain raw_rate_loss raw_sensitivity", -1.2, -0.4, -0.9)
    ),
    "swissmetro": Example(
        designs.journeys, {"asc": _named("train car", -0.7, -0.15), "b_time": -1.3, "b_cost": -1.1}
    ),
    "electricity": Example(
        designs.tariffs,
        {
            "typical": _named(_ATTRIBUTES, -1, -0.2, 2.4, 1.7, -9.8, -9.9),
            "spread": _named(_ATTRIBUTES, 0.2, 0.4, 1.9, 1.3, 2.5, 1.6),
        },
    ),
    "boomtown": Example(designs.mine_views, boomtown_maps.PLAYERS["rock-averse"]),
    "boomtown_map": Example(designs.mine_positions, boomtown_maps.PLAYERS["rock-averse"]),
    "overcooked": Example(designs.kitchen, "overcooked_weights.json"),
    "strategies": Example(
        designs.dilemmas,
        {"share": _named("alld allc grim tft wsls t2", 0.35, 0.1, 0.15, 0.3, 0.05, 0.05), "slip": 0.08},
    ),
    "fixed_strategies": Example(designs.dilemmas, "fixed_strategies_weights.json"),
    "talk": Example(designs.talks, _named("slip restless persuasion", 0.08, 0.1, 0.6)),
    "ssharp": Example(designs.partners, "ssharp_weights.json"),
    "ssharp_chicken": Example(designs.partners, "ssharp_weights.json"),
    "ssharp_liars": Example(designs.partners, "ssharp_liars_weights.json"),
}
