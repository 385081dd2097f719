"""CK's forward kernels, which become the implicit GEMM."""

from ckprof.profiler.io.importing.classic import (
    BLOCK_PIPELINE,
    INSTRUCTION,
    SHUFFLE,
    TILE,
    TRANSFERS,
)
from ckprof.profiler.io.importing.convolution import NATIVE, conv_dialect, conv_fields
from ckprof.profiler.io.importing.forms import Form, listed
from ckprof.profiler.io.importing.parameters import Counterpart, Parameters
from ckprof.profiler.io.importing.tiles import block_counterpart
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.ops.conv.implicit_gemm.fwd import ImplicitGemmFwd

_KERNEL = "DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle"
_V3 = f"{_KERNEL}_V3"
_LARGE = "DeviceGroupedConvFwdMultipleD_Xdl_CShuffle_Large_Tensor"

_FOURTEEN = (
    f"{TILE} specialization {INSTRUCTION} vector_size_a vector_size_b vector_size_c {SHUFFLE}"
)
_SIGNATURE = (
    "ndim_spatial layout layout d_layouts layout dtype dtype accumulator shuffle_type d_types "
    "output_type elementwise elementwise fused specialization padding"
)
_BLOCK = f"{TILE} a_k1 b_k1 {INSTRUCTION} {TRANSFERS}"
_LONG = f"{_SIGNATURE} prefetch_stages {_BLOCK} compute_type compute_type scheduler"
_LONG_V3 = f"{_SIGNATURE} {_BLOCK} scheduler pipeline compute_type compute_type direct_load"

_SHORT = Form(listed(_KERNEL, f"{_FOURTEEN} num_groups_to_merge"))
_SHORT_V3 = Form(listed(_V3, f"{_FOURTEEN} {BLOCK_PIPELINE}"))
_SHORT_LARGE = Form(listed(_LARGE, _FOURTEEN), {"split_image": True})
_FORMS = (
    _SHORT,
    _SHORT_V3,
    _SHORT_LARGE,
    Form(listed(_KERNEL, _FOURTEEN)),
    Form(listed(_KERNEL, f"{_LONG} num_groups_to_merge"), {"pipeline": "v1"}, _SHORT),
    Form(listed(_V3, f"{_LONG_V3} num_groups_to_merge"), short=_SHORT_V3),
    Form(listed(_LARGE, _LONG), {"pipeline": "v1", "split_image": True}, _SHORT_LARGE),
    Form(listed("GroupedConvolutionForwardKernel", NATIVE)),
    Form(
        "{tile_h},{tile_w},{filt},{str_h},{str_w},{pad_h},{pad_w},{nbatch},{sub_h},{sub_w},"
        "{in_vec},{out_vec}",
        {"dtype": "fp16"},  # Its file's name gives none, and none is needed to refuse it.
    ),
)


def _translate(ck: Parameters, target: Target) -> Counterpart:
    refuse_unless(
        "tile_h" not in ck, "it tiles one filter's image; ckprof's depthwise kernel finds its own"
    )
    ck.need("output_type", ck.take("dtype"))
    if (fused := ck.take("fused", "PassThrough")) != "PassThrough":
        ck.lose(f"{fused} is dropped: an epilogue is part of the problem, not of the instance")
    return block_counterpart(ImplicitGemmFwd, conv_fields(ck, "tile_n"), ck, target)


DIALECTS = (conv_dialect(ImplicitGemmFwd.op, ("forward", "forward_depthwise"), _translate, _FORMS),)
