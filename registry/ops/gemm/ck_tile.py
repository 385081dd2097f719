"""CK Tile's own GEMM kernel."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.ck_tile.instance import KERNEL, launch_of, require_cdna, require_plain
from ckprof.registry.ck_tile.main_loop import (
    LAUNCH_IDENTITY,
    LOOP_IDENTITY,
    BlockField,
    BlocksPerCuField,
    CkLoop,
    GroupNumField,
    M01Field,
    PipelineField,
    Product,
    SchedulerField,
    WarpsField,
    WarpTileField,
    summed,
)
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Buffer, ForeignLaunch
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import derived
from ckprof.registry.ops.gemm.problem import GemmProblem, LayoutField
from ckprof.registry.reading import Scalar

_SUPPORTED = (
    "dtype", "c_dtype", "layout", "m", "n", "k", "stride_a", "stride_b", "stride_c",
    "partition", "coarse_sums",
)  # fmt: skip


class CkTileGemm(Instance[GemmProblem]):
    """CK Tile's `GemmKernel`, compiled from the user's headers."""

    op = GemmProblem.op
    kernel = KERNEL
    identity = (
        *LOOP_IDENTITY, "layout", "epilogue", "pad_m", "pad_n", "pad_k", "transpose_c",
        *LAUNCH_IDENTITY,
    )  # fmt: skip
    kind = ("dtype", "layout")

    block: BlockField
    warps: WarpsField
    warp_tile: WarpTileField
    pipeline: PipelineField = "compv3"
    scheduler: SchedulerField = "intrawave"
    blocks_per_cu: BlocksPerCuField = 1
    group_num: GroupNumField = 8
    m01: M01Field = 4
    layout: LayoutField
    epilogue: Literal["cshuffle", "default"] = Field(
        default="cshuffle", description="cshuffle passes C through LDS, for wider stores."
    )
    pad_m: bool = Field(default=False, description="Allow M to end within a tile.")
    pad_n: bool = Field(default=False, description="The same for N.")
    pad_k: bool = Field(default=False, description="The same for K.")
    transpose_c: bool = Field(default=False, description="Swap the operands of each instruction.")

    @derived
    def main_loop(self) -> CkLoop:
        return CkLoop.of(self)

    @model_validator(mode="after")
    def _main_loop_is_valid(self) -> Self:
        self.main_loop.validate()
        return self

    def require_target(self, target: Target) -> None:
        require_cdna(target, self.main_loop.shared_bytes)

    def summary(self) -> str:
        pads = "m" * self.pad_m + "n" * self.pad_n + "k" * self.pad_k
        direct = " direct" * (self.epilogue == "default")
        return self.main_loop.summary + f" pad {pads}" * bool(pads) + direct

    def problem_parameters(self, problem: GemmProblem, split_k: int) -> dict[str, Scalar]:
        orders = {
            f"{name}_layout": "row" if problem.is_row_major(name) else "column" for name in "ab"
        }
        return self.main_loop.parameters(_product(problem), problem.output_type, split_k) | orders

    def split_choices(self, problem: GemmProblem, target: Target) -> tuple[int, ...]:
        return self.main_loop.split_choices(_product(problem), target, first=False)

    def _plan(self, problem: GemmProblem, target: Target, split_k: int) -> ProgramPlan:
        require_plain(problem, _SUPPORTED)
        refuse_unless(not problem.needs_stream_k, "does not use stream-K")
        refuse_unless(problem.output_type in (self.dtype, FP32), f"writes {self.dtype} or fp32")
        self._require_whole_tiles(problem)
        product = _product(problem)
        if split_k > 1:
            refuse_unless(self.epilogue == "cshuffle", "needs the epilogue cshuffle for split-K")
            refuse_unless(problem.stride("c") == problem.n, "needs a packed C for split-K")
            # A shorter last slice would need another variant of the main loop.
            is_even = problem.k % (split_k * self.block.k) == 0
            refuse_unless(is_even, "splits K only into equal slices of whole steps")

        def launch(c: Buffer) -> ForeignLaunch:
            given = {
                **{name: problem.matrix(name).buffer(name) for name in "ab"},
                "c": c,
                **{name: getattr(problem, name) for name in "mnk"},
                **{f"stride_{name}": problem.stride(name) for name in "abc"},
                "split_k": split_k,
                "steps": self.main_loop.steps(product, split_k),
            }
            shape = self.main_loop.shape(product, split_k, problem.bytes)
            return launch_of(self, problem, split_k, given, shape)

        return summed(problem.matrix("c").buffer("c"), split_k, launch)

    def _require_whole_tiles(self, problem: GemmProblem) -> None:
        """CK needs padding only along an axis that is contiguous in some matrix."""
        contiguous = {
            "n",
            "k" if problem.is_row_major("a") else "m",
            "n" if problem.is_row_major("b") else "k",
        }
        for axis in sorted(contiguous):
            refuse_unless(
                getattr(self, f"pad_{axis}")
                or not getattr(problem, axis) % getattr(self.block, axis),
                f"{axis.upper()} is not a multiple of the tile, and pad_{axis} is off",
            )


def _product(problem: GemmProblem) -> Product:
    return Product(problem.m, problem.n, problem.k)
