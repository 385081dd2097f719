"""The Hopper main loop of `kernels/hopper/schedule.hpp`: persistent blocks, TMA and wgmma."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Literal, NamedTuple

from ckprof.registry.arithmetic import ceil_div, require_multiple, round_up
from ckprof.registry.core.launch import MAX_BLOCKS, Config, Runtime, TensorMap, Work
from ckprof.registry.core.planning import LaunchPlan, Part
from ckprof.registry.core.problem import COARSE_BITS, Problem
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.atoms import Atom
from ckprof.registry.hardware.dtypes import FP32, DType
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.instructions import validate_atom_type
from ckprof.registry.mainloops.shared_tile import tile_bytes
from ckprof.registry.mainloops.tma import Mapped, require_tma_target
from ckprof.registry.mainloops.warpgroups import BARRIER_BYTES, PRODUCER_WAVES, REGISTERS, roles
from ckprof.registry.model import Grid, Tile
from ckprof.registry.parts.split_k import split_choices
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES

_LINE_BYTES = 128
_MOST_BOX_LINES = 256
_ADDRESS_REGISTERS = 32
_STORE_ROWS = 16
# wgmma in fp8 errs by a fixed share of a typical sum, and the check allows more for longer sums.
# With at least this many steps, 67 million results passed on an H100. Large scales magnify the
# errors, either of single steps or of whole rows and columns, so scaled products need more steps.
_FEWEST_PROMOTED_STEPS = {"nothing": 32, "steps": 48, "lines": 64}
Scaled = Literal["nothing", "steps", "lines"]
# These are fitted to H100 times. Bytes that TMA and wgmma move cost less than a thread's, and the
# blocks of a cluster lose a little by waiting for each other.
_CACHE_WEIGHT, _SHARED_WEIGHT, _LOCKSTEP_COST = 0.38, 0.65, 1.02
# Adding a step's products in fp32 takes as long as multiplying this much of K.
_PROMOTION_DEPTH = 88
# Each thread that gathers A keeps a run of loads in flight. While it waits for one run, the tensor
# cores could do about this many multiply-adds on 16-bit numbers.
_GATHERED_RUN, _GATHERING_THREADS, _PRODUCTS_PER_RUN = 32, 96, 1.6e6


class WorkTiles(NamedTuple):
    """What an operation hands to the tile scheduler in one launch."""

    total: int
    """Each work tile is one output tile for every block of a cluster."""
    steps: float
    """The steps along K of one work tile, on average."""
    staged_type: DType
    tma_store: bool
    """Whether TMA stores the results, rather than the operation's own writer."""
    memory_bytes: float
    depth: int
    """The values of K that exist in one run of the reduction. A step skips what lies beyond."""
    halo_lines: int = 0
    steps_per_a: float = 1
    scale_columns: int = 0
    """Neighbouring columns that share a scale, where scales change from step to step."""
    longest_vector: int = 8
    """The most results that the writer takes at once."""
    gathers_a: bool = False
    """Whether threads load A and its halo, because its k is not contiguous."""


@dataclass(frozen=True)
class HopperLoop:
    """A persistent block streams tiles of A (M by K) and B (K by N) through a ring of stages."""

    element: DType
    atom: Atom
    block: Tile
    waves: Grid
    teams: int
    """The consumers: sets of warpgroups that take work tiles in turn. Two is ping-pong."""
    cluster: Grid
    stages: int
    c_vector: int
    k_contiguous: tuple[bool, bool]
    """Whether A, and B, run along K in memory, rather than along M and N."""
    takes_8_bits: bool = False
    """Whether the operation's kernel has a form for 8-bit types."""
    im2col_a: bool = False
    """Whether A arrives by im2col copies, which may be longer than tiled ones."""
    promotes_integers: bool = False
    """Whether int8 has block scales, so that its steps are added in fp32 as those of fp8 are."""
    chunk_bytes: int = _LINE_BYTES
    """The longest piece of a row that the epilogue stages at once."""

    @property
    def consumer_waves(self) -> int:
        return self.teams * self.waves.m * self.waves.n

    @property
    def cluster_blocks(self) -> int:
        return self.cluster.m * self.cluster.n

    @property
    def summary(self) -> str:
        notes = {
            "x2": self.teams == 2,
            f"c{self.cluster}": self.cluster_blocks > 1,
            f"v{self.c_vector}": self.c_vector < 8,
        }
        words = (word for word, applies in notes.items() if applies)
        return " ".join((str(self.block), f"s{self.stages}", *words))

    # The accumulator.

    @property
    def _most_accumulators(self) -> int:
        return REGISTERS[self.consumer_waves][1] - _ADDRESS_REGISTERS

    def _accumulators(self, part_columns: int) -> int:
        """The registers of one lane that hold accumulators."""
        share = self.block.m * self.block.n // (self.waves.m * self.waves.n)
        return (share + self.atom.m * part_columns) // self.atom.wave_size

    @cached_property
    def part_columns(self) -> int:
        """The width of the parts that `promotion.hpp` adds in fp32, or 0 if nothing is promoted."""
        if self.element.bits > 8 or (self.element.is_integer and not self.promotes_integers):
            return 0
        columns = self.block.n // self.waves.n
        fits = self._accumulators(columns) <= self._most_accumulators
        return columns if fits or columns % (4 * self.atom.n) else columns // 2

    @property
    def _reads_a_into_registers(self) -> bool:
        return self.element.bits == 32 and not self.k_contiguous[0]

    @property
    def fits_registers(self) -> bool:
        rows = self.block.m // self.waves.m * self._reads_a_into_registers
        operands = rows * self.block.k // self.atom.wave_size
        return self._accumulators(self.part_columns) + operands <= self._most_accumulators

    # The boxes that TMA copies, and their room in shared memory.

    def _box(self, extent: int, along_k: bool, sharers: int) -> tuple[int, int]:
        if along_k:
            return self.block.k, extent // sharers
        return min(extent & -extent, _LINE_BYTES // self.element.bytes), self.block.k // sharers

    @property
    def a_box(self) -> tuple[int, int]:
        """The length and the number of the lines in one copy of A."""
        return self._box(self.block.m, self.k_contiguous[0], self.cluster.n)

    @property
    def b_box(self) -> tuple[int, int]:
        return self._box(self.block.n, self.k_contiguous[1], self.cluster.m)

    def output_vector(self, staged_type: DType) -> int:
        return min(self.c_vector, WIDEST_ACCESS_BYTES // staged_type.bytes)

    def chunk_columns(self, staged_type: DType) -> int:
        """The width of the chunks in which a consumer wave stores its results."""
        columns = self.block.n // self.waves.n
        return min(columns & -columns, self.chunk_bytes // staged_type.bytes)

    def store_map(self, results: Mapped, *, transposed: bool = False) -> TensorMap:
        """The map's first axis runs along N or, if it is `transposed`, along M."""
        columns = self.chunk_columns(results.buffer.dtype)
        return results.boxed((_STORE_ROWS, columns) if transposed else (columns, _STORE_ROWS))

    def tile_bytes(self, extent: int) -> int:
        return tile_bytes(extent, self.block.k, self.element.bits, wgmma=True)

    def _buffer_bytes(self, staged_type: DType) -> int:
        """One buffer of the epilogue holds a chunk for each consumer wave."""
        chunk = self.chunk_columns(staged_type) * _STORE_ROWS
        return self.consumer_waves * chunk * staged_type.bytes

    def _least_shared_bytes(self, staged_type: DType, halo_lines: int, a_slots: int) -> int:
        a_bytes = a_slots * self.tile_bytes(self.block.m + halo_lines)
        b_bytes = self.stages * (self.tile_bytes(self.block.n) + BARRIER_BYTES)
        return a_bytes + b_bytes + self._buffer_bytes(staged_type)

    def _layout(self, tiles: WorkTiles, target: Target) -> "_Layout":
        """Spare room goes first to more slots for A's halo, and then to the epilogue's buffers."""
        (m, n, _), staged_type, halo = self.block, tiles.staged_type, tiles.halo_lines
        a_bytes, a_slots = self.tile_bytes(m + halo), 2 if halo else self.stages
        scales = m + n // tiles.scale_columns if tiles.scale_columns else 0
        scale_bytes = self.stages * (scales * FP32.bytes + tiles.gathers_a * BARRIER_BYTES)
        room = target.shared_bytes - self._least_shared_bytes(staged_type, halo, a_slots)
        room -= scale_bytes
        refuse_unless(room >= 0, "its tiles do not fit in shared memory")
        more = min(room // a_bytes, self.stages - a_slots)
        a_slots, room = a_slots + more, room - more * a_bytes

        columns, buffer_bytes = self.chunk_columns(staged_type), self._buffer_bytes(staged_type)
        is_narrow = tiles.tma_store and columns * staged_type.bytes < 32
        refuse_unless(not is_narrow, "its results leave in too narrow chunks")
        chunks = m * n // (self.waves.m * self.waves.n * _STORE_ROWS * columns)
        buffers = min(1 + room // buffer_bytes, chunks) if tiles.tma_store else 1
        staging = a_slots * a_bytes + self.stages * self.tile_bytes(n)
        barriers = staging + buffers * buffer_bytes
        end = barriers + self.stages * BARRIER_BYTES + scale_bytes
        return _Layout(a_slots, buffers, staging, barriers, end)

    # The rules.

    def validate(self) -> None:
        """Raise `ValueError` if the fields make no kernel on any target."""
        atom, block, waves, element = self.atom, self.block, self.waves, self.element
        validate_atom_type(atom, element)
        if atom.group_waves == 1:
            raise ValueError(f"{atom} cannot read the tiles that TMA writes; use wgmma")
        require_multiple("waves M", waves.m, of=atom.group_waves, because=str(atom))
        require_multiple("block M", block.m, of=waves.m * atom.m, because="waves by instruction")
        require_multiple(
            "block N", block.n, of=waves.n * 2 * atom.n, because="waves by instruction"
        )
        if block.k * element.bytes not in (_LINE_BYTES // 2, _LINE_BYTES):
            raise ValueError(f"block K must make lines of 64 or 128 bytes; found {block.k}")
        if self.cluster_blocks > 2:
            raise ValueError("a cluster may have at most two blocks; larger ones leave units idle")
        if self.consumer_waves not in REGISTERS:
            raise ValueError(f"teams times waves must be one of {list(REGISTERS)}")
        if element.bits == 8 and not self.takes_8_bits:
            raise ValueError(f"this kernel takes fp16, bf16 and tf32, not {element}")
        if element.bits == 32 and not self.k_contiguous[1]:
            raise ValueError(f"{atom} cannot transpose; B must run along K")
        if element.bits == 8 and not all(self.k_contiguous):
            raise ValueError(f"{atom} cannot transpose; A and B must both run along K")
        # One wgmma must fit in the registers that a wave starts with, before setmaxnreg adds more.
        most, widest = self._most_accumulators, {12: 192, 16: 128}.get(self.consumer_waves, 256)
        if not self.fits_registers or block.n > widest * waves.n:
            raise ValueError(f"here a lane may hold {most} sums, and a wave {widest} columns")
        (_, a_lines), (b_line, b_lines) = self.a_box, self.b_box
        if not self.k_contiguous[1]:
            require_multiple("a wave's share of N", block.n // waves.n, of=b_line, because="panels")
        if max(0 if self.im2col_a else a_lines, b_lines) > _MOST_BOX_LINES:
            raise ValueError(f"one copy moves at most {_MOST_BOX_LINES} lines; use a smaller block")

    def require_target(self, target: Target, a_slots: int | None = None) -> None:
        needed = self._least_shared_bytes(self.element, 0, a_slots or self.stages)
        require_tma_target(self.atom, needed, target)

    def require_accuracy(self, problem: Problem, depth: int, scaled: Scaled = "nothing") -> None:
        least = _FEWEST_PROMOTED_STEPS[scaled] * self.block.k if self.element.is_fp8 else 0
        refuse_unless(
            depth >= least or problem.allows_coarse_sums,
            f"wgmma sums {self.element} in {COARSE_BITS} bits, which needs a K of {least} or "
            "--coarse-sums true",
        )

    # Planning.

    def cluster_tiles(self, rows: int, columns: int) -> tuple[int, int]:
        """The clusters that cover a matrix, down and across."""
        return (
            ceil_div(rows, self.block.m * self.cluster.m),
            ceil_div(columns, self.block.n * self.cluster.n),
        )

    def active_clusters(self, target: Target) -> int:
        return target.card.compute_units // self.cluster_blocks

    def split_choices(self, tiles: int, depth: int, target: Target) -> tuple[int, ...]:
        return split_choices(tiles, depth // self.block.k, self.active_clusters(target))

    def step_k(self, tiles: WorkTiles) -> int:
        """The part of a step's K that is multiplied."""
        return min(self.block.k, round_up(tiles.depth, self.atom.k))

    def launch(
        self, header: str, entry: str, views: tuple[Part, ...], tiles: WorkTiles, target: Target
    ) -> LaunchPlan:
        """A launch of a kernel that runs this loop."""
        refuse_unless(tiles.total <= MAX_BLOCKS // 2, "has more than 2^30 tiles")
        layout = self._layout(tiles, target)
        clusters = min(tiles.total, self.active_clusters(target))
        return LaunchPlan(
            header,
            entry,
            (_Block(self, tiles, layout), *views),
            blocks=clusters * self.cluster_blocks,
            threads=(self.consumer_waves + PRODUCER_WAVES) * self.atom.wave_size,
            shared_bytes=layout.end,
            work=self._work(tiles, clusters),
            cluster_blocks=self.cluster_blocks,
        )

    def _work(self, tiles: WorkTiles, clusters: int) -> Work:
        (m, n, k), depth = self.block, self.step_k(tiles)
        size, count = self.element.bytes, tiles.total * self.cluster_blocks
        steps = count * tiles.steps
        busy_depth = max(depth, _PROMOTION_DEPTH) if self.part_columns else depth
        a_lines = (m + tiles.halo_lines) / tiles.steps_per_a
        if tiles.gathers_a:
            runs = a_lines * ceil_div(depth, _GATHERED_RUN) / _GATHERING_THREADS
            busy_depth = max(depth, ceil(runs * _PRODUCTS_PER_RUN * 2 / (size * m * n)))
        reads = m * self.waves.n + n * m // (self.atom.group_waves * self.atom.m)
        stored = count * m * n * tiles.staged_type.bytes
        # Without ping-pong the tensor cores idle during the epilogue, for about this many steps.
        idle_steps = 0 if self.teams == 2 else (1.5 if tiles.tma_store else 3) * 64 / k
        # A comes into registers with two-way bank conflicts.
        reads += m * self.waves.n * self._reads_a_into_registers
        lockstep = _LOCKSTEP_COST if self.cluster_blocks > 1 else 1
        loaded = (a_lines / self.cluster.n + n / self.cluster.m) * k * size * steps
        passed = (reads * depth + (a_lines + n) * k) * size * steps
        return Work(
            dtype=self.element,
            matrix_flop=2 * m * n * busy_depth * (steps + count * idle_steps) * lockstep,
            instructions=0
            if tiles.tma_store
            else 12 * count * m * n / min(self.c_vector, tiles.longest_vector),
            memory_bytes=tiles.memory_bytes,
            cache_bytes=_CACHE_WEIGHT * (loaded + 1.5 * stored),
            shared_bytes=_SHARED_WEIGHT * passed + 2 * stored,
            round_trips=3,
            utilisation=tiles.total / round_up(tiles.total, clusters),
        )


class _Layout(NamedTuple):
    """Shared memory holds A's slots, B's stages, the epilogue's buffers, mbarriers and scales."""

    a_slots: int
    buffers: int
    staging: int
    """The address of the epilogue's buffers."""
    barriers: int
    end: int


class _Block(NamedTuple):
    """The members of the config that the main loop and the epilogue read."""

    loop: HopperLoop
    tiles: WorkTiles
    layout: _Layout

    def config(self) -> Config:
        loop, tiles, layout = self
        m, n, k = loop.block
        a_lines, (a_along_k, b_along_k) = m + tiles.halo_lines, loop.k_contiguous
        return {
            "Element": loop.element,
            "Right": loop.element,
            "Atom": loop.atom,
            "block_k": k,
            "step_k": loop.step_k(tiles),
            "part_columns": loop.part_columns,
            "waves_m": loop.waves.m,
            "waves_n": loop.waves.n,
            "teams": loop.teams,
            "cluster_m": loop.cluster.m,
            "cluster_n": loop.cluster.n,
            "stages": loop.stages,
            "a_slots": layout.a_slots,
            "halo_lines": tiles.halo_lines,
            "barriers": layout.barriers,
            "scales": layout.barriers + loop.stages * BARRIER_BYTES,
            "scale_columns": tiles.scale_columns,
            "gathered_run": _GATHERED_RUN * tiles.gathers_a,
            **roles(loop.consumer_waves, busy_producer=tiles.scale_columns > 0 or tiles.gathers_a),
            "a_tile": self._tile(m, a_lines, a_along_k, 0),
            "b_tile": self._tile(n, n, b_along_k, layout.a_slots * loop.tile_bytes(a_lines)),
            "c_tile": {
                "Staged": tiles.staged_type,
                "vector": min(loop.output_vector(tiles.staged_type), tiles.longest_vector),
                "tma_store": tiles.tma_store,
                "chunk_columns": loop.chunk_columns(tiles.staged_type),
                "buffers": layout.buffers,
                "offset": layout.staging,
            },
            "work_tiles": Runtime(tiles.total),
        }

    def _tile(self, extent: int, lines: int, along_k: bool, offset: int) -> Config:
        loop = self.loop
        return {
            "extent": extent,
            "k_contiguous": along_k,
            "pack": WIDEST_ACCESS_BYTES // loop.element.bytes,
            "pad": 0,
            "offset": offset,
            "bytes": loop.tile_bytes(lines),
            "loaded_bytes": lines * loop.block.k * loop.element.bytes,
        }
