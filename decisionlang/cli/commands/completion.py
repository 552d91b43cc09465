"""`decisionlang completion`."""

from __future__ import annotations

import re

import click
from click.shell_completion import shell_complete

from decisionlang.cli.commands import cli
from decisionlang.cli.main import COMPLETION_VARIABLE

_FILE_METAVAR = re.compile(r"FILE|FOLDER|DATA|\.[a-z]")


@click.command("completion", epilog='\b\nExample, for ~/.bashrc:\n  eval "$(decisionlang completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> int:
    """Print a shell's script for completing commands and files."""
    return answer_shell(f"{shell}_source")


def answer_shell(instruction: str) -> int:
    context = click.Context(cli)
    for each in filter(None, (cli.get_command(context, name) for name in cli.list_commands(context))):
        # Commands take paths as text and check them themselves, but click offers files only for a `Path`.
        for parameter in each.params:
            is_path = isinstance(parameter, click.Argument) or _FILE_METAVAR.search(parameter.metavar or "")
            if is_path and parameter.type is click.STRING:
                parameter.type = click.Path(readable=False)
    return shell_complete(cli, {}, "decisionlang", COMPLETION_VARIABLE, instruction)
