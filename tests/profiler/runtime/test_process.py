"""What a worker's process leaves behind, and how long its end is waited for."""

import os
import resource
import signal
import subprocess
import time

import pytest

from ckprof.profiler.runtime import process
from ckprof.profiler.runtime.process import Child, ChildDiedError, DeadlineError


class Service:
    def core_settings(self):
        limit, _ = resource.getrlimit(resource.RLIMIT_CORE)
        return limit, os.environ.get("HSA_DISABLE_COREDUMP_ON_EXCEPTION")

    def hang(self, closes_connection):
        if closes_connection:
            os.closerange(3, 1024)
        time.sleep(20)
        os._exit(0)


def test_a_fault_leaves_no_core_file():
    """ROCm writes a gpucore file unless one of these two settings forbids it."""
    before = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (before[1], before[1]))
    try:
        child = Child(Service)
    finally:
        resource.setrlimit(resource.RLIMIT_CORE, before)
    assert child.call(Service.core_settings) == (0, "1")
    child.close()


@pytest.mark.parametrize(
    ("closes_connection", "error"), [(False, DeadlineError), (True, ChildDiedError)]
)
def test_a_process_that_cannot_be_killed_is_left_behind(monkeypatch, closes_connection, error):
    """One that hangs in a GPU's driver ignores every signal."""
    survivors = []
    monkeypatch.setattr(process, "_EXIT_S", 0.1, raising=False)
    monkeypatch.setattr(subprocess.Popen, "kill", lambda self: survivors.append(self))
    child = Child(Service)
    child.call(Service.core_settings)
    # A second writer keeps its standard input open, whose end would otherwise make it leave.
    with os.fdopen(os.dup(child._process.stdin.fileno()), "wb"), pytest.raises(error):
        child.call(Service.hang, closes_connection, deadline_s=10 if closes_connection else 0.1)

    [survivor] = survivors
    assert not child.alive
    assert survivor.returncode is None
    survivor.send_signal(signal.SIGKILL)
    survivor.wait()
