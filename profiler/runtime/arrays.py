"""Tensors as NumPy holds them, and as other libraries lend them through DLPack."""

import ctypes
import struct
import sys
from collections.abc import Hashable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from ckprof.registry.core.problem import Array, Tensor, packed_strides

ALIGNMENT = 16
"""Kernels take tensors that start on a multiple of this many bytes."""
HOST = 1
DLPACK_KINDS = {"cuda": 2, "hip": 10}
_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_FP8_NAMES = dict(enumerate(("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"), start=10))


def logical_view(flat: Array, tensor: Tensor) -> Array:
    """The tensor's shape and strides, laid over an array of its `span` elements."""
    strides = tuple(stride * flat.itemsize for stride in tensor.strides)
    return np.ndarray(tensor.shape, flat.dtype, flat.view(np.uint8).data, strides=strides)


def same_layout(tensor: Tensor, strides: tuple[int, ...]) -> bool:
    """The stride of an axis of length 1 means nothing, and libraries fill it in as they like."""
    triples = zip(tensor.shape, tensor.strides, strides, strict=True)
    return not tensor.size or all(length == 1 or ours == theirs for length, ours, theirs in triples)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_HEAD = struct.Struct("P8si4sPPQ")
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True)
class DeviceArray:
    """Another library's array. The capsule keeps its memory alive and frees nothing of ours."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype_name: str
    nbytes: int
    capsule: object


def borrow(array: Any, stream: int) -> DeviceArray:
    """Describe a DLPack array, whose library orders its pending work before `stream`."""
    capsule = array.__dlpack__(stream=stream or None)
    found = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    shape = tuple(found.shape[: found.ndim])
    return DeviceArray(
        address=(found.data or 0) + found.byte_offset,
        shape=shape,
        strides=tuple(found.strides[: found.ndim]) if found.strides else packed_strides(shape),
        dtype_name=f"float8_{_FP8_NAMES[found.code]}"
        if found.code in _FP8_NAMES
        else f"{_TYPE_NAMES.get(found.code, 'unknown')}{found.bits}",
        nbytes=prod(shape) * found.bits // 8,
        capsule=capsule,
    )


def pending_operation(array: Any) -> str | None:
    """PyTorch can mark a view as negated or conjugated, and leave its memory as it was."""
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return "neg" if array.is_neg() else "conj" if array.is_conj() else None
    return None


def glance(array: Any, stream: int) -> tuple[Hashable, int, object]:
    """All that `borrow` reads but the address, in a form that only compares; the address; and what
    keeps the memory alive.

    PyTorch's DLPack export is written in Python, and is needed only to order two streams.
    """
    pending = pending_operation(array)
    if (torch := sys.modules.get("torch")) and type(array) is torch.Tensor and array.is_cuda:
        place = array.get_device()
        current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        if current_stream and current_stream(place) == stream:
            flags = array.requires_grad, pending
            return (place, array.dtype, array.shape, array.stride(), flags), array.data_ptr(), array
    capsule = array.__dlpack__(stream=stream or None)
    head = ctypes.string_at(_capsule_pointer(capsule, b"dltensor"), _HEAD.size)
    data, place, ndim, dtype, shape, strides, offset = _HEAD.unpack(head)
    shape = ctypes.string_at(shape, 8 * ndim)
    strides = strides and ctypes.string_at(strides, 8 * ndim)
    return (place, dtype, shape, strides, pending), data + offset, capsule
