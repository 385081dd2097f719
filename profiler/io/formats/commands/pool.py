"""ckProfiler's poolings and their gradients, whose sizes are options."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from ckprof.profiler.io.formats.base import Command, Request, integer
from ckprof.profiler.io.formats.ckprofiler import (
    CONTROLS,
    CONTROLS_USAGE,
    Positionals,
    figures_of,
    name_of,
    numbered,
    result_lines,
)
from ckprof.profiler.io.formats.named import option_of, options_in
from ckprof.profiler.io.formats.sized import built_type, leading
from ckprof.profiler.measure.results import Report
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError
from ckprof.registry.ops.pool.backward import PoolBackwardProblem
from ckprof.registry.ops.pool.problem import PoolProblem, PoolWindows
from ckprof.registry.reading import validated

_FIELDS = {
    "length": "input",
    "wsize": "filter",
    "wstride": "strides",
    "wdilation": "dilations",
    "pad1": "left_pads",
    "pad2": "right_pads",
}
_TYPES = {0: "fp16", 1: "fp32", 3: "int8", 5: "bf16", 7: "fp8"}
_REDUCTIONS = {0: "max", 1: "average"}
# The first pooling of a 3D U-Net.
_VOLUME_SIZES = {"--n": "2", "--c": "64", "--input": "64x64x64", "--filter": "2"}


@dataclass(frozen=True)
class _Pooling:
    name: str
    axes: str
    dtypes: Mapping[int, str]
    """The type for each of CK's numbers. The commands number them differently."""
    gradient_of: str | None = None
    """The reduction whose gradient it computes, if it is not a forward pass."""

    @property
    def _positionals(self) -> tuple[str, ...]:
        if self.gradient_of:
            return ("dtype", *CONTROLS)
        return ("dtype", *CONTROLS, "return_index", *["reduce_op"] * (len(self.axes) == 3))

    @property
    def usage(self) -> str:
        axes = " ".join(self.axes)
        lines = (
            f"{' '.join(self._positionals)} --length N C {axes}",
            f"  --wsize {axes} --wstride ... --wdilation ... --pad1 ... --pad2 ...",
            f"dtype     {numbered(self.dtypes)}",
            CONTROLS_USAGE,
            *["reduce_op 0 max, 1 average"] * ("reduce_op" in self._positionals),
            "--pad1 leads and --pad2 trails. In memory, the channels come last.",
        )
        return "\n".join(lines)

    def read_type(self, words: Sequence[str]) -> str:
        return self._type(Positionals(words))

    def _type(self, arguments: Positionals) -> str:
        dtype = str(arguments.choice("dtype", self.dtypes))
        return built_type(self.name, dtype) if self.gradient_of else dtype

    def read(self, words: Sequence[str]) -> Request:
        arguments = leading(self.name, words, len(self._positionals))
        fields: dict[str, Any] = {"dtype": self._type(arguments)}
        controls = arguments.controls()
        if self.gradient_of:
            fields["reduce_op"] = self.gradient_of
        else:
            fields["return_index"] = arguments.number("return_index") != 0
        if arguments.left:
            fields["reduce_op"] = arguments.choice("reduce_op", _REDUCTIONS)
        given = options_in(words[len(self._positionals) :], list(_FIELDS))
        for name, field in _FIELDS.items():
            count, parts = len(self.axes) + 2 * (name == "length"), given.get(name, ())
            if len(parts) != count:
                raise InputError(f"{option_of(name)} takes {count} numbers, found {len(parts)}")
            fields[field] = tuple(integer(option_of(name), word) for word in parts)
        fields["n"], fields["c"], *extents = fields["input"]
        labels = {field: option_of(name) for name, field in _FIELDS.items()}
        labels |= {"n": "N of --length", "c": "C of --length"}
        values = fields | {"input": tuple(extents)}
        model = PoolBackwardProblem if self.gradient_of else PoolProblem
        problem = validated(model, values, lambda key: labels.get(key, key))
        return Request(problem, self.name, 1, **controls)

    def as_options(self, words: Sequence[str]) -> Sequence[str]:
        """Without sizes, a 3D command needs another example than the operation's own."""
        named = {word.partition("=")[0] for word in words}
        is_positional = bool(words) and not words[0].startswith("--")
        if len(self.axes) < 3 or is_positional or named & _VOLUME_SIZES.keys():
            return words
        usual = {**_VOLUME_SIZES, "--strides": "2"}
        return [*(f"{key}={value}" for key, value in usual.items() if key not in named), *words]

    def check_problem(self, problem: Problem) -> None:
        own = self.gradient_of or "max"
        if "reduce_op" not in self._positionals and problem.value_of("reduce_op") != own:
            kinds = ("maxima", "an average") if own == "max" else ("averages", "a maximum")
            raise InputError(f"{self.name} takes {kinds[0]}; for {kinds[1]}, use {problem.op}")


def _write(report: Report, uids: Sequence[str]) -> Iterator[str]:
    yield f"found {len(uids)} instances"
    yield from result_lines(report, lambda _: "", with_tflops=False)
    if best := report.best:
        time_ms, _, gbps = figures_of(best, report)
        assert isinstance(report.problem, PoolWindows)
        yield "length = " + ",".join(map(str, report.problem.x.shape))
        yield f"best perf = {time_ms:g} ms, {gbps:g} GB/s, {name_of(best, report)}"


def _name_the_form(words: Sequence[str]) -> NoReturn:
    raise InputError(
        "pool_fwd takes named options; ckProfiler's follow max_pool2d_fwd or pool3d_fwd"
    )


_FORMS = (
    _Pooling("max_pool2d_fwd", "HW", {0: "fp32", 1: "bf16", 2: "fp16", 3: "int8", 4: "fp8"}),
    _Pooling("pool3d_fwd", "DHW", _TYPES),
)
_GRADIENTS = tuple(
    _Pooling(f"{word}_pool{len(axes)}d_bwd", axes, _TYPES, reduce_op)
    for word, reduce_op in (("max", "max"), ("avg", "average"))
    for axes in ("HW", "DHW")
)
_USAGE = "\n".join(f"{form.name} {form.usage}" for form in _FORMS)
COMMANDS = (
    Command(PoolProblem.op, _USAGE, _name_the_form, _name_the_form, _write, has_options=True),
    *(
        Command(
            it.name,
            it.usage,
            it.read,
            it.read_type,
            _write,
            it.as_options,
            check_problem=it.check_problem,
            has_options=True,
        )
        for it in (*_FORMS, *_GRADIENTS)
    ),
)
