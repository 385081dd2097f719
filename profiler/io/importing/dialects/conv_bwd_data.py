"""CK's backward-data kernels, which become the implicit GEMM."""

from ckprof.profiler.io.importing.classic import INSTRUCTION, SHUFFLE, TILE, TRANSFERS
from ckprof.profiler.io.importing.convolution import NATIVE, conv_dialect, conv_fields
from ckprof.profiler.io.importing.forms import Form, listed
from ckprof.profiler.io.importing.parameters import Counterpart, Parameters
from ckprof.profiler.io.importing.tiles import block_counterpart
from ckprof.registry.hardware.targets import Target
from ckprof.registry.ops.conv.implicit_gemm.bwd_data import ImplicitGemm

_KERNEL = "DeviceGroupedConvBwdDataMultipleD_Xdl_CShuffle"
_SHORT = Form(
    listed(
        f"{_KERNEL}_v1",
        f"{TILE} a_k1 b_k1 specialization {INSTRUCTION} vector_size_a vector_size_b {SHUFFLE}",
    )
)
_LONG = Form(
    listed(
        _KERNEL,
        "ndim_spatial layout layout d_layouts layout dtype dtype accumulator d_types output_type "
        "elementwise elementwise fused specialization pad_m pad_n prefetch_stages "
        f"{TILE} a_k1 b_k1 {INSTRUCTION} {TRANSFERS} prefetch_stages scheduler "
        "compute_type compute_type transpose_vectors transpose_vectors",
    ),
    implied={"pipeline": "v1"},
    short=_SHORT,
)
_NATIVE = Form(listed("GroupedConvolutionBackwardDataKernel", NATIVE))


def _translate(ck: Parameters, target: Target) -> Counterpart:
    ck.need("output_type", ck.take("dtype"))
    ck.need("fused", "PassThrough")
    return block_counterpart(ImplicitGemm, conv_fields(ck, "tile_n"), ck, target)


DIALECTS = (
    conv_dialect(
        ImplicitGemm.op, ("bwd_data", "backward_data"), _translate, (_SHORT, _LONG, _NATIVE)
    ),
)
