"""Pooling. One operation covers ckProfiler's max_pool2d_fwd and pool3d_fwd."""

from ckprof.registry.core.operation import Operation
from ckprof.registry.hardware.dtypes import FP16
from ckprof.registry.ops.pool.direct import DirectPool
from ckprof.registry.ops.pool.problem import POOL_TYPES, PoolProblem

OPERATIONS = (
    Operation(
        problem=PoolProblem,
        kernels=(DirectPool,),
        aliases=("max_pool2d_fwd", "pool3d_fwd"),
        example=PoolProblem(
            dtype=FP16, n=128, c=64, filter=(3, 3), input=(112, 112), strides=(2, 2),
            left_pads=(1, 1),
        ),
        example_name="ResNet-50's max pooling",
        samples=tuple(
            PoolProblem(
                dtype=dtype, n=2, c=16, filter=filter, input=(13, 12), strides=(2, 3),
                left_pads=(1, 0), return_index=True,
            )
            for dtype in POOL_TYPES.values()
            for filter in ((3, 3), (9, 8))
        ),
    ),
)  # fmt: skip
