"""The `sbml-infer` command."""

import io
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from sbml_infer import __version__
from sbml_infer.cli.check import check
from sbml_infer.cli.courses import predict, simulate
from sbml_infer.cli.demo import demo
from sbml_infer.cli.fitting import bootstrap, compare, fit, profile, reduce, sensitivity
from sbml_infer.cli.hypotheses import design, identifiability
from sbml_infer.cli.options import with_groups
from sbml_infer.cli.results import export, report
from sbml_infer.cli.sampling import sample, select
from sbml_infer.errors import Error

COMMANDS: list[Callable[..., None]] = [
    *(simulate, check, fit, profile, bootstrap, sensitivity, compare),
    *(sample, predict, select, identifiability, reduce, design, export, report, demo),
]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sbml-infer {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Calibrate SBML models: best fits, their uncertainty, and the choice between mechanisms."""


app = typer.Typer(
    callback=_root,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in COMMANDS:
    app.command(_command.__name__)(with_groups(_command))


def main(arguments: Sequence[str] | None = None) -> None:
    """Always exits: with 0, or with 2 and one message after a user's mistake."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows code page lacks most Greek letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
            app(arguments, prog_name="sbml-infer", windows_expand_args=False)
    except Error as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"Error: {error.filename or 'output'}: {error.strerror or error}.", file=sys.stderr)
        sys.exit(2)
