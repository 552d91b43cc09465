import gc
import os
from pathlib import Path

import jax
import pytest

from decisionlang.engine import compiling

# These sample long enough for the usual machine code to pay for itself.
LONG_RUNS = ("published", "calibration", "swissmetro", "test_commands", "manual", "nuts", "fitting_players")
# These compare their draws, digit for digit, with those of another process.
EXACT_RUNS = ("dask", "python_interface", "many_groups", "ctrl_c")
# These hold fast paths to the plain ones, and XLA's optimisations are part of a fast path.
FAST_PATHS = (
    "fast_paths",
    "rewritten_forms",
    "every_path",
    "transfers",
    "dense_chain",
    "linear_logits",
    "many_draws",
)

# Tracing makes millions of short-lived objects, and each full collection walks all that JAX has cached.
gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def private_compile_cache(tmp_path_factory):
    """Tests neither read nor fill the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DECISIONLANG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module", autouse=True)
def quick_compiling(request):
    """Most tests run many programs once each on a few rows, so optimising them would be most of the cost."""
    is_brief = not any(word in request.module.__name__ for word in LONG_RUNS + EXACT_RUNS + FAST_PATHS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiling, "LLVM_LEVEL", 0 if is_brief else compiling.LLVM_LEVEL)
        jax.config.update("jax_disable_most_optimizations", is_brief)
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, whose licences keep them out of this repository."""
    folder = os.environ.get("DECISIONLANG_DATA")
    if not folder:
        pytest.skip("DECISIONLANG_DATA does not name the folder of real data")
    return Path(folder)
