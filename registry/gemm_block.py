"""The fields and rules of `kernels/tile/gemm_block.hpp`, for every operation built on it."""

from abc import abstractmethod
from typing import ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div, require_multiple, round_up
from ckprof.registry.atoms import AtomField
from ckprof.registry.cost import MainLoop
from ckprof.registry.dtypes import FP32, DType, ElementField
from ckprof.registry.errors import refuse_unless
from ckprof.registry.launch import Buffer, Config, Deferred, Launch, Runtime, Symbol, Work
from ckprof.registry.model import GridField, TileField, derived, remembered
from ckprof.registry.pipelined import (
    WIDEST_ACCESS_BYTES,
    Pipelined,
    matrix_efficiency,
    require_atom,
    require_atom_type,
)
from ckprof.registry.targets import KIB, MAX_THREADS, Target

Width = Literal[1, 2, 4, 8, 16]
_SUM_THREADS = 256
_MOST_PACKED = 32


class Operand(NamedTuple):
    """One operand's tile in shared memory; `kernels/tile/tile_copy.hpp` knows it by these names."""

    extent: int
    vector: int
    pack: int
    pad: int
    source_k_contiguous: bool
    k_contiguous: bool
    bits: int


class GemmBlock(Pipelined, MainLoop):
    """A block's tile of a product of A (M by K) and B (K by N)."""

    takes_scaled_atoms: ClassVar[bool] = False

    dtype: ElementField
    atom: AtomField = Field(description="Matrix instruction; fixes wave size and lane layout.")
    block: TileField = Field(description="M, N and K handled by one block per step.")
    waves: GridField = Field(description="Waves along M and N.")
    a_vector: Width = Field(description="Elements per global load of A.")
    b_vector: Width = Field(description="Elements per global load of B.")
    c_vector: Width = Field(description="Elements per global store.")
    a_pack: Width = Field(description="Neighbouring elements of A that one shared read takes.")
    b_pack: Width = Field(description="The same for B.")
    a_pad: int = Field(
        default=0, ge=0, le=64, description="Elements after each shared line of A; 0 swizzles."
    )
    b_pad: int = Field(default=0, ge=0, le=64, description="The same for B.")
    scheduler: Literal["intrawave", "interwave"] = Field(
        default="intrawave",
        description="intrawave: each wave mixes memory and matrix instructions. "
        "interwave (AMD): waves alternate between the two, and overlap each other.",
    )

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        require_atom_type(self.atom, self._element, scaled=self.takes_scaled_atoms)
        rows, columns = self.atom.tile
        depth = self.atom.k * self._steps_per_read
        block, waves = self.block, self.waves
        require_multiple("block M", block.m, of=waves.m * rows, because="waves by instruction")
        require_multiple("block N", block.n, of=waves.n * columns, because="waves by instruction")
        require_multiple("block K", block.k, of=depth, because="instruction and packs")
        if self.threads > MAX_THREADS:
            raise ValueError(
                f"waves={waves} makes {self.threads} threads; {MAX_THREADS} is the most"
            )
        widest = WIDEST_ACCESS_BYTES // self._element.bytes
        for name in ("c_vector", "a_pack", "b_pack"):
            if getattr(self, name) > widest:
                raise ValueError(f"{name} may be at most {widest} for {self._element}")
        require_multiple("block N", block.n, of=self.c_vector, because="c_vector")
        for name, operand, source in zip("ab", self._operands, self._sources, strict=True):
            if operand.bits:
                self._check_operand(name, operand, source)
        if self.atom.group_waves > 1:
            self._check_group_instruction()
        return self

    def _check_operand(self, name: str, operand: Operand, source: DType) -> None:
        pack, unpacks = f"{name}_pack", source.bits < operand.bits
        loaded = source if unpacks else self._element
        widest = WIDEST_ACCESS_BYTES * 8 // loaded.bits if loaded.bits >= 8 else _MOST_PACKED
        if operand.vector > widest:
            raise ValueError(f"{name}_vector may be at most {widest} for {loaded}")
        if unpacks and self.pipeline == "async":
            raise ValueError(f"the async pipeline cannot unpack {source} to {self._element}")
        require_multiple(f"{name}_pad", operand.pad, of=operand.pack, because=pack)
        require_multiple("block K", self.block.k, of=operand.pack, because=pack)
        if not operand.source_k_contiguous:
            extent = "block M" if name == "a" else "block N"
            require_multiple(extent, operand.extent, of=operand.vector, because=f"{name}_vector")
        if unpacks and operand.source_k_contiguous:
            require_multiple("block K", self.block.k, of=operand.vector, because=f"{name}_vector")
        if operand.k_contiguous == operand.source_k_contiguous and not unpacks:
            require_multiple(pack, operand.pack, of=operand.vector, because=f"{name}_vector")
        if self.atom.lanes == "quads" and operand.pack * self._element.bytes != WIDEST_ACCESS_BYTES:
            raise ValueError(f"{self.atom} reads 16 bytes at a time; {pack} must match")

    def _check_group_instruction(self) -> None:
        because = str(self.atom)
        if self._element.bits == 8:
            raise ValueError(f"{self.atom} runs only in the kernel hopper")
        require_multiple("waves M", self.waves.m, of=self.atom.group_waves, because=because)
        columns = self.block.n // self.waves.n
        panel = 16 if self._k_contiguous[1] else min(self.block.n & -self.block.n, 64)
        require_multiple("a wave's share of N", columns, of=max(panel, 16), because=because)
        if columns > 256 or self.a_pad or self.b_pad or self.pipeline != "async":
            raise ValueError(
                f"{self.atom} needs the async pipeline, no pads, and N up to 256 a wave"
            )

    @derived
    def threads(self) -> int:
        return self.waves.m * self.waves.n * self.atom.wave_size

    @property
    def _element(self) -> DType:
        """Of the tiles in shared memory. Copies through registers round to it."""
        return self.dtype

    @property
    def _sources(self) -> tuple[DType, DType]:
        """The types of A and B in memory. Those narrower than the tiles' are unpacked."""
        return self.dtype, self.dtype

    @property
    @abstractmethod
    def _k_contiguous(self) -> tuple[bool, bool]:
        """Whether the views of A and B run along K in memory, rather than along M and N."""

    @derived
    def _operands(self) -> tuple[Operand, Operand]:
        # A tile is transposed on its way through registers, unless ldmatrix does that for free.
        by_matrix_load = self.atom.lanes == "quads" and self._element.bits == 16
        transposes = self.pipeline != "async" and not by_matrix_load
        (a, b), (m, n, _), bits = self._k_contiguous, self.block, self._element.bits
        return (
            Operand(m, self.a_vector, self.a_pack, self.a_pad, a, a or transposes, bits),
            Operand(n, self.b_vector, self.b_pack, self.b_pad, b, b or transposes, bits),
        )

    @remembered
    def _transposed_k(self, operand: Operand) -> int:
        """Enough of K to keep every thread loading, and at least a word per shared store."""
        if operand.k_contiguous == operand.source_k_contiguous:
            return 0
        per_thread = operand.extent * self.block.k // (operand.vector * self.threads)
        busy = 1 << max(per_thread, 1).bit_length() - 1
        return min(operand.pack, max(busy, 4 // self._element.bytes))

    @derived
    def _steps_per_read(self) -> int:
        if self.atom.lanes == "quads":
            return 1
        return ceil_div(max(self.a_pack, self.b_pack), self.atom.k_per_lane)

    @remembered
    def _tile_bytes(self, operand: Operand) -> int:
        lines = operand.extent if operand.k_contiguous else self.block.k
        size = operand.extent * self.block.k * operand.bits // 8
        size += lines * operand.pad * self._element.bytes
        # A group instruction derives the swizzle from the address, in periods of 1 KiB.
        return round_up(size, KIB if self.atom.group_waves > 1 else WIDEST_ACCESS_BYTES)

    @derived
    def _stage_bytes(self) -> int:
        return sum(map(self._tile_bytes, self._operands))

    @remembered
    def _staging(self, staged_type: DType) -> tuple[int, int, int]:
        """Bands staged at once, bytes per staged row, and their total."""
        band_rows = self.waves.m * self.atom.tile[0]
        bands = self.block.m // band_rows
        row_bytes = round_up(self.block.n * staged_type.bytes, 32) + WIDEST_ACCESS_BYTES
        room = self.stages * self._stage_bytes // (band_rows * row_bytes)
        staged = max(n for n in range(1, bands + 1) if bands % n == 0 and n <= max(room, 1))
        return staged, row_bytes, staged * band_rows * row_bytes

    @remembered
    def _epilogue_for(self, output: DType, staged_type: DType) -> str:
        """Unrounded sums are wide enough as they lie in the lanes. Others may find no room."""
        is_wide = output.bits == 32 > self._element.bits
        fits = self._staging(staged_type)[2] <= self._shared_bytes
        return self.epilogue if fits and not is_wide else "direct"

    @derived
    def _shared_bytes(self) -> int:
        staged = self._staging(self._element)[2] if self.epilogue == "shuffle" else 0
        return max(self.stages * self._stage_bytes, staged)

    def _require_gemm_target(self, target: Target) -> None:
        require_atom(self.atom, target)
        refuse_unless(target.reads(self._element), f"the fp8 of {target} is {target.fp8}")
        for operand in (operand for operand in self._operands if operand.bits):
            width_bytes = operand.vector * self._element.bytes
            self._require_copy_width(target, width_bytes)
            if self.pipeline == "async" and target.vendor == "amd":
                whole_waves = self._tile_bytes(operand) % (width_bytes * target.wave_size)
                refuse_unless(
                    not operand.pad and not whole_waves,
                    "direct-to-LDS needs unpadded tiles that whole waves fill",
                )
        refuse_unless(
            self.scheduler == "intrawave" or target.vendor == "amd",
            f"{target} has no interwave scheduler",
        )
        needed, budget = self._shared_bytes, target.shared_budget(self.blocks_per_unit)
        refuse_unless(
            needed <= budget,
            f"needs {needed / KIB:.4g} KiB of shared memory; with blocks_per_unit="
            f"{self.blocks_per_unit}, {target} has {budget / KIB:.4g} KiB. "
            "Use fewer stages or a smaller block",
        )
        refuse_unless(
            target.resident_blocks(self.threads, 0, 1) >= self.blocks_per_unit,
            f"{target} cannot hold {self.blocks_per_unit} blocks of {self.threads} threads",
        )

    def _gemm_launch(
        self,
        header: str,
        entry: str,
        config: Config,
        blocks: int,
        output: DType,
        work: Work,
        *,
        fused: bool = False,
    ) -> Launch:
        """A launch of a kernel that calls `gemm_block`; `config` describes its views.

        A `fused` writer is given the sums before they are rounded.
        """
        full = Deferred(lambda: {**self._block_config(output, fused), **config})
        shape = blocks, self.threads, self._shared_bytes, self.blocks_per_unit
        return Launch(header, entry, full, *shape, work)

    @remembered
    def _block_config(self, output: DType, fused: bool) -> Config:
        a, b = self._operands
        staged_type = self._element.sum_type if fused else output
        staged_bands, staged_row_bytes, _ = self._staging(staged_type)
        return {
            "Element": self._element,
            "Atom": self.atom,
            **self._pipeline_config(),
            "Epilogue": Symbol(f"epilogue::{self._epilogue_for(output, staged_type)}"),
            "Scheduler": Symbol(f"scheduler::{self.scheduler}"),
            "block_k": self.block.k,
            "waves_m": self.waves.m,
            "waves_n": self.waves.n,
            "steps_per_read": self._steps_per_read,
            "stage_bytes": self._stage_bytes,
            "a_tile": {**a._asdict(), "offset": 0, "transposed_k": self._transposed_k(a)},
            "b_tile": {
                **b._asdict(),
                "offset": self._tile_bytes(a),
                "transposed_k": self._transposed_k(b),
            },
            "c_tile": {
                "Element": output,
                "Staged": staged_type,
                "vector": self._output_vector(staged_type),
                "staged_bands": staged_bands,
                "staged_row_bytes": staged_row_bytes,
            },
        }

    def _output_vector(self, staged_type: DType) -> int:
        return min(self.c_vector, WIDEST_ACCESS_BYTES // staged_type.bytes)

    def _gemm_work(self, target: Target, blocks: int, steps: float, memory_bytes: float) -> Work:
        """For `blocks` blocks of `steps` steps on average."""
        m, n, k = self.block
        size, total = self._element.bytes, blocks * steps
        if self.atom.group_waves > 1:
            shared_reads = m * self.waves.n + n * m // (self.atom.group_waves * self.atom.m)
        else:
            shared_reads = m * self.waves.n + n * self.waves.m
        loads = m * k / self.a_vector + n * k / self.b_vector
        stores = m * n / (self.c_vector if self.epilogue == "shuffle" else min(self.c_vector, 2))
        hidden = max(self.stages - 1, 1)
        efficiency, registers = self._efficiency_and_registers(target)
        return Work(
            dtype=self._element,
            matrix_flop=2 * m * n * k * total,
            matrix_efficiency=efficiency,
            instructions=10 * loads * total + (25 * stores + 150 * self.threads) * blocks,
            memory_bytes=memory_bytes,
            cache_bytes=((m + n) * k * total + m * n * blocks) * size,
            shared_bytes=((shared_reads + m + n) * k * total + 2 * m * n * blocks) * size,
            registers=registers,
            round_trips=2 + steps / hidden / 2,
        )

    def _least_work(self, target: Target, steps: int) -> Work:
        return self._gemm_work(target, 1, steps, 0)

    @remembered
    def _efficiency_and_registers(self, target: Target) -> tuple[float, int]:
        wanted = self.block.m * self.block.n // self.threads + 64
        budget = target.register_budget(self.threads, self.blocks_per_unit)
        return matrix_efficiency(self.atom, target), min(wanted, budget)

    def _sum_slices(self, partials: Buffer, output: Buffer, slices: int, offset: Symbol) -> Launch:
        """The second stage of split-K."""
        vector = self._output_vector(FP32)
        config: Config = {
            "Element": self._element,
            "Offset": offset,
            "vector": vector,
            "partials": partials,
            "output": output,
            "slices": Runtime(slices),
        }
        work = Work(memory_bytes=partials.size * FP32.bytes + output.size * self._element.bytes)
        blocks = ceil_div(output.size, vector * _SUM_THREADS)
        return Launch("tile/split_k.hpp", "sum_slices", config, blocks, _SUM_THREADS, work=work)
