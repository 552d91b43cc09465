"""`decisionlang fmt`."""

from __future__ import annotations

import sys

import click

from decisionlang.cli.plumbing import example
from decisionlang.cli.status import Status
from decisionlang.cli.terminal import tell
from decisionlang.errors import counted
from decisionlang.syntax.formatting import format_files, format_text


@click.command("fmt", epilog=example("fmt boomtown.dec", "fmt --check"))
@click.argument("paths", nargs=-1)
@click.option("--check", is_flag=True, help="Change nothing, and exit with 1 if a file would change.")
def command(paths: tuple[str, ...], check: bool) -> Status:
    """Put specs into the standard layout.

    PATHS are files or folders; the default is this folder. With - alone, read standard input and write to
    standard output.
    """
    if paths == ("-",):
        text = sys.stdin.read()
        formatted = format_text(text, "standard input")
        sys.stdout.write("" if check else formatted)
        return Status.FAULT if check and formatted != text else Status.DONE
    changed = format_files(*paths or ["."], check=check)
    sys.stdout.writelines(f"{path}\n" for path in changed)
    tell(f"{counted(len(changed), 'file')} {'would change' if check else 'changed'}")
    return Status.FAULT if check and changed else Status.DONE
