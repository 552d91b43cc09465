"""Reading the user's files, and writing ours so that nothing is lost."""

from __future__ import annotations

import gzip
import io
import math
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from decisionlang import limits
from decisionlang.errors import DecisionError, UsageError, did_you_mean

FilePath = str | os.PathLike[str]

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
GZIP_MARK = b"\x1f\x8b"
UNPACKED_BYTES = limits.TABLE_BYTES // 4
"""What is unpacked or piped in has to be held in memory."""
_TEXT_BYTES = limits.TABLE_BYTES // 32
_ORDINARY_PACKING = 30
_BYTES_PER_READ = 1 << 24
_FORMAT_ENDINGS = frozenset(
    """.csv .tsv .tab .parquet .pq .jsonl .ndjson .json .geojson .xml .yaml .yml .toml .psv .arff
    .xlsx .xls .xlsm .xlsb .ods .numbers .feather .arrow .ipc .orc .avro .db .sql .sqlite .sqlite3 .duckdb
    .dta .sav .zsav .por .sas7bdat .xpt .rds .rda .rdata .fst .qs .jasp .omv .mat .npy .npz .pkl .pickle .zarr
    .nc .nc4 .h5 .hdf .hdf5 .tex .latex .typ .md .markdown .rmd .qmd .rst .org .html .htm .pdf .rtf .doc .docx
    .odt .ppt .pptx .ipynb .png .svg .jpg .jpeg .gif .tif .tiff .eps .ps .webp .dec .py .r
    .dbf .gz .zip .bz2 .xz .zst .lz4 .7z .rar .tar .tgz""".split()  # noqa: SIM905
)

_reserved: list[FilePath] = []


class _TooLarge(OSError):
    def __init__(self, most: int) -> None:
        super().__init__(f"it is past the limit of {most:,} bytes")


@contextmanager
def opened(path: FilePath, error: type[DecisionError], most: int) -> Iterator[io.BufferedReader]:
    try:
        with Path(path).expanduser().open("rb") as file:
            if size(file) > most:
                raise _TooLarge(most)
            yield file
    except FileNotFoundError:
        raise error.of(f"there is no file `{path}`", hint=_similar_file(Path(path))) from None
    except IsADirectoryError:
        raise error.of(f"`{path}` is a folder, not a file") from None
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error) as fault:
        raise error.of(f"cannot read `{path}`: {_reason(fault)}") from None


def size(file: IO[bytes]) -> int:
    """0 for a pipe."""
    return os.fstat(file.fileno()).st_size


def content_of(file: IO[bytes], most: int = UNPACKED_BYTES) -> bytes:
    """Unpacked if it is gzipped."""
    raw = file.read() if size(file) else _up_to(file, most + 1)
    if raw.startswith(GZIP_MARK):
        with gzip.GzipFile(fileobj=io.BytesIO(raw)) as packed:
            raw = _up_to(packed, min(most + 1, _ORDINARY_PACKING * len(raw)))
            # Anything that packs better than tables do is measured before it is kept.
            if (measured := len(raw) + sum(map(len, _pieces(packed, most + 1 - len(raw))))) > most:
                raise _TooLarge(most)
            if measured > len(raw):
                packed.rewind()
                raw = packed.read(measured)
    elif len(raw) > most and not size(file):
        raise _TooLarge(most)
    return raw


def _pieces(stream: Any, count: int) -> Iterator[bytes]:
    while piece := stream.read(min(count, _BYTES_PER_READ)):
        count -= len(piece)
        yield piece


def _up_to(stream: Any, count: int) -> bytes:
    content = io.BytesIO()
    content.writelines(_pieces(stream, count))
    return content.getvalue()


def read_bytes(path: FilePath, error: type[DecisionError], most: int = limits.TABLE_BYTES) -> bytes:
    with opened(path, error, most) as file:
        return content_of(file, min(most, UNPACKED_BYTES))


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
    return as_utf8(read_bytes(path, error, _TEXT_BYTES), path, error).decode()


def check_ending(path: FilePath, what: str, endings: Sequence[str], hint: str | None = None) -> None:
    """Refuses a name that promises another format than one of these."""
    ending = Path(path).suffix.lower()
    if ending in _FORMAT_ENDINGS and ending not in endings:
        raise UsageError.of(
            f"cannot write {what} as `{ending}`", hint=hint or f"end the name in {endings[0]}"
        )


def check_destination(path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Refuses, before any long work, a path that `replacing` could not or should not write."""
    _refuse_inputs(path, inputs)
    with _draft(path) as draft:
        if not _is_stream(path):
            draft.touch()


@contextmanager
def reserving(path: FilePath, inputs: Iterable[FilePath] = ()) -> Iterator[None]:
    """`check_destination`, and until the block ends, the same for inputs that only the data names."""
    check_destination(path, inputs)
    _reserved.append(path)
    try:
        yield
    finally:
        _reserved.remove(path)


def check_input(source: FilePath) -> None:
    """Refuses a file that is reserved for output."""
    for path in tuple(_reserved):
        _refuse_inputs(path, [source])


def _refuse_inputs(path: FilePath, inputs: Iterable[FilePath]) -> None:
    target, sources = _target(path), map(os.path.expanduser, inputs)
    if os.path.isfile(target) and any(os.path.exists(each) and target.samefile(each) for each in sources):
        raise UsageError.of(f"`{path}` is an input, and would be overwritten", hint="choose another name")


def make_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as fault:
        raise UsageError.of(f"cannot make the folder `{path}`: {_reason(fault)}") from None
    return path


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yields a path to write, which becomes `path` only if the block succeeds."""
    with _draft(path) as draft:
        yield draft
        if not _is_stream(path):
            if (target := _target(path)).exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)


@contextmanager
def _draft(path: FilePath) -> Iterator[Path]:
    target = _target(path)
    if os.path.isdir(target) or os.fspath(path).endswith(("/", os.sep)):
        raise UsageError.of(f"cannot write `{path}`: it is a folder", hint="name a file inside it")
    if _is_stream(path):
        with _writing(path):
            yield Path(path)
        return
    if not os.path.isdir(target.parent):
        raise UsageError.of(f"cannot write `{path}`: there is no folder `{Path(path).parent}`")
    if os.path.isfile(target) and not os.access(target, os.W_OK):
        raise UsageError.of(f"cannot write `{path}`: it is read-only")
    # In a folder of its own, the draft keeps its name and gets a new file's ordinary permissions.
    with _writing(path), tempfile.TemporaryDirectory(prefix=".writing-", dir=target.parent) as folder:
        yield Path(folder, Path(path).name)


@contextmanager
def _writing(path: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        raise UsageError.of(f"cannot write `{path}`: {_reason(fault)}") from None


def _target(path: FilePath) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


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
