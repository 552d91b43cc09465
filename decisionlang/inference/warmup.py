"""Warm-up: a short one that is checked, and a full one for where the check fails."""

from collections.abc import Callable

import numpy as np

from decisionlang.inference.chain import Chain, Draws
from decisionlang.inference.metric import Dense

SETTLE, TRIAL = 30, 120
MISFIT_LIMIT = 0.1
TARGETS = (0.8, 0.95, 0.99)
WINDOWS = (15, 20, 30, 50, 85, 150, 300)
FINAL, CHECK = 100, 150


def short(chain: Chain) -> bool:
    """Try the chain's metric as it is, and say whether the posterior is as near normal as that assumes."""
    chain.step = normal_step(len(chain.point.position))
    chain.tune(SETTLE, TARGETS[0])
    chain.step = normal_step(len(chain.point.position))
    trial = chain.draw(TRIAL, gradients=True)
    accepted = trial.stats["acceptance_rate"].mean() > 0.7
    return bool(accepted and not trial.stats["diverging"].any() and _misfit(chain, trial) < MISFIT_LIMIT)


def normal_step(dimension: int) -> float:
    return min(1.0, 1.55 * dimension**-0.25)


def full(chain: Chain, expect: Callable[[int], None]) -> float:
    """Learn the metric in growing windows, then the step size. Returns the target acceptance rate."""
    expect(sum(WINDOWS))
    for count in WINDOWS:
        window = chain.tune(count, TARGETS[0])
        if len(np.unique(window.stats["lp"])) > 3:
            chain.metric = chain.metric.refitted(window.positions, window.gradients)
    for target in TARGETS:
        expect(FINAL + CHECK)
        chain.tune(FINAL, target)
        if not chain.draw(CHECK).stats["diverging"].any():
            break
    return target


def _misfit(chain: Chain, draws: Draws) -> float:
    """Whitened, a normal's gradient is minus its position. This is the worst coordinate's departure."""
    assert isinstance(chain.metric, Dense)
    residuals = np.linalg.solve(chain.metric.root, draws.positions.T).T + chain.metric.force(draws.gradients)
    return float(np.linalg.norm(residuals - residuals.mean(axis=0), ord=2) ** 2 / len(residuals))
