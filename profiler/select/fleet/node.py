"""The part of a worker that runs on a cluster's node, as a Ray actor. It does not import Ray."""

import hashlib
import platform
import traceback
from queue import Empty, Queue
from threading import Thread
from typing import Literal, TypeAlias

from ckprof.profiler.runtime.devices.discovery import describe, gpus
from ckprof.profiler.select.fleet.payload import Payload
from ckprof.profiler.select.fleet.workers import LocalWorker, Setup
from ckprof.profiler.select.store.records import Record
from ckprof.registry.core.package import PACKAGE, VERSION
from ckprof.registry.errors import CkprofError

News: TypeAlias = Record | float | CkprofError | Literal["busy", "done"]

HEARTBEAT_S = 5
_SOURCES = {"kernels": "*.hpp", "profiler": "*.py", "registry": "*.py"}


def fingerprint() -> dict[str, str]:
    """What must be equal on two machines for one to measure what the other has planned."""
    digests = {"version": VERSION}
    for name, pattern in _SOURCES.items():
        digest = hashlib.sha256()
        for file in sorted((PACKAGE / name).rglob(pattern)):
            digest.update(file.read_bytes())
        digests[name] = digest.hexdigest()
    return digests


def last_line(error: Exception) -> str:
    """The cause of one of Ray's errors, whose messages hold whole tracebacks."""
    return (str(error).strip() or type(error).__name__).splitlines()[-1]


class Node:
    def __init__(self) -> None:
        self._news: Queue[News] = Queue()
        self._unacknowledged = False

    def greet(
        self, theirs: dict[str, str], spec: str | None, cores: int
    ) -> tuple[str, Setup | str]:
        """Return the host's name, with its setup or the reason why it cannot serve.

        With no `spec`, it takes a GPU. Other versions of ckprof call this too, so its arguments and
        its refusals must remain built-in types.
        """
        host, ours = platform.node(), fingerprint()
        if ours["version"] != theirs["version"]:
            return host, f"it has ckprof {ours['version']}, and this machine {theirs['version']}"
        if changed := [f"{name}/" for name in _SOURCES if ours[name] != theirs.get(name)]:
            return host, f"its ckprof differs from this machine's in {' and '.join(changed)}"
        try:
            device, *others = [describe(spec)] if spec else gpus()
            if others:
                return host, "Ray does not hide its other GPUs, so workers would share one"
            self._worker = LocalWorker(device, cores)
        except CkprofError as error:
            return host, str(error)
        return host, self._worker.setup

    def begin(self, order: Payload, upcoming: Payload | None, left_s: float) -> None:
        Thread(target=self._measure, args=(order, upcoming, left_s), daemon=True).start()

    def news(self) -> News:
        """The next piece of news. Each call acknowledges the previous piece, and no candidate
        starts before the last verdict was acknowledged.
        """
        if self._unacknowledged:
            self._news.task_done()
        try:
            news, self._unacknowledged = self._news.get(timeout=HEARTBEAT_S), True
        except Empty:
            news, self._unacknowledged = "busy", False
        return news

    def _measure(self, order: Payload, upcoming: Payload | None, left_s: float) -> None:
        try:
            ahead = upcoming.unpack() if upcoming else None
            self._worker.measure(order.unpack(), ahead, left_s, self._report)
            self._news.put("done")
        except CkprofError as error:
            self._news.put(error)
        except Exception:
            self._news.put(CkprofError(traceback.format_exc()))

    def _report(self, news: Record | float) -> None:
        self._news.put(news)
        if isinstance(news, Record):
            self._news.join()
