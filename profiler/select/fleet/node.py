"""A station's end on a cluster's node. Ray runs it as an actor; it does not know of Ray."""

import hashlib
import platform
import traceback
from queue import Empty, Queue
from threading import Thread
from typing import Literal, TypeAlias

from ckprof.profiler.runtime.devices.discovery import describe, gpus
from ckprof.profiler.select.fleet.parcel import Parcel
from ckprof.profiler.select.fleet.station import LocalStation, Setup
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


class Node:
    def __init__(self) -> None:
        self._news: Queue[News] = Queue()
        self._unacknowledged = False

    def greet(
        self, theirs: dict[str, str], spec: str | None, cores: int
    ) -> tuple[str, Setup | str]:
        """The host's name, and its setup or why it cannot serve. With no `spec` it takes a GPU.

        Other versions call this too, so its arguments and a refusal stay built-in types.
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
            self._station = LocalStation(device, cores)
        except CkprofError as error:
            return host, str(error)
        return host, self._station.setup

    def begin(self, order: Parcel, upcoming: Parcel | None, left_s: float) -> None:
        Thread(target=self._measure, args=(order, upcoming, left_s), daemon=True).start()

    def news(self) -> News:
        """Asking says that the last news is safe, and only then does the next candidate start."""
        if self._unacknowledged:
            self._news.task_done()
        try:
            news, self._unacknowledged = self._news.get(timeout=HEARTBEAT_S), True
        except Empty:
            news, self._unacknowledged = "busy", False
        return news

    def _measure(self, order: Parcel, upcoming: Parcel | None, left_s: float) -> None:
        try:
            ahead = upcoming.unpack() if upcoming else None
            self._station.measure(order.unpack(), ahead, left_s, self._tell)
            self._news.put("done")
        except CkprofError as error:
            self._news.put(error)
        except Exception:
            self._news.put(CkprofError(traceback.format_exc()))

    def _tell(self, news: Record | float) -> None:
        self._news.put(news)
        if isinstance(news, Record):
            self._news.join()
