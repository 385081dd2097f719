"""The process that runs candidates, and the handle that replaces it when one of them ruins it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from ckprof.profiler.measure.bench import Bench, Task
from ckprof.profiler.measure.checking.checker import OutOfBoundsWriteError
from ckprof.profiler.runtime.devices.base import Device, DeviceInfo, Gpu
from ckprof.profiler.runtime.devices.discovery import open_device
from ckprof.profiler.runtime.process import (
    Child,
    ChildDiedError,
    ChildKilledError,
    DeadlineError,
    serve,
)
from ckprof.registry.errors import CkprofError, DeviceError, OutOfMemoryError
from ckprof.registry.home import home

_MODULE = "ckprof.profiler.measure.worker"
_SET_UP_S = 600
_KEPT_S = 5


class SetUpError(DeviceError):
    """The worker could not be started or given its problem. No candidate is to blame."""


class SetUpMemoryError(SetUpError, OutOfMemoryError):
    """The problem would fit the device, but not beside what others hold of it."""


class Worker:
    """Calls the methods of `Bench` in another process, which is kept from problem to problem.

    One that is `local` calls them in this process, and cannot end a kernel that hangs.
    """

    def __init__(self, device: DeviceInfo, *, local: bool = False) -> None:
        self._device, self._local = device, local
        self._child: Child | _Local | None = None
        self._task: Task | None = None
        self._closed = False

    def start(self) -> "Child | _Local":
        """Begin the process's start-up, without waiting for it."""
        if self._closed:
            raise SetUpError("profiling was stopped")
        if not (self._child and self._child.alive):
            self._child, self._task = _Local() if self._local else Child(_MODULE), None
        return self._child

    def set_up(self, task: Task, *, may_retry: bool = True) -> "Child | _Local":
        child = self.start()
        if self._task is not task:
            try:
                child.call("set_up", self._device, task, deadline_s=_SET_UP_S)
            except CkprofError as error:
                child.close()
                if isinstance(error, ChildKilledError) and may_retry:
                    return self.set_up(task, may_retry=False)
                kind = SetUpMemoryError if isinstance(error, OutOfMemoryError) else SetUpError
                raise kind(f"cannot set the problem up on {self._device.spec}: {error}") from error
            self._task = task
        return child

    def call(self, task: Task, method: str, *arguments: object, deadline_s: float) -> Any:
        """A candidate is blamed for a kill from outside only if that happens twice."""
        try:
            return self._call(task, method, arguments, deadline_s)
        except ChildKilledError:
            if method != "trial":
                raise
            return self._call(task, method, arguments, deadline_s)

    def _call(self, task: Task, method: str, arguments: object, deadline_s: float) -> Any:
        child = self.set_up(task)
        try:
            return child.call("call", method, arguments, deadline_s=deadline_s)
        except OutOfMemoryError:
            raise
        except OutOfBoundsWriteError:
            self._task = None
            raise
        except (DeviceError, ChildDiedError, DeadlineError):
            child.close()  # One illegal access spoils a GPU context for good.
            raise

    def release(self) -> None:
        """Give the problem's memory back, and keep the process."""
        self._task = None
        if self._child and self._child.alive:
            try:
                self._child.call("release", deadline_s=_SET_UP_S)
            except CkprofError:
                self._child.close()

    def close(self) -> None:
        """For good. A call that another thread is making ends at once."""
        self._closed = True
        if self._child:
            self._child.close()


_kept: dict[tuple[DeviceInfo, Path], tuple[Worker, threading.Timer]] = {}
_keeping = threading.Lock()


@contextmanager
def kept_worker(device: DeviceInfo) -> Iterator[Worker]:
    """A worker that waits a few seconds for the next caller, such as a model's next layer.

    It then ends, because its context takes some of the card's memory.
    """
    key = device, home()

    def dismiss() -> None:
        with _keeping:
            if _kept.get(key) == (worker, timer):
                del _kept[key]
                worker.close()

    with _keeping:
        waiting = _kept.pop(key, None)
    if waiting:
        waiting[1].cancel()
    worker = waiting[0] if waiting else Worker(device)
    try:
        yield worker
        worker.release()
    except BaseException:
        worker.close()
        raise
    timer = threading.Timer(_KEPT_S, dismiss)
    timer.daemon = True
    with _keeping:
        _kept[key] = worker, timer
    timer.start()


@contextmanager
def local_worker(device: DeviceInfo) -> Iterator[Worker]:
    worker = Worker(device, local=True)
    try:
        yield worker
    finally:
        worker.close()


class _Local:
    """Stands in for a `Child`."""

    alive = True

    def __init__(self) -> None:
        self._service = _Service()

    def call(self, method: str, *arguments: object, deadline_s: float) -> Any:
        return getattr(self._service, method)(*arguments)

    def close(self) -> None:
        self.alive = False
        with suppress(DeviceError):  # After a fault, freeing fails too.
            self._service.release()


@cache
def _opened(info: DeviceInfo) -> tuple[Device, int]:
    device = open_device(info)
    return device, device.create_stream() if isinstance(device, Gpu) else 0


class _Service:
    def __init__(self) -> None:
        self._bench: Bench | None = None

    def set_up(self, info: DeviceInfo, task: Task) -> None:
        self.release()
        self._bench = Bench(*_opened(info), task)

    def release(self) -> None:
        bench, self._bench = self._bench, None
        if bench:
            bench.close()

    def call(self, method: str, arguments: tuple[object, ...]) -> object:
        return getattr(self._bench, method)(*arguments)


if __name__ == "__main__":
    serve(_Service())
