"""The launch that quantises a 16-bit A, before either kernel multiplies it."""

from collections.abc import Callable

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan, members
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.ops.moe.problem import MoeProblem
from ckprof.registry.parts.vectors import widest_vector
from ckprof.registry.parts.workspace import Workspace, relocated

_THREADS = 256


def plan_on_quantised(
    problem: MoeProblem, target: Target, plan: Callable[[MoeProblem], ProgramPlan]
) -> ProgramPlan:
    """Run `plan` on the problem whose A and scales are given, and make those in the workspace."""
    if not problem.a_dtype:
        return plan(problem)
    if not problem.k:
        return plan(problem.quantised.changed(a_scale="none"))
    inner = plan(problem.quantised)
    workspace = Workspace(inner.workspace_bytes)
    made = {
        "a": workspace.take(problem.dtype, problem.a.size),
        "a_scale": workspace.take(FP32, problem.scales["a"].tensor.size),
    }
    quantise = quantise_launch(problem, target, made["a"], made["a_scale"])
    launches = (relocated(launch, made) for launch in inner.launches)
    return ProgramPlan((quantise, *launches), workspace.size_bytes)


def quantise_launch(
    problem: MoeProblem,
    target: Target,
    quantised: Buffer,
    scales: Buffer,
    sorted_routes: Buffer | None = None,
) -> LaunchPlan:
    """With `sorted_routes`, it writes one row for each route, in that order."""
    a, block = problem.buffers["a"], problem.scales["a"].depth
    vector = widest_vector(a.dtype, problem.k)
    lanes = min((block & -block) // vector or target.wave_size, target.wave_size)
    depth = block or problem.k
    config = members(
        a=a,
        quantised=quantised,
        scales=scales,
        sorted_routes=sorted_routes,
        routes_per_row=Runtime(problem.routes_per_row),
        largest=problem.largest_fp8,
        vector=vector,
        lanes=lanes,
        shuffles=lanes.bit_length() - 1,
        k=Runtime(problem.k),
        depth=Runtime(depth),
        steps=Runtime(problem.scales["a"].steps),
    )
    work = Work(
        instructions=6 * quantised.size,
        memory_bytes=a.size * a.dtype.bytes,
        cache_bytes=quantised.size * (a.dtype.bytes + quantised.dtype.bytes),
        round_trips=1 + min(depth, problem.k) / (lanes * vector) / 2,
    )
    blocks = ceil_div(scales.size * lanes, _THREADS)
    return LaunchPlan("moe/quantise.hpp", "quantise_rows", (config,), blocks, _THREADS, work=work)
