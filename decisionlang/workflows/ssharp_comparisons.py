"""The S# paper's comparisons between predictors, each with a paired test over games."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from decisionlang.model import Model
from decisionlang.workflows.ssharp_games import GAME, strategy_names

TRUTH = {"action": "ssharp_action", "plan": "true_plan", "intent": "true_intent"}
# The paper's "25% or fewer continuous repetition", read as a limit on the longest run of one move.
LONGEST_RUN = 0.25
_STRATEGY_SLIP = 0.1


def predict(
    model: Model, weights: Any, versions: Mapping[str, pl.DataFrame], via: str | None = None
) -> dict[str, pl.DataFrame]:
    """Each version of the games, beside its predictions. One filter serves all: compiling is slow."""
    stacked = pl.concat(
        games.with_columns(partner=f"{name} " + pl.col("partner")) for name, games in versions.items()
    )
    filtered = model.filter(stacked, weights, via=via).drop(*GAME, "round")
    starts = np.cumsum([0, *map(len, versions.values())])
    return {
        name: games.hstack(filtered.slice(start, len(games)))
        for (name, games), start in zip(versions.items(), starts, strict=False)
    }


def predict_by_strategies(strategies: Model, games: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """S#'s moves as each fixed strategy predicts them, and as an even `mixture` that learns within a game."""
    names = strategy_names()
    moves = games.select(
        id="partner", game="seed", period="round", choice="ssharp_action", other_choice="partner_action"
    ).with_columns(id=pl.format("{} {}", "id", "game"))
    even = {"share": dict.fromkeys(names, 1 / len(names)), "slip": _STRATEGY_SLIP}
    filtered = strategies.filter(moves, even)
    guesses = {name: np.where(filtered[f"cooperates[{name}]"], "c", "d") for name in names}
    guesses["mixture"] = filtered["choice_predicted"].to_numpy()
    return {name: games.with_columns(action_predicted=pl.Series(guess)) for name, guess in guesses.items()}


def accuracy_by_game(predicted: pl.DataFrame, what: str = "action") -> np.ndarray:
    right = pl.col(f"{what}_predicted") == pl.col(TRUTH[what])
    return predicted.group_by(GAME, maintain_order=True).agg(right=right.mean())["right"].to_numpy()


def paired_p(first: np.ndarray, second: np.ndarray) -> float | None:
    """Two-sided paired t-test. None where the differences do not vary, as the test is then undefined."""
    differences = first - second
    if len(differences) < 2 or np.ptp(differences) < 1e-12:
        return None
    return float(stats.ttest_1samp(differences, 0).pvalue)


def contrast(sides: Mapping[str, pl.DataFrame], what: str = "action") -> dict[str, Any]:
    """Two predictors' accuracy in per cent, under their names, and the paired test between them."""
    accuracies = {name: accuracy_by_game(predicted, what) for name, predicted in sides.items()}
    percentages = {name: 100 * float(each.mean()) for name, each in accuracies.items()}
    return percentages | {"p": paired_p(*accuracies.values())}


def methods_table(summed: Mapping[str, pl.DataFrame], via_expert: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    return pl.DataFrame(
        {"predicting": what, "given": given}
        | contrast({"over all states": summed[given], "via expert": via_expert[given]}, what)
        for what in TRUTH
        for given in via_expert
    )


def talk_table(talk: pl.DataFrame, no_talk: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame(
        {"predicting": what} | contrast({"with talk": talk, "without": no_talk}, what) for what in TRUTH
    )


def liars_table(
    trusting: Mapping[str, pl.DataFrame], wary: Mapping[str, pl.DataFrame], no_talk: pl.DataFrame
) -> pl.DataFrame:
    """For each kind of player: actions by `ssharp.dec`, by `ssharp_liars.dec`, and without talk."""
    return pl.DataFrame(
        {"players": players, "believing talk": 100 * float(accuracy_by_game(trusting[players]).mean())}
        | contrast({"honesty state": predicted, "ignoring talk": no_talk})
        | {"judged honest": _final_belief_in_honesty(predicted)}
        for players, predicted in wary.items()
    )


def _final_belief_in_honesty(predicted: pl.DataFrame) -> float:
    return round(float(predicted.group_by(GAME).last()["honest[true]"].to_numpy().mean()), 3)


def strategies_table(ours: pl.DataFrame, fixed: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Each strategy against the S# model, best first."""
    rows = (
        {"strategy": name} | contrast({"its accuracy": predicted, "S# model": ours})
        for name, predicted in fixed.items()
    )
    return pl.DataFrame(rows).sort("its accuracy", descending=True, maintain_order=True)


def little_repetition(games: pl.DataFrame) -> pl.DataFrame:
    """The games in which S# never holds one move for long."""
    longest = pl.col("ssharp_action").rle().struct.field("len").max()
    return games.filter((longest <= LONGEST_RUN * pl.len()).over(GAME))
