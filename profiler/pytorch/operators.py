"""What convolution, matmul and attention share: their registration, and how a swap sees them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import torch

from ckprof.profiler.pytorch.looks import Look, Tensor
from ckprof.registry.errors import UnsupportedError
from ckprof.registry.problem import Problem

Served = tuple[bool, ...]
"""For each of a call's directions, whether our kernel serves it."""

_LIBRARY = torch.library.Library("ckprof", "DEF")


class Step(NamedTuple):
    """The part of a call that is swapped, or left, as one."""

    direction: str
    problems: tuple[Problem, ...]
    operands: tuple[Look, ...]
    ours: Callable[..., object]
    theirs: Callable[..., object]
    """PyTorch's own way. Both take tensors of the operands' looks."""


class Call(Protocol):
    """Made from the arguments of a PyTorch function. It raises `UnsupportedError` if it must."""

    directions: tuple[str, ...]

    def steps(self) -> list[Step]:
        """Those that this call leads to, given what needs gradients."""

    def run(self, served: Served) -> Tensor: ...


def _no_second_derivative(context: Any, *gradients: Tensor) -> None:
    raise UnsupportedError("ckprof's convolution and attention have no second derivative")


def define(
    schema: str,
    compute: Callable[..., Any],
    fake: Callable[..., Any],
    backward: Callable[..., Sequence[Tensor] | None] = _no_second_derivative,
    save: Callable[..., None] | None = None,
) -> Callable[..., Any]:
    """An operator of `torch.ops.ckprof`."""
    name = _LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    _LIBRARY.impl(name, compute, "CompositeExplicitAutograd")
    operator: Callable[..., Any] = getattr(torch.ops.ckprof, name).default
    torch.library.register_fake(operator, fake, lib=_LIBRARY)
    torch.library.register_autograd(operator, backward, setup_context=save, lib=_LIBRARY)
    return operator
