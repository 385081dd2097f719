"""The fields and rules of the Hopper schedule, `kernels/hopper/schedule.hpp`."""

from abc import abstractmethod
from math import gcd
from typing import ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div, require_multiple, round_up
from ckprof.registry.atoms import ATOMS, AtomField
from ckprof.registry.cost import MainLoop
from ckprof.registry.dtypes import FP32, DType, ElementField
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hopper_parts import (
    BARRIER_BYTES,
    PRODUCER_WAVES,
    REGISTERS,
    UNALIGNED,
    Mapped,
    roles,
)
from ckprof.registry.launch import (
    MAX_BLOCKS,
    Config,
    Deferred,
    Launch,
    Runtime,
    TensorMap,
    Work,
)
from ckprof.registry.model import Grid, GridField, TileField, derived, remembered
from ckprof.registry.pipelined import WIDEST_ACCESS_BYTES, require_atom, require_atom_type
from ckprof.registry.problem import COARSE_BITS, Problem
from ckprof.registry.targets import KIB, Target

_LINE_BYTES = 128
_MOST_BOX_LINES = 256
_ADDRESS_REGISTERS = 32
_STORE_ROWS = 16
_FEWEST_SLICE_STEPS = 4
# fp8's wgmma errs by a fixed share of a typical sum, and the check allows more the longer a sum is.
# From this many steps on, 67 million results passed on an H100. Large scales magnify errors: those
# of one step, or all of a line's at once.
_FEWEST_PROMOTED_STEPS = {"nothing": 32, "steps": 48, "lines": 64}
Scaled = Literal["nothing", "steps", "lines"]
# For the cost model, fitted to H100 times: the engines' bytes count for less than a thread's, and
# the blocks of a cluster lose a little by waiting for each other.
_CACHE_WEIGHT, _SHARED_WEIGHT, _LOCKSTEP_COST = 0.38, 0.65, 1.02
# Adding a step's products in fp32 takes as long as multiplying this much of K.
_PROMOTION_DEPTH = 88


class Schedule(NamedTuple):
    """What an operation's jobs ask of the schedule."""

    jobs: int
    """Each is one tile for every block of a cluster."""
    steps: float
    """Of one job, on average."""
    staged: DType
    by_engine: bool
    """Whether the copy engine stores the results, rather than the job's writer."""
    memory_bytes: float
    depth: int
    """The values of K that exist in one run of the reduction; a step skips what lies beyond."""
    halo_lines: int = 0
    steps_per_a: float = 1
    scale_columns: int = 0
    """Neighbours that share a scale, where scales change from step to step."""


class HopperBlock(MainLoop):
    """A persistent block that streams tiles of A (M by K) and B (K by N) through TMA and wgmma."""

    takes_bytes: ClassVar[bool] = False
    """Whether its jobs have a form for 8-bit types."""

    dtype: ElementField
    atom: AtomField = Field(default=ATOMS["wgmma_64xNx16"], description="Matrix instruction.")
    block: TileField = Field(description="M, N and K of one team's tile per step.")
    waves: GridField = Field(description="One team's waves along M and N.")
    teams: Literal[1, 2] = Field(
        default=1,
        description="Two teams take tiles in turn: one stores while the other multiplies.",
    )
    cluster: GridField = Field(
        default=Grid(1, 1),
        description="Blocks along M and N that share an operand's loads by multicast.",
    )
    stages: int = Field(ge=2, le=16, description="Shared-memory buffers in the ring.")
    c_vector: Literal[1, 2, 4, 8] = Field(
        default=8, description="Elements per store. With 8, TMA stores what is a plain matrix."
    )

    @property
    @abstractmethod
    def _k_contiguous(self) -> tuple[bool, bool]:
        """Whether A and B run along K in memory, rather than along M and N."""

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        atom, block, waves = self.atom, self.block, self.waves
        require_atom_type(atom, self.dtype)
        if atom.group_waves == 1:
            raise ValueError(f"{atom} cannot read the tiles that TMA writes; use wgmma")
        require_multiple("waves M", waves.m, of=atom.group_waves, because=str(atom))
        require_multiple("block M", block.m, of=waves.m * atom.m, because="waves by instruction")
        require_multiple(
            "block N", block.n, of=waves.n * 2 * atom.n, because="waves by instruction"
        )
        if block.k * self.dtype.bytes not in (_LINE_BYTES // 2, _LINE_BYTES):
            raise ValueError(f"block K must make lines of 64 or 128 bytes; found {block.k}")
        if self.cluster.m * self.cluster.n > 2:
            raise ValueError("a cluster may have at most two blocks; larger ones leave units idle")
        if self._consumer_waves not in REGISTERS:
            raise ValueError(f"teams times waves must be one of {list(REGISTERS)}")
        if self.dtype.bits == 8 and not self.takes_bytes:
            raise ValueError(f"this kernel takes fp16 and bf16, not {self.dtype}")
        if self.dtype.bits == 8 and not all(self._k_contiguous):
            raise ValueError(f"{atom} cannot transpose; A and B must both run along K")
        sums, most = self._lane_sums(self._part_columns), self._most_lane_sums
        # One instruction must fit the registers that a wave starts with, before it takes more.
        widest = {12: 192, 16: 128}.get(self._consumer_waves, 256)
        if sums > most or block.n > widest * waves.n:
            raise ValueError(f"here a lane may hold {most} sums, and a wave {widest} columns")
        (_, a_lines), (b_line, b_lines) = self._boxes
        if not self._k_contiguous[1]:
            require_multiple("a wave's share of N", block.n // waves.n, of=b_line, because="panels")
        if max(a_lines if self._tiled_a else 0, b_lines) > _MOST_BOX_LINES:
            raise ValueError(f"one copy moves at most {_MOST_BOX_LINES} lines; use a smaller block")
        return self

    @property
    def _most_lane_sums(self) -> int:
        return REGISTERS[self._consumer_waves][1] - _ADDRESS_REGISTERS

    def _lane_sums(self, part_columns: int) -> int:
        share = self.block.m * self.block.n // (self.waves.m * self.waves.n)
        return (share + self.atom.m * part_columns) // self.atom.wave_size

    @derived
    def _part_columns(self) -> int:
        """The width of the parts in `promotion.hpp`, or 0 if wgmma keeps the sums itself."""
        if self.dtype.bits > 8 or self.dtype.is_integer:
            return 0
        columns = self.block.n // self.waves.n
        is_whole = self._lane_sums(columns) <= self._most_lane_sums or columns % (4 * self.atom.n)
        return columns if is_whole else columns // 2

    @property
    def _tiled_a(self) -> bool:
        """An im2col copy may be longer than a tiled one."""
        return True

    @property
    def _most_steps_per_a(self) -> float:
        return 1

    @derived
    def _consumer_waves(self) -> int:
        return self.teams * self.waves.m * self.waves.n

    @derived
    def _cluster_blocks(self) -> int:
        return self.cluster.m * self.cluster.n

    @derived
    def _boxes(self) -> list[tuple[int, int]]:
        """The length and number of the lines in one copy of A, and in one of B."""
        longest = _LINE_BYTES // self.dtype.bytes
        operands = zip(self.block[:2], self._k_contiguous, self.cluster[::-1], strict=True)
        return [
            (self.block.k, extent // sharers)
            if along_k
            else (min(extent & -extent, longest), self.block.k // sharers)
            for extent, along_k, sharers in operands
        ]

    def _output_vector(self, staged: DType) -> int:
        return min(self.c_vector, WIDEST_ACCESS_BYTES // staged.bytes)

    @remembered
    def _store_box(self, staged: DType) -> tuple[int, int]:
        """Columns and rows of one chunk of the epilogue."""
        columns = self.block.n // self.waves.n
        return min(columns & -columns, _LINE_BYTES // staged.bytes), _STORE_ROWS

    def _cluster_tiles(self, rows: int, columns: int) -> tuple[int, int]:
        """Clusters that cover a matrix, down and across."""
        return (
            ceil_div(rows, self.block.m * self.cluster.m),
            ceil_div(columns, self.block.n * self.cluster.n),
        )

    def _store_map(self, results: Mapped) -> TensorMap:
        return results.boxed(self._store_box(results.buffer.dtype))

    def _require_rows(self, *lengths: int) -> None:
        refuse_unless(gcd(*lengths) * self.dtype.bytes % WIDEST_ACCESS_BYTES == 0, UNALIGNED)

    def _require_accuracy(self, problem: Problem, depth: int, scaled: Scaled = "nothing") -> None:
        least = _FEWEST_PROMOTED_STEPS[scaled] * self.block.k if self._part_columns else 0
        refuse_unless(
            depth >= least or problem.allows_coarse_sums,
            f"wgmma sums {self.dtype} in {COARSE_BITS} bits, which needs a K of {least} or "
            "--coarse-sums true",
        )

    def _filling_splits(self, tiles: int, depth: int, target: Target) -> tuple[int, ...]:
        """No split, and those that just fill the device a few times over."""
        clusters = target.card.compute_units // self._cluster_blocks
        most = depth // (_FEWEST_SLICE_STEPS * self.block.k)
        splits = {min(rounds * clusters // max(tiles, 1), most) for rounds in (1, 2, 3)}
        return 1, *sorted(splits - {0, 1})

    def _hopper_words(self) -> str:
        notes = {"x2": self.teams == 2, f"c{self.cluster}": self._cluster_blocks > 1}
        notes[f"v{self.c_vector}"] = self.c_vector < 8
        words = (word for word, applies in notes.items() if applies)
        return " ".join((str(self.block), f"s{self.stages}", *words))

    def _require_hopper_target(self, target: Target, a_slots: int | None = None) -> None:
        require_atom(self.atom, target)
        refuse_unless(target.has_tensor_copy, "needs TMA, which the emulator does not have")
        needed = self._least_shared_bytes(self.dtype, 0, a_slots or self.stages)
        refuse_unless(
            needed <= target.shared_bytes,
            f"needs {needed / KIB:.4g} KiB of shared memory; {target} has "
            f"{target.shared_bytes / KIB:.4g} KiB. Use fewer stages or a smaller block",
        )

    def _tile_bytes(self, extent: int) -> int:
        return round_up(extent * self.block.k * self.dtype.bytes, KIB)

    @remembered
    def _buffer_bytes(self, staged: DType) -> int:
        """One chunk for each consumer wave."""
        columns, rows = self._store_box(staged)
        return self._consumer_waves * columns * rows * staged.bytes

    def _least_shared_bytes(self, staged: DType, halo_lines: int, a_slots: int) -> int:
        a_bytes = a_slots * self._tile_bytes(self.block.m + halo_lines)
        b_bytes = self.stages * (self._tile_bytes(self.block.n) + BARRIER_BYTES)
        return a_bytes + b_bytes + self._buffer_bytes(staged)

    def _hopper_launch(
        self, header: str, entry: str, config: Config, schedule: Schedule, target: Target
    ) -> Launch:
        """A launch of a kernel that calls `run_schedule`; `config` describes its jobs."""
        refuse_unless(schedule.jobs <= MAX_BLOCKS // 2, "has more than 2^30 tiles")
        step_k = min(self.block.k, round_up(schedule.depth, self.atom.k))
        block, shared_bytes = self._block_layout(
            target.shared_bytes,
            schedule.staged,
            schedule.by_engine,
            schedule.halo_lines,
            schedule.scale_columns,
            step_k,
        )
        clusters = min(schedule.jobs, target.card.compute_units // self._cluster_blocks)
        return Launch(
            header,
            entry,
            Deferred(lambda: {**block, "jobs": Runtime(schedule.jobs), **config}),
            blocks=clusters * self._cluster_blocks,
            threads=(self._consumer_waves + PRODUCER_WAVES) * self.atom.wave_size,
            shared_bytes=shared_bytes,
            work=self._hopper_work(schedule, clusters, step_k),
            cluster_blocks=self._cluster_blocks,
        )

    @remembered
    def _block_layout(
        self,
        most_bytes: int,
        staged: DType,
        by_engine: bool,
        halo: int,
        scale_columns: int,
        step_k: int,
    ) -> tuple[Config, int]:
        """The config of a block, whatever its jobs, and the shared memory that it takes."""
        m, n, k = self.block
        a_bytes, b_bytes = self._tile_bytes(m + halo), self._tile_bytes(n)
        a_slots = 2 if halo else self.stages
        scales = m + n // scale_columns if scale_columns else 0
        scale_bytes = self.stages * scales * FP32.bytes
        room = most_bytes - self._least_shared_bytes(staged, halo, a_slots) - scale_bytes
        refuse_unless(room >= 0, "its tiles do not fit in shared memory")
        if halo:
            more = min(room // a_bytes, self.stages - a_slots)
            a_slots, room = a_slots + more, room - more * a_bytes
        chunk_columns, _ = self._store_box(staged)
        is_narrow = by_engine and chunk_columns * staged.bytes < 32
        refuse_unless(not is_narrow, "its results leave in too narrow chunks")
        chunks = m * n // (self.waves.m * self.waves.n * _STORE_ROWS * chunk_columns)
        buffers = min(1 + room // self._buffer_bytes(staged), chunks) if by_engine else 1
        staging = a_slots * a_bytes + self.stages * b_bytes
        barriers = staging + buffers * self._buffer_bytes(staged)

        def operand(extent: int, lines: int, along_k: bool, offset: int, size: int) -> Config:
            return {
                "extent": extent,
                "k_contiguous": along_k,
                "pack": WIDEST_ACCESS_BYTES // self.dtype.bytes,
                "pad": 0,
                "offset": offset,
                "bytes": size,
                "loaded_bytes": lines * k * self.dtype.bytes,
            }

        config: Config = {
            "Element": self.dtype,
            "Right": self.dtype,
            "Atom": self.atom,
            "block_k": k,
            "step_k": step_k,
            "part_columns": self._part_columns,
            "waves_m": self.waves.m,
            "waves_n": self.waves.n,
            "teams": self.teams,
            "cluster_m": self.cluster.m,
            "cluster_n": self.cluster.n,
            "stages": self.stages,
            "a_slots": a_slots,
            "halo_lines": halo,
            "barriers": barriers,
            "scales": barriers + self.stages * BARRIER_BYTES,
            "scale_columns": scale_columns,
            **roles(self._consumer_waves, busy_producer=scales > 0),
            "a_tile": operand(m, m + halo, self._k_contiguous[0], 0, a_bytes),
            "b_tile": operand(n, n, self._k_contiguous[1], a_slots * a_bytes, b_bytes),
            "c_tile": {
                "Staged": staged,
                "vector": self._output_vector(staged),
                "by_engine": by_engine,
                "chunk_columns": chunk_columns,
                "buffers": buffers,
                "offset": staging,
            },
        }
        return config, barriers + self.stages * BARRIER_BYTES + scale_bytes

    def _least_work(self, target: Target, steps: int) -> Work:
        schedule = Schedule(
            jobs=1,
            steps=steps,
            staged=self.dtype,
            by_engine=True,
            memory_bytes=0,
            depth=self.block.k,
            steps_per_a=self._most_steps_per_a,
        )
        return self._hopper_work(schedule, 1, self.block.k)

    def _hopper_work(self, schedule: Schedule, clusters: int, depth: int) -> Work:
        m, n, k = self.block
        size, tiles = self.dtype.bytes, schedule.jobs * self._cluster_blocks
        steps = tiles * schedule.steps
        busy_depth = max(depth, _PROMOTION_DEPTH) if self._part_columns else depth
        a_lines = (m + schedule.halo_lines) / schedule.steps_per_a
        reads = m * self.waves.n + n * m // (self.atom.group_waves * self.atom.m)
        stored = tiles * m * n * schedule.staged.bytes
        # One team leaves the matrix unit idle while it stores, for about this many steps' time.
        idle_steps = 0 if self.teams == 2 else (1.5 if schedule.by_engine else 3) * 64 / k
        lockstep = _LOCKSTEP_COST if self._cluster_blocks > 1 else 1
        loaded = (a_lines / self.cluster.n + n / self.cluster.m) * k * size * steps
        passed = (reads * depth + (a_lines + n) * k) * size * steps
        return Work(
            dtype=self.dtype,
            matrix_flop=2 * m * n * busy_depth * (steps + tiles * idle_steps) * lockstep,
            instructions=0 if schedule.by_engine else 12 * tiles * m * n / self.c_vector,
            memory_bytes=schedule.memory_bytes,
            cache_bytes=_CACHE_WEIGHT * (loaded + 1.5 * stored),
            shared_bytes=_SHARED_WEIGHT * passed + 2 * stored,
            round_trips=3,
            utilisation=schedule.jobs / round_up(schedule.jobs, clusters),
        )
