"""A layer as the direct kernels see it, and the config and the work that follow from its tiles."""

from dataclasses import dataclass
from math import prod
from operator import mul
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import Config, Work
from ckprof.registry.core.planning import Part, config_of
from ckprof.registry.ops.conv.axis import AXIS_NAMES
from ckprof.registry.ops.conv.definition import definition_config
from ckprof.registry.ops.conv.halo.stencil import Sweep
from ckprof.registry.ops.conv.halo.tiling import Extents, Pitches, Pixels, Tiling
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvProblem,
)
from ckprof.registry.parts.vectors import widest_vector

# What a run of bytes costs the cache beyond its length.
_RUN_COST_BYTES = 16
SECTOR_BYTES = 32
# Lanes that store their own results may fill sectors in several parts, each at the whole's cost.
_SPLIT_SECTOR_COST = 3


@dataclass(frozen=True)
class Layer:
    """A problem in terms of sources and results. Only backward data goes from dy to dx."""

    problem: ConvProblem
    transposed: bool
    axes: tuple[Sweep, ...]
    sources: int
    """Channels of one group, as is `results`."""
    results: int

    @property
    def row_weights(self) -> int:
        """The weights of one output channel."""
        return prod(self.problem.filter) * self.problem.c


def layer_of(problem: ConvProblem) -> Layer:
    if isinstance(problem, ConvBwdDataProblem):
        return Layer(
            problem, True, tuple(map(Sweep.backward, problem.volume)), problem.k, problem.c
        )
    return Layer(problem, False, tuple(map(Sweep.forward, problem.volume)), problem.c, problem.k)


class Core(NamedTuple):
    """How a kernel's arithmetic is laid over one layer."""

    layer: Layer
    parts: tuple[Part, ...]
    """The members of the config that only this kernel has."""
    groups: int
    """In one block's slab."""
    patch: Extents
    rows: Sweep
    """The part of the height that is unrolled, and `columns` that of the width."""
    columns: Sweep
    row_turns: int
    slots: int
    slot_granule: int
    granule_threads: int
    """The threads behind one granule of slots."""
    source: Pixels
    result: Pixels
    registers: int
    """For weights, sums and operands."""
    patch_work: Work
    """For one patch of one slab."""
    kept_bytes: int = 0
    """Shared memory for weights that stay there."""
    passing_bytes: int = 0
    """Shared memory for weights on their way to registers."""
    can_gather: bool = False
    """Whether, without room for that, threads can fetch their weights by themselves."""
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
        """A slab that is only part of a pixel moves in short runs, and each has its cost."""
        runs = prod(self.extents) * (self.groups < self.problem.g)
        return self.elements * self.problem.dtype.bytes + runs * _RUN_COST_BYTES

    def held_registers(self, threads: int) -> int:
        """Threads share a box by whole rows, as `Box::for_each_vector` deals them."""
        row_vectors = self.extents.width * self.pixels.channels // self.vector
        row_passes = ceil_div(self.extents.height, max(threads // row_vectors, 1))
        passes = ceil_div(row_vectors, threads) * prod(self.extents[:2]) * row_passes
        pieces = min(self.vector, self.groups * self.group_channels) // self.piece
        return passes * pieces * ceil_div(self.piece * self.problem.dtype.bytes, 4)

    def config(self, sizes: list[int], reaches: list[range]) -> Config:
        """Per axis: the tensor's size, and the positions that tiles touch."""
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


def boxes_of(core: Core, tiling: Tiling) -> tuple[Box, Box]:
    """Of the sources, and of the results."""
    layer, problem, groups = core.layer, core.layer.problem, core.groups

    def box(extents: Extents, pitches: Pitches, pixels: Pixels, channels: int) -> Box:
        piece = widest_vector(problem.dtype, groups * channels, problem.g * channels)
        return Box(problem, extents, pitches, pixels, groups, channels, piece)

    return (
        box(tiling.source, tiling.source_pitches, core.source, layer.sources),
        box(tiling.result, tiling.result_pitches, core.result, layer.results),
    )


def layer_config(core: Core, tiling: Tiling, boxes: tuple[Box, Box]) -> Config:
    layer, problem = core.layer, core.layer.problem
    turns = (layer.axes[0].result_step, core.row_turns, 1)
    per_axis = zip(
        AXIS_NAMES, layer.axes, core.patch[1:], turns, tiling.tile[1:], tiling.counts, strict=True
    )
    covered = list(zip(layer.axes, map(mul, tiling.tile[1:], tiling.counts), strict=True))
    source, result = boxes
    return {
        "Element": problem.dtype,
        **config_of(core.parts),
        **{
            name: {**axis.config(patch, turns), "tile": tile, "tiles": count}
            for name, axis, patch, turns, tile, count in per_axis
        },
        "rows": core.rows.config(core.patch.height, min(core.row_turns, core.rows.result_step)),
        "columns": core.columns.config(core.patch.width),
        "definition": definition_config(problem),
        "transposed": layer.transposed,
        "k": problem.k,
        "c": problem.c,
        "slab_rows": core.groups * problem.k,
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


def work_of(core: Core, tiling: Tiling, boxes: tuple[Box, Box], tiles: int) -> Work:
    patches = tiles * round_up(tiling.patches, core.slot_granule)
    size, each = core.layer.problem.dtype.bytes, core.patch_work
    source, result = boxes
    # How often a box's elements are written to or read from shared memory on their way.
    trips = ((source, 1), (result, {"stored": 0, "loaded": 1, "staged": 2}[tiling.demands.results]))
    copies = sum(box.elements / box.piece for box, count in trips if count)
    slab_bytes = result.groups * result.group_channels * size
    splits = tiling.demands.results == "stored" and slab_bytes % SECTOR_BYTES
    result_bytes = result.cache_bytes * (_SPLIT_SECTOR_COST if splits else 1)
    return each._replace(
        matrix_flop=patches * each.matrix_flop,
        instructions=patches * each.instructions + 8 * tiles * copies,
        cache_bytes=tiles * (source.cache_bytes + result_bytes),
        shared_bytes=patches * each.shared_bytes
        + tiles * size * sum(box.elements * count for box, count in trips),
    )
