"""Reads the words that follow an operation's name, as CK's arguments or named options."""

from collections.abc import Mapping, Sequence

from ckprof.profiler.io.formats.base import NotBuiltError, Request
from ckprof.profiler.io.formats.ckprofiler import CK_OPERATIONS
from ckprof.profiler.io.formats.commands import commands
from ckprof.profiler.io.formats.named import read_named
from ckprof.registry.catalog.operations import operations, per_table
from ckprof.registry.core.operation import Operation
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted, unknown

# The nearest operation, for those of CK's whose names do not reveal it.
_NEAREST = {
    "gemm_bias_add_reduce": "gemm_add",
    "gemm_multi_abd": "gemm_multiply_add",
    "batched_gemm_add_relu_gemm_add": "batched_gemm",
}


@per_table
def operation_names() -> dict[str, Operation]:
    return {name: found for found in operations() for name in (found.name, *found.aliases)}


def operation_called(name: str) -> Operation:
    """Find an operation. A name that only ckProfiler has gets an error that says so."""
    known = operation_names()
    if name in known:
        return known[name]
    if name in CK_OPERATIONS:
        raise NotBuiltError(name, _nearest(name, known))
    raise InputError(unknown("operation", name, known))


def _nearest(name: str, known: Mapping[str, Operation]) -> str:
    """Suggest the operation whose name shares the most words with `name`, and adds the fewest."""

    def closeness(other: str) -> tuple[int, int]:
        words = set(other.split("_"))
        return len(words & wanted), -len(words - wanted)

    wanted = set(name.split("_"))
    nearest = _NEAREST.get(name) or max(known, key=closeness)
    if set(nearest.split("_")) & wanted & {"gemm", "conv", "contraction"}:
        return f"the nearest is {nearest}"
    return f"it has {', '.join(dict.fromkeys(found.name for found in known.values()))}"


def read_arguments(name: str, words: Sequence[str]) -> Request:
    """Read CK's arguments or named options. No words at all mean the operation's example."""
    operation = operation_called(name)
    if command := commands().get(name):
        words = command.as_options(words)
    if not words or words[0].startswith("--"):
        request = read_named(operation, name, words, command.renamed if command else {})
        if command:
            command.check_problem(request.problem)
        return request
    if not command:
        raise InputError(f"{name} takes named options only, found {quoted(words[0])}")
    option = next((word for word in words if word.startswith("--")), None)
    if option and not command.has_options:
        raise InputError(f"{quoted(option)} is not an option that can follow {command.title}")
    return command.read(words)
