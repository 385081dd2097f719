"""ckProfiler's commands whose sizes are options, in either of the two styles that it has."""

import getopt
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from ckprof.profiler.io.formats.base import NotBuiltError, integer
from ckprof.profiler.io.formats.ckprofiler import Positionals, figures_of, name_of, result_lines
from ckprof.profiler.io.formats.named import options_in
from ckprof.profiler.measure.results import Report
from ckprof.registry.errors import InputError
from ckprof.registry.mainloops.lines.problem import TYPES
from ckprof.registry.reading import real

CK_TYPES = {0: "fp16", 1: "fp32", 3: "int8", 5: "bf16", 6: "fp64", 7: "fp8"}
"""CK's `DataTypeEnum`."""
REDUCTIONS = dict(enumerate(("sum", "product", "min", "max", "amax", "mean", "norm1", "norm2")))
"""CK and MIOpen number them alike."""


def built_type(name: str, dtype: str, built: Sequence[str] = tuple(TYPES)[:3]) -> str:
    if dtype not in built:
        raise NotBuiltError(f"{name} in {dtype}")
    return dtype


def leading(name: str, words: Sequence[str], count: int) -> Positionals:
    """The positional arguments that come before the first option."""
    found = list(takewhile(lambda word: not word.startswith("--"), words))
    if len(found) != count:
        raise InputError(f"{name} takes {count} arguments before --length, found {len(found)}")
    return Positionals(found)


def trailing(words: Sequence[str], names: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """Options such as `--length 8 4 256`, of which the first must be given."""
    given = options_in(words, names)
    if names[0] not in given:
        raise InputError(f"--{names[0]} is missing")
    return {name: tuple(integer(f"--{name}", it) for it in parts) for name, parts in given.items()}


def numbers(label: str, word: str) -> tuple[int, ...]:
    return tuple(integer(label, part) for part in word.split(","))


def factor(label: str, word: str) -> float:
    if not isinstance(value := real(word), int | float):
        raise InputError(f"{label} must be a number")
    return value


def reduction_fields(reduce_op: str, *, indices: bool, nan: bool) -> dict[str, Any]:
    """CK and MIOpen ignore the last two for the reductions to which they do not apply."""
    is_extreme = reduce_op in ("min", "max", "amax")
    return {"reduce_op": reduce_op} | (
        {"return_index": indices, "propagate_nan": nan} if is_extreme else {}
    )


class Getopt(NamedTuple):
    """Options as in `-D 8,4 --half`, which may stand among the positional arguments."""

    letters: Mapping[str, str]
    """The letter of each long option that takes a value."""
    switches: tuple[str, ...] = ()

    def read(
        self, name: str, words: Sequence[str], count: int
    ) -> tuple[dict[str, str], Positionals]:
        """Return the options by their letters, and the `count` positional arguments."""
        short = "".join(f"{letter}:" for letter in self.letters.values())
        try:
            pairs, rest = getopt.gnu_getopt(
                list(words), short, [*(f"{it}=" for it in self.letters), *self.switches]
            )
        except getopt.GetoptError as error:
            raise InputError(error.msg) from None
        given = {self.letters.get(key := flag.lstrip("-"), key): value for flag, value in pairs}
        if missing := [letter for letter in "DR" if letter not in given]:
            raise InputError(f"-{missing[0]} is missing")
        if len(rest) != count:
            raise InputError(
                f"{name} takes {count} arguments beside its options, found {len(rest)}"
            )
        return given, Positionals(rest)

    def as_options(self, words: Sequence[str]) -> Sequence[str]:
        """A line that starts with a long option would pass for named options."""
        first = words[0].removeprefix("--").partition("=")[0] if words else ""
        return ["-o0", *words] if first in (*self.letters, *self.switches) else words


def bandwidth_lines(report: Report, uids: Sequence[str]) -> Iterator[str]:
    """ckProfiler's output for the operations that have no TFlops."""
    yield f"found {len(uids)} instances"
    yield from result_lines(report, lambda _: "", with_tflops=False)
    if best := report.best:
        time_ms, _, gbps = figures_of(best, report)
        yield f"best perf = {time_ms:g} ms, {gbps:g} GB/s, {name_of(best, report)}"
