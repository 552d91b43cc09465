"""Syntax errors in the modeller's words."""

from __future__ import annotations

import re

from lark import UnexpectedInput, UnexpectedToken

from decisionlang.errors import Diagnostic, Source, Span, did_you_mean, listed

STATEMENT_WORDS = (
    *("set", "group", "order", "long", "keep", "feature", "weight", "threshold", "let"),
    *("decision", "then", "mask", "state", "memory", "update", "report", "include"),
)

_FOUND = re.compile(r"&&|\|\||<-|\w+|\S")
_HABITS = {
    "&&": "write `and`",
    "&": "write `and`",
    "||": "write `or`",
    "!": "write `not`",
    "^": "a power is written `**`",
    ";": "statements need no `;`",
    "?": "write `a if condition else b`",
    "<-": "a value is named with `let name = …`",
    '"': "this text has no closing quote on its line",
    "“": 'use straight quotes: "…"',
}
_SPELLINGS = {
    "NAME": "a name",
    "STRING": 'a "text"',
    "INTEGER": "a whole number",
    "CODE": "a number",
    "RPAR": "`)`",
    "RSQB": "`]`",
    "RBRACE": "`}`",
    "LBRACE": "`{`",
    "COLON": "`:`",
    "COMMA": "`,`",
    "TILDE": "`~`",
    "EQUALS": "`=`",
    "_ELSE": "`else`",
    "_WHEN": "`when`",
    "_FROM": "`from`",
    "_PER": "`per`",
    "__ANON_0": "`..`",
}


def explain(fault: UnexpectedInput, source: Source) -> tuple[Diagnostic, int]:
    """The message, and the place in the text where parsing stopped."""
    expected = _expected(fault)
    ended = isinstance(fault, UnexpectedToken) and fault.token.type == "$END"
    found = None if ended else _FOUND.search(source.text, fault.pos_in_stream or 0)
    if found is None:
        end = (fault.token.end_pos or 0) if isinstance(fault, UnexpectedToken) else len(source.text)
        span = Span(source, max(end - 1, 0), end)
        return Diagnostic(f"the text ends where {_wanted(expected)} should follow", span), len(source.text)
    word = found.group()
    span = Span(source, found.start(), found.end())
    message = f"expected {_wanted(expected)}, but found `{word if word.isprintable() else ascii(word)[1:-1]}`"
    return Diagnostic(message, span, _hint(word, span, expected)), found.start()


def _expected(fault: UnexpectedInput) -> set[str]:
    # The lexer's own list is wider than what this very place accepts.
    return set(fault.interactive_parser.accepts()) if fault.interactive_parser else set()


def _wanted(expected: set[str]) -> str:
    if "NUMBER" in expected:
        return "a value"
    words = [word for terminal, word in _SPELLINGS.items() if terminal in expected]
    if "PLUS" in expected:
        words.append("an operator")
    if "_LET" in expected:
        words.append("a new statement")
    return f"{', '.join(words[:-1])} or {words[-1]}" if len(words) > 1 else "".join(words) or "something else"


def _hint(word: str, span: Span, expected: set[str]) -> str | None:
    after = span.source.text[span.end :].lstrip()
    if word in _HABITS:
        return _HABITS[word]
    if word == "=" and "TILDE" in expected and "PLUS" not in expected:
        return "a prior or a distribution follows `~`; `=` is for `let`, `report` and `memory`"
    if word == "=" and "PLUS" in expected:
        return "to compare, write `==`"
    if word == "~" and "EQUALS" in expected:
        return "this statement takes a value, after `=`"
    if word == "~" and "COLON" in expected:
        return "give the type first, as in `decision move: bool ~ …`"
    if word in STATEMENT_WORDS and "TILDE" in expected:
        return "the statement above needs `~` and a prior or a distribution, such as `~ normal(0, 1)`"
    if word in STATEMENT_WORDS and expected & {"RPAR", "RSQB", "RBRACE"}:
        return "a bracket above is not closed"
    if "_LET" in expected and word.isidentifier():
        if after.startswith(("=", "<-")):
            return f"a value is named with `let {word} = …`"
        words = listed(STATEMENT_WORDS, "or", len(STATEMENT_WORDS))
        return did_you_mean(word, STATEMENT_WORDS) or f"a statement starts with {words}"
    if word.isdigit() and "NAME" in expected:
        return (
            "options are names, with codes if the data uses numbers (`{ low = 1 }`), or a range (`{ 1..4 }`)"
        )
    return None
