"""The fields that tune the portable GEMM main loop."""

from abc import abstractmethod
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.core.instance import Instance, ProblemType
from ckprof.registry.hardware.atoms import AtomField
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipeline import (
    BlocksPerUnitField,
    EpilogueField,
    Pipeline,
    PipelineField,
    StagesField,
)
from ckprof.registry.mainloops.pipelined import Operand, PipelinedLoop
from ckprof.registry.model import GridField, TileField
from ckprof.registry.parts.vectors import Width

TILE_IDENTITY = (
    "atom", "block", "waves", "a_vector", "b_vector", "c_vector",
    "a_pack", "b_pack", "a_pad", "b_pad", "scheduler",
)  # fmt: skip


class PipelinedInstance(Instance[ProblemType]):
    """An instance that holds a `PipelinedLoop`. This base has the loop's fields and no logic."""

    pipeline: PipelineField
    stages: StagesField
    epilogue: EpilogueField = "shuffle"
    blocks_per_unit: BlocksPerUnitField = 1
    atom: AtomField = Field(description="Matrix instruction; fixes wave size and lane layout.")
    block: TileField = Field(description="M, N and K handled by one block per step.")
    waves: GridField = Field(description="Waves along M and N.")
    a_vector: Width = Field(description="Elements per global load of A.")
    b_vector: Width = Field(description="Elements per global load of B.")
    c_vector: Width = Field(description="Elements per global store.")
    a_pack: Width = Field(description="Neighbouring elements of A that one shared read takes.")
    b_pack: Width = Field(description="The same for B.")
    a_pad: int = Field(
        default=0, ge=0, le=64, description="Elements after each shared line of A; 0 swizzles."
    )
    b_pad: int = Field(default=0, ge=0, le=64, description="The same for B.")
    scheduler: Literal["intrawave", "interwave", "interleaved"] = Field(
        default="intrawave",
        description="intrawave: each wave mixes memory and matrix instructions. "
        "interwave (AMD): waves alternate between the two, and overlap each other. "
        "interleaved (AMD): loads, LDS writes and the next step's reads are spaced evenly among "
        "the matrix instructions, as in CK's compute pipelines. It needs more registers.",
    )
    offset_bits: Literal[32, 64] = Field(
        default=32, description="64 is slower, and is for tensors that 32-bit offsets cannot reach."
    )

    @property
    @abstractmethod
    def main_loop(self) -> PipelinedLoop: ...

    @model_validator(mode="after")
    def _main_loop_is_valid(self) -> Self:
        self.main_loop.validate()
        return self

    def require_target(self, target: Target) -> None:
        self.main_loop.require_target(target)


def pipelined_loop(
    fields: PipelinedInstance[Any],
    k_contiguous: tuple[bool, bool],
    element: DType | None = None,
    sources: tuple[DType, DType] | None = None,
) -> PipelinedLoop:
    """The loop that an instance's fields describe. Types that are left out are its `dtype`.

    `k_contiguous` says whether A, and B, run along K in memory, rather than along M and N.
    """
    element, (m, n, _), (a, b) = element or fields.dtype, fields.block, k_contiguous
    pipeline = Pipeline(fields.pipeline, fields.stages, fields.epilogue, fields.blocks_per_unit)
    # A tile is transposed on its way through registers, unless ldmatrix does that for free.
    has_ldmatrix = fields.atom.lanes == "quads" and element.bits == 16
    turns = not (pipeline.is_async or has_ldmatrix)
    return PipelinedLoop(
        pipeline=pipeline,
        scheduler=fields.scheduler,
        atom=fields.atom,
        block=fields.block,
        waves=fields.waves,
        element=element,
        sources=sources or (fields.dtype, fields.dtype),
        a=Operand(m, fields.a_vector, fields.a_pack, fields.a_pad, a, a or turns, element.bits),
        b=Operand(n, fields.b_vector, fields.b_pack, fields.b_pad, b, b or turns, element.bits),
        c_vector=fields.c_vector,
        offset_bits=fields.offset_bits,
    )
