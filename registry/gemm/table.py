"""The table of products that `kernels/gemm/product.hpp` cuts into tiles, for any main loop."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.dtypes import DType
from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm.problem import GemmProblem, Layout, Products, k_contiguous
from ckprof.registry.launch import (
    MAX_BLOCKS,
    WORKSPACE,
    Buffer,
    Config,
    Deferred,
    Launch,
    Runtime,
    Symbol,
    Work,
)
from ckprof.registry.model import Model, Tile

_FINISH_THREADS = 128


class Tiling(NamedTuple):
    """The members of a problem that one launch computes, cut into tiles."""

    problem: Products
    config: Config
    tiles: int
    steps: float
    """Per tile, on average."""
    elements: int
    memory_bytes: int


class ProductTable(Model):
    """Tiles, addresses, and the launch that finishes a split reduction."""

    if TYPE_CHECKING:
        dtype: DType
        block: Tile

        def _output_vector(self, staged: DType) -> int: ...

    layout: Layout = Field(description="Axes of A and of B in memory order. C is row-major.")

    @property
    @abstractmethod
    def _offset(self) -> Symbol: ...

    @abstractmethod
    def _require_matrix(self, problem: Any, name: str) -> None:
        """Refuse a matrix that the kernel cannot address, in any member with a result."""

    @property
    def _stacked(self) -> int:
        """Tiles above each other that are worked on together, and so must come in whole sets."""
        return 1

    @property
    def _k_contiguous(self) -> tuple[bool, bool]:
        return k_contiguous(self.layout)

    def _tiles(self, member: GemmProblem) -> int:
        down = round_up(ceil_div(member.m, self.block.m), self._stacked)
        return member.batch * down * ceil_div(member.n, self.block.n)

    def _tiling(self, problem: Products, indices: Sequence[int], capacity: int = 1) -> Tiling:
        """The table always has `capacity` entries, so that one binary serves any number."""
        members = [problem.members[index] for index in indices]
        counts = list(map(self._tiles, members))
        refuse_unless((tiles := sum(counts)) <= MAX_BLOCKS, "has more than 2^31 tiles")
        for name in ("a", "b", *problem.fusion.tensors, "c"):
            self._require_matrix(problem, name)

        def config() -> Config:
            products = [
                {**_product(problem, index), "first_tile": Runtime(first)}
                for index, first in zip(indices, accumulate(counts[:-1], initial=0), strict=True)
            ]
            unused = {**products[-1], "first_tile": Runtime(tiles)}
            return {
                "Offset": self._offset,
                "stacked": self._stacked,
                "capacity": capacity,
                "products": (*products, *[unused] * (capacity - len(products))),
                "tiles": Runtime(tiles),
                "fusion": problem.fused.config,
            }

        steps = elements = memory_bytes = 0
        for member, count in zip(members, counts, strict=True):
            steps += ceil_div(member.k, self.block.k) * count
            elements += member.batch * member.m * member.n
            memory_bytes += member.needed_bytes
        return Tiling(problem, Deferred(config), tiles, steps / tiles, elements, memory_bytes)

    @property
    def _sum_type(self) -> DType:
        return self.dtype.sum_type

    def _staged_type(self, problem: Products) -> DType:
        return self._sum_type if problem.fused else problem.output_type

    def _partials(self, slots: int) -> Buffer:
        """Room for that many whole tiles of unrounded sums."""
        return Buffer(WORKSPACE, self._sum_type, slots * self.block.m * self.block.n)

    def _finish(self, entry: str, tiling: Tiling, config: Config, tiles: int, slots: int) -> Launch:
        """The launch that adds the partial sums of the first `tiles`, and applies the epilogue."""
        m, n, _ = self.block
        vector = min(self._output_vector(self._staged_type(tiling.problem)), 4)
        chunks = ceil_div(m * n, vector * _FINISH_THREADS)
        full = Deferred(
            lambda: {
                "Element": self._sum_type,
                "a_tile": {"extent": m},
                "b_tile": {"extent": n},
                "block_k": self.block.k,
                "vector": vector,
                "chunks": chunks,
                **tiling.config,
                **config,
            }
        )
        per_tile = tiling.elements / tiling.tiles
        # The partial sums went out to the cache once, and come back now.
        traffic = 2 * slots * per_tile * self._sum_type.bytes
        work = Work(
            instructions=tiles * m * n / vector * 150,
            memory_bytes=traffic / 2 + tiles * per_tile * tiling.problem.output_type.bytes,
            cache_bytes=traffic,
            round_trips=1 + slots / tiles / 8,
        )
        header = f"gemm/{entry}.hpp"
        return Launch(header, f"{entry}_finish", full, tiles * chunks, _FINISH_THREADS, work=work)


def _product(problem: Products, index: int) -> Config:
    member = problem.members[index]
    config: dict[str, Any] = {name: Runtime(getattr(member, name)) for name in "mnk"}
    if member is problem:
        config["inner_count"] = Runtime((1, *member.batch_count)[-1])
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
