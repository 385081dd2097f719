"""What ckProfiler's operations share: positional arguments, and the words of their output."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ckprof.profiler.io.formats.base import integer
from ckprof.profiler.measure.results import FAILED, USABLE, Report, Result
from ckprof.registry.errors import InputError

CONTROLS = ("verify", "init", "print", "time")
CONTROLS_USAGE = """\
verify    0 off, 1 or 2 on
init      any number; the check always uses varied, seeded data
print     1 prints the tensors
time      0 off, any other number on"""

# With these names, an operation that ckprof lacks can be told from a typing mistake.
CK_OPERATIONS = frozenset(
    """
    avg_pool2d_bwd avg_pool3d_bwd batched_gemm batched_gemm_add_relu_gemm_add batched_gemm_b_scale
    batched_gemm_gemm batched_gemm_multi_d batched_gemm_reduce bnorm_bwd bnorm_fwd bnorm_infer
    contraction_bilinear contraction_scale conv_bwd_data conv_fwd conv_fwd_bias_relu
    conv_fwd_bias_relu_add conv_tensor_rearrange gemm gemm_ab_scale gemm_add gemm_add_add_fastgelu
    gemm_add_fastgelu gemm_add_multiply gemm_add_relu gemm_add_relu_add_layernorm gemm_add_silu
    gemm_b_scale gemm_bias_add_reduce gemm_bilinear gemm_fastgelu gemm_multiply_add
    gemm_multiply_multiply gemm_mx gemm_reduce gemm_splitk gemm_streamk gemm_universal
    gemm_universal_batched gemm_universal_preshuffle gemm_universal_reduce gemm_universal_streamk
    grouped_conv_bwd_data grouped_conv_bwd_data_tile grouped_conv_bwd_weight
    grouped_conv_bwd_weight_tile grouped_conv_fwd grouped_conv_fwd_outelementop
    grouped_conv_fwd_tile grouped_gemm grouped_gemm_fastgelu grouped_gemm_fixed_nk
    grouped_gemm_multiply_tile_loop grouped_gemm_tile_loop grouped_gemm_two_stage groupnorm
    groupnorm_bwd_data groupnorm_bwd_gamma_beta layernorm_bwd_data layernorm_bwd_gamma_beta
    layernorm_fwd max_pool2d_bwd max_pool2d_fwd max_pool3d_bwd permute_scale pool3d_fwd reduce
    softmax transpose gemm_blockscale_wp gemm_multi_abd gemm_multiply_multiply_wp gemm_quantization
    gemm_multiply_multiply_weight_preshuffle grouped_conv_fwd_bias_clamp grouped_conv_fwd_clamp
    grouped_conv_fwd_bias_bnorm_clamp grouped_conv_fwd_bilinear grouped_conv_fwd_convscale_add
    grouped_conv_fwd_dynamic_op grouped_conv_fwd_scaleadd_scaleadd_relu
    """.split()  # noqa: SIM905
)


def numbered(meanings: Mapping[int, str]) -> str:
    """List the values of an argument for its usage text, as in `0 fp32, 1 fp16`."""
    return ", ".join(f"{number} {meaning}" for number, meaning in meanings.items())


class Positionals:
    """Hands out arguments from left to right. Errors give each one's position and name."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = words
        self._taken = 0
        self._positions: dict[str, list[int]] = {}

    @property
    def left(self) -> int:
        return len(self._words) - self._taken

    def label(self, name: str) -> str:
        first, *rest = self._positions[name]
        span = f"arguments {first} to {rest[-1]}" if rest else f"argument {first}"
        return f"{name} ({span})"

    def word(self, name: str) -> str:
        self._taken += 1
        self._positions.setdefault(name, []).append(self._taken)
        if self.left < 0:
            raise InputError(f"{name} (argument {self._taken}) is missing")
        return self._words[self._taken - 1]

    def number(self, name: str) -> int:
        word = self.word(name)
        return integer(f"{name} (argument {self._taken})", word)

    def choice(self, name: str, meanings: Mapping[int, Any]) -> Any:
        if (number := self.number(name)) not in meanings:
            choices = ", ".join(f"{key} ({meaning})" for key, meaning in meanings.items())
            raise InputError(f"{self.label(name)} is {number}; choose from {choices}")
        return meanings[number]

    def controls(self) -> dict[str, Any]:
        """Read the four switches that follow type and layout, as fields of a `Request`."""
        verify, _, show, time = map(self.number, CONTROLS)
        return {"verify": verify != 0, "print_tensors": show != 0, "time": time != 0}


def name_of(result: Result, report: Report) -> str:
    """Name an instance in a line that holds a time, and mark the time if it is an estimate."""
    return result.instance.type_string + " (estimated)" * report.device.emulated


def figures_of(result: Result, report: Report) -> tuple[float, float, float]:
    """Return milliseconds, TFlops and GB/s. As in CK, an untimed run gives zeros."""
    time_us = result.estimate_us if report.device.emulated else result.time_us
    if not time_us:
        return 0, 0, 0
    return time_us / 1e3, report.problem.flop / time_us / 1e6, report.problem.bytes / time_us / 1e3


def result_lines(
    report: Report, suffix: Callable[[Result], str], *, with_tflops: bool = True
) -> Iterator[str]:
    """Yield ckProfiler's line for each instance. `suffix` gives the words for its split-K."""
    for result in report.results:
        if result.status in USABLE:
            time_ms, tflops, gbps = figures_of(result, report)
            rates = f"{time_ms:10g} ms, {f'{tflops:g} TFlops, ' * with_tflops}{gbps:g} GB/s"
            yield f"Perf: {rates}, {name_of(result, report)}{suffix(result)}"
        elif result.status == "unsupported":
            yield f"{result.instance.type_string} does not support this problem"
        elif result.status in FAILED:
            verdict = "Incorrect results!" if result.status == "wrong" else f"{result.status}!"
            yield f"Error: {verdict} {result.instance.type_string}{suffix(result)}"


def usual_lines(report: Report, uids: Sequence[str]) -> Iterator[str]:
    """Yield ckProfiler's most common form of output. Operations that CK lacks use it too."""
    yield f"found {len(uids)} instances"
    yield from result_lines(report, lambda _: "")
    if best := report.best:
        time_ms, tflops, gbps = figures_of(best, report)
        rates = f"{time_ms:g} ms, {tflops:g} TFlops, {gbps:g} GB/s"
        yield f"Best Perf: {rates}, {name_of(best, report)}"
