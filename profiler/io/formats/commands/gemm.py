"""Reads the arguments of ckProfiler's GEMM operations, and prints their output."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from ckprof.profiler.io.formats.base import Command, NotBuiltError, Request, integer, split_k_of
from ckprof.profiler.io.formats.ckprofiler import (
    CONTROLS,
    CONTROLS_USAGE,
    Positionals,
    figures_of,
    name_of,
    numbered,
    result_lines,
    usual_lines,
)
from ckprof.profiler.io.formats.commands.gemm_forms import FORMS, PRESHUFFLED, Form
from ckprof.profiler.io.formats.products import model_of, product_of, types_of
from ckprof.profiler.measure.results import Report
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.errors import InputError
from ckprof.registry.ops.gemm.problem import PACKED, GemmProblem, Products

_TYPE_WORDS = {"fp32": "f32", "tf32": "f32", "fp16": "f16", "fp8_fnuz": "fp8"}
_PARTITIONS = {0: "data_parallel", 1: "one_tile", 2: "two_tile"}

# The problem's field for each of CK's arguments. The other arguments only configure CK's timer.
_FIELDS = {
    **{f"{size}{plural}": size.lower() for size in "MNK" for plural in ("", "s")},
    **{f"Stride{it}{plural}": f"stride_{it.lower()}" for it in "ABC" for plural in ("", "s")},
    **{f"BatchStride{it}": f"batch_stride_{it.lower()}" for it in "ABC"},
    "StrideD": "stride_d0", "StrideD0": "stride_d0", "StrideD1": "stride_d1", "StrideE": "stride_c",
    "BatchCount": "batch_count", "alpha": "alpha", "beta": "beta", "sel": "partition",
    "grid": "grid", "num_sk_blocks": "grid", "KBatch": "split_k",
}  # fmt: skip
_NOTES = {
    "StrideA": "Stride*   between lines; negative means packed",
    "StrideAs": "Ms ...    one value for each group, with commas; negative strides mean packed",
    "KBatch": "KBatch    slices of the reduction; 0 or less tries several",
    "sel": "sel       0 data-parallel, 1 one-tile stream-K, 2 two-tile stream-K",
    "grid": "grid      stream-K's blocks; -1 is as many as can be active",
    "warmup": "warmup... accepted; the timer repeats until the noise settles",
}


@dataclass(frozen=True)
class _Gemm:
    """One of ckProfiler's GEMM operations."""

    name: str
    form: Form

    @property
    def _leading(self) -> list[str]:
        return ["dtype", "layout", *["blocks"] * bool(self.form.blocks), *CONTROLS]

    @property
    def usage(self) -> str:
        form = self.form
        blocks = {number: " and ".join(scales) for number, scales in form.blocks.items()}
        has_bias = any(name.startswith("StrideD") for name in form.names)
        zero = (
            "scales the columns (D0) and the rows (D1)" if form.d_is_scales else "repeats one row"
        )
        lines = (
            f"{' '.join(self._leading)}\n  {form.arguments}",
            f"dtype     {numbered(form.dtypes)}",
            f"layout    {numbered(form.layouts)}",
            *[f"blocks    of the scales of A and B: {numbered(blocks)}"] * bool(blocks),
            CONTROLS_USAGE,
            *(note for name, note in _NOTES.items() if name in form.names),
            *[f"StrideD*  0 {zero}"] * (has_bias and not form.zero_is_packed),
        )
        return "\n".join(lines)

    def _kind(self, types: str) -> dict[str, Any]:
        """Return the fields that the operation's name and its types give."""
        fields = {**operation_named(self.name).presets.get(self.name, {}), **types_of(types)}
        if self.form.d_is_scales:
            element = "fp16" if types == "int8 to fp16" else "fp32"
            fields |= {"fusion": "none", "a_scale": "row", "b_scale": "column"}
            fields["scale_dtype"] = element
        return fields | ({"m": ()} if "Ms" in self.form.names else {})

    def read_type(self, words: Sequence[str]) -> str:
        return types_of(Positionals(words).choice("dtype", self.form.dtypes))["dtype"]

    def read_op(self, words: Sequence[str]) -> str:
        return model_of(self._kind(Positionals(words).choice("dtype", self.form.dtypes))).op

    def read(self, words: Sequence[str]) -> Request:
        form, arguments = self.form, Positionals(words)
        names = form.names[: self._count(len(words))]
        fields = self._kind(arguments.choice("dtype", form.dtypes))
        fields["layout"] = arguments.choice("layout", form.layouts)
        if fields["layout"] == PRESHUFFLED:
            fields |= {"layout": "mk_nk", "preshuffle": True}
        if form.blocks:
            fields["a_scale"], fields["b_scale"] = arguments.choice("blocks", form.blocks)
        controls = arguments.controls()
        values = {name: self._value(arguments, name) for name in names}
        labels = {_FIELDS[name]: arguments.label(name) for name in names if name in _FIELDS}
        fields |= {_FIELDS[name]: value for name, value in values.items() if name in _FIELDS}
        split_k = fields.pop("split_k", 1)
        if values.get("num_sk_blocks") == 0 or values.get("sel") == "data_parallel":
            fields |= {"partition": "data_parallel", "grid": 0}
        elif "grid" in fields:
            fields["grid"] = max(fields["grid"], 0)
        if form.d_is_scales and (fields.pop("stride_d0"), fields.pop("stride_d1")) != (0, 0):
            advice = "give 0 for StrideD0 and StrideD1, which makes them scales of columns and rows"
            raise NotBuiltError(f"{self.name} with a whole D0 or D1 of its own type", advice)
        if "Ms" in names and fields.get("fusion") == "multiply":
            fields["stride_d0"] = fields["stride_c"]
        problem = product_of(fields, lambda key: labels.get(key, key))
        return Request(problem, self.name, split_k, **controls)

    def _count(self, given: int) -> int:
        """Return how many of the form's arguments were given, or refuse that number."""
        leading = len(self._leading)
        counts = [leading + count for count in accumulate(map(len, self.form.groups))]
        if given not in counts:
            wanted = " or ".join(map(str, counts))
            form = " ".join((*self._leading, self.form.arguments))
            raise InputError(f"{self.name} takes {wanted} arguments, found {given}: {form}")
        return given - leading

    def _value(self, arguments: Positionals, name: str) -> Any:
        if name == "sel":
            return arguments.choice(name, _PARTITIONS)
        word = arguments.word(name)
        label = arguments.label(name)
        if name == "KBatch":
            return split_k_of(label, word)
        if name in ("alpha", "beta"):
            return word
        is_list = name[0].isupper() and name.endswith("s")
        numbers = [integer(label, part) for part in (word.split(",") if is_list else [word])]
        if "Stride" in name:
            least = 1 if self.form.zero_is_packed else 0
            numbers = [PACKED if number < least else number for number in numbers]
        return tuple(numbers) if is_list or name.startswith("Batch") else numbers[0]

    def write(self, report: Report, uids: Sequence[str]) -> Iterator[str]:
        splits = "KBatch" in self.form.summary
        yield f"found {len(uids)} instances"
        yield from result_lines(
            report, lambda result: f", KBatch {result.split_k}" * (splits or result.split_k > 1)
        )
        if (best := report.best) and isinstance(report.problem, Products):
            time_ms, tflops, gbps = figures_of(best, report)
            rates = f"{time_ms:g} ms, {tflops:g} TFlops, {gbps:g} GB/s, {name_of(best, report)}"
            output = report.problem.output_type.name
            yield self.form.summary.format(
                rates=rates,
                split_k=best.split_k,
                type=_TYPE_WORDS.get(output, output),
                **printed_sizes(report.problem.members[0]),
            )


def printed_sizes(problem: GemmProblem) -> Mapping[str, object]:
    """Return the sizes, the strides and CK's words for the layouts of A and B."""
    return {
        **{name: "RowMajor" if problem.is_row_major(name) else "ColumnMajor" for name in "ab"},
        **{name: getattr(problem, name) for name in ("m", "n", "k", "batch")},
        **{f"stride_{name}": problem.stride(name) for name in "abc"},
    }


def _named_only(name: str) -> Callable[[Sequence[str]], Any]:
    def refuse(_: Sequence[str]) -> None:
        raise InputError(f"{name} takes named options only, such as --m 960 --n 64 --k 64")

    return refuse


COMMANDS = (
    *(
        Command(name, one.usage, one.read, one.read_type, one.write, read_op=one.read_op)
        for name, form in FORMS.items()
        for one in [_Gemm(name, form)]
    ),
    *(
        Command(name, "takes named options only, through ckprof run", refuse, refuse, usual_lines)
        for name in ("scaled_gemm", "grouped_gemm_multi_d")
        for refuse in [_named_only(name)]
    ),
)
