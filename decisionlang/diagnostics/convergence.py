"""Whether a sampler's draws can be trusted, in numbers and in words.

The limits on R-hat and effective sample size are those of Vehtari et al. (2021).
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from decisionlang.diagnostics.summaries import FEWEST_DRAWS, Statistics
from decisionlang.errors import counted, listed

HIGHEST_RHAT = 1.01
LEAST_ESS_PER_CHAIN = 100
_STRAY_SHARE, _STRAY_RHAT, _STRAY_ESS_PER_CHAIN = 0.05, 1.05, 25
_RHAT_OF_SEPARATE_PEAKS = 1.1
_TOLERATED_DIVERGENT_SHARE = 0.005
_TOLERATED_SATURATED_SHARE = 0.05
_MOST_NAMES = 6
# The mean rank in density of the divergent draws, and its standard errors above a half, that show a funnel.
_RANK_IN_A_NECK, _CLEAR = 0.7, 2.5


@dataclass(frozen=True)
class Verdict:
    failures: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()

    @property
    def converged(self) -> bool:
        return not self.failures


def judge(
    entries: Mapping[str, Statistics],
    sample_stats: Mapping[str, np.ndarray],
    *,
    chains: int,
    draws: int,
    individual: Collection[str] = (),
) -> Verdict:
    """Judge the sampled entries, and the `diverging` and `reached_max_treedepth` flags of each draw.

    `individual` names the entries of `per` weights.
    """
    if not entries:
        return Verdict()
    if draws < FEWEST_DRAWS:
        return Verdict((f"{counted(draws, 'draw')} per chain cannot show convergence; try `--draws 1000`",))
    # An entry that the others determine is constant too, so only a standstill of all is a fault.
    moving = {name: entry for name, entry in entries.items() if entry.sd != 0}
    if not moving:
        return Verdict(("the sampler never left its starting point; try another `--seed` or `--init`",))
    strays = _strays({name: moving[name] for name in individual if name in moving}, chains)
    judged = {name: entry for name, entry in moving.items() if name not in strays}
    failures = [_broken(moving), _disagreement(judged, chains, draws), _scarcity(judged, chains, draws)]
    cautions = [_saturation(sample_stats.get("reached_max_treedepth"))]
    diverging = sample_stats.get("diverging")
    if diverging is not None and diverging.any():
        serious = diverging.mean() > _TOLERATED_DIVERGENT_SHARE
        (failures if serious else cautions).append(_divergences(diverging, serious))
    return Verdict(tuple(filter(None, failures)), tuple(filter(None, cautions)))


def restarts(abandoned: Sequence[float]) -> list[str]:
    """A note on the divergent draws that made a chain start again."""
    note = (
        f"{counted(len(abandoned), 'run')} diverged and started again at a safer setting; "
        "those draws are not among the kept ones"
    )
    return [note] if abandoned else []


def funnel(abandoned: Sequence[float], sample_stats: Mapping[str, np.ndarray]) -> list[str]:
    """A failure, where the divergent draws of all runs are among the densest.

    They then stand at a neck that the chains cannot enter. However few they are, and however clean the
    last run looks, the mass behind it is missing. `abandoned` holds the log densities of the discarded ones.
    """
    densities = sample_stats["lp"]
    divergent = np.append(abandoned, densities[sample_stats["diverging"]])
    if not len(divergent):
        return []
    rank = np.searchsorted(np.sort(densities, axis=None), divergent).mean() / densities.size
    if rank < max(_RANK_IN_A_NECK, 0.5 + _CLEAR / np.sqrt(12 * len(divergent))):
        return []
    return [
        f"{counted(len(divergent), 'draw')} diverged, counting those of abandoned runs, and mostly where the "
        "density is highest: the posterior has a funnel whose neck the chains cannot enter, so the estimates "
        "may be biased; try a prior that keeps a spread or a scale away from 0"
    ]


def _strays(entries: Mapping[str, Statistics], chains: int) -> set[str]:
    """The entries that miss the limits narrowly, if they are few. Among thousands, some do by chance."""

    def missing(rhat: float, ess: int) -> set[str]:
        return {
            name
            for name, entry in entries.items()
            if entry.rhat > rhat or min(entry.bulk_ess, entry.tail_ess) < ess * chains
        }

    names = missing(HIGHEST_RHAT, LEAST_ESS_PER_CHAIN)
    are_few = len(names) <= _STRAY_SHARE * len(entries)
    return names - missing(_STRAY_RHAT, _STRAY_ESS_PER_CHAIN) if are_few else set()


def _broken(entries: Mapping[str, Statistics]) -> str | None:
    names = [name for name, entry in entries.items() if not np.isfinite(entry.mean)]
    if not names:
        return None
    return f"some draws of {listed(names, most=_MOST_NAMES)} are not finite numbers; try a narrower prior"


def _disagreement(entries: Mapping[str, Statistics], chains: int, draws: int) -> str | None:
    rhats = {name: entry.rhat for name, entry in entries.items() if entry.rhat > HIGHEST_RHAT}
    if not rhats:
        return None
    names = sorted(rhats, key=lambda name: -rhats[name])
    worst = rhats[names[0]]
    who = "the chains" if chains > 1 else "the early and late draws of the chain"
    advice = f"try `--draws {_more_draws(draws, 4)}`"
    if worst > _RHAT_OF_SEPARATE_PEAKS and draws >= LEAST_ESS_PER_CHAIN:
        advice = (
            "the posterior may have several peaks, or a ridge: try narrower priors, "
            f"pinning a weight with `--set`, or `--draws {_more_draws(draws, 4)}`"
        )
    return (
        f"{who} disagree about {listed(names, most=_MOST_NAMES)} "
        f"(R-hat up to {worst:.4g}; it should be at most {HIGHEST_RHAT}); {advice}"
    )


def _scarcity(entries: Mapping[str, Statistics], chains: int, draws: int) -> str | None:
    needed = LEAST_ESS_PER_CHAIN * chains
    sizes = {name: float(np.fmin(entry.bulk_ess, entry.tail_ess)) for name, entry in entries.items()}
    names = sorted((name for name in sizes if sizes[name] < needed), key=sizes.__getitem__)
    if not names:
        return None
    least = sizes[names[0]]
    part = "bulk" if entries[names[0]].bulk_ess == least else "tail"
    return (
        f"too few independent draws of {listed(names, most=_MOST_NAMES)} "
        f"({part} ESS as low as {int(least)}; it should be at least {needed}); "
        f"try `--draws {_more_draws(draws, min(2 * needed / least, 10))}`"
    )


def _more_draws(draws: int, factor: float) -> int:
    return int(np.ceil(draws * max(factor, 4) / 1000)) * 1000


def _divergences(diverging: np.ndarray, serious: bool) -> str:
    effect = "so the estimates may be biased" if serious else "so the tails may be off"
    return (
        f"{int(diverging.sum()):,} of {counted(diverging.size, 'draw')} diverged, {effect}; "
        "try narrower priors, or smoothing any sharp step that depends on a weight"
    )


def _saturation(saturated: np.ndarray | None) -> str | None:
    if saturated is None or saturated.mean() <= _TOLERATED_SATURATED_SHARE:
        return None
    return (
        f"{saturated.mean():.0%} of the draws reached the greatest tree depth, which makes sampling slow; "
        "try narrower priors on the weights that the data says little about"
    )
