"""Small random studies in which a linear program says which weights have no best value."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, special


@dataclass
class Design:
    spec: str
    data: dict
    names: list
    margins: np.ndarray
    """[inequalities, weights]: the likelihood rises with each of these, and with nothing else."""
    log_likelihood: object
    """Of the weights, with the margins that are given as true taken to be infinite."""

    def __post_init__(self):
        self.units = abs(self.margins).max(axis=0)
        rows = self.margins / np.where(self.units, self.units, 1)
        count, size = rows.shape
        self.is_full_rank = np.linalg.matrix_rank(rows) == size
        found = optimize.linprog(
            np.r_[np.zeros(size), -np.ones(count)],
            np.hstack([-rows, np.eye(count)]),
            np.zeros(count),
            bounds=[(None, None)] * size + [(0, 1)] * count,
        )
        self.certain = found.x[size:] > 0.5
        rest = np.vstack([rows[~self.certain], np.zeros(size)])
        self.known = linalg.orth(rest.T)
        self.separated = {
            name
            for name, row in zip(self.names, linalg.null_space(rest), strict=True)
            if abs(row).sum() > 1e-7
        }

    def sound(self):
        """Each other weight's estimate and standard error, in the limit."""
        basis = self.known / self.units[:, None]
        if len(self.separated) == len(self.names):
            return {}

        def loss(point):
            return -self.log_likelihood(np.where(self.certain, np.inf, self.margins @ basis @ point))

        start = self.known.T @ (self.units * [name.startswith("g") for name in self.names])
        best = optimize.minimize(loss, start, method="Powell", tol=1e-12).x
        steps = 1e-3 * np.eye(len(best))
        hessian = [
            [loss(best + a + b) - loss(best + a - b) - loss(best - a + b) + loss(best - a - b) for a in steps]
            for b in steps
        ]
        errors = np.sqrt(np.diag(basis @ np.linalg.inv(np.array(hessian) / 4e-6) @ basis.T).clip(0))
        found = zip(self.names, basis @ best, errors, strict=True)
        return {name: (estimate, sd) for name, estimate, sd in found if name not in self.separated}


def _unit(rng):
    return 10.0 ** rng.choice([-5, 0, 0, 5])


def binary(rng, law):
    """A factor of four levels, some of which may always go one way."""
    level, x, unit = np.arange(48) % 4, rng.normal(size=48), _unit(rng)
    yes = rng.logistic(size=48) < x + rng.choice([0, 0, 0, 9, -9], 4)[level]
    design = np.column_stack([np.ones(48), x * unit, level[:, None] == [1, 2, 3]])
    spec = f"""set Level {{ 0..3 }} feature x feature level: Level
    weight c ~ normal(0, 3) weight w ~ normal(0, {3 / unit:f}) weight k[Level except 0] ~ normal(0, 3)
    decision yes: bool ~ {law}(c + w * x + k[level])"""
    chance = {"logistic": special.log_expit, "probit": special.log_ndtr}[law]
    return Design(
        spec,
        {"x": x * unit, "level": level, "yes": yes},
        ["c", "w", "k[1]", "k[2]", "k[3]"],
        design * np.where(yes, 1, -1)[:, None],
        lambda margins: chance(margins).sum(),
    )


def menu(rng, law):
    """Five options with a constant each, of which some are never chosen."""
    x, unit = rng.normal(size=(60, 5)), _unit(rng)
    chosen = (x + rng.choice([0, 0, 0, -30], 5) + rng.gumbel(size=x.shape)).argmax(axis=1)
    design = np.dstack([x * unit, np.tile(np.eye(5)[:, 1:], (60, 1, 1))])
    margins = (design[np.arange(60), chosen][:, None] - design)[np.arange(5) != chosen[:, None]]
    spec = f"""set Way {{ 0..4 }} feature x[Way]
    weight w ~ normal(0, {3 / unit:f}) weight k[Way except 0] ~ normal(0, 3)
    decision way: Way ~ {"softmax(w * x + k)" if law == "softmax" else "nested(w * x + k, Way < 2, 1)"}"""
    return Design(
        spec,
        {f"x_{at}": x[:, at] * unit for at in range(5)} | {"way": chosen},
        ["w", "k[1]", "k[2]", "k[3]", "k[4]"],
        margins,
        lambda margins: -np.log1p(np.exp(-margins).reshape(60, 4).sum(axis=1)).sum(),
    )


def ratings(rng, _):
    """Four grades, of which the lowest or highest may be unused, and fans who may give only the top."""
    x, unit, fan = rng.normal(size=80), _unit(rng), np.arange(80) % 8 == 0
    cuts = [rng.choice([-1, -30]), 0, rng.choice([1, 1, 30])]
    grade = np.searchsorted(cuts, x + rng.choice([0, 15]) * fan + rng.logistic(size=80))
    score, below = np.column_stack([x * unit, fan, np.zeros((80, 3))]), np.tril(np.ones((3, 5)), 2)
    below[:, :2] = 0
    upper, lower = grade < 3, grade > 0
    margins = np.vstack([below[grade[upper]] - score[upper], score[lower] - below[grade[lower] - 1]])

    def log_likelihood(margins):
        chances = np.ones(80)
        chances[upper] -= special.expit(-margins[: upper.sum()])
        chances[lower] -= special.expit(-margins[upper.sum() :])
        return np.log(chances.clip(1e-300)).sum()

    spec = f"""set Grade {{ 0..3 }} feature x, fan
    weight w ~ normal(0, {3 / unit:f}) weight v, cut ~ normal(0, 3) weight g1, g2 ~ halfnormal(2)
    decision grade: Grade ~ ordered(w * x + v * fan, cut, g1, g2)"""
    data = {"x": x * unit, "fan": fan * 1.0, "grade": grade}
    return Design(spec, data, ["w", "v", "cut", "g1", "g2"], margins, log_likelihood)


def players(rng, _):
    """A constant and a bonus for each of four players, who may always take the bonus or always say yes."""
    player, x, bonus = np.arange(120) % 4, rng.normal(size=120), np.arange(120) % 3 == 0
    own = rng.choice([0, 0, 0, 0, 12], (2, 4))
    yes = rng.logistic(size=120) < x + own[0, player] + own[1, player] * bonus
    is_own = player[:, None] == np.arange(4)
    return Design(
        """group id feature x, bonus weight w ~ normal(0, 3) weight u, v per id ~ normal(0, 3)
        decision yes: bool ~ logistic(w * x + u + v * bonus)""",
        {"id": player, "x": x, "bonus": bonus * 1.0, "yes": yes},
        ["w", *(f"{name}[{at}]" for name in "uv" for at in range(4))],
        np.column_stack([x, is_own, is_own * bonus[:, None]]) * np.where(yes, 1, -1)[:, None],
        lambda margins: special.log_expit(margins).sum(),
    )


KINDS = [
    (binary, "logistic"),
    (binary, "probit"),
    (menu, "softmax"),
    (menu, "nested"),
    (ratings, "ordered"),
    (players, "per"),
]
