"""Tensors as NumPy holds them, and as other libraries share them through DLPack."""

import ctypes
import sys
from collections.abc import Callable, Hashable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ckprof.registry.core.problem import Array, Tensor, packed_strides

ALIGNMENT = 16
"""Kernels take tensors that start on a multiple of this many bytes."""
HOST = 1
DLPACK_KINDS = {"cuda": 2, "hip": 10}
_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BOOL_CODE = 6
_FP8_NAMES = dict(enumerate(("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"), start=10))


def logical_view(flat: Array, tensor: Tensor) -> Array:
    """The tensor's shape and strides, laid over an array of its `span` elements."""
    strides = tuple(stride * flat.itemsize for stride in tensor.strides)
    return np.ndarray(tensor.shape, flat.dtype, flat.view(np.uint8).data, strides=strides)


def same_layout(tensor: Tensor, strides: tuple[int, ...]) -> bool:
    """Whether the strides are the tensor's. Libraries give axes of length 1 arbitrary strides."""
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


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DeviceArray(NamedTuple):
    """Another library's array, as its DLPack capsule describes it."""

    address: int
    capsule: object
    """Keeps the array's memory alive."""
    device: tuple[int, int]
    type_code: int
    bits: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def dtype_name(self) -> str:
        if self.type_code == _BOOL_CODE:
            return "bool"
        if self.type_code in _FP8_NAMES:
            return f"float8_{_FP8_NAMES[self.type_code]}"
        return f"{_TYPE_NAMES.get(self.type_code, 'unknown')}{self.bits}"

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.bits // 8


def from_dlpack(array: Any, stream: int) -> DeviceArray:
    """Export an array without copying it. Its library makes `stream` wait for its pending work."""
    capsule = array.__dlpack__(stream=stream or None)
    found = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    shape = tuple(found.shape[: found.ndim])
    strides = tuple(found.strides[: found.ndim]) if found.strides else packed_strides(shape)
    address, device = (found.data or 0) + found.byte_offset, (found.device_type, found.device_id)
    return DeviceArray(address, capsule, device, found.code, found.bits, shape, strides)


class _ExchangeApi(ctypes.Structure):
    """DLPack's table of a library's C functions."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("older_table", ctypes.c_void_p),
        ("conversions", ctypes.c_void_p * 4),
        ("current_work_stream", ctypes.c_void_p),
    )


def stream_reader(array_type: Any, spec: str) -> Callable[[], int]:
    """A function that gives a library's current stream on a GPU, such as `cuda:0`.

    It takes a fraction of the time of `torch.cuda.current_stream`, which is as slow as a launch.
    """
    table = _capsule_pointer(array_type.__dlpack_c_exchange_api__, b"dlpack_exchange_api")
    ask = ctypes.PYFUNCTYPE(ctypes.c_int)(_ExchangeApi.from_address(table).current_work_stream)
    kind, _, number = spec.partition(":")
    device_type, index, one_pointer = DLPACK_KINDS[kind], int(number), ctypes.c_uint64 * 1

    def current() -> int:
        ask(device_type, index, stream := one_pointer())
        return int(stream[0])

    return current


def pending_operation(array: Any) -> str | None:
    """PyTorch can mark a view as negated or conjugated, and leave its memory as it was."""
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return "neg" if array.is_neg() else "conj" if array.is_conj() else None
    return None


def signature_of(array: Any, stream: int) -> tuple[Hashable, int, object]:
    """Returns a hashable key (device, dtype, shape, strides), the data pointer and the owner.

    A PyTorch tensor whose current stream is `stream` is read directly. Its DLPack export is slow,
    and is needed only to make one stream wait for another.
    """
    pending = pending_operation(array)
    if (torch := sys.modules.get("torch")) and type(array) is torch.Tensor and array.is_cuda:
        place = array.get_device()
        current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        if current_stream and current_stream(place) == stream:
            flags = array.requires_grad, pending
            return (place, array.dtype, array.shape, array.stride(), flags), array.data_ptr(), array
    address, capsule, *metadata = from_dlpack(array, stream)
    return (*metadata, pending), address, capsule
