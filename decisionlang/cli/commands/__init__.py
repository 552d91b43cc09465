"""A module for each command, which checks its destination, calls the Python API and prints the answer."""

from __future__ import annotations

import importlib
import pkgutil

import click

from decisionlang.cli.plumbing import example


class _Commands(click.Group):
    """Imports only the command that is run."""

    def list_commands(self, context: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__)]

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        is_known = name in self.list_commands(context)
        return importlib.import_module(f"{__name__}.{name}").command if is_known else None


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
