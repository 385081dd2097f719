"""Every use of PyTorch's private interfaces, each with the reason for it."""

from collections.abc import Callable, Sequence
from types import FunctionType

import torch


def current_stream(device: torch.device) -> int:
    """`torch.cuda.current_stream` builds an object, which takes as long as a launch."""
    return int(torch._C._cuda_getCurrentRawStream(device.index))


def in_dispatch_mode() -> bool:
    """No public function says whether a `TorchDispatchMode` is active."""
    return bool(torch._C._len_torch_dispatch_stack())


def in_func_transform() -> bool:
    """No public function says whether a transform of `torch.func` is active."""
    return bool(torch._C._are_functorch_transforms_active())


def copy_each(targets: Sequence[torch.Tensor], sources: Sequence[torch.Tensor]) -> None:
    """The public `copy_` takes a launch for each tensor, where this takes one for all."""
    torch._foreach_copy_(targets, sources)


def has_autocast_rule(operator: str, device_type: str) -> bool:
    """No public function says which operators autocast changes, and the list varies by version."""
    key = f"Autocast{device_type.upper()}"
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{operator}", key))


def without_override(function: FunctionType) -> Callable[..., object]:
    """Copy a function of `torch.nn.functional` so that a mode sees the calls inside it.

    The original hands itself to a `TorchFunctionMode` as a single call. The public way around
    that, `redispatch_function`, is missing from the oldest PyTorch that ckprof supports.
    """
    tests = (f"has_torch_function{ending}" for ending in ("", "_unary", "_variadic"))
    names = {**function.__globals__, **dict.fromkeys(tests, lambda *tensors: False)}
    return FunctionType(function.__code__, names, function.__name__, function.__defaults__)
