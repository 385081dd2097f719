"""The emulator's TMA descriptor. It refuses what CUDA's driver would refuse to encode."""

import struct

from ckprof.registry.core.launch import TensorMap
from ckprof.registry.errors import DeviceError

_FIELDS = struct.Struct("Qq4Q5I5i3i3i3iBB?x")
"""`TensorMapFields` of `kernels/arch/emulator/interface.hpp`."""
_CORNER_BITS = {3: 16, 4: 8, 5: 5}
"""The bits that hold each corner of an im2col window, by the tensor's rank."""


def encoded_map(tensor_map: TensorMap, address: int) -> bytes:
    for holds, rule in _rules(tensor_map, address):
        if not holds:
            raise DeviceError(f"invalid tensor map of {tensor_map.buffer.name}: {rule}")
    buffer, window = tensor_map.buffer, tensor_map.window
    lower, upper, steps = (window.lower, window.upper, window.steps) if window else ((), (), ())
    return _FIELDS.pack(
        address,
        buffer.size * buffer.dtype.bytes,
        *_padded(tensor_map.stride_bytes, 4),
        *_padded(tensor_map.sizes, 5),
        *_padded(tensor_map.box, 5),
        *(value for values in (lower, upper, steps) for value in _padded(values, 3)),
        len(tensor_map.sizes),
        buffer.dtype.bytes,
        window is not None,
    )


def _padded(values: tuple[int, ...], length: int) -> tuple[int, ...]:
    return values + (0,) * (length - len(values))


def _rules(tensor_map: TensorMap, address: int) -> list[tuple[bool, str]]:
    sizes, box, window = tensor_map.sizes, tensor_map.box, tensor_map.window
    rules = [
        (len(sizes) in _CORNER_BITS, "it must have 3 to 5 axes"),
        (all(0 < size < 2**32 for size in sizes), "sizes must be from 1 to 2^32 - 1"),
        (
            all(value % 16 == 0 for value in (address, *tensor_map.stride_bytes)),
            "the address and the strides must be multiples of 16 bytes",
        ),
        (all(0 <= it < 2**40 for it in tensor_map.stride_bytes), "strides must be under 2^40"),
        (
            box[0] * tensor_map.buffer.dtype.bytes in (32, 64, 128),
            "the lines of a box must have 32, 64 or 128 bytes",
        ),
        (
            all(0 < extent <= (1024 if window else 256) for extent in box),
            "a box may have 256 elements along an axis, or 1,024 im2col positions",
        ),
    ]
    if window:
        reach = 2 ** (_CORNER_BITS.get(len(sizes), 1) - 1)
        corners = *window.lower, *window.upper
        rules += [
            (all(-reach <= it < reach for it in corners), f"corners must stay within {reach}"),
            (all(0 < step <= 8 for step in window.steps), "steps must be from 1 to 8"),
        ]
    return rules
