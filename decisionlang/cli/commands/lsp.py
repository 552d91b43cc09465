"""`decisionlang lsp`."""

from __future__ import annotations

import importlib.util

import click

from decisionlang.cli.plumbing import example
from decisionlang.cli.status import Status
from decisionlang.errors import UsageError


@click.command("lsp", epilog=example("lsp"))
# Some editors pass this flag to every server.
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
def command() -> Status:
    """Run the language server, for an editor.

    Over standard input and output, it gives errors as you type, types on hover, go to definition, completion
    and formatting.
    """
    if not importlib.util.find_spec("pygls"):
        hint = "in a clone of decisionlang, run `pip install '.[lsp]'`"
        raise UsageError.of("the language server needs pygls, which is not installed", hint=hint)
    from decisionlang.lsp.server import server

    return Status.DONE if server.serve() else Status.FAULT
