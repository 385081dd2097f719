"""The command lines of ckProfiler, of CK Tile's example programs and of ckprof itself."""

import re
from collections.abc import Sequence

from ckprof.profiler.io.formats.arguments import operation_names, read_arguments
from ckprof.profiler.io.formats.base import NotBuiltError, Request
from ckprof.profiler.io.formats.ckprofiler import CK_OPERATIONS
from ckprof.profiler.io.formats.registration import Program
from ckprof.registry.catalog.operations import per_table

_PROFILER_OUTPUT = re.compile(
    r"found \d+ instances|Perf: +\S+ ms, |Best Perf|best perf = |Best configuration parameters"
    r"|lengths \{[0-9, ]+\}, strides|this data_type & layout is not implemented"
)
_EXAMPLE_OUTPUT = re.compile(r"Launching kernel with args|\d ms, \S+ TFlops|\] b:\d+, h:\d")


def _read_operation(_: str, words: Sequence[str]) -> list[Request]:
    return [read_arguments(words[0] if words else "", words[1:])]


def _read_example(name: str, words: Sequence[str]) -> list[Request]:
    if name not in operation_names():
        raise NotBuiltError(name)
    return [read_arguments(name, words)]


@per_table
def _operations() -> frozenset[str]:
    return frozenset((*CK_OPERATIONS, *operation_names()))


PROGRAMS = [
    Program(r"ckProfiler|ckprof-ck|ckprof\s+run", _read_operation, _operations, _PROFILER_OUTPUT),
    Program(r"tile_example_\w+", _read_example, output=_EXAMPLE_OUTPUT),
]
