"""What a list of problems holds, and what was skipped in it."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ckprof.profiler.io.formats.arguments import operation_called
from ckprof.profiler.io.formats.base import NotBuiltError, Request
from ckprof.registry.errors import CkprofError, InputError, UnsupportedError
from ckprof.registry.reading import counted

MOST_PROBLEMS = 200_000
"""The limit on different problems. Repeats take no memory, and so do not count."""
MOST_FAULTS = 20
_MOST_NAMED = 12


class Entry(NamedTuple):
    """A line, a row or an item that is yet to be read."""

    line: int
    read: Callable[[], Iterable[Request | NotBuiltError]]
    label: str = ""
    spelling: str = ""
    """The line as written. Lines that are spelt differently are not merged as repeats."""
    repeats: int = 1


@dataclass
class Listing:
    """The problems and faults of one source. A bad line does not stop the reading."""

    source: str
    requests: list[Request] = field(default_factory=list)
    """The requests in the order of their first lines. Repeats add to a request's count."""
    faults: list[str] = field(default_factory=list)
    lacking: Counter[str] = field(default_factory=Counter)
    """The number of skipped problems for each feature that ckprof lacks."""
    ignored: Counter[str] = field(default_factory=Counter)
    """The number of ignored lines of each kind."""
    remarks: list[str] = field(default_factory=list)
    is_log: bool = False
    """Processes that share a log garble some lines, so a log may have any number of bad ones."""
    _fault_lines: list[int] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        named = [f"{what} ({count})" for what, count in self.lacking.most_common(_MOST_NAMED)]
        lacking = ", ".join(named) + ", and others" * (len(self.lacking) > _MOST_NAMED)
        skipped = f"skipped {counted(self.lacking.total(), 'problem')}, not built yet: {lacking}"
        ignored = [f"ignored {counted(count, kind)}" for kind, count in self.ignored.items()]
        return [skipped] * bool(lacking) + ignored + self.remarks

    @property
    def emptiness(self) -> CkprofError:
        """The error for a text that leaves nothing to run."""
        if self.lacking:
            return UnsupportedError(f"nothing in {self.source} can be run: {self.notes[0]}")
        return InputError("; ".join([f"{self.source} holds no problem", *self.notes]))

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
                self.fault(entry.line, error)
                continue
            for item in items:
                if isinstance(item, NotBuiltError):
                    self.lacking[item.what] += 1
                elif wanted in (None, item.problem.op) or item.command == op:
                    yield entry, item
                else:
                    self.ignored[f"{item.problem.op} problem"] += 1

    def gather(self, entries: Iterable[Entry], op: str | None) -> None:
        tallies: dict[tuple[Request, str, str], list[int]] = {}
        for entry, request in self.each(entries, op):
            key = request, entry.label or request.label, entry.spelling
            tallies.setdefault(key, [entry.line, 0])[1] += request.count * entry.repeats
            if len(tallies) > MOST_PROBLEMS:
                raise InputError(
                    f"{self.source} holds more than the limit of {MOST_PROBLEMS:,} different "
                    "problems; split it"
                )
        self.requests = [
            replace(request, label=label, line=line, count=count)
            for (request, label, _), (line, count) in tallies.items()
        ]
