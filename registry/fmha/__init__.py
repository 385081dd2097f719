"""Fused attention, forward and backward."""

from itertools import product
from typing import Any

from ckprof.registry.dtypes import BF16
from ckprof.registry.fmha.problem import Attention, BackwardAttention, ForwardAttention
from ckprof.registry.operation import Operation

_HEAD_SIZES = (32, 64, 128, 256, 48, 96, 192)


def _samples(model: type[Attention]) -> tuple[Attention, ...]:
    """Their lengths are whole tiles, so instances without padding take them too."""
    sizes: dict[str, Any] = {"b": 1, "h": 1, "h_k": 1, "s": 256, "s_k": 256}
    return tuple(
        model.model_construct(dtype=dtype, d=size, d_v=size, **sizes)
        for dtype, size in product(model.dtypes, _HEAD_SIZES)
    )


_EXAMPLE: dict[str, Any] = {"dtype": BF16, "b": 1, "h": 24, "s": 4096, "d": 128}

OPERATIONS = (
    Operation(
        problem=ForwardAttention,
        kernels=(),
        aliases=("tile_example_fmha_fwd",),
        example=ForwardAttention(**_EXAMPLE),
        example_name="a diffusion transformer's attention",
        samples=_samples(ForwardAttention),
    ),
    Operation(
        problem=BackwardAttention,
        kernels=(),
        aliases=("tile_example_fmha_bwd",),
        example=BackwardAttention(**_EXAMPLE),
        example_name="a diffusion transformer's attention",
        samples=_samples(BackwardAttention),
    ),
)
