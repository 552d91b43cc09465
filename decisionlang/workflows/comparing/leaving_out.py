"""How well a fit predicts each unit that it has not seen: by PSIS, by fitting again, or by a penalty."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from decisionlang.data.weights import Values, draw_count
from decisionlang.engine.likelihood import Likelihood
from decisionlang.errors import DataError
from decisionlang.inference.blas import one_blas_thread
from decisionlang.ops.types import Array
from decisionlang.tasks.given import given
from decisionlang.workflows.comparing import pareto
from decisionlang.workflows.comparing.pointwise import Chunk, Pointwise
from decisionlang.workflows.reopening import Reopened

_FEWEST_DRAWS, _FEWEST_IN_TAIL = 50, 5
# Importance weights whose logarithms span less than this are as good as even, whatever their tail's shape.
_EVEN = 0.5
_SMOOTHED_ANYWAY = 1000


@dataclass(eq=False)
class Estimates:
    """One number for each unit."""

    count: int
    fitted: Array = field(init=False)
    """The log predictive density with the unit in the fit."""
    left_out: Array = field(init=False)
    pareto_k: Array = field(init=False)
    """NaN where no smoothing was needed."""
    doubtful: Array = field(init=False)
    """Unreliable, and not predicted by a new fit either."""
    k_limit: float = 0.7
    parameters: int = 0
    refits: int = 0
    unconverged: int = 0

    def __post_init__(self) -> None:
        self.fitted, self.left_out, self.pareto_k = np.full((3, self.count), np.nan)
        self.doubtful = np.zeros(self.count, bool)

    @property
    def unreliable(self) -> Array:
        return self.pareto_k > self.k_limit

    @np.errstate(invalid="ignore")
    def add(self, other: Estimates, units: Array) -> None:
        """Of another `--by` group. A unit may have rows in several, whose fits are independent."""
        for ours, theirs in ((self.fitted, other.fitted), (self.left_out, other.left_out)):
            ours[units] = np.where(np.isnan(ours[units]), 0.0, ours[units]) + theirs[units]
        self.pareto_k, self.k_limit = np.fmax(self.pareto_k, other.pareto_k), min(self.k_limit, other.k_limit)
        self.doubtful |= other.doubtful
        self.parameters += other.parameters
        self.refits += other.refits
        self.unconverged += other.unconverged


@np.errstate(divide="ignore")
def _log_mean(terms: Array) -> Array:
    """Of their exponentials, along each row. SciPy's `logsumexp` takes several times as long."""
    top = np.nan_to_num(terms.max(axis=1, keepdims=True), neginf=0.0)
    odds = terms - top
    return np.log(np.exp(odds, out=odds).mean(axis=1)) + top[:, 0]


@one_blas_thread()
def by_psis(
    pointwise: Pointwise, found: Estimates, rng: np.random.Generator, tick: Callable[[int, int], None]
) -> None:
    distinct = np.unique(pointwise.stand_ins)
    draws = pointwise.piece.draws(pointwise.draws_to_use(distinct))
    if (count := draw_count(draws)) < _FEWEST_DRAWS:
        message = f"leave-one-out needs at least {_FEWEST_DRAWS} draws, and a fit has {count}"
        raise DataError.of(message, hint="fit again with more `--draws`")
    found.k_limit = min(found.k_limit, 1 - 1 / np.log10(count))
    done = 0
    for chunk in pointwise.chunks(distinct, draws, rng):
        anyway = -(-len(chunk.units) * _SMOOTHED_ANYWAY // len(distinct))
        shares = np.minimum(pointwise.copies[chunk.units], 1)[:, None]
        found.fitted[chunk.units] = _log_mean(chunk.terms)
        found.left_out[chunk.units], found.pareto_k[chunk.units] = _smoothed(
            chunk, shares, anyway, found.k_limit
        )
        tick(done := done + len(chunk.units), len(distinct))
    for values in (found.fitted, found.left_out, found.pareto_k):
        values[pointwise.units] = values[pointwise.stand_ins]
    found.doubtful = found.unreliable


@np.errstate(all="ignore")
def _smoothed(chunk: Chunk, shares: Array, anyway: int, limit: float) -> tuple[Array, Array]:
    """Of a unit with several copies, one goes. The `anyway` least even units are smoothed, needed or not."""
    removed = chunk.divisors * shares
    lowest, spans = removed.min(axis=1, keepdims=True), np.ptp(removed, axis=1)
    chosen = spans > _EVEN
    chosen[np.argsort(spans)[-anyway:]] = True
    # Where the largest weight is reached time and again, there is no tail to fit.
    chosen[chosen] = (removed[chosen] - lowest[chosen] < 1e-12).sum(axis=1) < _FEWEST_IN_TAIL
    chosen &= np.isfinite(spans)
    log_weights, shapes = lowest - removed, np.where(np.isfinite(spans), np.nan, np.inf)
    if chosen.any():
        log_weights[chosen], fitted = pareto.smoothed(log_weights[chosen])
        shapes[chosen] = np.where(np.isnan(fitted), np.inf, fitted)
    shapes[(shapes > limit) & (spans <= _EVEN)] = np.nan
    return _log_mean(log_weights + chunk.divisors) - _log_mean(log_weights), shapes


def by_refitting(pointwise: Pointwise, held: Array, found: Estimates, rng: np.random.Generator) -> None:
    """Fits again, as the fit was made, without the sorted units `held`, and predicts them."""
    from decisionlang.tasks import fitting

    piece, fit = pointwise.piece, pointwise.piece.fit
    dataset, rows = piece.dataset, np.isin(pointwise.of_rows, held)
    if len(held) == len(pointwise.units):
        raise DataError.of(
            "there is too little data to leave any out", hint="a fit or group has only one unit"
        )
    rest = (
        replace(dataset, counted=dataset.counted & ~rows)
        if pointwise.cuts
        else dataset.take(np.flatnonzero(~rows))
    )
    settings = fitting.Settings(
        method=fit.method,
        chains=fit.shape[0],
        draws=fit.shape[1],
        starts=fit.options.get("starts"),
        seed=int(rng.integers(2**31)),
        pins=piece.pins,
        init=given(dataset.story, fit),
        progress=None,
    )
    again = Reopened(fitting.fit(rest, settings), dataset)
    if again.fit.incomplete:
        raise KeyboardInterrupt
    for chunk in pointwise.chunks(held, again.draws(pointwise.draws_to_use(held)), rng):
        found.left_out[chunk.units] = _log_mean(chunk.terms)
    found.doubtful[held] = False
    found.refits += 1
    found.unconverged += not again.fit.converged


def at_optimum(pointwise: Pointwise, found: Estimates) -> None:
    optimum = pointwise.piece.draws(1)
    for chunk in pointwise.chunks(pointwise.units, optimum, None):
        found.fitted[chunk.units] = found.left_out[chunk.units] = chunk.terms[:, 0]
    found.parameters += _identified(pointwise.piece, optimum)


def _identified(piece: Reopened, optimum: Values) -> int:
    """Weights that the data cannot tell apart count as one."""
    coordinates, dataset = piece.coordinates, piece.dataset
    if not any(quantity.unidentified.any() for quantity in piece.fit.quantities):
        return coordinates.dimension
    from decisionlang.diagnostics.identifiability import FlatDirections

    flat = FlatDirections(Likelihood(dataset), coordinates, coordinates.unconstrain(optimum))
    return coordinates.dimension - flat.count
