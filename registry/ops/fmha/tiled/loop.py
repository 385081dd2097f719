"""The main loop of attention's portable kernels, and its tiles in shared memory."""

from dataclasses import dataclass
from math import lcm
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div, require_multiple, round_up
from ckprof.registry.core.launch import Config, Symbol, Work
from ckprof.registry.core.planning import LaunchPlan, Part
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.atoms import Atom
from ckprof.registry.hardware.dtypes import FP16, DType
from ckprof.registry.hardware.targets import MAX_THREADS, Target
from ckprof.registry.mainloops.instructions import (
    matrix_efficiency,
    require_atom,
    validate_atom_type,
)
from ckprof.registry.mainloops.issue import Trip
from ckprof.registry.mainloops.pipeline import Pipeline
from ckprof.registry.mainloops.shared_tile import tile_bytes
from ckprof.registry.model import Grid
from ckprof.registry.ops.fmha.fields import PAGE_GRANULE
from ckprof.registry.ops.fmha.problem import Attention
from ckprof.registry.ops.fmha.rows import slice_counts
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector

HEAD_GRANULE = 16
# The estimated instructions for each score.
_BIAS_INSTRUCTIONS = {"none": 0, "alibi": 3, "added": 30, "boolean": 30}
_DROPOUT_INSTRUCTIONS = 20


class SharedTile(NamedTuple):
    """An operand in shared memory; `kernels/tile/tile_copy.hpp` knows it by these names."""

    element: DType
    extent: int
    block_k: int
    vector: int
    pad: int
    pack: int
    steps: int = 1
    """Instructions that one read serves."""
    k_contiguous: bool = True
    transposed_k: int = 0
    offset: int = 0
    held: bool = False

    @property
    def bytes(self) -> int:
        sides = self.extent, self.block_k
        lines, length = sides if self.k_contiguous else sides[::-1]
        return tile_bytes(lines, length, self.element.bits, self.pad * self.element.bytes)

    @property
    def end(self) -> int:
        return self.offset + self.bytes


class Heads(NamedTuple):
    """The head sizes that a kernel is compiled for, and the elements in one access along each."""

    d: int
    d_v: int
    vector: int
    v_vector: int


@dataclass(frozen=True)
class AttentionLoop:
    """A block keeps a tile of queries or of keys resident, and streams the other kind past it."""

    pipeline: Pipeline
    dtype: DType
    atom: Atom
    block: Grid
    waves: Grid
    max_head: int
    padding: str
    resident: str
    is_interleaved: bool = False
    """Whether it is the loop of `kernels/attention/interleaved_loop.hpp`."""

    def validate(self) -> None:
        self.pipeline.validate()
        validate_atom_type(self.atom, self.element)
        if self.element != self.dtype and self.pipeline.is_async:
            raise ValueError(f"{self.dtype} must pass through registers to become {self.element}")
        if self.atom.group_waves > 1 or self.atom.k > 32:
            raise ValueError(f"{self.atom} does not take scores from one wave's registers")
        rows, columns = self.atom.tile
        because = "waves by instruction"
        require_multiple("block M", self.block.m, of=self.waves.m * rows, because=because)
        require_multiple("block N", self.block.n, of=lcm(columns, self.atom.k), because="atom")
        require_multiple("max_head", self.max_head, of=self.result_granule, because=because)
        if PAGE_GRANULE % self.block.n:
            raise ValueError(f"block N is {self.block.n}, but must divide {PAGE_GRANULE}")
        if self.threads > MAX_THREADS:
            raise ValueError(
                f"waves={self.waves} makes {self.threads} threads; {MAX_THREADS} is the most"
            )
        suits = self.atom.lanes == "rows" and self.dtype.bits == 16
        if self.is_interleaved and not (
            suits and self.pipeline.stages == 1 and self.resident == "registers"
        ):
            raise ValueError(
                "the interleaved scheduler needs an MFMA or a WMMA, a 16-bit type, "
                "the pipeline prefetch, and resident=registers"
            )

    @property
    def threads(self) -> int:
        return self.waves.m * self.waves.n * self.atom.wave_size

    @property
    def element(self) -> DType:
        """The type in shared memory. fp8 is widened to fp16 if the instruction cannot take it."""
        return FP16 if self.dtype.bits == 8 and FP16 in self.atom.dtypes else self.dtype

    def summary(self, *more: str) -> str:
        held = "r" * (self.resident == "registers")
        words = (str(self.block), f"w{self.threads // self.atom.wave_size}{held}", self.padding)
        pipeline = self.pipeline.summary + " il" * self.is_interleaved
        bounds = (pipeline, f"d{self.max_head}", f"b{self.pipeline.blocks_per_unit}")
        return " ".join(filter(None, (*words, *bounds, *more)))

    @property
    def largest_heads(self) -> Heads:
        return Heads(self.max_head, self.max_head, self._widest, self._widest)

    @property
    def bakes_head(self) -> bool:
        return self.padding != "psskddv"

    def require_target(self, target: Target, shared_bytes: int) -> None:
        require_atom(self.atom, target)
        refuse_unless(target.reads(self.dtype), f"the fp8 of {target} is {target.fp8}")
        refuse_unless(
            not self.pipeline.is_async or target.vendor == "nvidia",
            f"{target} cannot copy straight into padded tiles",
        )
        self.require_shared(shared_bytes, target)

    def require_shared(self, needed: int, target: Target) -> None:
        self.pipeline.require_room(target, self.threads, needed)

    @property
    def _widest(self) -> int:
        return WIDEST_ACCESS_BYTES // self.element.bytes

    @property
    def depth_granule(self) -> int:
        return lcm(HEAD_GRANULE, self.atom.k)

    @property
    def result_granule(self) -> int:
        return lcm(self.depth_granule, self.atom.tile[1] * self.waves.n)

    def heads(self, problem: Attention, target: Target, d_granule: int, v_run: int) -> Heads:
        """`v_run` is the length of V's contiguous runs."""
        heads = Heads(
            round_up(problem.d, d_granule),
            round_up(problem.d_v, self.result_granule),
            widest_vector(self.element, problem.d, *problem.head_strides),
            widest_vector(self.element, v_run, *problem.head_strides),
        )
        refuse_unless(max(heads[:2]) <= self.max_head, f"takes head sizes up to {self.max_head}")
        refuse_unless(
            self.padding == "psskddv" or heads[:2] == (problem.d, problem.d_v),
            "does not pad the head size",
        )
        narrowest = min(heads[2:])
        refuse_unless(
            self.padding == "psskddv" or narrowest == self._widest, "needs 16-byte accesses"
        )
        self.pipeline.require_copy_width(target, narrowest * self.dtype.bytes)
        return heads

    def require_lengths(self, problem: Attention, query_rows: int, key_rows: int) -> None:
        whole = problem.s % query_rows == 0 and problem.s_k % key_rows == 0
        refuse_unless(
            self.padding != "npad" or (whole and not problem.has_table),
            "needs equal lengths that are whole tiles",
        )

    @property
    def transposes_on_read(self) -> bool:
        return self.atom.lanes == "quads" and self.element.bits == 16

    def tile(self, extent: int, depth: int, vector: int, offset: int = 0) -> SharedTile:
        """A tile with k contiguous. Its lines are padded, so a lane's addresses differ by
        constants. The interleaved loop swizzles them instead, so that two blocks fit in 64 KiB.
        """
        if self.atom.lanes == "quads":
            steps, pack = 1, self._widest
        else:
            instructions = depth // self.atom.k
            steps = max(min(self._widest // self.atom.k_per_lane, instructions & -instructions), 1)
            pack = min(self._widest, steps * self.atom.k_per_lane)
        pad = 0 if self.is_interleaved else self._widest
        return SharedTile(self.element, extent, depth, vector, pad, pack, steps, offset=offset)

    def transposed(self, tile: SharedTile) -> SharedTile:
        """The same memory as the operand of a product that reduces over its lines."""
        # Without ldmatrix a lane reads a square and transposes it, in at most 16 registers.
        interleaved = 4 * WIDEST_ACCESS_BYTES // (self.atom.k_per_lane * self.element.bytes)
        pack = self._widest if self.transposes_on_read else min(interleaved, 4)
        return tile._replace(
            extent=tile.block_k, block_k=tile.extent, k_contiguous=False, steps=1, pack=pack
        )

    def tile_config(self, tile: SharedTile) -> Config:
        fields = {name: value for name, value in tile._asdict().items() if name != "element"}
        pipeline = Symbol(f"pipeline::{self.pipeline.kind}")
        return {"Element": tile.element, "Pipeline": pipeline, "threads": self.threads, **fields}

    def product_config(self, rows: int, right: SharedTile, waves: Grid) -> Config:
        """Describe a product for `Accumulator`."""
        return {
            "Element": self.element,
            "Atom": self.atom,
            "always_interleaves": not self.transposes_on_read,
            "threads": self.threads,
            "waves_m": waves.m,
            "waves_n": waves.n,
            "a_tile": {"extent": rows},
            "b_tile": self.tile_config(right),
        }

    def result_config(self, right: SharedTile, output: DType, size: int, room: int) -> Config:
        """Describe a result's product and its epilogue, which may use `room` shared bytes.

        A store must divide `size` elements.
        """
        row_block_rows = self.waves.m * self.atom.tile[0]
        row_blocks = self.block.m // row_block_rows
        row_bytes = right.extent * output.bytes + WIDEST_ACCESS_BYTES
        fitting = [n for n in range(1, row_blocks + 1) if row_blocks % n == 0]
        staged = max((n for n in fitting if n * row_block_rows * row_bytes <= room), default=0)
        epilogue = self.pipeline.epilogue if staged and output.bits < 32 else "direct"
        return {
            **self.product_config(self.block.m, right, self.waves),
            "Epilogue": Symbol(f"epilogue::{epilogue}"),
            "shared_bytes": room,
            "c_tile": {
                "Staged": output,
                "vector": widest_vector(output, size),
                "staged_row_blocks": staged,
                "staged_row_bytes": row_bytes,
            },
        }

    def loop_config(self, stage_bytes: int) -> Config:
        return {
            **self.pipeline.config(),
            "stage_bytes": stage_bytes,
            "block_rows": self.block.m,
            "step_rows": self.block.n,
            "padded_rows": self.padding != "npad",
            "padded_head": self.padding == "psskddv",
        }

    def work(
        self,
        problem: Attention,
        target: Target,
        blocks: int,
        steps: float,
        heads: Heads,
        products: tuple[int, int],
        memory_bytes: float,
        busy_share: float = 1,
    ) -> Work:
        """Estimate the work of `steps` steps over all blocks.

        `products` sums the head sizes of those that give scores (S and dP), and of the others.
        """
        (m, n), (depth, width), size = self.block, products, self.element.bytes
        columns = (depth * self.waves.n + width) * busy_share
        streamed = n * (heads.d + heads.d_v)
        read = columns * n * self.waves.m + m * depth * busy_share * (self.resident == "shared")
        loads = n * (heads.d / heads.vector + heads.d_v / heads.v_vector)
        extra = _BIAS_INSTRUCTIONS[problem.bias] + _DROPOUT_INSTRUCTIONS * bool(problem.p_drop)
        per_score = (8 + extra + (self.padding != "npad") / 8) * self.waves.n * busy_share
        trip = Trip(
            self.element,
            matrix_flop=2 * m * n * columns,
            instructions=per_score * m * n + 6 * loads + 100 * self.threads,
            barriers=2 if self.pipeline.stages == 1 else 1,
            awaited_bytes=streamed * size,
            is_interleaved=self.is_interleaved,
        )
        sharing = min(self.pipeline.blocks_per_unit, ceil_div(blocks, target.card.compute_units))
        return Work(
            dtype=self.element,
            matrix_flop=trip.matrix_flop * steps,
            matrix_efficiency=matrix_efficiency(self.atom, target)
            * trip.matrix_efficiency(target, max(sharing, 1)),
            instructions=trip.instructions * steps + 600 * self.threads * blocks,
            memory_bytes=memory_bytes,
            cache_bytes=(streamed * steps + m * (depth + width) * blocks) * size,
            shared_bytes=(read + streamed) * size * steps,
            registers=min(
                m * (width + n * self.waves.n) // self.threads + 80,
                target.register_budget(self.threads, self.pipeline.blocks_per_unit),
            ),
            round_trips=3 + steps / blocks / max(self.pipeline.stages - 1, 1),
        )

    def launch(
        self, name: str, entry: str, part: Part, blocks: int, shared_bytes: int, work: Work
    ) -> LaunchPlan:
        shape = blocks, self.threads, shared_bytes, self.pipeline.blocks_per_unit
        return LaunchPlan(f"attention/{name}.hpp", entry, (part,), *shape, work)

    def split_choices(
        self, target: Target, shared_bytes: int, blocks: int, steps: int, decodes: bool = False
    ) -> tuple[int, ...]:
        registers = target.register_budget(self.threads, self.pipeline.blocks_per_unit)
        resident = target.resident_blocks(self.threads, shared_bytes, registers)
        active = target.card.compute_units * max(resident, 1)
        return slice_counts(blocks, steps, active, decodes)
