"""A tile's sources or results, as they lie in shared memory; see `kernels/conv/box.hpp`."""

from math import prod
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import Config
from ckprof.registry.ops.conv.axis import AXIS_NAMES
from ckprof.registry.ops.conv.problem import ConvProblem
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector

SECTOR_BYTES = 32
_BANK_ROW_BYTES = 128
# Each separate run of bytes costs the cache this much more than its length.
_RUN_COST_BYTES = 16


class Extents(NamedTuple):
    images: int
    depth: int
    height: int
    width: int


class Pitches(NamedTuple):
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


class Box(NamedTuple):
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
    def size_bytes(self) -> int:
        return round_up(self.pitches.image_bytes * self.extents.images, WIDEST_ACCESS_BYTES)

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


def spread_pixels(least_bytes: int, access_bytes: int, step: int = 1) -> int:
    """A pixel pitch at which accesses to every `step`-th pixel fall in different banks."""
    first = round_up(least_bytes, WIDEST_ACCESS_BYTES)
    pitches = range(first, first + _BANK_ROW_BYTES, min(access_bytes, WIDEST_ACCESS_BYTES))
    return next(
        (p for p in pitches if p * step % (2 * access_bytes) == access_bytes),
        first | WIDEST_ACCESS_BYTES,
    )
