"""ckProfiler's grouped convolutions, and their `_tile` twins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ckprof.profiler.io.formats.base import Command, Request, SplitK, split_k_of
from ckprof.profiler.io.formats.ckprofiler import (
    CONTROLS,
    CONTROLS_USAGE,
    Positionals,
    figures_of,
    name_of,
    numbered,
    result_lines,
)
from ckprof.profiler.io.formats.convolution import (
    GEOMETRY_USAGE,
    PER_AXIS,
    best_lines,
    read_geometry,
    require_type,
)
from ckprof.profiler.measure.results import FAILED, USABLE, Report, Result
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvBwdWeightProblem,
    ConvFwdProblem,
    ConvProblem,
)
from ckprof.registry.reading import validated

_FP32_WEIGHTS = "bf16 with fp32 weights"
_LAYOUTS = ("GNHWC", "NHWGC", "NGCHW/GKYXC", "NGCHW")
_INDEX_TYPES = {0: "32-bit", 1: "64-bit"}


@dataclass(frozen=True)
class _Direction:
    """One direction of convolution. Each numbers its types and layouts differently."""

    model: type[ConvProblem]
    dtypes: Sequence[str]
    layouts: Sequence[str]

    @property
    def is_forward(self) -> bool:
        """Only the forward command takes an index type, and only it takes no split-K."""
        return issubclass(self.model, ConvFwdProblem)

    @property
    def usage(self) -> str:
        built = {
            n: name
            for n, name in enumerate(self.dtypes)
            if name in (*self.model.dtypes, _FP32_WEIGHTS)
        }
        per_axis = " ".join(f"{name}..." for name in PER_AXIS)
        index = ["index     0 or 1; offsets are as wide as the problem needs"] * self.is_forward
        split = [
            "split_k   slices of the reduction; 0 or less, or all, tries several; 1 if left out"
        ]
        return "\n".join(
            (
                f"dtype layout {'index ' * self.is_forward}{' '.join(CONTROLS)} ndim G N K C",
                f"  {per_axis}{' [split_k]' * (not self.is_forward)}",
                f"dtype     {numbered(built)}",
                f"layout    {numbered(dict(enumerate(self.layouts)))}",
                *index,
                CONTROLS_USAGE,
                GEOMETRY_USAGE,
                *split * (not self.is_forward),
            )
        )

    def read(self, name: str, words: Sequence[str]) -> Request:
        arguments = Positionals(words)
        fields = {**self._read_kind(arguments), **operation_named(name).presets.get(name, {})}
        if self.is_forward:
            arguments.choice("index", _INDEX_TYPES)
        controls = arguments.controls()
        fields |= read_geometry(arguments, optional=None if self.is_forward else "split_k")
        split_k: SplitK = "sweep" if self.is_forward else 1
        if arguments.left:
            word = arguments.word("split_k")
            split_k = split_k_of(arguments.label("split_k"), word)
        require_type(self.model, fields["dtype"])
        problem = validated(
            self.model, fields, lambda key: arguments.label(key if key[1:] else key.upper())
        )
        return Request(problem, name, split_k, **controls)

    def read_type(self, words: Sequence[str]) -> str:
        dtype: str = self._read_kind(Positionals(words))["dtype"]
        require_type(self.model, dtype)
        return dtype

    def _read_kind(self, arguments: Positionals) -> dict[str, Any]:
        dtype = arguments.choice("dtype", dict(enumerate(self.dtypes)))
        layout = arguments.choice("layout", dict(enumerate(self.layouts)))
        if dtype == _FP32_WEIGHTS:
            return {"dtype": "bf16", "layout": layout, "fp32_weights": True}
        return {"dtype": dtype, "layout": layout}

    def write(self, report: Report, uids: Sequence[str]) -> Iterator[str]:
        yield f"{'ckProfiler ' * self.is_forward}found {len(uids)} instances"
        yield from result_lines(report, self._split)
        yield from best_lines(report, self._split)

    def write_tile(self, report: Report, uids: Sequence[str]) -> Iterator[str]:
        numbers = {uid: number for number, uid in enumerate(uids)}
        for result in report.results:
            split = self._split(result)
            if result.status in USABLE:
                name = f"{name_of(result, report)} (instance {numbers[result.uid]})"
                yield f"[Valid] Perf: {figures_of(result, report)[0]:10g} ms, {name}{split}"
            elif result.status == "unsupported":
                yield f"[Not supported] {result.instance.type_string}{split}"
            elif result.status in FAILED:
                yield f"[Error] {result.instance.type_string}{split}"
        if (best := report.best) and (figures := figures_of(best, report))[0]:
            time_ms, tflops, gbps = figures
            yield ""
            yield "Best configuration parameters:"
            yield f"\tname: {name_of(best, report)} (instance {numbers[best.uid]})"
            yield f"\tavg_time: {time_ms:g}{'ms' * self.is_forward}{self._split(best)}"
            if self.is_forward:
                yield f"\ttflops: {tflops:g}"
                yield f"\tGB/s: {gbps:g}"

    def _split(self, result: Result) -> str:
        return "" if self.is_forward else f", SplitK {result.split_k}"

    def commands(self) -> Iterator[Command]:
        for name in (self.model.op, *operation_named(self.model.op).aliases):
            write = self.write_tile if name.endswith("_tile") else self.write
            if name.startswith(self.model.op):
                yield Command(name, self.usage, partial(self.read, name), self.read_type, write)


_FORWARD_TYPES = ("fp32", "fp16", "bf16", "int8", "fp8", "bf8", "fp8 by bf8", "bf8 by fp8", "tf32")
_DIRECTIONS = (
    _Direction(ConvBwdDataProblem, ("fp32", "fp16", "bf16", "tf32"), _LAYOUTS),
    _Direction(ConvFwdProblem, _FORWARD_TYPES, _LAYOUTS),
    _Direction(
        ConvBwdWeightProblem,
        ("fp32", "fp16", _FP32_WEIGHTS, "fp16 computed in fp8", "int8", "bf16", "tf32"),
        ("GNCHW", *_LAYOUTS),
    ),
)
COMMANDS = tuple(command for direction in _DIRECTIONS for command in direction.commands())
