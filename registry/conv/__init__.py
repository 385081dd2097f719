"""Grouped convolution."""

from typing import Any

from ckprof.registry.conv.depthwise import Depthwise
from ckprof.registry.conv.direct import Direct
from ckprof.registry.conv.hopper_data import HopperBwdData, HopperFwd
from ckprof.registry.conv.hopper_weight import HopperBwdWeight
from ckprof.registry.conv.implicit_gemm import ImplicitGemm
from ckprof.registry.conv.problem import (
    ConvBwdDataProblem,
    ConvBwdWeightProblem,
    ConvFwdProblem,
    ConvProblem,
)
from ckprof.registry.dtypes import BF16, FP16, FP32, TF32
from ckprof.registry.instance import Instance
from ckprof.registry.operation import Operation

_SAMPLES: tuple[dict[str, Any], ...] = (
    {"g": 18, "k": 8, "c": 8, "filter": (3, 3), "input": (9, 13), "left_pads": (1, 1)},
    {"g": 40, "k": 1, "c": 1, "filter": (3, 3), "input": (13, 10), "left_pads": (1, 1)},
    {"g": 12, "k": 4, "c": 4, "filter": (3, 2), "input": (11, 14), "strides": (2, 2)},
    {"g": 2, "k": 72, "c": 40, "filter": (1, 1), "input": (7, 11)},
)


def _operation(problem: type[ConvProblem], *kernels: type[Instance[Any]]) -> Operation:
    return Operation(
        problem=problem,
        kernels=kernels,
        aliases=(f"{problem.op}_tile",),
        example=problem(
            dtype=FP16, g=32, n=128, k=8, c=8, filter=(3, 3), input=(28, 28), left_pads=(1, 1)
        ),
        example_name="ResNeXt-50 conv3",
        samples=tuple(
            problem(dtype=dtype, n=3, **sample)
            for dtype in (FP16, BF16, FP32, TF32)
            for sample in _SAMPLES
        ),
    )


OPERATIONS = (
    _operation(ConvBwdDataProblem, ImplicitGemm, Direct, Depthwise, HopperBwdData),
    _operation(ConvFwdProblem, HopperFwd),
    _operation(ConvBwdWeightProblem, HopperBwdWeight),
)
