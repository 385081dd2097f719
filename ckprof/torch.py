"""ckprof for PyTorch: a model's workload, our kernels as operators, and swapping them in.

The operators are `torch.library` operators with autograd, and follow autocast. Each call is served
by what `select` chooses, which has passed a check unless the call says `check=False`. Tensors on
the CPU run on the emulator.
"""

from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path

import torch

from ckprof.profiler.torch.models import forwards, swapping, tracing, workload_file
from ckprof.profiler.torch.models.steps import ModelStep
from ckprof.profiler.torch.operators import eager, kernels, normalisation
from ckprof.profiler.torch.operators.attention import Attention
from ckprof.profiler.torch.operators.convolution import Convolution
from ckprof.profiler.torch.operators.matmul import Matmul
from ckprof.profiler.torch.operators.softmax import Softmax
from ckprof.registry.errors import InputError

__all__ = [
    "attention",
    "batch_norm",
    "capture",
    "convolution",
    "group_norm",
    "launches",
    "layer_norm",
    "matmul",
    "rms_norm",
    "softmax",
    "swap",
    "unswap",
]


def capture(
    model: torch.nn.Module,
    inputs: object,
    path: str | PathLike[str] | None = None,
    *,
    force: bool = False,
) -> str:
    """Return the model's problems as a workload for `--from` or `parse`, and write it to `path`.

    `inputs` is one argument, a tuple of them, or a dict of named ones. The model runs once and is
    left as it was. In training mode, the gradients that it needs are problems too.

    Without `force`, an existing file is replaced only if `capture` wrote it, nobody has edited it
    since, and the model has problems.
    """
    calls = tracing.trace(ModelStep(model, inputs))
    text = workload_file.marked(tracing.workload_of(calls))
    if path is not None:
        has_problems = any(call.problems for call in calls)
        workload_file.write(Path(path), text, has_problems=has_problems, force=force)
    return text


def swap(
    model: torch.nn.Module,
    inputs: object = (),
    *,
    step: Callable[[], object] | None = None,
    layers: Iterable[str] | None = None,
    top: int = 4,
    min_gain_us: float | None = 0.0,
    wall_clock: bool = True,
    budget_s: float | None = None,
    progress: bool = True,
) -> swapping.Swap:
    """Let our kernels serve the model's calls, where that makes its whole step faster.

    Call it as the model will be called: in its mode, under its autocast, with `inputs` of its
    shapes, or with your own `step`. `layers` has names or globs. The `top` best-looking candidates
    of each problem are tried if the store has no winner. That winner must save `min_gain_us` a call
    against PyTorch's own kernel; with None it is swapped in untimed. `wall_clock=False` decides by
    those races alone. The result has `.decisions`, `.hits`, `.misses` and `.undo()`.
    """
    settings = swapping.Settings(layers, top, min_gain_us, wall_clock, budget_s, progress)
    return swapping.swap(ModelStep(model, inputs, step), settings)


def unswap(model: torch.nn.Module) -> None:
    """Give all of a model's layers back to PyTorch, even if it is a copy of a swapped model."""
    for module in model.modules():
        forwards.uninstall(module)


def launches() -> int:
    """How many calls our kernels have served in this process. A graph's replays are not counted."""
    return kernels.launches()


def convolution(
    input: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    *,
    transposed: bool = False,
    output_padding: int | Sequence[int] = 0,
    check: bool = True,
) -> torch.Tensor:
    """As `torch.nn.functional.conv1d`, `conv2d` and `conv3d`, or their transposes."""
    pads = output_padding if isinstance(output_padding, Sequence) else [output_padding]
    if any(pads) and not transposed:
        raise InputError("output_padding needs transposed=True")
    extra = output_padding if transposed else None
    return eager.call(
        Convolution, check, input, weight, bias, stride, padding, dilation, groups, extra
    )


def matmul(
    a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor | None = None, *, check: bool = True
) -> torch.Tensor:
    """As `torch.matmul`. `bias` is added to each row before it is rounded."""
    return eager.call(Matmul, check, a, b, bias)


def attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    check: bool = True,
) -> torch.Tensor:
    """As `scaled_dot_product_attention` on [b, h, s, d]. Key and value may have fewer heads."""
    return eager.call(Attention, check, query, key, value, attn_mask, 0.0, is_causal, scale)


def layer_norm(
    input: torch.Tensor,
    normalized_shape: Sequence[int],
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    eps: float = 1e-5,
    *,
    check: bool = True,
) -> torch.Tensor:
    """As `torch.nn.functional.layer_norm`."""
    return eager.call(normalisation.layer_norm, check, input, normalized_shape, weight, bias, eps)


def rms_norm(
    input: torch.Tensor,
    normalized_shape: Sequence[int],
    weight: torch.Tensor | None = None,
    eps: float | None = None,
    *,
    check: bool = True,
) -> torch.Tensor:
    """As `torch.nn.functional.rms_norm`."""
    return eager.call(normalisation.rms_norm, check, input, normalized_shape, weight, eps)


def group_norm(
    input: torch.Tensor,
    num_groups: int,
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    eps: float = 1e-5,
    *,
    check: bool = True,
) -> torch.Tensor:
    """As `torch.nn.functional.group_norm`. A channels-last input stays so."""
    return eager.call(normalisation.group_norm, check, input, num_groups, weight, bias, eps)


def batch_norm(
    input: torch.Tensor,
    running_mean: torch.Tensor | None,
    running_var: torch.Tensor | None,
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    check: bool = True,
) -> torch.Tensor:
    """As `torch.nn.functional.batch_norm`. In training it updates the running statistics."""
    tensors = input, weight, bias, running_mean, running_var
    return eager.call(normalisation.batch_norm, check, *tensors, training, momentum, eps)


def softmax(
    input: torch.Tensor,
    dim: int | None = None,
    dtype: torch.dtype | None = None,
    *,
    check: bool = True,
) -> torch.Tensor:
    """As `torch.nn.functional.softmax`."""
    return eager.call(Softmax, check, input, dim, dtype)
