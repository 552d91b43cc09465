"""The parser's tables. Building them costs ten times as much as loading them, so they are kept on disk."""

from __future__ import annotations

import functools
import hashlib
import io
import sys

import lark

from decisionlang import cache
from decisionlang.bundled import GRAMMARS

_SHELF = "parser"


@functools.cache
def parser() -> lark.Lark:
    grammar = (GRAMMARS / "decision.lark").read_text(encoding="utf-8")
    options = {"parser": "lalr", "start": ["spec", "expression"], "propagate_positions": True}
    key = hashlib.sha256(repr((grammar, options, lark.__version__, sys.version)).encode()).hexdigest()
    if kept := cache.load(_SHELF, key, lambda payload: lark.Lark.load(io.BytesIO(payload))):
        return kept
    built = lark.Lark(grammar, **options)
    cache.store(_SHELF, key, functools.partial(_saved, built))
    return built


def _saved(built: lark.Lark) -> bytes:
    payload = io.BytesIO()
    built.save(payload)
    return payload.getvalue()
