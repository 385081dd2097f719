"""The fields that tune the Hopper main loop."""

from abc import abstractmethod
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.core.instance import Instance, ProblemType
from ckprof.registry.hardware.atoms import ATOMS, AtomField
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.mainloops.hopper import HopperLoop
from ckprof.registry.model import Grid, GridField, TileField

HOPPER_IDENTITY = ("atom", "block", "waves", "teams", "cluster", "stages", "c_vector")


class HopperInstance(Instance[ProblemType]):
    """An instance that holds a `HopperLoop`. This base has the loop's fields and no logic."""

    atom: AtomField = Field(default=ATOMS["wgmma_64xNx16"], description="Matrix instruction.")
    block: TileField = Field(description="M, N and K of one consumer's tile per step.")
    waves: GridField = Field(description="A consumer's waves along M and N; 4 make a warpgroup.")
    teams: Literal[1, 2] = Field(
        default=1,
        description="Consumers, each one or more warpgroups. Two take tiles in turn (ping-pong), "
        "so that one stores while the other multiplies.",
    )
    cluster: GridField = Field(
        default=Grid(1, 1),
        description="Blocks along M and N that share an operand's loads by multicast.",
    )
    stages: int = Field(ge=2, le=16, description="Shared-memory buffers in the ring.")
    c_vector: Literal[1, 2, 4, 8] = Field(
        default=8, description="Elements per store. With 8, TMA stores a plain matrix output."
    )

    @property
    @abstractmethod
    def main_loop(self) -> HopperLoop: ...

    @model_validator(mode="after")
    def _main_loop_is_valid(self) -> Self:
        self.main_loop.validate()
        return self

    def summary(self) -> str:
        return f"tma {self.main_loop.summary}"


def hopper_loop(
    fields: HopperInstance[Any],
    k_contiguous: tuple[bool, bool],
    *,
    takes_8_bits: bool = False,
    im2col_a: bool = False,
    element: DType | None = None,
) -> HopperLoop:
    """The loop that an instance's fields describe. `HopperLoop` explains the other arguments."""
    return HopperLoop(
        element=element or fields.dtype,
        **{name: getattr(fields, name) for name in HOPPER_IDENTITY},
        k_contiguous=k_contiguous,
        takes_8_bits=takes_8_bits,
        im2col_a=im2col_a,
    )
