"""Pooling and its gradient. One operation covers ckProfiler's forms of each."""

from ckprof.registry.core.operation import Operation
from ckprof.registry.hardware.dtypes import FP16
from ckprof.registry.mainloops.lines.problem import FLOATS
from ckprof.registry.ops.pool.backward import PoolBackwardProblem
from ckprof.registry.ops.pool.direct import DirectPool
from ckprof.registry.ops.pool.gather import GatherPoolGradient
from ckprof.registry.ops.pool.problem import POOL_TYPES, PoolProblem

_GRADIENTS = {
    f"{word}_pool{ndim}d_bwd": {"reduce_op": reduce_op}
    for word, reduce_op in (("max", "max"), ("avg", "average"))
    for ndim in (2, 3)
}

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
    Operation(
        problem=PoolBackwardProblem,
        kernels=(GatherPoolGradient,),
        aliases=tuple(_GRADIENTS),
        presets=_GRADIENTS,
        example=PoolBackwardProblem(
            dtype=FP16, n=128, c=64, filter=(3, 3), input=(112, 112), strides=(2, 2),
            left_pads=(1, 1),
        ),
        example_name="ResNet-50's max pooling",
        samples=tuple(
            PoolBackwardProblem(
                dtype=dtype, n=2, c=16, filter=(3, 4), input=(13, 12), strides=(2, 3),
                left_pads=(1, 0), reduce_op=reduce_op,
            )
            for dtype in FLOATS.values()
            for reduce_op in ("max", "average")
        ),
    ),
)  # fmt: skip
