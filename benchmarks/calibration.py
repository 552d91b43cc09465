"""Simulation-based calibration of the sampler (Talts et al. 2018).

Draw weights from the prior, simulate decisions and fit. If the posterior is right, the rank of each true
weight among its posterior draws is uniform. The log-likelihood is ranked too, since a sampler that ignored
the data and returned the prior would pass on the weights alone.

    python benchmarks/calibration.py --replications 200
"""

from __future__ import annotations

import argparse
import logging
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track
from scipy import stats

import decisionlang as dl
from decisionlang.bundled import SPECS
from decisionlang.engine.compiling import compilations
from decisionlang.workflows.boomtown_maps import features

CHAINS, DRAWS = 2, 500
# Ranks among correlated draws pile up at both ends, so only every 20th draw is used.
THINNING = 20
RANKED_DRAWS = CHAINS * DRAWS // THINNING
FALSE_ALARM_RATE = 0.01
_BINS = 10

LAPSES = """
feature strength
weight sharpness ~ lognormal(1, 1)
weight lapse ~ beta(1, 6)
threshold enough ~ normal(0, 1)
decision act: bool ~ tremble(logistic(sharpness * (strength - enough)), lapse)
"""
PLAYERS = """
group id
feature price
weight typical, thrift ~ normal(0, 1)
weight spread ~ halfnormal(1)
weight doubt ~ halfnormal(0.5)
weight taste per id ~ normal(typical, spread)
weight care per id ~ lognormal(thrift / 2, doubt)
decision buy: bool ~ logistic(taste - care * price)
"""


@dataclass(frozen=True)
class Case:
    model: dl.Model
    features: Mapping[str, np.ndarray]
    priors: Mapping[str, Any]
    """SciPy's own distributions, so that a wrong prior in the engine shows."""
    populations: Callable[[Mapping[str, float]], Mapping[str, Any]] = lambda truth: {}
    """Those of the `per` weights. The first player's values are ranked."""


def boomtown(rows: int) -> Case:
    priors = dict.fromkeys(
        ["w_gold", "w_rock", "w_gold_distance", "w_rock_distance"], stats.loguniform(0.01, 100)
    )
    priors |= dict.fromkeys(["enough_gold", "enough_rock"], stats.norm(50, 25))
    return Case(dl.load(SPECS / "boomtown.dec"), features(rows, seed=0), priors)


def lapses(rows: int) -> Case:
    """On 30 rows, `sharpness` has a long tail, `lapse` leans on 0, and `enough` can have several peaks."""
    priors = {
        "sharpness": stats.lognorm(1, scale=np.e),
        "lapse": stats.beta(1, 6),
        "enough": stats.norm(0, 1),
    }
    return Case(dl.compile(LAPSES), {"strength": np.linspace(-2, 2, rows)}, priors)


def players(rows: int) -> Case:
    """Twenty players. With three rows each, the population makes a funnel."""
    priors = {
        "typical": stats.norm(),
        "thrift": stats.norm(),
        "spread": stats.halfnorm(),
        "doubt": stats.halfnorm(0, 0.5),
    }
    design = {"id": np.arange(rows) % 20, "price": np.random.default_rng(0).normal(size=rows)}

    def populations(truth: Mapping[str, float]) -> Mapping[str, Any]:
        return {
            "taste": stats.norm(truth["typical"], truth["spread"]),
            "care": stats.lognorm(truth["doubt"], scale=np.exp(truth["thrift"] / 2)),
        }

    return Case(dl.compile(PLAYERS), design, priors, populations)


CASES = {
    "boomtown": (boomtown, 1000),
    "boomtown-30": (boomtown, 30),
    "lapses-30": (lapses, 30),
    "players": (players, 800),
    "players-3": (players, 60),
}


def replicate(case: Case, rng: np.random.Generator) -> tuple[dict[str, int], bool]:
    """The rank of each true value, and whether the fit was judged to have converged."""
    truth = {name: prior.rvs(random_state=rng) for name, prior in case.priors.items()}
    labels = np.unique(case.features.get("id", [])).tolist()
    for name, population in case.populations(truth).items():
        truth[name] = population.rvs(len(labels), random_state=rng)

    def by_label(weights: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: dict(zip(labels, each, strict=True)) if np.ndim(each) else each
            for name, each in weights.items()
        }

    data_seed, fit_seed = map(int, rng.integers(2**31, size=2))
    data = case.model.simulate(case.features, by_label(truth), seed=data_seed)
    fit = case.model.fit(data, chains=CHAINS, draws=DRAWS, seed=fit_seed)
    draws = {name: np.concatenate(fit.draws[name][:, ::THINNING]) for name in truth}
    log_likelihood = case.model.bind(data).log_likelihood
    each_draw = (dict(zip(draws, values, strict=True)) for values in zip(*draws.values(), strict=True))
    draws["log-likelihood"] = np.array([log_likelihood(by_label(weights)) for weights in each_draw])
    truth["log-likelihood"] = log_likelihood(by_label(truth))
    firsts = ((name, np.ravel(truth[name])[0], draws[name].reshape(RANKED_DRAWS, -1)[:, 0]) for name in truth)
    return {name: _rank(true, drawn, rng) for name, true, drawn in firsts}, fit.converged


def _rank(true: float, draws: np.ndarray, rng: np.random.Generator) -> int:
    """Ties, as when all likelihoods round to 1, are broken at random."""
    return int((draws < true).sum() + rng.integers((draws == true).sum() + 1))


@dataclass(frozen=True)
class Calibration:
    positions: dict[str, np.ndarray]
    """Each rank, spread evenly over its own step of 0 to 1."""
    unconverged: int

    @property
    def p_values(self) -> dict[str, float]:
        """A shift shows in the positions, and a wrong width in their distances from the middle."""

        def p_value(positions: np.ndarray) -> float:
            tests = (stats.kstest(each, "uniform") for each in (positions, abs(2 * positions - 1)))
            return min(1.0, 2 * min(test.pvalue for test in tests))

        return {name: p_value(positions) for name, positions in self.positions.items()}

    @property
    def passed(self) -> bool:
        return min(self.p_values.values()) > FALSE_ALARM_RATE / len(self.positions)


def calibrate(case: Case, replications: int, seed: int = 0) -> Calibration:
    """Fits that did not converge count too: leaving them out would bias the ranks."""
    rng = np.random.default_rng(seed)
    console = Console(stderr=True)
    steps = track(
        range(replications), "fitting", console=console, transient=True, disable=not console.is_terminal
    )
    ranks, converged = zip(*(replicate(case, rng) for _ in steps), strict=True)
    positions = {
        name: (np.array([each[name] for each in ranks]) + rng.random(replications)) / (RANKED_DRAWS + 1)
        for name in ranks[0]
    }
    return Calibration(positions, converged.count(False))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--case", action="append", choices=CASES, help="repeatable; the default is all")
    parser.add_argument("--replications", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.getLogger("decisionlang").setLevel(logging.ERROR)
    passed = True
    for name in arguments.case or CASES:
        make, rows = CASES[name]
        start, compiled = time.perf_counter(), compilations()
        result = calibrate(make(rows), arguments.replications, arguments.seed)
        passed &= result.passed
        print(
            f"{name}: {'passed' if result.passed else 'FAILED'}; "
            f"{arguments.replications} fits of {rows} rows, "
            f"{result.unconverged} marked not converged, {compilations() - compiled} compilations, "
            f"{time.perf_counter() - start:.0f} s"
        )
        for quantity, p_value in result.p_values.items():
            counts = np.histogram(result.positions[quantity], _BINS, (0, 1))[0]
            print(f"  {quantity:16} p = {p_value:.3f}   ranks by tenth: {counts}", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
