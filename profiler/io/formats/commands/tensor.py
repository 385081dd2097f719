"""ckProfiler's softmax, reduce, permute_scale and transpose."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ckprof.profiler.io.formats.base import Command, Request, integer
from ckprof.profiler.io.formats.ckprofiler import (
    CONTROLS,
    CONTROLS_USAGE,
    Positionals,
    numbered,
    usual_lines,
)
from ckprof.profiler.io.formats.sized import (
    CK_TYPES,
    REDUCTIONS,
    Getopt,
    bandwidth_lines,
    built_type,
    factor,
    leading,
    numbers,
    reduction_fields,
    trailing,
)
from ckprof.registry.errors import InputError
from ckprof.registry.mainloops.lines.problem import TYPES
from ckprof.registry.ops.permute import PermuteProblem
from ckprof.registry.ops.reduce import ReduceProblem
from ckprof.registry.ops.softmax import SoftmaxProblem
from ckprof.registry.reading import validated

_TYPES = {0: "fp32", 1: "fp16", 2: "bf16", 3: "int8"}
_START = f"dtype {' '.join(CONTROLS)}"
_END = f"dtype     0 fp32, 1 fp16, 2 bf16\n{CONTROLS_USAGE}"
_SOFTMAX_FIELDS = {"length": "lengths", "stride": "strides", "reduce": "axes"}
_TYPE_SWITCHES = {"half": "fp16", "double": "fp64", "int8": "int8", "bf16": "bf16"}
_REDUCE = Getopt(
    {
        "inLengths": "D", "reduceDims": "R", "reduceOp": "O", "compType": "C", "outType": "W",
        "nanOpt": "N", "indicesOpt": "I", "scales": "S", "verify": "v", "dumpout": "o",
    },
    tuple(_TYPE_SWITCHES),
)  # fmt: skip
_PERMUTE_SCALE = 2.0
"""The factor that CK's profiler always uses."""


def _type(name: str, arguments: Positionals) -> str:
    return built_type(name, arguments.choice("dtype", _TYPES))


def _type_alone(name: str, words: Sequence[str]) -> str:
    return _type(name, Positionals(words))


def _read_softmax(words: Sequence[str]) -> Request:
    count = 1 + len(CONTROLS)
    arguments = leading("softmax", words, count)
    fields: dict[str, Any] = {"dtype": _type("softmax", arguments)}
    for name, values in trailing(words[count:], [*_SOFTMAX_FIELDS, "alpha", "beta"]).items():
        if name not in _SOFTMAX_FIELDS and len(values) > 1:
            raise InputError(f"--{name} takes one number, found {len(values)}")
        fields[_SOFTMAX_FIELDS.get(name, name)] = (
            values if name in _SOFTMAX_FIELDS else float(values[0])
        )
    labels = {field: f"--{name}" for name, field in _SOFTMAX_FIELDS.items()}
    problem = validated(SoftmaxProblem, fields, lambda key: labels.get(key, key))
    return Request(problem, "softmax", 1, **arguments.controls())


def _reduce_type(words: Sequence[str]) -> str:
    named = (dtype for switch, dtype in _TYPE_SWITCHES.items() if f"--{switch}" in words)
    return built_type("reduce", next(named, "fp32"), tuple(TYPES))


def _read_reduce(words: Sequence[str]) -> Request:
    given, arguments = _REDUCE.read("reduce", words, 2)

    def number(letter: str) -> int:
        return integer(f"-{letter}", given.get(letter, "0"))

    if number("O") not in REDUCTIONS:
        raise InputError(f"-O is {number('O')}; choose from {numbered(REDUCTIONS)}")
    scales = [factor("-S", word) for word in given.get("S", "1,0").split(",")]
    if len(scales) != 2:
        raise InputError(f"-S takes alpha and beta, found {len(scales)} numbers")
    fields = {
        "dtype": _reduce_type([f"--{name}" for name in given]),
        "lengths": numbers("-D", given["D"]),
        "axes": numbers("-R", given["R"]),
        **dict(zip(("alpha", "beta"), scales, strict=True)),
        **reduction_fields(
            REDUCTIONS[number("O")], indices=bool(number("I")), nan=bool(number("N"))
        ),
    }
    # CK's profiler reads -W but never uses it, and it takes minima and maxima in the type of x.
    if CK_TYPES.get(number("C")) == "fp64" and "return_index" not in fields:
        fields["compute_type"] = "fp64"
    labels = {"lengths": "-D", "axes": "-R", "alpha": "-S", "beta": "-S"}
    problem = validated(ReduceProblem, fields, lambda key: labels.get(key, key))
    _, time = arguments.number("init"), arguments.number("time")
    return Request(problem, "reduce", 1, verify=bool(number("v")), time=bool(time))


def _read_permute_scale(words: Sequence[str]) -> Request:
    """CK's usage text speaks of strides, but it reads two orders of the axes, outermost first."""
    arguments = Positionals(words)
    dtype, controls = _type("permute_scale", arguments), arguments.controls()
    rank, extra = divmod(arguments.left, 3)
    if extra or not rank:
        raise InputError("permute_scale needs the lengths, x's order and y's order, equally many")
    lengths, source, target = (
        [arguments.number(name) for _ in range(rank)]
        for name in ("lengths", "x's order", "y's order")
    )
    for name, order in (("x's order", source), ("y's order", target)):
        if sorted(order) != list(range(rank)):
            raise InputError(
                f"{arguments.label(name)} must list each axis from 0 to {rank - 1} once"
            )
    fields = {
        "dtype": dtype,
        "lengths": tuple(lengths[axis] for axis in source),
        "order": tuple(map(source.index, target)),
        "alpha": _PERMUTE_SCALE,
    }
    return Request(validated(PermuteProblem, fields), "permute_scale", 1, **controls)


def _read_transpose(words: Sequence[str]) -> Request:
    arguments = Positionals(words)
    dtype, controls = _type("transpose", arguments), arguments.controls()
    if arguments.left != 5:
        raise InputError(f"transpose needs the lengths N C D H W, found {arguments.left} numbers")
    fields = {
        "dtype": dtype,
        "lengths": tuple(map(arguments.number, "NCDHW")),
        "order": (0, 2, 3, 4, 1),
    }
    return Request(validated(PermuteProblem, fields), "transpose", 1, **controls)


COMMANDS = (
    Command(
        "softmax",
        f"{_START} --length ... [--stride ...] --reduce ... [--alpha A] [--beta B]\n{_END}",
        _read_softmax,
        partial(_type_alone, "softmax"),
        bandwidth_lines,
        has_options=True,
    ),
    Command(
        "reduce",
        "-D lengths -R axes [-O op] [-N 1] [-I 1] [-S alpha,beta] [-C 6] [-v verify]\n"
        "  [--half | --bf16 | --double] init time\n"
        f"op        {numbered(REDUCTIONS)}\n"
        "-N 1 propagates NaN, -I 1 gives indices, and -C 6 computes in fp64.",
        _read_reduce,
        _reduce_type,
        bandwidth_lines,
        _REDUCE.as_options,
        has_options=True,
    ),
    Command(
        "permute_scale",
        f"{_START} lengths... order_of_x... order_of_y...\n{_END}\n"
        "An order lists the axes as they lie in memory, outermost first. The factor is 2.",
        _read_permute_scale,
        partial(_type_alone, "permute_scale"),
        usual_lines,
    ),
    Command(
        "transpose",
        f"{_START} N C D H W\n{_END}\nIt turns NCDHW into NDHWC.",
        _read_transpose,
        partial(_type_alone, "transpose"),
        usual_lines,
    ),
)
