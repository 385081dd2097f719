"""MIOpenDriver's pooling commands."""

import re
from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

from ckprof.profiler.io.formats.base import NotBuiltError, Request, integer
from ckprof.profiler.io.formats.driver import COMMON_FLAGS, Driver, DriverFlags, steering, typed
from ckprof.profiler.io.formats.miopen_layouts import IS_CHANNELS_LAST
from ckprof.registry.errors import InputError
from ckprof.registry.ops.pool.backward import PoolBackwardProblem
from ckprof.registry.ops.pool.problem import PoolProblem
from ckprof.registry.reading import quoted, validated

_FLAGS = {
    "input": ("", ""), "dinput": ("D", ""), "output": ("O", ""), "doutput": ("", ""),
    # Until 2022 these flags gave the sizes. Since then, -W is --input and -H is --doutput.
    "batchsize": ("n", "100"), "in_channels": ("c", "3"), "in_h": ("H", "32"), "in_w": ("W", "32"),
    "win_d": ("Z", "3"), "win_h": ("y", "3"), "win_w": ("x", "3"),
    "pool_stride_d": ("s", "1"), "pool_stride_h": ("v", "1"), "pool_stride_w": ("u", "1"),
    "pad_d": ("o", "0"), "pad_h": ("p", "0"), "pad_w": ("q", "0"),
    "mode": ("m", "max"), "pad_mode": ("z", "default"), "forw": ("F", "0"),
    **COMMON_FLAGS,
    **steering(
        pad_val="r", index_position="M", index_type="I", print="P", in_data="j", out_data="k",
        dump_root="l", mt="U",
    ),
}  # fmt: skip
_OLD_SIZES = ("batchsize", "in_channels", "in_h", "in_w")
_MODES: dict[str, dict[str, object]] = {
    "max": {},
    "avg": {"reduce_op": "average", "count_pads": False},
    "avg_in": {"reduce_op": "average"},
}
_TENSOR = re.compile(r"([0-9]+(?:x[0-9]+){3,4})(?:,(?:([0-9]+(?:x[0-9]+){3,4})|([A-Za-z]+)))?")


class _Tensor(NamedTuple):
    lengths: tuple[int, ...]
    layouts: tuple[str, ...]
    """The layouts that its strides allow."""


def _read(flags: DriverFlags) -> Iterator[Request]:
    """The driver runs both passes for `-F 0`, but the logger writes that for a backward call."""
    for old, new in (("in_w", "input"), ("in_h", "doutput")):
        if "x" in flags[old]:
            flags.given[new] = flags.given.pop(old)
    x = _input(flags)
    fields = {"dtype": flags.dtype, "layout": x.layouts[0], **_geometry(flags, x.lengths)}
    fields |= _MODES[flags.word("mode", _MODES)]
    problem = validated(PoolProblem, fields)
    _require_usual_tensors(flags, problem)
    direction = flags.number("forw", 0, 2)
    if direction == 1 or (direction == 0 and not flags.is_logged):
        yield Request(problem, problem.op)
    if direction != 1:
        yield Request(validated(PoolBackwardProblem, fields), PoolBackwardProblem.op)


def _input(flags: DriverFlags) -> _Tensor:
    if not flags["input"]:
        return _Tensor(tuple(flags.number(name, least=0) for name in _OLD_SIZES), ("NCHW",))
    if twice := [name for name in _OLD_SIZES if name in flags.given]:
        raise InputError(f"{flags.label(twice[0])} cannot be given with --input, which has sizes")
    return _tensor(flags, "input")


def _tensor(flags: DriverFlags, name: str) -> _Tensor:
    if not (found := _TENSOR.fullmatch(flags[name])):
        raise InputError(
            f"{flags.label(name)} is {quoted(flags[name])}; expected NxCxHxW or NxCxDxHxW, which a "
            "comma and a layout or strides may follow"
        )
    lengths, strides = (
        tuple(integer(flags.label(name), word) for word in text.split("x")) if text else ()
        for text in (found[1], found[2])
    )
    if not strides:
        if (layout := (found[3] or "NCHW").upper()) not in IS_CHANNELS_LAST:
            raise NotBuiltError(f"pooling in the layout {quoted(layout)}")
        return _Tensor(lengths, ("NHWC" if IS_CHANNELS_LAST[layout] else "NCHW",))
    if len(strides) != len(lengths):
        raise InputError(f"--{name} has {len(lengths)} lengths, but {len(strides)} strides")
    if not (layouts := tuple(it for it in ("NCHW", "NHWC") if _is_packed(lengths, strides, it))):
        raise NotBuiltError("pooling of a tensor that is not packed")
    return _Tensor(lengths, layouts)


def _is_packed(lengths: tuple[int, ...], strides: tuple[int, ...], layout: str) -> bool:
    """The stride of an axis of length 1 is never used."""
    order = [0, *range(2, len(lengths)), 1] if layout == "NHWC" else list(range(len(lengths)))
    return all(
        lengths[axis] == 1 or strides[axis] == prod(lengths[inner] for inner in order[place:])
        for place, axis in enumerate(order, start=1)
    )


def _geometry(flags: DriverFlags, lengths: tuple[int, ...]) -> dict[str, Any]:
    n, c, *sizes = lengths
    windows, strides = (flags.per_axis(stem, len(sizes)) for stem in ("win", "pool_stride"))
    left = right = flags.per_axis("pad", len(sizes), least=0)
    if (pad_mode := flags.word("pad_mode", ("default", "same", "valid"))) != "default":
        totals = [
            max(window - (size % stride or stride), 0) if pad_mode == "same" else 0
            for size, window, stride in zip(sizes, windows, strides, strict=True)
        ]
        left = tuple(total // 2 for total in totals)
        right = tuple(total - total // 2 for total in totals)
    return {
        "n": n, "c": c, "input": tuple(sizes), "filter": windows, "strides": strides,
        "left_pads": left, "right_pads": right,
    }  # fmt: skip


def _require_usual_tensors(flags: DriverFlags, problem: PoolProblem) -> None:
    for name, usual in (("dinput", problem.x), ("output", problem.y), ("doutput", problem.y)):
        if flags[name]:
            lengths, layouts = _tensor(flags, name)
            # Without strides or a layout, a tensor has those of the input.
            if lengths != usual.shape or ("," in flags[name] and problem.layout not in layouts):
                raise NotBuiltError(f"pooling whose --{name} has other sizes or strides than usual")


DRIVERS = [Driver(typed("pool"), _FLAGS, _read)]
