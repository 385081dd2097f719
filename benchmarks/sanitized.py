"""The process that `benchmarks.sanitize` puts under a tool. It compiles and times nothing."""

import pickle
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ckprof.profiler.checking.checker import Checker
from ckprof.profiler.checking.memory import Arena
from ckprof.profiler.devices.base import Device
from ckprof.profiler.devices.discovery import describe, open_device
from ckprof.profiler.executable import Executable, Loaded
from ckprof.registry.errors import CkprofError
from ckprof.registry.launch import WORKSPACE
from ckprof.registry.problem import Problem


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
