"""Scaled GEMM in 8-bit floats on the Hopper schedule."""

from typing import Self

from pydantic import model_validator

from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm.hopper import HopperProducts
from ckprof.registry.launch import Config, Program
from ckprof.registry.scaled_gemm.instance import ScaledGemmInstance
from ckprof.registry.scaled_gemm.problem import ScaledGemmProblem
from ckprof.registry.targets import Target


class HopperScaledGemm(ScaledGemmInstance, HopperProducts):
    """GEMM's Hopper kernel, which multiplies each step's products by their scales as it adds them.

    Scales that do not change along K are applied once, to the finished sums.
    """

    kernel = "hopper"

    @model_validator(mode="after")
    def _operands_are_byte_floats(self) -> Self:
        if not all(it.is_fp8 and it in self.atom.dtypes for it in (self.dtype, self.b_dtype)):
            raise ValueError("dtype and b_dtype must each be fp8 or bf8")
        return self

    def summary(self) -> str:
        return f"tma {self._hopper_words()}"

    def require_target(self, target: Target) -> None:
        self._require_products_target(target)

    def split_choices(self, problem: ScaledGemmProblem, target: Target) -> tuple[int, ...]:
        return self._split_choices(problem, target)

    def _program(self, problem: ScaledGemmProblem, target: Target, split_k: int) -> Program:
        refuse_unless(not problem.preshuffle, "TMA arranges the weights itself; drop preshuffle")
        refuse_unless(
            problem.scale_depth % self.block.k == 0, "a step spans several scales along K"
        )
        of_b = problem.scales.get("b")
        refuse_unless(
            not (of_b and of_b.depth and of_b.lines % self._part_columns),
            f"the blocks of b_scale must be a multiple of {self._part_columns} columns wide",
        )
        scales: Config = {
            "Right": self.b_dtype,
            **{it.name: it.config for it in problem.scales.values()},
        }
        return self._products("scaled_gemm", problem, scales, target, split_k)
