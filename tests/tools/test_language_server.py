"""`decisionlang lsp` as a process, driven by pygls's protocol client over its standard streams."""

import asyncio
import sys

import pytest
from lsprotocol import types
from pygls.lsp.client import LanguageClient

import decisionlang as dl
from decisionlang.cli.main import main

SPEC = """\
set Way { north, south }
set Pole { north, other }
include "parts/tastes.dec"
feature gold[Way] from "😀{}" let pull = greed * gold
let twice(gold) = 2 * gold  # pull
decision way: Way ~ softmax(twice(pull) + (Way == Way.north))
feature luck
"""
PART = "weight greed ~ normal(0, 1)\nlet lean = greed * (Way == south)\n"
BROKEN = SPEC.replace("let twice", "let half = (pull /\nlet wrong = nothing\nlet twice") + "feat"


class Editor:
    def __init__(self, folder, run):
        self.folder, self.run, self.texts, self.marks = folder, run, {}, {}
        self.client, self.published = LanguageClient("test", "1"), asyncio.Queue()
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.published.put_nowait(params)
        )
        run(self.client.start_io(sys.executable, "-m", "decisionlang", "lsp"))
        self.capabilities = self.wait(
            "initialize", types.InitializeParams(types.ClientCapabilities())
        ).capabilities
        self.client.initialized(types.InitializedParams())

    def wait(self, request, params):
        async def ask():
            return await asyncio.wait_for(getattr(self.client, f"{request}_async")(params), 30)

        return self.run(ask())

    def uri(self, name):
        return (self.folder / name).as_uri()

    def notify(self, notification, params, name):
        """Waits until the server has said what it now finds in that file."""

        async def tell():
            getattr(self.client, notification)(params)
            while (await asyncio.wait_for(self.take(), 30)) != self.uri(name):
                pass
            # The server publishes for all files at once, so any answer comes after the last of them.
            await self.client.text_document_formatting_async(self.formatting(name))
            while not self.published.empty():
                await self.take()

        self.run(tell())

    async def take(self):
        params = await self.published.get()
        self.marks[params.uri] = list(params.diagnostics)
        return params.uri

    def write(self, name, text):
        if name in self.texts:
            document = types.VersionedTextDocumentIdentifier(version=2, uri=self.uri(name))
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.notify(
                "text_document_did_change", types.DidChangeTextDocumentParams(document, [change]), name
            )
        else:
            document = types.TextDocumentItem(self.uri(name), "dec", 1, text)
            self.notify("text_document_did_open", types.DidOpenTextDocumentParams(document), name)
        self.texts[name] = text

    def close(self, name):
        params = types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(self.uri(name)))
        self.notify("text_document_did_close", params, name)
        del self.texts[name]

    def formatting(self, name):
        return types.DocumentFormattingParams(
            types.TextDocumentIdentifier(self.uri(name)), types.FormattingOptions(2, True)
        )

    def ask(self, request, params, after, name="game.dec"):
        """With the cursor at the end of the text `after`."""
        lines = self.texts[name][: self.texts[name].index(after) + len(after)].split("\n")
        position = types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)
        return self.wait(
            request, params(text_document=types.TextDocumentIdentifier(self.uri(name)), position=position)
        )

    def hover(self, *place):
        answer = self.ask("text_document_hover", types.HoverParams, *place)
        return answer and answer.contents.value

    def definitions(self, *place):
        found = self.ask("text_document_definition", types.DefinitionParams, *place)
        return [
            (each.uri.rpartition("/")[2], each.range.start.line, each.range.start.character) for each in found
        ]

    def offers(self, *place):
        return {
            item.label for item in self.ask("text_document_completion", types.CompletionParams, *place).items
        }

    def messages(self, name):
        return [each.message for each in self.marks[self.uri(name)]]


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my spécs")
    (folder / "parts").mkdir()
    (folder / "game.dec").write_text(SPEC, "utf-8")
    (folder / "parts/tastes.dec").write_text(PART)
    with asyncio.Runner() as runner:
        editor = Editor(folder, runner.run)
        yield editor
        editor.wait("shutdown", None)

        async def leave():
            editor.client.exit(None)
            await asyncio.wait_for(editor.client.stop(), 30)

        runner.run(leave())
        assert editor.client._server.returncode == 0


def test_diagnostics_are_the_compilers_and_follow_the_typing(editor):
    text = SPEC.replace("greed * gold", "greed * gould")
    editor.write("game.dec", text)
    with pytest.raises(dl.SpecError) as caught:
        dl.compile(text, str(editor.folder / "game.dec"))
    [fault], [mark] = caught.value.diagnostics, editor.marks[editor.uri("game.dec")]
    assert mark.message == f"{fault.message}\nhint: {fault.hint}"
    # The emoji before it counts twice in the protocol's UTF-16.
    assert mark.range == types.Range(types.Position(3, 49), types.Position(3, 54))
    editor.write("game.dec", SPEC + "weight idle ~ flat()")
    assert [each.severity for each in editor.marks[editor.uri("game.dec")]] == [
        types.DiagnosticSeverity.Warning
    ]
    editor.write(
        "game.dec", SPEC.replace("decision", "weight all ~ flat() decision").replace("(pull)", "(pull + all)")
    )
    assert "`all`" in editor.messages("game.dec")[0]
    editor.write("game.dec", SPEC)
    assert editor.messages("game.dec") == []


@pytest.mark.parametrize("text", [SPEC, BROKEN, SPEC.replace("\n", "\r\n")], ids=["sound", "broken", "crlf"])
def test_hover_and_definition(editor, text):
    editor.write("game.dec", text)
    assert bool(editor.messages("game.dec")) == (text == BROKEN)
    assert "let pull: number[Way]" in editor.hover("twice(pu") and "`north` and `south`" in editor.hover(
        "twice(pu"
    )
    assert "softmax(utility)" in editor.hover("soft") and "feature luck: number" in editor.hover("luck")
    assert editor.hover("# pu") is None and "2 * gold  # pull" in editor.hover("softmax(twi")
    assert editor.definitions("twice(pu") == [("game.dec", 3, 34)]
    assert editor.definitions("= gre") == editor.definitions("= greed") == [("tastes.dec", 0, 7)]
    assert editor.definitions("Way.no") == [("game.dec", 0, 10)]
    assert editor.definitions("2 * go") == [("game.dec", 6 if text == BROKEN else 4, 10)]
    assert editor.definitions('include "pa') == [("tastes.dec", 0, 0)]


def test_completion_offers_what_may_stand_there(editor):
    editor.write("game.dec", BROKEN + "\nlet a = Pole.\nlet b = previous(")
    offers = editor.offers("(pull /")
    assert {"pull", "greed", "south", "Way", "sigmoid"} <= offers and not {"way", "luck", "let"} & offers
    assert "feature" in editor.offers("luck\nfeat")
    assert editor.offers("Pole.") == {"north", "other"}
    assert editor.offers("previous(") == {"gold", "way", "luck"}
    assert editor.offers("# pu") == set()


def test_an_included_file_is_read_within_its_spec_saved_or_not(editor):
    editor.write("game.dec", SPEC)
    editor.write("parts/tastes.dec", PART.replace("south", "sooth"))
    assert "`sooth` is not declared" in editor.messages("parts/tastes.dec")[0]
    assert editor.messages("game.dec")[0].startswith("in tastes.dec line 2: `sooth`")
    editor.close("game.dec")
    editor.write("parts/tastes.dec", PART)
    assert editor.messages("parts/tastes.dec") == editor.messages("game.dec") == []
    assert editor.definitions("== sou", "parts/tastes.dec") == [("game.dec", 0, 17)]


@pytest.mark.parametrize("text", ["", 'include "loop.dec"', 'include "none.dec" let x = (', "\0 let"])
def test_a_hopeless_file_still_gets_answers(editor, text):
    editor.write("loop.dec", text)
    assert editor.messages("loop.dec") and "exp" in editor.offers("", "loop.dec")
    assert editor.hover(text, "loop.dec") is None


def test_formatting(editor):
    editor.write("loose.dec", "let  x=1\nlet y=2")
    [edit] = editor.wait("text_document_formatting", editor.formatting("loose.dec"))
    assert edit.new_text == "let x = 1\nlet y = 2\n"
    assert edit.range.start == types.Position(0, 0) and edit.range.end >= types.Position(1, 7)
    editor.write("loose.dec", "let x = (")
    assert not editor.wait("text_document_formatting", editor.formatting("loose.dec"))


def test_without_pygls_the_command_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pygls", None)
    assert main(["lsp"]) == 2 and "pip install '.[lsp]'" in capsys.readouterr().err


@pytest.mark.parametrize("mark", "\u2028\u2029\x85\x0b\x0c\x1c\x1d\x1e")
def test_only_line_feeds_and_returns_end_a_line(editor, mark):
    text = f"# one{mark}two\r\nweight w ~ normal(0, 1)\ndecision go: bool ~ logistic(w)\n"
    (editor.folder / "marks.dec").touch()
    editor.write("marks.dec", text)
    document = types.VersionedTextDocumentIdentifier(version=3, uri=editor.uri("marks.dec"))
    place = types.Range(types.Position(2, 29), types.Position(2, 30))
    change = types.DidChangeTextDocumentParams(document, [types.TextDocumentContentChangePartial(place, "z")])
    editor.notify("text_document_did_change", change, "marks.dec")
    assert [(each.range, each.message) for each in editor.marks[document.uri]] == [
        (place, "`z` is not declared")
    ]
    (edit,) = editor.wait("text_document_formatting", editor.formatting("marks.dec"))
    assert edit.new_text == text.replace("\r", "").replace("(w)", "(z)") and edit.range.end.line == 3
    with pytest.raises(dl.SpecError, match=":3:30"):
        dl.compile(edit.new_text)
    editor.close("marks.dec")
