"""Weight gradients in two stages: blocks write fp32 copies of dw, and one launch adds them."""

from collections.abc import Callable, Iterable
from math import prod
from typing import Annotated

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import WORKSPACE, Buffer
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipelined import PipelinedLoop
from ckprof.registry.ops.conv.batches import batch_parts
from ckprof.registry.ops.conv.problem import ConvBwdWeightProblem, ConvProblem
from ckprof.registry.parts.reduce import MANY_SLICES, sum_slices
from ckprof.registry.parts.split_k import split_choices
from ckprof.registry.parts.vectors import widest_vector

# Each slice writes a whole copy of dw, so it needs more steps than usual to pay for that.
_FEWEST_STEPS = 6
WEIGHT_KIND = ("dtype", "layout", "fp32_weights")
Fp32WeightsField = Annotated[bool, Field(description="Whether dw is fp32 whatever dtype is.")]


def plan_weight_gradient(
    problem: ConvBwdWeightProblem, plan: Callable[[ConvBwdWeightProblem], ProgramPlan]
) -> ProgramPlan:
    """Run `plan`, or clear dw, which exists even when the batch is empty."""
    if problem.n:
        return plan(problem)
    # A kernel supports an empty batch if it supports one image. The sum of no copies is zero.
    plan(problem.with_batch(1))
    return sum_copies((), problem, copies=0)


def gradient_split_choices(
    loop: PipelinedLoop, problem: ConvBwdWeightProblem, tiles: int, target: Target
) -> tuple[int, ...]:
    """A small dw has few tiles, so the default choice is the split that fills the card."""
    resident = target.resident_blocks(loop.threads, loop.shared_bytes, loop.registers(target))
    active = target.card.compute_units * max(resident, 1)
    steps = problem.reduction_length // loop.block.k
    return split_choices(tiles, steps, active, fewest_steps=_FEWEST_STEPS, fills_first=True)


def plan_weight_slices(
    loop: PipelinedLoop,
    problem: ConvBwdWeightProblem,
    split_k: int,
    launch: Callable[[int, int, dict[str, Buffer]], LaunchPlan],
) -> ProgramPlan:
    """Call `launch(slices, images, tensors)` for each part of the batch, and add up the slices."""
    parts = batch_parts(problem, loop.offset_bits == 64)
    if split_k == len(parts) == 1:
        return ProgramPlan((launch(1, *parts[0]),))
    launches: list[LaunchPlan] = []
    copies = 0
    for images, tensors in parts:
        slices = min(split_k, ceil_div(images * prod(problem.output), loop.block.k))
        partials = {**tensors, "dw": copies_of_dw(problem, slices, first=copies)}
        launches.append(launch(slices, images, partials))
        copies += slices
    return sum_copies(launches, problem, copies)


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
