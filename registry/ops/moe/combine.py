"""Where the experts' products go: straight to C, or through unrounded sums in the workspace."""

from ckprof.registry.core.launch import Buffer
from ckprof.registry.core.planning import LaunchPlan, members
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.ops.moe.problem import MoeProblem
from ckprof.registry.parts.reduce import FEW_SLICES, sum_slices
from ckprof.registry.parts.vectors import widest_vector
from ckprof.registry.parts.workspace import Workspace


def plan_results(
    problem: MoeProblem, workspace: Workspace, slices: int
) -> tuple[Buffer, list[LaunchPlan]]:
    """The buffer that the GEMM writes, and the launch that adds it up into C, if one is needed.

    Unrounded sums are stored by route, half, slice and column. So the rows that make up one row of
    C follow each other: the slices of one route, or with `combine` those of all a token's routes.
    An activation needs whole sums, so with split-K it belongs to this launch.
    """
    c = problem.buffers["c"]
    if slices == 1 and not problem.combine:
        return c, []
    partials = workspace.take(FP32, problem.routes * slices * problem.n)
    add = sum_slices(partials, c, widest_vector(FP32, problem.width), FEW_SLICES, problem.width)
    if activation := problem.activation_function:
        parts = (*add.parts, members(activation=activation.config, halves=problem.halves))
        add = add._replace(header="moe/activation.hpp", entry="activate_slices", parts=parts)
    return partials, [add]
