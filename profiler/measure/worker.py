"""The process that runs candidates, and the handle that restarts it after a crash or a hang."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from ckprof.profiler.measure.bench import Bench, Task
from ckprof.profiler.measure.checking.checker import OutOfBoundsWriteError
from ckprof.profiler.runtime.devices.base import Device, DeviceInfo, Gpu
from ckprof.profiler.runtime.devices.discovery import open_device
from ckprof.profiler.runtime.process import (
    Arguments,
    Child,
    ChildDiedError,
    ChildKilledError,
    DeadlineError,
    Returned,
)
from ckprof.registry.errors import CkprofError, DeviceError, OutOfMemoryError
from ckprof.registry.home import home

_SET_UP_S = 600
_KEPT_S = 5


class SetUpError(DeviceError):
    """The worker could not be started or given its problem. No candidate is to blame."""


class SetUpMemoryError(SetUpError, OutOfMemoryError):
    """The problem would fit the device, but other processes hold too much of its memory."""


@cache
def _opened(info: DeviceInfo) -> tuple[Device, int]:
    device = open_device(info)
    return device, device.create_stream() if isinstance(device, Gpu) else 0


class _Service:
    """The object in the worker's process. It holds the bench of the current problem."""

    def __init__(self) -> None:
        self._bench: Bench | None = None

    def set_up(self, info: DeviceInfo, task: Task) -> None:
        self.release()
        self._bench = Bench(*_opened(info), task)

    def release(self) -> None:
        bench, self._bench = self._bench, None
        if bench:
            bench.close()

    def run(
        self, method: Callable[[Bench, *Arguments], Returned], arguments: tuple[*Arguments]
    ) -> Returned:
        assert self._bench
        return method(self._bench, *arguments)


class _InProcess:
    """Has the interface of a `Child`, but keeps the service in this process."""

    def __init__(self) -> None:
        self._service, self.alive = _Service(), True

    def call(
        self,
        method: Callable[[_Service, *Arguments], Returned],
        *arguments: *Arguments,
        deadline_s: float,
    ) -> Returned:
        return method(self._service, *arguments)

    def close(self) -> None:
        self.alive = False
        with suppress(DeviceError):  # After a fault, freeing fails too.
            self._service.release()


class Worker:
    """Calls the methods of `Bench` in another process, which is kept from problem to problem.

    With `in_process` it calls them in this process, and then cannot end a kernel that hangs.
    """

    def __init__(self, device: DeviceInfo, *, in_process: bool = False) -> None:
        self._device, self._in_process = device, in_process
        self._child: Child[_Service] | _InProcess | None = None
        self._task: Task | None = None
        self._closed = False

    def start(self) -> Child[_Service] | _InProcess:
        """Start the process if it is not running, without waiting for it."""
        if self._closed:
            raise SetUpError("profiling was stopped")
        if not (self._child and self._child.alive):
            self._child, self._task = _InProcess() if self._in_process else Child(_Service), None
        return self._child

    def set_up(self, task: Task, *, may_retry: bool = True) -> Child[_Service] | _InProcess:
        child = self.start()
        if self._task is not task:
            try:
                child.call(_Service.set_up, self._device, task, deadline_s=_SET_UP_S)
            except CkprofError as error:
                child.close()
                if isinstance(error, ChildKilledError) and may_retry:
                    return self.set_up(task, may_retry=False)
                kind = SetUpMemoryError if isinstance(error, OutOfMemoryError) else SetUpError
                raise kind(f"cannot set the problem up on {self._device.spec}: {error}") from error
            self._task = task
        return child

    def call(
        self,
        task: Task,
        method: Callable[[Bench, *Arguments], Returned],
        *arguments: *Arguments,
        deadline_s: float,
    ) -> Returned:
        """Run a method on the bench of `task`, which is set up first if necessary."""
        child = self.set_up(task)
        try:
            return child.call(_Service.run, method, arguments, deadline_s=deadline_s)
        except OutOfMemoryError:
            raise
        except OutOfBoundsWriteError:
            self._task = None
            raise
        except (DeviceError, ChildDiedError, DeadlineError):
            child.close()  # A GPU context is unusable after one illegal access.
            raise

    def release(self) -> None:
        """Free the problem's memory, but keep the process."""
        self._task = None
        if self._child and self._child.alive:
            try:
                self._child.call(_Service.release, deadline_s=_SET_UP_S)
            except CkprofError:
                self._child.close()

    def close(self) -> None:
        """End the process permanently. A call that another thread is making fails at once."""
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
