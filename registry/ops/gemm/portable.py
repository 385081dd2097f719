"""Matrix products on the portable main loop: what plain, grouped and scaled GEMM share."""

from typing import Any

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import MAX_BLOCKS, Buffer, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan, Part, ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import BF16
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipeline import PIPELINE_IDENTITY
from ckprof.registry.mainloops.pipelined import PipelinedLoop
from ckprof.registry.mainloops.pipelined_fields import (
    TILE_IDENTITY,
    PipelinedInstance,
    pipelined_loop,
)
from ckprof.registry.ops.gemm.matrices import (
    require_matrix,
    require_reach,
    result_names,
    staged_type,
)
from ckprof.registry.ops.gemm.partials import clear_launch, finish_launch, take_partials
from ckprof.registry.ops.gemm.problem import Products, k_contiguous
from ckprof.registry.ops.gemm.table import ProductTable, tile_count
from ckprof.registry.parts.workspace import Workspace

GEMM_IDENTITY = ("dtype", "layout", *PIPELINE_IDENTITY, *TILE_IDENTITY, "offset_bits")
# An atomic addition costs the L2 cache about as much time as serving this many bytes.
_BYTES_PER_ATOMIC = 16


def gemm_loop(fields: PipelinedInstance[Any], layout: str) -> PipelinedLoop:
    """A target without instructions for fp8 and bf8 converts them to bf16, which is exact."""
    widens = fields.dtype.is_fp8 and BF16 in fields.atom.dtypes
    return pipelined_loop(fields, k_contiguous(layout), BF16 if widens else fields.dtype)


def gemm_summary(loop: PipelinedLoop, note: str) -> str:
    vectors = (loop.a.vector, loop.b.vector, loop.c_vector)
    is_narrow = min(vectors) < min(16 // loop.sources[0].bytes, 8)
    words = (
        "wgmma" if loop.uses_wgmma else "gemm",
        str(loop.block),
        loop.pipeline_summary,
        ("v" + ",".join(map(str, vectors))) * is_narrow,
        "i64" * (loop.offset_bits == 64),
        note,
    )
    return " ".join(filter(None, words))


def require_matrices(loop: PipelinedLoop, problem: Products, padded: tuple[str, ...] = ()) -> None:
    """The `padded` matrices are copies, whose lines are aligned and may be read past their ends."""
    for name in ("a", "b", *result_names(problem)):
        (require_reach if name in padded else require_matrix)(loop, problem, name)


def gemm_split_choices(loop: PipelinedLoop, problem: Products, target: Target) -> tuple[int, ...]:
    tiles = sum(tile_count(member, loop.block) for member in problem.members)
    return loop.split_choices(tiles, problem.reduction_length, target)


def pieces_work(
    loop: PipelinedLoop, table: ProductTable, target: Target, pieces: int, blocks: int
) -> Work:
    """The cost of a table whose tiles are cut into `pieces` in all, which `blocks` share."""
    work = loop.work(target, pieces, table.steps * table.tiles / pieces, table.memory_bytes)
    return work._replace(round_trips=work.round_trips * pieces / blocks)


def multiply_launch(
    kernel: str, loop: PipelinedLoop, table: ProductTable, split: Part, blocks: int, work: Work
) -> LaunchPlan:
    output, fused = table.problem.output_type, bool(table.problem.fused)
    header = f"gemm/{kernel}.hpp"
    return loop.launch(header, kernel, (table, split), blocks, work, output=output, fused=fused)


def finish_pieces(
    kernel: str, loop: PipelinedLoop, table: ProductTable, split: Part, partials: Buffer, tiles: int
) -> LaunchPlan:
    vector = loop.output_vector(staged_type(table.problem, loop.element))
    return finish_launch(kernel, table, split, partials, tiles, vector)


def plan_tiles(
    loop: PipelinedLoop,
    table: ProductTable,
    target: Target,
    slices: int,
    *,
    atomic: bool = False,
    persistent: bool = False,
) -> ProgramPlan:
    """Plan `kernels/gemm/tiled.hpp`, where a block takes a tile or one slice of its reduction."""
    pieces = table.tiles * slices
    refuse_unless(pieces <= MAX_BLOCKS // 2, "needs more blocks than one grid holds")
    blocks = min(pieces, loop.active_blocks(target)) if persistent else pieces
    work = pieces_work(loop, table, target, pieces, blocks)
    work = work._replace(utilisation=pieces / (ceil_div(pieces, blocks) * blocks))
    if slices == 1 and not atomic:
        whole = members(persistent=persistent, atomic=False, slices=1, whole=True)
        return ProgramPlan((multiply_launch("tiled", loop, table, whole, blocks, work),))

    workspace, slots = Workspace(), table.tiles if atomic else pieces
    partials = take_partials(workspace, loop.element.sum_type, loop.block, slots)
    split = members(
        persistent=persistent, atomic=atomic, slices=Runtime(slices), whole=False, partials=partials
    )
    finish = finish_pieces("tiled", loop, table, split, partials, table.tiles)
    multiply = multiply_launch("tiled", loop, table, split, blocks, work)
    if not atomic:
        return ProgramPlan((multiply, finish), workspace.size_bytes)
    added_bytes = table.elements * slices * _BYTES_PER_ATOMIC
    multiply = multiply._replace(
        work=work._replace(cache_bytes=work.cache_bytes + added_bytes),
        deterministic=loop.element.is_integer,
    )
    return ProgramPlan((clear_launch(partials), multiply, finish), workspace.size_bytes)
