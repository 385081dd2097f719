"""Keys of MIOpen's find-db, such as 128-28-28-3x3-128-56-56-32-1x1-2x2-1x1-0-NCHW-FP16-W_g32."""

import re

from ckprof.profiler.io.formats.base import NotBuiltError, Request, integer
from ckprof.profiler.io.formats.convolution import require_type
from ckprof.profiler.io.formats.drivers.conv import LAYOUTS, PASSES, layout_of
from ckprof.profiler.io.formats.registration import Record
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted, validated

_START = re.compile(r"^\s*(?P<record>(?:[0-9]+-){3,4}[0-9]+x[0-9][^=\s]*)")
_KEY = re.compile(
    r"(?P<read>[0-9]+(?:-[0-9]+){2,3})-(?P<filter>[0-9x]+)-(?P<written>[0-9]+(?:-[0-9]+){2,3})"
    r"-(?P<n>[0-9]+)-(?P<left_pads>[0-9x]+)-(?P<strides>[0-9x]+)-(?P<dilations>[0-9x]+)-[0-9]"
    r"-(?P<layouts>\w+(?:-\w+-\w+)?)-(?P<type>\w+)-(?P<pass>[FBW])(?:_g(?P<g>[0-9]+))?(?P<rest>_\w+)?"
)
_PER_AXIS = ("filter", "left_pads", "strides", "dilations")
_TYPES = {"FP32": "fp32", "FP16": "fp16", "BF16": "bf16", "INT8": "int8", "FP8": "fp8"}
# Tensors of different types are named one after the other.
_TYPES["INT8INT8INT32"] = "int8"


def _read(text: str) -> list[Request]:
    """Read the key only. The solvers and times that follow it come from another machine."""
    if not (key := _KEY.fullmatch(text)):
        raise InputError(f"{quoted(text)} is not a whole find-db key")
    model = PASSES["FBW".index(key["pass"])]
    read, written = _numbers(key["read"]), _numbers(key["written"])
    # A key starts with the tensor that its pass reads, which for both gradients is the output's.
    (c, *sizes), (k, *outputs) = (read, written) if key["pass"] == "F" else (written, read)
    layouts = key["layouts"].split("-")
    if key["rest"]:
        raise NotBuiltError("convolutions with casts")
    if key["type"] not in _TYPES:
        raise NotBuiltError(f"{model.op} in {quoted(key['type'])}")
    if strange := [word for word in layouts if word not in LAYOUTS]:
        raise NotBuiltError(f"the layout {quoted(strange[0])}")
    require_type(model, _TYPES[key["type"]])
    groups = integer("the group count", key["g"] or "1")
    if not groups or c % groups or k % groups:
        raise InputError(f"{groups} groups do not divide {c} and {k} channels")
    problem = validated(
        model,
        {
            "dtype": _TYPES[key["type"]],
            "layout": layout_of(layouts[0], layouts[-1], layouts[len(layouts) // 2]),
            "g": groups, "n": integer("the batch", key["n"]), "k": k // groups, "c": c // groups,
            "input": tuple(sizes),
            **{name: _numbers(key[name]) for name in _PER_AXIS},
        },
    )  # fmt: skip
    if list(problem.output) != outputs:
        stated, implied = ("x".join(map(str, each)) for each in (outputs, problem.output))
        raise InputError(f"the key's output is {stated}, but its other sizes give {implied}")
    return [Request(problem, model.op)]


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(integer("a size in the key", word) for word in re.split("[-x]", text))


RECORDS = [Record(_START, _read, is_log=False)]
