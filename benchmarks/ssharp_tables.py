"""Makes the tables of docs/ssharp.md from the data in the folder that DECISIONLANG_DATA names."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import decisionlang as dl
from decisionlang.bundled import SPECS
from decisionlang.results.fit import GroupedFit
from decisionlang.workflows import ssharp_comparisons as comparisons
from decisionlang.workflows.ssharp_games import GAME, WEIGHTS, promised, with_lies, without_talk

Tables = Iterator[tuple[str, pl.DataFrame]]
LAST_FITTED_SEED = 10
CONFIDENCE_CUTS = (0.6, 0.8, 0.95, 0.99)
# The weights that say how a player strays from S#. The rest stay as they were fitted to S#.
FITTED_TO_PEOPLE = ("slip", "drift", "shy", "doubt")


def simulated(folder: Path, weights: dict[str, Any]) -> Tables:
    games, model = _held_out(folder), dl.load(SPECS / "ssharp.dec")
    versions = {"talk": games, "no talk": without_talk(games)}
    summed = comparisons.predict(model, weights, versions)
    scores = (
        {"predicting": what, "given": given} | _scores(*_confidence(predicted, what))
        for what in comparisons.TRUTH
        for given, predicted in summed.items()
    )
    yield "Accuracy, log loss and calibration", pl.DataFrame(scores)
    for what in ("action", "plan"):
        yield f"Calibration of {what}s, with talk", _calibration(*_confidence(summed["talk"], what))
    yield "With and without talk", comparisons.talk_table(*summed.values())
    via_expert = comparisons.predict(model, weights, versions, via="expert")
    yield "The two methods", comparisons.methods_table(summed, via_expert)
    fixed = comparisons.predict_by_strategies(dl.load(SPECS / "fixed_strategies.dec"), games)
    yield "The fixed strategies", comparisons.strategies_table(summed["talk"], fixed)
    varied = comparisons.little_repetition(summed["talk"])
    fixed = {name: comparisons.little_repetition(each) for name, each in fixed.items()}
    yield f"Little repetition ({varied.n_unique(GAME)} games)", comparisons.strategies_table(varied, fixed)


def liars(folder: Path, weights: dict[str, Any]) -> Tables:
    games = _held_out(folder)
    players = {
        "honest": games,
        "lie in half of their messages": with_lies(games, seed=0),
        "lie in half of all rounds": with_lies(games, seed=0, breaks_silence=True),
    }
    honesty = json.loads((SPECS / "ssharp_liars_weights.json").read_text())
    trusting = _one_by_one("ssharp.dec", weights, players | {"no talk": without_talk(games)})
    wary = _one_by_one("ssharp_liars.dec", honesty | weights, players)
    broken = [each.select((promised() != pl.col("ssharp_action")).mean()).item() for each in players.values()]
    table = comparisons.liars_table(trusting, wary, trusting["no talk"])
    yield "Liars", table.with_columns(pl.Series("promises broken", broken) * 100)


def _one_by_one(spec: str, weights: Any, versions: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """Filtering all the versions at once would take several times the memory."""
    model = dl.load(SPECS / spec)
    return {
        name: comparisons.predict(model, weights, {name: games})[name] for name, games in versions.items()
    }


def people(folder: Path, weights: dict[str, Any]) -> Tables:
    """Each half of the people, odd and even ids, is predicted from a fit to the other half."""
    moves = pl.read_csv(folder / "df2011.csv").sort(pl.col("id") % 2, "id", "game", "period")
    games = without_talk(
        moves.select(
            partner="id", seed="game", round="period", ssharp_action="choice", partner_action="other_choice"
        )
    )
    ssharp, stranger = dl.load(SPECS / "ssharp.dec"), weights | {"stranger": 1}
    pinned = {name: value for name, value in stranger.items() if name not in FITTED_TO_PEOPLE}
    chances = {
        "tit-for-tat": moves["other_choice"].shift() == "c",
        "repeat own last move": moves["choice"].shift() == "c",
        "mixture of the 21 strategies": _crossed(dl.load(SPECS / "fixed_strategies.dec"), moves, "id")[
            "choice[c]"
        ],
        "S#, as fitted to S#": ssharp.filter(games, weights)["action[c]"],
        "S#, with the paper's prior": ssharp.filter(games, stranger)["action[c]"],
        "S#, with that prior, refitted": _crossed(ssharp, games, "partner", set=pinned)["action[c]"],
    }
    later = moves.with_columns(**chances).filter(pl.col("period") > 1)
    cooperated = later["choice"].to_numpy() == "c"
    people = later["id"].to_numpy()

    def by_person(name: str) -> np.ndarray:
        right = (later[name].to_numpy() >= 0.5) == cooperated
        return np.array([right[people == person].mean() for person in np.unique(people)])

    rows = []
    for name in chances:
        chance = later[name].to_numpy().astype(float)
        scores = _scores(np.maximum(chance, 1 - chance), (chance >= 0.5) == cooperated)
        p = comparisons.paired_p(by_person(name), by_person("tit-for-tat"))
        rows.append({"predictor": name} | scores | {"p against tit-for-tat": p})
    yield f"Real people ({len(later)} choices by {len(np.unique(people))} people)", pl.DataFrame(rows)


def _crossed(model: dl.Model, rows: pl.DataFrame, person: str, **options: Any) -> pl.DataFrame:
    even, odd = (rows.filter(pl.col(person) % 2 == parity) for parity in (0, 1))
    return pl.concat(
        model.filter(scored, _fitted(model, fitted, **options))
        for scored, fitted in ((even, odd), (odd, even))
    )


def _fitted(model: dl.Model, data: Any, **options: Any) -> dict[str, Any]:
    fit = model.fit(data, method="map", starts=1, **options)
    if not fit.converged:
        raise SystemExit(f"a fit did not converge: {fit.to_dict()['warnings']}")
    return options.get("set", {}) | fit.weights


def _held_out(folder: Path) -> pl.DataFrame:
    fair = pl.col("true_target").is_in(["cc-cc", "cd-dc"]).fill_null(False)
    games = pl.read_csv(folder / "ssharp.csv").filter(pl.col("seed") > LAST_FITTED_SEED)
    return games.with_columns(true_intent=pl.when(fair).then(pl.lit("fairness")).otherwise(pl.lit("payoff")))


def _confidence(predicted: pl.DataFrame, what: str) -> tuple[np.ndarray, np.ndarray]:
    """For a question with two answers: the probability of the one predicted, and whether it was right."""
    chances = predicted.select(column for column in predicted.columns if column.startswith(f"{what}["))
    right = predicted[f"{what}_predicted"] == predicted[comparisons.TRUTH[what]]
    return chances.to_numpy().max(axis=1), right.to_numpy()


def _scores(confidence: np.ndarray, right: np.ndarray) -> dict[str, float]:
    bands = _calibration(confidence, right)
    gaps = (bands["mean confidence"] - bands["right"]).abs().to_numpy()
    with np.errstate(divide="ignore"):
        loss = -np.log(np.where(right, confidence, 1 - confidence)).mean()
    error = np.average(gaps, weights=bands["rounds"].to_numpy())
    return {"accuracy": 100 * right.mean(), "log loss": loss, "calibration error": error}


def _calibration(confidence: np.ndarray, right: np.ndarray) -> pl.DataFrame:
    edges, band = (0.5, *CONFIDENCE_CUTS, 1), np.digitize(confidence, CONFIDENCE_CUTS)
    return pl.DataFrame(
        {
            "confidence": f"{edges[at]:.0%} to {edges[at + 1]:.0%}",
            "rounds": int((band == at).sum()),
            "mean confidence": 100 * confidence[band == at].mean(),
            "right": 100 * right[band == at].mean(),
        }
        for at in np.unique(band)
    )


def _markdown(table: pl.DataFrame) -> str:
    def cell(column: str, value: Any) -> str:
        if isinstance(value, float):
            is_small = column.split()[0] in ("p", "log", "judged")
            return format(value, ".3g" if is_small else ".1f")
        return "-" if value is None else str(value)

    lines = [table.columns, ["---"] * table.width]
    lines += [[cell(*each) for each in row.items()] for row in table.iter_rows(named=True)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    sections = {section.__name__: section for section in (simulated, liars, people)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=sections)
    parser.add_argument("fit", nargs="?", help="a saved fit of ssharp.dec; by default, the bundled weights")
    arguments = parser.parse_args()
    if not (folder := os.environ.get("DECISIONLANG_DATA")):
        parser.error("DECISIONLANG_DATA must name the folder that holds ssharp.csv and df2011.csv")
    if arguments.fit is None and arguments.section != "people":
        parser.error(f"the bundled weights have seen every game: give a fit to seeds 1 to {LAST_FITTED_SEED}")
    fit = dl.load_fit(arguments.fit) if arguments.fit else None
    if isinstance(fit, GroupedFit):
        parser.error("give one fit, made without `--by`")
    weights = fit.weights if fit else json.loads(WEIGHTS.read_text())
    for title, table in sections[arguments.section](Path(folder), weights):
        print(f"### {title}\n\n{_markdown(table)}\n", flush=True)


if __name__ == "__main__":
    main()
