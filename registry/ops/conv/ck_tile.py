"""CK Tile's own kernels for the three directions of convolution."""

from abc import abstractmethod
from math import prod
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div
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
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import derived
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvBwdWeightProblem,
    ConvFwdProblem,
    ConvProblem,
)
from ckprof.registry.parts.clear import clear
from ckprof.registry.reading import Scalar

_SIZES = ("g", "n", "k", "c", "filter", "input", "strides", "dilations", "left_pads", "right_pads")
_VECTORS = ("vector_a", "vector_b", "vector_c")
# CK's argument for backward data has room for this many GEMMs.
_MOST_PHASES = 128
_Width = Literal[1, 2, 4, 8]


class CkTileConv(Instance[ConvProblem]):
    """A direction says how the convolution is a GEMM."""

    kernel = KERNEL
    identity = (*LOOP_IDENTITY, "layout", "specialization", *_VECTORS, *LAUNCH_IDENTITY)
    kind = ("dtype", "layout")
    vector_axes: ClassVar[str]
    """The channels, k or c, along which A, B and C are contiguous."""

    block: BlockField
    warps: WarpsField
    warp_tile: WarpTileField
    pipeline: PipelineField = "compv3"
    scheduler: SchedulerField = "intrawave"
    blocks_per_cu: BlocksPerCuField = 1
    group_num: GroupNumField = 8
    m01: M01Field = 4
    layout: Literal["NHWGC"] = Field(default="NHWGC", description="The one that CK Tile takes.")
    specialization: Literal["default", "1x1_pad0", "1x1_stride1_pad0"] = Field(
        default="default", description="The others simplify the addressing of 1x1 filters."
    )
    vector_a: _Width = Field(description="Elements per global load of the GEMM's A.")
    vector_b: _Width = Field(description="Elements per global load of its B.")
    vector_c: _Width = Field(description="Elements per global store.")

    @abstractmethod
    def _product(self, problem: ConvProblem) -> Product: ...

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
        pointwise = " 1x1" * (self.specialization != "default")
        return (
            f"{self.main_loop.summary} v{self.vector_a}/{self.vector_b}/{self.vector_c}{pointwise}"
        )

    def problem_parameters(self, problem: ConvProblem, split_k: int) -> dict[str, Scalar]:
        [output] = problem.outputs.values()
        loop = self.main_loop.parameters(self._product(problem), output.element, split_k)
        pixels, taps = "DHW"[-problem.ndim :], "ZYX"[-problem.ndim :]
        return loop | {
            "direction": self.op.removeprefix("grouped_conv_"),
            "spatial_dims": problem.ndim,
            "x_layout": f"N{pixels}GC",
            "w_layout": f"GK{taps}C",
            "y_layout": f"N{pixels}GK",
            # An access of more than 16 bytes has no atomic form.
            "vector_c": min(self.vector_c, 4) if loop["c_dtype"] == "fp32" else self.vector_c,
        }

    def _require(self, problem: ConvProblem, *supported: str) -> None:
        require_plain(problem, ("dtype", *_SIZES, *supported))
        for name, axis in zip(_VECTORS, self.vector_axes, strict=True):
            is_whole = getattr(problem, axis) % getattr(self, name) == 0
            refuse_unless(is_whole, f"{axis.upper()} per group is not a multiple of {name}")
        if self.specialization != "default":
            is_1x1 = all((it.filter, it.left_pad, it.right_pad) == (1, 0, 0) for it in problem.axes)
            refuse_unless(is_1x1, "is for 1x1 filters without padding")
        if self.specialization == "1x1_stride1_pad0":
            refuse_unless(max(problem.strides) == 1, "is for stride 1")

    def _convolve(self, problem: ConvProblem, output: Buffer, split_k: int = 1) -> ForeignLaunch:
        product = self._product(problem)
        buffers = {name: it.buffer(name) for name, it in problem.inputs.items()}
        buffers |= dict.fromkeys(problem.outputs, output)
        given = {
            **{role: buffers.get(role) or buffers[f"d{role}"] for role in "xwy"},
            **{name: getattr(problem, name) for name in _SIZES},
            "split_k": split_k,
            "steps": self.main_loop.steps(product, split_k),
        }
        shape = self.main_loop.shape(product, split_k, problem.needed_bytes)
        return launch_of(self, problem, split_k, given, shape)


class CkTileFwd(CkTileConv):
    """CK Tile's `GroupedConvolutionForwardKernel`, compiled from the user's headers."""

    op = ConvFwdProblem.op
    vector_axes = "cck"

    def _product(self, problem: ConvProblem) -> Product:
        pixels = problem.n * prod(problem.output)
        return Product(pixels, problem.k, problem.c * prod(problem.filter), problem.g)

    def _plan(self, problem: ConvProblem, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(split_k == 1, "has no split-K")
        self._require(problem)
        return ProgramPlan((self._convolve(problem, problem.y.buffer("y")),))


class CkTileBwdData(CkTileConv):
    """CK Tile's `GroupedConvolutionBackwardDataKernel`, compiled from the user's headers.

    It runs one GEMM for each stride phase. As in CK's example, dx is cleared first.
    """

    op = ConvBwdDataProblem.op
    vector_axes = "kcc"

    def _product(self, problem: ConvProblem) -> Product:
        """All phases together, as if each had the most taps."""
        pixels = problem.n * problem.phase_cells * _phases(problem)
        return Product(pixels, problem.c, problem.reduction_length, problem.g)

    def _plan(self, problem: ConvProblem, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(split_k == 1, "has no split-K")
        self._require(problem)
        refuse_unless(_phases(problem) <= _MOST_PHASES, f"takes at most {_MOST_PHASES} phases")
        if not self.main_loop.takes_any_tail:
            # All phases share one variant of the main loop. With these pipelines, it would leave
            # out some steps of a phase that has fewer.
            fewest_taps = prod(max(axis.filter // axis.tap_step, 1) for axis in problem.axes)
            shortest, longest = problem.k * fewest_taps, problem.reduction_length
            is_even = ceil_div(shortest, self.block.k) == ceil_div(longest, self.block.k)
            refuse_unless(is_even, "needs as many steps along K in every stride phase")
        dx = problem.x.buffer("dx")
        return ProgramPlan((*clear(dx), self._convolve(problem, dx)))


class CkTileBwdWeight(CkTileConv):
    """CK Tile's `GroupedConvolutionBackwardWeightKernel`, compiled from the user's headers.

    With split-K, the slices add atomically in fp32, and a last launch rounds the sums.
    """

    op = ConvBwdWeightProblem.op
    vector_axes = "kcc"

    def _product(self, problem: ConvProblem) -> Product:
        taps = problem.c * prod(problem.filter)
        return Product(problem.k, taps, problem.reduction_length, problem.g)

    def split_choices(self, problem: ConvProblem, target: Target) -> tuple[int, ...]:
        return self.main_loop.split_choices(self._product(problem), target, first=True)

    def _plan(self, problem: ConvProblem, target: Target, split_k: int) -> ProgramPlan:
        self._require(problem, "fp32_weights")
        dw = problem.w.buffer("dw")
        return summed(dw, split_k, lambda sums: self._convolve(problem, sums, split_k))


def _phases(problem: ConvProblem) -> int:
    """The stride phases that have a tap."""
    return prod(min(axis.tap_step, axis.filter) for axis in problem.axes)
