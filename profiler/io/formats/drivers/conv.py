"""MIOpenDriver's convolution commands."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ckprof.profiler.io.formats.base import NotBuiltError, Request
from ckprof.profiler.io.formats.convolution import require_type
from ckprof.profiler.io.formats.driver import COMMON_FLAGS, Driver, DriverFlags, steering
from ckprof.profiler.io.formats.miopen_layouts import IS_CHANNELS_LAST, in_layouts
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
    "mode": ("m", "conv"), "pad_mode": ("z", "default"), "math_type": ("M", "1"),
    "bias": ("b", "0"),
    "tensor_vect": ("Z", "0"), "vector_length": ("L", "1"),
    "in_cast_type": ("U", "-1"), "out_cast_type": ("T", "-1"), "wei_cast_type": ("R", "-1"),
    **COMMON_FLAGS,
    **steering(
        search="s", solution="S", tuning_policy="&", printconv="P", verification_cache="C",
        dump_output="o", in_data="d", weights="e", in_bias="a", dout_data="D", gpualloc="G",
        gpubuffer_check="~", init_output_nan="N", pad_val="r",
    ),
}  # fmt: skip
PASSES: Sequence[type[ConvProblem]] = (ConvFwdProblem, ConvBwdDataProblem, ConvBwdWeightProblem)
# A transposed convolution's forward pass is the backward-data pass of a plain one.
_TRANSPOSED_PASSES = (PASSES[1], PASSES[0], PASSES[2])
# Among its other flags, MIOpen's logger always writes these, and in this order.
_LOGGED_FLAGS = [
    "batchsize", "in_channels", "in_h", "in_w", "out_channels", "fil_h", "fil_w", "pad_h", "pad_w",
    "conv_stride_h", "conv_stride_w", "dilation_h", "dilation_w", "mode", "group_count", "forw",
]  # fmt: skip
_BIAS_NOTE = "MIOpenDriver's -b runs a separate kernel for the bias, which is left out"
_TOTAL_NOTE = (
    "with -m trans, -k is read as the channels of all groups; in a line from MIOpen's log it is "
    "those of one group, so keep the start of such a line"
)
_VARIANTS = ("tensor_vect", "vector_length", "in_cast_type", "out_cast_type", "wei_cast_type")


def _per_group(flags: DriverFlags, name: str) -> int:
    channels, groups = flags.number(name), flags.number("group_count")
    if channels % groups:
        raise InputError(
            f"{flags.label(name)} is {channels}, which {flags.label('group_count')} {groups} "
            "does not divide"
        )
    return channels // groups


def _has_logged_form(flags: DriverFlags) -> bool:
    return [name for name in flags.given if name in _LOGGED_FLAGS] == _LOGGED_FLAGS


def _read(flags: DriverFlags) -> Iterator[Request | NotBuiltError]:
    """Yield an item for each direction that the command asks for."""
    transposed = flags.word("mode", ("conv", "trans")) == "trans"
    k, notes = _transposed_k(flags) if transposed else (_per_group(flags, "out_channels"), ())
    notes += (_BIAS_NOTE,) * (flags["bias"] not in ("", "0"))
    fields = _geometry(flags, k, transposed)
    layouts = _layouts(flags)[:: -1 if transposed else 1]
    mask = flags.number("forw", 0, 7) or 7
    for bit, model in enumerate(_TRANSPOSED_PASSES if transposed else PASSES):
        if mask >> bit & 1:
            try:
                yield replace(_request(model, flags, fields, layouts), notes=notes)
            except NotBuiltError as lacking:
                yield lacking


def _transposed_k(flags: DriverFlags) -> tuple[int, tuple[str, ...]]:
    """The driver takes the channels of all groups, but the logger writes those of one group."""
    channels, groups = flags.number("out_channels"), flags.number("group_count")
    is_like_logged = groups > 1 and _has_logged_form(flags)
    if flags.is_logged or (is_like_logged and channels % groups):
        return channels, ()
    return _per_group(flags, "out_channels"), (_TOTAL_NOTE,) * is_like_logged


def _request(
    model: type[ConvProblem], flags: DriverFlags, fields: dict[str, object], layouts: Sequence[str]
) -> Request:
    require_type(model, flags.dtype)
    for name in _VARIANTS:
        if not flags.is_default(name):
            raise NotBuiltError(f"MIOpenDriver's --{name}")
    allows_tf32 = flags.number("math_type", -1, 1) == 0 and flags.dtype == "fp32"
    types: dict[str, object] = {"dtype": "tf32" if allows_tf32 else flags.dtype}
    if flags.dtype == "int8":
        types["int32_output"] = True
    problem = in_layouts(validated(model, types | fields), *layouts)
    return Request(problem, model.op, may_use_fp32=allows_tf32)


def _layouts(flags: DriverFlags) -> list[str]:
    """The logger leaves out what is NCHW. People name one tensor's layout and mean all three."""
    names = [f"{tensor}_layout" for tensor in ("in", "fil", "out")]
    words = [flags[name].upper() for name in names]
    for name, word in zip(names, words, strict=True):
        # CHWN and the vectorised layouts are valid, although they are not built.
        if word not in IS_CHANNELS_LAST and not word.startswith(("CHWN", "NCHWC")):
            flags.word(name, ("", *IS_CHANNELS_LAST))
    is_complete = flags.is_logged and _has_logged_form(flags)
    usual = "NCHW" if is_complete else words[0] or words[2] or words[1] or "NCHW"
    return [word or usual for word in words]


def _geometry(flags: DriverFlags, k: int, transposed: bool) -> dict[str, object]:
    """Return the sizes of the equivalent plain convolution, with channels counted per group."""
    c, ndim = _per_group(flags, "in_channels"), flags.number("spatial_dim", 2, 3)
    sizes, filters = flags.per_axis("in", ndim), flags.per_axis("fil", ndim)
    strides, dilations = flags.per_axis("conv_stride", ndim), flags.per_axis("dilation", ndim)
    left = right = flags.per_axis("pad", ndim, least=0)
    pad_mode = flags.word("pad_mode", ("default", "same", "valid"))
    if transposed:
        k, c = c, k
        extras = flags.per_axis("trans_output_pad", ndim, least=0)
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
