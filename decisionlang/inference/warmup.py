"""Warm-up as a ladder: the cheapest setting that passes its checks and then draws without diverging."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from decisionlang.inference.chain import Chain, Draws
from decisionlang.inference.metric import Dense, Split

SHORT, SETTLING = 150, 30
NEAR_NORMAL, VERY_NEAR_NORMAL = 0.15, 0.03  # Limits on the misfit.
WINDOWS = (15, 20, 30, 50, 85, 150, 300)
MANY = 150  # Above this dimension, a short run cannot measure the misfit.
EASY_WINDOW, EASY_STEPS = 85, 10
FINAL, PROBE, CHECK = 150, 10, 300
SPLIT_WINDOWS, SPLIT_TARGET, FEW_STEPS = (20, 60, 60), 0.8, 40
SPLIT = sum(SPLIT_WINDOWS)
TROUGH = (0.6, 1.0)  # Step sizes that give less for their cost than the lower end; see `_normal_steps`.
USUAL_TARGET, HIGH_TARGET, HIGHEST_TARGET = 0.85, 0.95, 0.99


@dataclass(frozen=True)
class Warmup:
    kind: Literal["short", "full"]
    draws: int  # Every transition that was not kept.
    target_acceptance: float | None  # None where the step size comes from the dimension.


def run(chain: Chain, draws: int, at_mode: bool, expect: Callable[[int], None]) -> tuple[Draws, Warmup]:
    """Warm up and draw. `expect` hears how many transitions are left whenever the plan changes."""
    if isinstance(chain.metric, Split) or (at_mode and len(chain.point.position) > MANY):
        expect(SPLIT + draws)
        if _tuned_briefly(chain) and (kept := chain.keep_unless_divergent(draws)) is not None:
            return kept, Warmup("short", chain.transitions - draws, SPLIT_TARGET)
    elif at_mode:
        expect(SHORT + draws)
        for step in _normal_steps(chain):
            expect(draws)
            chain.step = step
            if (kept := chain.keep_unless_divergent(draws)) is not None:
                return kept, Warmup("short", chain.transitions - draws, None)
    expect(sum(WINDOWS) + FINAL + PROBE + draws)
    _learn_metric(chain, may_stop_early=at_mode)
    expect(FINAL + PROBE + draws)
    target = USUAL_TARGET
    _learn_step(chain, target)
    if (kept := chain.keep_unless_divergent(draws)) is None:
        target = _learn_cautious_step(chain, lambda count: expect(count + draws))
        # These draws stand whatever happens: retrying until a run is clean would hide a real warning.
        kept = chain.keep(draws)
    return kept, Warmup("full", chain.transitions - draws, target)


def _normal_steps(chain: Chain) -> Iterator[float]:
    """Try the mode's metric, and offer step sizes, longest first, if the posterior is near normal.

    On a whitened normal NUTS is at its best when a whole tree just passes half an orbit: 3 steps of about
    1.1, or 7 of about 0.6. Tuning for an acceptance rate tends to land in the trough between the two.
    """
    size = len(chain.point.position)
    chain.step = careful = 0.6 if size <= 60 else 0.55
    trial = chain.warm(SHORT)
    if trial.stats["diverging"][SETTLING:].any() or trial.stats["acceptance_rate"][SETTLING:].mean() < 0.65:
        return
    misfit = _misfit(chain, trial.positions[SETTLING:], trial.gradients[SETTLING:])
    if misfit < VERY_NEAR_NORMAL and size <= 20:
        yield 1.15 if size <= 10 else 1.05
    if misfit < NEAR_NORMAL:
        yield careful


def _tuned_briefly(chain: Chain) -> bool:
    """Whether the first metric of a large or hierarchical model is good enough to need little more."""
    settling, measuring, last = SPLIT_WINDOWS
    chain.step = min(0.6, 1.5 * len(chain.point.position) ** -0.25)
    chain.warm(settling, SPLIT_TARGET)
    window = chain.warm(measuring, SPLIT_TARGET)
    if isinstance(chain.metric, Split):
        chain.metric = chain.metric.refitted(window.positions, window.gradients)
    steps = chain.warm(last, SPLIT_TARGET).stats["n_steps"]
    chain.step = _off_the_orbit(chain.step)
    return bool(np.median(steps[last // 2 :]) < FEW_STEPS)


def _off_the_orbit(step: float) -> float:
    """Where a tree falls just short of half an orbit, its double spans a whole one and misses the U-turn."""
    for steps in (7, 15, 31):
        if 0.86 < (part := step * steps / np.pi) < 1.04:
            return (1.04 if part > 0.97 else 0.86) * np.pi / steps
    return step


def _misfit(chain: Chain, positions: np.ndarray, gradients: np.ndarray) -> float:
    """Whitened, a normal's position plus gradient is constant. This is its variance along the worst axis."""
    assert isinstance(chain.metric, Dense)
    residuals = np.linalg.solve(chain.metric.root, positions.T).T + chain.metric.force(gradients)
    return float(np.linalg.norm(residuals - residuals.mean(axis=0), ord=2) ** 2 / len(residuals))


def _learn_metric(chain: Chain, may_stop_early: bool) -> None:
    for count in WINDOWS:
        window = chain.warm(count, 0.8)
        if len(np.unique(window.stats["lp"])) > 3:
            chain.metric = chain.metric.refitted(window.positions, window.gradients)
        # Short trees show that the metric fits already, and the long windows would add little.
        is_easy = window.stats["n_steps"].mean() < EASY_STEPS and not window.stats["diverging"][PROBE:].any()
        if may_stop_early and count >= EASY_WINDOW and is_easy:
            return


def _learn_step(chain: Chain, target: float) -> None:
    usual = np.median(chain.warm(FINAL, target).stats["n_steps"])
    if TROUGH[0] < chain.step < TROUGH[1]:
        chain.step = TROUGH[0]
    # At a few step sizes a tree spans whole orbits, so NUTS misses its U-turns and runs on.
    if chain.warm(PROBE).stats["n_steps"].mean() > 2 * usual:
        chain.step *= 0.85


def _learn_cautious_step(chain: Chain, expect: Callable[[int], None]) -> float:
    expect(FINAL + PROBE + CHECK)
    _learn_step(chain, HIGH_TARGET)
    if chain.keep_unless_divergent(CHECK) is not None:
        return HIGH_TARGET
    expect(FINAL + PROBE)
    _learn_step(chain, HIGHEST_TARGET)
    return HIGHEST_TARGET
