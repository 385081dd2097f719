"""PyTorch's global settings that affect a call: determinism, tf32, autocast and autograd."""

from typing import Protocol

import torch
from torch import Tensor

_CAST_TYPES = {torch.float16, torch.bfloat16, torch.float32}


def _autocast_kernel(operator: str, kind: str) -> str:
    return repr(torch.library.get_kernel(f"aten::{operator}", f"Autocast{kind.upper()}"))


# This list varies by version. Operators that autocast leaves alone, such as relu, share a kernel.
_IN_FP32 = {
    (operator, kind)
    for operator in ("layer_norm", "rms_norm", "group_norm", "softmax.int")
    for kind in ("cuda", "cpu")
    if _autocast_kernel(operator, kind) != _autocast_kernel("relu", kind)
}


class PrecisionSettings(Protocol):
    """A part of `torch.backends`, such as `cuda.matmul` or `cudnn.conv`."""

    fp32_precision: str


_CONVOLUTIONS: PrecisionSettings = torch.backends.cudnn.conv
_PRODUCTS: PrecisionSettings = torch.backends.cuda.matmul


def kernel_settings(dtype: torch.dtype | None) -> tuple[object, ...]:
    """The settings that change which of our kernels serves a call."""
    deterministic = torch.are_deterministic_algorithms_enabled()
    if dtype is not torch.float32:
        return (deterministic,)
    return deterministic, convolution_settings().fp32_precision, _PRODUCTS.fp32_precision


def convolution_settings() -> PrecisionSettings:
    """Without cuDNN, PyTorch convolves by matrix products, and so follows their settings."""
    return _CONVOLUTIONS if torch.backends.cudnn.enabled else _PRODUCTS


def autocast_type(tensor: Tensor) -> torch.dtype | None:
    kind = "cuda" if tensor.is_cuda else "cpu"
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None


def autocast(*tensors: Tensor) -> list[Tensor]:
    """Cast the tensors as autocast would for PyTorch's operator. All but the first may be None."""
    if (dtype := autocast_type(tensors[0])) is None:
        return list(tensors)
    return [
        each.to(dtype) if each is not None and each.dtype in _CAST_TYPES else each
        for each in tensors
    ]


def autocast_to_fp32(operator: str, *tensors: Tensor) -> list[Tensor]:
    """Cast the tensors to fp32 if autocast does so for this operator of PyTorch."""
    kind = "cuda" if tensors[0].is_cuda else "cpu"
    if (operator, kind) not in _IN_FP32 or not torch.is_autocast_enabled(kind):
        return list(tensors)
    return [it.float() if it is not None and it.dtype in _CAST_TYPES else it for it in tensors]


def needs_gradient(*tensors: Tensor) -> bool:
    """Any of the tensors may be None."""
    if torch.is_grad_enabled():
        for each in tensors:
            if each is not None and each.requires_grad:
                return True
    return False
