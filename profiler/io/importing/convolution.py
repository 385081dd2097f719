"""What CK's strings and files have in common for all three directions of convolution."""

import re
from collections.abc import Callable, Sequence
from typing import get_args

from ckprof.profiler.io.importing.forms import Dialect, Form
from ckprof.profiler.io.importing.parameters import Counterpart, Parameters
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.ops.conv.problem import Layout
from ckprof.registry.reading import Scalar, quoted

NATIVE = (
    "ndim_spatial specialization layout layout d_layouts layout "
    "vector_size_a vector_size_b vector_size_c num_groups_to_merge split_image explicit_gemm "
    "tile_m tile_n tile_k warp_m warp_n warp_k warp_tile_m warp_tile_n warp_tile_k dtype dtype "
    "pipeline scheduler double_smem_buffer num_wave_groups accumulator output_type d_types "
    "fused"
)
"""The parameters of CK Tile's own strings."""
_POINTWISE = "Filter1x1Stride1Pad0"
SPECIALIZATIONS = {
    name: name for name in ("Default", _POINTWISE, "Filter1x1Pad0", "Filter3x3", "OddC")
}
_SWEEP_TILES = {
    "tile_m": (64, 128),
    "tile_n": (64, 128),
    "tile_k": (32,),
    "warp_m": (2,),
    "warp_n": (2,),
    "warp_k": (1,),
    "warp_tile_m": (16,),
    "warp_tile_n": (16,),
    "warp_tile_k": (16,),
}


def conv_dialect(
    op: str,
    variants: Sequence[str],
    translate: Callable[[Parameters, Target], Counterpart],
    forms: Sequence[Form],
) -> Dialect:
    names: dict[str, dict[str, Scalar]] = {name: {} for name in variants}
    return Dialect(op, translate, forms, _layout_named, "NHWGC", names, _SWEEP_TILES)


def _layout_named(word: str) -> str | None:
    """Translate `ndhwgc`, or all tensors' `NHWGC/GKYXC/NHWGK`, for any number of axes."""
    names = [re.sub("Z?Y?X", "YX", re.sub("D?H?W", "HW", each)) for each in word.upper().split("/")]
    activations = {name.replace("K", "C") for name in names if "YX" not in name}
    if len(activations) != 1:
        return None
    layout = activations.pop()
    usual = "GKYXC" if layout.endswith("C") else "GKCYX"
    layout += "".join(f"/{name}" for name in names if "YX" in name and name != usual)
    return layout if layout in get_args(Layout) else None


def conv_fields(ck: Parameters, channel_side: str) -> dict[str, Scalar]:
    """Return the fields that implicit GEMMs share. Merged groups lie along `channel_side`."""
    layout = ck.take("layout")
    refuse_unless(layout in get_args(Layout), f"there is no layout {quoted(layout)}")
    ck.need("elementwise", "PassThrough")
    # An instance takes one to three axes, and transposes other layouts in launches of its own.
    ck.ignore("ndim_spatial", "transpose_vectors", "shuffle_type", "d_layouts", "d_types")
    specialization = ck.word("specialization", SPECIALIZATIONS, "Default")
    if specialization not in ("Default", _POINTWISE):
        ck.lose(f"{specialization} becomes the general kernel, which is compiled for each layer")
    # Split-K always has two stages here: fp32 partial sums, and a launch that adds them.
    ck.ignore("two_stage", "streamk_reduction_strategy", "streamk_persistent")
    if ck.flag("streamk_enabled"):
        ck.lose("stream-K becomes split-K, which is chosen at run time")
    if (groups := ck.size("num_groups_to_merge", 1)) > (room := ck.size(channel_side)):
        ck.lose(f"{groups} merged groups become {room}, as many as one tile holds")
    return {
        "layout": layout,
        "merged_groups": min(groups, room),
        "pointwise": ck.flag("explicit_gemm") or specialization == _POINTWISE,
        "offset_bits": 64 if ck.flag("split_image") else 32,
    }
