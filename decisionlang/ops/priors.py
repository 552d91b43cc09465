"""Every prior: its parameters, range, density and random draws."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from decisionlang.ops.library import Library
from decisionlang.ops.types import Array

_INF = float("inf")
_LOG_ROOT_TAU = math.log(math.tau) / 2
_LIMITS = {"min": -_INF, "max": _INF}

log_gamma = np.vectorize(math.lgamma, otypes=[float])


@dataclass(frozen=True)
class Prior:
    """Each function takes the parameters in order, the keyword ones last."""

    parameters: tuple[str, ...]
    bounds: Callable[..., tuple[Array, Array]]
    log_kernel: Callable[..., Array]
    """(library, value, …): the part of the log density that depends on the value, but for `powers`."""
    log_normaliser: Callable[..., Array]
    centre: Callable[..., Array]
    draw: Callable[..., Array] | None
    """(generator, …), with the parameters spread to the shape that is wanted."""
    positive: tuple[str, ...] = ()
    keywords: dict[str, float] = field(default_factory=dict)
    defaults: tuple[float, ...] = ()
    """The parameters' values where the call gives none."""
    log_scale: bool = False
    """It is even in the logarithm of the value."""
    powers: Callable[..., tuple[Array, ...]] = lambda *_: ()
    """Those of the distances to the lower and upper bound, which are precise only as logarithms."""

    def allows(self, parameters: Sequence[Array]) -> Array:
        low, high = self.bounds(*parameters)
        allowed = np.less(low, high)
        for name, values in zip(self.parameters, parameters, strict=False):
            allowed = allowed & np.isfinite(values) & ((values > 0) | (name not in self.positive))
        return allowed


def _anywhere(*_: Array) -> tuple[float, float]:
    return -_INF, _INF


def _above_zero(*_: Array) -> tuple[float, float]:
    return 0.0, _INF


def _last_two(*parameters: Array) -> tuple[Array, Array]:
    return parameters[-2], parameters[-1]


def _level(xp: Library, x: Array, *_: Array) -> Array:
    return xp.zeros_like(x)


def _log_mass(df: Array, mean: Array, sd: Array, low: Array, high: Array) -> Array:
    """The log of what truncation leaves of a Student t, or of a normal where `df` is infinite."""
    if np.isinf(low).all() and np.isinf(high).all():
        return 0.0
    from scipy.special import log_ndtr, stdtr

    start, end = (low - mean) / sd, (high - mean) / sd
    # The lower tail is the precise one.
    start, end = np.where(start > 0, -end, start), np.where(start > 0, -start, end)
    below, within = (log_ndtr(x) if np.isinf(df).all() else np.log(stdtr(df, x)) for x in (start, end))
    return within + np.log(-np.expm1(below - within))


def _inside(mean: Array, sd: Array, low: Array, high: Array) -> Array:
    margin = np.minimum(sd, high - low) / 2
    return np.clip(mean, low + margin, high - margin)


def _draw_t(rng: np.random.Generator, df: Array, mean: Array, sd: Array, low: Array, high: Array) -> Array:
    from scipy.special import log_ndtr, ndtri_exp, stdtr, stdtrit

    side, share = np.where(low > mean, -1.0, 1.0), rng.random(mean.shape)
    start, end = side * (low - mean) / sd, side * (high - mean) / sd
    if np.isinf(df).all():
        standard = ndtri_exp(np.logaddexp(np.log1p(-share) + log_ndtr(start), np.log(share) + log_ndtr(end)))
    else:
        standard = stdtrit(df, (1 - share) * stdtr(df, start) + share * stdtr(df, end))
    return mean + side * sd * standard


def _jeffreys_normaliser(low: Array, high: Array) -> Array:
    width = np.log(high) - np.log(low)
    return np.where(np.isfinite(width), np.log(width), 0.0)


PRIORS: dict[str, Prior] = {
    "normal": Prior(
        ("mean", "sd"),
        _last_two,
        lambda xp, x, mean, sd, low, high: -(((x - mean) / sd) ** 2) / 2,
        lambda mean, sd, low, high: np.log(sd) + _LOG_ROOT_TAU + _log_mass(_INF, mean, sd, low, high),
        _inside,
        lambda rng, *rest: _draw_t(rng, _INF, *rest),
        positive=("sd",),
        keywords=_LIMITS,
    ),
    "student_t": Prior(
        ("df", "mean", "sd"),
        _last_two,
        lambda xp, x, df, mean, sd, low, high: -(df + 1) / 2 * xp.log1p(((x - mean) / sd) ** 2 / df),
        lambda df, mean, sd, low, high: (
            log_gamma(df / 2)
            - log_gamma((df + 1) / 2)
            + np.log(sd * np.sqrt(df * np.pi))
            + _log_mass(df, mean, sd, low, high)
        ),
        lambda df, *rest: _inside(*rest),
        _draw_t,
        positive=("df", "sd"),
        keywords=_LIMITS,
    ),
    "halfnormal": Prior(
        ("sd",),
        _above_zero,
        lambda xp, x, sd: -((x / sd) ** 2) / 2,
        lambda sd: np.log(sd / 2) + _LOG_ROOT_TAU,
        lambda sd: sd / 2,
        lambda rng, sd: np.abs(rng.standard_normal(sd.shape)) * sd,
        positive=("sd",),
    ),
    "lognormal": Prior(
        ("mu", "sigma"),
        _above_zero,
        lambda xp, x, mu, sigma: -(((xp.log(x) - mu) / sigma) ** 2) / 2 - xp.log(x),
        lambda mu, sigma: np.log(sigma) + _LOG_ROOT_TAU,
        lambda mu, sigma: np.exp(mu),
        lambda rng, mu, sigma: rng.lognormal(mu, sigma),
        positive=("sigma",),
    ),
    "exponential": Prior(
        ("rate",),
        _above_zero,
        lambda xp, x, rate: -rate * x,
        lambda rate: -np.log(rate),
        lambda rate: 1 / rate,
        lambda rng, rate: rng.exponential(1 / rate),
        positive=("rate",),
    ),
    "gamma": Prior(
        ("shape", "rate"),
        _above_zero,
        lambda xp, x, shape, rate: -rate * x,
        lambda shape, rate: log_gamma(shape) - shape * np.log(rate),
        lambda shape, rate: shape / rate,
        lambda rng, shape, rate: rng.gamma(shape, 1 / rate),
        positive=("shape", "rate"),
        powers=lambda shape, rate: (shape - 1,),
    ),
    "beta": Prior(
        ("a", "b"),
        lambda a, b: (0.0, 1.0),
        _level,
        lambda a, b: log_gamma(a) + log_gamma(b) - log_gamma(a + b),
        lambda a, b: a / (a + b),
        lambda rng, a, b: rng.beta(a, b),
        positive=("a", "b"),
        powers=lambda a, b: (a - 1, b - 1),
    ),
    "uniform": Prior(
        ("low", "high"),
        _last_two,
        _level,
        lambda low, high: np.log(high - low),
        lambda low, high: (low + high) / 2,
        lambda rng, low, high: low + rng.random(low.shape) * (high - low),
    ),
    "jeffreys": Prior(
        ("low", "high"),
        _last_two,
        lambda xp, x, low, high: -xp.log(x),
        _jeffreys_normaliser,
        lambda low, high: np.where(np.isfinite(high), np.sqrt(low * high), 1.0),
        lambda rng, low, high: low * (high / low) ** rng.random(low.shape),
        positive=("low",),
        defaults=(0.0, _INF),
        log_scale=True,
    ),
    "flat": Prior((), _anywhere, _level, lambda: 0.0, lambda: 0.0, None),
    # The entries of a Dirichlet have one density together, which is worked out with their transform.
    "dirichlet": Prior(
        ("concentration",),
        lambda concentration: (0.0, 1.0),
        _level,
        lambda concentration: 0.0,
        lambda concentration: concentration,
        None,
        positive=("concentration",),
    ),
}
