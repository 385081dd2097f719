"""What ckProfiler's convolutions share: the geometry that ends a command, and the summary."""

from collections.abc import Callable, Iterator

from ckprof.profiler.io.formats.base import NotBuiltError
from ckprof.profiler.io.formats.ckprofiler import Positionals, figures_of, name_of
from ckprof.profiler.measure.results import Report, Result
from ckprof.registry.errors import InputError
from ckprof.registry.ops.conv.problem import ConvProblem

PER_AXIS = ("filter", "input", "strides", "dilations", "left_pads", "right_pads")
GEOMETRY_USAGE = """\
ndim      spatial axes, 1 to 3; names with dots take one number each: D H W
G N K C   groups, batch, and output and input channels per group"""


def read_geometry(arguments: Positionals, *, optional: str | None) -> dict[str, object]:
    """Read a convolution's sizes. One more argument, named `optional`, may follow them."""
    ndim = arguments.number("ndim")
    if not 1 <= ndim <= 3:
        raise InputError(f"{arguments.label('ndim')} is {ndim}, but must be 1, 2 or 3")
    needed = 4 + len(PER_AXIS) * ndim
    if not needed <= arguments.left <= needed + bool(optional):
        other = f", or {needed + 1} with {optional}" if optional else ""
        raise InputError(
            f"{arguments.label('ndim')} is {ndim}, so {needed} arguments must follow it{other}; "
            f"found {arguments.left}. They are G N K C, then "
            f"{ndim} each for {', '.join(PER_AXIS)}"
        )
    fields: dict[str, object] = {name: arguments.number(name.upper()) for name in "gnkc"}
    return fields | {name: tuple(arguments.number(name) for _ in range(ndim)) for name in PER_AXIS}


def require_type(model: type[ConvProblem], dtype: str) -> None:
    if dtype not in model.dtypes:
        raise NotBuiltError(f"{model.op} in {dtype}")


def best_lines(report: Report, suffix: Callable[[Result], str]) -> Iterator[str]:
    if best := report.best:
        time_ms, tflops, gbps = figures_of(best, report)
        yield "Best configuration parameters:"
        yield f"name: {name_of(best, report)}"
        yield f"avg_time: {time_ms:g}"
        yield f"tflops: {tflops:g}"
        yield f"GB/s: {gbps:g}{suffix(best)}"
