"""The parser's tables. Building them costs ten times as much as loading them, so they are kept on disk."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import os
import sys
from pathlib import Path

import lark
import platformdirs

from decisionlang.bundled import GRAMMARS
from decisionlang.files import replacing


@functools.cache
def parser() -> lark.Lark:
    grammar = (GRAMMARS / "decision.lark").read_text(encoding="utf-8")
    options = {"parser": "lalr", "start": ["spec", "expression"], "propagate_positions": True}
    key = hashlib.sha256(repr((grammar, options, lark.__version__, sys.version)).encode()).hexdigest()
    # Whatever goes wrong with the cache, building the tables again puts it right.
    with contextlib.suppress(Exception):
        return _load(key)
    built = lark.Lark(grammar, **options)
    with contextlib.suppress(Exception):
        _store(key, built)
    return built


def _path(key: str) -> Path:
    root = os.environ.get("DECISIONLANG_CACHE")
    if root == "":
        raise PermissionError("caching is off")
    folder = Path(root or platformdirs.user_cache_dir("decisionlang")).expanduser() / "parser"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _require_private(folder.stat())
    return folder / key


def _require_private(status: os.stat_result) -> None:
    """The tables are a pickle, which can run code."""
    if sys.platform != "win32" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError("someone else could have written this")


def _load(key: str) -> lark.Lark:
    with _path(key).open("rb") as file:
        _require_private(os.fstat(file.fileno()))
        checksum, payload = file.read(32), file.read()
    if checksum != hashlib.sha256(payload).digest():
        raise ValueError("the file is damaged")
    return lark.Lark.load(io.BytesIO(payload))


def _store(key: str, built: lark.Lark) -> None:
    payload = io.BytesIO()
    built.save(payload)
    with replacing(_path(key)) as draft:
        draft.write_bytes(hashlib.sha256(payload.getvalue()).digest() + payload.getvalue())
        draft.chmod(0o600)
