"""The Language Server Protocol, over standard input and output."""

from __future__ import annotations

import asyncio
import importlib.metadata
import io
import os
import sys

from lsprotocol import types
from pygls import uris
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from decisionlang.errors import Source, Span, SpecError
from decisionlang.lsp.names import Names
from decisionlang.lsp.sources import Sources
from decisionlang.syntax.formatting import format_text

_SECONDS_OF_QUIET = 0.1
_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}
_KINDS = {
    "set": types.CompletionItemKind.Enum,
    "option": types.CompletionItemKind.EnumMember,
    "function": types.CompletionItemKind.Function,
    "keyword": types.CompletionItemKind.Keyword,
}

# pygls also ends a line at U+2028, a form feed and the like. The protocol, and so the editor, does not.
TextDocument.lines = property(  # type: ignore[method-assign, assignment]
    lambda document: io.StringIO(document.source, newline="").readlines()
)


def _path(uri: str) -> str:
    """A buffer that was never saved goes by its URI."""
    return os.path.normpath(uris.to_fs_path(uri) or uri)


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("decisionlang", importlib.metadata.version("decisionlang"))
        self._marked: set[str] = set()
        self._waiting: asyncio.TimerHandle | None = None
        self.is_shut_down = self.was_told_to_exit = False

    def serve(self) -> bool:
        """Whether the end was orderly: the protocol asks for `shutdown` before `exit`."""
        # pygls closes the stream that it writes to.
        self.start_io(stdout=os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
        return self.is_shut_down or not self.was_told_to_exit

    def sources(self) -> Sources:
        return Sources({_path(uri): each.source for uri, each in self.workspace.text_documents.items()})

    def location(self, span: Span) -> types.Location:
        opened = {_path(uri): each.uri for uri, each in self.workspace.text_documents.items()}
        uri = opened.get(span.source.name) or uris.from_fs_path(span.source.name) or span.source.name
        document = TextDocument(uri, span.source.text, position_codec=self.workspace.position_codec)
        return types.Location(
            uri, types.Range(*map(document.client_position_at_offset, (span.start, span.end)))
        )

    def place(
        self, params: types.HoverParams | types.DefinitionParams | types.CompletionParams
    ) -> tuple[Names, Source, int]:
        document, sources = self.workspace.get_text_document(params.text_document.uri), self.sources()
        source = Source(_path(document.uri), document.source)
        return (
            Names(sources.statements(sources.root(source.name))),
            source,
            document.offset_at_position(params.position),
        )

    def check_soon(self) -> None:
        """Waits for a pause in the typing."""
        if self._waiting:
            self._waiting.cancel()
        self._waiting = asyncio.get_running_loop().call_later(_SECONDS_OF_QUIET, self._check)

    def _check(self) -> None:
        """Every open file, since one may include another."""
        sources, opened = self.sources(), [each.uri for each in self.workspace.text_documents.values()]
        found: dict[str, list[types.Diagnostic]] = {uri: [] for uri in (*self._marked, *opened)}
        for root in dict.fromkeys(sources.root(_path(uri)) for uri in opened):
            for span, each in sources.diagnostics(root):
                location = self.location(span)
                message = each.message + (f"\nhint: {each.hint}" if each.hint else "")
                diagnostic = types.Diagnostic(
                    location.range, message, _SEVERITIES[each.severity], source=self.name
                )
                if diagnostic not in found.setdefault(location.uri, []):
                    found[location.uri].append(diagnostic)
        self._marked = {*opened, *(uri for uri, diagnostics in found.items() if diagnostics)}
        for uri, diagnostics in found.items():
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics))


server = Server()


@server.feature(types.SHUTDOWN)
def shut_down(*_: object) -> None:
    server.is_shut_down = True


@server.feature(types.EXIT)
def leave(*_: object) -> None:
    server.was_told_to_exit = True


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def changed(ls: Server, _: object) -> None:
    ls.check_soon()


@server.feature(types.TEXT_DOCUMENT_HOVER)
def hover(params: types.HoverParams) -> types.Hover | None:
    names, source, offset = server.place(params)
    text = "\n\n---\n\n".join(each.markdown() for each in names.at(source, offset))
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text)) if text else None


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def definition(params: types.DefinitionParams) -> list[types.Location]:
    names, source, offset = server.place(params)
    for path, span in server.sources().includes(source.name):
        if span.start <= offset <= span.end:
            return [server.location(Span(Source(path, ""), 0, 0))]
    return [server.location(each.span) for each in names.at(source, offset) if each.span]


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["."]))
def completion(params: types.CompletionParams) -> types.CompletionList:
    names, source, offset = server.place(params)
    items = [
        types.CompletionItem(
            each.name, kind=_KINDS.get(each.kind, types.CompletionItemKind.Variable), detail=each.summary
        )
        for each in names.offered(source, offset)
    ]
    return types.CompletionList(is_incomplete=False, items=items)


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
def formatting(params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    """A spec with a syntax error is left alone: its diagnostic already says why."""
    document = server.workspace.get_text_document(params.text_document.uri)
    try:
        formatted = format_text(document.source)
    except SpecError:
        return []
    whole = Span(Source(_path(document.uri), document.source), 0, len(document.source))
    return [] if formatted == document.source else [types.TextEdit(server.location(whole).range, formatted)]
