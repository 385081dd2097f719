"""What a list of problems holds, and what was skipped in it."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from ckprof.profiler.io.formats.arguments import operation_called
from ckprof.profiler.io.formats.base import NotBuiltError, Request
from ckprof.registry.errors import CkprofError, InputError, UnsupportedError
from ckprof.registry.reading import counted

MOST_PROBLEMS = 200_000
"""The limit on different lines, rows or items. Repeats take no memory, and so do not count."""
_MOST_REQUESTS = 3 * MOST_PROBLEMS
"""A line may ask for the three passes of a convolution, and a YAML document for many more."""
MOST_FAULTS = 20
_MOST_NAMED = 12
_MOST_CAUSES = 4
_FIGURES = re.compile(r"[0-9][-0-9x]*")


class Ignored(NamedTuple):
    """A line that holds no problem. A note counts the lines of each kind."""

    kind: str


OTHER_LOG_LINE = Ignored("other log line")
Found: TypeAlias = Request | NotBuiltError | Ignored


class Entry(NamedTuple):
    """A line, a row or an item that is yet to be read."""

    line: int
    read: Callable[[], Iterable[Found]]
    key: Hashable = None
    """What `read` depends on. Entries with the same key are read only once."""
    label: str = ""
    spelling: str = ""
    """The line as written. Lines that are spelt differently are not merged as repeats."""
    repeats: int = 1
    is_machine_written: bool = False
    """Nobody can correct such a line, so a bad one is skipped, and is not a fault."""


@dataclass
class Listing:
    """The problems and faults of one source. A bad line does not stop the reading."""

    source: str
    ignored_columns: frozenset[str] = frozenset()
    """The columns of a table that the user has declared harmless."""
    requests: list[Request] = field(default_factory=list)
    """The requests in the order of their first lines. Repeats add to a request's count."""
    faults: list[str] = field(default_factory=list)
    lacking: Counter[str] = field(default_factory=Counter)
    """The number of skipped problems for each feature that ckprof lacks."""
    ignored: Counter[str] = field(default_factory=Counter)
    """The number of ignored lines of each kind."""
    remarks: dict[str, None] = field(default_factory=dict)
    """Further notes, as an ordered set."""
    skipped: int = 0
    """The number of machine-written lines that cannot be run."""
    is_log: bool = False
    """A log is never given up, however many bad lines it has."""
    _causes: dict[str, str] = field(default_factory=dict)
    """The first skipped line of each kind, by its cause without the figures."""
    _fault_lines: list[int] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        named = [f"{what} ({count})" for what, count in self.lacking.most_common(_MOST_NAMED)]
        lacking = ", ".join(named) + ", and others" * (len(self.lacking) > _MOST_NAMED)
        skipped = f"skipped {counted(self.lacking.total(), 'problem')}, not built yet: {lacking}"
        ignored = [f"ignored {counted(count, kind)}" for kind, count in self.ignored.items()]
        causes = "; ".join(self._causes.values())
        bad = f"skipped {counted(self.skipped, 'line')} that cannot be run, such as {causes}"
        return [skipped] * bool(lacking) + [bad] * bool(causes) + ignored + list(self.remarks)

    @property
    def emptiness(self) -> CkprofError:
        """The error for a text that leaves nothing to run."""
        if self.lacking or self.skipped:
            causes = "; ".join(self.notes[: bool(self.lacking) + bool(self.skipped)])
            error = UnsupportedError if self.lacking else InputError
            return error(f"nothing in {self.source} can be run: {causes}")
        return InputError("; ".join([f"{self.source} holds no problem", *self.notes]))

    def skip(self, line: int, cause: object, repeats: int = 1) -> None:
        self.skipped += repeats
        if len(self._causes) < _MOST_CAUSES:
            self._causes.setdefault(_FIGURES.sub("", str(cause)), f"line {line}: {cause}")

    def fault(self, line: int, cause: object) -> None:
        if len(self.faults) >= MOST_FAULTS:
            self.ignored["further bad line"] += 1
            return
        place = bisect(self._fault_lines, line)
        self._fault_lines.insert(place, line)
        self.faults.insert(place, f"{self.source}, line {line}: {cause}")
        if len(self.faults) == MOST_FAULTS and not self.is_log:
            message = f"gave up on {self.source} after {MOST_FAULTS} bad lines"
            raise InputError("\n".join([*self.faults[:3], message]))

    def each(self, entries: Iterable[Entry], op: str | None) -> Iterator[tuple[Entry, Request]]:
        """Yield every request, or only those of `op`. Record faults and whatever is skipped."""
        wanted = None if op is None else operation_called(op).name
        for entry in entries:
            try:
                items = tuple(entry.read())
            except NotBuiltError as lacking:
                items = (lacking,)
            except InputError as error:
                if entry.is_machine_written:
                    self.skip(entry.line, error, entry.repeats)
                else:
                    self.fault(entry.line, error)
                continue
            for item in items:
                if isinstance(item, NotBuiltError):
                    self.lacking[item.what] += entry.repeats
                elif isinstance(item, Ignored):
                    self.ignored[item.kind] += entry.repeats
                elif wanted in (None, item.problem.op) or item.command == op:
                    yield entry, item
                else:
                    self.ignored[f"{item.problem.op} problem"] += entry.repeats

    def gather(self, entries: Iterable[Entry], op: str | None) -> None:
        tallies: dict[tuple[Request, str, str], list[int]] = {}
        for entry, request in self.each(self.distinct(entries), op):
            key = request, entry.label or request.label, entry.spelling
            tallies.setdefault(key, [entry.line, 0])[1] += request.count * entry.repeats
            if len(tallies) > _MOST_REQUESTS:
                raise InputError(
                    f"{self.source} expands to more than the limit of {_MOST_REQUESTS:,} problems; "
                    "split it"
                )
        self.requests = [
            replace(request, label=label, line=line, count=count)
            for (request, label, _), (line, count) in tallies.items()
        ]

    def distinct(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Merge repeats before anything is read, so that too long a list is refused at once."""
        firsts: dict[Hashable, Entry] = {}
        repeats: Counter[Hashable] = Counter()
        for entry in entries:
            key = entry.read if entry.key is None else (entry.key, entry.label, entry.spelling)
            firsts.setdefault(key, entry)
            repeats[key] += entry.repeats
            if len(firsts) > MOST_PROBLEMS:
                raise InputError(
                    f"{self.source} holds more than the limit of {MOST_PROBLEMS:,} different "
                    "problems; split it"
                )
        return (entry._replace(repeats=repeats[key]) for key, entry in firsts.items())
