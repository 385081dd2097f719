"""The scales as every scaled GEMM kernel reads them. Their kind is compiled in."""

from typing import NamedTuple

from ckprof.registry.core.launch import Config
from ckprof.registry.errors import refuse_unless
from ckprof.registry.ops.scaled_gemm.problem import ScaledGemmProblem

SCALED_KIND = ("dtype", "b_dtype", "layout")


class ScaleViews(NamedTuple):
    """The members for `ScaleView` in `kernels/scaled_gemm/scales.hpp`."""

    problem: ScaledGemmProblem

    def config(self) -> Config:
        return self.problem.scale_members


def scale_views(problem: ScaledGemmProblem) -> ScaleViews:
    """Refuse scales that 32-bit offsets cannot reach."""
    for scales in problem.scales.values():
        reach_bytes = scales.blocks * scales.steps * scales.element.bytes
        refuse_unless(reach_bytes < 2**31, f"needs a smaller {scales.name}")
    return ScaleViews(problem)
