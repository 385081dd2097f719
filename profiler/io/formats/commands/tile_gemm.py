"""CK Tile's example programs for GEMM, such as `tile_example_gemm_universal`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ckprof.profiler.io.formats.base import Command, NotBuiltError, Request, split_k_of
from ckprof.profiler.io.formats.ckprofiler import figures_of
from ckprof.profiler.io.formats.commands.gemm import printed_sizes
from ckprof.profiler.io.formats.flags import Flag, Flags, usage_of
from ckprof.profiler.io.formats.products import product_of, types_of
from ckprof.profiler.measure.results import Report
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.errors import InputError
from ckprof.registry.ops.gemm.problem import LAYOUT_LETTERS, PACKED, GemmProblem
from ckprof.registry.reading import quoted

_PRECISIONS = {
    **{name: name for name in ("fp16", "bf16")},
    **{name: f"{name} to fp16" for name in ("fp8", "bf8")},
    **dict.fromkeys(("int8", "i8"), "int8 to int32"),
    **dict.fromkeys(("fp16i4", "pk_int4_t"), "fp16 by int4"),
    **dict.fromkeys(("fp8i4", "int4"), "fp8 by int4 to fp16"),
    "bf8i4": "bf8 by int4 to fp16",
    **{f"i4{name}": f"int4 by {name} to fp16" for name in ("fp8", "bf8")},
}
_LETTERS = {"r": "r", "c": "c"}
_NO_EFFECT = """warmup repeat timer init persistent persistent_dp reduction_strategy flush_cache
rotating_count json jsonfile"""
_IGNORED = dict.fromkeys(_NO_EFFECT.split(), Flag("", ""))


def _flags(m: int, n: int, k: int, output: str = "c") -> dict[str, Flag]:
    return {
        **{
            name: Flag(str(size), name.upper()) for name, size in zip("mnk", (m, n, k), strict=True)
        },
        "prec": Flag("fp16", "fp16, bf16, fp8, bf8, int8, fp16i4, fp8i4 or bf8i4"),
        "a_layout": Flag("R", "R is row-major, and C column-major"),
        "b_layout": Flag("C", "the same for B"),
        f"{output}_layout": Flag("R", "only R"),
        **{f"stride_{name}": Flag("0", "0 is packed") for name in ("a", "b", output)},
        "v": Flag("2", "0 turns the check off"),
    }


_SPLIT = Flag("1", "slices of the reduction")
_USUAL = _flags(3840, 4096, 2048) | {"split_k": _SPLIT}
_TWO_D = _flags(3840, 4096, 4096, "e") | {
    "ds_layout": Flag("R", "only R"),
    "stride_ds": Flag("0", "0 is packed"),
    "kbatch": _SPLIT,
}
_QUANTISED = _USUAL | {
    "prec": Flag("fp8", "fp8 or bf8"),
    "quant_mode": Flag("bquant", "aquant, bquant, tensor or rowcol"),
    "group_size": Flag("1x1x128", "the block MxNxK that shares a scale"),
    "bq_layout": Flag("C", "only C"),
    "stride_q": Flag("0", "only 0"),
}
_BATCHED = _flags(512, 1024, 2048) | {
    "split_k": _SPLIT,
    "batch_count": Flag("8", "the number of products"),
    "batch_stride_a": Flag("1048576", "between the matrices of A; -1 is packed"),
    "batch_stride_b": Flag("2097152", "the same for B"),
    "batch_stride_c": Flag("524288", "the same for C"),
}
_PROGRAMS = {
    **dict.fromkeys(
        ("gemm_basic", "gemm_universal", "gemm_reduce", "gemm_splitk_two_stage"), _USUAL
    ),
    "gemm_weight_preshuffle": _USUAL,
    "gemm_multi_d_fp16": _TWO_D,
    **dict.fromkeys(("gemm_quant", "gemm_quant_basic"), _QUANTISED),
    "streamk_gemm_basic": _flags(512, 512, 512),
    "batched_gemm": _BATCHED,
}
_FIXED = ("c_layout", "e_layout", "ds_layout", "bq_layout", "stride_q")
_STRIDES = {"stride_e": ("stride_c",), "stride_ds": ("stride_d0", "stride_d1")}


@dataclass(frozen=True)
class _Example:
    name: str
    known: Mapping[str, Flag]

    def read_type(self, words: Sequence[str]) -> str:
        return types_of(Flags(words, {**self.known, **_IGNORED}).choice("prec", _PRECISIONS))[
            "dtype"
        ]

    def read(self, words: Sequence[str]) -> Request:
        flags = Flags(words, {**self.known, **_IGNORED})
        for key in _FIXED:
            if key in flags and flags[key].upper() != self.known[key].default:
                raise NotBuiltError(f"{self.name} with -{key}={quoted(flags[key])}")
        letters = "".join(flags.choice(f"{name}_layout", _LETTERS) for name in "ab")
        fields: dict[str, Any] = {
            **operation_named(self.name).presets.get(self.name, {}),
            **types_of(flags.choice("prec", _PRECISIONS)),
            **{name: flags.number(name) for name in "mnk"},
            **(_scales(flags) if "quant_mode" in self.known else {}),
            "layout": LAYOUT_LETTERS[f"{letters}r"],
        }
        for key in self.known:
            if key.startswith("batch_"):
                fields[key] = (flags.number(key),)
            elif key.startswith("stride_") and key not in _FIXED:
                fields |= dict.fromkeys(_STRIDES.get(key, (key,)), flags.number(key) or PACKED)
        key = "kbatch" if "kbatch" in self.known else "split_k"
        split_k = split_k_of(f"-{key}", flags[key]) if key in flags else 1
        problem = product_of(fields, lambda key: f"-{key}")
        return Request(problem, self.name, split_k, verify=flags.number("v") != 0)

    def command(self) -> Command:
        usage = f"{usage_of(self.known)}\n-{', -'.join(_IGNORED)}:\n{'':24}accepted, with no effect"
        title = f"{self.name}'s flags"
        return Command(self.name, usage, self.read, self.read_type, _lines, _with_flag, title=title)


def _with_flag(words: Sequence[str]) -> Sequence[str]:
    """Without flags, the program runs its own default problem, and not ckprof's example."""
    return words or ["-v=2"]


def _scales(flags: Flags) -> dict[str, str]:
    if (precision := flags["prec"].lower()) not in ("fp8", "bf8"):
        raise NotBuiltError(f"CK Tile's quantised GEMM in {precision}")
    if len(block := flags["group_size"].lower().split("x")) not in (1, 3):
        raise InputError(f"-group_size is {quoted(flags['group_size'])}, but must be MxNxK or K")
    m, n, k = ["1", "1", *block][-3:]
    modes = {
        "aquant": {"a_scale": f"{m}x{k}", "b_scale": "none"},
        "bquant": {"a_scale": "none", "b_scale": f"{k}x{n}"},
        "tensor": {"a_scale": "tensor", "b_scale": "tensor"},
        "rowcol": {"a_scale": "row", "b_scale": "column"},
    }
    return flags.choice("quant_mode", modes)


def _lines(report: Report, uids: Sequence[str]) -> Iterator[str]:
    """An example has one kernel, so only the winner is printed."""
    problem = report.problem
    if not ((best := report.best) and isinstance(problem, GemmProblem)):
        return
    time_ms, tflops, gbps = figures_of(best, report)
    mark = "(estimated)" * report.device.emulated
    types = (
        f"{name.upper()}_Type={problem.element_of(name).name.removesuffix('_fnuz')}"
        for name in "abc"
    )
    sizes = (
        "M={m} N={n} K={k} StrideA={stride_a} StrideB={stride_b} StrideC={stride_c} "
        "A_Layout={a} B_Layout ={b} C_Layout=RowMajor"
    ).format(**printed_sizes(problem))
    yield (
        f"Run Gemm kernel with {sizes} {' '.join(types)} StructuredSparsity=off Persistent=off : "
        f"{time_ms:g} ms, {tflops:g} TFlops, {gbps:g} GB/s, {mark}"
    )
    if best.status == "ok":
        yield "The GPU verification result is:correct"


COMMANDS = tuple(
    _Example(f"tile_example_{name}", known).command() for name, known in _PROGRAMS.items()
)
