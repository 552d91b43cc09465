"""A spec bound to its data: the log density that samplers and optimisers work on."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from decisionlang.data.weights import Values
from decisionlang.engine import blocks, panels
from decisionlang.engine.compiling import on_device
from decisionlang.engine.coordinates import Coordinates
from decisionlang.engine.hidden.dense_chain import DenseChain
from decisionlang.engine.jax_library import JAX
from decisionlang.engine.likelihood import Likelihood
from decisionlang.engine.logits import PanelLogit
from decisionlang.engine.pooling import Evidence, Pooling
from decisionlang.engine.recentring import Recentring
from decisionlang.errors import UsageError
from decisionlang.ops.library import NUMPY
from decisionlang.ops.types import Array


class LogDensity:
    """Pure JAX functions of `(position, arrays)`. The data is in `arrays`, never in a closure."""

    def __init__(self, likelihood: Likelihood, coordinates: Coordinates) -> None:
        self.likelihood, self.coordinates = likelihood, coordinates
        hidden = self._hidden = DenseChain.where_faster(likelihood) or likelihood.hidden
        self.fuse_matmul = bool(hidden and hidden.fuse_matmul)

    @cached_property
    def arrays(self) -> Any:
        likelihood, hidden = self.likelihood, self._hidden
        return (
            likelihood.learning.arrays,
            [
                panels.in_strips(part)
                if isinstance(part, PanelLogit)
                else blocks.in_blocks(part, likelihood.room)
                for part in likelihood.directs
            ],
            hidden.arrays if hidden else None,
        )

    def _log_likelihood(self, weights: Values, arrays: Any) -> Array:
        likelihood = self.likelihood
        known = likelihood.learning.add(JAX, weights, arrays[0])
        total = self._hidden.total(JAX, known, arrays[2]) if self._hidden else jnp.zeros(())
        for part, each in zip(likelihood.directs, arrays[1], strict=True):
            total += (
                panels.total(part, known, each)
                if isinstance(part, PanelLogit)
                else blocks.total(part, known, each)
            )
        return total

    def mle(self, position: Array, arrays: Any) -> Array:
        return self._log_likelihood(self.coordinates.constrain(position[:, None], JAX).weights, arrays)

    def map(self, position: Array, arrays: Any) -> Array:
        weights, log_prior, _ = self.coordinates.constrain(position[:, None], JAX)
        return self._log_likelihood(weights, arrays) + log_prior[0]

    def posterior(self, position: Array, arrays: Any) -> Array:
        weights, log_prior, log_jacobian = self.coordinates.constrain(position[:, None], JAX)
        return self._log_likelihood(weights, arrays) + (log_prior + log_jacobian)[0]

    def recentred(self, recentring: Recentring | Pooling) -> Callable[[Array, Any], Array]:
        """The posterior in the sampler's coordinates, of `(position, (arrays, the recentring's))`."""

        def posterior(position: Array, arrays: Any) -> Array:
            ordinary, log_jacobian = recentring.apply(position[:, None], arrays[1], JAX)
            return self.posterior(ordinary[:, 0], arrays[0]) + jnp.sum(log_jacobian)

        return posterior


class Target:
    """For your own sampler or optimiser. Positions are flat, unconstrained vectors."""

    def __init__(
        self,
        likelihood: Likelihood,
        coordinates: Coordinates,
        log_likelihood: Callable[[Any], float],
        settle: Callable[[], tuple[Pooling, list[Evidence], Array]],
    ) -> None:
        """`settle` is called on first use, and only where a population is fitted."""
        self._likelihood, self._coordinates, self._at = likelihood, coordinates, log_likelihood
        is_pooled = any(piece.weight.population and piece.size for piece in coordinates.spans)
        self._pooled = cache(settle) if is_pooled else None

    @cached_property
    def initial_position(self) -> Array:
        return self._pooled()[2] if self._pooled else self._coordinates.unconstrain()

    def log_likelihood(self, weights: Any = None) -> float:
        """At these weights, or at an optimum. With a NUTS fit, the posterior predictive one."""
        return self._at(weights)

    def constrain(self, position: Array) -> dict[str, Array]:
        """Each weight by name. Leading axes of `position`, such as chains and draws, come first in each."""
        traced = isinstance(position, jax.core.Tracer)
        position = position if traced else np.asarray(position, float)
        self._check_shape(position.shape[-1:])
        flat = position.reshape(int(np.prod(position.shape[:-1])), position.shape[-1]).T
        xp = JAX if traced else NUMPY
        if self._pooled:
            pooling, evidence, _ = self._pooled()
            flat = pooling.apply(flat, evidence, xp)[0]
        weights = self._coordinates.constrain(flat, xp).weights
        return {
            weight.name: weights[weight.variable]
            .reshape(weight.excepted.size, -1)
            .T.reshape(position.shape[:-1] + weight.excepted.shape)
            for weight in self._likelihood.graph.story.weights
        }

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if shape != (wanted := self.initial_position.shape):
            hint = "`initial_position` is one; `jax.vmap` takes several"
            raise UsageError.of(f"a position has the shape {wanted}, not {shape}", hint=hint)

    @cached_property
    def logdensity_fn(self) -> Callable[[Array], Array]:
        """The log posterior with its Jacobian, computed in float64 and returned in its argument's dtype."""
        density = LogDensity(self._likelihood, self._coordinates)
        posterior: Callable[[Array, Any], Array] = density.posterior
        arrays: Any = density.arrays
        with jax.ensure_compile_time_eval():
            if self._pooled:
                pooling, evidence, _ = self._pooled()
                posterior, arrays = density.recentred(pooling), (arrays, evidence)
            arrays = on_device(arrays)
        both = jax.jit(jax.value_and_grad(posterior))

        def evaluate(position: Array) -> tuple[Array, Array]:
            with jax.enable_x64(True):
                value, slope = both(position.astype(jnp.float64), arrays)
                return value.astype(position.dtype), slope.astype(position.dtype)

        # The gradient is taken inside the 64-bit context, where the host's own `grad` cannot reach.
        @jax.custom_jvp
        def smooth(position: Array) -> Array:
            return evaluate(position)[0]

        @smooth.defjvp
        def slope_of(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
            value, slope = evaluate(primals[0])
            return value, (slope * tangents[0]).sum()

        def logdensity_fn(position: Array) -> Array:
            self._check_shape(np.shape(position))
            if isinstance(position, jax.Array):
                return smooth(position if jnp.issubdtype(position.dtype, jnp.floating) else position * 1.0)
            return np.asarray(
                evaluate(np.asarray(position, np.result_type(np.asarray(position), np.float32)))[0]
            )[()]

        return logdensity_fn
