"""MIOpenDriver's GEMM commands."""

from ckprof.profiler.io.formats.base import Request
from ckprof.profiler.io.formats.driver import COMMON_FLAGS, Driver, DriverFlags, steering
from ckprof.registry.ops.gemm.problem import GemmProblem
from ckprof.registry.reading import real, validated

_FLAGS = {
    "a_h": ("m", "256"), "b_w": ("n", "256"), "a_w": ("k", "256"), "batch_count": ("b", "1"),
    "transA": ("u", "0"), "transB": ("v", "0"), "isColMajor": ("C", "0"),
    "alpha": ("A", "1"), "beta": ("B", "0"), "forw": ("F", "1"),
    **COMMON_FLAGS,
    **steering(parallel="p"),
}  # fmt: skip


def _read(flags: DriverFlags) -> list[Request]:
    m, n, k = (flags.number(name, least=0) for name in ("a_h", "b_w", "a_w"))
    trans_a, trans_b = flags.number("transA", 0, 1), flags.number("transB", 0, 1)
    if flags.number("isColMajor", 0, 1):
        # The column-major product of A and B is the row-major product of B and A.
        m, n, trans_a, trans_b = n, m, trans_b, trans_a
    layout = f"{'km' if trans_a else 'mk'}_{'nk' if trans_b else 'kn'}"
    fields: dict[str, object] = {"dtype": flags.dtype, "layout": layout, "m": m, "n": n, "k": k}
    if (batch := flags.number("batch_count")) > 1:
        fields["batch_count"] = (batch,)
    alpha, beta = real(flags["alpha"]), real(flags["beta"])
    if beta != 0:
        fields |= {"fusion": "bilinear", "alpha": alpha, "beta": beta}
    elif alpha != 1:
        fields |= {"fusion": "scale", "alpha": alpha}
    flags.number("forw", 0, 1)
    return [Request(validated(GemmProblem, fields), GemmProblem.op)]


DRIVERS = [Driver({"gemm": "fp32", "gemmfp16": "fp16"}, _FLAGS, _read)]
