"""Contraction as one GEMM on the Hopper schedule."""

from typing import Any

from pydantic import Field

from ckprof.registry.core.launch import WORKSPACE
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.core.problem import Problem, Tensor
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.hopper import HopperLoop
from ckprof.registry.mainloops.hopper_fields import HOPPER_IDENTITY, HopperInstance, hopper_loop
from ckprof.registry.model import cached, derived
from ckprof.registry.ops.contraction.layouts import (
    GEMM_LAYOUTS,
    Layout,
    LayoutField,
    k_contiguous,
    lines_of,
)
from ckprof.registry.ops.contraction.matrices import Matrices
from ckprof.registry.ops.contraction.permute import Staging, staged
from ckprof.registry.ops.contraction.problem import ContractionProblem, TypeField
from ckprof.registry.ops.gemm.hopper_tiles import plan_hopper_gemm, require_gemm_target
from ckprof.registry.ops.gemm.problem import PACKED, GemmProblem
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES
from ckprof.registry.parts.workspace import Workspace, relocated

_GEMM_NAMES = {"left": "a", "right": "b", "d": "d0", "e": "c"}


class HopperContraction(HopperInstance[ContractionProblem]):
    """GEMM's Hopper kernel. Tensors that are no plain matrices pass through the workspace."""

    op = ContractionProblem.op
    kernel = "hopper"
    identity = ("dtype", *HOPPER_IDENTITY, "layout")

    dtype: TypeField = Field(description="Element type of the tensors.")
    layout: LayoutField

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, k_contiguous(self.layout))

    def is_of_kind(self, problem: Problem) -> bool:
        """Copies could give the operands any layout, but only their own and kk are worth trying."""
        if not (isinstance(problem, ContractionProblem) and super().is_of_kind(problem)):
            return False
        return self.layout in ("kk", Matrices.of(problem).layout)

    def summary(self) -> str:
        return f"{self.layout} {super().summary()}"

    def require_target(self, target: Target) -> None:
        require_gemm_target(self.main_loop, target)

    def split_choices(self, problem: ContractionProblem, target: Target) -> tuple[int, ...]:
        m, n, k, batch = Matrices.of(problem).sizes
        down, across = self.main_loop.cluster_tiles(m, n)
        return self.main_loop.split_choices(batch * down * across, k, target)

    def _plan(self, problem: ContractionProblem, target: Target, split_k: int) -> ProgramPlan:
        own = Matrices.of(problem).layout
        refuse_unless(self.layout in ("kk", own), "is for another layout")
        matrices, before, after = _as_matrices(problem, self.layout)
        refuse_unless(self.layout == own or len(before) > 1, "is for another layout")
        gemm = plan_hopper_gemm(self.main_loop, _product(problem, self.layout), target, split_k)
        places = {_GEMM_NAMES[name]: buffer for name, buffer in matrices.buffers.items()}
        workspace = Workspace(matrices.workspace_bytes)
        if gemm.workspace_bytes:
            places[WORKSPACE] = workspace.take(FP32, gemm.workspace_bytes // FP32.bytes)
        launches = (relocated(launch, places) for launch in gemm.launches)
        return ProgramPlan((*before, *launches, *after), workspace.size_bytes)


@cached
def _as_matrices(problem: ContractionProblem, layout: Layout) -> Staging:
    along, granule = lines_of(problem, layout), WIDEST_ACCESS_BYTES // problem.dtype.bytes

    def is_matrix(matrices: Matrices, name: str) -> bool:
        runs = [run for axis in matrices.lines(name, along[name]) for run in axis]
        shape, strides = zip(*runs, strict=True)
        tensor = Tensor(shape, strides, problem.dtype)
        return (
            len(runs) == 3
            and runs[0].stride == 1
            and all(run.extent == 1 or run.stride % granule == 0 for run in runs[1:])
            and tensor.distinct == tensor.size
            and not tensor.overlaps
        )

    return staged(Matrices.of(problem), along, is_matrix)


@cached
def _product(problem: ContractionProblem, layout: Layout) -> GemmProblem:
    matrices = _as_matrices(problem, layout).matrices
    m, n, k, batch = matrices.sizes
    fields: dict[str, Any] = {"m": m, "n": n, "k": k, "batch_count": (batch,)}
    for name, along in lines_of(problem, layout).items():
        _, line, shared = (
            run.stride if run.extent > 1 else PACKED for [run] in matrices.lines(name, along)
        )
        fields[f"stride_{_GEMM_NAMES[name]}"] = line
        fields[f"batch_stride_{_GEMM_NAMES[name]}"] = (shared,)
    fields |= {
        "layout": GEMM_LAYOUTS[layout],
        "fusion": problem.fused.fusion,
        **problem.fused.scalars,
    }
    return GemmProblem(dtype=problem.dtype, **fields)
