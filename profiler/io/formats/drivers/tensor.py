"""MIOpenDriver's softmax and reduce."""

from collections.abc import Iterator

from ckprof.profiler.io.formats.base import NotBuiltError, Request
from ckprof.profiler.io.formats.driver import COMMON_FLAGS, Driver, DriverFlags, steering, typed
from ckprof.profiler.io.formats.sized import REDUCTIONS, factor, numbers, reduction_fields
from ckprof.registry.ops.reduce import ReduceProblem
from ckprof.registry.ops.softmax import SoftmaxBackwardProblem, SoftmaxProblem
from ckprof.registry.reading import validated

_FACTORS = {"alpha": ("A", "1"), "beta": ("B", "0")}
_SOFTMAX_FLAGS = {
    "batchsize": ("n", "100"), "in_channels": ("c", "3"), "in_h": ("H", "32"), "in_w": ("W", "32"),
    "layout": ("L", "NCHW"), "forw": ("F", "0"), "algorithm": ("a", "1"), "mode": ("m", "1"),
    **_FACTORS, **COMMON_FLAGS,
}  # fmt: skip
_REDUCE_FLAGS = {
    "DimLengths": ("D", "100,60,16,240"), "DimsToReduce": ("R", "0,2"), "ReduceOp": ("O", "0"),
    "CompType": ("C", "1"), "NanPropagation": ("N", "0"), "IndicesUsed": ("I", "0"),
    **_FACTORS, **COMMON_FLAGS, **steering(forw="F", dump_output="o", in_data="d"),
}  # fmt: skip
_LOGARITHM, _DOUBLE = 2, 6


def _factors(flags: DriverFlags) -> dict[str, float]:
    return {name: factor(flags.label(name), flags[name]) for name in _FACTORS}


def _read_softmax(flags: DriverFlags) -> Iterator[Request | NotBuiltError]:
    """The mode 1 runs over the channels, and 0 over each whole image."""
    if flags.number("algorithm", 0, 2) == _LOGARITHM:
        raise NotBuiltError("the logarithm of softmax")
    n, c = flags.number("batchsize", least=0), flags.number("in_channels")
    pixels, is_last = flags.per_axis("in", 2), flags.word("layout", ("NCHW", "NHWC")) == "NHWC"
    fields = {
        "dtype": flags.dtype,
        "lengths": (n, *pixels, c) if is_last else (n, c, *pixels),
        "axes": ((3 if is_last else 1,) if flags.number("mode", 0, 1) else (1, 2, 3)),
    }
    direction, factors = flags.number("forw", 0, 2), _factors(flags)
    if direction != 2:
        yield Request(validated(SoftmaxProblem, fields | factors), SoftmaxProblem.op)
    if direction != 1 and factors != {"alpha": 1, "beta": 0}:
        yield NotBuiltError("the gradient of softmax with alpha and beta")
    elif direction != 1:
        yield Request(validated(SoftmaxBackwardProblem, fields), SoftmaxBackwardProblem.op)


def _read_reduce(flags: DriverFlags) -> Iterator[Request]:
    reduce_op = REDUCTIONS[flags.number("ReduceOp", 0, len(REDUCTIONS) - 1)]
    indices, nan = (bool(flags.number(name, 0, 1)) for name in ("IndicesUsed", "NanPropagation"))
    fields = {
        "dtype": flags.dtype,
        "lengths": numbers(flags.label("DimLengths"), flags["DimLengths"]),
        "axes": numbers(flags.label("DimsToReduce"), flags["DimsToReduce"]),
        "compute_type": "fp64" if flags.number("CompType", least=0) == _DOUBLE else "native",
        **reduction_fields(reduce_op, indices=indices, nan=nan),
        **_factors(flags),
    }
    yield Request(validated(ReduceProblem, fields), ReduceProblem.op)


DRIVERS = [
    Driver(typed("softmax"), _SOFTMAX_FLAGS, _read_softmax),
    Driver({**typed("reduce"), "reducefp64": "fp64"}, _REDUCE_FLAGS, _read_reduce),
]
