"""What the implicit GEMMs of all three directions share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Runtime, Symbol, Work
from ckprof.registry.core.planning import LaunchPlan, Part, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipeline import PIPELINE_IDENTITY
from ckprof.registry.mainloops.pipelined import PipelinedLoop
from ckprof.registry.mainloops.pipelined_fields import TILE_IDENTITY
from ckprof.registry.ops.conv.axis import AXIS_NAMES, Axis
from ckprof.registry.ops.conv.batches import batch_parts, bytes_of
from ckprof.registry.ops.conv.layouts import plan_in_nhwgc
from ckprof.registry.ops.conv.patches import Conv
from ckprof.registry.ops.conv.problem import ConvProblem
from ckprof.registry.parts.divisor import divisor, number
from ckprof.registry.parts.reduce import FEW_SLICES, sum_slices
from ckprof.registry.parts.vectors import widest_vector
from ckprof.registry.parts.workspace import Workspace

_MOST_COLUMNS = 2**31 - 2**16

IMPLICIT_GEMM_IDENTITY = (
    *PIPELINE_IDENTITY, *TILE_IDENTITY, "merged_groups", "pointwise", "bake", "offset_bits",
)  # fmt: skip
MergedGroupsField = Annotated[
    int,
    Field(
        ge=1,
        le=128,
        description="Groups that one block treats as one, with block-diagonal weights.",
    ),
]
PointwiseField = Annotated[
    bool, Field(description="Only for 1x1 filters with stride 1 and no pads: a plain GEMM.")
]
BakeField = Annotated[
    Literal["nothing", "filter", "layer"],
    Field(description="What is compiled in: nothing, the filter's geometry, or all but the batch."),
]


class Shape(NamedTuple):
    """The GEMMs of one group, in forward convolution or backward data."""

    image_rows: int
    """The rows of M in one image."""
    columns: int
    phases: int = 1


@dataclass(frozen=True)
class ConvGemm:
    """One GEMM for each set of merged groups, whose views gather the tensors on the fly."""

    loop: PipelinedLoop
    merged_groups: int
    pointwise: bool
    bake: str

    @property
    def summary(self) -> str:
        loop = self.loop
        vectors = (loop.a.vector, loop.b.vector, loop.c_vector)
        notes = {
            "v" + ",".join(map(str, vectors)): min(vectors) * loop.element.bytes < 16,
            f"g{self.merged_groups}": self.merged_groups > 1,
            "1x1": self.pointwise,
            "any": self.bake == "nothing",
            "filter": self.bake == "filter",
            "iw": loop.scheduler == "interwave",
            "i64": loop.offset_bits == 64,
        }
        name = "wgmma" if loop.uses_wgmma else "gemm" + "32" * (loop.atom.m == 32)
        words = (word for word, applies in notes.items() if applies)
        return " ".join((name, str(loop.block), loop.pipeline_summary, *words))

    def in_any_layout(self, problem: Conv, plan: Callable[[Conv], ProgramPlan]) -> ProgramPlan:
        """Instances with narrow accesses are there to take odd channels in place."""
        loop = self.loop
        widths = {loop.a.vector, loop.b.vector, loop.c_vector}
        is_wide = widths == {widest_vector(loop.element)} and self.merged_groups == 1
        return plan_in_nhwgc(problem, plan, pads_channels=is_wide)

    def require_geometry(self, problem: ConvProblem, tile_channels: int, tile: int) -> None:
        """Each group has `tile_channels` along the side of the tile whose length is `tile`."""
        refuse_unless(
            not self.pointwise or all(axis.is_pointwise for axis in problem.axes),
            "needs a 1x1 filter, stride 1 and no pads",
        )
        merged = self.merged_groups
        refuse_unless(merged < 2 * problem.g, "merges more groups than there are")
        refuse_unless(
            merged == 1 or merged * tile_channels <= tile, "the merged groups overflow its tile"
        )

    def require_activation_vectors(self, problem: ConvProblem, *, k: int, c: int) -> None:
        """In an activation, a vector may span the channels of several merged groups."""
        for name, channels, vector in (("K", problem.k, k), ("C", problem.c, c)):
            refuse_unless(
                self.merged_groups * channels % vector == 0 and problem.g * channels % vector == 0,
                f"{name} is not a multiple of the vector width",
            )

    def require_im2col(self, problem: ConvProblem, vector: int) -> None:
        """A vector of weights may span several taps, unless merged groups lie between them."""
        taps = prod(problem.filter) if self.merged_groups == 1 else 1
        refuse_unless(taps * problem.c % vector == 0, "C is not a multiple of the vector width")
        columns = self.im2col_columns(problem)
        refuse_unless(columns <= _MOST_COLUMNS, "one filter has 2^31 weights or more")

    def tiles(self, problem: ConvProblem, shape: Shape, images: int) -> int:
        row_tiles = ceil_div(images * shape.image_rows, self.loop.block.m)
        return row_tiles * self.column_tiles(shape) * self.group_sets(problem) * shape.phases

    def column_tiles(self, shape: Shape) -> int:
        return ceil_div(self.merged_groups * shape.columns, self.loop.block.n)

    def plan_activation(
        self,
        entry: str,
        views: Callable[["Operands"], Part],
        problem: ConvProblem,
        shape: Shape,
        steps: float,
        target: Target,
        split_k: int,
    ) -> ProgramPlan:
        """Plan forward convolution or backward data. A tile takes `steps` steps on average."""

        def launch(images: int, tensors: dict[str, Buffer]) -> LaunchPlan:
            blocks = self.tiles(problem, shape, images) * split_k
            work = self.work(target, blocks, steps / split_k, tensors)
            parts = (views(Operands(self, problem, shape, tensors, images, split_k)),)
            output, fused = tensors[name].dtype, bool(problem.fused)
            return self.loop.launch(
                f"conv/{entry}.hpp", entry, parts, blocks, work, output=output, fused=fused
            )

        [name], sum_type = problem.outputs, self.loop.element.sum_type
        partial_bytes = split_k * sum_type.bytes if split_k > 1 else 0
        plans = []
        for images, tensors in batch_parts(problem, self.loop.offset_bits == 64, partial_bytes):
            workspace = Workspace()
            if split_k == 1:
                launches = [launch(images, tensors)]
            else:
                partials = workspace.take(sum_type, split_k * tensors[name].size)
                multiply = launch(images, {**tensors, name: partials})
                vector = self.loop.output_vector(sum_type)
                launches = [multiply, sum_slices(partials, tensors[name], vector, FEW_SLICES)]
            plans.append(ProgramPlan(tuple(launches), workspace.size_bytes))
        return ProgramPlan.in_turn(plans)

    @property
    def _offset(self) -> Symbol:
        return Symbol(f"int{self.loop.offset_bits}")

    def as_offset(self, value: int) -> Runtime:
        return Runtime(value, "int32" if self.loop.offset_bits == 32 else "int64")

    @property
    def bakes_layer(self) -> bool:
        return self.bake == "layer"

    @property
    def bakes_filter(self) -> bool:
        return self.bake != "nothing" or self.pointwise

    def group_sets(self, problem: ConvProblem) -> int:
        """How many sets of merged groups there are. Each is one GEMM."""
        return ceil_div(problem.g, self.merged_groups)

    def groups_config(self, problem: ConvProblem, rows: int, column_tiles: int) -> Config:
        layer = self.bakes_layer
        return {
            "Offset": self._offset,
            "merged_groups": self.merged_groups,
            "pointwise": self.pointwise,
            "rows": self.as_offset(rows),
            "groups": number(problem.g, baked=layer),
            "c": divisor(problem.c, baked=layer),
            "group_sets": divisor(self.group_sets(problem), baked=layer),
            "column_tiles": divisor(column_tiles, baked=layer),
        }

    def axes(self, problem: ConvProblem) -> dict[str, Axis]:
        """A 1x1 filter ignores its dilation, so one binary serves every dilation."""
        axes = (axis._replace(dilation=1) if self.pointwise else axis for axis in problem.volume)
        return dict(zip(AXIS_NAMES, axes, strict=True))

    def im2col_columns(self, problem: ConvProblem) -> int:
        return prod(problem.filter) * self.merged_groups * problem.c

    def im2col_config(self, problem: ConvProblem) -> Config:
        """The members that `kernels/conv/im2col.hpp` reads."""
        layer, columns = self.bakes_layer, self.im2col_columns(problem)
        return {
            "k": divisor(problem.k, baked=layer),
            "tap_columns": divisor(self.merged_groups * problem.c, baked=layer),
            "im2col_columns": number(columns, baked=layer),
            "filter_size": number(prod(problem.filter) * problem.c, baked=layer),
            **{name: self._window_config(axis) for name, axis in self.axes(problem).items()},
        }

    def _window_config(self, axis: Axis) -> Config:
        layer, geometry = self.bakes_layer, self.bakes_filter
        return {
            "taps": divisor(axis.filter, baked=geometry),
            "stride": number(axis.stride, baked=geometry),
            "dilation": number(axis.dilation, baked=geometry),
            "left_pad": number(axis.left_pad, baked=geometry),
            "unpadded": geometry and axis.padded == axis.input,
            "input": number(axis.input, baked=layer),
            "positions": divisor(axis.output, baked=layer),
        }

    def work(
        self, target: Target, blocks: int, steps: float, tensors: Mapping[str, Buffer]
    ) -> Work:
        work = self.loop.work(target, blocks, steps, bytes_of(tensors))
        return work if self.bakes_layer else work._replace(instructions=1.5 * work.instructions)


class Operands(NamedTuple):
    """The members of the config that forward convolution and backward data share."""

    gemm: ConvGemm
    problem: ConvProblem
    shape: Shape
    tensors: dict[str, Buffer]
    images: int
    slices: int

    def config(self) -> Config:
        gemm, problem, shape, tensors, images, slices = self
        [name] = problem.outputs
        return {
            **tensors,
            **gemm.groups_config(problem, images * shape.image_rows, gemm.column_tiles(shape)),
            "slice_size": gemm.as_offset(tensors[name].size // slices) if slices > 1 else 0,
            "slices": divisor(slices, baked=slices == 1),
        }
