"""Fused attention, forward and backward."""

from itertools import product
from typing import Any

from ckprof.registry.core.operation import Operation
from ckprof.registry.hardware.dtypes import BF16
from ckprof.registry.ops.fmha.ck_tile import CkTileForward
from ckprof.registry.ops.fmha.hopper.backward import HopperBackward
from ckprof.registry.ops.fmha.hopper.forward import HopperForward
from ckprof.registry.ops.fmha.problem import Attention, BackwardAttention, ForwardAttention
from ckprof.registry.ops.fmha.tiled.backward import TiledBackward
from ckprof.registry.ops.fmha.tiled.forward import TiledForward

FUSED_GEMMS = "batched_gemm_softmax_gemm"
_COLUMNS = {
    "batch": "b",
    "heads": "h",
    "kv_heads": "h_k",
    "seqlen_q": "s",
    "seqlen_k": "s_k",
    "hdim": "d",
    "hdim_v": "d_v",
}
_HEAD_SIZES = (32, 64, 128, 256, 48, 96, 192)


def _samples(model: type[Attention]) -> tuple[Attention, ...]:
    """The samples' lengths are whole tiles, so that instances without padding support them too."""
    sizes: dict[str, Any] = {"b": 1, "h": 1, "h_k": 1, "s": 256, "s_k": 256}
    return tuple(
        model.model_construct(dtype=dtype, d=size, d_v=size, **sizes)
        for dtype, size in product(model.dtypes, _HEAD_SIZES)
    )


_EXAMPLE: dict[str, Any] = {"dtype": BF16, "b": 1, "h": 24, "s": 4096, "d": 128}

OPERATIONS = (
    Operation(
        problem=ForwardAttention,
        kernels=(TiledForward, HopperForward, CkTileForward),
        aliases=("tile_example_fmha_fwd", FUSED_GEMMS),
        columns=_COLUMNS,
        stands_for=(BackwardAttention.op,),
        example=ForwardAttention(**_EXAMPLE),
        example_name="a diffusion transformer's attention",
        samples=_samples(ForwardAttention),
    ),
    Operation(
        problem=BackwardAttention,
        kernels=(TiledBackward, HopperBackward),
        aliases=("tile_example_fmha_bwd",),
        columns=_COLUMNS,
        example=BackwardAttention(**_EXAMPLE),
        example_name="a diffusion transformer's attention",
        samples=_samples(BackwardAttention),
    ),
)
