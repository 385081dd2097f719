"""What the kernels of pooling and of its gradient share, for `kernels/pool/window.hpp`."""

from math import prod

from ckprof.registry.core.launch import Config, Runtime
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import MAX_THREADS
from ckprof.registry.ops.conv.axis import AXIS_NAMES, as_volume
from ckprof.registry.ops.pool.problem import PoolWindows
from ckprof.registry.parts.divisor import divisor, number


def require_channels(problem: PoolWindows, vector: int) -> None:
    refuse_unless(
        problem.x.strides[-1] % vector == 0,
        "the channels are not a multiple of the vector width"
        if problem.layout == "NHWC"
        else "needs the channels last",
    )


def require_reach(problem: PoolWindows, offset_bits: int) -> None:
    # Offsets are also computed for taps in the padding.
    padded = problem.n * problem.c * prod(axis.padded for axis in problem.axes)
    spans = (tensor.span_bytes for tensor in problem.tensors.values())
    reach_bytes = max(padded * problem.dtype.bytes, *spans)
    refuse_unless(offset_bits == 64 or reach_bytes < 2**31 - MAX_THREADS, "needs 64-bit offsets")


def offset(value: int, bits: int) -> Runtime:
    return Runtime(value, "int32" if bits == 32 else "int64")


def axes_config(problem: PoolWindows, offset_bits: int, *, baked: bool) -> dict[str, Config]:
    """Depth, height and width. With `baked`, their windows are compiled in."""

    def axis_config(index: int) -> Config:
        axis, *inner = as_volume(problem.axes)[index:]
        channels, right_pad = problem.x.strides[-1], (0, 0, *problem.right_pads)[index - 3]
        return {
            "filter": divisor(axis.filter, baked=baked),
            "dilation": divisor(axis.dilation, baked=baked),
            "stride": number(axis.stride, baked=baked),
            "left_pad": number(axis.left_pad, baked=baked),
            "right_pad": number(right_pad, baked=baked),
            "may_leave_image": not baked or bool(axis.left_pad or right_pad or problem.ceil_mode),
            "input": Runtime(axis.input),
            "output": divisor(axis.output, baked=False),
            "x_stride": offset(channels * prod(each.input for each in inner), offset_bits),
            "y_stride": offset(channels * prod(each.output for each in inner), offset_bits),
        }

    return {name: axis_config(index) for index, name in enumerate(AXIS_NAMES)}
