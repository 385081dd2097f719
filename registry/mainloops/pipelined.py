"""The portable GEMM main loop of `kernels/tile/gemm_block.hpp`, which runs on every target."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div, require_multiple, round_up
from ckprof.registry.core.launch import Config, Symbol, Work
from ckprof.registry.core.planning import LaunchPlan, Part
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.atoms import Atom
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import MAX_THREADS, Target
from ckprof.registry.mainloops.instructions import (
    matrix_efficiency,
    require_atom,
    validate_atom_type,
)
from ckprof.registry.mainloops.issue import Trip
from ckprof.registry.mainloops.pipeline import Pipeline
from ckprof.registry.mainloops.shared_tile import tile_bytes
from ckprof.registry.model import Grid, Tile
from ckprof.registry.parts.split_k import split_choices
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES

_MOST_PACKED = 32
# The load itself, its address, its wait, its store to shared memory and its share of the reads.
_INSTRUCTIONS_PER_LOAD = 10


class Operand(NamedTuple):
    """One operand's tile in shared memory; `kernels/tile/tile_copy.hpp` knows it by these names."""

    extent: int
    vector: int
    pack: int
    pad: int
    source_k_contiguous: bool
    k_contiguous: bool
    bits: int
    """The width of one element in shared memory, or 0 for an operand that never goes there."""


class Staging(NamedTuple):
    """How the shuffle epilogue passes results through shared memory."""

    row_blocks: int
    """MMA row blocks that are staged at once."""
    row_bytes: int
    size_bytes: int


@dataclass(frozen=True)
class PipelinedLoop:
    """A block multiplies tiles of A (M by K) and B (K by N), one step of K at a time."""

    pipeline: Pipeline
    scheduler: str
    atom: Atom
    block: Tile
    waves: Grid
    element: DType
    """The type of the tiles in shared memory. Copies through registers round to it."""
    sources: tuple[DType, DType]
    """The types of A and B in global memory. Those narrower than `element` are unpacked."""
    a: Operand
    b: Operand
    c_vector: int
    offset_bits: int
    scaled_atom: bool = False

    @property
    def threads(self) -> int:
        return self.waves.m * self.waves.n * self.atom.wave_size

    @property
    def uses_wgmma(self) -> bool:
        return self.atom.group_waves > 1

    @property
    def is_interleaved(self) -> bool:
        """Whether it is the loop of `kernels/tile/interleaved_loop.hpp`."""
        return self.scheduler == "interleaved"

    @property
    def pipeline_summary(self) -> str:
        return self.pipeline.summary + " il" * self.is_interleaved

    @property
    def steps_per_read(self) -> int:
        """The matrix instructions along K that one read of shared memory feeds."""
        if self.atom.lanes == "quads":
            return 1
        return ceil_div(max(self.a.pack, self.b.pack), self.atom.k_per_lane)

    def output_vector(self, staged_type: DType) -> int:
        return min(self.c_vector, WIDEST_ACCESS_BYTES // staged_type.bytes)

    # The layout of shared memory.

    def tile_bytes(self, operand: Operand) -> int:
        sides = operand.extent, self.block.k
        lines, length = sides if operand.k_contiguous else sides[::-1]
        pad_bytes = operand.pad * self.element.bytes
        return tile_bytes(lines, length, operand.bits, pad_bytes, wgmma=self.uses_wgmma)

    @property
    def stage_bytes(self) -> int:
        return self.tile_bytes(self.a) + self.tile_bytes(self.b)

    def staging(self, staged_type: DType) -> Staging:
        """Stage as many row blocks as fit in the pipeline's shared memory, but at least one."""
        rows = self.waves.m * self.atom.tile[0]
        count = self.block.m // rows
        row_bytes = round_up(self.block.n * staged_type.bytes, 32) + WIDEST_ACCESS_BYTES
        room = max(self.pipeline.stages * self.stage_bytes // (rows * row_bytes), 1)
        staged = max(n for n in range(1, count + 1) if count % n == 0 and n <= room)
        return Staging(staged, row_bytes, staged * rows * row_bytes)

    @cached_property
    def shared_bytes(self) -> int:
        staged = self.staging(self.element).size_bytes if self.pipeline.epilogue == "shuffle" else 0
        return max(self.pipeline.stages * self.stage_bytes, staged)

    # The rules.

    def validate(self) -> None:
        """Raise `ValueError` if the fields make no kernel on any target."""
        self.pipeline.validate()
        validate_atom_type(self.atom, self.element, scaled=self.scaled_atom)
        (rows, columns), block, waves = self.atom.tile, self.block, self.waves
        depth = self.atom.k * self.steps_per_read
        require_multiple("block M", block.m, of=waves.m * rows, because="waves by instruction")
        require_multiple("block N", block.n, of=waves.n * columns, because="waves by instruction")
        require_multiple("block K", block.k, of=depth, because="instruction and packs")
        if self.threads > MAX_THREADS:
            raise ValueError(
                f"waves={waves} makes {self.threads} threads; {MAX_THREADS} is the most"
            )
        widest = WIDEST_ACCESS_BYTES // self.element.bytes
        widths = {"c_vector": self.c_vector, "a_pack": self.a.pack, "b_pack": self.b.pack}
        for name, width in widths.items():
            if width > widest:
                raise ValueError(f"{name} may be at most {widest} for {self.element}")
        require_multiple("block N", block.n, of=self.c_vector, because="c_vector")
        for name, operand, source in zip("ab", (self.a, self.b), self.sources, strict=True):
            if operand.bits:
                self._validate_operand(name, operand, source)
        if self.uses_wgmma:
            self._validate_wgmma()
        if self.is_interleaved and (self.pipeline.is_async or self.atom.lanes != "rows"):
            raise ValueError(
                "the interleaved scheduler needs an MFMA or a WMMA, "
                "and the pipeline prefetch or double_buffer"
            )

    def _validate_operand(self, name: str, operand: Operand, source: DType) -> None:
        pack, unpacks = f"{name}_pack", source.bits < operand.bits
        loaded = source if unpacks else self.element
        widest = WIDEST_ACCESS_BYTES * 8 // loaded.bits if loaded.bits >= 8 else _MOST_PACKED
        if operand.vector > widest:
            raise ValueError(f"{name}_vector may be at most {widest} for {loaded}")
        if unpacks and self.pipeline.is_async:
            raise ValueError(f"the async pipeline cannot unpack {source} to {self.element}")
        require_multiple(f"{name}_pad", operand.pad, of=operand.pack, because=pack)
        require_multiple("block K", self.block.k, of=operand.pack, because=pack)
        if not operand.source_k_contiguous:
            extent = "block M" if name == "a" else "block N"
            require_multiple(extent, operand.extent, of=operand.vector, because=f"{name}_vector")
        if unpacks and operand.source_k_contiguous:
            require_multiple("block K", self.block.k, of=operand.vector, because=f"{name}_vector")
        if operand.k_contiguous == operand.source_k_contiguous and not unpacks:
            require_multiple(pack, operand.pack, of=operand.vector, because=f"{name}_vector")
        if self.atom.lanes == "quads" and operand.pack * self.element.bytes != WIDEST_ACCESS_BYTES:
            raise ValueError(f"{self.atom} reads 16 bytes at a time; {pack} must match")

    def _validate_wgmma(self) -> None:
        because = str(self.atom)
        if self.element.bits != 16:
            raise ValueError(f"{self.atom} runs only in the kernel hopper")
        require_multiple("waves M", self.waves.m, of=self.atom.group_waves, because=because)
        columns = self.block.n // self.waves.n
        panel = 16 if self.b.source_k_contiguous else min(self.block.n & -self.block.n, 64)
        require_multiple("a wave's share of N", columns, of=max(panel, 16), because=because)
        if columns > 256 or self.a.pad or self.b.pad or not self.pipeline.is_async:
            raise ValueError(
                f"{self.atom} needs the async pipeline, no pads, and N up to 256 a wave"
            )

    def require_target(self, target: Target) -> None:
        require_atom(self.atom, target)
        refuse_unless(target.reads(self.element), f"the fp8 of {target} is {target.fp8}")
        direct_to_lds = self.pipeline.is_async and target.vendor == "amd"
        for operand in (operand for operand in (self.a, self.b) if operand.bits):
            width_bytes = operand.vector * self.element.bytes
            self.pipeline.require_copy_width(target, width_bytes)
            is_ragged = operand.pad or self.tile_bytes(operand) % (width_bytes * target.wave_size)
            refuse_unless(
                not (direct_to_lds and is_ragged),
                "direct-to-LDS needs unpadded tiles that whole waves fill",
            )
        refuse_unless(
            self.scheduler == "intrawave" or target.vendor == "amd",
            f"{target} has no {self.scheduler} scheduler",
        )
        self.pipeline.require_room(target, self.threads, self.shared_bytes)
        refuse_unless(
            self.offset_bits == 32 or not direct_to_lds, "direct-to-LDS needs 32-bit offsets"
        )

    # Planning.

    def active_blocks(self, target: Target) -> int:
        """The blocks that are sure to run at once on the whole card."""
        return target.card.compute_units * self.pipeline.blocks_per_unit

    def split_choices(self, tiles: int, depth: int, target: Target) -> tuple[int, ...]:
        """This loop starts quickly, so on a small problem even a slice of one step can pay."""
        steps = ceil_div(depth, self.block.k)
        return split_choices(tiles, steps, self.active_blocks(target), fewest_steps=1)

    def registers(self, target: Target) -> int:
        """An estimate for one lane."""
        wanted = self.block.m * self.block.n // self.threads + 64
        if self.is_interleaved:
            wanted += self.stage_bytes // (4 * self.threads)
        return min(wanted, target.register_budget(self.threads, self.pipeline.blocks_per_unit))

    def work(self, target: Target, blocks: int, steps: float, memory_bytes: float) -> Work:
        """The cost of `blocks` blocks that take `steps` steps on average."""
        (m, n, k), waves, atom = self.block, self.waves, self.atom
        size, total = self.element.bytes, blocks * steps
        b_readers = m // (atom.group_waves * atom.m) if self.uses_wgmma else waves.m
        shared_reads = m * waves.n + n * b_readers
        loads = m * k / self.a.vector + n * k / self.b.vector
        shuffles = self.pipeline.epilogue == "shuffle"
        trip = Trip(
            self.element,
            matrix_flop=2 * m * n * k,
            instructions=_INSTRUCTIONS_PER_LOAD * loads,
            barriers=2 if self.pipeline.stages == 1 else 1,
            awaited_bytes=self.stage_bytes * (not self.pipeline.is_async)
            + (m + n) * atom.k * self.steps_per_read * size,
            is_interleaved=self.is_interleaved,
        )
        sharing = min(self.pipeline.blocks_per_unit, ceil_div(blocks, target.card.compute_units))
        stores = m * n / (self.c_vector if shuffles else min(self.c_vector, 2))
        return Work(
            dtype=self.element,
            matrix_flop=trip.matrix_flop * total,
            matrix_efficiency=matrix_efficiency(atom, target)
            * trip.matrix_efficiency(target, max(sharing, 1)),
            instructions=trip.instructions * total + (25 * stores + 150 * self.threads) * blocks,
            memory_bytes=memory_bytes,
            cache_bytes=((m + n) * k * total + m * n * blocks) * size,
            shared_bytes=((shared_reads + m + n) * k * total + 2 * m * n * blocks) * size,
            registers=self.registers(target),
            round_trips=2 + steps / max(self.pipeline.stages - 1, 1) / 2,
        )

    def launch(
        self,
        header: str,
        entry: str,
        views: tuple[Part, ...],
        blocks: int,
        work: Work,
        *,
        output: DType,
        fused: bool = False,
    ) -> LaunchPlan:
        """A launch of a kernel that runs this loop. A `fused` writer gets unrounded sums."""
        block = _Block(self, output, self.element.sum_type if fused else output)
        shape = blocks, self.threads, self.shared_bytes, self.pipeline.blocks_per_unit
        return LaunchPlan(header, entry, (block, *views), *shape, work)


class _Block(NamedTuple):
    """The members of the config that the main loop and the epilogue read."""

    loop: PipelinedLoop
    output: DType
    staged_type: DType

    def config(self) -> Config:
        loop = self.loop
        staging = loop.staging(self.staged_type)
        # 32-bit results already make wide stores without a shuffle. Other results are stored
        # directly only if their staging does not fit.
        is_wide = self.output.bits == 32 > loop.element.bits
        is_direct = is_wide or staging.size_bytes > loop.shared_bytes
        pipeline = loop.pipeline._replace(epilogue="direct") if is_direct else loop.pipeline
        return {
            "Element": loop.element,
            "Atom": loop.atom,
            **pipeline.config(),
            "Scheduler": Symbol(f"scheduler::{loop.scheduler}"),
            "block_k": loop.block.k,
            "waves_m": loop.waves.m,
            "waves_n": loop.waves.n,
            "steps_per_read": loop.steps_per_read,
            "always_interleaves": False,
            "stage_bytes": loop.stage_bytes,
            "a_tile": self._tile(loop.a, 0),
            "b_tile": self._tile(loop.b, loop.tile_bytes(loop.a)),
            "c_tile": {
                "Element": self.output,
                "Staged": self.staged_type,
                "vector": loop.output_vector(self.staged_type),
                "staged_row_blocks": staging.row_blocks,
                "staged_row_bytes": staging.row_bytes,
            },
        }

    def _tile(self, operand: Operand, offset: int) -> Config:
        return {**operand._asdict(), "offset": offset, "transposed_k": self._transposed_k(operand)}

    def _transposed_k(self, operand: Operand) -> int:
        """The values of K that a thread transposes at once.

        They are few enough to keep every thread loading, but fill a word of a shared store.
        """
        if operand.k_contiguous == operand.source_k_contiguous:
            return 0
        loop = self.loop
        per_thread = operand.extent * loop.block.k // (operand.vector * loop.threads)
        busy = 1 << max(per_thread, 1).bit_length() - 1
        return min(operand.pack, max(busy, 4 // loop.element.bytes))
