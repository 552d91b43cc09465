"""Ahead-of-time compilation in float64, behind an in-memory and a per-user cache."""

import contextlib
import functools
import hashlib
import os
import pickle
import platform
import re
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jaxlib
import numpy as np
from jax.experimental import serialize_executable
from jax.experimental.scheduling_groups import xla_metadata_call

from decisionlang import cache
from decisionlang.errors import UsageError

MEMORY_ENTRIES = 64
# The first level compiles a fifth faster than LLVM's default, and these kernels run no slower.
LLVM_LEVEL = 1
_SHELF = "compiled"
_RUNTIME_CALLS = re.compile(r"hlo\.(scatter|sort|custom_call|fft|top_k|cholesky|triangular_solve)")

_memory: OrderedDict[str, "Executable"] = OrderedDict()
_lock = threading.Lock()
# Threads that want the same program wait for the first of them instead of compiling it again.
_building = [threading.Lock() for _ in range(64)]
_compilations = 0
_this_thread = threading.local()


def _note_event(event: str, **_: Any) -> None:
    if event == "/jax/compilation_cache/cache_hits":
        _this_thread.hit_jax_cache = True


jax.monitoring.register_event_listener(_note_event)


class Executable:
    """A compiled function. Any thread may call it, with NumPy or device arrays.

    It returns device arrays. Convert them with `np.asarray`: outside 64-bit mode JAX would round them.
    """

    def __init__(
        self, flat: jax.stages.Compiled, rebuild: Callable[[], jax.stages.Compiled] | None = None
    ) -> None:
        """Code from disk may load and yet not run, so it comes with `rebuild` until it has run once."""
        self._flat, self._rebuild = flat, rebuild
        self._first_call = threading.Lock()

    def __call__(self, *args: Any) -> Any:
        leaves = jax.tree.leaves(args)
        with jax.enable_x64(True):
            if self._rebuild:
                with self._first_call:
                    if self._rebuild is not None:
                        return self._try_out(leaves, self._rebuild)
            return self._flat(*leaves)

    def _try_out(self, leaves: list[Any], rebuild: Callable[[], jax.stages.Compiled]) -> Any:
        try:
            result = jax.block_until_ready(self._flat(*leaves))
        except jax.errors.JaxRuntimeError:
            self._flat = rebuild()
            result = self._flat(*leaves)
        self._rebuild = None
        return result


class Program:
    """A function on its way to being compiled.

    Making one does the Python work (a cache look-up, or else tracing), and `compile` does XLA's, which
    releases the GIL and so is worth handing to another thread. `key` identifies the executable.
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        *example_args: Any,
        key: str | None = None,
        fuse_matmul: bool = False,
    ) -> None:
        self._options: dict[str, Any] = (
            {} if accelerated() else {"xla_backend_optimization_level": LLVM_LEVEL}
        )
        if not fuse_matmul and not accelerated():
            self._options["xla_cpu_experimental_ynn_fusion_type"] = ""
        leaves, tree = jax.tree.flatten(example_args)
        with _float64():
            types = [jax.typeof(leaf) for leaf in leaves]
        setting = (_machine(), sorted(self._options.items()), tree, types)
        self._function = lambda *flat: fn(*jax.tree.unflatten(tree, flat))
        self._leaves, self._is_keyed = leaves, key is not None
        self._ready = None
        self.is_plain = False
        """Known to need nothing from XLA's runtime, so that a loop around it can be `as_one_kernel`."""
        if key is not None:
            self.key = _digest(key, *setting)
            self._ready = self._recall()
            if self._ready is not None:
                return
        text = self._lower()
        if key is None:
            self.is_plain = not _RUNTIME_CALLS.search(text)
            self.key = _digest(text, _constants(self._lowered), self._lowered.out_tree, *setting)

    def compile(self) -> Executable:
        with _building[hash(self.key) % len(_building)]:
            return self._ready or self._recall() or _remember(self.key, Executable(self._build()))

    def _lower(self) -> str:
        with _float64():
            # Dropping unused arguments would give different functions the same text.
            self._lowered = jax.jit(self._function, keep_unused=True).lower(*self._leaves)
        text = self._lowered.as_text()
        # LAPACK is linked while lowering, so a process that skipped that step could not run the program.
        self._storable = not self._is_keyed or "lapack_" not in text
        return text

    def _recall(self) -> Executable | None:
        executable = _memory.get(self.key)
        if executable is None and (flat := cache.load(_SHELF, self.key, _decode)) is not None:
            executable = Executable(flat, self._rebuild)
        return None if executable is None else _remember(self.key, executable)

    def _rebuild(self) -> jax.stages.Compiled:
        cache.discard(_SHELF, self.key)
        self._lower()
        return self._build()

    def _build(self) -> jax.stages.Compiled:
        global _compilations
        _this_thread.hit_jax_cache = False
        with _float64():
            try:
                flat = self._lowered.compile(self._options)
            except jax.errors.JaxRuntimeError as error:
                if "compile option" not in str(error):
                    raise
                flat = self._lowered.compile()  # The options only tune speed, and XLA may retire them.
        with _lock:
            _compilations += 1
        # What JAX loaded from a cache of its own is serialised without its machine code.
        if self._storable and not _this_thread.hit_jax_cache:
            cache.store(_SHELF, self.key, lambda: pickle.dumps(serialize_executable.serialize(flat)))
        return flat


def compiled(
    fn: Callable[..., Any], *example_args: Any, key: str | None = None, fuse_matmul: bool = False
) -> Executable:
    """Compile `fn` for arguments shaped like `example_args`.

    A `key` must determine what `fn` computes; shapes, versions and the device are added to it. Finding it
    in a cache skips tracing as well. `fuse_matmul` suits kernels made of matrix products.
    """
    return Program(fn, *example_args, key=key, fuse_matmul=fuse_matmul).compile()


def as_one_kernel(fn: Callable[..., tuple[Any, ...]]) -> Callable[..., tuple[Any, ...]]:
    """Has XLA emit all of `fn` as one function. On small arrays, calling each operation costs the most.

    XLA ends the process if such a function leaves an argument unread, so a last result reads each of them.
    """

    def whole(*args: Any) -> tuple[Any, ...]:
        leaves, tree = jax.tree.flatten(args)

        def inner(filled: dict[int, Any]) -> tuple[Any, ...]:
            own = [
                filled[at] if each.size else np.zeros(each.shape, each.dtype)
                for at, each in enumerate(leaves)
            ]
            firsts = [each.ravel()[:1].astype(float) for each in filled.values()]
            return *fn(*jax.tree.unflatten(tree, own)), jax.numpy.concatenate(firsts)

        call = xla_metadata_call(inner, xla_cpu_small_call="true", inlineable="false")
        return call({at: each for at, each in enumerate(leaves) if each.size})

    return whole


def accelerated() -> bool:
    return bool(_device().platform != "cpu")


def on_device(tree: Any) -> Any:
    """Copy a pytree of arrays to the device, keeping 64-bit types."""
    with _float64():
        return jax.device_put(tree)


def compilations() -> int:
    """How many programs XLA has really compiled here in this process."""
    return _compilations


def forget() -> None:
    """Empty the in-memory cache."""
    with _lock:
        _memory.clear()


@functools.cache
def _device() -> Any:
    """JAX's GPU if that is its default. Its other accelerators have no float64."""
    wanted = os.environ.get("DECISIONLANG_DEVICE") or ("gpu" if jax.default_backend() == "gpu" else "cpu")
    try:
        return jax.local_devices(backend=wanted.lower())[0]
    except RuntimeError:
        hint = "DECISIONLANG_DEVICE may be `cpu`, or `gpu` where JAX is installed for one"
        raise UsageError.of(f"JAX has no `{wanted}` device here", hint=hint) from None


@contextlib.contextmanager
def _float64() -> Iterator[None]:
    with jax.enable_x64(True), jax.default_device(_device()):
        yield


@functools.cache
def _machine() -> str:
    """Everything outside a program that its machine code depends on."""
    cpu = platform.node()  # Where the CPU's features cannot be read, share with no other host.
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        cpu = next((line for line in lines if line.startswith(("flags", "Features"))), cpu)
    versions = (jax.__version__, jaxlib.__version__, np.__version__, sys.version)
    device = _device().device_kind, _device().client.platform_version
    hardware = (sys.platform, platform.machine(), cpu, os.cpu_count(), *device)
    return _digest(*versions, *hardware, os.environ.get("XLA_FLAGS"))


def _digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()


def _constants(lowered: jax.stages.Lowered) -> list[str]:
    """Hashes of the large closed-over arrays, which newer JAX leaves out of a program's text."""
    return [hashlib.sha256(np.asarray(array).tobytes()).hexdigest() for array in lowered._lowering.const_args]


def _remember(key: str, executable: Executable) -> Executable:
    with _lock:
        _memory[key] = executable
        _memory.move_to_end(key)
        while len(_memory) > MEMORY_ENTRIES:
            _memory.popitem(last=False)
    return executable


def _decode(payload: bytes) -> jax.stages.Compiled:
    code, in_tree, out_tree = pickle.loads(payload)
    with _float64():
        return serialize_executable.deserialize_and_load(
            code, in_tree, out_tree, backend=_device().client, execution_devices=[_device()]
        )
