"""A module for each command, which checks its destination, calls the Python API and prints the answer."""

from __future__ import annotations

import importlib
import pkgutil

import click

from decisionlang.cli.plumbing import example
from decisionlang.errors import did_you_mean


class _Commands(click.Group):
    """Imports only the command that is run."""

    def list_commands(self, context: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__)]

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        is_known = name in self.list_commands(context)
        return importlib.import_module(f"{__name__}.{name}").command if is_known else None

    def resolve_command(
        self, context: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        names = self.list_commands(context)
        if args[0] not in names and not context.resilient_parsing and (hint := did_you_mean(args[0], names)):
            context.fail(f"there is no command `{args[0]}`: {hint}")
        return super().resolve_command(context, args)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=example("new doors", "fit doors.dec doors.csv", "fit --help"),
)
@click.version_option(package_name="decisionlang", message="decisionlang %(version)s")
def cli() -> None:
    """A small language for models of how people decide.

    Exit status: 0 done; 1 a fault in the spec or the data; 2 wrong usage; 3 the fit did not converge.
    """
