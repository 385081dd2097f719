"""The arguments of hipblaslt-bench and rocblas-bench, and the problem that they describe.

A command's options, the keys of a YAML log and the columns of a result have the same names.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ckprof.profiler.io.formats.base import NotBuiltError, Request, Timed
from ckprof.profiler.io.formats.blas import BlasGemm, Matrix, Scale
from ckprof.profiler.io.formats.cells import Cells, time_of
from ckprof.profiler.io.formats.columns import heading, unknown_name
from ckprof.profiler.io.formats.products import product_of
from ckprof.registry.errors import InputError
from ckprof.registry.ops.gemm.problem import MATRICES, PACKED, Products
from ckprof.registry.reading import quoted

_ALIASES = {
    "sizem": "m", "sizen": "n", "sizek": "k", "transposea": "transa", "transposeb": "transb",
    "f": "function", "rocblas_function": "function", "r": "precision", "dtype": "precision",
    "input_type": "precision", "output_type": "d_type", "batch": "batch_count",
    "swizzlea": "swizzle_a", "swizzleb": "swizzle_b", "rotating_buffer": "rotating",
}  # fmt: skip
_PER_GROUP = ("m", "n", "k", "lda", "ldb", "ldc", "ldd")
_READ = """function precision a_type b_type c_type d_type compute_type bias_type math_mode transa
transb alpha beta batch_count batch_mode stride_a stride_b stride_c stride_d any_stride scalea
scaleb bias_vector activation_type swizzle_a grouped_gemm call_count rotating flush_batch_count
flush_memory_size"""
_LACKING = """scalec scaled scalealpha_vector amaxscalea amaxscaleb amaxd gradient use_e swizzle_b
bias_stride alphai betai compute_input_typea compute_input_typeb"""
# These steer the program or choose among its kernels, or matter only beside one of `_LACKING`.
_STEERING = """i iters j cold_iters hot_iters v verify t test ulp device parallel_devices hmm
initialization init algo algo_method api api_method fortran flags flush workspace use_gpu_timer
user_allocated_workspace requested_solution requested_solution_num splitk wgm
skip_slow_solution_ratio print_kernel_info log_function_name log_datatype z function_filter
name_filter use_user_args use_ext use_ext_setproblem use_hipblaslt c_equal_d outofplace atomics_mode
atomics_allowed atomics_not_allowed dump_matrix norm_check unit_check allclose_check timing name
category scale_type aux_type lde stride_e bias_source activation_arg1
activation_arg2 sm_count_target streamk_tile_scheduling hybrid_assignment_policy
uniform_summation_order adaptive"""
_ADAPTIVE = """warmup_time sample_time measure_time max_measure_time min_iters max_iters
noise_threshold stability_threshold stability_window stability_interval"""
_RESULTS = """us hipblaslt_gflops hipblaslt_gb/s rocblas_gflops rocblas_gb/s cpu_gflops cpu_us
norm_error norm_error_1 norm_error_2 atol rtol gcnarchname cus num_cu tiles_per_cu tile0_gran
tile1_gran cu_gran wave_gran total_gran mem_read_bytes mem_write_bytes efficiency lowest_avg_freq
lowest_median_freq avg_mclk median_mclk samples cv rel_iqr status median_us min_us
solution_index solution_name kernel_name"""
RESULTS = frozenset(
    (*_RESULTS.split(), *(f"{kind}_freq{die}" for kind in ("avg", "median") for die in range(8)))
)
KNOWN = frozenset(
    (
        *_ALIASES,
        *_PER_GROUP,
        *f"{_READ} {_LACKING} {_STEERING} {_ADAPTIVE}".split(),
        *(f"adaptive_{name}" for name in _ADAPTIVE.split()),
        *RESULTS,
    )
)

_LETTERS = {"h": "fp16", "s": "fp32", "d": "fp64", "c": "cfp32", "z": "cfp64"}
_TYPES = {
    **{f"f{bits}_r": f"fp{bits}" for bits in ("16", "32", "64", "8", "8_fnuz", "6", "4")},
    **{f"bf{bits}_r": f"bf{bits}" for bits in ("16", "8", "8_fnuz", "6")},
    **{f"i{bits}_r": f"int{bits}" for bits in (4, 8, 32)},
    **{f"f{bits}_c": f"cfp{bits}" for bits in (32, 64)},
    **_LETTERS,
    **{name: name for name in ("fp16", "bf16", "fp32")},
}
# hipBLASLt's GELU is the approximation by tanh.
_ACTIVATIONS = {"none": "", "relu": "relu", "gelu": "fastgelu", "swish": "silu", "silu": "silu"}
_SCALES: dict[str, Scale] = {
    **dict.fromkeys(("0", "none", "false"), "none"),
    **dict.fromkeys(("1", "s", "scalar", "true"), "tensor"),
    **dict.fromkeys(("2", "v", "vector"), "vector"),
    "3": "mx",
}
_TRANSPOSES = {"n": False, "t": True, "c": True}
_ROCBLAS_GEMM = re.compile(r"(?:rocblas_)?([hsdcz]?)gemm((?:_strided)?_batched)?(_ex)?(?:_64)?")
DEFAULT_SIZE = 128


@dataclass(frozen=True)
class Tool:
    name: str
    precision: str
    """The type of a command that names none."""
    leading: int
    """The leading dimension of a command that gives none. Both raise one that is too small."""
    raised_strides: str
    """The matrices whose batch strides it raises to packed, unless it is given `any_stride`."""


HIPBLASLT = Tool("hipBLASLt", "f16_r", 0, "abcd")
ROCBLAS = Tool("rocBLAS", "f32_r", DEFAULT_SIZE, "cd")


def arguments_of(given: Mapping[str, str]) -> Cells:
    """Spell each key in one way, and refuse one that might change the problem unnoticed."""
    keys = {heading(key): key for key in given}
    arguments = Cells({_ALIASES.get(name, name): given[key] for name, key in keys.items()})
    function = arguments.word("function", "matmul").lower()
    if function != "matmul" and not _ROCBLAS_GEMM.fullmatch(function):
        raise NotBuiltError(f"the BLAS function {quoted(function)}")
    if strange := keys.keys() - KNOWN:
        raise InputError(unknown_name("argument", keys[min(strange)], KNOWN))
    return arguments


def request_of(tool: Tool, given: Cells, *, has_run: bool = False) -> Request:
    """With `has_run`, the arguments are those of a finished call, which nothing has to adjust."""
    given.refuse_set(tool.name, *_LACKING.split())
    arguments = Cells(given | _function(tool, given))
    if any(name in arguments for name in "mnk"):
        for name in "mnk":
            arguments.word(name)
    notes: list[str] = []
    if not arguments.is_set("grouped_gemm"):
        problem = _problem(tool, arguments, notes, has_run=has_run)
    elif has_run:
        raise NotBuiltError("a grouped GEMM without the command that gives all its sizes")
    else:
        problem = _grouped([_problem(tool, group, notes) for group in _groups(arguments)])
    if (count := arguments.number("call_count", 1)) < 1:
        raise InputError(f"call_count is {count}, but must be at least 1")
    return Request(problem, problem.op, count=count, notes=tuple(dict.fromkeys(notes)))


def timed_of(tool: Tool, arguments: Cells) -> Timed | None:
    if not (time_us := time_of(arguments.get("us", ""))):
        return None
    rotates = arguments.number("rotating", 0) or arguments.number("flush_memory_size", 0)
    cold = bool(rotates) or arguments.number("flush_batch_count", 1) > 1
    index = arguments.get("solution_index")
    kernel = arguments.get("kernel_name") or (f"solution {index}" if index else "")
    arch = arguments.get("gcnarchname", "").partition(":")[0]
    return Timed(tool.name, time_us, kernel, cold, arch, arguments.number("cus", 0) or None)


def _function(tool: Tool, arguments: Cells) -> dict[str, str]:
    """Return the arguments that follow from the function's name, and so replace the given ones."""
    name = arguments.get("function", "").lower()
    packed = {f"stride_{matrix}": "" for matrix in "abcd"}
    if tool is HIPBLASLT and name in ("", "matmul"):
        return packed if arguments.truth("batch_mode") else {}
    in_place = {} if arguments.get("ldd") else {"ldd": arguments.get("ldc", "")}
    in_place |= {} if arguments.get("stride_d") else {"stride_d": arguments.get("stride_c", "")}
    if not (found := _ROCBLAS_GEMM.fullmatch(name)):
        return in_place
    letter, batched, has_types = found.groups()
    implied = {"ldd": arguments.get("ldc", ""), "stride_d": arguments.get("stride_c", "")}
    precision = letter or arguments.get("a_type") or arguments.word("precision", tool.precision)
    implied |= {f"{matrix}_type": precision for matrix in "abcd"}
    return {
        **(in_place if has_types else implied),
        **({} if batched == "_strided_batched" else packed),
        **({} if batched else {"batch_count": "1"}),
    }


def _problem(tool: Tool, arguments: Cells, notes: list[str], *, has_run: bool = False) -> Products:
    m, n, k = (arguments.number(name, DEFAULT_SIZE) for name in "mnk")
    batch_count, types = arguments.number("batch_count", 1), _types(tool, arguments, notes)
    keeps_strides = has_run or arguments.truth("any_stride")

    def matrix(name: str, rows: int, columns: int) -> Matrix:
        if is_transposed := name in "ab" and arguments.choice(f"trans{name}", _TRANSPOSES, "n"):
            rows, columns = columns, rows
        leading = max(arguments.number(f"ld{name}", 0 if has_run else tool.leading), rows)
        stride = arguments.number(f"stride_{name}", PACKED)
        if name in tool.raised_strides and not keeps_strides and 0 <= stride < leading * columns:
            stride = PACKED
            if batch_count > 1:
                notes.append(
                    "a batch stride below a matrix's size means packed, without any_stride"
                )
        scale = arguments.word(f"scale{name}", "0").lower() if name in "ab" else "0"
        if scale not in _SCALES:
            raise NotBuiltError(f"{tool.name}'s scales of the kind {quoted(scale)}")
        return Matrix(types[name], leading, stride, is_transposed, _SCALES[scale])

    if (activation := arguments.word("activation_type", "none").lower()) not in _ACTIVATIONS:
        raise NotBuiltError(f"{tool.name}'s activation {quoted(activation)}")
    call = BlasGemm(
        *(m, n, k),
        *(matrix("a", m, k), matrix("b", k, n), matrix("c", m, n), matrix("d", m, n)),
        batch_count=batch_count,
        alpha=arguments.real("alpha", 1),
        beta=arguments.real("beta", 0),
        has_bias=arguments.truth("bias_vector"),
        activation=_ACTIVATIONS[activation],
        is_a_swizzled=arguments.truth("swizzle_a"),
    )
    if bias_type := _TYPES.get(arguments.get("bias_type", "").lower()):
        notes += call.bias_notes(bias_type)
    return call.problem()


def _types(tool: Tool, arguments: Cells, notes: list[str]) -> dict[str, str]:
    usual = arguments.word("precision", tool.precision)
    types = {name: arguments.choice(f"{name}_type", _TYPES, usual) for name in "abd"}
    types["c"] = arguments.choice("c_type", _TYPES, arguments.word("d_type", usual))
    compute = arguments.word("compute_type", "f32_r").lower().removeprefix("c_")
    allows_tf32 = compute in ("x", "xf32_r") or arguments.truth("math_mode")
    if allows_tf32 and set(types.values()) == {"fp32"}:
        return dict.fromkeys(types, "tf32")
    if fast := re.fullmatch(r"f32_(?:fast_)?(b?f16_r)", compute):
        # The operands are converted to this type, which is exact only from a narrower one.
        if any(types[name] != _TYPES[fast[1]] and "8" not in types[name] for name in "ab"):
            raise NotBuiltError(f"{types['a']} computed in {_TYPES[fast[1]]}")
    elif compute not in (*_TYPES, "x", "xf32_r"):
        raise NotBuiltError(f"{tool.name}'s compute_type {quoted(compute)}")
    elif _TYPES.get(compute) == "fp16":
        notes.append("sums are kept in fp32, although the compute type is fp16")
    return types


def _groups(arguments: Cells) -> list[Cells]:
    """A command repeats an option for each group. With too few values, the last serves all."""
    if arguments.number("batch_count", 1) != 1:
        raise NotBuiltError("a grouped GEMM of batches")
    lists = {name: arguments[name].split() for name in _PER_GROUP if name in arguments}
    count = max(map(len, lists.values()), default=1)
    shared = {key: word for key, word in arguments.items() if not key.startswith("stride_")}
    return [
        Cells(shared | {key: it[group if len(it) == count else -1] for key, it in lists.items()})
        for group in range(count)
    ]


def _grouped(members: list[Products]) -> Products:
    fields: dict[str, Any] = members[0].model_dump(mode="json", exclude_defaults=True)
    for name in (*"mnk", *(f"stride_{matrix}" for matrix in MATRICES)):
        fields[name] = tuple(getattr(member, name) for member in members)
    return product_of(fields)
