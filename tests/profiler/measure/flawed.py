"""Instances that are broken on purpose. All flaws of one data type share one binary."""

from math import inf
from pathlib import Path
from typing import Literal, get_args

from ckprof.profiler.measure.bench import Bench, Task
from ckprof.profiler.measure.checking.device_case import Kit, kit_launches
from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.devices.discovery import compiler_for
from ckprof.profiler.runtime.executable import Executable
from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import WORKSPACE, Buffer, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan, Members, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP16, FP32, DTypeField
from ckprof.registry.ops.conv.problem import ConvBwdDataProblem

Flaw = Literal[
    "none",
    "no_write",
    "dropped_tile",
    "dropped_term",
    "one_nan",
    "zeros",
    "past_the_end",
    "before_the_start",
    "past_the_workspace",
    "reads_past_the_end",
    "changes_input",
    "accumulates",
    "narrow_sums",
    "trusts_workspace",
    "wears_out",
    "masks_by_zero",
    "drops_nan",
    "hang",
    "crash",
]
HEADER = Path(__file__).with_suffix(".hpp")


def pointwise(**changes):
    """A small problem of the only kind that `Flawed` solves."""
    fields = {"dtype": FP16, "n": 2, "k": 80, "c": 5, "filter": (1,), "input": (7,)}
    return ConvBwdDataProblem(**{**fields, **changes})


class Flawed(Instance):
    op = ConvBwdDataProblem.op
    kernel = "flawed"
    identity = ("dtype", "flaw", "cost", "best_split", "least_batch", "entry")

    dtype: DTypeField = FP16
    flaw: Flaw = "none"
    cost: int = 1
    """Scales its estimate, and so sets the order in which candidates run."""
    best_split: int = 1
    """The split-K with the best estimate. Only if it is above 1 are splits accepted."""
    least_batch: int = 0
    entry: str = "flawed"

    def summary(self):
        return self.flaw

    def require_target(self, target):
        pass

    def split_choices(self, problem, target):
        return (1, 2, 4, 8, 16, 32, 64, 128)

    def _plan(self, problem, target, split_k):
        plain = problem.g == 1 and all(axis.is_pointwise for axis in problem.axes)
        refuse_unless(plain, "needs a pointwise filter and one group")
        refuse_unless(split_k == 1 or self.best_split > 1, "does not split K")
        refuse_unless(problem.n >= self.least_batch, "needs a larger batch")
        tensors = problem.tensors
        config = {
            **{name: Buffer(name, self.dtype, tensor.span) for name, tensor in tensors.items()},
            "scratch": Buffer(WORKSPACE, FP32, 4),
            "k": Runtime(problem.k),
            "c": Runtime(problem.c),
            "flaw": Runtime(get_args(Flaw).index(self.flaw)),
        }
        distance = max(split_k / self.best_split, self.best_split / split_k)
        work = Work(memory_bytes=1e8 * self.cost * distance)
        blocks = ceil_div(problem.x.size, 64)
        launch = LaunchPlan(str(HEADER), self.entry, (Members(config),), blocks, 64, work=work)
        return ProgramPlan((launch,), 16)


def kit_for(device, problem):
    compiler, target = compiler_for(device.info), device.info.target
    return Kit({source_of(each, target): build(compiler, each) for each in kit_launches(problem)})


def bench_for(device, problem, on_device=False, **options):
    """A worker's side of profiling, in the test's own process."""
    kit = kit_for(device, problem) if on_device else None
    return Bench(device, 0, Task(problem, Options(**options), kit))


def executable_for(device, problem, flaw="none"):
    program = Flawed(flaw=flaw, dtype=problem.dtype).program(problem, device.info.target)
    return Executable.build(compiler_for(device.info), program)


def trial(bench, device, problem, flaw="none"):
    timing, _ = bench.trial(executable_for(device, problem, flaw), inf)
    return timing
