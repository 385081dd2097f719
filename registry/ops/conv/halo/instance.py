"""The fields that all direct and depthwise instances have."""

from abc import abstractmethod
from functools import partial
from typing import Annotated, ClassVar, Literal, Protocol, Self

from pydantic import Field, model_validator

from ckprof.registry.core.instance import Instance
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipeline import (
    PIPELINE_IDENTITY,
    BlocksPerUnitField,
    EpilogueField,
    Pipeline,
    PipelineField,
    StagesField,
)
from ckprof.registry.model import derived
from ckprof.registry.ops.conv.copies import plan_weight_gradient
from ckprof.registry.ops.conv.halo.gradient import plan_gradient
from ckprof.registry.ops.conv.halo.layer import Layer, Partition, layer_of
from ckprof.registry.ops.conv.halo.loop import HaloLoop
from ckprof.registry.ops.conv.layouts import plan_in_nhwgc
from ckprof.registry.ops.conv.problem import (
    ChannelsFirstField,
    ConvBwdWeightProblem,
    ConvProblem,
    LayoutField,
)

HALO_IDENTITY = (*PIPELINE_IDENTITY, "waves", "slab_channels", "tile_cells", "channels_first")
GradientEpilogueField = Annotated[
    Literal["shuffle"], Field(description="A block always adds its sums in shared memory.")
]


class MicroKernel(Protocol):
    """The arithmetic that a `HaloLoop` runs on each tile."""

    @property
    def summary(self) -> str: ...

    def validate(self) -> None:
        """Raise `ValueError` if the fields make no kernel on any target."""

    def require_target(self, target: Target) -> None: ...

    def partition(self, layer: Layer, target: Target) -> Partition: ...


class HaloInstance(Instance[ConvProblem]):
    """An instance that holds a `HaloLoop` and a micro-kernel."""

    kind: ClassVar[tuple[str, ...]] = ("dtype", "layout")

    layout: LayoutField = "NHWGC"
    pipeline: PipelineField
    stages: StagesField
    epilogue: EpilogueField = "shuffle"
    blocks_per_unit: BlocksPerUnitField = 1
    waves: int = Field(ge=1, le=16, description="The most waves in a block.")
    slab_channels: int = Field(
        ge=8,
        le=1024,
        description="The most channels that one block owns. These are channels of dx in backward "
        "data, and otherwise of y or dy.",
    )
    tile_cells: int = Field(
        ge=1,
        le=4096,
        description="The most cells in a tile. A cell is one output position, a pixel of y or dy. "
        "Kernels that read x divide this limit, and a patch's height, by the vertical stride.",
    )
    channels_first: ChannelsFirstField = False

    @derived
    def main_loop(self) -> HaloLoop:
        pipeline = Pipeline(self.pipeline, self.stages, self.epilogue, self.blocks_per_unit)
        return HaloLoop(pipeline, self.dtype, self.waves, self.slab_channels, self.tile_cells)

    @property
    @abstractmethod
    def micro_kernel(self) -> MicroKernel: ...

    @model_validator(mode="after")
    def _parts_are_valid(self) -> Self:
        self.main_loop.pipeline.validate()
        self.micro_kernel.validate()
        is_staged = self.pipeline != "async" and self.epilogue == "shuffle"
        if self.channels_first and not (is_staged and self.layout.startswith("NGCHW")):
            raise ValueError(
                "channels_first transposes in registers, so it needs the layout NGCHW, the shuffle "
                "epilogue, and a pipeline other than async"
            )
        return self

    def summary(self) -> str:
        return self.micro_kernel.summary + " cf" * self.channels_first

    def require_target(self, target: Target) -> None:
        self.micro_kernel.require_target(target)
        self.main_loop.require_target(target)

    def _plan(self, problem: ConvProblem, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(split_k == 1, "the direct kernels do not split K")
        refuse_unless(problem.y.element == problem.dtype, "has no int32 output")

        def plan(native: ConvProblem) -> ProgramPlan:
            partition = self.micro_kernel.partition(layer_of(native), target)
            if isinstance(native, ConvBwdWeightProblem):
                return plan_gradient(f"{self.kernel}_gradient", self.main_loop, partition, target)
            return self.main_loop.plan_activation(self.kernel, partition, target)

        in_layout = (
            plan if self.channels_first else partial(plan_in_nhwgc, plan=plan, joins_pixels=False)
        )
        if isinstance(problem, ConvBwdWeightProblem):
            return plan_weight_gradient(problem, in_layout)
        return in_layout(problem)
