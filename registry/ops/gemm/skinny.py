"""GEMM for a few rows, as when a language model decodes."""

from abc import abstractmethod
from typing import Literal, Self, TypeVar

from pydantic import Field, model_validator

from ckprof.registry.core.instance import Instance
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.atoms import AtomField
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import TileField, derived
from ckprof.registry.ops.gemm.problem import GemmProblem
from ckprof.registry.ops.gemm.skinny_loop import SkinnyLoop

SKINNY_IDENTITY = ("atom", "block", "waves", "blocks_per_unit")
_Product = TypeVar("_Product", bound=GemmProblem)


class SkinnyInstance(Instance[_Product]):
    """An instance that holds a `SkinnyLoop`. This base has the loop's fields."""

    layout: Literal["mk_nk"] = Field(default="mk_nk", description="A and B both run along K.")
    atom: AtomField = Field(description="Matrix instruction.")
    block: TileField = Field(description="M and N of a block's tile, and K of one wave's step.")
    waves: int = Field(ge=1, le=32, description="Waves that share the tile's reduction.")
    blocks_per_unit: int = Field(
        default=1, ge=1, le=16, description="Blocks that must fit on a compute unit."
    )

    @property
    @abstractmethod
    def main_loop(self) -> SkinnyLoop: ...

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        self.main_loop.validate()
        return self

    def summary(self) -> str:
        return self.main_loop.summary

    def require_target(self, target: Target) -> None:
        self.main_loop.require_target(target)

    def split_choices(self, problem: _Product, target: Target) -> tuple[int, ...]:
        return self.main_loop.split_choices(problem, target)


class Skinny(SkinnyInstance[GemmProblem]):
    """The waves of a block take turns along K, and load A and B straight into their fragments.

    They add their sums at the end, so even a narrow B fills the device in one launch.
    """

    op = GemmProblem.op
    kernel = "skinny"
    identity = ("dtype", "layout", *SKINNY_IDENTITY)
    kind = ("dtype", "layout")

    @derived
    def main_loop(self) -> SkinnyLoop:
        tile = self.atom, self.block, self.waves, self.blocks_per_unit
        return SkinnyLoop(self.dtype, self.dtype, *tile)

    def _plan(self, problem: GemmProblem, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(not problem.needs_stream_k, "does not use stream-K")
        return self.main_loop.plan(problem, target, split_k, ("gemm/skinny.hpp", "skinny"))
