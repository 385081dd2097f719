"""Numbers of less than a byte lie in bytes without gaps, low bits first."""

import numpy as np

from ckprof.registry.hardware.dtypes import Array, DType


def pack(codes: Array, dtype: DType) -> Array:
    """Bytes from bit patterns, along the last axis."""
    count = dtype.whole_bytes
    word = np.zeros(codes[..., ::count].shape, "<u4")
    for index in range(count):
        word |= codes[..., index::count].astype("<u4") % 2**dtype.bits << index * dtype.bits
    packed = word[..., None].view(np.uint8)[..., : count * dtype.bits // 8]
    return packed.reshape(*codes.shape[:-1], codes.shape[-1] * dtype.bits // 8)


def unpack(packed: Array, dtype: DType) -> Array:
    """Bit patterns from bytes, along the last axis."""
    count = dtype.whole_bytes
    size = count * dtype.bits // 8
    word = sum(packed[..., index::size].astype(np.uint32) << 8 * index for index in range(size))
    codes = np.empty((*packed.shape[:-1], packed.shape[-1] * 8 // dtype.bits), np.uint8)
    for index in range(count):
        codes[..., index::count] = (word >> index * dtype.bits) % 2**dtype.bits
    return codes
