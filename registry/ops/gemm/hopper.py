"""GEMM on the Hopper schedule."""

from functools import partial
from typing import NamedTuple

from ckprof.registry.core.launch import Config, Runtime
from ckprof.registry.core.planning import Part, ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.hopper import HopperLoop, WorkTiles
from ckprof.registry.mainloops.hopper_fields import HOPPER_IDENTITY, HopperInstance, hopper_loop
from ckprof.registry.mainloops.tma import Mapped, mapped, mapped_results
from ckprof.registry.model import cached, derived
from ckprof.registry.ops.gemm.copies import plan_on_padded
from ckprof.registry.ops.gemm.matrices import (
    has_aligned_lines,
    require_alignment,
    result_names,
    staged_type,
)
from ckprof.registry.ops.gemm.partials import finish_launch, take_partials
from ckprof.registry.ops.gemm.problem import GemmProblem, LayoutField, k_contiguous
from ckprof.registry.ops.gemm.table import product_table, tile_count
from ckprof.registry.parts.workspace import Workspace


class HopperGemm(HopperInstance[GemmProblem]):
    """Persistent blocks that stream tiles through Hopper's TMA and wgmma.

    Tiles are rasterised in groups of rows, to share the L2 cache. The slices of split-K keep their
    sums unrounded in the workspace; a second launch adds them in order and applies the epilogue.
    """

    op = GemmProblem.op
    kernel = "hopper"
    identity = ("dtype", *HOPPER_IDENTITY, "layout")
    kind = ("dtype", "layout")

    layout: LayoutField

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, k_contiguous(self.layout), takes_8_bits=True)

    def require_target(self, target: Target) -> None:
        require_gemm_target(self.main_loop, target)

    def split_choices(self, problem: GemmProblem, target: Target) -> tuple[int, ...]:
        return hopper_split_choices(self.main_loop, problem, target)

    def _plan(self, problem: GemmProblem, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(not problem.needs_stream_k, "does not use stream-K")
        self.main_loop.require_accuracy(problem, problem.k)
        plan = partial(plan_hopper_gemm, self.main_loop, target=target, split_k=split_k)
        # TMA stops at the end of a line by itself, so only the strides must be aligned.
        padded = tuple(it for it in "ab" if not has_aligned_lines(problem, it))
        return plan_on_padded(problem, padded, plan)


def require_gemm_target(loop: HopperLoop, target: Target) -> None:
    refuse_unless(loop.cluster.n == 1, "GEMM's clusters lie along M")
    loop.require_target(target)


def hopper_split_choices(loop: HopperLoop, problem: GemmProblem, target: Target) -> tuple[int, ...]:
    tiles = tile_count(problem, loop.block, loop.cluster.m) // loop.cluster.m
    return loop.split_choices(tiles, problem.k, target)


def plan_hopper_gemm(
    loop: HopperLoop,
    problem: GemmProblem,
    target: Target,
    split_k: int,
    *,
    kernel: str = "gemm",
    scales: tuple[Part, ...] = (),
    scale_columns: int = 0,
) -> ProgramPlan:
    """Plan `kernels/hopper/gemm.hpp`, or the `kernel` that extends it with `scales`."""
    refuse_unless(len(problem.batch_count) < 2, "takes one batch axis")
    (m, n, k), staged = loop.block, staged_type(problem, loop.element)
    table = product_table(problem, loop.block, stacked=loop.cluster.m)
    for name in result_names(problem):
        require_alignment(problem, name, loop.output_vector(staged))
        reach_bytes = m * problem.stride(name) * problem.output_type.bytes
        refuse_unless(reach_bytes < 2**31, "needs 64-bit offsets")

    a, b = _mapped(problem, "a"), _mapped(problem, "b")
    workspace, slots = Workspace(), table.tiles * split_k
    if split_k == 1:
        split, finish = members(whole=True, atomic=False, slices=1), []
        c = _mapped(problem, "c") if loop.c_vector == 8 and not problem.fused else None
    else:
        partials = take_partials(workspace, loop.element.sum_type, loop.block, slots)
        split = members(whole=False, atomic=False, slices=Runtime(split_k), partials=partials)
        vector = loop.output_vector(staged)
        finish = [finish_launch("tiled", table, split, partials, table.tiles, vector)]
        c, staged = mapped_results(partials, [(n, 1), (m, n), (slots, m * n)]), partials.dtype
    tiles = WorkTiles(
        total=slots // loop.cluster.m,
        steps=table.steps / split_k,
        staged_type=staged,
        tma_store=c is not None,
        memory_bytes=table.memory_bytes,
        depth=k,
        scale_columns=scale_columns,
    )
    views: tuple[Part, ...] = table, split, _TensorMaps(loop, a, b, c), *scales
    multiply = loop.launch(f"hopper/{kernel}.hpp", f"hopper_{kernel}", views, tiles, target)
    return ProgramPlan((multiply, *finish), workspace.size_bytes)


class _TensorMaps(NamedTuple):
    loop: HopperLoop
    a: Mapped
    b: Mapped
    c: Mapped | None

    def config(self) -> Config:
        loop, a, b, c = self
        stored = {"c": loop.store_map(c)} if c else {}
        return {"a": a.boxed(loop.a_box), "b": b.boxed(loop.b_box), **stored}


@cached
def _mapped(problem: GemmProblem, name: str) -> Mapped:
    """A matrix's axes are along a line, across the lines, and the batch."""
    tensor, (count, length) = problem.matrix(name), problem.lines(name)
    axes = [(length, 1), (count, problem.stride(name)), (problem.batch, tensor.strides[0])]
    return (mapped_results if name == "c" else mapped)(tensor.buffer(name), axes)
