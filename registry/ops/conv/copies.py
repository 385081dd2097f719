"""Weight gradients in two stages: blocks write fp32 copies of dw, and one launch adds them."""

from collections.abc import Callable, Iterable
from typing import Annotated

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import WORKSPACE, Buffer, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan, members
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.ops.conv.layouts import plan_in_nhwgc
from ckprof.registry.ops.conv.problem import ConvBwdWeightProblem, ConvProblem
from ckprof.registry.parts.vectors import widest_vector

_THREADS = 256
# Eight neighbouring lanes read one 128-byte line of a copy.
_MOST_TEAMS = _THREADS // 8
_LOADS_IN_FLIGHT = 8
_BUSY_THREADS = 2**17


WEIGHT_KIND = ("dtype", "layout", "fp32_weights")
Fp32WeightsField = Annotated[bool, Field(description="Whether dw is fp32 whatever dtype is.")]


def plan_weight_gradient(
    problem: ConvBwdWeightProblem,
    plan: Callable[[ConvBwdWeightProblem], ProgramPlan],
    *,
    joins_pixels: bool = True,
) -> ProgramPlan:
    """`plan_in_nhwgc` for backward weight, whose output exists even when the batch is empty."""
    if problem.n:
        return plan_in_nhwgc(problem, plan, joins_pixels=joins_pixels)
    # A kernel takes an empty batch if it takes one image. The sum of no copies is zero.
    plan_in_nhwgc(problem.with_batch(1), plan, joins_pixels=joins_pixels)
    return sum_copies((), problem, copies=0)


def copies_of_dw(problem: ConvProblem, count: int, first: int = 0) -> Buffer:
    """`count` copies in the workspace, one after the other and each in dw's own order."""
    return Buffer(WORKSPACE, FP32, count * problem.w.size, first * problem.w.size)


def sum_copies(launches: Iterable[LaunchPlan], problem: ConvProblem, copies: int) -> ProgramPlan:
    """`launches`, which write every element of `copies` copies, and then their sum into dw.

    The order of the additions is fixed, and the sum is rounded once.
    """
    return ProgramPlan((*launches, _summing(problem, copies)), copies * problem.w.size * FP32.bytes)


def _summing(problem: ConvProblem, copies: int) -> LaunchPlan:
    dw, partials = problem.w, copies_of_dw(problem, copies)
    vector = widest_vector(FP32, dw.size)
    vectors = dw.size // vector
    # Teams share the copies of a vector, where dw alone is too small to keep a device busy.
    wanted = min(ceil_div(copies, _LOADS_IN_FLIGHT // 2), _BUSY_THREADS // vectors, _MOST_TEAMS)
    teams = 1 << max(wanted - 1, 0).bit_length()
    sums = members(
        Element=dw.element,
        vector=vector,
        loads_in_flight=_LOADS_IN_FLIGHT,
        partials=partials if copies else Buffer("dw", FP32, 0),
        output=Buffer("dw", dw.element, dw.size),
        copies=Runtime(copies),
        teams=Runtime(teams),
    )
    work = Work(
        memory_bytes=partials.size * FP32.bytes + dw.span_bytes,
        round_trips=1 + ceil_div(copies, teams * _LOADS_IN_FLIGHT),
    )
    blocks = ceil_div(vectors, _THREADS // teams)
    shared_bytes = _THREADS * vector * FP32.bytes
    return LaunchPlan(
        "conv/copies.hpp", "sum_copies", (sums,), blocks, _THREADS, shared_bytes, work=work
    )
