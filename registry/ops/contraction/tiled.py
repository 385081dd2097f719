"""Contraction on the portable main loop, through views of the tensors' modes."""

from typing import NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Config, Runtime, Symbol, Work
from ckprof.registry.core.planning import ProgramPlan, members
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipeline import PIPELINE_IDENTITY
from ckprof.registry.mainloops.pipelined import PipelinedLoop
from ckprof.registry.mainloops.pipelined_fields import (
    TILE_IDENTITY,
    PipelinedInstance,
    pipelined_loop,
)
from ckprof.registry.model import cached, derived
from ckprof.registry.ops.contraction.layouts import LayoutField, k_contiguous, lines_of
from ckprof.registry.ops.contraction.matrices import OPERANDS, Matrices
from ckprof.registry.ops.contraction.permute import Staging, staged
from ckprof.registry.ops.contraction.problem import (
    ComputeType,
    ContractionProblem,
    TypeField,
    operand_type,
)
from ckprof.registry.parts.reduce import finish_tiles
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES
from ckprof.registry.parts.workspace import Workspace

_HEADER = "contraction/tiled.hpp"
_SECTOR_BYTES = 32

Lines = tuple[tuple[str, str], ...]
Vectors = tuple[tuple[str, int], ...]


class TiledContraction(PipelinedInstance[ContractionProblem]):
    """One block for each tile of E, which reads and writes the tensors where they lie.

    The slices of split-K keep their sums unrounded in the workspace; a second launch adds them in
    order, and applies alpha and beta once. With offset_bits=64, one binary serves every expression.
    """

    op = ContractionProblem.op
    kernel = "tiled"
    identity = (
        *PIPELINE_IDENTITY, "dtype", *TILE_IDENTITY,
        "layout", "compute_type", "permutes", "offset_bits",
    )  # fmt: skip
    kind = ("dtype", "compute_type")

    dtype: TypeField = Field(description="Element type of the tensors.")
    layout: LayoutField
    compute_type: ComputeType = Field(
        default="native", description="What the operands are rounded to as they are loaded."
    )
    permutes: bool = Field(
        default=False,
        description="First copy each operand that the vectors cannot read into the workspace.",
    )

    @derived
    def main_loop(self) -> PipelinedLoop:
        element = operand_type(self.dtype, self.compute_type)
        return pipelined_loop(self, k_contiguous(self.layout), element)

    @model_validator(mode="after")
    def _copies_suit_types(self) -> Self:
        widest = WIDEST_ACCESS_BYTES // self.dtype.bytes
        if max(self.a_vector, self.b_vector, self.c_vector) > widest:
            raise ValueError(f"a vector may have at most {widest} elements of {self.dtype}")
        if self.main_loop.element != self.dtype and self.pipeline == "async":
            raise ValueError("the async pipeline cannot round to a compute_type")
        return self

    def is_of_kind(self, problem: Problem) -> bool:
        if not (isinstance(problem, ContractionProblem) and super().is_of_kind(problem)):
            return False
        return self.permutes or self.layout == Matrices.of(problem).layout

    def summary(self) -> str:
        vectors = (self.a_vector, self.b_vector, self.c_vector)
        words = (
            self.layout,
            str(self.block),
            self.main_loop.pipeline_summary,
            ("v" + ",".join(map(str, vectors))) * (min(vectors) * self.dtype.bytes < 16),
            "copy" * self.permutes,
            "i64" * (self.offset_bits == 64),
        )
        return " ".join(filter(None, words))

    def _tiles(self, matrices: Matrices) -> int:
        m, n, _, batch = matrices.sizes
        return batch * ceil_div(m, self.block.m) * ceil_div(n, self.block.n)

    def split_choices(self, problem: ContractionProblem, target: Target) -> tuple[int, ...]:
        matrices = Matrices.of(problem)
        return self.main_loop.split_choices(self._tiles(matrices), matrices.sizes[2], target)

    def _staging_for(self, problem: ContractionProblem) -> Staging:
        given, lines = Matrices.of(problem), lines_of(problem, self.layout)
        refuse_unless(self.permutes or given.layout == self.layout, "is for another layout")
        stored = self.main_loop.output_vector(self._staged_type(problem))
        vectors = {"left": self.a_vector, "right": self.b_vector, "d": stored, "e": stored}
        arrange = _permuted if self.permutes else _reordered
        staging = arrange(problem, tuple(lines.items()), tuple(vectors.items()))
        refuse_unless(not self.permutes or bool(staging.before), "has nothing to permute here")
        for name, buffer in staging.matrices.buffers.items():
            refuse_unless(
                staging.matrices.widest(name, lines[name]) >= vectors[name],
                f"the modes of {given.buffers[name].name} do not make whole, aligned vectors",
            )
            refuse_unless(
                self.offset_bits == 64 or buffer.size * buffer.dtype.bytes < 2**31,
                "needs 64-bit offsets",
            )
        return staging

    def _keeps_sums(self, problem: ContractionProblem) -> bool:
        """Whether the writer is given the sums before they are rounded."""
        return bool(problem.fused) or self.main_loop.element != self.dtype

    def _staged_type(self, problem: ContractionProblem) -> DType:
        return self.main_loop.element.sum_type if self._keeps_sums(problem) else self.dtype

    def _plan(self, problem: ContractionProblem, target: Target, split_k: int) -> ProgramPlan:
        loop, (m, n, _) = self.main_loop, self.block
        matrices, before, _ = self._staging_for(problem)
        tiles, workspace = self._tiles(matrices), Workspace(matrices.workspace_bytes)
        views = _Views(self, problem, matrices, tiles, split_k)
        blocks, work = tiles * split_k, self._work(problem, matrices, target, split_k)
        if split_k == 1:
            fused = self._keeps_sums(problem)
            main = loop.launch(
                _HEADER, "contract", (views,), blocks, work, output=self.dtype, fused=fused
            )
            return ProgramPlan((*before, main), workspace.size_bytes)

        sums = loop.element.sum_type
        partials = workspace.take(sums, blocks * m * n)
        sliced = views, members(partials=partials)
        main = loop.launch(_HEADER, "contract", sliced, blocks, work, output=sums, fused=True)
        finish = finish_tiles(
            _HEADER,
            "contract_finish",
            (views,),
            partials,
            block=self.block,
            tiles=tiles,
            vector=loop.output_vector(self._staged_type(problem)),
            tile_elements=m * n,
            output_bytes=self.dtype.bytes,
        )
        return ProgramPlan((*before, main, finish), workspace.size_bytes)

    def _work(
        self, problem: ContractionProblem, matrices: Matrices, target: Target, split_k: int
    ) -> Work:
        """A GEMM's work, plus the divisions for further modes and the unused parts of sectors."""
        (m, n, k), size = self.block, self.dtype.bytes
        blocks = self._tiles(matrices) * split_k
        steps = ceil_div(matrices.sizes[2], k) / split_k
        work = self.main_loop.work(target, blocks, steps, problem.needed_bytes)
        traffic = {
            "left": (m * k * steps, self.a_vector),
            "right": (n * k * steps, self.b_vector),
            "e": (m * n, self.c_vector),
        }
        instructions, cache_bytes = work.instructions, 0.0
        for name, (elements, vector) in traffic.items():
            along, across, _ = matrices.lines(name, lines_of(problem, self.layout)[name])
            divided = len(along) + len(across) if name == "e" else len(matrices.runs(name, "k"))
            instructions += 6 * (divided - 1 + self.offset_bits // 64) * blocks * elements / vector
            run_bytes = size * max(along[0].extent if along[0].stride == 1 else 1, 1)
            cache_bytes += blocks * elements * size * max(1, _SECTOR_BYTES / run_bytes / 2)
        flop = work.matrix_flop * (4 if self.dtype.is_complex else 1)
        return work._replace(matrix_flop=flop, instructions=instructions, cache_bytes=cache_bytes)


class _Views(NamedTuple):
    instance: TiledContraction
    problem: ContractionProblem
    matrices: Matrices
    tiles: int
    slices: int

    def config(self) -> Config:
        instance, problem, matrices, tiles, slices = self
        any_rank = instance.offset_bits == 64
        names = lines_of(problem, instance.layout)
        return {
            "Stored": instance.dtype,
            "Offset": Symbol(f"int{instance.offset_bits}"),
            **{name: matrices.config(name, any_rank=any_rank) for name in names},
            **{x: Runtime(size) for x, size in zip("mnk", matrices.sizes, strict=False)},
            **problem.scalars_config,
            "scales": bool(problem.fused),
            "bilinear": problem.beta is not None,
            "tiles": Runtime(tiles),
            "whole": slices == 1,
            "slices": 1 if slices == 1 else Runtime(slices),
        }


@cached
def _permuted(problem: ContractionProblem, lines: Lines, vectors: Vectors) -> Staging:
    along, widths = dict(lines), dict(vectors)

    def fits(matrices: Matrices, name: str) -> bool:
        return matrices.widest(name, along[name]) >= widths[name]

    return staged(Matrices.of(problem), {name: along[name] for name in OPERANDS}, fits)


def _reordered(problem: ContractionProblem, lines: Lines, vectors: Vectors) -> Staging:
    """Order each group's modes for the tensor that reads along it with the widest vectors."""
    widths = dict(vectors)
    leaders = {
        group: sorted((name for name, along in lines if along == group), key=lambda x: -widths[x])
        for group in "mnk"
    }
    leaders["m"].append("e")
    return Staging(Matrices.of(problem).ordered(**{**leaders, "k": leaders["k"] or ["left"]}))
