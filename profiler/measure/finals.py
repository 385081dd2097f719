"""The last round on a GPU: the fastest candidates and the peer, timed together."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import inf

from ckprof.profiler.measure.bench import Bench, Task
from ckprof.profiler.measure.checking.checker import WrongError
from ckprof.profiler.measure.results import PeerResult, Result, Status, Timing
from ckprof.profiler.measure.timing import is_tie
from ckprof.profiler.measure.worker import SetUpError, Worker
from ckprof.profiler.runtime.executable import Executable
from ckprof.profiler.runtime.process import DeadlineError
from ckprof.registry.errors import CkprofError, CompileError, OutOfMemoryError, UnsupportedError

PEER_NAME = "vendor library"
_PEER_NAMES = (PEER_NAME, "second library")
_MOST_FINALISTS = 5
_FINALIST_MARGIN = 1.15
_PEER_TUNING_S = 600
_STATUSES: dict[type[CkprofError], Status] = {
    WrongError: "wrong",
    DeadlineError: "timeout",
    CompileError: "compile_error",
    OutOfMemoryError: "unsupported",
    UnsupportedError: "unsupported",
    CkprofError: "fault",
}


@dataclass(eq=False)
class Entry:
    """A candidate with its result so far. The result changes from round to round."""

    result: Result
    executable: Executable | None = None
    thorough: bool = False
    """Whether its time is from a final round."""

    @property
    def time_us(self) -> float:
        return self.result.time_us or inf

    def fail(self, error: CkprofError) -> None:
        status = next(word for kind, word in _STATUSES.items() if isinstance(error, kind))
        # Reports show only the first lines of a reason, which a compiler fills with its includes.
        reason = re.sub(r"(?m)^In file included from .*\n", "", str(error))
        self.result = replace(self.result, status=status, reason=reason, timing=None)


class Finals:
    """Updates the entries' results, so that the winner's time is always a thorough one."""

    def __init__(self, worker: Worker, task: Task, deadline_s: float) -> None:
        self._worker, self._task, self._deadline_s = worker, task, deadline_s
        self._peers: dict[int, PeerResult] = {}

    def run(self, entries: list[Entry]) -> list[PeerResult]:
        for number in range(self._task.problem.peer_count if self._task.options.peer else 0):
            self._start_peer(number)
        finalists = _leaders(entries)
        self._race(finalists)
        # A candidate outside the final may now lead with its brief time. It is then timed
        # thoroughly too, together with the finalists.
        while (leaders := _leaders(entries)) and leaders[0] not in finalists:
            finalists += [entry for entry in leaders if entry not in finalists]
            self._race([entry for entry in finalists if entry.result.timing])
        best = leaders[0].result.timing if leaders else None
        for entry in finalists:
            if best and entry.result.timing and entry is not leaders[0]:
                entry.result = replace(entry.result, tied=is_tie(entry.result.timing, best))
        return list(self._peers.values())

    def _start_peer(self, number: int) -> None:
        try:
            name = self._worker.call(
                self._task, Bench.start_peer, number, deadline_s=_PEER_TUNING_S
            )
            self._peers[number] = PeerResult(name, None)
        except SetUpError:
            raise
        except CkprofError as error:
            self._peers[number] = PeerResult(_PEER_NAMES[number], None, str(error))

    def _race(self, finalists: list[Entry]) -> None:
        peers = [number for number, peer in self._peers.items() if peer.reason is None]
        if (finalists or peers) and self._try_race(finalists, peers):
            # Something failed. Running each contender alone shows which one it was.
            for entry in finalists:
                if error := self._try_race([entry], []):
                    entry.fail(error)
            for number in peers:
                self._start_peer(number)
                if not self._peers[number].reason and (error := self._try_race([], [number])):
                    self._peers[number] = PeerResult(self._peers[number].name, None, str(error))

    def _try_race(self, finalists: list[Entry], peers: list[int]) -> CkprofError | None:
        executables = [entry.executable for entry in finalists if entry.executable]
        deadline_s = self._deadline_s * (len(finalists) + len(peers))
        try:
            timings = self._worker.call(
                self._task, Bench.final, executables, peers, deadline_s=deadline_s
            )
        except SetUpError:
            raise
        except CkprofError as error:
            return error
        for entry, timing in zip(finalists, timings, strict=False):
            if isinstance(timing, Timing):
                entry.result, entry.thorough = replace(entry.result, timing=timing), True
            else:
                entry.fail(timing)
        for number, timing in zip(peers, timings[len(finalists) :], strict=True):
            outcome = (timing,) if isinstance(timing, Timing) else (None, str(timing))
            self._peers[number] = PeerResult(self._peers[number].name, *outcome)
        return None


def is_decided(entries: Iterable[Entry]) -> bool:
    """Whether every candidate that could win already has a time from a final round."""
    return all(entry.thorough for entry in _leaders(entries))


def _leaders(entries: Iterable[Entry]) -> list[Entry]:
    timed = sorted((entry for entry in entries if entry.result.timing), key=lambda e: e.time_us)
    close = [entry for entry in timed if entry.time_us <= _FINALIST_MARGIN * timed[0].time_us]
    return close[:_MOST_FINALISTS]
