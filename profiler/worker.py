"""The process that runs candidates, and the handle that replaces it when one of them ruins it."""

from typing import Any

from ckprof.profiler.bench import Bench, Task
from ckprof.profiler.checking.checker import TrespassError
from ckprof.profiler.devices.base import Device, DeviceInfo, Gpu
from ckprof.profiler.devices.discovery import open_device
from ckprof.profiler.process import Child, ChildDiedError, ChildKilledError, DeadlineError, serve
from ckprof.registry.errors import CkprofError, DeviceError, OutOfMemoryError

_MODULE = "ckprof.profiler.worker"
_SET_UP_S = 600


class SetUpError(DeviceError):
    """The worker could not be started or given its problem. No candidate is to blame."""


class SetUpMemoryError(SetUpError, OutOfMemoryError):
    """The problem would fit the device, but not beside what others hold of it."""


class Worker:
    """Calls the methods of `Bench` in another process, which is kept from problem to problem."""

    def __init__(self, device: DeviceInfo) -> None:
        self._device = device
        self._child: Child | None = None
        self._task: Task | None = None
        self._closed = False

    def start(self) -> Child:
        """Begin the process's start-up, without waiting for it."""
        if self._closed:
            raise SetUpError("profiling was stopped")
        if not (self._child and self._child.alive):
            self._child, self._task = Child(_MODULE), None
        return self._child

    def set_up(self, task: Task, *, may_retry: bool = True) -> Child:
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
        except TrespassError:
            self._task = None
            raise
        except (DeviceError, ChildDiedError, DeadlineError):
            child.close()  # One illegal access spoils a GPU context for good.
            raise

    def close(self) -> None:
        """For good. A call that another thread is making ends at once."""
        self._closed = True
        if self._child:
            self._child.close()


class _Service:
    def __init__(self) -> None:
        self._device: Device | None = None
        self._bench: Bench | None = None

    def set_up(self, info: DeviceInfo, task: Task) -> None:
        if not self._device:
            self._device = open_device(info)
            self._stream = self._device.create_stream() if isinstance(self._device, Gpu) else 0
        if self._bench:
            self._bench.close()
        self._bench = Bench(self._device, self._stream, task)

    def call(self, method: str, arguments: tuple[object, ...]) -> object:
        return getattr(self._bench, method)(*arguments)


if __name__ == "__main__":
    serve(_Service())
