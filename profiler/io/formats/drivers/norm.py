"""MIOpenDriver's batch, layer, T5 layer (RMS) and group norms."""

from collections.abc import Iterator
from math import prod
from typing import Any

from ckprof.profiler.io.formats.base import NotBuiltError, Request, integer
from ckprof.profiler.io.formats.driver import COMMON_FLAGS, Driver, DriverFlags, steering, typed
from ckprof.profiler.io.formats.miopen_layouts import IS_CHANNELS_LAST
from ckprof.profiler.io.formats.sized import factor
from ckprof.registry.ops.norm.backward import NormBackwardProblem
from ckprof.registry.ops.norm.forward import NormForwardProblem
from ckprof.registry.reading import validated

_BATCH_FLAGS = {
    "batchsize": ("n", "32"), "in_channels": ("c", "3"),
    "in_d": ("D", "0"), "in_h": ("H", "32"), "in_w": ("W", "32"), "layout": ("L", "NCHW"),
    "forw": ("F", "0"), "back": ("b", "0"), "mode": ("m", "0"), "save": ("s", "0"),
    "run": ("r", "0"), "alpha": ("A", "1"), "beta": ("B", "0"),
    **COMMON_FLAGS, **steering(printconv="P"),
}  # fmt: skip
_ROW_FLAGS = {"input": ("X", "100x3x32x32"), "eps": ("e", "0.00001"), **COMMON_FLAGS}
_LAYER_FLAGS = {**_ROW_FLAGS, "forw": ("F", "1"), "mode": ("m", "0"), "normalized_dim": ("o", "3")}
_RMS_FLAGS = {**_ROW_FLAGS, "forw": ("F", "0"), "mode": ("m", "5")}
_GROUP_FLAGS = {
    "batchsize": ("n", "32"), "in_channels": ("c", "32"),
    "in_d": ("D", "14"), "in_h": ("H", "14"), "in_w": ("W", "14"), "num_groups": ("g", "4"),
    "forw": ("F", "1"), "mode": ("m", "0"), "eps": ("e", "0.00001"), **COMMON_FLAGS,
}  # fmt: skip
_MOMENTUM = 0.1


def _forward(fields: dict[str, Any]) -> Request:
    return Request(validated(NormForwardProblem, fields), NormForwardProblem.op)


def _backward(fields: dict[str, Any], *notes: str) -> Request:
    return Request(validated(NormBackwardProblem, fields), NormBackwardProblem.op, notes=notes)


def _images(flags: DriverFlags) -> dict[str, Any]:
    """A depth or a height of 0 stands for an axis that the tensor lacks."""
    sizes = flags.number("in_d", least=0), flags.number("in_h", least=0), flags.number("in_w")
    return {
        "dtype": flags.dtype,
        "n": flags.number("batchsize", least=0),
        "c": flags.number("in_channels"),
        "input": tuple(filter(None, sizes)),
    }


def _read_batch(flags: DriverFlags) -> Iterator[Request]:
    """As in the driver, `--forw` wins over `--back`, and neither means training."""
    if [factor(flags.label(name), flags[name]) for name in ("alpha", "beta")] != [1, 0]:
        raise NotBuiltError("a batch norm with alpha and beta")
    is_last = IS_CHANNELS_LAST[flags.word("layout", IS_CHANNELS_LAST)]
    fields = {**_images(flags), "norm": "batch", "layout": "NHWC" if is_last else "NCHW"}
    # Against what their names suggest, the drivers that end in fp32 have 16-bit parameters.
    fields["parameter_type"] = "native" if flags.name.endswith("fp32") else "fp32"
    if not flags.number("mode", 0, 1):  # Per activation: each pixel is a channel of its own.
        fields |= {"c": fields["c"] * prod(fields["input"]), "input": ()}
    # MIOpen's logger writes -s for running statistics, and -r for saved ones.
    names = ("run", "save") if flags.is_logged else ("save", "run")
    is_saved, runs = (flags.number(name, 0, 1) for name in names)
    direction = flags.number("forw", 0, 2)
    if flags.number("back", 0, 1) and not direction:
        yield _backward(fields, *["ckprof's gradient reads a saved mean and rstd"] * (not is_saved))
    elif direction == 2:
        # Without running statistics, the driver takes the batch's own.
        yield _forward(fields | {"training": not runs})
    else:
        yield _forward(fields | {"momentum": _MOMENTUM if runs else None})


def _passes(flags: DriverFlags, fields: dict[str, Any]) -> Iterator[Request]:
    direction = flags.number("forw", 0, 2)
    if direction != 2:
        yield _forward(fields | {"epsilon": factor(flags.label("eps"), flags["eps"])})
    if direction != 1:
        yield _backward(fields)


def _affine(flags: DriverFlags, without: int) -> dict[str, str]:
    """MIOpen's "elementwise affine" mode is the one that has no weight and no bias."""
    return {"affine": "none"} if flags.number("mode", without, without + 1) == without else {}


def _rows(flags: DriverFlags, norm: str) -> dict[str, Any]:
    if "," in flags["input"]:
        raise NotBuiltError("a layer norm with a layout or strides")
    lengths = [integer(flags.label("input"), word) for word in flags["input"].split("x")]
    first = flags.number("normalized_dim", 0, len(lengths) - 1) if norm == "layer" else -1
    sizes = {"n": prod(lengths[:first]), "c": prod(lengths[first:])}
    return {
        "dtype": flags.dtype,
        "norm": norm,
        **sizes,
        **({"c": min(lengths)} if min(lengths) < 0 else {}),
    }


def _read_layer(flags: DriverFlags) -> Iterator[Request]:
    return _passes(flags, _rows(flags, "layer") | _affine(flags, 0))


def _read_rms(flags: DriverFlags) -> Iterator[Request]:
    return _passes(flags, _rows(flags, "rms") | _affine(flags, 5))


def _read_group(flags: DriverFlags) -> Iterator[Request]:
    fields = {"norm": "group", "layout": "NCHW", "groups": flags.number("num_groups")}
    return _passes(flags, _images(flags) | fields | _affine(flags, 0))


DRIVERS = [
    Driver(
        {**typed("bnorm"), "bnormfp16fp32": "fp16", "bnormbfp16fp32": "bf16"},
        _BATCH_FLAGS,
        _read_batch,
    ),
    Driver(typed("layernorm"), _LAYER_FLAGS, _read_layer),
    Driver(typed("t5layernorm"), _RMS_FLAGS, _read_rms),
    Driver(typed("groupnorm"), _GROUP_FLAGS, _read_group),
]
