"""The per-user cache of what is slow to build. A fault in it costs time, never a result."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import platformdirs

from decisionlang.files import replacing

T = TypeVar("T")

DISK_BYTES = 256 * 2**20
_CHECKSUM_BYTES = 32


def load(shelf: str, key: str, decode: Callable[[bytes], T]) -> T | None:
    with contextlib.suppress(Exception):
        path = _folder(shelf) / key
        with path.open("rb") as file:
            _require_private(os.fstat(file.fileno()))
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
        if checksum == _checksum(key, payload):
            with contextlib.suppress(OSError):
                os.utime(path)  # Eviction goes by last use.
            return decode(payload)
    return None


def store(shelf: str, key: str, encode: Callable[[], bytes]) -> None:
    with contextlib.suppress(Exception):
        folder, payload = _folder(shelf), encode()
        (folder / key).unlink(missing_ok=True)  # Or the new file would inherit its permissions.
        with replacing(folder / key) as draft:
            draft.write_bytes(_checksum(key, payload) + payload)
            draft.chmod(0o600)
        _evict(folder)


def discard(shelf: str, key: str) -> None:
    with contextlib.suppress(OSError):
        (_folder(shelf) / key).unlink()


def _folder(shelf: str) -> Path:
    root = os.environ.get("DECISIONLANG_CACHE")
    if root == "":
        raise PermissionError("caching is off")
    folder = Path(root or platformdirs.user_cache_dir("decisionlang")).expanduser() / shelf
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _require_private(folder.stat())
    return folder


def _require_private(status: os.stat_result) -> None:
    """What is kept here can run code, so nobody else may have written it."""
    if sys.platform != "win32" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError("someone else could have written this")


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _evict(folder: Path) -> None:
    files = [(path.stat(), path) for path in folder.iterdir() if path.is_file()]
    total = 0
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        total += status.st_size
        if total > DISK_BYTES:
            path.unlink(missing_ok=True)
