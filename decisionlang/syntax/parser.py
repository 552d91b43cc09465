"""Text to syntax tree."""

from __future__ import annotations

from typing import Any

from lark import Token, Tree, UnexpectedInput
from lark.visitors import Transformer_NonRecursive

from decisionlang import limits
from decisionlang.errors import Diagnostic, Source, Span, SpecError
from decisionlang.syntax import tree
from decisionlang.syntax.lalr import parser
from decisionlang.syntax.mistakes import STATEMENT_LINE, explain

_MOST_SYNTAX_ERRORS = 10


# Rules whose children are the fields of their syntax node, in order.
_PLAIN_RULES: dict[str, type[tree.Syntax]] = {
    "group": tree.Group,
    "order": tree.Order,
    "long": tree.Long,
    "keep": tree.Keep,
    "feature": tree.Feature,
    "weight": tree.Weight,
    "let": tree.Let,
    "decision": tree.Decision,
    "mask": tree.Mask,
    "state": tree.State,
    "memory": tree.Memory,
    "update": tree.Update,
    "report": tree.Report,
    "include": tree.Include,
    "conditional": tree.Conditional,
    "unary": tree.Unary,
    "qualified": tree.Qualified,
    "keyword": tree.Keyword,
    "name": tree.Name,
}


def parse_spec(source: Source) -> tuple[tree.Statement, ...]:
    """Raises one `SpecError` with every syntax error, each from a different statement."""
    _check_size(source)
    errors: list[Diagnostic] = []
    resume = 0
    while len(errors) < _MOST_SYNTAX_ERRORS:
        try:
            parsed = parser().parse(" " * resume + source.text[resume:], start="spec")
        except UnexpectedInput as fault:
            diagnostic, place = explain(fault, source)
            errors.append(diagnostic)
            following = STATEMENT_LINE.search(source.text, max(place, resume + 1))
            if following is None:
                break
            resume = following.start(1)
        else:
            if errors:
                break
            return tuple(map(_check_depth, _Builder(source).transform(parsed)))
    raise SpecError(*errors)


def parse_expression(source: Source) -> tree.Expression:
    _check_size(source)
    try:
        parsed = parser().parse(source.text, start="expression")
    except UnexpectedInput as fault:
        raise SpecError(explain(fault, source)[0]) from None
    return _check_depth(_Builder(source).transform(parsed))


def _check_size(source: Source) -> None:
    if len(source.text) > limits.SPEC_CHARACTERS:
        raise SpecError.of(f"{source.name} is past the limit of {limits.SPEC_CHARACTERS:,} characters")


def _check_depth(root: Any) -> Any:
    for part, depth in tree.walk(root):
        if depth > limits.NESTING:
            message = f"this is nested more than {limits.NESTING} deep"
            raise SpecError.of(message, part.span, "name its parts with `let`, or use `match`")
    return root


class _Builder(Transformer_NonRecursive):
    def __init__(self, source: Source) -> None:
        super().__init__(visit_tokens=False)
        self.source = source

    def __default__(self, data: str, children: list[Any], meta: Any) -> Any:
        span = Span(self.source, getattr(meta, "start_pos", 0), getattr(meta, "end_pos", 0))
        parts = [" ".join(child.split()) if _is_word(child) else child for child in children]
        if data in _PLAIN_RULES:
            return _PLAIN_RULES[data](span, *parts)
        return _build(data, span, parts)


def _is_word(child: Tree | Token | None) -> bool:
    return isinstance(child, Token) and child.type != "STRING"


def _build(rule: str, span: Span, parts: list[Any]) -> Any:
    given = tuple(part for part in parts if part is not None)
    match rule:
        case "spec" | "names" | "slots":
            return given
        case "codes":
            return tuple(code[1:-1] if isinstance(code, Token) else code for code in given)
        case "not_in":
            return "not in"
        case "range":
            return int(given[0]), int(given[1])
        case "member":
            return tree.Member(span, parts[0], parts[1] or ())
        case "set" if isinstance(given[1], tuple):
            return tree.Set(span, given[0], (), given[1])
        case "set":
            return tree.Set(span, given[0], given[1:], None)
        case "function":
            return tree.Function(span, given[0], given[1:-1], given[-1])
        case "slot":
            return tree.Slot(span, given[0], given[1:])
        case "axis":
            return tree.Axis(span, given[0], given[1:])
        case "number" | "integer":
            return tree.Number(span, float(given[0]))
        case "text":
            return tree.Text(span, given[0][1:-1])
        case "comparison":
            return tree.Comparison(span, given[1::2], given[::2])
        case "index":
            return tree.Index(span, given[0], given[1:])
        case "listing":
            return tree.Listing(span, given)
        case "literal":
            return tree.Literal(span, given)
        case "match":
            return tree.Match(span, given[0], given[1:])
        case "match_first":
            return tree.Match(span, None, given)
        case "arm":
            return tree.Arm(span, given[:-1], given[-1])
        case "call":
            keywords = tuple(part for part in given[1:] if isinstance(part, tree.Keyword))
            arguments = tuple(part for part in given[1:] if not isinstance(part, tree.Keyword))
            return tree.Call(span, given[0], arguments, keywords)
    return tree.Operation(span, given[1::2], given[::2])
