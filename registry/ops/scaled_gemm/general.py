"""The instances that take every scaled GEMM."""

from functools import cache
from math import gcd
from typing import Any, Self

from pydantic import Field, model_validator

from ckprof.registry.core.instance import Instance
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.hardware.atoms import AtomField
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import GridField, TileField
from ckprof.registry.ops.scaled_gemm.problem import ATypeField, ScaledGemmProblem
from ckprof.registry.ops.scaled_gemm.unpacking import Unpacking

_PACK = 8


class General(Instance[ScaledGemmProblem]):
    """The kernel `unpacking`, for any type of B and any layout, alignment, stride and scales.

    It takes these from the problem and compiles them in, with the widest loads that they allow.
    """

    op = ScaledGemmProblem.op
    keeps_subnormals = False
    kernel = "general"
    identity = ("dtype", "atom", "block", "waves")

    dtype: ATypeField
    atom: AtomField = Field(description="A matrix instruction for fp16 and bf16.")
    block: TileField = Field(description="M, N and K handled by one block per step.")
    waves: GridField = Field(description="Waves along M and N.")

    @model_validator(mode="after")
    def _makes_a_kernel(self) -> Self:
        if self.atom.dtypes[0].bits != 16 or self.block.k.bit_count() != 1 or self.block.n % 16:
            raise ValueError(
                "general needs a 16-bit instruction, a block N that is a multiple of 16, and a "
                "block K that is a power of two"
            )
        self._usual()
        return self

    def summary(self) -> str:
        return f"general {self.block}"

    def require_target(self, target: Target) -> None:
        self._usual().require_target(target)

    def split_choices(self, problem: ScaledGemmProblem, target: Target) -> tuple[int, ...]:
        return self._kernel_for(problem).split_choices(problem, target)

    def _plan(self, problem: ScaledGemmProblem, target: Target, split_k: int) -> ProgramPlan:
        return self._kernel_for(problem).plan(problem, target, split_k)

    def _usual(self) -> Unpacking:
        return _kernel(self, b_dtype=self.dtype, a_vector=_PACK, b_vector=_PACK, c_vector=_PACK)

    def _kernel_for(self, problem: ScaledGemmProblem) -> Unpacking:
        return _kernel(self, b_dtype=problem.b_type, layout=problem.layout, **_accesses(problem))


@cache
def _kernel(general: General, **fields: Any) -> Unpacking:
    pipeline = {"pipeline": "double_buffer", "stages": 2, "a_pack": _PACK, "b_pack": _PACK}
    return Unpacking.model_validate({**dict(general), **pipeline, **fields})


def _accesses(problem: ScaledGemmProblem) -> dict[str, int]:
    """The widest vectors that every line allows, and offsets that reach every element."""

    def width(*names: str) -> int:
        steps = [step for name in names for step in problem.matrix(name).strides[:-2]]
        steps += [step for name in names for step in (problem.stride(name), problem.lines(name)[1])]
        return gcd(_PACK, *steps)

    matrices = (*problem.inputs.values(), problem.matrix("c"))
    return {
        "a_vector": width("a"),
        "b_vector": _PACK if problem.preshuffle else width("b"),
        "c_vector": width("c", *problem.fusion.tensors),
        "offset_bits": 64 if max(tensor.span_bytes for tensor in matrices) >= 2**31 else 32,
    }
