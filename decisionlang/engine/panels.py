"""Summing a logit whose coefficients differ from player to player, and its gradient.

Each player's sites are cut into strips of one length, which lie side by side along the last axis. The
coefficients are then gathered once a strip, not once a site, and everything else runs along that axis.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from decisionlang.data.lanes import rounded_up
from decisionlang.data.weights import Values
from decisionlang.engine.jax_library import JAX
from decisionlang.engine.logits import SAFE_EXPONENT, Contrasts, PanelLogit, rival_odds
from decisionlang.graph.evaluator import over_rows
from decisionlang.ops.types import Array

_LENGTHS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32)
_UNROLLED = 64  # XLA vectorises a sum that is written out, but not a reduction over leading axes.
_SITES_PER_GATHER = 1.5  # What a strip costs by itself.


class Strips(NamedTuple):
    sites: Contrasts
    """With [length, strips] for the sites."""
    repeats: Array
    keys: list[Array]
    extremes: Array
    """Each column's largest size, and last the offset's largest value."""


def in_strips(part: PanelLogit) -> Strips:
    (sites, keys), counts = part.sites, np.bincount(part.players)
    length = min(_LENGTHS, key=lambda length: (-(-counts // length)).sum() * (length + _SITES_PER_GATHER))
    widths = -(-counts // length)
    within = np.arange(len(part.players)) - (np.cumsum(counts) - counts)[part.players]
    places = np.full((length, rounded_up(int(widths.sum()), 32)), -1)
    places[within % length, (np.cumsum(widths) - widths)[part.players] + within // length] = np.arange(
        len(within)
    )
    return Strips(
        Contrasts(*(each.take(places, axis=-1) for each in sites)),
        part.repeats[places] * (places >= 0),
        [key[places[0]] for key in keys],
        np.append(abs(sites.columns).max(axis=(1, 2)), sites.offset.max(initial=0)),
    )


def total(part: PanelLogit, known: Values, strips: Strips) -> Array:
    found = part.coefficients_at(JAX, part.parameters(JAX, known), strips.keys)
    return _summed(jnp.stack([over_rows(each, strips.repeats.shape[1], JAX) for each in found]), strips)


def _value_and_slopes(guarded: bool, coefficients: Array, strips: Strips) -> tuple[Array, Array]:
    odds, top, all_odds = rival_odds(JAX, list(coefficients), strips.sites, guarded)
    shares = odds * (strips.repeats / all_odds)
    value = -jnp.vdot(top + jnp.log(all_odds), strips.repeats)
    columns = strips.sites.columns
    if shares.shape[0] * shares.shape[1] > _UNROLLED:
        return value, -(columns * shares).sum(axis=(1, 2))
    return value, -sum(
        columns[:, option, site] * shares[option, site][None] for option, site in np.ndindex(shares.shape[:2])
    )


def _either(coefficients: Array, strips: Strips) -> tuple[Array, Array]:
    is_safe = abs(coefficients).max(axis=1) @ strips.extremes[:-1] + strips.extremes[-1] < SAFE_EXPONENT
    branches = (functools.partial(_value_and_slopes, guarded) for guarded in (False, True))
    return jax.lax.cond(is_safe, *branches, coefficients, strips)


@jax.custom_jvp
def _summed(coefficients: Array, strips: Strips) -> Array:
    return _either(coefficients, strips)[0]


@_summed.defjvp
def _(primals: tuple[Array, Strips], tangents: tuple[Array, Strips]) -> tuple[Array, Array]:
    value, slopes = _either(*primals)
    return value, (slopes * tangents[0]).sum()
