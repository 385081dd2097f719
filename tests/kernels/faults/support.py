"""One instance of every family, and the profiler's check in the test's own process."""

from dataclasses import replace
from functools import cache
from math import inf, prod

import ckprof
from ckprof.profiler.measure.bench import Bench, Task
from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe, open_device
from ckprof.profiler.runtime.executable import Executable
from ckprof.registry.catalog import catalog
from ckprof.registry.errors import CkprofError

EMULATOR = describe("emu:sm_89")
SANITIZER = replace(EMULATOR, sanitized=True)


@cache
def problem_of(line):
    [problem] = ckprof.parse(line)
    return problem


def one_per_family(problem, target, split_k=1):
    """One for each pipeline. Small tiles and few baked sizes come first, to share binaries."""
    found = catalog().candidates(problem.op, target, dtype=problem.dtype.name)
    found = sorted(
        found, key=lambda it: (it.fields.get("bake", "nothing") != "nothing", _tile(it), it.uid)
    )
    chosen = {}
    for instance in found:
        family = instance.kernel, instance.fields.get("pipeline")
        if family not in chosen and not instance.refusal(problem, target, split_k):
            chosen[family] = instance
    return chosen


def _tile(instance):
    block = getattr(instance, "block", ())
    return prod(block) if isinstance(block, tuple) else 0


def failures(device, jobs):
    """A job is a problem, an instance and a split-K."""
    found = []
    for problem, instance, split_k in jobs:
        program = instance.program(problem, device.target, split_k)
        bench = Bench(open_device(device), 0, Task(problem, Options(time=False)))
        try:
            bench.trial(Executable.build(compiler_for(device), program), inf)
        except CkprofError as error:
            where = f"{problem.describe()}, split-K {split_k}, {instance.type_string}"
            found.append(f"{where}: {error}")
        bench.close()
    return found
