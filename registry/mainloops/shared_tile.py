"""The size of a tile in shared memory. Kernels assert that their `SharedTile` layouts fit it."""

from ckprof.registry.arithmetic import round_up
from ckprof.registry.hardware.targets import KIB
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES


def tile_bytes(
    lines: int, length: int, bits: int, pad_bytes: int = 0, *, wgmma: bool = False
) -> int:
    """Return the room for `lines` lines of `length` elements, each followed by `pad_bytes`."""
    size = lines * length * bits // 8 + lines * pad_bytes
    # wgmma and TMA derive the swizzle from the address, with a period of 1 KiB.
    return round_up(size, KIB if wgmma else WIDEST_ACCESS_BYTES)
