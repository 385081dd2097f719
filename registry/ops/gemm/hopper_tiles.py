"""Matrix products on the Hopper schedule: what plain, grouped and scaled GEMM share."""

from collections.abc import Callable
from typing import NamedTuple

from ckprof.registry.core.launch import Config, Runtime
from ckprof.registry.core.planning import Part, ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.hopper import HopperLoop, WorkTiles
from ckprof.registry.mainloops.tma import Mapped, mapped, mapped_results
from ckprof.registry.model import cached
from ckprof.registry.ops.gemm.copies import plan_on_padded
from ckprof.registry.ops.gemm.matrices import (
    has_aligned_lines,
    require_alignment,
    result_names,
    staged_type,
)
from ckprof.registry.ops.gemm.partials import finish_launch, take_partials
from ckprof.registry.ops.gemm.problem import GemmProblem, Products
from ckprof.registry.ops.gemm.table import ProductTable, product_table, tile_count
from ckprof.registry.parts.workspace import Workspace


def require_gemm_target(loop: HopperLoop, target: Target) -> None:
    refuse_unless(loop.cluster.n == 1, "GEMM's clusters lie along M")
    loop.require_target(target)


def hopper_split_choices(loop: HopperLoop, problem: Products, target: Target) -> tuple[int, ...]:
    tiles = sum(tile_count(member, loop.block, loop.cluster.m) for member in problem.members)
    return loop.split_choices(tiles // loop.cluster.m, problem.reduction_length, target)


def plan_on_aligned(
    problem: GemmProblem, plan: Callable[[GemmProblem], ProgramPlan]
) -> ProgramPlan:
    """Run `plan` on copies of those operands that TMA cannot address.

    TMA stops at the end of a line by itself, so only the strides must be aligned.
    """
    padded = tuple(it for it in "ab" if not has_aligned_lines(problem, it))
    return plan_on_padded(problem, padded, plan)


def plan_hopper_gemm(
    loop: HopperLoop,
    products: GemmProblem | ProductTable,
    target: Target,
    split_k: int,
    *,
    kernel: str = "gemm",
    scales: tuple[Part, ...] = (),
    scale_columns: int = 0,
) -> ProgramPlan:
    """Plan `kernels/hopper/gemm.hpp`, or the `kernel` that extends it with `scales`."""
    table = (
        products
        if isinstance(products, ProductTable)
        else product_table(products, loop.block, stacked=loop.cluster.m)
    )
    (m, n, k), staged = loop.block, staged_type(table.problem, loop.element)
    workspace, slots = Workspace(), table.tiles * split_k
    if split_k == 1:
        split, finish = members(whole=True, atomic=False, slices=1), []
        maps = tensor_maps(loop, table)
    else:
        partials = take_partials(workspace, loop.element.sum_type, loop.block, slots)
        split = members(whole=False, atomic=False, slices=Runtime(split_k), partials=partials)
        vector = loop.output_vector(staged)
        finish = [finish_launch("tiled", table, split, partials, table.tiles, vector)]
        maps = tensor_maps(loop, table, mapped_results(partials, [(n, 1), (m, n), (slots, m * n)]))
        staged = partials.dtype
    tiles = WorkTiles(
        total=slots // loop.cluster.m,
        steps=table.steps / split_k,
        staged_type=staged,
        tma_store=bool(maps.results),
        memory_bytes=table.memory_bytes,
        depth=k,
        scale_columns=scale_columns,
    )
    views: tuple[Part, ...] = table, split, maps, *scales
    multiply = loop.launch(f"hopper/{kernel}.hpp", f"hopper_{kernel}", views, tiles, target)
    return ProgramPlan((multiply, *finish), workspace.size_bytes)


class TensorMaps(NamedTuple):
    loop: HopperLoop
    capacity: int
    operands: list[tuple[Mapped, Mapped]]
    """A and B of each product in the table."""
    results: list[Mapped]
    """Where TMA stores the results of each. It is empty if the lanes store them."""

    def config(self) -> Config:
        loop = self.loop
        maps = [{"a": a.boxed(loop.a_box), "b": b.boxed(loop.b_box)} for a, b in self.operands]
        for entry, results in zip(maps, self.results, strict=False):
            entry["c"] = loop.store_map(results)
        if self.capacity == 1:
            return maps[0]
        return {"maps": (*maps, *[maps[-1]] * (self.capacity - len(maps)))}


def tensor_maps(
    loop: HopperLoop, table: ProductTable, partials: Mapped | None = None
) -> TensorMaps:
    """Refuse matrices that the kernel cannot address. Results go to `partials`, or else to C."""
    problem, indices = table.problem, list(table.tile_counts)
    for name in result_names(problem):
        require_alignment(problem, name, loop.output_vector(staged_type(problem, loop.element)))
        stride = max(problem.members[index].stride(name) for index in indices)
        refuse_unless(
            loop.block.m * stride * problem.output_type.bytes < 2**31, "needs 64-bit offsets"
        )
    # A group with a K of 0 has no operands to describe. It loads nothing, so any map will do.
    sources = [index if problem.members[index].k else indices[0] for index in indices]
    operands = [(_mapped(problem, index, "a"), _mapped(problem, index, "b")) for index in sources]
    results = [partials] * len(indices) if partials else []
    if not partials and loop.c_vector == 8 and not problem.fused:
        results = [_mapped(problem, index, "c") for index in indices]
    return TensorMaps(loop, table.capacity, operands, results)


@cached
def _mapped(problem: Products, index: int, name: str) -> Mapped:
    """A matrix's axes are along a line, across the lines, and the batch."""
    member = problem.members[index]
    refuse_unless(len(member.batch_count) < 2, "takes one batch axis")
    tensor, (count, length) = member.matrix(name), member.lines(name)
    axes = [(length, 1), (count, member.stride(name)), (member.batch, tensor.strides[0])]
    buffer = tensor.buffer(problem.name_of(name, index))
    return (mapped_results if name == "c" else mapped)(buffer, axes)
