"""ckProfiler's `grouped_conv_bwd_data` and `grouped_conv_bwd_data_tile`."""

from collections.abc import Iterator, Sequence
from functools import partial

from ckprof.profiler.formats.base import Command, Request, SplitK, split_k_of
from ckprof.profiler.formats.ckprofiler import (
    CONTROLS,
    CONTROLS_USAGE,
    Positionals,
    figures_of,
    name_of,
)
from ckprof.profiler.formats.convolution import (
    GEOMETRY_USAGE,
    PER_AXIS,
    read_geometry,
    require_layout,
)
from ckprof.profiler.results import FAILED, USABLE, Report
from ckprof.registry.conv.problem import ConvBwdDataProblem
from ckprof.registry.reading import validated

_DTYPES = {0: "fp32", 1: "fp16", 2: "bf16", 3: "tf32"}
_LAYOUTS = {0: "GNHWC", 1: "NHWGC", 2: "NGCHW/GKYXC", 3: "NGCHW"}
_USAGE = f"""\
dtype layout {" ".join(CONTROLS)} ndim G N K C
  {" ".join(f"{name}..." for name in PER_AXIS)} [split_k]
dtype     {", ".join(f"{number} {name}" for number, name in _DTYPES.items())}
layout    1 NHWGC
{CONTROLS_USAGE}
{GEOMETRY_USAGE}
split_k   slices of the reduction; 0 or less tries several; 1 if left out"""


def _read(name: str, words: Sequence[str]) -> Request:
    arguments = Positionals(words)
    fields = {
        "dtype": arguments.choice("dtype", _DTYPES),
        "layout": arguments.choice("layout", _LAYOUTS),
    }
    controls = arguments.controls()
    fields |= read_geometry(arguments, optional="split_k")
    split_k: SplitK = 1
    if arguments.left:
        word = arguments.word("split_k")
        split_k = split_k_of(arguments.label("split_k"), word)
    require_layout(ConvBwdDataProblem, fields["layout"], "layout 1 (NHWGC) is built")
    problem = validated(
        ConvBwdDataProblem, fields, lambda key: arguments.label(key if key[1:] else key.upper())
    )
    return Request(problem, name, split_k, **controls)


def _read_type(words: Sequence[str]) -> str:
    arguments = Positionals(words)
    dtype: str = arguments.choice("dtype", _DTYPES)
    require_layout(ConvBwdDataProblem, arguments.choice("layout", _LAYOUTS))
    return dtype


def _write(report: Report, uids: Sequence[str]) -> Iterator[str]:
    yield f"found {len(uids)} instances"
    for result in report.results:
        if result.status in USABLE:
            time_ms, tflops, gbps = figures_of(result, report)
            rates = f"{time_ms:10g} ms, {tflops:g} TFlops, {gbps:g} GB/s"
            yield f"Perf: {rates}, {name_of(result, report)}, SplitK {result.split_k}"
        elif result.status == "unsupported":
            yield f"{result.instance.type_string} does not support this problem"
        elif result.status in FAILED:
            verdict = "Incorrect results!" if result.status == "wrong" else f"{result.status}!"
            yield f"Error: {verdict} {result.instance.type_string}, SplitK {result.split_k}"
    if best := report.best:
        time_ms, tflops, gbps = figures_of(best, report)
        yield "Best configuration parameters:"
        yield f"name: {name_of(best, report)}"
        yield f"avg_time: {time_ms:g}"
        yield f"tflops: {tflops:g}"
        yield f"GB/s: {gbps:g}, SplitK {best.split_k}"


def _write_tile(report: Report, uids: Sequence[str]) -> Iterator[str]:
    numbers = {uid: number for number, uid in enumerate(uids)}
    for result in report.results:
        split = f"SplitK {result.split_k}"
        if result.status in USABLE:
            name = f"{name_of(result, report)} (instance {numbers[result.uid]})"
            yield f"[Valid] Perf: {figures_of(result, report)[0]:10g} ms, {name}, {split}"
        elif result.status == "unsupported":
            yield f"[Not supported] {result.instance.type_string}, {split}"
        elif result.status in FAILED:
            yield f"[Error] {result.instance.type_string}, {split}"
    if (best := report.best) and (time_ms := figures_of(best, report)[0]):
        yield ""
        yield "Best configuration parameters:"
        yield f"\tname: {name_of(best, report)}"
        yield f"\tavg_time: {time_ms:g}, SplitK {best.split_k}"


COMMANDS = tuple(
    Command(name, _USAGE, partial(_read, name), _read_type, write)
    for name, write in (
        (ConvBwdDataProblem.op, _write),
        (f"{ConvBwdDataProblem.op}_tile", _write_tile),
    )
)
