"""The `mobius` command."""

import gc
import importlib
import sys
from typing import Annotated

import typer

from mobius.errors import MobiusError, printable

# Each module has an `app`. Only the one that is asked for is imported, to start quickly.
_COMMANDS: tuple[str, ...] = (
    "scan",
    "run",
    "check",
    "trace",
    "streams",
    "classify",
    "acl",
    "switch",
    "serve",
    "ctl",
    "worker",
    "lab",
    "sim",
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"mobius {version('mobius')}")
        raise typer.Exit


def _options(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Sort traffic for intrusion sensors with a P4 switch."""


def _build(names: tuple[str, ...]) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_options)
    for name in names:
        app.add_typer(importlib.import_module(f"mobius.cli.{name}").app)
    return app


def main() -> None:
    gc.set_threshold(100_000)  # loading rules makes many objects and next to no cycles
    asked = tuple(name for name in sys.argv[1:2] if name in _COMMANDS)
    try:
        _build(asked or _COMMANDS)(prog_name="mobius")
    except MobiusError as error:
        sys.exit(f"mobius: {printable(str(error))}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"mobius: {printable(f'{where}{error.strerror or error}')}")
