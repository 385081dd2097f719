"""The process that `benchmarks.sanitize` puts under a tool. It compiles and times nothing."""

import pickle
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ckprof.profiler.measure.checking.checker import Checker
from ckprof.profiler.measure.checking.memory import Arena
from ckprof.profiler.runtime.devices.base import Device
from ckprof.profiler.runtime.devices.discovery import describe, open_device
from ckprof.profiler.runtime.executable import Executable, Loaded
from ckprof.registry.core.launch import WORKSPACE
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError


class Trial(NamedTuple):
    tag: str
    executable: Executable
    problem: Problem | None
    """None for a planted fault, which has only a workspace."""


def attempt(device: Device, trial: Trial) -> None:
    with Arena(device, 0) as arena:
        workspace = arena.allocate(trial.executable.program.workspace_bytes)
        loaded = Loaded(device, trial.executable)
        if trial.problem:
            checker = Checker(arena, trial.problem, seed=0, kit=None)
            checker.run(loaded, checker.real, workspace)
            checker.judge(checker.real, workspace)
        else:
            loaded.enqueue({WORKSPACE: workspace.address})


def main(spec: str, trials: str) -> None:
    device = open_device(replace(describe(spec), sanitized=True))
    for trial in pickle.loads(Path(trials).read_bytes()):
        try:
            attempt(device, trial)
        except CkprofError as error:
            print(f"trial {trial.tag}: failed: {error}", flush=True)
        else:
            print(f"trial {trial.tag}: passed", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
