"""Reading the user's files, and writing ours so that nothing is lost."""

from __future__ import annotations

import gzip
import math
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from decisionlang.errors import DecisionError, UsageError, did_you_mean

FilePath = str | os.PathLike[str]

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_GZIP_MARK = b"\x1f\x8b"


def read_bytes(path: FilePath, error: type[DecisionError]) -> bytes:
    """A file's content, unpacked if it is gzipped."""
    try:
        raw = Path(path).expanduser().read_bytes()
        return gzip.decompress(raw) if raw.startswith(_GZIP_MARK) else raw
    except FileNotFoundError:
        raise error.of(f"there is no file `{path}`", hint=_similar_file(Path(path))) from None
    except IsADirectoryError:
        raise error.of(f"`{path}` is a folder, not a file") from None
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error) as fault:
        raise error.of(f"cannot read `{path}`: {_reason(fault)}") from None


def as_utf8(raw: bytes, path: FilePath, error: type[DecisionError]) -> bytes:
    """Text as UTF-8, with no byte-order mark and with `\\n` for line ends."""
    text = raw if raw.isascii() else _transcoded(raw)
    if text is None or b"\0" in text:
        raise error.of(f"`{path}` is not text in UTF-8, UTF-16 or Windows-1252", hint="save it as UTF-8 text")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _transcoded(raw: bytes) -> bytes | None:
    from charset_normalizer import from_bytes

    # Tables and maps look nothing like prose, so how tidy a decoding seems must not count.
    matches = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    return None if match is None else str(match).removeprefix("\ufeff").encode()


def read_text(path: FilePath, error: type[DecisionError]) -> str:
    return as_utf8(read_bytes(path, error), path, error).decode()


def check_destination(path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Refuses, before any long work, a path that `replacing` could not or should not write."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if os.path.isdir(target):
        raise UsageError.of(f"cannot write `{path}`: it is a folder", hint="name a file inside it")
    if not os.path.isdir(target.parent):
        raise UsageError.of(f"cannot write `{path}`: there is no folder `{Path(path).parent}`")
    if os.path.isfile(target):
        sources = map(os.path.expanduser, inputs)
        if any(os.path.exists(source) and target.samefile(source) for source in sources):
            raise UsageError.of(f"`{path}` is an input, and would be overwritten", hint="choose another name")
        if not os.access(target, os.W_OK):
            raise UsageError.of(f"cannot write `{path}`: it is read-only")
    if not _is_stream(path) and not os.access(target.parent, os.W_OK | os.X_OK):
        raise UsageError.of(f"cannot write `{path}`: its folder is read-only")


def make_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as fault:
        raise UsageError.of(f"cannot make the folder `{path}`: {_reason(fault)}") from None
    return path


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yields a path to write, which becomes `path` only if the block succeeds."""
    check_destination(path)
    target = Path(os.path.realpath(os.path.expanduser(path)))
    try:
        if _is_stream(path):
            yield Path(path)
            return
        # In a folder of its own, the draft keeps its name and gets a new file's ordinary permissions.
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=target.parent) as folder:
            draft = Path(folder, Path(path).name)
            yield draft
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as fault:
        raise UsageError.of(f"cannot write `{path}`: {_reason(fault)}") from None


def _is_stream(path: FilePath) -> bool:
    """A pipe or a device must be written to, never replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def _reason(fault: Exception) -> str:
    return (getattr(fault, "strerror", None) or str(fault)).lower()


def _similar_file(path: Path) -> str | None:
    try:
        return did_you_mean(path.name, os.listdir(path.parent))
    except OSError:
        return None
