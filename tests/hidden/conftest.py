import jax
import pytest


@pytest.fixture(scope="module", autouse=True)
def quick_compiling():
    """These tests run many programs once each on a few rows, so optimising them would be most of the cost."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
