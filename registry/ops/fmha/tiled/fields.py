"""The fields that tune attention's portable main loop."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.core.instance import Instance, ProblemType
from ckprof.registry.hardware.atoms import AtomField
from ckprof.registry.mainloops.pipeline import (
    PIPELINE_IDENTITY,
    BlocksPerUnitField,
    EpilogueField,
    Pipeline,
    PipelineField,
    StagesField,
)
from ckprof.registry.model import GridField, derived
from ckprof.registry.ops.fmha.fields import MAX_HEAD
from ckprof.registry.ops.fmha.tiled.loop import HEAD_GRANULE, AttentionLoop

TILED_IDENTITY = (
    "dtype", *PIPELINE_IDENTITY, "atom", "block", "waves", "max_head", "padding", "resident",
)  # fmt: skip


class TiledAttention(Instance[ProblemType]):
    """An instance that holds an `AttentionLoop`. This base has the loop's fields and no logic."""

    pipeline: PipelineField
    stages: StagesField
    epilogue: EpilogueField = "shuffle"
    blocks_per_unit: BlocksPerUnitField = 1
    atom: AtomField = Field(description="Matrix instruction; fixes wave size and lane layout.")
    block: GridField = Field(
        description="A block's resident rows, by the rows streamed in each step."
    )
    waves: GridField = Field(
        description="Waves along the block's rows, and along the head. Waves along the head divide "
        "the results, which saves registers, but each of them computes all the scores."
    )
    max_head: int = Field(
        ge=HEAD_GRANULE,
        le=MAX_HEAD,
        description="The largest head size. A problem's sizes are compiled in, rounded up to what "
        "the instruction needs.",
    )
    padding: Literal["npad", "pssk", "psskddv"] = Field(
        description="npad: lengths are whole tiles. pssk: any lengths. In both, head sizes need no "
        "rounding and accesses have 16 bytes. psskddv: any lengths, head sizes and alignment."
    )
    resident: Literal["shared", "registers"] = Field(
        default="shared",
        description="Where a resident operand stays: Q forward, and V or dO backward.",
    )

    @derived
    def main_loop(self) -> AttentionLoop:
        pipeline = Pipeline(self.pipeline, self.stages, self.epilogue, self.blocks_per_unit)
        tile = self.atom, self.block, self.waves, self.max_head
        choices = self.padding, self.resident, self.is_interleaved
        return AttentionLoop(pipeline, self.dtype, *tile, *choices)

    @property
    def is_interleaved(self) -> bool:
        return False

    @model_validator(mode="after")
    def _main_loop_is_valid(self) -> Self:
        self.main_loop.validate()
        return self
