"""SplitMix64 (Steele, Lea and Flood, 2014) as a JAX generator, for the coin flips inside a trajectory.

Threefry, JAX's own, unrolls into hundreds of operations at each use and dominates NUTS's compile time.
"""

import math

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def _output(state: jax.Array, index: jax.Array | np.ndarray) -> jax.Array:
    """Output number `index` of the stream seeded with `state`."""
    z = state + (index + np.uint64(1)) * _GAMMA
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def _stream(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    indices = jax.lax.iota(np.uint64, math.prod(shape)).reshape(shape)
    return _output(_state(key), indices)


def _state(key: jax.Array) -> jax.Array:
    return key[0].astype(np.uint64) | (key[1].astype(np.uint64) << np.uint64(32))


def _key(state: jax.Array) -> jax.Array:
    return jnp.stack([state, state >> np.uint64(32)], axis=-1).astype(np.uint32)


def _random_bits(key: jax.Array, bit_width: int, shape: tuple[int, ...]) -> jax.Array:
    return (_stream(key, shape) >> np.uint64(64 - bit_width)).astype(f"uint{bit_width}")


SPLITMIX = jax.extend.random.define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _key(seed.astype(np.uint64)),
    split=lambda key, shape: _key(_stream(key, shape)),
    random_bits=_random_bits,
    fold_in=lambda key, data: _key(_output(_state(key), jnp.asarray(data).astype(np.uint64))),
    name="splitmix64",
    tag="smx",
)
