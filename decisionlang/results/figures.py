"""What every figure shares: literal text, and saving without pyplot."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from decisionlang.errors import UsageError, listed
from decisionlang.files import FilePath, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".svg", ".png", ".pdf")
_DOTS_PER_INCH = 130
_MOST_DOTS_ALONG = 16_000
# A `$` or `_` in a user's label is not mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def picture_format(path: FilePath) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise UsageError.of(f"cannot draw to `{path}`", hint=f"end the name in {listed(_SUFFIXES, 'or')}")
    return suffix[1:]


def save_figure(figure: Figure, path: FilePath) -> None:
    """Write a figure whole or not at all, in the format that its name gives."""
    import matplotlib

    form = picture_format(path)
    dpi = min(_DOTS_PER_INCH, _MOST_DOTS_ALONG / max(figure.get_size_inches()))
    searchable = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "decisionlang"})
    with replacing(path) as draft, searchable, warnings.catch_warnings():
        if form == "svg":  # The viewer's fonts draw the text, not ours.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(draft, format=form, dpi=dpi, metadata={"Date": None} if form == "svg" else None)
