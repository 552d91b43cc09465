"""The forward pass over a trellis, and its reverse, which gives both gradients and smoothing."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from decisionlang.engine.hidden.hops import Hop, Readout
from decisionlang.engine.hidden.semirings import (
    IN_BOUNDS,
    LEAST_BELIEF,
    LEAST_LOG_STEP,
    LOGARITHMIC,
    SCALED,
    Logarithmic,
)
from decisionlang.engine.hidden.trellis import Layout
from decisionlang.engine.jax_library import with_own_slopes
from decisionlang.ops.types import Array


class _Tick(NamedTuple):
    codes: list[Array]
    probe_codes: list[list[Array]]
    fresh: Array
    owners: Array | None
    counted: Array


class Pass:
    """One run over the rows, given every edge's log weight."""

    def __init__(
        self, ring: Logarithmic, layout: Layout, legs: list[Array], probes: Sequence[list[Array]] = ()
    ) -> None:
        self.ring, self.layout = ring, layout
        self.operators = [ring.operator(hop, each) for hop, each in zip(layout.legs, legs, strict=True)]
        self.probes = [
            [
                (hop, each if isinstance(hop, Readout) else ring.operator(hop, each))
                for hop, each in zip(hops, weights, strict=True)
            ]
            for hops, weights in zip(layout.probes, probes or [[] for _ in legs], strict=True)
        ]
        codes = [hop.codes for hop in layout.legs]
        probe_codes = [[hop.codes for hop in hops] for hops in layout.probes]
        self.ticks = _Tick(codes, probe_codes, layout.fresh, layout.owners, layout.counted)
        self.vectors = codes[0].shape[1]

    def _step(
        self, belief: Array, operators: list[Array], nudges: list[Array] | None, tick: _Tick
    ) -> tuple[tuple[Array, Array], list[Array]]:
        ring, cuts = self.ring, []
        belief = jnp.where(tick.fresh, ring.one, belief)
        for at, hop in enumerate(self.layout.legs):
            belief = ring.advance(belief, hop, operators[at], tick.codes[at])
            if nudges is not None:
                belief = ring.times(belief, ring.lift(nudges[at]))
            cuts.append(belief)
        belief, totals = ring.normalise(belief, tick.owners, len(tick.counted) // self.vectors)
        return (belief, totals.ravel()), cuts

    def _operators(self, tick: _Tick) -> list[Array]:
        return [
            _for_lanes(operator, codes) for operator, codes in zip(self.operators, tick.codes, strict=True)
        ]

    def _answers(self, cuts: list[Array], tick: _Tick) -> list[Array]:
        return [
            _read_out(belief, hop, operator, codes)
            if isinstance(hop, Readout)
            else self.ring.log(self.ring.advance(belief, hop, _for_lanes(operator, codes), codes))
            for belief, probes, all_codes in zip(cuts, self.probes, tick.probe_codes, strict=True)
            for (hop, operator), codes in zip(probes, all_codes, strict=True)
        ]

    def forward(self, log_start: Array = -jnp.inf) -> tuple[Array, list[Array], Array, Array]:
        """For each tick, the rows' log likelihoods, the probes' log answers and the entering belief.

        Last comes the log belief after the data's last row.
        """

        def step(carried: Any, tick: _Tick) -> tuple[Any, Any]:
            belief, ending, number = carried
            (following, totals), cuts = self._step(belief, self._operators(tick), None, tick)
            ending = jnp.where(number == self.layout.last_tick, following, ending)
            return (following, ending, number + 1), (totals, self._answers(cuts, tick), belief)

        start = self.ring.lift(jnp.broadcast_to(log_start, (self.vectors, self.layout.legs[0].sizes[0])))
        (_, ending, _), (totals, answers, beliefs) = jax.lax.scan(step, (start, start, 0), self.ticks)
        return totals, answers, beliefs, self.ring.log(ending)

    def one_row(self, log_beliefs: Array) -> tuple[Array, list[Array]]:
        """The log likelihoods and the log answers, where each tick starts from a belief that is given."""

        def step(inputs: tuple[Array, _Tick]) -> tuple[Array, list[Array]]:
            belief, tick = inputs
            (_, totals), cuts = self._step(self.ring.lift(belief), self._operators(tick), None, tick)
            return totals, self._answers(cuts, tick)

        return jax.lax.map(step, (log_beliefs, self.ticks))

    def gradient(self, beliefs: Array) -> list[Array]:
        """Of the counted rows' log likelihood, by each leg's operator."""

        def step(carried: Any, inputs: tuple[Array, _Tick]) -> tuple[Any, None]:
            (later, slopes), (belief, tick) = carried, inputs
            run = functools.partial(self._step, nudges=None, tick=tick)
            earlier, parts = jax.vjp(run, belief, self._operators(tick), has_aux=True)[1](
                (later, tick.counted * 1.0)
            )
            return (earlier, list(map(_added_by_code, slopes, parts, tick.codes))), None

        start = jnp.zeros_like(beliefs[0]), jax.tree.map(jnp.zeros_like, self.operators)
        return jax.lax.scan(step, start, (beliefs, self.ticks), reverse=True)[0][1]

    def smooth(self, beliefs: Array) -> list[Array]:
        """The probes' log answers given all rows. A combination's probability is the slope of a nudge."""

        def step(later: Array, inputs: tuple[Array, _Tick]) -> tuple[Array, list[Array]]:
            belief, tick = inputs
            nudges = [jnp.zeros((self.vectors, hop.sizes[1])) for hop in self.layout.legs]

            def run(belief: Array, nudges: list[Array]) -> Any:
                return self._step(belief, self._operators(tick), nudges, tick)

            earlier, shares = jax.vjp(run, belief, nudges, has_aux=True)[1](
                (later, jnp.ones(tick.counted.shape))
            )
            return earlier, self._answers(
                [self.ring.lift(jnp.log(jnp.maximum(each, 0))) for each in shares], tick
            )

        return jax.lax.scan(step, jnp.zeros_like(beliefs[0]), (beliefs, self.ticks), reverse=True)[1]


def _for_lanes(operator: Any, codes: Array) -> Any:
    return jax.tree.map(lambda each: each if len(each) == 1 else each.at[codes].get(**IN_BOUNDS), operator)


def _added_by_code(slopes: Any, by_lane: Any, codes: Array) -> Any:
    def add(slope: Array, part: Array) -> Array:
        return slope + part if len(slope) == 1 else slope.at[codes].add(part, **IN_BOUNDS)

    return jax.tree.map(add, slopes, by_lane)


def _read_out(log_belief: Array, readout: Readout, flat: Array, codes: Array) -> Array:
    parts = []
    for entries, (count, distance) in zip(readout.entries, readout.shapes, strict=True):
        places = entries[codes] + distance * jnp.arange(count, dtype=entries.dtype)[:, None]
        flows = LOGARITHMIC.times(log_belief, flat.at[places].get(**IN_BOUNDS))
        parts.append(
            LOGARITHMIC.collect(flows, jnp.broadcast_to(readout.groups[codes], flows.shape), readout.size)
        )
    return jnp.concatenate(parts).T.reshape(1, -1)


def log_weights(hop: Hop | Readout, flat: Array) -> Array:
    if isinstance(hop, Readout):
        return flat
    entries = (flat.at[each].get(**IN_BOUNDS) for each in hop.entries)
    return functools.reduce(LOGARITHMIC.times, entries)


def can_scale(legs: list[Array], log_start: Array | None = None) -> Array:
    """Whether nothing is so small, or so undefined, that scaled arithmetic could go wrong."""

    def least(log_values: Array) -> Array:
        return jnp.min(jnp.where(log_values == -jnp.inf, 0.0, log_values))

    is_sound = sum(map(least, legs)) > LEAST_LOG_STEP
    return is_sound if log_start is None else is_sound & (least(log_start) > math.log(LEAST_BELIEF))


def _total(ring: Logarithmic, layout: Layout, legs: list[Array]) -> tuple[Array, list[Array]]:
    run = Pass(ring, layout, legs)
    totals, _, beliefs, _ = run.forward()
    to_weights = jax.vjp(lambda legs: Pass(ring, layout, legs).operators, legs)[1]
    total = jnp.where(ring is not SCALED or can_scale(legs), layout.total(totals), jnp.nan)
    return total, to_weights(run.gradient(beliefs))[0]


def scaled_where_sound(
    with_slopes: Callable[[Logarithmic, list[Array]], tuple[Array, list[Array]]], log_tables: list[Array]
) -> Array:
    """A log likelihood that can be differentiated, in scaled arithmetic unless that gives NaN."""

    def either(tables: list[Array]) -> tuple[Array, list[Array]]:
        scaled = with_slopes(SCALED, tables)
        is_sound = jnp.isfinite(scaled[0] + sum(jnp.vdot(each, each) for each in scaled[1]))
        return jax.lax.cond(is_sound, lambda: scaled, lambda: with_slopes(LOGARITHMIC, tables))

    return with_own_slopes(either, log_tables)


def log_likelihood(layout: Layout, legs: list[Array]) -> Array:
    if layout.owners is not None:
        return with_own_slopes(functools.partial(_total, LOGARITHMIC, layout), legs)
    return scaled_where_sound(lambda ring, fixed: _total(ring, layout, fixed), legs)
