"""The launches of `kernels/gemm/`, which run the portable main loop on every target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Literal

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.dtypes import DType
from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm.instance import require_alignment
from ckprof.registry.gemm.problem import GemmProblem, Layout, Products, k_contiguous
from ckprof.registry.gemm_block import GemmBlock
from ckprof.registry.launch import (
    MAX_BLOCKS,
    WORKSPACE,
    Buffer,
    Config,
    Launch,
    Runtime,
    Symbol,
    Work,
)
from ckprof.registry.targets import Target

_OFFSET_LIMIT_BYTES = 2**31 - 1
_FINISH_THREADS = 128


@dataclass(frozen=True)
class Tiling:
    """The members of a problem that one launch computes, cut into tiles."""

    problem: Products
    config: Config
    tiles: int
    steps: float
    """Per tile, on average."""
    elements: int
    memory_bytes: int


class Portable(GemmBlock):
    """What the kernels on the portable main loop share."""

    layout: Layout = Field(description="Axes of A and of B in memory order. C is row-major.")
    offset_bits: Literal[32, 64] = Field(
        default=32, description="64 is for strides with which one tile's lines span 2 GiB or more."
    )

    @property
    def _k_contiguous(self) -> tuple[bool, bool]:
        return k_contiguous(self.layout)

    def require_target(self, target: Target) -> None:
        self._require_gemm_target(target)
        refuse_unless(
            self.offset_bits == 32 or self.pipeline != "async" or target.vendor != "amd",
            "direct-to-LDS needs 32-bit offsets",
        )

    def _summary(self, *more: str) -> str:
        vectors = (self.a_vector, self.b_vector, self.c_vector)
        narrow = min(vectors) < min(16 // self.dtype.bytes, 8)
        words = (
            "wgmma" if self.atom.group_waves > 1 else "gemm",
            str(self.block),
            self._pipeline_word(),
            ("v" + ",".join(map(str, vectors))) * narrow,
            "i64" * (self.offset_bits == 64),
            *more,
        )
        return " ".join(filter(None, words))

    def _active_blocks(self, target: Target) -> int:
        """As many as are sure to run at once."""
        return target.card.compute_units * self.blocks_per_unit

    def _tiles(self, member: GemmProblem) -> int:
        return member.batch * ceil_div(member.m, self.block.m) * ceil_div(member.n, self.block.n)

    def _tiling(self, problem: Products, indices: Sequence[int], capacity: int = 1) -> Tiling:
        """The table always has `capacity` entries, so that one binary serves any number."""
        members = [problem.members[index] for index in indices]
        counts = list(map(self._tiles, members))
        refuse_unless(sum(counts) <= MAX_BLOCKS, "has more than 2^31 tiles")
        ends = list(accumulate(counts))
        products = [
            {**self._product(problem, index), "first_tile": Runtime(end - count)}
            for index, count, end in zip(indices, counts, ends, strict=True)
        ]
        unused = {**products[-1], "first_tile": Runtime(ends[-1])}
        config: Config = {
            "Offset": Symbol(f"int{self.offset_bits}"),
            "capacity": capacity,
            "products": (*products, *[unused] * (capacity - len(products))),
            "tiles": Runtime(ends[-1]),
            "fusion": problem.fused.config,
        }
        steps = (ceil_div(member.k, self.block.k) * self._tiles(member) for member in members)
        elements = sum(member.matrix("c").size for member in members)
        memory_bytes = sum(member.needed_bytes for member in members)
        return Tiling(problem, config, ends[-1], sum(steps) / ends[-1], elements, memory_bytes)

    def _product(self, problem: Products, index: int) -> Config:
        member = problem.members[index]
        config: dict[str, Any] = {name: Runtime(getattr(member, name)) for name in "mnk"}
        if member is problem:
            config["inner_count"] = Runtime((1, *member.batch_count)[-1])
        for name, tensor in {**member.inputs, **member.outputs}.items():
            self._require_matrix(member, name)
            strides = {"stride": member.stride(name)}
            if member is problem:
                strides["outer"], strides["inner"] = (0, 0, *tensor.strides)[-4:-2]
            config[name] = {
                "tensor": Buffer(problem.name_of(name, index), tensor.element, tensor.span),
                **{key: Runtime(stride, "int64") for key, stride in strides.items()},
            }
        return config

    def _require_matrix(self, member: GemmProblem, name: str) -> None:
        """Offsets count from a tile's corner, and run along the whole reduction."""
        (count, length), block = member.lines(name), self.block
        vector, size = self._output_vector(self._staged_type(member)), member.output_type.bytes
        if name in ("a", "b"):
            operand, size = self._operands["ab".index(name)], self.dtype.bytes
            vector = operand.vector
            count = min(count, operand.extent) if operand.source_k_contiguous else count
        else:
            count, length = min(count, block.m), min(length, block.n)
        require_alignment(member, name, vector)
        reach_bytes = ((count - 1) * member.stride(name) + length) * size
        refuse_unless(
            self.offset_bits == 64 or reach_bytes <= _OFFSET_LIMIT_BYTES, "needs 64-bit offsets"
        )

    def _staged_type(self, problem: Products) -> DType:
        return self.dtype.sum_type if problem.fused else problem.output_type

    def _partials(self, slots: int) -> Buffer:
        """Room for that many whole tiles of unrounded sums."""
        return Buffer(WORKSPACE, self.dtype.sum_type, slots * self.block.m * self.block.n)

    def _work(self, target: Target, tiling: Tiling, pieces: int, blocks: int) -> Work:
        """For tiles that are cut into `pieces` in all, and dealt out to `blocks`."""
        steps = tiling.steps * tiling.tiles / pieces
        work = self._gemm_work(target, pieces, steps, tiling.memory_bytes)
        return replace(work, round_trips=work.round_trips * pieces / blocks)

    def _multiply(
        self, entry: str, tiling: Tiling, config: Config, blocks: int, work: Work
    ) -> Launch:
        problem, full = tiling.problem, {**tiling.config, **config}
        header, output = f"gemm/{entry}.hpp", problem.output_type
        return self._gemm_launch(
            header, entry, full, blocks, output, work, fused=bool(problem.fused)
        )

    def _finish(self, entry: str, tiling: Tiling, config: Config, tiles: int, slots: int) -> Launch:
        """The launch that adds the partial sums of the first `tiles`, and applies the epilogue."""
        m, n, _ = self.block
        vector = min(self._output_vector(self._staged_type(tiling.problem)), 4)
        chunks = ceil_div(m * n, vector * _FINISH_THREADS)
        full: Config = {
            "Element": self.dtype,
            "a_tile": {"extent": m},
            "b_tile": {"extent": n},
            "block_k": self.block.k,
            "vector": vector,
            "chunks": chunks,
            **tiling.config,
            **config,
        }
        per_tile = tiling.elements / tiling.tiles
        # The partial sums went out to the cache once, and come back now.
        traffic = 2 * slots * per_tile * self.dtype.sum_type.bytes
        work = Work(
            instructions=tiles * m * n / vector * 150,
            memory_bytes=traffic / 2 + tiles * per_tile * tiling.problem.output_type.bytes,
            cache_bytes=traffic,
            round_trips=1 + slots / tiles / 8,
        )
        header = f"gemm/{entry}.hpp"
        return Launch(header, f"{entry}_finish", full, tiles * chunks, _FINISH_THREADS, work=work)
