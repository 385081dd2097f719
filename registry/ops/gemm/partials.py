"""The launches of `kernels/gemm/partials.hpp`, for tiles whose reduction several blocks share."""

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Work
from ckprof.registry.core.planning import LaunchPlan, Part, members
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.model import Tile
from ckprof.registry.ops.gemm.table import ProductTable
from ckprof.registry.parts.workspace import Workspace

_FINISH_THREADS = 128
_CLEAR_THREADS, _CLEAR_VECTOR = 256, 4


def take_partials(workspace: Workspace, sum_type: DType, block: Tile, slots: int) -> Buffer:
    """Room for `slots` whole tiles of unrounded sums."""
    return workspace.take(sum_type, slots * block.m * block.n)


def clear_launch(partials: Buffer) -> LaunchPlan:
    parts = (members(Sum=partials.dtype, partials=partials, vector=_CLEAR_VECTOR),)
    blocks = ceil_div(partials.size, _CLEAR_THREADS * _CLEAR_VECTOR)
    work = Work(memory_bytes=partials.size * partials.dtype.bytes)
    return LaunchPlan(
        "gemm/partials.hpp", "clear_partials", parts, blocks, _CLEAR_THREADS, work=work
    )


def finish_launch(
    kernel: str, table: ProductTable, split: Part, partials: Buffer, tiles: int, vector: int
) -> LaunchPlan:
    """The launch that adds the partial sums of the first `tiles`, and applies the epilogue."""
    (m, n, k), vector, sum_type = table.block, min(vector, 4), partials.dtype
    slots, chunks = partials.size // (m * n), ceil_div(m * n, vector * _FINISH_THREADS)
    shape = members(
        Element=sum_type,
        a_tile={"extent": m},
        b_tile={"extent": n},
        block_k=k,
        vector=vector,
        chunks=chunks,
    )
    per_tile = table.elements / table.tiles
    # The partial sums went out to the cache once, and come back now.
    traffic = 2 * slots * per_tile * sum_type.bytes
    work = Work(
        instructions=tiles * m * n / vector * 150,
        memory_bytes=traffic / 2 + tiles * per_tile * table.problem.output_type.bytes,
        cache_bytes=traffic,
        round_trips=1 + slots / tiles / 8,
    )
    header, entry, parts = f"gemm/{kernel}.hpp", f"{kernel}_finish", (shape, table, split)
    return LaunchPlan(header, entry, parts, tiles * chunks, _FINISH_THREADS, work=work)
