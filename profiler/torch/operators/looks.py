"""All that decides a kernel about a tensor, and about PyTorch's settings."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import torch

from ckprof.registry.errors import InputError, refuse_unless

Tensor: TypeAlias = Any
"""A `torch.Tensor`. PyTorch is optional, so the type checker does not read it."""

_TYPE_NAMES = {torch.float16: "fp16", torch.bfloat16: "bf16", torch.float32: "fp32"}


class Look(NamedTuple):
    """A tensor without its memory. Under `torch.compile` its sizes may be symbols."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        return cls(tuple(tensor.shape), tensor.stride(), tensor.dtype, tensor.device)

    def packed(self, shape: Sequence[int], order: Sequence[int] = ()) -> Self:
        """Of this type and device, without gaps. `order` has the axes from slowest to fastest."""
        strides, step = [0] * len(shape), 1
        for axis in reversed(order or range(len(shape))):
            strides[axis], step = step, step * torch.sym_max(shape[axis], 1)
        return self._replace(shape=tuple(shape), strides=tuple(strides))

    def lies_as(self, other: "Look") -> bool:
        """The stride of an axis of length 1 means nothing."""
        axes = zip(self.shape, self.strides, other.strides, strict=True)
        return all(length == 1 or ours == theirs for length, ours, theirs in axes)

    def empty(self) -> Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=self.device)

    def copy_of(self, tensor: Tensor) -> Tensor:
        """An axis of stride 0 has one place in memory, which is written once."""
        once = tuple(slice(None if stride else 1) for stride in self.strides)
        copy = self.empty()
        copy[once] = tensor[once]
        return copy

    def random(self, generator: torch.Generator) -> Tensor:
        axes = zip(self.shape, self.strides, strict=True)
        span = 1 + sum((length - 1) * stride for length, stride in axes)
        flat = torch.empty(span, device=self.device).uniform_(-1, 1, generator=generator)
        return flat.to(self.dtype).as_strided(self.shape, self.strides)

    @property
    def is_on_nvidia(self) -> bool:
        return self.device.type == "cuda" and not torch.version.hip

    def type_name(self, settings: Any = None) -> str:
        """`settings` is the part of `torch.backends` that may let fp32 be multiplied as tf32."""
        refuse_unless(self.dtype in _TYPE_NAMES, f"ckprof.torch has no kernels for {self.dtype}")
        rounds = settings and self.is_on_nvidia
        if rounds and self.dtype == torch.float32 and settings.fp32_precision == "tf32":
            return "tf32"
        return _TYPE_NAMES[self.dtype]

    def require(self, name: str, wanted: "Look") -> None:
        for part in ("shape", "dtype", "device"):
            if (found := getattr(self, part)) != (needed := getattr(wanted, part)):
                raise InputError(f"{name} has {part} {found}, but the call needs {needed}")


def kernel_settings(dtype: torch.dtype) -> tuple[object, ...]:
    """Those of PyTorch's settings that change which of our kernels serves a call."""
    deterministic = torch.are_deterministic_algorithms_enabled()
    if dtype != torch.float32:
        return (deterministic,)
    matmul = torch.backends.cuda.matmul
    return deterministic, convolution_settings().fp32_precision, matmul.fp32_precision


def convolution_settings() -> Any:
    """Without cuDNN, PyTorch convolves by matrix products, and so follows their settings."""
    backends = torch.backends
    return backends.cudnn.conv if backends.cudnn.enabled else backends.cuda.matmul


def autocast_type(tensor: Tensor) -> torch.dtype | None:
    kind = "cuda" if tensor.is_cuda else "cpu"
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None


def autocast(*tensors: Tensor) -> list[Tensor]:
    """As autocast would hand them to PyTorch's own operator. All but the first may be None."""
    if (dtype := autocast_type(tensors[0])) is None:
        return list(tensors)
    return [
        each.to(dtype) if each is not None and each.dtype in _TYPE_NAMES else each
        for each in tensors
    ]


def needs_gradient(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
