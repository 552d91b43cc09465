"""One game as a timeline: what was said, what was played, and the belief in each expert."""

from __future__ import annotations

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

_MOVE_COLOURS = {"cooperates": "#8fc9b0", "defects": "#b5452b"}
_INCHES_PER_LINE = 0.23


def draw_timeline(game: pl.DataFrame) -> Figure:
    """`game` holds one game's rounds in order, beside the columns that `filter` gives for them."""
    phrases = _phrases(game, "ssharp_says", "S#") | _phrases(game, "partner_says", "partner")
    experts = [column[len("expert[") : -1] for column in game.columns if column.startswith("expert[")]
    heights = [max(len(phrases), 1), 3, len(experts)]
    figure = Figure(figsize=(11, 2.2 + _INCHES_PER_LINE * sum(heights)), layout="constrained")
    speech, moves, beliefs = figure.subplots(3, 1, sharex=True, height_ratios=heights)
    figure.suptitle(f"A simulated game: S# against {game['partner'][0].replace('_', ' ')}")
    _draw_speech(speech, phrases)
    _draw_moves(moves, game)
    _draw_beliefs(beliefs, game, experts)
    return figure


def _phrases(game: pl.DataFrame, column: str, speaker: str) -> dict[str, list[int]]:
    rounds: dict[str, list[int]] = {}
    for number, message in game.select("round", column).iter_rows():
        for phrase in (message or "").split():
            rounds.setdefault(f"{speaker}: {phrase}", []).append(number)
    return rounds


def _draw_speech(axes: Axes, phrases: dict[str, list[int]]) -> None:
    for line, (phrase, rounds) in enumerate(phrases.items()):
        axes.scatter(
            rounds, [line] * len(rounds), s=26, color="C0" if phrase.startswith("S#") else "C1", zorder=2
        )
    _label(axes, "Speech", list(phrases))
    axes.grid(color="0.92")


def _draw_moves(axes: Axes, game: pl.DataFrame) -> None:
    defects = game.select(pl.col("ssharp_action", "partner_action") == "d").to_numpy().T
    _cells(axes, game, defects, ListedColormap(list(_MOVE_COLOURS.values())))
    missed = game.filter(pl.col("action_predicted") != pl.col("ssharp_action"))["round"]
    marks = axes.scatter(missed, np.zeros(len(missed)), marker="x", s=26, color="black", label="mispredicted")
    _label(axes, "Actions", ["S#", "partner"])
    _legend(axes, [*(Patch(color=colour, label=move) for move, colour in _MOVE_COLOURS.items()), marks])


def _draw_beliefs(axes: Axes, game: pl.DataFrame, experts: list[str]) -> None:
    mesh = _cells(axes, game, game.select(f"expert[{name}]" for name in experts).to_numpy().T, "Blues")
    lines = [experts.index(name) for name in game["true_expert"]]
    marks = axes.scatter(game["round"], lines, s=12, color="C1", label="true expert")
    _label(axes, "Belief in each expert, once S# has acted", experts)
    _legend(axes, [marks])
    axes.figure.colorbar(mesh, cax=axes.inset_axes((1.02, 0, 0.015, 0.8)), label="probability")
    axes.set_xlabel("round")


def _cells(axes: Axes, game: pl.DataFrame, values: np.ndarray, colours: str | ListedColormap) -> QuadMesh:
    lines = np.arange(len(values))
    return axes.pcolormesh(
        game["round"], lines, values, cmap=colours, vmin=0, vmax=1, edgecolor="white", lw=0.5
    )


def _label(axes: Axes, title: str, lines: list[str]) -> None:
    axes.set_title(title, loc="left", fontsize=10)
    axes.set_yticks(range(len(lines)), [line.replace("_", " ") for line in lines], fontsize=9)
    axes.set_ylim(max(len(lines), 1) - 0.5, -0.5)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _legend(axes: Axes, handles: list[Artist]) -> None:
    axes.legend(
        handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9, borderaxespad=0.2
    )
