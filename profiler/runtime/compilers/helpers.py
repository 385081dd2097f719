"""Runs a compiler that is a library in helper processes, which fill many cores and may crash."""

from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Generic

from ckprof.profiler.runtime.process import Arguments, Child, ChildDiedError, Returned, Service
from ckprof.registry.errors import CompileError


class Helpers(Generic[Service]):
    """Each call takes an idle process or starts one, which is then kept for the next call."""

    def __init__(self, service: type[Service], name: str) -> None:
        self._service, self._name = service, name
        self._idle: SimpleQueue[Child[Service]] = SimpleQueue()

    def ask(
        self, method: Callable[[Service, *Arguments], Returned], *arguments: *Arguments
    ) -> Returned:
        helper = self._take()
        try:
            return helper.call(method, *arguments)
        except ChildDiedError as error:
            raise CompileError(f"{self._name} failed: {error}") from None
        finally:
            if helper.alive:
                self._idle.put(helper)

    def release(self) -> None:
        """End all idle processes but one."""
        with suppress(Empty):
            while self._idle.qsize() > 1:
                self._idle.get_nowait().close()

    def _take(self) -> Child[Service]:
        """Helpers inherited through a fork count as dead, so no two processes share one."""
        with suppress(Empty):
            while True:
                if (helper := self._idle.get_nowait()).alive:
                    return helper
        return Child(self._service)
