"""A layer in terms of sources and results, and the config and cost that follow from its tiles."""

from dataclasses import dataclass
from math import prod
from operator import mul
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import Config, Work
from ckprof.registry.core.planning import Part, config_of
from ckprof.registry.errors import refuse_unless
from ckprof.registry.model import cached
from ckprof.registry.ops.conv.axis import AXIS_NAMES
from ckprof.registry.ops.conv.definition import definition_config
from ckprof.registry.ops.conv.halo.stencil import StencilAxis
from ckprof.registry.ops.conv.halo.tiling import Extents, Pitches, Pixels, Tiling
from ckprof.registry.ops.conv.problem import ConvBwdDataProblem, ConvProblem
from ckprof.registry.parts.vectors import widest_vector

# Phases, taps and the halo are unrolled. These limits keep the code and the compile time small.
_MOST_PHASES = 16
_MOST_HALO = 32
# Each separate run of bytes costs the cache this much more than its length.
_RUN_COST_BYTES = 16
SECTOR_BYTES = 32
# With the direct epilogue, a sector may be written in several parts, and each costs a whole one.
_SPLIT_SECTOR_COST = 3


@dataclass(frozen=True)
class Layer:
    """A problem in terms of sources and results. Only backward data is `transposed`: dy to dx."""

    problem: ConvProblem
    transposed: bool
    axes: tuple[StencilAxis, ...]
    sources: int
    """The source channels of one group."""
    results: int

    @property
    def row_weights(self) -> int:
        """The weights of one output channel."""
        return prod(self.problem.filter) * self.problem.c


@cached
def layer_of(problem: ConvProblem) -> Layer:
    """Refuses a problem whose taps and stride phases are too many to unroll."""
    transposed = isinstance(problem, ConvBwdDataProblem)
    axes = tuple(map(StencilAxis.backward if transposed else StencilAxis.forward, problem.volume))
    refuse_unless(prod(problem.strides) <= _MOST_PHASES, "too many stride phases to unroll")
    refuse_unless(max(axis.halo for axis in axes) <= _MOST_HALO, "the halo is too wide")
    channels = (problem.k, problem.c) if transposed else (problem.c, problem.k)
    return Layer(problem, transposed, axes, *channels)


class Partition(NamedTuple):
    """How a micro-kernel divides one layer's work among the threads of a block."""

    layer: Layer
    parts: tuple[Part, ...]
    """The members of the config that only this kernel has."""
    groups: int
    """The groups in a slab."""
    patch: Extents
    rows: StencilAxis
    """The part of the height that is unrolled. `columns` is the same for the width."""
    columns: StencilAxis
    row_turns: int
    """A patch's rows of results are computed in this many turns, to save registers."""
    slots: int
    slot_granule: int
    granule_threads: int
    """The threads that work on `slot_granule` slots."""
    source: Pixels
    result: Pixels
    registers: int
    """One thread's registers for weights, sums and operands."""
    patch_work: Work
    """The cost of one patch of one slab."""
    resident_weight_bytes: int = 0
    """Shared memory for weights that stay there."""
    staged_weight_bytes: int = 0
    """Shared memory for weights on their way to registers."""
    can_gather: bool = False
    """Whether threads can load their weights from `w` if there is no room to stage them."""
    rows_side_by_side: bool = False


class Box(NamedTuple):
    """The sources or the results of a tile; see `kernels/conv/box.hpp`."""

    problem: ConvProblem
    extents: Extents
    pitches: Pitches
    pixels: Pixels
    groups: int
    group_channels: int
    piece: int
    """Elements in one access to the tensor."""

    @property
    def vector(self) -> int:
        """Elements in one access to shared memory: a whole pixel, if that is padded."""
        padded = self.pixels.channels > self.groups * self.group_channels
        return widest_vector(self.problem.dtype, self.pixels.channels) if padded else self.piece

    @property
    def elements(self) -> int:
        return prod(self.extents) * self.groups * self.group_channels

    @property
    def cache_bytes(self) -> int:
        """A slab that holds only part of each pixel is moved in short runs, which cost extra."""
        runs = prod(self.extents) * (self.groups < self.problem.g)
        return self.elements * self.problem.dtype.bytes + runs * _RUN_COST_BYTES

    def held_registers(self, threads: int) -> int:
        """One thread's registers for a box in flight. This follows `Box::for_each_vector`."""
        row_vectors = self.extents.width * self.pixels.channels // self.vector
        row_passes = ceil_div(self.extents.height, max(threads // row_vectors, 1))
        passes = ceil_div(row_vectors, threads) * prod(self.extents[:2]) * row_passes
        pieces = min(self.vector, self.groups * self.group_channels) // self.piece
        return passes * pieces * ceil_div(self.piece * self.problem.dtype.bytes, 4)

    def config(self, sizes: list[int], reaches: list[range]) -> Config:
        """For each axis, `sizes` has the tensor's size and `reaches` what the tiles touch."""
        axes = list(zip(AXIS_NAMES, sizes, reaches, strict=True))
        return {
            **self.extents._asdict(),
            **self.pitches._asdict(),
            "channels": self.pixels.channels,
            "group_channels": self.group_channels,
            "column_phases": self.pixels.column_phases,
            "vector": self.vector,
            "piece": self.piece,
            **{f"fits_{name}": r.start >= 0 and r.stop <= size for name, size, r in axes},
            "whole": {
                "channels": self.problem.g * self.group_channels,
                **{name: size for name, size, _ in axes},
            },
        }


def boxes_of(partition: Partition, tiling: Tiling) -> tuple[Box, Box]:
    """The box of sources and the box of results."""
    layer, problem, groups = partition.layer, partition.layer.problem, partition.groups

    def box(extents: Extents, pitches: Pitches, pixels: Pixels, channels: int) -> Box:
        piece = widest_vector(problem.dtype, groups * channels, problem.g * channels)
        return Box(problem, extents, pitches, pixels, groups, channels, piece)

    return (
        box(tiling.source, tiling.source_pitches, partition.source, layer.sources),
        box(tiling.result, tiling.result_pitches, partition.result, layer.results),
    )


def layer_config(partition: Partition, tiling: Tiling, boxes: tuple[Box, Box]) -> Config:
    layer, problem = partition.layer, partition.layer.problem
    turns = (layer.axes[0].result_step, partition.row_turns, 1)
    per_axis = zip(
        AXIS_NAMES,
        layer.axes,
        partition.patch[1:],
        turns,
        tiling.tile[1:],
        tiling.counts,
        strict=True,
    )
    covered = list(zip(layer.axes, map(mul, tiling.tile[1:], tiling.counts), strict=True))
    source, result = boxes
    return {
        "Element": problem.dtype,
        **config_of(partition.parts),
        **{
            name: {**axis.config(patch, turns), "tile": tile, "tiles": count}
            for name, axis, patch, turns, tile, count in per_axis
        },
        "rows": partition.rows.config(
            partition.patch.height, min(partition.row_turns, partition.rows.result_step)
        ),
        "columns": partition.columns.config(partition.patch.width),
        "definition": definition_config(problem),
        "transposed": layer.transposed,
        "k": problem.k,
        "c": problem.c,
        "slab_rows": partition.groups * problem.k,
        "weight_rows": problem.g * problem.k,
        "row_weights": layer.row_weights,
        "patches": tiling.patches,
        "slots": tiling.slots,
        "source_bytes": tiling.source_bytes,
        "stage_bytes": tiling.stage_bytes,
        "source": source.config(
            [axis.sources for axis in layer.axes],
            [range(axis.origin, axis.origin + axis.span(cells)) for axis, cells in covered],
        ),
        "result": result.config(
            [axis.results for axis in layer.axes],
            [range(cells * axis.result_step) for axis, cells in covered],
        ),
    }


def work_of(partition: Partition, tiling: Tiling, boxes: tuple[Box, Box], tiles: int) -> Work:
    patches = tiles * round_up(tiling.patches, partition.slot_granule)
    size, each = partition.layer.problem.dtype.bytes, partition.patch_work
    source, result = boxes
    # How often a box's elements are written to or read from shared memory on their way.
    trips = ((source, 1), (result, {"stored": 0, "loaded": 1, "staged": 2}[tiling.needs.results]))
    copies = sum(box.elements / box.piece for box, count in trips if count)
    slab_bytes = result.groups * result.group_channels * size
    splits = tiling.needs.results == "stored" and slab_bytes % SECTOR_BYTES
    result_bytes = result.cache_bytes * (_SPLIT_SECTOR_COST if splits else 1)
    return each._replace(
        matrix_flop=patches * each.matrix_flop,
        instructions=patches * each.instructions + 8 * tiles * copies,
        cache_bytes=tiles * (source.cache_bytes + result_bytes),
        shared_bytes=patches * each.shared_bytes
        + tiles * size * sum(box.elements * count for box, count in trips),
    )
