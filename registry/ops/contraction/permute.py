"""Copies into and out of the workspace, for tensors that a kernel cannot take as they lie."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan, Members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.ops.contraction.matrices import (
    OPERANDS,
    Matrices,
    axis_config,
    by_stride,
    runs_of,
    widest_along,
)
from ckprof.registry.ops.contraction.problem import MAX_EXTENT, Mode
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES

_THREADS, _VECTORS_PER_THREAD = 256, 4
_HEADER = "contraction/permute.hpp"


class Staging(NamedTuple):
    """The matrices that a kernel sees, and the launches that it needs around it."""

    matrices: Matrices
    before: tuple[LaunchPlan, ...] = ()
    after: tuple[LaunchPlan, ...] = ()


def staged(
    given: Matrices, along: Mapping[str, str], fits: Callable[[Matrices, str], bool]
) -> Staging:
    """Pack each tensor of `along` that does not fit. K keeps the order that copies the least."""

    refuse_unless(all(given.sizes), "leaves an empty reduction to kernels that copy nothing")

    def with_order(leader: str) -> tuple[Matrices, Matrices]:
        packed = ordered = given.ordered(k=(leader,))
        for name, group in along.items():
            packed = packed if fits(ordered, name) else packed.packed(name, group)
        return ordered, packed

    ordered, packed = min(map(with_order, OPERANDS), key=lambda pair: pair[1].workspace_bytes)
    moved = [name for name in along if packed.buffers[name] != ordered.buffers[name]]
    return Staging(
        packed,
        tuple(_permute(ordered, packed, name) for name in moved if name != "e"),
        tuple(_permute(packed, ordered, name) for name in moved if name == "e"),
    )


def _permute(source: Matrices, target: Matrices, name: str) -> LaunchPlan:
    modes = [
        Mode(old.extent, {"source": old.strides[name], "target": new.strides[name]})
        for old, new in zip(source.modes(name), target.modes(name), strict=True)
    ]
    buffers = {"source": source.buffers[name], "target": target.buffers[name]}
    size, dtype = prod(mode.extent for mode in modes), buffers["source"].dtype
    refuse_unless(size <= MAX_EXTENT, "would copy more than 2^30 elements")
    rows, columns = _split(modes)
    most = WIDEST_ACCESS_BYTES // dtype.bytes

    def widest(side: str, first: Sequence[Mode], second: Sequence[Mode]) -> int:
        return widest_along(runs_of(first, side), runs_of(second, side), most)

    vectors = {"source": widest("source", columns, rows)}
    height = prod(mode.extent for mode in rows)
    config: Config = {"Element": dtype, "rows": Runtime(height), "columns": Runtime(size // height)}
    if rows:
        tile = 64 if dtype.bytes <= 4 else 32
        # An odd number of words, or of wider elements, spreads a column over the banks.
        line_bytes = tile * dtype.bytes + max(dtype.bytes, 4)
        vectors["target"] = widest("target", rows, columns)
        entry, shared_bytes = "permute_tiles", tile * line_bytes
        blocks = ceil_div(height, tile) * ceil_div(size // height, tile)
        config = {**config, "tile": tile, "line_bytes": line_bytes}
    else:
        vector = min(vectors["source"], widest("target", columns, rows))
        vectors = dict.fromkeys(buffers, vector)
        entry, shared_bytes = "permute_runs", 0
        blocks = ceil_div(size, vector * _THREADS * _VECTORS_PER_THREAD)
        config = {**config, "vectors_per_thread": _VECTORS_PER_THREAD}
    parts = Members(config), _Sides(buffers, vectors, rows, columns)
    work = Work(
        instructions=sum(30 * size / vector for vector in vectors.values()) + 4 * size * bool(rows),
        memory_bytes=2 * size * dtype.bytes,
    )
    return LaunchPlan(_HEADER, entry, parts, blocks, _THREADS, shared_bytes, work=work)


def _split(modes: Sequence[Mode]) -> tuple[list[Mode], list[Mode]]:
    """Rows that the target runs along and columns that the source does; no rows if those agree."""
    orders = by_stride(modes, "target"), by_stride(modes, "source")
    if not modes or orders[0][0] is orders[1][0]:
        return [], list(orders[0])
    sides: tuple[list[Mode], list[Mode]] = [], []
    taken: set[int] = set()
    for _ in modes:
        shorter = min((0, 1), key=lambda side: prod(mode.extent for mode in sides[side]))
        mode = next(mode for mode in orders[shorter] if id(mode) not in taken)
        taken.add(id(mode))
        sides[shorter].append(mode)
    return sides


class _Sides(NamedTuple):
    buffers: Mapping[str, Buffer]
    vectors: Mapping[str, int]
    rows: Sequence[Mode]
    columns: Sequence[Mode]

    def config(self) -> Config:
        return {
            side: {
                "tensor": buffer,
                "vector": self.vectors[side],
                "rows": axis_config(runs_of(self.rows, side)),
                "columns": axis_config(runs_of(self.columns, side)),
            }
            for side, buffer in self.buffers.items()
        }
