"""Where the experts' products go: straight to C, or through unrounded sums in the workspace."""

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan, members
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.ops.moe.problem import MoeProblem
from ckprof.registry.parts.divisor import divisor
from ckprof.registry.parts.vectors import widest_vector
from ckprof.registry.parts.workspace import Workspace

_COMBINE_THREADS = 128


def plan_results(
    problem: MoeProblem, workspace: Workspace, slices: int
) -> tuple[Buffer, list[LaunchPlan]]:
    """What the multiplying launch writes, and the launch that then makes C of it, if any."""
    if slices == 1 and not problem.combine:
        return problem.buffers["c"], []
    partials = workspace.take(FP32, problem.routes * slices * problem.n)
    return partials, [_combine_launch(problem, partials)]


def _combine_launch(problem: MoeProblem, partials: Buffer) -> LaunchPlan:
    """From fp32 sums, by route, slice and column, to C."""
    vector = widest_vector(partials.dtype, problem.n)
    chunks = ceil_div(problem.n, vector * _COMBINE_THREADS)
    terms = partials.size // problem.c.size
    rows = members(
        Output=problem.c.element,
        vector=vector,
        partials=partials,
        c=problem.buffers["c"],
        chunks=divisor(chunks, baked=False),
        terms=Runtime(terms),
        n=Runtime(problem.n),
    )
    traffic = partials.size * partials.dtype.bytes
    work = Work(
        instructions=(40 * problem.c.size + 8 * partials.size) / vector,
        memory_bytes=traffic,
        cache_bytes=2 * traffic,
        round_trips=1 + terms / 4,
    )
    blocks = problem.c.size // problem.n * chunks
    return LaunchPlan(
        "moe/combine.hpp", "combine_rows", (rows,), blocks, _COMBINE_THREADS, work=work
    )
