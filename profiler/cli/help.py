"""The part of `--help` that says how an operation's problems are written."""

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from textwrap import fill

from ckprof.profiler.io.formats.arguments import operation_names
from ckprof.profiler.io.formats.commands import commands
from ckprof.profiler.io.formats.flags import HELP
from ckprof.profiler.io.formats.named import option_of
from ckprof.registry.catalog.files import own_files
from ckprof.registry.catalog.operations import operations

_MOST_COLUMNS = 100
_MOST_USAGE_LINES = 20
# A line of a table is a name, two or more spaces and a text. The text wraps under its own start.
_NAME_COLUMN = re.compile(r"\s*(?:\S.{0,24}?\s{2,})?")


def problem_help(command: str, words: Sequence[str]) -> str:
    """Describe the operation that `words` name, or list the operations if they name none."""
    # The operation may be one that a file of the user's declares.
    own_files(path for option, path in pairwise(words) if option == "--instances")
    name = next((word for word in words if word in operation_names()), None)
    parts = forms_of(name, brief_for=command) if name else _overview(command)
    # The backspace character keeps Typer from reflowing a paragraph.
    return "\n\n".join(f"\b\n{part}" for part in parts)


def _overview(command: str) -> Iterator[str]:
    column = max(len(each.name) for each in operations()) + 2
    rows = (
        f"  {each.name:{column}}{(each.problem.__doc__ or '').partition(chr(10))[0]}"
        for each in operations()
    )
    yield _wrapped(["Operations:", *rows])
    yield _wrapped([f"`ckprof {command} OP --help` shows an operation's options and other names."])


def forms_of(name: str, brief_for: str | None = None) -> Iterator[str]:
    """Yield one paragraph for each way to write a problem.

    In the help of the ckprof command `brief_for`, a long list of CK's flags is only pointed to.
    """
    operation = operation_names()[name]
    others = [each for each in (operation.name, *operation.aliases) if each != name]
    heading = f"{name}: with no problem, it takes {operation.example_name}."
    yield _wrapped([heading, *[f"Other names: {', '.join(others)}."] * bool(others)])
    if command := commands().get(name):
        usage = [f"  {line}" for line in command.usage.splitlines()]
        if brief_for and len(usage) > _MOST_USAGE_LINES:
            usage = [f"  `ckprof {brief_for} {name} '{HELP}'` lists them."]
        yield _wrapped([f"{command.title}:", *usage])
    options = (
        f"  {option_of(field):16}  {info.description}"
        for field, info in operation.problem.model_fields.items()
    )
    yield _wrapped(["Named options (3x3, 3,3 or 3 3; one value serves every axis):", *options])


def _wrapped(lines: Iterable[str]) -> str:
    # Typer indents the text by two columns.
    width = max(min(shutil.get_terminal_size().columns, _MOST_COLUMNS), 60) - 2
    return "\n".join(
        fill(line, width, subsequent_indent=_indent_of(line), break_on_hyphens=False)
        for line in lines
    )


def _indent_of(line: str) -> str:
    match = _NAME_COLUMN.match(line)
    return " " * max(match.end() if match else 0, 2)
