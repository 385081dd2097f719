"""The launches of `kernels/gemm/partials.hpp`, for tiles whose reduction several blocks share."""

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Work
from ckprof.registry.core.planning import LaunchPlan, Part, members
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.model import Tile
from ckprof.registry.ops.gemm.table import ProductTable
from ckprof.registry.parts.reduce import finish_tiles
from ckprof.registry.parts.workspace import Workspace

_CLEAR_THREADS, _CLEAR_VECTOR = 256, 4


def take_partials(workspace: Workspace, sum_type: DType, block: Tile, slots: int) -> Buffer:
    """Take room for `slots` whole tiles of unrounded sums."""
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
    return finish_tiles(
        f"gemm/{kernel}.hpp",
        f"{kernel}_finish",
        (table, split),
        partials,
        block=table.block,
        tiles=tiles,
        vector=vector,
        tile_elements=table.elements / table.tiles,
        output_bytes=table.problem.output_type.bytes,
    )
