"""The `ckprof` command."""

import importlib
from collections.abc import Sequence
from typing import Annotated

import typer

from ckprof.profiler.cli.status import guarded
from ckprof.registry.core.package import VERSION
from ckprof.registry.errors import InputError

# Each command's module defines a function `<command>_command`.
_MODULES = {
    "run": "run",
    "list": "instances",
    "show": "instances",
    "check": "instances",
    "import": "importing",
    "compile": "compile",
    "tune": "tune",
    "select": "select",
    "export": "export",
    "train": "train",
    "store": "store",
    "compare": "compare",
    "report": "report",
    "devices": "devices",
    "selftest": "selftest",
}
# These commands read every word that is not one of their options as part of a problem.
_TAKE_PROBLEMS = ("run", "tune", "select", "export", "compile")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ckprof {VERSION}")
        raise typer.Exit


def _ckprof(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Compile, check and time GPU kernel instances for the problem at hand.

    Start with `ckprof run grouped_conv_bwd_data`. It needs no GPU.

    Exit status: 0 fine; 1 a candidate failed; 2 bad input; 3 no instance supports a problem.
    """
    if context.invoked_subcommand is None:
        print(context.get_help())


def _app(arguments: Sequence[str]) -> typer.Typer:
    """Only the command that is asked for is imported, which keeps the light ones quick."""
    first_word, epilog = arguments[0] if arguments else "", None
    if first_word in _TAKE_PROBLEMS and "--help" in arguments:
        epilog = importlib.import_module(f"{__package__}.help").problem_help(first_word, arguments)
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(invoke_without_command=True)(_ckprof)
    for name in [first_word] if first_word in _MODULES else _MODULES:
        module = importlib.import_module(f"{__package__}.{_MODULES[name]}")
        app.command(
            name,
            epilog=epilog,
            context_settings={"ignore_unknown_options": name in _TAKE_PROBLEMS},
        )(getattr(module, f"{name}_command"))
    return app


def invoke(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""

    def dispatch() -> int:
        # Typer's own main turns a closed pipe into status 1, which here means a wrong kernel.
        command = typer.main.get_command(_app(arguments))
        try:
            with command.make_context("ckprof", list(arguments)) as context:
                return int(command.invoke(context) or 0)
        except typer.Exit as done:
            return done.exit_code
        except typer.TyperException as error:
            raise InputError(error.format_message().replace("Value error, ", "")) from None

    return guarded(dispatch)
