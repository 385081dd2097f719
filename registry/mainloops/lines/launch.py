"""One launch of the main loop: how its threads share the lines, and what that costs."""

from math import gcd, log2
from typing import Literal, NamedTuple

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import MAX_BLOCKS, Buffer, Config, Runtime, Symbol, Work
from ckprof.registry.core.planning import LaunchPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import KIB, Target
from ckprof.registry.mainloops.lines.task import LineTask
from ckprof.registry.parts.divisor import divisor
from ckprof.registry.parts.modes import runs_of

Stage = Literal["whole", "partial", "merge", "apply"]
Held = Literal["registers", "shared", "cache"]
Planes = tuple[Buffer, ...]
"""Reducers in the workspace, with one buffer for each of their words."""

# In the time of one round trip to memory, a compute unit moves about this much, or runs this long.
_ROUND_TRIP_BYTES, _ROUND_TRIP_CLOCKS = 64 * KIB, 1200
# Only this share of the last-level cache can be counted on to keep data for a second reading.
_CACHE_SHARE = 0.5
# Unless it is whole cache lines, each separate run of memory wastes about half a sector.
_WASTED_BYTES, _CACHE_LINE_BYTES = 16, 128

_COMPILED_IN = (
    "columns", "vector", "threads_per_line", "loads", "ragged", "cluster", "copies_async",
    "segment_lanes",
)  # fmt: skip


class LineLaunch(NamedTuple):
    """The top of `kernels/tile/line_view.hpp` defines the terms."""

    task: LineTask
    target: Target
    offset_bits: int
    threads: int
    columns: bool
    vector: int
    threads_per_line: int
    loads: int
    vectors_per_thread: int
    """Those of one slice."""
    stage: Stage = "whole"
    held: Held = "cache"
    ragged: bool = False
    slices: int = 1
    totals: Planes = ()
    """Where the `partial` and `merge` stages write, and where `apply` reads."""
    sums_columns: bool = False
    """The blocks are persistent, and write totals for each position to `totals`."""
    segment_lanes: int = 0
    """Unless it is 0, so many lanes write one total to `totals` for each load."""

    @property
    def rounds(self) -> int:
        return ceil_div(self.vectors_per_thread, self.loads)

    @property
    def own_lines(self) -> int:
        return self.vector if self.columns else 1

    @property
    def tiles(self) -> int:
        return ceil_div(
            self.task.view.lines, self.threads // self.threads_per_line * self.own_lines
        )

    @property
    def blocks(self) -> int:
        if self.sums_columns:
            return min(self.tiles, self.resident_on_card)
        return self.tiles * self.slices

    @property
    def cluster(self) -> int:
        """The slices of a single launch are the blocks of a cluster."""
        return self.slices if self.stage == "whole" else 1

    @property
    def copies_async(self) -> bool:
        """The kernel's waits count empty commit groups, which AMD's counter would not see."""
        is_offered = self.vector * self.task.dtype.bytes in self.target.async_copy_bytes
        return self.held == "shared" and is_offered and self.target.vendor == "nvidia"

    @property
    def _applies(self) -> bool:
        return bool(self.task.written_bytes) and self.stage in ("whole", "apply")

    def _lanes(self, size: int, *, interleaved: bool) -> int:
        """How many threads of a group are in one wave."""
        stride = self.threads // size if interleaved else 1
        return min(size, max(self.target.wave_size // stride, 1))

    @property
    def _waves(self) -> int:
        """How many waves a group of threads spans."""
        return self.threads_per_line // self._lanes(self.threads_per_line, interleaved=self.columns)

    @property
    def _merge_bytes(self) -> int:
        """The tables of `kernels/tile/thread_groups.hpp`."""
        slots = self.threads // self.threads_per_line * self.own_lines
        in_waves, in_cluster = self._waves > 1, self.cluster > 1
        tables = in_waves * self._waves + in_cluster + (in_waves or in_cluster)
        reducers = tables * slots * (self.stage != "apply")
        if self.sums_columns:
            groups = self.threads // self.threads_per_line
            waves = groups // self._lanes(groups, interleaved=True)
            reducers = max(reducers, (waves > 1) * waves * self.threads_per_line * self.vector)
        return round_up(4 * self.task.words * reducers, 16)

    @property
    def _block_elements(self) -> int:
        """Those of one tile and slice, with padding."""
        return self.threads * self.vectors_per_thread * self.vector

    @property
    def shared_bytes(self) -> int:
        held_bytes = self._block_elements * self.task.read_bytes if self.held == "shared" else 0
        return self._merge_bytes + held_bytes

    @property
    def registers(self) -> int:
        """An estimate for one lane."""
        task, wide = self.task, self.offset_bits // 32
        vector_words = ceil_div(self.vector * task.dtype.bytes, 4)
        loaded = self.loads * (len(task.inputs) * vector_words + wide)
        # An operation's own values for each line are mostly those of the elementwise pass.
        for_line = task.line_registers if self._applies else task.line_registers // 2
        for_lines = self.own_lines * (for_line + task.words * (self.stage != "apply"))
        for_columns = self.sums_columns * (self.loads * task.words + 2) * self.vector
        working = 14 + 6 * wide + self.vector * task.element_registers
        for_segments = bool(self.segment_lanes) * self.loads * task.words
        return working + loaded + for_lines + for_columns + for_segments

    @property
    def resident(self) -> int:
        """How many blocks fit on a compute unit."""
        return self.target.resident_blocks(self.threads, self.shared_bytes, self.registers)

    @property
    def resident_on_card(self) -> int:
        return self.target.card.compute_units * max(self.resident, 1)

    def plan(self) -> LaunchPlan:
        target = self.target
        refuse_unless(
            self.shared_bytes <= target.shared_bytes, "a line does not fit in shared memory"
        )
        # ptxas fits a kernel to the planned occupancy. Held to it, AMD's compiler would spill.
        blocks_per_unit, margin = (self.resident, 1) if target.vendor == "nvidia" else (1, 1.5)
        refuse_unless(
            margin * self.registers <= target.register_budget(self.threads, 1),
            "would need more registers than its threads can have",
        )
        refuse_unless(self.tiles <= MAX_BLOCKS, "needs more blocks than one grid holds")
        shape = self.blocks, self.threads, self.shared_bytes, blocks_per_unit
        names = self.task.header, self.task.entry
        return LaunchPlan(*names, (self,), *shape, work=self._work(), cluster_blocks=self.cluster)

    def config(self) -> Config:
        task, vectors = self.task, self.vectors_per_thread
        planes = tuple({"tensor": plane} for plane in self.totals) or None
        return {
            "Stage": Symbol(f"stage::{self.stage}"),
            "Held": Symbol(f"held_in::{self.held}"),
            "Element": task.dtype,
            "Offset": Symbol(f"int{self.offset_bits}"),
            **{name: getattr(self, name) for name in _COMPILED_IN},
            "vectors_per_thread": Runtime(vectors) if self.held == "cache" else vectors,
            "tiles": divisor(self.tiles, baked=False),
            "merge_bytes": self._merge_bytes,
            "input_count": len(task.inputs),
            "inputs": tuple({"tensor": each} for each in task.inputs),
            "totals": None if self.sums_columns or self.segment_lanes else planes,
            "segment_totals": planes if self.segment_lanes else None,
            "column_totals": planes if self.sums_columns else None,
            **task.view.config(self.offset_bits, columns=self.columns),
            **task.members,
        }

    def _work(self) -> Work:
        task, size = self.task, self.task.view.lines * self.task.view.length
        readings = task.readings if self.stage == "whole" and self._applies else 1
        rereads = (readings - 1) * (self.held == "cache")
        read, written = size * task.read_bytes, size * task.written_bytes * self._applies
        totals = sum(4 * plane.size for plane in self.totals)
        block_bytes = self._block_elements * task.read_bytes

        # A second reading hits the cache as far as the blocks that run together fit in it.
        cache_bytes = _CACHE_SHARE * self.target.card.cache_bytes
        in_use = min(block_bytes * min(self.blocks, self.resident_on_card), read)
        missed = read * (1 + rereads * max(1 - cache_bytes / max(in_use, 1), 0))
        if self.stage == "merge" or (self.stage == "apply" and self.totals):
            missed = max(read - cache_bytes, 0)

        # A block waits, moves its data and computes in turn, so only other blocks fill its gaps.
        tiles, instructions = self.tiles * self.slices, self._instructions(readings)
        waits = (1 if self.copies_async else self.rounds) * (1 + rereads / 2)
        waits += 0.3 * (self._waves > 1) + 0.3 * self._applies + (self.cluster > 1)
        moved_bytes = block_bytes * (1 + rereads + written / max(read, 1))
        # One wave issues at most every other clock.
        lanes_per_clock = min(self.threads / 2, self.target.simds * self.target.wave_size)
        round_trips = (
            waits * (1 if self.offset_bits == 32 else 1.25)
            + moved_bytes / _ROUND_TRIP_BYTES
            + instructions / tiles / lanes_per_clock / _ROUND_TRIP_CLOCKS
        )
        return Work(
            instructions=instructions,
            memory_bytes=(missed + written) * self._waste() + totals,
            cache_bytes=(read * (1 + rereads) + written) * self._waste() + totals,
            shared_bytes=read * readings * (self.held == "shared"),
            registers=self.registers,
            round_trips=ceil_div(tiles, self.blocks) * round_trips,
        )

    def _waste(self) -> float:
        """The bytes that are moved for each one that is wanted."""
        (first, *others), element_bytes = self.task.view.runs, self.task.dtype.bytes
        if first.stride > 1:
            return min(first.stride, 2 * _WASTED_BYTES / element_bytes)
        across = self.threads // self.threads_per_line * self.vector
        run = min(first.extent, across) if self.columns else first.extent
        if run == first.extent and (self.columns or not others):
            return 1
        if not gcd(run, first.extent) * element_bytes % _CACHE_LINE_BYTES:
            return 1
        return 1 + _WASTED_BYTES / (run * element_bytes)

    def _instructions(self, readings: int) -> float:
        task, reduces = self.task, self.stage != "apply"
        per_element = task.reduce_instructions * reduces + task.apply_instructions * self._applies
        # Each further run along a line costs a division, and only a 32-bit one is cheap.
        divisions = len(runs_of(task.view.reduced, "data")) - 1
        addressing = 4 + 2 * len(task.inputs) + divisions * (6 if self.offset_bits == 32 else 30)
        per_vector = addressing * self.offset_bits / 32 * readings
        if self.segment_lanes:
            per_vector += task.words * (self.vector + 2 * log2(self.segment_lanes) + 3)
        merges = self.rounds + log2(self.threads_per_line) if reduces else 0
        per_thread = 60 + self.own_lines * (4 * task.words * merges + 10 * task.line_registers)
        per_tile = self._block_elements * (per_element + per_vector / self.vector)
        return self.tiles * self.slices * (per_tile + self.threads * per_thread)
