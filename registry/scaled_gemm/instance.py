"""What the instances of all scaled GEMM kernels share."""

from pydantic import Field

from ckprof.registry.errors import UnsupportedError, refuse_unless
from ckprof.registry.gemm.instance import ProductsInstance
from ckprof.registry.launch import Config, Program
from ckprof.registry.model import remembered
from ckprof.registry.problem import Problem
from ckprof.registry.scaled_gemm.problem import ATypeField, BTypeField, ScaledGemmProblem
from ckprof.registry.targets import Target


class ScaledGemmInstance(ProductsInstance[ScaledGemmProblem]):
    """A kernel for one pair of types. The kind of scales is the problem's, and is compiled in."""

    op = ScaledGemmProblem.op

    dtype: ATypeField = Field(description="Element type of A.")
    b_dtype: BTypeField = Field(description="Element type of B.")

    def is_of_kind(self, problem: Problem) -> bool:
        is_scaled = isinstance(problem, ScaledGemmProblem) and problem.b_type == self.b_dtype
        return is_scaled and super().is_of_kind(problem)

    def in_own_kind(self, problem: ScaledGemmProblem) -> ScaledGemmProblem:
        return super().in_own_kind(problem).model_copy(update={"b_dtype": self.b_dtype})

    def program(self, problem: ScaledGemmProblem, target: Target, split_k: int = 1) -> Program:
        if (problem.op, problem.dtype) == (self.op, self.dtype) and problem.b_type != self.b_dtype:
            raise UnsupportedError(f"is for b in {self.b_dtype}")
        return super().program(problem, target, split_k)


@remembered
def scale_configs(problem: ScaledGemmProblem) -> Config:
    """For `ScaleView`, whose offsets have 32 bits."""
    for scales in problem.scales.values():
        reach_bytes = scales.blocks * scales.steps * scales.element.bytes
        refuse_unless(reach_bytes < 2**31, f"needs a smaller {scales.name}")
    return {scales.name: scales.config for scales in problem.scales.values()}
