"""Contraction as one GEMM on the Hopper schedule."""

from dataclasses import replace
from typing import Any

from ckprof.registry.contraction.instance import GEMM_LAYOUTS, ContractionInstance
from ckprof.registry.contraction.matrices import Matrices
from ckprof.registry.contraction.permute import Staging, staged
from ckprof.registry.contraction.problem import ContractionProblem
from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm.hopper import HopperGemm
from ckprof.registry.gemm.problem import PACKED, GemmProblem, Layout
from ckprof.registry.hopper_block import HopperBlock
from ckprof.registry.launch import WORKSPACE, Buffer, Program, with_buffers
from ckprof.registry.model import derived, remembered
from ckprof.registry.pipelined import WIDEST_ACCESS_BYTES
from ckprof.registry.problem import Tensor
from ckprof.registry.targets import Target

_GEMM_NAMES = {"left": "a", "right": "b", "d": "d0", "e": "c"}
_OWN_NAMES = {theirs: ours for ours, theirs in _GEMM_NAMES.items()}


class HopperContraction(ContractionInstance, HopperBlock):
    """GEMM's Hopper kernel. Tensors that are no plain matrices pass through the workspace."""

    kernel = "hopper"

    @derived
    def _gemm(self) -> HopperGemm:
        return HopperGemm.model_validate({**dict(self), "layout": GEMM_LAYOUTS[self.layout]})

    @property
    def _takes_copies(self) -> bool:
        """A copy could have any layout. Trying one besides the operands' own is enough."""
        return self.layout == "kk"

    def summary(self) -> str:
        # Tables also ask this of variants that break the rules.
        return f"{self.layout} {HopperGemm.model_construct(**dict(self)).summary()}"

    def require_target(self, target: Target) -> None:
        self._gemm.require_target(target)

    def split_choices(self, problem: ContractionProblem, target: Target) -> tuple[int, ...]:
        m, n, k, batch = Matrices.of(problem).sizes
        down, across = self._cluster_tiles(m, n)
        return self._filling_splits(batch * down * across, k, target)

    def _program(self, problem: ContractionProblem, target: Target, split_k: int) -> Program:
        own = Matrices.of(problem).layout
        refuse_unless(self.layout == own or self._takes_copies, "is for another layout")
        lines = tuple(self._lines_of(problem).items())
        matrices, before, after = _as_matrices(problem, lines)
        refuse_unless(self.layout == own or len(before) > 1, "is for another layout")
        product = _product(problem, lines, self._gemm.layout)
        program = self._gemm.program(product, target, split_k)

        def moved(buffer: Buffer) -> Buffer:
            """The GEMM's workspace lies behind the copies."""
            if buffer.name != WORKSPACE:
                return matrices.buffers[_OWN_NAMES[buffer.name]]
            taken = matrices.workspace_bytes // buffer.dtype.bytes
            return replace(buffer, offset=buffer.offset + taken)

        launches = (with_buffers(launch, moved) for launch in program.launches)
        workspace_bytes = matrices.workspace_bytes + program.workspace_bytes
        return Program((*before, *launches, *after), workspace_bytes)


@remembered
def _as_matrices(problem: ContractionProblem, lines: tuple[tuple[str, str], ...]) -> Staging:
    along, granule = dict(lines), WIDEST_ACCESS_BYTES // problem.dtype.bytes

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


@remembered
def _product(
    problem: ContractionProblem, lines: tuple[tuple[str, str], ...], layout: Layout
) -> GemmProblem:
    matrices = _as_matrices(problem, lines).matrices
    m, n, k, batch = matrices.sizes
    fields: dict[str, Any] = {"m": m, "n": n, "k": k, "batch_count": (batch,)}
    for name, along in lines:
        _, line, shared = (
            run.stride if run.extent > 1 else PACKED for [run] in matrices.lines(name, along)
        )
        fields[f"stride_{_GEMM_NAMES[name]}"] = line
        fields[f"batch_stride_{_GEMM_NAMES[name]}"] = (shared,)
    fields |= {"fusion": problem.fused.fusion, **problem.fused.scalars}
    return GemmProblem(dtype=problem.dtype, layout=layout, **fields)
