"""The table of products that `kernels/gemm/product.hpp` cuts into tiles, for any main loop."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import MAX_BLOCKS, Buffer, Config, Runtime, Symbol
from ckprof.registry.errors import refuse_unless
from ckprof.registry.model import Tile
from ckprof.registry.ops.gemm.problem import GemmProblem, Products


class ProductTable(NamedTuple):
    """The members of a problem that one launch computes, cut into tiles."""

    problem: Products
    tile_counts: dict[int, int]
    """The number of tiles of each of those members, by the member's index in the problem."""
    block: Tile
    offset_bits: int
    stacked: int
    """The tiles along M that one cluster works on. The rows of tiles are a multiple of this."""
    capacity: int
    """The table always has this many entries, so that one binary serves any number of members."""
    tiles: int
    steps: float
    """The steps along K of one tile, on average."""
    elements: int
    memory_bytes: int

    def config(self) -> Config:
        starts = accumulate(self.tile_counts.values(), initial=0)
        products = [
            {**_product(self.problem, index), "first_tile": Runtime(first)}
            for index, first in zip(self.tile_counts, starts, strict=False)
        ]
        unused = {**products[-1], "first_tile": Runtime(self.tiles)}
        return {
            "Offset": Symbol(f"int{self.offset_bits}"),
            "stacked": self.stacked,
            "capacity": self.capacity,
            "products": (*products, *[unused] * (self.capacity - len(products))),
            "tiles": Runtime(self.tiles),
            "fusion": self.problem.fused.config,
        }


def tile_count(member: GemmProblem, block: Tile, stacked: int = 1) -> int:
    down = round_up(ceil_div(member.m, block.m), stacked)
    return member.batch * down * ceil_div(member.n, block.n)


def product_table(
    problem: Products,
    block: Tile,
    *,
    indices: Sequence[int] = (0,),
    capacity: int = 1,
    offset_bits: int = 32,
    stacked: int = 1,
) -> ProductTable:
    counts, members = {}, problem.members
    steps = elements = memory_bytes = 0
    for index in indices:
        member = members[index]
        counts[index] = tile_count(member, block, stacked)
        steps += ceil_div(member.k, block.k) * counts[index]
        elements += member.batch * member.m * member.n
        memory_bytes += member.needed_bytes
    tiles = sum(counts.values())
    refuse_unless(tiles <= MAX_BLOCKS, "has more than 2^31 tiles")
    shape = block, offset_bits, stacked, capacity
    return ProductTable(problem, counts, *shape, tiles, steps / tiles, elements, memory_bytes)


def grouped_tables(
    problem: Products, block: Tile, capacity: int, *, offset_bits: int = 32, stacked: int = 1
) -> list[ProductTable]:
    """One table for each launch. Long reductions start first, so that none ends on one."""
    order = sorted(problem.busy_members, key=lambda index: -problem.members[index].k)
    shape = {"capacity": capacity, "offset_bits": offset_bits, "stacked": stacked}
    return [
        product_table(problem, block, indices=order[first : first + capacity], **shape)
        for first in range(0, len(order), capacity)
    ]


def _product(problem: Products, index: int) -> Config:
    member = problem.members[index]
    config: dict[str, Any] = {name: Runtime(getattr(member, name)) for name in "mnk"}
    # The groups of a grouped GEMM have no batch axes.
    config["inner_count"] = Runtime((1, *member.batch_count)[-1]) if member is problem else None
    for name in ("a", "b", *member.fusion.tensors, "c"):
        tensor, (*batch, line) = member.stored(name), member.stored_strides(name)
        strides = {"stride": line}
        if member is problem:
            strides["outer"], strides["inner"] = (0, 0, *batch)[-2:]
        config[name] = {
            "tensor": Buffer(problem.name_of(name, index), tensor.element, tensor.span),
            **{key: Runtime(stride, "int64") for key, stride in strides.items()},
        }
    return config
