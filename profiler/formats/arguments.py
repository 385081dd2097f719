"""The words that follow an operation's name, in whichever form they take."""

from collections.abc import Sequence

from ckprof.profiler.formats.base import NotBuiltError, Request
from ckprof.profiler.formats.ckprofiler import CK_OPERATIONS
from ckprof.profiler.formats.commands import commands
from ckprof.profiler.formats.named import read_named
from ckprof.registry.errors import InputError
from ckprof.registry.operation import Operation, operations
from ckprof.registry.reading import quoted, unknown


def operation_names() -> dict[str, Operation]:
    return {name: found for found in operations() for name in (found.name, *found.aliases)}


def operation_called(name: str) -> Operation:
    """Unlike the registry, this knows which names are ckProfiler's."""
    known = operation_names()
    if name in known:
        return known[name]
    if name in CK_OPERATIONS:
        raise NotBuiltError(name, f"it has {', '.join(known)}")
    raise InputError(unknown("operation", name, known))


def read_arguments(name: str, words: Sequence[str]) -> Request:
    """CK's arguments, named options, or nothing, which stands for the operation's example."""
    operation = operation_called(name)
    if not words or words[0].startswith("--"):
        return read_named(operation, name, words)
    if name not in commands():
        raise InputError(f"{name} takes named options only, found {quoted(words[0])}")
    if option := next((word for word in words if word.startswith("--")), None):
        raise InputError(
            f"{quoted(option)} is not an option that can follow ckProfiler's positional arguments"
        )
    return commands()[name].read(words)
