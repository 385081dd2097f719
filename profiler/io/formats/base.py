"""The types that all readers of problems share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from ckprof.profiler.measure.results import Report
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError, UnsupportedError
from ckprof.registry.reading import quoted, scalar

SplitK: TypeAlias = int | Literal["sweep"]
Writer: TypeAlias = Callable[[Report, Sequence[str]], Iterator[str]]
MOST_SPLIT_K = 2**16


class Timed(NamedTuple):
    """A time that another tool measured, and wrote beside the problem."""

    tool: str
    time_us: float
    kernel: str = ""
    cold: bool | None = None
    """Whether the tool kept its buffers out of the cache, or None if the file does not say."""
    arch: str = ""
    compute_units: int | None = None


@dataclass(frozen=True)
class Request:
    """A problem, and what its command said about profiling it."""

    problem: Problem
    command: str
    """The operation as it was spelt, which decides the form of CK's output."""
    split_k: SplitK = "sweep"
    verify: bool = True
    time: bool = True
    print_tensors: bool = False
    line: int | None = None
    label: str = ""
    """The comment just above the line, or the row's name."""
    count: int = 1
    """How often the workload calls it."""
    write: Writer | None = None
    """Replaces the command's own form of CK's output."""
    notes: tuple[str, ...] = ()
    """Notes on what the command asked for that ckprof will do differently."""
    may_use_fp32: bool = False
    """Whether tf32 was only allowed, so that a target without it computes in fp32."""
    may_use_ocp: bool = False
    """Whether FNUZ was only the fp8 of the writer's card, so that another target uses its own."""
    timed: Timed | None = field(default=None, compare=False)
    """Repeats of a problem are merged even if their times differ."""


class NotBuiltError(UnsupportedError):
    """Valid input that asks for something which ckprof does not have."""

    def __init__(self, what: str, advice: str = "") -> None:
        super().__init__(f"ckprof does not have {what} yet" + (f"; {advice}" if advice else ""))
        self.what = what


@dataclass(frozen=True)
class Command:
    """One of CK's programs or ckProfiler's operations: its arguments and its output."""

    name: str
    usage: str
    read: Callable[[Sequence[str]], Request]
    read_type: Callable[[Sequence[str]], str]
    """Reads the data type from the few arguments that ckProfiler's `--instances` takes."""
    write: Writer
    """Formats a report as CK would. The UIDs are in the order in which `--instance` counts."""
    as_options: Callable[[Sequence[str]], Sequence[str]] = list
    """Rewrites a shorthand as named options, and leaves other words as they are."""
    read_op: Callable[[Sequence[str]], str | None] = lambda words: None
    """Reads the operation from the same arguments, if their types imply another one."""
    check_problem: Callable[[Problem], None] = lambda problem: None
    """Refuses a problem, given by named options or as a row, that contradicts the name."""
    has_options: bool = False
    """Whether options of its own may follow its positional arguments."""
    title: str = "ckProfiler's arguments"
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The command's own names for the problem's fields. Error messages use them."""


def integer(name: str, word: str) -> int:
    value = scalar(word)
    if type(value) is not int:
        raise InputError(f"{name} is {quoted(word)}, but must be an integer of at most 15 digits")
    return value


def split_k_of(name: str, word: str) -> SplitK:
    """As in ckProfiler, 0 or less asks for a sweep."""
    if word in ("sweep", "all") or (count := integer(name, word)) <= 0:
        return "sweep"
    if count > MOST_SPLIT_K:
        raise InputError(f"{name} is {count}, but may be at most {MOST_SPLIT_K}")
    return count
