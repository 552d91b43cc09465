import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import serialize_executable
from jax.experimental.compilation_cache import compilation_cache as jax_cache

from decisionlang import cache as disk_cache
from decisionlang.engine import compiling
from decisionlang.engine.compiling import compilations, compiled, forget, on_device

X = np.array([1.0, 1e-12, 3.0])


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DECISIONLANG_CACHE", str(tmp_path))
    forget()
    return tmp_path / "compiled"


def compiles(fn=lambda x: x + 1, expected=X + 1, **options):
    """How many compilations a fresh process would need to get the right answer from `fn`."""
    forget()
    before = compilations()
    np.testing.assert_array_equal(compiled(fn, X, **options)(X), expected)
    return compilations() - before


def test_float64_from_any_thread_without_touching_the_global_setting():
    setting = jax.config.jax_enable_x64
    add = compiled(lambda tree: {"sum": tree["a"] + tree["b"]}, {"a": X, "b": 1.0})
    with ThreadPoolExecutor(1) as pool:
        for arguments in ({"a": X, "b": 1.0}, on_device({"a": X, "b": 1.0})):
            np.testing.assert_array_equal(pool.submit(add, arguments).result()["sum"], X + 1)
    assert jax.config.jax_enable_x64 == setting


def test_the_disk_cache_spares_xla():
    assert [compiles(), compiles()] == [1, 0]


def test_a_key_spares_tracing_but_not_for_other_shapes():
    assert compiles(key="add one") == 1
    assert compiles(lambda x: pytest.fail("traced"), key="add one") == 0
    np.testing.assert_array_equal(compiled(lambda x: x + 1, X[:2], key="add one")(X[:2]), X[:2] + 1)


def test_programs_that_differ_only_slightly_are_kept_apart():
    assert float(compiled(lambda a, b: a + 1, 1.0, 2.0)(1.0, 2.0)) == 2
    assert float(compiled(lambda a, b: b + 1, 1.0, 2.0)(1.0, 2.0)) == 3
    assert list(compiled(lambda x: {"a": x}, X)(X)) == ["a"]
    assert list(compiled(lambda x: {"b": x}, X)(X)) == ["b"]


def test_large_constants_are_part_of_a_program_in_both_caches():
    before = compilations()
    for middle in (1.0, 2.0, 1.0):
        forget()
        table = np.zeros(5000)
        table[2500] = middle
        assert float(compiled(lambda i, table=table: jnp.asarray(table)[i], 0)(2500)) == middle
    assert compilations() - before == 2


def test_threads_share_one_compilation():
    before = compilations()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: compiled(jnp.cumsum, X), range(4)))
    assert compilations() - before == 1


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:900] + bytes(99) + b[999:]])
def test_a_damaged_entry_is_replaced(cache, damage):
    compiles()
    (entry,) = cache.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles(), compiles()] == [1, 0]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_what_others_could_have_written_is_not_loaded(cache, monkeypatch):
    compiles()
    next(cache.iterdir()).chmod(0o666)
    assert compiles() == 1
    cache.chmod(0o777)
    assert compiles() == 1
    cache.chmod(0o700)
    assert compiles() == 0
    monkeypatch.setattr(os, "getuid", lambda: cache.stat().st_uid + 1)
    assert compiles() == 1


def test_an_unusable_or_disabled_cache_only_costs_time(cache, monkeypatch):
    cache.write_text("a file where the folder should be")
    assert [compiles(), compiles()] == [1, 1]
    monkeypatch.setenv("DECISIONLANG_CACHE", "")
    assert [compiles(), compiles()] == [1, 1]


def test_both_caches_are_bounded(cache, monkeypatch):
    compiles()
    monkeypatch.setattr(disk_cache, "DISK_BYTES", 2.5 * next(cache.iterdir()).stat().st_size)
    monkeypatch.setattr(compiling, "MEMORY_ENTRIES", 2)
    for shift in range(2, 6):
        compiled(lambda x, shift=shift: x + shift, X)
    assert len(list(cache.iterdir())) == 2
    before = compilations()
    compiled(lambda x: x + 2, X)
    assert compilations() - before == 1


@pytest.mark.parametrize("key", [None, "add one"])
def test_an_entry_that_loads_but_does_not_run_is_replaced(cache, key):
    compiles(key=key)
    (entry,) = cache.iterdir()
    # Serialising what was itself loaded leaves the machine code out.
    loaded = disk_cache.load("compiled", entry.name, compiling._decode)
    disk_cache.store("compiled", entry.name, lambda: pickle.dumps(serialize_executable.serialize(loaded)))
    assert [compiles(key=key), compiles(key=key)] == [1, 0]


def test_what_jax_loads_from_its_own_cache_is_not_stored(cache, tmp_path):
    least = jax.config.jax_persistent_cache_min_compile_time_secs
    before = jax.config.jax_compilation_cache_dir
    try:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax_cache.set_cache_dir(str(tmp_path / "jax"))
        jax_cache.reset_cache()
        compiles()
        (entry,) = cache.iterdir()
        entry.unlink()
        assert [compiles(), compiles()] == [1, 1] and not list(cache.iterdir())
    finally:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", least)
        jax_cache.set_cache_dir(before)
        jax_cache.reset_cache()
