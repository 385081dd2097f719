"""Grouped convolution."""

from typing import Any

from ckprof.registry.core.instance import Instance
from ckprof.registry.core.operation import Operation
from ckprof.registry.hardware.dtypes import DTYPES, FP16
from ckprof.registry.ops.conv.ck_tile import CkTileBwdData, CkTileBwdWeight, CkTileFwd
from ckprof.registry.ops.conv.halo.depthwise import (
    DepthwiseBwdData,
    DepthwiseBwdWeight,
    DepthwiseFwd,
)
from ckprof.registry.ops.conv.halo.direct import DirectBwdData, DirectFwd
from ckprof.registry.ops.conv.halo.direct_gradient import DirectBwdWeight
from ckprof.registry.ops.conv.hopper.data import HopperBwdData, HopperFwd
from ckprof.registry.ops.conv.hopper.weight import HopperBwdWeight
from ckprof.registry.ops.conv.implicit_gemm.bwd_data import ImplicitGemm
from ckprof.registry.ops.conv.implicit_gemm.bwd_weight import ImplicitGemmBwdWeight
from ckprof.registry.ops.conv.implicit_gemm.fwd import ImplicitGemmFwd
from ckprof.registry.ops.conv.pointwise.hopper import (
    HopperPointwiseBwdData,
    HopperPointwiseBwdWeight,
    HopperPointwiseFwd,
)
from ckprof.registry.ops.conv.pointwise.portable import (
    PointwiseBwdData,
    PointwiseBwdWeight,
    PointwiseFwd,
)
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvBwdWeightProblem,
    ConvFwdProblem,
    ConvProblem,
)

_SAMPLES: tuple[dict[str, Any], ...] = (
    {"g": 18, "k": 8, "c": 8, "filter": (3, 3), "input": (9, 13), "left_pads": (1, 1)},
    {"g": 40, "k": 1, "c": 1, "filter": (3, 3), "input": (13, 10), "left_pads": (1, 1)},
    {"g": 12, "k": 4, "c": 4, "filter": (3, 2), "input": (11, 14), "strides": (2, 2)},
    {"g": 2, "k": 80, "c": 48, "filter": (1, 1), "input": (7, 11)},
    {"g": 1, "k": 32, "c": 3, "filter": (3, 3), "input": (21, 34), "strides": (2, 2)},
    {"g": 1, "k": 80, "c": 48, "filter": (1, 1), "input": (8, 9), "layout": "NGCHW"},
    {"g": 40, "k": 1, "c": 1, "filter": (3, 3), "input": (13, 10), "layout": "NGCHW"},
)
_PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    ConvFwdProblem.op: {
        **{f"{ConvFwdProblem.op}_{name}": {"fusion": name} for name in ("clamp", "bias_clamp")},
        "conv_fwd": {},
        "conv_fwd_bias_relu": {"fusion": "bias_relu"},
    },
    ConvBwdDataProblem.op: {"conv_bwd_data": {}},
}


def _operation(problem: type[ConvProblem], *kernels: type[Instance[Any]]) -> Operation:
    presets = _PRESETS.get(problem.op, {})
    return Operation(
        problem=problem,
        kernels=kernels,
        aliases=(f"{problem.op}_tile", *presets),
        presets=presets,
        example=problem(
            dtype=FP16, g=32, n=128, k=8, c=8, filter=(3, 3), input=(28, 28), left_pads=(1, 1)
        ),
        example_name="ResNeXt-50 conv3",
        samples=(
            *(
                problem(dtype=DTYPES[name], n=3, **sample)
                for name in problem.dtypes
                for sample in _SAMPLES
            ),
            *(
                problem(dtype=FP16, n=3, layout=layout, **_SAMPLES[0])
                for layout in ("NGCHW", "GNHWC")
            ),
        ),
    )


OPERATIONS = (
    _operation(
        ConvBwdDataProblem,
        ImplicitGemm,
        DirectBwdData,
        DepthwiseBwdData,
        HopperBwdData,
        PointwiseBwdData,
        HopperPointwiseBwdData,
        CkTileBwdData,
    ),
    _operation(
        ConvFwdProblem,
        ImplicitGemmFwd,
        DirectFwd,
        DepthwiseFwd,
        HopperFwd,
        PointwiseFwd,
        HopperPointwiseFwd,
        CkTileFwd,
    ),
    _operation(
        ConvBwdWeightProblem,
        ImplicitGemmBwdWeight,
        DirectBwdWeight,
        DepthwiseBwdWeight,
        HopperBwdWeight,
        PointwiseBwdWeight,
        HopperPointwiseBwdWeight,
        CkTileBwdWeight,
    ),
)
