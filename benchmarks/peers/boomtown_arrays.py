"""BoomTown's data as an expert would prepare it, with all that reads no weight done once."""

import numpy as np

DIRECTIONS = ("north", "south", "east", "west")
SCALES = ("w_gold", "w_rock", "w_gold_distance", "w_rock_distance")
THRESHOLDS = ("enough_gold", "enough_rock")
LOG_BOUNDS = np.log(0.01), np.log(100)


def load(path):
    """Returns (gold around, rock around, moved), and (pull, push, closed, chosen) as [directions, moves]."""
    rows = np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")

    def table(name):
        return np.array([rows[f"{name}_{direction}"] for direction in DIRECTIONS], float)

    def pull(kind):
        return np.divide(
            table(kind), table(f"{kind}_distance"), np.zeros((4, len(rows))), where=table(kind) > 0
        )

    blocked, moved = table("obstacle") == 1, rows["move"] == 1
    free = ~blocked.all(axis=0)
    chosen = np.array([rows["direction"] == direction for direction in DIRECTIONS], float)
    moves = rows["gold_around"][free] * 1.0, rows["rock_around"][free] * 1.0, moved[free] * 1.0
    directions = pull("gold"), pull("rock"), np.where(blocked, -1e30, 0.0), chosen
    return moves, tuple(np.ascontiguousarray(each[:, moved]) for each in directions)
