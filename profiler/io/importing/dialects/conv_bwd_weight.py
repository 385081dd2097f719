"""CK's backward-weight kernels, which become the implicit GEMM."""

from ckprof.profiler.io.importing.classic import (
    BLOCK_PIPELINE,
    INSTRUCTION,
    SHUFFLE,
    TILE,
    TRANSFERS,
    UNIVERSAL,
)
from ckprof.profiler.io.importing.convolution import NATIVE, conv_dialect, conv_fields
from ckprof.profiler.io.importing.forms import Form, listed
from ckprof.profiler.io.importing.parameters import Counterpart, Parameters
from ckprof.profiler.io.importing.tiles import block_counterpart
from ckprof.registry.hardware.targets import Target
from ckprof.registry.ops.conv.implicit_gemm.bwd_weight import ImplicitGemmBwdWeight

_KERNEL = "DeviceGroupedConvBwdWeight_Xdl_CShuffle"
_V3 = f"{_KERNEL}V3"
_TWO_STAGE = "DeviceGroupedConvBwdWeightTwoStage_Xdl_CShuffle"
_EXPLICIT = "DeviceGroupedConvBwdWeight_Explicit_Xdl<DeviceBatchedGemmXdlUniversal"

# The first kernel counts its K in packs; the later ones, in the same place, in elements.
_PACKED_TILE = "block_size tile_m tile_n k0"
_REST = (
    "specialization k1 repeat_m repeat_n vector_size_a lds_vector_a vector_size_b lds_vector_b "
    f"{SHUFFLE} vector_size_c"
)
_SIGNATURE = (
    "ndim_spatial layout layout layout dtype output_type dtype accumulator "
    "elementwise fused elementwise specialization"
)
_BLOCK = f"k1 {INSTRUCTION} {TRANSFERS}"
_TYPES = "compute_type compute_type"
_PIPELINED = f"{_SIGNATURE} {TILE} {_BLOCK} scheduler pipeline"
_TRANSPOSES = "transpose_vectors transpose_vectors"

_SHORT = Form(listed(_KERNEL, f"{_PACKED_TILE} {_REST}"))
_SHORT_V3 = Form(listed(_V3, f"{TILE} {_REST}"))
_SHORT_TWO_STAGE = Form(listed(_TWO_STAGE, f"{TILE} {_REST} {BLOCK_PIPELINE} num_groups_to_merge"))
_FORMS = (
    _SHORT,
    _SHORT_V3,
    _SHORT_TWO_STAGE,
    Form(
        listed(_KERNEL, f"{_SIGNATURE} {_PACKED_TILE} {_BLOCK} {_TYPES} {_TRANSPOSES}"),
        {"pipeline": "v1"},
        _SHORT,
    ),
    Form(listed(_V3, f"{_PIPELINED} {_TYPES} direct_load num_groups_to_merge"), short=_SHORT_V3),
    Form(
        listed(_TWO_STAGE, f"{_PIPELINED} num_groups_to_merge {_TYPES} {_TRANSPOSES}"),
        short=_SHORT_TWO_STAGE,
    ),
    Form(f"{_EXPLICIT}<{{padding}}, CRR>{UNIVERSAL}>", {"explicit_gemm": True}),
    Form(
        listed(
            "GroupedConvolutionBackwardWeightKernel",
            f"{NATIVE} streamk_enabled streamk_reduction_strategy streamk_persistent",
        )
    ),
)


def _translate(ck: Parameters, target: Target) -> Counterpart:
    ck.need("fused", "PassThrough")
    fields, dtype = conv_fields(ck, "tile_m"), ck.take("dtype")
    if "output_type" in ck:
        fields["fp32_weights"] = ck.take("output_type") == "fp32" and ck.dtype().bits < 32
        ck.need("output_type", "fp32" if fields["fp32_weights"] else dtype)
    return block_counterpart(ImplicitGemmBwdWeight, fields, ck, target)


DIALECTS = (
    conv_dialect(ImplicitGemmBwdWeight.op, ("bwd_weight", "backward_weight"), _translate, _FORMS),
)
