"""Weight gradients in two stages: blocks write fp32 copies of dw, and one launch adds them."""

from collections.abc import Callable, Iterable
from typing import Annotated

from pydantic import Field

from ckprof.registry.core.launch import WORKSPACE, Buffer
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.ops.conv.layouts import plan_in_nhwgc
from ckprof.registry.ops.conv.problem import ConvBwdWeightProblem, ConvProblem
from ckprof.registry.parts.reduce import MANY_SLICES, sum_slices
from ckprof.registry.parts.vectors import widest_vector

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
    # A kernel supports an empty batch if it supports one image. The sum of no copies is zero.
    plan_in_nhwgc(problem.with_batch(1), plan, joins_pixels=joins_pixels)
    return sum_copies((), problem, copies=0)


def copies_of_dw(problem: ConvProblem, count: int, first: int = 0) -> Buffer:
    """`count` copies in the workspace, one after the other and each in dw's own order."""
    return Buffer(WORKSPACE, FP32, count * problem.w.size, first * problem.w.size)


def sum_copies(launches: Iterable[LaunchPlan], problem: ConvProblem, copies: int) -> ProgramPlan:
    """Run `launches`, which must write every element of the copies, and add the copies into dw.

    The order of the additions is fixed, and the sum is rounded once.
    """
    dw = Buffer("dw", problem.w.element, problem.w.size)
    # With no copies there is no workspace to point at.
    partials = copies_of_dw(problem, copies) if copies else Buffer("dw", FP32, 0)
    summing = sum_slices(partials, dw, widest_vector(FP32, dw.size), MANY_SLICES)
    return ProgramPlan((*launches, summing), partials.size * FP32.bytes)
