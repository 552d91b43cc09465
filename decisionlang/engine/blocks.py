"""Summing a decision's log probability, and its gradient, over blocks of sites that fit in the cache.

The arrays' shape depends on the number of rows alone, and the number of blocks in use is an argument,
so data of one size never needs a second compilation however its rows merge.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from decisionlang.data.lanes import rounded_up
from decisionlang.data.weights import Values
from decisionlang.engine.compiling import accelerated
from decisionlang.engine.direct import Direct
from decisionlang.engine.jax_library import JAX
from decisionlang.engine.logits import SAFE_EXPONENT, Contrasts, Logit, rival_odds
from decisionlang.engine.room import Room
from decisionlang.graph.nodes import Role
from decisionlang.ops.types import Array

_SMALL_BLOCK, _LARGE_BLOCK, _MANY_ROWS = 512, 2048, 20_000
_LEAST_BLOCK, _ENTRIES_IN_CACHE = 32, 50_000
_EXACT_CAPACITY = 100_000


class Blocks(NamedTuple):
    sites: Any
    repeats: Array
    used: Array
    extremes: Array | None
    """For a logit: each column's largest size, and last the offset's largest value."""


def in_blocks(part: Direct, room: Room | None = None) -> Blocks:
    count = len(part.repeats)
    rows, usual = (room.rows, room.usual_rows) if room else (len(part.dataset),) * 2
    size = min(rounded_up(usual), _SMALL_BLOCK if usual < _MANY_ROWS else _LARGE_BLOCK)
    if isinstance(part, Logit):
        per_site = (len(part.coefficients) + 2) * len(part.sites.offset)
        size = min(size, max(_LEAST_BLOCK, rounded_up(_ENTRIES_IN_CACHE // per_site, 1) // 2))
    if accelerated():  # It would run the blocks one after another.
        size = rounded_up(rows)
    # A gradient that is as long as the data, or as the list of players, is too dear to add up per block.
    widest = max((each.type.size for each in part.decision.reads if each.role is Role.WEIGHT), default=0)
    if part.reads_memories or (widest > size and not isinstance(part, Logit)):
        size = rows
    used = -(-count // size)
    capacity = rounded_up(-(-rows // size) if room or rows <= _EXACT_CAPACITY else used)
    places = np.arange(capacity * size).reshape(capacity, size)

    def cut(values: Array) -> Array:
        values = values if count else np.zeros((*values.shape[:-1], 1), values.dtype)
        return np.ascontiguousarray(np.moveaxis(values.take(places, axis=-1, mode="clip"), -2, 0))

    extremes = None
    if isinstance(part, Logit):
        extremes = np.append(abs(part.sites.columns).max(axis=(1, 2)), part.sites.offset.max(initial=0))
    return Blocks(
        jax.tree.map(cut, part.sites), cut(part.repeats) * (places < count), np.int32(used), extremes
    )


def total(part: Direct, known: Values, blocks: Blocks) -> Array:
    if isinstance(part, Logit):
        return _summed(_logit_block, [part.stacked(JAX, known)[:, 0]], blocks)

    def value(parameters: list[Array], sites: Any, repeats: Array) -> Array:
        return jnp.where(repeats > 0, part.site_terms(JAX, parameters, sites) * repeats, 0.0).sum()

    def block(parameters: list[Array], sites: Any, repeats: Array, _: Blocks) -> Any:
        # XLA vectorises poorly across the slice that picks a block, and a branch keeps the two apart.
        return jax.lax.cond(repeats[0] > 0, jax.value_and_grad(value), _nothing, parameters, sites, repeats)

    return _summed(block, part.parameters(JAX, known), blocks)


def _nothing(parameters: list[Array], *_: Any) -> tuple[Array, list[Array]]:
    return jnp.zeros(()), [jnp.zeros_like(each) for each in parameters]


def _logit_block(parameters: list[Array], sites: Contrasts, repeats: Array, blocks: Blocks) -> Any:
    def block(guarded: bool, sites: Contrasts, repeats: Array) -> tuple[Array, list[Array]]:
        odds, top, all_odds = rival_odds(JAX, parameters[0], sites, guarded)
        slopes = sites.columns.reshape(len(sites.columns), -1) @ (odds * (repeats / all_odds)).ravel()
        return -(top + jnp.log(all_odds)) @ repeats, [-slopes]

    assert blocks.extremes is not None
    is_safe = (abs(parameters[0]) * blocks.extremes[:-1]).sum() + blocks.extremes[-1] < SAFE_EXPONENT
    return jax.lax.cond(
        is_safe, functools.partial(block, False), functools.partial(block, True), sites, repeats
    )


def _value_and_slopes(block: Callable[..., Any], parameters: list[Array], blocks: Blocks) -> Any:
    def add(at: Array, sums: Any) -> Any:
        sites, repeats = jax.tree.map(lambda each: each[at], (blocks.sites, blocks.repeats))
        return jax.tree.map(jnp.add, sums, block(parameters, sites, repeats, blocks))

    return jax.lax.fori_loop(0, blocks.used, add, _nothing(parameters))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _summed(block: Callable[..., Any], parameters: list[Array], blocks: Blocks) -> Array:
    return _value_and_slopes(block, parameters, blocks)[0]


@_summed.defjvp
def _(block: Callable[..., Any], primals: tuple[list[Array], Blocks], tangents: Any) -> tuple[Array, Array]:
    value, slopes = _value_and_slopes(block, *primals)
    changes = ((slope * each).sum() for slope, each in zip(slopes, tangents[0], strict=True))
    return value, sum(changes, jnp.zeros(()))
