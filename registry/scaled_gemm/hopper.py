"""Scaled GEMM in 8-bit floats on the Hopper schedule."""

from math import gcd
from typing import Self

from pydantic import model_validator

from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm.hopper import HopperProducts
from ckprof.registry.hopper_block import Scaled
from ckprof.registry.launch import Config, Program
from ckprof.registry.scaled_gemm.instance import ScaledGemmInstance, scale_configs
from ckprof.registry.scaled_gemm.problem import ScaledGemmProblem
from ckprof.registry.targets import Target

# A lane holds a factor for each such run of columns.
_FEWEST_SCALE_COLUMNS = 32
_LONGEST_STEP = 128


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
        is_brief = all(0 < scales.depth <= _LONGEST_STEP for scales in problem.scales.values())
        scaled: Scaled = "nothing" if not problem.scales else "steps" if is_brief else "lines"
        self._require_accuracy(problem, problem.k, scaled)
        of_b = problem.scales.get("b")
        columns = gcd(self._part_columns, of_b.lines if of_b and of_b.depth else 0)
        refuse_unless(
            columns >= _FEWEST_SCALE_COLUMNS, "the blocks of b_scale are too narrow for its parts"
        )
        more: Config = {"Right": self.b_dtype, **scale_configs(problem)}
        scale_columns = columns if problem.scale_depth else 0
        return self._products("scaled_gemm", problem, target, split_k, more, scale_columns)
