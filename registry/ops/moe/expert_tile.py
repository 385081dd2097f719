"""What `kernels/moe/expert_tile.hpp` needs, on either main loop."""

from math import gcd
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.fusion import Fused
from ckprof.registry.core.launch import Buffer, Config, Runtime
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.ops.moe.problem import MoeProblem

_SCALES_READ_AT_ONCE = 4
# This many products of int8 numbers can reach 2^31.
_OVERFLOWING_TERMS = 2**31 // 128**2


def column_run(problem: MoeProblem, tile_columns: int, waves_n: int, grain: int) -> int:
    """The length of the aligned runs in which a tile's columns are neighbours in B.

    A gate cuts each wave's columns in two, and either part must be a multiple of `grain`. The
    result is compiled in, so with a gate it is 1 unless blocks of scales can profit from it.
    """
    if not problem.gated:
        return tile_columns
    refuse_unless(
        tile_columns % (waves_n * 2 * grain) == 0,
        "a wave's columns are too few to share between the gate and the up projection",
    )
    run, of_b = tile_columns // waves_n // 2, problem.scales.get("b")
    shared = gcd(run, problem.width, of_b.lines) if of_b and of_b.depth else 1
    return 1 if shared % _SCALES_READ_AT_ONCE else shared


def require_exact_integers(problem: MoeProblem, block_k: int, slices: int) -> None:
    """Refuse sums that could overflow int32. With blocks of scales, a sum ends with its step."""
    terms = min(ceil_div(problem.k, block_k * slices) * block_k, problem.k)
    refuse_unless(
        not problem.dtype.is_integer or problem.scales.depth > 0 or terms < _OVERFLOWING_TERMS,
        "sums of int8 this long could overflow; use split-K",
    )


class ExpertTile(NamedTuple):
    """The members of the config that `ExpertTile` reads."""

    problem: MoeProblem
    routes: dict[str, Buffer]
    """The results of the sorting launch."""
    results: Buffer
    slices: int
    column_run: int

    def config(self) -> Config:
        problem, routes = self.problem, dict(self.routes)
        scales = dict(problem.scales.config())
        if sorted_scales := routes.pop("sorted_scales", None):
            scales["a_scale"] = {**problem.scales["a"].config, "tensor": sorted_scales}
        is_rounded = self.results.dtype != FP32
        return {
            "results": self.results,
            **routes,
            "sorted_weights": routes.get("sorted_weights"),
            **{name: Runtime(getattr(problem, name)) for name in ("experts", "n", "k")},
            "slices": 1 if is_rounded else Runtime(self.slices),
            "halves": problem.halves,
            "column_run": self.column_run,
            "activation": (problem.activation_function if is_rounded else Fused()).config,
            **scales,
        }
