"""Cuts a layer into the tiles of the direct kernels, and lays those out in shared memory.

The result depends on the layer but never on the batch, so that one binary serves every batch.
"""

from collections.abc import Callable
from functools import lru_cache
from math import gcd, lcm, prod
from operator import floordiv, itemgetter, mul
from typing import Literal, NamedTuple

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import Config, Work
from ckprof.registry.core.planning import config_of
from ckprof.registry.errors import UnsupportedError
from ckprof.registry.ops.conv.axis import AXIS_NAMES
from ckprof.registry.ops.conv.definition import definition_config
from ckprof.registry.ops.conv.halo.box import (
    LONGEST_RUN,
    SECTOR_BYTES,
    Box,
    Extents,
    Pitches,
    Pixels,
)
from ckprof.registry.ops.conv.halo.layer import Partition
from ckprof.registry.ops.conv.halo.stencil import StencilAxis

# The unit of these costs is the arithmetic of one cell.
_LOADED_PIXEL_COST = 0.5
_TILE_COST = 24
_SPLIT_ROW_COST = 12
# With the direct epilogue, a sector may be written in several parts, and each costs a whole one.
_SPLIT_SECTOR_COST = 3


class Buffering(NamedTuple):
    """What passes through shared memory, and the room for it."""

    results: Literal["stored", "staged", "loaded"]
    """Results are stored directly, staged in one buffer, or loaded with the sources (as dy is)."""
    stages: int
    room_bytes: int
    bank_row_bytes: int


class Tiling:
    """A tile, whose extents count cells, and the layout of its boxes in shared memory."""

    def __init__(self, partition: Partition, buffering: Buffering, tile: Extents) -> None:
        self.partition, self.buffering, self.tile = partition, buffering, tile
        layer, results = partition.layer, buffering.results
        extents = list(zip(layer.axes, tile[1:], strict=True))
        self.counts = tuple(ceil_div(axis.cells, extent) for axis, extent in extents)
        """The number of tiles along depth, height and width."""
        self.patch_grid = Extents(*map(floordiv, tile, partition.patch))
        self.patches = prod(self.patch_grid)
        _, self.slots = _rounds_and_slots(self.patches, partition.slots, partition.slot_granule)

        problem, groups, width = layer.problem, partition.groups, layer.axes[2]
        across = tile.width * (self.counts[2] > 1)

        spans = Extents(tile.images, *[axis.span(extent) for axis, extent in extents])
        steps = [axis.source_step for axis in layer.axes]
        pitches = self._pitches(spans, partition.source, steps, partition.rows_side_by_side)
        rows = width.sources, width.origin, across * width.source_step
        self.source = Box(problem, spans, pitches, partition.source, groups, layer.sources, *rows)

        steps = [axis.result_step for axis in layer.axes]
        spans = Extents(tile.images, *map(mul, tile[1:], steps))
        pitches = self._pitches(spans, partition.result, steps, by_rows=False)
        rows = width.results, 0, across * width.result_step
        self.result = Box(problem, spans, pitches, partition.result, groups, layer.results, *rows)

        result_bytes = self.result.size_bytes
        self.stage_bytes = self.source.size_bytes + result_bytes * (results == "loaded")
        self.shared_bytes = buffering.stages * self.stage_bytes + result_bytes * (
            results == "staged"
        )

    @property
    def loaded(self) -> list[Box]:
        """The boxes that the pipeline loads."""
        return [self.source] + [self.result] * (self.buffering.results == "loaded")

    def config(self) -> Config:
        partition, layer, problem = self.partition, self.partition.layer, self.source.problem
        patch, rows, tile = partition.patch, partition.rows, self.tile[1:]
        turns = (layer.axes[0].result_step, partition.row_turns, 1)
        per_axis = zip(AXIS_NAMES, layer.axes, patch[1:], turns, tile, self.counts, strict=True)
        covered = list(zip(layer.axes, map(mul, tile, self.counts), strict=True))
        return {
            "Element": problem.dtype,
            **config_of(partition.parts),
            **{
                name: {**axis.config(length, turns), "tile": extent, "tiles": count}
                for name, axis, length, turns, extent, count in per_axis
            },
            "rows": rows.config(patch.height, min(partition.row_turns, rows.result_step)),
            "columns": partition.columns.config(patch.width),
            "definition": definition_config(problem),
            "transposed": layer.transposed,
            "k": problem.k,
            "c": problem.c,
            "slab_rows": partition.groups * problem.k,
            "weight_rows": problem.g * problem.k,
            "row_weights": layer.row_weights,
            "patches": self.patches,
            "slots": self.slots,
            "source_bytes": self.source.size_bytes,
            "stage_bytes": self.stage_bytes,
            "source": self.source.config(
                [axis.sources for axis in layer.axes],
                [range(axis.origin, axis.origin + axis.span(cells)) for axis, cells in covered],
            ),
            "result": self.result.config(
                [axis.results for axis in layer.axes],
                [range(cells * axis.result_step) for axis, cells in covered],
            ),
        }

    def work(self, tiles: int) -> Work:
        source, result, results = self.source, self.result, self.buffering.results
        patches = tiles * round_up(self.patches, self.partition.slot_granule)
        size, each = source.problem.dtype.bytes, self.partition.patch_work
        copies = [source.copy_work] + [result.copy_work] * (results != "stored")
        staged_bytes = result.elements * size * (results == "staged")
        splits = results == "stored" and result.groups * result.group_channels * size % SECTOR_BYTES
        result_bytes = result.cache_bytes * (_SPLIT_SECTOR_COST if splits else 1)
        return each._replace(
            matrix_flop=patches * each.matrix_flop,
            instructions=patches * each.instructions
            + tiles * sum(it.instructions for it in copies),
            cache_bytes=tiles * (source.cache_bytes + result_bytes),
            shared_bytes=patches * each.shared_bytes
            + tiles * (staged_bytes + sum(it.shared_bytes for it in copies)),
        )

    def _pitches(self, box: Extents, pixels: Pixels, steps: list[int], by_rows: bool) -> Pitches:
        """Pad rows, planes and images to avoid bank conflicts.

        Consecutive patches should advance evenly through the banks, also where they wrap from the
        end of one row, plane or image to the start of the next.
        """
        patch, grid = self.partition.patch, self.patch_grid
        bank_row, granule = self.buffering.bank_row_bytes, pixels.row_alignment_bytes

        def continuing(least: int, step: int, advance: int, count: int) -> int:
            """The smallest pitch for which `step` pitches end in the same bank as `advance`."""
            first = round_up(least, granule)
            for pitch in range(first, first + bank_row, granule) if count > 1 else ():
                if (pitch * step - advance) % bank_row == 0:
                    return pitch
            return first

        pitch = pixels.pitch_bytes
        least_row = round_up(box.width, pixels.column_phases) * pitch
        advance = grid.width * patch.width * steps[2] // pixels.column_phases * pitch
        if by_rows:
            row = continuing(least_row, 1, pitch, box.height)
        else:
            row = continuing(least_row, patch.height * steps[1], advance, grid.height)
        advance *= grid.height
        plane = continuing(box.height * row, steps[0], advance, grid.depth)
        image = continuing(box.depth * plane, 1, advance * grid.depth, grid.images)
        return Pitches(image, plane, row, pitch)


def best_tiling(
    partition: Partition, buffering: Buffering, most_cells: int, accepts: Callable[[Tiling], bool]
) -> Tiling:
    """The cheapest tile that fits in shared memory, and that the caller `accepts`."""
    axes, (results, stages, room_bytes, _) = partition.layer.axes, buffering
    per_source = stages * partition.source.pitch_bytes
    copies = {"stored": 0, "staged": 1, "loaded": stages}[results]
    per_cell = copies * partition.result.pitch_bytes * prod(axis.result_step for axis in axes)
    slots = partition.slots, partition.slot_granule
    by_rows = partition.layer.problem.has_channels_first
    tiles = _cheapest_first(
        axes, partition.patch, *slots, most_cells, by_rows, partition.width_granule
    )
    for _, tile, sources, cells in tiles:
        # Most tiles that are too large can be ruled out without computing their padding.
        if sources * per_source + cells * per_cell <= room_bytes:
            tiling = Tiling(partition, buffering, Extents(*tile))
            if tiling.shared_bytes <= room_bytes and accepts(tiling):
                return tiling
    raise UnsupportedError("no tile with its halo fits in shared memory")


@lru_cache(maxsize=1024)
def _cheapest_first(
    axes: tuple[StencilAxis, ...],
    patch: Extents,
    slots: int,
    granule: int,
    most_cells: int,
    by_rows: bool,
    width_granule: int,
) -> list[tuple[float, tuple[int, ...], int, int]]:
    """Every possible tile, as its cost per image, its extents, its sources and its cells.

    A tensor that is moved `by_rows` needs tiles of whole runs, and is cheaper in wide ones.
    """
    patch_cells = prod(patch)
    most = max(most_cells, patch_cells * width_granule)
    # A shape has the tile's extents, its cells, its sources, and the number of tiles in an image.
    shapes: list[tuple[tuple[int, ...], int, int, int]] = [((), 1, 1, 1)]
    run = gcd(LONGEST_RUN, axes[2].cells) if by_rows else 1
    for axis, length in zip(axes, (*patch[1:3], lcm(patch.width, run, width_granule)), strict=True):
        options = _even_extents(axis, length, min(most, round_up(axis.cells, length)))
        shapes = [
            ((*extents, extent), cells * extent, sources * span, tiles * count)
            for extents, cells, sources, tiles in shapes
            for extent, span, count in options
            if cells * extent <= most
        ]
    costs = []
    for extents, cells, sources, tiles in shapes:
        # A tile can hold several images only if it holds each of them whole.
        for images in range(1, min(most // cells, 16) + 1) if tiles == 1 else (1,):
            rounds, used = _rounds_and_slots(images * cells // patch_cells, slots, granule)
            # A block with fewer slots than it may have leaves part of the unit idle.
            busy_slots = (used + slots) / 2
            per_tile = rounds * busy_slots * patch_cells + _LOADED_PIXEL_COST * images * sources
            if by_rows and extents[2] < axes[2].cells:
                per_tile += _SPLIT_ROW_COST * cells / extents[2]
            cost = (per_tile + _TILE_COST) * tiles / images
            costs.append((cost, (images, *extents), images * sources, images * cells))
    return sorted(costs, key=itemgetter(0))


def _rounds_and_slots(patches: int, most_slots: int, granule: int) -> tuple[int, int]:
    """The fewest rounds that finish a tile, and as few slots as do it in that many."""
    rounds = ceil_div(patches, most_slots)
    return rounds, round_up(ceil_div(patches, rounds), granule)


def _even_extents(axis: StencilAxis, patch: int, most: int) -> list[tuple[int, int, int]]:
    """The extent, span and count of each tile that is the shortest for its count of tiles."""
    cells, patches = axis.cells, ceil_div(axis.cells, patch)
    counts = {ceil_div(patches, length) for length in range(1, most // patch + 1)}
    extents = sorted({ceil_div(patches, count) * patch for count in counts})
    return [(each, axis.span(each), ceil_div(cells, each)) for each in extents]
