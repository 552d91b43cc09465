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

_VAGUE = (0.0, 3.0)


@dataclass(frozen=True)
class Prior:
    """Each function takes the parameters in order, the keyword ones last."""

    parameters: tuple[str, ...]
    bounds: Callable[..., tuple[Array, Array]]
    log_kernel: Callable[..., Array]
    """(library, value, …): the part of the log density that depends on the value, but for `powers`."""
    log_normaliser: Callable[..., Array]
    """(library, …)"""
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
    sketch: Callable[..., tuple[Array, Array]] = lambda xp, *_: _VAGUE
    """(library, …): the mean and sd of a similar normal on the unbounded scale. Only speed depends on it."""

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


def _log_mass(
    xp: Library, log_cdf: Callable[[Array], Array], mean: Array, sd: Array, *limits: Array
) -> Array:
    """The log of what truncation leaves of a symmetric distribution."""
    if all(np.isinf(limit).all() for limit in limits):
        return 0.0
    start, end = (
        xp.where(np.isinf(limit), limit, (np.where(np.isinf(limit), 0.0, limit) - mean) / sd)
        for limit in limits
    )
    # The lower tail is the precise one.
    below, within = log_cdf(xp.where(start > 0, -end, start)), log_cdf(xp.where(start > 0, -start, end))
    return within + xp.log(-xp.expm1(below - within))


def _student_t_normaliser(xp: Library, df: Array, mean: Array, sd: Array, low: Array, high: Array) -> Array:
    def log_cdf(x: Array) -> Array:
        from scipy.special import stdtr

        return np.log(stdtr(df, x))

    whole = xp.log_gamma(df / 2) - xp.log_gamma((df + 1) / 2) + xp.log(sd * xp.sqrt(df * np.pi))
    return whole + _log_mass(xp, log_cdf, mean, sd, low, high)


def _sketch_bell(xp: Library, mean: Array, sd: Array, low: Array, high: Array) -> tuple[Array, Array]:
    if np.isinf(low).all() and np.isinf(high).all():
        return mean, sd
    above, below = np.isfinite(low), np.isfinite(high)
    edge = np.where(above, low, np.where(below, high, 0.0))
    inside = np.where(above, 1.0, -1.0) * (mean - edge)
    # The mode of the distance from the limit, on a log scale, and the curvature there.
    peak = (inside + xp.sqrt(inside**2 + 4 * sd**2)) / 2
    one_sided = xp.log(peak), sd / xp.sqrt(peak**2 + sd**2)
    middle, width = (
        xp.where(above != below, one, xp.where(above, vague, plain))
        for one, vague, plain in zip(one_sided, _VAGUE, (mean, sd), strict=True)
    )
    return middle, width


def sketch_beta(xp: Library, a: Array, b: Array) -> tuple[Array, Array]:
    return xp.log(a / b), xp.sqrt(1 / a + 1 / b)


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


def _jeffreys_normaliser(xp: Library, low: Array, high: Array) -> Array:
    width = np.log(high) - np.log(low)
    return np.where(np.isfinite(width), np.log(width), 0.0)


PRIORS: dict[str, Prior] = {
    "normal": Prior(
        ("mean", "sd"),
        _last_two,
        lambda xp, x, mean, sd, low, high: -(((x - mean) / sd) ** 2) / 2,
        lambda xp, mean, sd, *limits: (
            xp.log(sd) + _LOG_ROOT_TAU + _log_mass(xp, xp.log_normal_cdf, mean, sd, *limits)
        ),
        _inside,
        lambda rng, *rest: _draw_t(rng, _INF, *rest),
        positive=("sd",),
        keywords=_LIMITS,
        sketch=_sketch_bell,
    ),
    "student_t": Prior(
        ("df", "mean", "sd"),
        _last_two,
        lambda xp, x, df, mean, sd, low, high: -(df + 1) / 2 * xp.log1p(((x - mean) / sd) ** 2 / df),
        _student_t_normaliser,
        lambda df, *rest: _inside(*rest),
        _draw_t,
        positive=("df", "sd"),
        keywords=_LIMITS,
        sketch=lambda xp, df, *rest: _sketch_bell(xp, *rest),
    ),
    "halfnormal": Prior(
        ("sd",),
        _above_zero,
        lambda xp, x, sd: -((x / sd) ** 2) / 2,
        lambda xp, sd: xp.log(sd / 2) + _LOG_ROOT_TAU,
        lambda sd: sd / 2,
        lambda rng, sd: np.abs(rng.standard_normal(sd.shape)) * sd,
        positive=("sd",),
        sketch=lambda xp, sd: (xp.log(sd / 2), 1.0),
    ),
    "lognormal": Prior(
        ("mu", "sigma"),
        _above_zero,
        lambda xp, x, mu, sigma: -(((xp.log(x) - mu) / sigma) ** 2) / 2 - xp.log(x),
        lambda xp, mu, sigma: xp.log(sigma) + _LOG_ROOT_TAU,
        lambda mu, sigma: np.exp(mu),
        lambda rng, mu, sigma: rng.lognormal(mu, sigma),
        positive=("sigma",),
        sketch=lambda xp, mu, sigma: (mu, sigma),
    ),
    "exponential": Prior(
        ("rate",),
        _above_zero,
        lambda xp, x, rate: -rate * x,
        lambda xp, rate: -xp.log(rate),
        lambda rate: 1 / rate,
        lambda rng, rate: rng.exponential(1 / rate),
        positive=("rate",),
        sketch=lambda xp, rate: (-xp.log(2 * rate), 1.2),
    ),
    "gamma": Prior(
        ("shape", "rate"),
        _above_zero,
        lambda xp, x, shape, rate: -rate * x,
        lambda xp, shape, rate: xp.log_gamma(shape) - shape * xp.log(rate),
        lambda shape, rate: shape / rate,
        lambda rng, shape, rate: rng.gamma(shape, 1 / rate),
        positive=("shape", "rate"),
        powers=lambda shape, rate: (shape - 1,),
        sketch=lambda xp, shape, rate: (xp.log(shape / rate), shape**-0.5),
    ),
    "beta": Prior(
        ("a", "b"),
        lambda a, b: (0.0, 1.0),
        _level,
        lambda xp, a, b: xp.log_gamma(a) + xp.log_gamma(b) - xp.log_gamma(a + b),
        lambda a, b: a / (a + b),
        lambda rng, a, b: rng.beta(a, b),
        positive=("a", "b"),
        powers=lambda a, b: (a - 1, b - 1),
        sketch=sketch_beta,
    ),
    "uniform": Prior(
        ("low", "high"),
        _last_two,
        _level,
        lambda xp, low, high: np.log(high - low),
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
    "flat": Prior((), _anywhere, _level, lambda xp: 0.0, lambda: 0.0, None),
    # The entries of a Dirichlet have one density together, which is worked out with their transform.
    "dirichlet": Prior(
        ("concentration",),
        lambda concentration: (0.0, 1.0),
        _level,
        lambda xp, concentration: 0.0,
        lambda concentration: concentration,
        None,
        positive=("concentration",),
    ),
}
