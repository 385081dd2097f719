"""Device memory with guard bands."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from ckprof.profiler.runtime.devices.base import Device
from ckprof.registry.core.problem import Array
from ckprof.registry.hardware.dtypes import FNUZ, DType

POISON = 0xFF
"""A NaN in most floating-point types, so whatever reads it spoils its own result."""
_GUARD_BYTES = 16384


def poison_of(dtype: DType) -> int:
    """The byte for a tensor's gaps and unwritten elements.

    Integers have no NaN. Their poison is far from the usual sums, and it is odd, so that reading it
    changes even a sum that wraps around.
    """
    return 0x81 if dtype.is_integer else 0x80 if dtype in FNUZ.values() else POISON


@dataclass(frozen=True)
class Region:
    """`size_bytes` at `address`, with a guard band that touches each end."""

    address: int
    size_bytes: int


class Arena:
    """Regions that are used on one stream and freed together."""

    def __init__(self, device: Device, stream: int) -> None:
        self.device, self.stream = device, stream
        # A sanitizer would take a guard band for part of the tensor.
        self._guard_bytes = 0 if device.info.sanitized else _GUARD_BYTES
        self._allocations: list[int] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.device.synchronize(self.stream)
        while self._allocations:
            self.device.free(self._allocations.pop())

    def allocate(self, size_bytes: int) -> Region:
        """A poisoned region."""
        whole_bytes = size_bytes + 2 * self._guard_bytes
        start = self.device.allocate(whole_bytes)
        self._allocations.append(start)
        self.fill(Region(start, whole_bytes), POISON)
        return Region(start + self._guard_bytes, size_bytes)

    def fill(self, region: Region, byte: int) -> None:
        if region.size_bytes:
            self.device.fill(region.address, byte, region.size_bytes, self.stream)

    def copy(self, destination: Region, source: Region) -> None:
        if source.size_bytes:
            self.device.copy(destination.address, source.address, source.size_bytes, self.stream)

    def write(self, region: Region, source: Array) -> None:
        self.device.synchronize(self.stream)
        if source.size:
            self.device.upload(region.address, source)

    def read(
        self, region: Region, dtype: DTypeLike, first: int = 0, count: int | None = None
    ) -> Array:
        """`count` elements from `first` on, or all."""
        width = np.dtype(dtype).itemsize
        array = np.empty(region.size_bytes // width if count is None else count, dtype)
        self.device.synchronize(self.stream)
        if array.size:
            self.device.download(array, region.address + first * width)
        return array

    def out_of_bounds_write(self, name: str, region: Region) -> str | None:
        """Where the region's guard bands were written, if anywhere."""
        for first in (region.size_bytes, -self._guard_bytes):
            [written] = np.nonzero(self.read(region, np.uint8, first, self._guard_bytes) != POISON)
            if written.size:
                side = "before the start" if first < 0 else "past the end"
                return (
                    f"wrote {side} of {name}, at byte {first + int(written[0])} "
                    f"of its {region.size_bytes}"
                )
        return None
