"""Grouped convolution."""

from ckprof.registry.conv.problem import ConvBwdDataProblem
from ckprof.registry.dtypes import FP16
from ckprof.registry.operation import Operation

OPERATIONS = (
    Operation(
        problem=ConvBwdDataProblem,
        kernels=(),
        aliases=("grouped_conv_bwd_data_tile",),
        example=ConvBwdDataProblem(
            dtype=FP16, g=32, n=128, k=8, c=8, filter=(3, 3), input=(28, 28), left_pads=(1, 1)
        ),
        example_name="ResNeXt-50 conv3",
    ),
)
