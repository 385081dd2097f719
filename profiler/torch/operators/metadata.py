"""Tensor metadata: the shape, strides, type and device that a kernel is chosen for."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ckprof.profiler.torch.operators.settings import PrecisionSettings
from ckprof.registry.errors import InputError, refuse_unless

_TYPE_NAMES = {torch.float16: "fp16", torch.bfloat16: "bf16", torch.float32: "fp32"}


class TensorMeta(NamedTuple):
    """A tensor without its memory. Under `torch.compile` its sizes may be symbols."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        return cls(tuple(tensor.shape), tensor.stride(), tensor.dtype, tensor.device)

    def packed(self, shape: Sequence[int], order: Sequence[int] = ()) -> Self:
        """A dense tensor of this type and device. `order` lists the axes, outermost first."""
        strides, step = [0] * len(shape), 1
        for axis in reversed(order or range(len(shape))):
            strides[axis], step = step, step * torch.sym_max(shape[axis], 1)
        return self._replace(shape=tuple(shape), strides=tuple(strides))

    def has_layout_of(self, other: "TensorMeta") -> bool:
        """Compare the strides, except those of axes of length 1, which have no effect."""
        axes = zip(self.shape, self.strides, other.strides, strict=True)
        return all(length == 1 or ours == theirs for length, ours, theirs in axes)

    @property
    def mT(self) -> Self:  # noqa: N802
        """The last two axes change places, as in `Tensor.mT`."""
        shape, strides = ((*it[:-2], it[-1], it[-2]) for it in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def view_of(self, tensor: Tensor) -> Tensor:
        """Read a tensor's memory, from its first element on, in this shape and layout."""
        return tensor.as_strided(self.shape, self.strides)

    def empty(self) -> Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=self.device)

    def copy_of(self, tensor: Tensor) -> Tensor:
        """Copy `tensor` into this layout. An axis of stride 0 is written only once."""
        once = tuple(slice(None if stride else 1) for stride in self.strides)
        copy = self.empty()
        # On the CPU, PyTorch's copy from fp16 to fp32 ignores the negative bit.
        copy[once] = tensor[once].resolve_neg()
        return copy

    def random(self, generator: torch.Generator) -> Tensor:
        axes = zip(self.shape, self.strides, strict=True)
        span = 1 + sum((length - 1) * stride for length, stride in axes)
        flat = torch.empty(span, device=self.device).uniform_(-1, 1, generator=generator)
        return flat.to(self.dtype).as_strided(self.shape, self.strides)

    @property
    def is_on_nvidia(self) -> bool:
        return self.device.type == "cuda" and not torch.version.hip

    def type_name(self, settings: PrecisionSettings | None = None) -> str:
        """The name of the type in ckprof. `settings` may allow fp32 to be multiplied as tf32."""
        refuse_unless(self.dtype in _TYPE_NAMES, f"ckprof.torch has no kernels for {self.dtype}")
        if self.dtype == torch.float32 and self.is_on_nvidia and settings:
            return "tf32" if settings.fp32_precision == "tf32" else "fp32"
        return _TYPE_NAMES[self.dtype]

    def require(self, name: str, wanted: "TensorMeta") -> None:
        for part in ("shape", "dtype", "device"):
            if (found := getattr(self, part)) != (needed := getattr(wanted, part)):
                raise InputError(f"{name} has {part} {found}, but the call needs {needed}")
