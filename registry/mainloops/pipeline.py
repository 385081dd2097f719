"""The software pipeline of `kernels/tile/pipeline.hpp`, which streams tiles through shared memory.

The GEMM main loop, the direct convolutions and attention all run on it.
"""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from ckprof.registry.core.launch import Config, Symbol
from ckprof.registry.errors import UnsupportedError, refuse_unless
from ckprof.registry.hardware.targets import KIB, Target

PIPELINE_IDENTITY = ("pipeline", "stages", "epilogue", "blocks_per_unit")
PipelineField = Annotated[
    Literal["prefetch", "double_buffer", "async"],
    Field(
        description="prefetch: one shared buffer, with the next tile waiting in registers. "
        "double_buffer: the same with two buffers and one barrier fewer. "
        "async: copies go straight to shared memory (cp.async, or direct-to-LDS)."
    ),
]
StagesField = Annotated[
    int,
    Field(ge=1, le=8, description="Shared buffers: 1 for prefetch, 2 for double_buffer, else any."),
]
EpilogueField = Annotated[
    Literal["direct", "shuffle"],
    Field(
        description="direct: lanes store the results that they hold. "
        "shuffle: results pass through shared memory and leave as wide, contiguous stores."
    ),
]
BlocksPerUnitField = Annotated[
    int,
    Field(
        ge=1,
        le=16,
        description="Blocks that must fit on a compute unit, which caps registers. On AMD targets "
        "it sets waves per EU, to this times the block's waves over four.",
    ),
]


class Pipeline(NamedTuple):
    """How tiles get into shared memory, how results leave, and how many blocks run side by side."""

    kind: str
    stages: int
    epilogue: str
    blocks_per_unit: int

    @property
    def is_async(self) -> bool:
        return self.kind == "async"

    @property
    def summary(self) -> str:
        word = {"prefetch": "pf", "double_buffer": "db"}.get(self.kind, f"s{self.stages}")
        return word if self.epilogue == "shuffle" else f"{word}d"

    def validate(self) -> None:
        needed = {"prefetch": 1, "double_buffer": 2}.get(self.kind, max(self.stages, 2))
        if self.stages != needed:
            raise ValueError(f"the {self.kind} pipeline needs stages={needed}")

    def require_copy_width(self, target: Target, width_bytes: int) -> None:
        refuse_unless(
            not self.is_async or width_bytes in target.async_copy_bytes,
            f"{target} cannot copy {width_bytes} bytes straight to shared memory",
        )

    def require_room(self, target: Target, threads: int, shared_bytes: int) -> None:
        """Refuse a target whose compute units cannot hold `blocks_per_unit` such blocks."""
        blocks = self.blocks_per_unit
        if shared_bytes > (budget := target.shared_budget(blocks)):
            raise UnsupportedError(
                f"needs {shared_bytes / KIB:.4g} KiB of shared memory; with blocks_per_unit="
                f"{blocks}, {target} has {budget / KIB:.4g} KiB. "
                "Use fewer stages or a smaller block"
            )
        if target.resident_blocks(threads, 0, 1) < blocks:
            raise UnsupportedError(f"{target} cannot hold {blocks} blocks of {threads} threads")

    def config(self) -> Config:
        return {
            "Pipeline": Symbol(f"pipeline::{self.kind}"),
            "stages": self.stages,
            "Epilogue": Symbol(f"epilogue::{self.epilogue}"),
        }
