"""Cuts a layer into the tiles of the direct kernels, and lays those out in shared memory.

The result depends on the layer but never on the batch, so that one binary serves every batch.
"""

from functools import lru_cache
from math import prod
from operator import floordiv, itemgetter, mul
from typing import Literal, NamedTuple

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.ops.conv.halo.stencil import StencilAxis
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES

_BANK_ROW_BYTES = 128
# The unit of these costs is the arithmetic of one cell.
_LOADED_PIXEL_COST = 0.5
_TILE_COST = 24


class Extents(NamedTuple):
    images: int
    depth: int
    height: int
    width: int


class Pitches(NamedTuple):
    """Distances in shared memory; `kernels/conv/box.hpp` knows them by these names."""

    image_bytes: int
    plane_bytes: int
    row_bytes: int
    pixel_bytes: int


class Pixels(NamedTuple):
    """How the pixels of a box lie in shared memory."""

    channels: int
    pitch_bytes: int
    row_alignment_bytes: int = WIDEST_ACCESS_BYTES
    column_phases: int = 1


class Requirements(NamedTuple):
    """What a kernel asks of its tiles."""

    axes: tuple[StencilAxis, ...]
    patch: Extents
    """The cells of one patch."""
    slots: int
    """The most patches that a block works on at once."""
    slot_granule: int
    """Slots are used in multiples of this, such as the rows of a matrix instruction."""
    most_cells: int
    source: Pixels
    result: Pixels
    results: Literal["stored", "staged", "loaded"]
    """Results are stored directly, staged in one buffer, or loaded with the sources (as dy is)."""
    rows_side_by_side: bool
    """Whether neighbouring threads read neighbouring rows, rather than neighbouring patches."""
    stages: int
    shared_bytes: int
    bank_row_bytes: int


class Tiling:
    """A tile, whose extents count cells, and the layout of its boxes in shared memory."""

    def __init__(self, needs: Requirements, tile: Extents) -> None:
        self.needs, self.tile = needs, tile
        axes, results = needs.axes, needs.results
        extents = list(zip(axes, tile[1:], strict=True))
        self.counts = tuple(ceil_div(axis.cells, extent) for axis, extent in extents)
        """The number of tiles along depth, height and width."""
        self.patch_grid = Extents(*map(floordiv, tile, needs.patch))
        self.patches = prod(self.patch_grid)
        _, self.slots = _rounds_and_slots(self.patches, needs.slots, needs.slot_granule)

        self.source = Extents(tile.images, *[axis.span(extent) for axis, extent in extents])
        steps = [axis.source_step for axis in axes]
        side_by_side = needs.rows_side_by_side
        self.source_pitches = self._pitches(self.source, needs.source, steps, side_by_side)
        steps = [axis.result_step for axis in axes]
        self.result = Extents(tile.images, *map(mul, tile[1:], steps))
        self.result_pitches = self._pitches(
            self.result, needs.result, steps, rows_side_by_side=False
        )

        self.source_bytes = self._bytes(self.source_pitches)
        result_bytes = self._bytes(self.result_pitches)
        self.stage_bytes = self.source_bytes + result_bytes * (results == "loaded")
        self.shared_bytes = needs.stages * self.stage_bytes + result_bytes * (results == "staged")

    def _bytes(self, pitches: Pitches) -> int:
        return round_up(pitches.image_bytes * self.tile.images, WIDEST_ACCESS_BYTES)

    def _pitches(
        self, box: Extents, pixels: Pixels, steps: list[int], rows_side_by_side: bool
    ) -> Pitches:
        """Pad rows, planes and images to avoid bank conflicts.

        Consecutive patches should advance evenly through the banks, also where they wrap from the
        end of one row, plane or image to the start of the next.
        """
        patch, grid = self.needs.patch, self.patch_grid
        bank_row, granule = self.needs.bank_row_bytes, pixels.row_alignment_bytes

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
        if rows_side_by_side:
            row = continuing(least_row, 1, pitch, box.height)
        else:
            row = continuing(least_row, patch.height * steps[1], advance, grid.height)
        advance *= grid.height
        plane = continuing(box.height * row, steps[0], advance, grid.depth)
        image = continuing(box.depth * plane, 1, advance * grid.depth, grid.images)
        return Pitches(image, plane, row, pitch)


def spread_pixels(least_bytes: int, access_bytes: int, step: int = 1) -> int:
    """A pixel pitch at which accesses to every `step`-th pixel fall in different banks."""
    first = round_up(least_bytes, WIDEST_ACCESS_BYTES)
    pitches = range(first, first + _BANK_ROW_BYTES, min(access_bytes, WIDEST_ACCESS_BYTES))
    return next(
        (p for p in pitches if p * step % (2 * access_bytes) == access_bytes),
        first | WIDEST_ACCESS_BYTES,
    )


def best_tiling(needs: Requirements) -> Tiling | None:
    """The cheapest tile that fits, if any does."""
    tiles = _cheapest_first(
        needs.axes, needs.patch, needs.slots, needs.slot_granule, needs.most_cells
    )
    # Most tiles that are too large can be ruled out without computing their padding.
    per_source = needs.stages * needs.source.pitch_bytes
    copies = {"stored": 0, "staged": 1, "loaded": needs.stages}[needs.results]
    per_cell = copies * needs.result.pitch_bytes * prod(axis.result_step for axis in needs.axes)
    tilings = (
        Tiling(needs, Extents(*tile))
        for _, tile, sources, cells in tiles
        if sources * per_source + cells * per_cell <= needs.shared_bytes
    )
    return next((t for t in tilings if t.shared_bytes <= needs.shared_bytes), None)


@lru_cache(maxsize=1024)
def _cheapest_first(
    axes: tuple[StencilAxis, ...], patch: Extents, slots: int, granule: int, most_cells: int
) -> list[tuple[float, tuple[int, ...], int, int]]:
    """Every possible tile, as its cost per image, its extents, its sources and its cells."""
    patch_cells = prod(patch)
    most = max(most_cells, patch_cells)
    # A shape has the tile's extents, its cells, its sources, and the number of tiles in an image.
    shapes: list[tuple[tuple[int, ...], int, int, int]] = [((), 1, 1, 1)]
    for axis, length in zip(axes, patch[1:], strict=True):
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
