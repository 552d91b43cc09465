"""Simulated games between agents made from the bundled specs, in the columns that `ssharp.dec` reads."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from decisionlang.bundled import SPECS
from decisionlang.model import Model

ROUNDS = 51
GAME = ("partner", "seed")
WEIGHTS = SPECS / "ssharp_weights.json"
# A phrase that commits its speaker to cooperate or to defect, in the Prisoner's Dilemma.
_PROMISES = {
    "c": r"always[:_]cc|(this_round:|now_)c",
    "d": r"you_will_pay|(this_round:|now_)d",
}


@dataclass(frozen=True)
class Partner:
    """A fixed strategy that sometimes slips, and sometimes proposes mutual cooperation."""

    strategy: str
    slip: float = 0.0
    proposing: float = 0.0

    @property
    def name(self) -> str:
        return "_".join(["noisy"] * bool(self.slip) + ["talking"] * bool(self.proposing) + [self.strategy])


def strategy_names() -> list[str]:
    return list(json.loads((SPECS / "fixed_strategies_weights.json").read_text())["share"])


def pure_strategy(strategy: str, slip: float = 0.0) -> dict[str, Any]:
    """Weights for `fixed_strategies.dec` that give one strategy the whole share."""
    return {"share": {name: float(name == strategy) for name in strategy_names()}, "slip": slip}


def play(ssharp: Model, strategies: Model, partner: Partner, seed: int) -> pl.DataFrame:
    """One game. The `true_*` columns are S#'s hidden state when it acts."""
    return pl.DataFrame(_rounds(ssharp, strategies, partner, seed))


def _rounds(ssharp: Model, strategies: Model, partner: Partner, seed: int) -> Iterator[dict[str, Any]]:
    player_seed, partner_seed, talk_seed = map(int, np.random.SeedSequence(seed).generate_state(3))
    player = ssharp.agent(WEIGHTS, seed=player_seed)
    bot = strategies.agent(pure_strategy(partner.strategy, partner.slip), seed=partner_seed)
    proposes = np.random.default_rng(talk_seed).random(ROUNDS) < partner.proposing
    for number in range(ROUNDS):
        says, heard = player.decide("says"), "always_cc" if proposes[number] else ""
        player.observe(heard=heard)
        action, reply = player.decide("action"), bot.decide("choice")
        expert = player.state("expert")
        yield {
            "partner": partner.name,
            "seed": seed,
            "round": number + 1,
            "ssharp_says": " ".join(says),
            "partner_says": heard,
            "ssharp_action": action,
            "partner_action": reply,
            "true_expert": expert,
            "true_plan": "leader" if expert.endswith("leader") else "follower",
            "true_intent": "fairness" if expert.startswith(("fair", "turns", "bouncer")) else "payoff",
        }
        player.observe(partner_action=reply)
        bot.observe(other_choice=action)
        player.next_row()
        bot.next_row()


def without_talk(games: pl.DataFrame) -> pl.DataFrame:
    """The same as `--hide says --hide heard`, but as data, so that one filter can serve both cases."""
    return games.with_columns(ssharp_says=pl.lit("?"), partner_says=pl.lit(""))


def with_lies(
    games: pl.DataFrame, seed: int, *, rate: float = 0.5, breaks_silence: bool = False
) -> pl.DataFrame:
    """The same moves, from a player who lies in `rate` of the rounds in which it speaks, or of all rounds.

    A lie is a real message from these games that promises the move which the player does not make.
    """
    rng = np.random.default_rng(seed)
    says, action = games["ssharp_says"].fill_null("").to_numpy(), games["ssharp_action"].to_numpy()
    promises = games.select(promised()).to_series().to_numpy()
    lying = (rng.random(len(games)) < rate) & ((says != "") | breaks_silence)
    told = says.copy()
    for move in _PROMISES:
        rounds = lying & (action != move)
        told[rounds] = rng.choice(says[promises == move], rounds.sum())
    return games.with_columns(ssharp_says=pl.Series(told, dtype=pl.String))


def promised() -> pl.Expr:
    """The move that a round's message promises, or null."""
    says = pl.col("ssharp_says")
    return pl.coalesce(
        pl.when(says.str.contains(words)).then(pl.lit(move)) for move, words in _PROMISES.items()
    )
