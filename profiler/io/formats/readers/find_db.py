"""Keys of MIOpen's find-db, such as 128-28-28-3x3-128-56-56-32-1x1-2x2-1x1-0-NCHW-FP16-W_g32."""

import re
from typing import Any

from ckprof.profiler.io.formats.base import NotBuiltError, Request, integer
from ckprof.profiler.io.formats.convolution import require_type
from ckprof.profiler.io.formats.drivers.conv import PASSES
from ckprof.profiler.io.formats.miopen_layouts import in_layouts
from ckprof.profiler.io.formats.registration import Record
from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.errors import InputError
from ckprof.registry.ops.conv.problem import ConvProblem
from ckprof.registry.reading import quoted, validated

_START = re.compile(r'^\s*"?(?P<record>(?:[0-9]+-){3,4}[0-9]+x[0-9][^="\s]*)')
_KEY = re.compile(
    r"(?P<read>[0-9]+(?:-[0-9]+){2,3})-(?P<filter>[0-9x]+)-(?P<written>[0-9]+(?:-[0-9]+){2,3})"
    r"-(?P<n>[0-9]+)-(?P<left_pads>[0-9x]+)-(?P<strides>[0-9x]+)-(?P<dilations>[0-9x]+)"
    r"-(?P<bias>[0-9])-(?P<layouts>\w+(?:-\w+-\w+)?)-(?P<type>\w+)-(?P<pass>[FBW])"
    r"(?:_g(?P<g>[0-9]+))?(?P<rest>_\w+)?"
)
_PER_AXIS = ("filter", "left_pads", "strides", "dilations")
_TYPES: dict[str, dict[str, Any]] = {
    **{name: {"dtype": name.lower()} for name in ("FP32", "FP16", "BF16", "INT8", "FP8")},
    # Tensors of different types are named one after the other.
    "INT8INT8INT32": {"dtype": "int8", "int32_output": True},
    "FP32_cxTF32": {"dtype": "tf32"},
}


def _read(text: str) -> list[Request]:
    """Read the key only. The solvers and times that follow it come from another machine."""
    if not (key := _KEY.fullmatch(text)):
        raise InputError(f"{quoted(text)} is not a whole find-db key")
    model = PASSES["FBW".index(key["pass"])]
    read, written = _numbers(key["read"]), _numbers(key["written"])
    # A key starts with the tensor that its pass reads, which for both gradients is the output's.
    (c, *sizes), (k, *outputs) = (read, written) if key["pass"] == "F" else (written, read)
    types = _types(key, model)
    groups = integer("the group count", key["g"] or "1")
    if not groups or c % groups or k % groups:
        raise InputError(f"{groups} groups do not divide {c} and {k} channels")
    problem = validated(
        model,
        {
            **types,
            "g": groups, "n": integer("the batch", key["n"]), "k": k // groups, "c": c // groups,
            "input": tuple(sizes),
            **{name: _numbers(key[name]) for name in _PER_AXIS},
        },
    )  # fmt: skip
    layouts = key["layouts"].split("-")
    x, w, y = layouts if len(layouts) == 3 else layouts * 3
    if key["pass"] != "F":
        x, y = y, x
    return [Request(in_layouts(_with_output(problem, outputs), x, w, y), model.op)]


def _types(key: re.Match[str], model: type[ConvProblem]) -> dict[str, Any]:
    if key["bias"] != "0":
        raise NotBuiltError("find-db keys with a bias")
    if not (types := _TYPES.get(key["type"] + (key["rest"] or ""))):
        raise NotBuiltError(
            "convolutions with casts" if key["rest"] else f"{model.op} in {quoted(key['type'])}"
        )
    require_type(model, types["dtype"])
    return types


def _with_output(problem: ConvProblem, outputs: list[int]) -> ConvProblem:
    """In "same" mode, there is one output for each stride, and zeros fill the last window."""
    if list(problem.output) == outputs:
        return problem
    if outputs == [ceil_div(axis.input, axis.stride) for axis in problem.axes]:
        missing = (
            (count - 1) * axis.stride + axis.window - axis.left_pad - axis.input
            for count, axis in zip(outputs, problem.axes, strict=True)
        )
        padded = problem.changed(right_pads=tuple(map(max, missing, problem.right_pads)))
        if list(padded.output) == outputs:
            return padded
    stated, implied = ("x".join(map(str, each)) for each in (outputs, problem.output))
    raise InputError(f"the key's output is {stated}, but its other sizes give {implied}")


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(integer("a size in the key", word) for word in re.split("[-x]", text))


RECORDS = [Record(_START, _read, is_log=False)]
