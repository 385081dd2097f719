"""MIOpenDriver's convolution commands."""

from collections.abc import Iterator, Sequence

from ckprof.profiler.io.formats.base import NotBuiltError, Request
from ckprof.profiler.io.formats.convolution import require_type
from ckprof.profiler.io.formats.driver import Driver, DriverFlags
from ckprof.registry.errors import InputError
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvBwdWeightProblem,
    ConvFwdProblem,
    ConvProblem,
)
from ckprof.registry.reading import validated

_DTYPES = {
    "conv": "fp32", "convfp16": "fp16", "convbfp16": "bf16", "convint8": "int8",
    "convfp8": "fp8", "convbfp8": "bf8",
}  # fmt: skip
# Each long name, with its letter and its default.
_FLAGS = {
    "batchsize": ("n", "100"), "in_channels": ("c", "3"), "out_channels": ("k", "32"),
    "in_d": ("!", "32"), "in_h": ("H", "32"), "in_w": ("W", "32"),
    "fil_d": ("@", "3"), "fil_h": ("y", "3"), "fil_w": ("x", "3"),
    "conv_stride_d": ("#", "1"), "conv_stride_h": ("u", "1"), "conv_stride_w": ("v", "1"),
    "pad_d": ("$", "0"), "pad_h": ("p", "0"), "pad_w": ("q", "0"),
    "dilation_d": ("^", "1"), "dilation_h": ("l", "1"), "dilation_w": ("j", "1"),
    "trans_output_pad_d": ("%", "0"), "trans_output_pad_h": ("Y", "0"),
    "trans_output_pad_w": ("X", "0"),
    "in_layout": ("I", ""), "fil_layout": ("f", ""), "out_layout": ("O", ""),
    "spatial_dim": ("_", "2"), "group_count": ("g", "1"), "forw": ("F", "0"),
    "mode": ("m", "conv"), "pad_mode": ("z", "default"), "pad_val": ("r", "0"),
    "tensor_vect": ("Z", "0"), "vector_length": ("L", "1"),
    "in_cast_type": ("U", "-1"), "out_cast_type": ("T", "-1"), "wei_cast_type": ("R", "-1"),
    # The other flags configure the driver, and do not change the convolution.
    "bias": ("b", ""), "verify": ("V", ""), "time": ("t", ""), "iter": ("i", ""),
    "search": ("s", ""), "solution": ("S", ""), "wall": ("w", ""), "printconv": ("P", ""),
    "verification_cache": ("C", ""), "dump_output": ("o", ""), "in_data": ("d", ""),
    "weights": ("e", ""), "in_bias": ("a", ""), "dout_data": ("D", ""), "gpualloc": ("G", ""),
}  # fmt: skip
PASSES: Sequence[type[ConvProblem]] = (ConvFwdProblem, ConvBwdDataProblem, ConvBwdWeightProblem)
# A transposed convolution's forward pass is the backward-data pass of a plain one.
_TRANSPOSED_PASSES = (PASSES[1], PASSES[0], PASSES[2])
LAYOUTS = {"NCHW": "NGCHW", "NCDHW": "NGCHW", "NHWC": "NHWGC", "NDHWC": "NHWGC"}
_VARIANTS = ("tensor_vect", "vector_length", "in_cast_type", "out_cast_type", "wei_cast_type")


def _per_axis(flags: DriverFlags, stem: str, least: int = 1) -> tuple[int, ...]:
    # Real 2D lines carry impossible depths, so those are never looked at.
    letters = "dhw"[-flags.number("spatial_dim", 2, 3) :]
    return tuple(flags.number(f"{stem}_{letter}", least) for letter in letters)


def _per_group(flags: DriverFlags, name: str) -> int:
    channels, groups = flags.number(name), flags.number("group_count")
    if channels % groups:
        raise InputError(
            f"{flags.label(name)} is {channels}, which {flags.label('group_count')} {groups} "
            "does not divide"
        )
    return channels // groups


def _read(flags: DriverFlags) -> Iterator[Request | NotBuiltError]:
    """Yield an item for each direction that the command asks for."""
    transposed = flags.word("mode", ("conv", "trans")) == "trans"
    fields = _geometry(flags, transposed)
    mask = flags.number("forw", 0, 7) or 7
    for bit, model in enumerate(_TRANSPOSED_PASSES if transposed else PASSES):
        if mask >> bit & 1:
            try:
                yield _request(model, flags.dtype, flags, fields)
            except NotBuiltError as lacking:
                yield lacking


def _request(
    model: type[ConvProblem], dtype: str, flags: DriverFlags, fields: dict[str, object]
) -> Request:
    layout = _layout(flags)
    require_type(model, dtype)
    for name in _VARIANTS:
        if not flags.is_default(name):
            raise NotBuiltError(f"MIOpenDriver's --{name}")
    return Request(validated(model, {"dtype": dtype, "layout": layout, **fields}), model.op)


def _layout(flags: DriverFlags) -> str:
    """Real lines often name the layout of one tensor and mean all three."""
    words = [flags.word(f"{tensor}_layout", ("", *LAYOUTS)) for tensor in ("in", "out", "fil")]
    usual = next(filter(None, words), "NCHW")
    return layout_of(*(word or usual for word in words))


def layout_of(*words: str) -> str:
    """Translate MIOpen's layouts of the input, the output and the weights into ckprof's."""
    x, y, w = (LAYOUTS[word] for word in words)
    if (x, y, w) == ("NGCHW", "NGCHW", "NHWGC"):
        return "NGCHW/GKYXC"
    if not x == y == w:
        raise NotBuiltError("this mix of layouts")
    return x


def _geometry(flags: DriverFlags, transposed: bool) -> dict[str, object]:
    """Return the sizes of the equivalent plain convolution, with channels counted per group."""
    k, c = _per_group(flags, "out_channels"), _per_group(flags, "in_channels")
    sizes, filters = _per_axis(flags, "in"), _per_axis(flags, "fil")
    strides, dilations = _per_axis(flags, "conv_stride"), _per_axis(flags, "dilation")
    left = right = _per_axis(flags, "pad", least=0)
    pad_mode = flags.word("pad_mode", ("default", "same", "valid"))
    if transposed:
        k, c = c, k
        extras = _per_axis(flags, "trans_output_pad", least=0)
        axes = list(zip(sizes, filters, strides, dilations, left, extras, strict=True))
        sizes = tuple(
            (size - 1) * stride - 2 * pad + dilation * (taps - 1) + 1 + extra
            for size, taps, stride, dilation, pad, extra in axes
        )
        # Output padding of a whole stride would give the plain convolution one more output.
        right = tuple(pad - max(0, extra - stride + 1) for _, _, stride, _, pad, extra in axes)
        if min(sizes) < 1 or min(right) < 0:
            raise InputError("-m trans: no convolution has these pads and output pads")
    elif pad_mode != "default" and (max(dilations) == 1 or max(filters) == 1):
        left = right = tuple(
            max(taps - (size % stride or stride), 0) // 2 if pad_mode == "same" else 0
            for size, taps, stride in zip(sizes, filters, strides, strict=True)
        )
    return {
        "g": flags.number("group_count"), "n": flags.number("batchsize", least=0), "k": k, "c": c,
        "filter": filters, "input": sizes, "strides": strides, "dilations": dilations,
        "left_pads": left, "right_pads": right,
    }  # fmt: skip


DRIVERS = [Driver(_DTYPES, _FLAGS, _read)]
