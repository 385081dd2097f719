"""Permutation of a tensor's axes, with scaling and conversion."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Config, Program, Runtime
from ckprof.registry.core.operation import Operation
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.core.problem import Array, Sites, Tensor
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP16, FP64
from ckprof.registry.hardware.targets import KIB, Target
from ckprof.registry.mainloops.lines.problem import (
    TYPES,
    Axis,
    ConvertingProblem,
    TypeField,
    buffers,
    listed,
    with_rounding,
)
from ckprof.registry.mainloops.lines.view import LineView, mode
from ckprof.registry.parts.modes import Mode
from ckprof.registry.parts.permute import Permutation, permute_launch
from ckprof.registry.parts.unary import UNARY, Unary, unary_type

if TYPE_CHECKING:
    import numpy as np

# A block loads, transposes and stores about this much in the time of one round trip to memory.
_ROUND_TRIP_TILE_BYTES = 16 * KIB


class PermuteProblem(ConvertingProblem):
    """A permutation of a tensor's axes, with scaling.

    y = post_unary(alpha * unary(x)). It is packed, with the axes of `numpy.transpose`.
    """

    op = "permute"

    order: tuple[Axis, ...] = Field(description="The axis of x that each axis of y is.")
    post_unary: Unary = Field(default="identity", description="Applied last, after alpha.")

    @model_validator(mode="after")
    def _order_is_a_permutation(self) -> Self:
        if sorted(self.order) != list(range(len(self.lengths))):
            raise ValueError(f"order must list each axis from 0 to {len(self.lengths) - 1} once")
        if self._sign is None:
            raise ValueError("with this unary and alpha, post_unary has no finite result")
        return self

    @property
    def _sign(self) -> int | None:
        """The sign that x needs for finite results: 1, -1, 0 for either, or None if none does."""

        def is_finite(x: float) -> bool:
            if self.unary == "sqrt" and x < 0:
                return False
            # The other operators leave 1 and -1 as they are.
            value = {"neg": -x, "relu": max(x, 0), "square": 1, "abs": 1}.get(self.unary, x)
            scaled = self.alpha * value
            return {"sqrt": scaled >= 0, "rcp": scaled != 0}.get(self.post_unary, True)

        signs = [sign for sign in (1, -1) if is_finite(sign)]
        return sum(signs) if signs else None

    @property
    def y(self) -> Tensor:
        return Tensor.packed(tuple(self.lengths[axis] for axis in self.order), self.y_type)

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {"x": self.x}

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {"y": self.y}

    @property
    def modes(self) -> list[Mode]:
        return [
            Mode(self.lengths[axis], {"source": self.x.strides[axis], "target": stride})
            for axis, stride in zip(self.order, self.y.strides, strict=True)
        ]

    @property
    def reduction_length(self) -> int:
        return 1

    @property
    def only_moves(self) -> bool:
        """Whether every element keeps its bits."""
        steps = self.unary, self.alpha, self.post_unary, self.output_type
        return steps == ("identity", 1, "identity", "native")

    def describe(self) -> str:
        last = f"then {self.post_unary}" * (self.post_unary != "identity")
        return self._description(f"order {listed(self.order)}", *self._notes, last)

    def drawn_inputs(self, random: "np.random.Generator", exact: bool) -> dict[str, Array]:
        return {"x": self._sign * random.uniform(1 / 16, 1, self.lengths)} if self._sign else {}

    def planting_sites(self) -> list[Sites]:
        """Planted values find products with zeros, and a permutation has none."""
        return []

    def error_bounds(self, output: str, exact: bool) -> tuple[float, float]:
        # On its way from fp64 to 16 bits, a number is also rounded to fp32.
        steps = 8 * self.compute.unit_roundoff + self.y_type.sum_type.unit_roundoff
        return (0, 0) if self.only_moves else with_rounding(self.y_type, 0, steps)

    def elementwise_config(self, *, reference: bool = False) -> Config:
        return {
            "Before": unary_type(self.unary),
            "After": unary_type(self.post_unary),
            "alpha": Runtime(
                self.alpha, "double" if reference or self.compute == FP64 else "float"
            ),
        }

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        scaled = self.alpha * UNARY[self.unary](inputs["x"].astype(float))
        return {"y": UNARY[self.post_unary](scaled).transpose(self.order)}

    def reference_program(self) -> Program:
        modes = tuple(mode(it.extent, *it.strides.values()) for it in reversed(self.modes))
        members = {
            **buffers(self, "x", "y", summed=True),
            **self.elementwise_config(reference=True),
        }
        launch = LineView(modes, ()).reference_launch(
            "permute/reference.hpp", "reference_permute", members
        )
        return Program((launch,))


class TiledPermute(Instance[PermuteProblem]):
    """Tiles pass through shared memory, unless both tensors have the same long runs."""

    op = PermuteProblem.op
    kernel = "tiled"
    identity = ("dtype", "block_kib", "offset_bits")

    dtype: TypeField
    block_kib: Literal[4, 8, 16, 32] = Field(description="About how much one block moves.")
    offset_bits: Literal[32, 64] = Field(
        default=32, description="64 is for more than 2^30 elements."
    )

    def summary(self) -> str:
        return f"tiled {self.block_kib}K" + " i64" * (self.offset_bits == 64)

    def require_target(self, target: Target) -> None:
        """It needs only what every target has."""

    def _plan(self, problem: PermuteProblem, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(split_k == 1, "has no split-K")
        wider = max(problem.dtype, problem.y_type, key=lambda each: each.bytes)
        permutation = Permutation.coalescing(problem.modes, wider)
        launch = permute_launch(
            permutation,
            problem.x.buffer("x"),
            problem.y.buffer("y"),
            permutation if self.offset_bits == 64 else None,
            block_bytes=self.block_kib * KIB,
            elementwise=None if problem.only_moves else problem.elementwise_config(),
        )
        refuse_unless(launch.shared_bytes <= target.shared_bytes, "its tile does not fit")
        # A block works through its whole tile, however little of it is filled.
        block_bytes = self.block_kib * KIB
        slots = launch.blocks * block_bytes / wider.bytes
        instructions = max(launch.work.instructions, 4 * slots)
        instructions *= 1 if self.offset_bits == 32 else 4  # Only a 32-bit division is cheap.
        # A thread holds its part of the tile, and each load takes at least one register.
        vector = permutation.widest("source", wider, tiled=bool(launch.shared_bytes))
        loads = block_bytes // (launch.threads * vector * wider.bytes)
        registers = 24 + self.offset_bits // 2 + max(self.block_kib, loads) + 2 * loads
        work = launch.work._replace(
            instructions=instructions + 80 * launch.blocks * launch.threads,
            cache_bytes=problem.bytes,
            registers=registers,
            round_trips=1.5 + block_bytes / _ROUND_TRIP_TILE_BYTES,
        )
        # ptxas fits a kernel to the planned occupancy. Held to it, AMD's compiler would spill.
        resident = target.resident_blocks(launch.threads, launch.shared_bytes, registers)
        blocks_per_unit = max(resident, 1) if target.vendor == "nvidia" else 1
        return ProgramPlan((launch._replace(work=work, blocks_per_unit=blocks_per_unit),))


OPERATIONS = (
    Operation(
        problem=PermuteProblem,
        kernels=(TiledPermute,),
        aliases=("permute_scale", "transpose"),
        example=PermuteProblem.model_construct(
            dtype=FP16, lengths=(128, 144, 56, 56), order=(0, 2, 3, 1)
        ),
        example_name="NCHW to NHWC",
        samples=tuple(
            PermuteProblem.model_construct(dtype=dtype, lengths=(3, 136, 200), order=order)
            for dtype in TYPES.values()
            for order in ((0, 2, 1), (1, 0, 2))
        ),
    ),
)
