"""Tensors as Hopper's Tensor Memory Accelerator (TMA) addresses them."""

from typing import NamedTuple

from ckprof.registry.core.launch import Buffer, TensorMap, Window
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.atoms import Atom
from ckprof.registry.hardware.targets import KIB, Target
from ckprof.registry.mainloops.instructions import require_atom
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES

UNALIGNED = "TMA needs rows that start on multiples of 16 bytes"


def require_tma_target(atom: Atom, shared_bytes: int, target: Target) -> None:
    """Refuse a target that lacks the instruction, TMA, or that much shared memory."""
    require_atom(atom, target)
    refuse_unless(target.has_tensor_copy, f"needs TMA, which {target} does not have")
    refuse_unless(
        shared_bytes <= target.shared_bytes,
        f"needs {shared_bytes / KIB:.4g} KiB of shared memory; {target} has "
        f"{target.shared_bytes / KIB:.4g} KiB. Use fewer stages or a smaller block",
    )


class Mapped(NamedTuple):
    """A tensor that TMA can address. Instances differ only in the boxes that they copy."""

    buffer: Buffer
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    window: Window | None

    def boxed(self, box: tuple[int, ...]) -> TensorMap:
        """Return the map for copies of `box`. Unless it is im2col, missing axes get size 1."""
        whole = box if self.window else (*box, 1, 1, 1)[: len(self.sizes)]
        return TensorMap(self.buffer, self.sizes, self.strides, whole, self.window)


def mapped(buffer: Buffer, axes: list[tuple[int, int]], window: Window | None = None) -> Mapped:
    """Describe a buffer by the size and stride of each axis, or refuse it if TMA cannot."""
    granule = WIDEST_ACCESS_BYTES // buffer.dtype.bytes
    sizes = tuple(size for size, _ in axes)
    strides = tuple(stride if size > 1 else granule for size, stride in axes[1:])
    refuse_unless(
        buffer.offset % granule == 0 and all(s > 0 and s % granule == 0 for s in strides),
        UNALIGNED,
    )
    refuse_unless(
        min(sizes) > 0 and max(sizes) < 2**31 and max(strides) * buffer.dtype.bytes < 2**40,
        "a size or stride is outside TMA's range",
    )
    return Mapped(buffer, sizes, strides, window)


def mapped_results(buffer: Buffer, axes: list[tuple[int, int]]) -> Mapped:
    """Describe a buffer for TMA stores, which always have five axes, columns and rows first."""
    return mapped(buffer, [*axes, *[(1, 0)] * 3][:5])
