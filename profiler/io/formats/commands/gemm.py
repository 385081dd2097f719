"""ckProfiler's GEMM operations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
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
)
from ckprof.profiler.measure.results import Report
from ckprof.registry.core.operation import Operation
from ckprof.registry.errors import InputError
from ckprof.registry.ops import gemm, scaled_gemm
from ckprof.registry.ops.gemm.problem import LAYOUT_LETTERS, PACKED, GemmProblem
from ckprof.registry.ops.scaled_gemm.problem import ScaledGemmProblem
from ckprof.registry.reading import validated

_LAYOUTS = dict(enumerate(LAYOUT_LETTERS.values()))
_PLAIN = {0: "fp32", 1: "fp16", 2: "bf16", 3: "int8"}
_MIXED = {4: "fp8 by fp16", 5: "fp16 by fp8", 6: "fp16 computed in fp8"}
_UNIVERSAL = _PLAIN | _MIXED | {7: "fp8 to bf16", 8: "fp16 by int4", 9: "bf16 by int4"}
_TYPES: dict[str, dict[str, str]] = {
    **{name: {"dtype": name} for name in _PLAIN.values()},
    "fp8": {"dtype": "fp8", "c_dtype": "fp8"},
    "fp8 to bf16": {"dtype": "fp8"},
}
_TWO_TYPES = {
    kind: dict(zip(("dtype", "b_dtype"), kind.split(" by "), strict=True))
    for kind in _UNIVERSAL.values()
    if " by " in kind
}
_FUSED_TYPES = ("fp32", "fp16", "bf16")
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
    "StrideD": "StrideD   0 repeats one row",
    "StrideD0": "StrideD*  0 repeats one row",
    "KBatch": "KBatch    slices of the reduction; 0 or less tries several",
    "sel": "sel       0 data-parallel, 1 one-tile stream-K, 2 two-tile stream-K",
    "grid": "grid      stream-K's blocks; -1 is as many as can be active",
    "warmup": "warmup... accepted; the timer repeats until the noise settles",
}


@dataclass(frozen=True)
class _Form:
    """The arguments that follow type, layout and controls, and the kind of summary line."""

    required: str
    optional: tuple[str, ...] = ()
    """Groups of optional arguments. Each is given whole, and only after the one before it."""
    dtypes: Mapping[int, str] = field(default_factory=lambda: _PLAIN)
    long_summary: bool = False

    @property
    def names(self) -> list[str]:
        return " ".join((self.required, *self.optional)).split()


_MNK3 = "M N K StrideA StrideB StrideC"
_TWO_D = "M N K StrideA StrideB StrideD0 StrideD1 StrideE"
_TIMER, _ROTATING_TIMER = ("warmup iters",), ("warmup iters rotatingMB",)
_FORMS = {
    "gemm": _Form(_MNK3, _TIMER, _PLAIN | {4: "fp8"}, True),
    "gemm_universal": _Form(f"{_MNK3} KBatch", _ROTATING_TIMER, _UNIVERSAL, True),
    "gemm_splitk": _Form(f"{_MNK3} KBatch", _TIMER, _PLAIN | _MIXED, True),
    "gemm_streamk": _Form(_MNK3, ("num_sk_blocks",), _PLAIN, True),
    "gemm_universal_streamk": _Form(f"{_MNK3} sel grid", _ROTATING_TIMER, _UNIVERSAL, True),
    "batched_gemm": _Form(f"{_MNK3} BatchStrideA BatchStrideB BatchStrideC BatchCount"),
    "grouped_gemm": _Form(
        "Ms Ns Ks StrideAs StrideBs StrideCs", ("KBatch", *_TIMER), _PLAIN | _MIXED
    ),
    "gemm_bilinear": _Form("M N K StrideA StrideB StrideD StrideE alpha beta"),
    "gemm_add_multiply": _Form(_TWO_D),
    "gemm_add_add_fastgelu": _Form(_TWO_D),
}


@dataclass(frozen=True)
class _Gemm:
    """One of CK's GEMM commands. If it is not in `_FORMS`, it takes named options only."""

    name: str
    operation: Operation

    @property
    def form(self) -> _Form:
        return _FORMS.get(self.name, _Form(""))

    @property
    def usage(self) -> str:
        form = self.form
        if not form.required:
            return "takes named options only, through ckprof run"
        optional = "".join(f" [{group}" for group in form.optional) + "]" * len(form.optional)
        lines = (
            f"dtype layout {' '.join(CONTROLS)}\n  {form.required}{optional}",
            "dtype     " + numbered({n: it for n, it in form.dtypes.items() if it in self._kinds}),
            f"layout    {numbered(_LAYOUTS)}",
            CONTROLS_USAGE,
            *(note for name, note in _NOTES.items() if name in form.names),
        )
        return "\n".join(lines)

    def read_type(self, words: Sequence[str]) -> str:
        return self._types(Positionals(words).choice("dtype", self.form.dtypes))["dtype"]

    def read_op(self, words: Sequence[str]) -> str | None:
        kind = Positionals(words).choice("dtype", self.form.dtypes)
        return ScaledGemmProblem.op if kind in _TWO_TYPES else None

    @property
    def _kinds(self) -> dict[str, dict[str, str]]:
        """The fields for each type that this command takes. Mixed types make a scaled_gemm."""
        preset = self.operation.presets.get(self.name, {})
        if "fusion" in preset:
            return {kind: _TYPES[kind] for kind in _FUSED_TYPES}
        return _TYPES if preset or self.operation.name != "gemm" else _TYPES | _TWO_TYPES

    def _types(self, kind: str) -> dict[str, str]:
        if kind not in self._kinds:
            raise NotBuiltError(f"{self.name} in {kind}")
        return self._kinds[kind]

    def read(self, words: Sequence[str]) -> Request:
        form, arguments = self.form, Positionals(words)
        if not form.required:
            raise InputError(f"{self.name} takes named options only, such as --m 960 --n 64 --k 64")
        names = form.names[: self._count(len(words))]
        kind, layout = arguments.choice("dtype", form.dtypes), arguments.choice("layout", _LAYOUTS)
        controls = arguments.controls()
        values = {name: self._value(arguments, name) for name in names}
        labels = {_FIELDS[name]: arguments.label(name) for name in names if name in _FIELDS}
        fields = {_FIELDS[name]: value for name, value in values.items() if name in _FIELDS}
        split_k = fields.pop("split_k", 1)
        if values.get("num_sk_blocks") == 0 or values.get("sel") == "data_parallel":
            fields |= {"partition": "data_parallel", "grid": 0}
        elif "grid" in fields:
            fields["grid"] = max(fields["grid"], 0)
        preset = self.operation.presets.get(self.name, {})
        fields = {**preset, **self._types(kind), "layout": layout, **fields}
        model = ScaledGemmProblem if "b_dtype" in fields else self.operation.problem
        problem = validated(model, fields, lambda key: labels.get(key, key))
        return Request(problem, self.name, split_k, **controls)

    def _count(self, given: int) -> int:
        """Return how many of the form's arguments were given, or refuse that number."""
        leading = 2 + len(CONTROLS)
        counts = [leading + len(self.form.required.split())]
        for group in self.form.optional:
            counts.append(counts[-1] + len(group.split()))
        if given not in counts:
            wanted = " or ".join(map(str, counts))
            form = " ".join(self.usage.split("\ndtype")[0].split())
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
            packed_below = 1 if self.name == "gemm_streamk" else 0
            numbers = [PACKED if number < packed_below else number for number in numbers]
        return tuple(numbers) if is_list or name.startswith("Batch") else numbers[0]

    def write(self, report: Report, uids: Sequence[str]) -> Iterator[str]:
        splits = "KBatch" in self.form.names
        yield f"found {len(uids)} instances"
        yield from result_lines(
            report, lambda result: f", KBatch {result.split_k}" * (splits or result.split_k > 1)
        )
        if best := report.best:
            time_ms, tflops, gbps = figures_of(best, report)
            rates = f"{time_ms:g} ms, {tflops:g} TFlops, {gbps:g} GB/s, {name_of(best, report)}"
            if self.form.long_summary and isinstance(report.problem, GemmProblem):
                split = f" KBatch = {best.split_k}" * splits
                yield f"Best Perf for {_described(report.problem)}{split} : {rates}"
            else:
                yield f"Best Perf: {rates}" + f", KBatch = {best.split_k}" * splits


def _described(problem: GemmProblem) -> str:
    """Scripts count the words of this text, so it matches CK's, doubled spaces included."""
    output = problem.output_type.name
    orders = (
        f"{name.upper()}Layout =  {'Row' if problem.is_row_major(name) else 'Column'}Major"
        for name in "ab"
    )
    sizes = (f"{name.upper()} = {getattr(problem, name)}" for name in "mnk")
    strides = (f"Stride{name.upper()} = {problem.stride(name)}" for name in "abc")
    return " ".join((f"datatype = {_TYPE_WORDS.get(output, output)}", *orders, *sizes, *strides))


COMMANDS = tuple(
    Command(name, one.usage, one.read, one.read_type, one.write, read_op=one.read_op)
    for operation in (*gemm.OPERATIONS, *scaled_gemm.OPERATIONS)
    for name in (operation.name, *operation.aliases)
    for one in [_Gemm(name, operation)]
)
