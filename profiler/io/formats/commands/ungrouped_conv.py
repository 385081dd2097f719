"""ckProfiler's older convolutions, which have no groups and no split-K."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from ckprof.profiler.io.formats.base import Command, NotBuiltError, Request
from ckprof.profiler.io.formats.ckprofiler import (
    CONTROLS,
    CONTROLS_USAGE,
    Positionals,
    numbered,
    result_lines,
    usual_lines,
)
from ckprof.profiler.io.formats.convolution import (
    GEOMETRY_USAGE,
    PER_AXIS,
    best_lines,
    read_geometry,
    require_type,
)
from ckprof.profiler.measure.results import Report
from ckprof.registry.errors import InputError
from ckprof.registry.ops.conv.problem import ConvBwdDataProblem, ConvFwdProblem, ConvProblem
from ckprof.registry.reading import validated

_TYPES = dict(enumerate(("fp32", "fp16", "bf16", "int8")))
_LAYOUTS = {0: "NGCHW", 1: "NHWGC"}
_PER_AXIS = " ".join(f"{name}..." for name in PER_AXIS)
_COMMON_USAGE = f"dtype     {numbered(_TYPES)}\n*layout   0 NCHW, 1 NHWC\n{CONTROLS_USAGE}"
_USAGE = (
    f"dtype layout {' '.join(CONTROLS)} ndim G N K C\n  {_PER_AXIS}\n{_COMMON_USAGE}\n"
    f"{GEOMETRY_USAGE}; G must be 1"
)
_RELU = "conv_fwd_bias_relu"
_RELU_LAYOUTS = ("input_layout", "weight_layout", "output_layout")
_RELU_USAGE = (
    f"dtype {' '.join(_RELU_LAYOUTS)} {' '.join(CONTROLS)} N K C\n  {_PER_AXIS}\n{_COMMON_USAGE}\n"
    "N K C     batch, and output and input channels; names with dots take H and W"
)


def _read_type(words: Sequence[str]) -> str:
    dtype: str = Positionals(words).choice("dtype", _TYPES)
    return dtype


def _read(model: type[ConvProblem], name: str, words: Sequence[str]) -> Request:
    arguments = Positionals(words)
    fields = {"dtype": arguments.choice("dtype", _TYPES)}
    fields["layout"] = arguments.choice("layout", _LAYOUTS)
    controls = arguments.controls()
    fields |= read_geometry(arguments, optional=None)
    if fields["g"] != 1:
        cause = f"{name} computes only one group; use {model.op}"
        raise InputError(f"{arguments.label('G')} is {fields['g']}, but {cause}")
    return Request(_problem(model, fields, arguments), name, 1, **controls)


def _read_relu(words: Sequence[str]) -> Request:
    arguments = Positionals(words)
    fields = {"dtype": arguments.choice("dtype", _TYPES), "fusion": "bias_relu"}
    fields["layout"], *others = (arguments.choice(name, _LAYOUTS) for name in _RELU_LAYOUTS)
    controls = arguments.controls()
    fields |= {name: arguments.number(name.upper()) for name in "nkc"}
    fields |= {name: (arguments.number(name), arguments.number(name)) for name in PER_AXIS}
    if arguments.left:
        wanted = len(words) - arguments.left
        raise InputError(f"{_RELU} takes {wanted} arguments, found {len(words)}")
    if set(others) != {fields["layout"]}:
        raise NotBuiltError(f"{_RELU} with a mix of layouts")
    return Request(_problem(ConvFwdProblem, fields, arguments), _RELU, 1, **controls)


def _problem(model: type[ConvProblem], fields: dict[str, Any], given: Positionals) -> ConvProblem:
    require_type(model, fields["dtype"])
    return validated(model, fields, lambda key: given.label(key if key[1:] else key.upper()))


def _lines(report: Report, uids: Sequence[str]) -> Iterator[str]:
    yield f"found {len(uids)} instances"
    yield from result_lines(report, lambda _: "")
    yield from best_lines(report, lambda _: "")


COMMANDS = (
    *(
        Command(name, _USAGE, partial(_read, model, name), _read_type, _lines)
        for name, model in (("conv_fwd", ConvFwdProblem), ("conv_bwd_data", ConvBwdDataProblem))
    ),
    Command(_RELU, _RELU_USAGE, _read_relu, _read_type, usual_lines),
)
