"""The instance model that normalisations, softmax and reductions share."""

from abc import abstractmethod
from typing import Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.core.instance import Instance, ProblemType
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.lines.loop import LineLoop, Schedule
from ckprof.registry.mainloops.lines.problem import FloatField


class LineInstance(Instance[ProblemType]):
    """The problem decides the width of a vector, and how many threads share a line."""

    kernel = "lines"
    identity = (
        "dtype", "schedule", "threads", "loads", "row_bytes", "cluster", "oversubscription",
        "offset_bits",
    )  # fmt: skip

    dtype: FloatField
    schedule: Schedule = Field(
        description="Where one launch keeps a line between its two passes: in registers, in shared "
        "memory or in the cache. split divides lines among blocks, and takes more launches."
    )
    threads: Literal[64, 128, 256, 512, 1024] = Field(description="Threads in a block.")
    loads: int = Field(
        ge=1,
        le=16,
        description="The most 16-byte vectors of each input that a thread loads at once. If the "
        "sizes allow only narrower vectors, it loads twice as many.",
    )
    row_bytes: Literal[32, 64, 128, 256, 512, 1024] = Field(
        default=256, description="If the lines are columns, the least that a block takes of a row."
    )
    cluster: Literal[1, 2, 4, 8] = Field(
        default=1, description="Blocks that share a line, on targets that have clusters."
    )
    oversubscription: int = Field(
        default=1, ge=1, le=64, description="How many times over a split launch fills the card."
    )
    offset_bits: Literal[32, 64] = Field(
        default=32, description="64 is for tensors of 2 GiB or more."
    )

    @model_validator(mode="after")
    def _fields_suit_schedule(self) -> Self:
        unused = "cluster" if self.schedule == "split" else "oversubscription"
        if getattr(self, unused) > 1:
            raise ValueError(f"with the schedule {self.schedule}, {unused} must be 1")
        return self

    def summary(self) -> str:
        words = (
            f"{self.schedule} {self.threads}t x{self.loads}",
            f"{self.row_bytes}B" * (self.row_bytes != 256),
            f"c{self.cluster}" * (self.cluster > 1),
            f"o{self.oversubscription}" * (self.oversubscription > 1),
            "i64" * (self.offset_bits == 64),
        )
        return " ".join(filter(None, words))

    def require_target(self, target: Target) -> None:
        refuse_unless(self.cluster == 1 or target.has_tensor_copy, f"{target} has no clusters")

    def _plan(self, problem: ProblemType, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(split_k == 1, "has no split-K; a split schedule chooses its own slices")
        fields = {name: getattr(self, name) for name in LineLoop._fields[1:]}
        return self._launches(problem, LineLoop(target, **fields))

    @abstractmethod
    def _launches(self, problem: ProblemType, loop: LineLoop) -> ProgramPlan: ...
