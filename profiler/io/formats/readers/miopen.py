"""MIOpenDriver's command lines, and the log in which MIOpen writes them."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from ckprof.profiler.io.formats.arguments import operation_names
from ckprof.profiler.io.formats.base import NotBuiltError
from ckprof.profiler.io.formats.ckprofiler import CK_OPERATIONS
from ckprof.profiler.io.formats.driver import DriverFlags, drivers
from ckprof.profiler.io.formats.lines import command_in, split_command
from ckprof.profiler.io.formats.listing import OTHER_LOG_LINE, Found, Ignored
from ckprof.profiler.io.formats.registration import Program, Record
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted, unknown

_PREFIX = r"MIOpen(?:\(\w+\)(?: +[0-9.]+)? *:|(?: +[0-9.]+)? *:(?= +\w+ \[))"
# The function that logged a command is named in brackets. Filters often cut off what precedes it.
_FUNCTION = r"\[(?:LogCmd\w*|\w+_logging_cmd)\]"
# The driver's own messages start with `MIOpenDriver [`.
_CALL = rf"(?:{_FUNCTION}|MIOpenDriver(?! +\[))"
_LOG_LINE = re.compile(rf"(?:{_PREFIX}(?:.*?(?={_CALL}))?|(?={_FUNCTION}))(?P<record>{_CALL}.*|)")
_WITH_DIRECTION = ("[LogCmdConvolution]", "[Pooling_logging_cmd]")
_LOGGED_DIRECTION = re.compile(r" (?:-F|--forw) [0-9]")
_OUTPUT = re.compile(
    r"^(?:PRNG seed: |GPU Kernel Time |Wall-clock Time |stats: name,|MIOpen [\w .]+ Algorithm: "
    r"|(?:Forward|Backward) [\w ]+ (?:Verifies|FAILED)|MIOpen Error: )"
)


def _read(words: Sequence[str], *, is_logged: bool) -> Iterable[Found]:
    if not words:
        raise InputError(f"MIOpenDriver needs a driver: {', '.join(drivers())}")
    name, *rest = words
    if name in drivers():
        return drivers()[name].read(DriverFlags(name, rest, is_logged=is_logged))
    if name.startswith(("conv", "pool", "-")):
        raise InputError(unknown("MIOpenDriver driver", name, drivers()))
    raise NotBuiltError(f"MIOpenDriver's {quoted(name)}")


def _read_logged(text: str) -> Iterable[Found]:
    if not (command := command_in(text)):
        return [OTHER_LOG_LINE]
    if text.startswith("[LogCmdFind"):
        return [Ignored("logged search")]
    # The driver's defaults would stand in for the missing flags. `-F` follows the geometry.
    if text.startswith(_WITH_DIRECTION) and not _LOGGED_DIRECTION.search(text):
        raise InputError("this logged command is cut off before -F")
    return _read(split_command(command)[1], is_logged=True)


@cache
def _first_words() -> frozenset[str]:
    """Without the program's name, a word such as `gemm` means ckProfiler's operation."""
    return frozenset(drivers().keys() - operation_names().keys() - CK_OPERATIONS)


PROGRAMS = [
    Program(
        "MIOpenDriver:?",
        lambda _, words: _read(words, is_logged=False),
        _first_words,
        _OUTPUT,
        echoes=True,
    )
]
RECORDS = [Record(_LOG_LINE, _read_logged)]
