"""A tile's sources or results, as they lie in shared memory; see `kernels/conv/box.hpp`."""

from math import gcd, prod
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import Config, Work
from ckprof.registry.ops.conv.axis import AXIS_NAMES
from ckprof.registry.ops.conv.problem import ConvProblem
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector

SECTOR_BYTES = 32
_BANK_ROW_BYTES = 128
# Each separate run of bytes costs the cache this much more than its length.
_RUN_COST_BYTES = 16
LONGEST_RUN = 4
"""The pixels in one access to a channels-first tensor. More would take too many registers."""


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
    size: int
    """The pixels in a row of the tensor."""
    origin: int
    step: int
    """The first tile's rows start at the pixel `origin`, and each further tile's `step` later."""

    @property
    def piece(self) -> int:
        """Elements in one access to a channels-last tensor."""
        channels = self.group_channels * gcd(self.groups, self.problem.g)
        return widest_vector(self.problem.dtype, channels)

    @property
    def run(self) -> int:
        """Pixels in one access to a channels-first tensor."""
        return gcd(LONGEST_RUN, self.size, self.step)

    @property
    def vector(self) -> int:
        """Elements in one access to shared memory: a whole pixel, if that is padded."""
        dtype, (channels, pitch_bytes, row_bytes, _) = self.problem.dtype, self.pixels
        if self.problem.has_channels_first:
            return widest_vector(dtype, channels, gcd(pitch_bytes, row_bytes) // dtype.bytes)
        padded = channels > self.groups * self.group_channels
        return widest_vector(dtype, channels) if padded else self.piece

    @property
    def _squares(self) -> int:
        """How many squares of `vector` channels by `run` pixels cover the box."""
        runs = ceil_div(self.origin % self.run + self.extents.width, self.run)
        return prod(self.extents[:3]) * runs * self.pixels.channels // self.vector

    @property
    def size_bytes(self) -> int:
        return round_up(self.pitches.image_bytes * self.extents.images, WIDEST_ACCESS_BYTES)

    @property
    def elements(self) -> int:
        return prod(self.extents) * self.groups * self.group_channels

    @property
    def cache_bytes(self) -> int:
        """A box that holds only part of each pixel, or of each row, is moved in short runs."""
        if self.problem.has_channels_first:
            runs = self.elements // self.extents.width * (self.step > 0)
        else:
            runs = prod(self.extents) * (self.groups < self.problem.g)
        return self.elements * self.problem.dtype.bytes + runs * _RUN_COST_BYTES

    @property
    def copy_work(self) -> Work:
        """The cost of moving the box between the tensor and shared memory."""
        size_bytes = self.elements * self.problem.dtype.bytes
        if not self.problem.has_channels_first:
            return Work(instructions=8 * self.elements / self.piece, shared_bytes=size_bytes)
        # Narrow pixels conflict in the banks, and the lanes of one load touch several channels.
        pixel_vectors = self.pixels.channels // self.vector
        conflicts = max(min(_BANK_ROW_BYTES / self.pixels.pitch_bytes, self.run), 1)
        lines = self._squares * self.vector * min(pixel_vectors + 1, 32) / 32
        return Work(
            instructions=self._squares * (25 + self.vector * (2 + self.run / 2)),
            shared_bytes=size_bytes * conflicts + lines * _BANK_ROW_BYTES,
        )

    def held_registers(self, threads: int) -> int:
        """One thread's registers for a box in flight, as the kernel's loaders divide it."""
        if self.problem.has_channels_first:
            words = ceil_div(self.run * self.problem.dtype.bytes, 4)
            # Each square also keeps its offset.
            return ceil_div(self._squares, threads) * (self.vector * words + 1)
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
            "run": self.run,
            "lead": self.origin % self.run,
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
