import importlib
import io
import logging
import sys
from typing import Annotated

import typer

from lipcli import __version__
from lipcli.core.errors import InputError, LipcliError

COMMANDS = ("exact", "sweep", "plot", "width", "draw", "certify")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"lipcli {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Lipschitz constants of kernel feature maps, random features and fitted kernel models.

    Example: lipcli exact --kernel matern --nu 2
    """


def build(arguments: list[str]) -> typer.Typer:
    """With only the command that was asked for, if any was, to start quickly."""
    app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in arguments[:1] if arguments[:1] and arguments[0] in COMMANDS else COMMANDS:
        app.command(name)(importlib.import_module(f"lipcli.cli.{name}").command)
    return app


def run(arguments: list[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        build(arguments)(arguments, prog_name="lipcli")
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return 130
    except (LipcliError, OSError, MemoryError) as error:
        print(f"Error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    notes = logging.getLogger("lipcli")
    notes.setLevel(logging.INFO)
    notes.addHandler(logging.StreamHandler())
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    sys.exit(run(sys.argv[1:]))
