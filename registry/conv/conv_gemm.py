"""What the implicit GEMMs of all three directions share."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Literal

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.conv.axis import Axis
from ckprof.registry.conv.instance import AXIS_NAMES, batch_parts, bytes_of
from ckprof.registry.conv.problem import ConvProblem
from ckprof.registry.divisor import divisor, number
from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm_block import GemmBlock
from ckprof.registry.launch import WORKSPACE, Buffer, Config, Launch, Program, Runtime, Symbol, Work
from ckprof.registry.targets import Target

_MOST_COLUMNS = 2**31 - 2**16


class ConvGemm(GemmBlock):
    """A GEMM per bundle of groups, whose views gather the convolution's tensors on the fly."""

    merged_groups: int = Field(
        default=1,
        ge=1,
        le=128,
        description="Groups that one block treats as one, with block-diagonal weights.",
    )
    pointwise: bool = Field(
        default=False, description="Only for 1x1 filters with stride 1 and no pads: a plain GEMM."
    )
    bake: Literal["nothing", "filter", "layer"] = Field(
        default="layer",
        description="What is compiled in: nothing, the filter's geometry, or all but the batch.",
    )
    offset_bits: Literal[32, 64] = Field(
        default=32, description="64 is for single images or weights of 2 GiB and more."
    )

    def summary(self) -> str:
        vectors = (self.a_vector, self.b_vector, self.c_vector)
        notes = {
            "v" + ",".join(map(str, vectors)): min(vectors) * self.dtype.bytes < 16,
            f"g{self.merged_groups}": self.merged_groups > 1,
            "1x1": self.pointwise,
            "any": self.bake == "nothing",
            "filter": self.bake == "filter",
            "iw": self.scheduler == "interwave",
            "i64": self.offset_bits == 64,
        }
        name = "wgmma" if self.atom.group_waves > 1 else "gemm" + "32" * (self.atom.m == 32)
        words = (word for word, applies in notes.items() if applies)
        return " ".join((name, str(self.block), self._pipeline_word(), *words))

    def require_target(self, target: Target) -> None:
        self._require_gemm_target(target)

    def _require_geometry(self, problem: ConvProblem, tile_channels: int, tile: int) -> None:
        """`tile_channels` per group lie along a side of the tile that is `tile` long."""
        refuse_unless(
            not self.pointwise or all(axis.is_pointwise for axis in problem.axes),
            "needs a 1x1 filter, stride 1 and no pads",
        )
        merged = self.merged_groups
        refuse_unless(merged < 2 * problem.g, "merges more groups than there are")
        refuse_unless(
            merged == 1 or merged * tile_channels <= tile, "the merged groups overflow its tile"
        )

    def _require_activation_vectors(self, problem: ConvProblem, *, k: int, c: int) -> None:
        """Activations are contiguous over a bundle, and the weights only over a group."""
        for name, channels, vector in (("K", problem.k, k), ("C", problem.c, c)):
            refuse_unless(
                self.merged_groups * channels % vector == 0 and problem.g * channels % vector == 0,
                f"{name} is not a multiple of the vector width",
            )

    def _require_im2col(self, problem: ConvProblem, vector: int) -> None:
        """Along im2col's columns a filter is contiguous, unless other groups lie between taps."""
        taps = prod(problem.filter) if self.merged_groups == 1 else 1
        refuse_unless(taps * problem.c % vector == 0, "C is not a multiple of the vector width")
        columns = self._im2col_columns(problem)
        refuse_unless(columns <= _MOST_COLUMNS, "one filter has 2^31 weights or more")

    def _sliced_program(
        self,
        problem: ConvProblem,
        split_k: int,
        launch: Callable[[int, dict[str, Buffer]], Launch],
    ) -> Program:
        """For an output that is an activation. `launch` takes a part of the batch."""
        [name], sum_type = problem.outputs, self.dtype.sum_type
        partial_bytes = split_k * sum_type.bytes if split_k > 1 else 0
        parts = batch_parts(problem, self.offset_bits == 64, partial_bytes)
        launches: list[Launch] = []
        workspace_bytes = 0
        for images, tensors in parts:
            if split_k == 1:
                launches.append(launch(images, tensors))
                continue
            partials = Buffer(WORKSPACE, sum_type, split_k * tensors[name].size)
            workspace_bytes = max(workspace_bytes, partials.size * sum_type.bytes)
            launches += (
                launch(images, {**tensors, name: partials}),
                self._sum_slices(partials, tensors[name], split_k, self._offset),
            )
        return Program(tuple(launches), workspace_bytes)

    @property
    def _offset(self) -> Symbol:
        return Symbol(f"int{self.offset_bits}")

    def _as_offset(self, value: int) -> Runtime:
        return Runtime(value, "int32" if self.offset_bits == 32 else "int64")

    @property
    def _bakes_layer(self) -> bool:
        return self.bake == "layer"

    @property
    def _bakes_filter(self) -> bool:
        return self.bake != "nothing" or self.pointwise

    def _bundles(self, problem: ConvProblem) -> int:
        return ceil_div(problem.g, self.merged_groups)

    def _bundle_config(self, problem: ConvProblem, rows: int, column_tiles: int) -> Config:
        layer = self._bakes_layer
        return {
            "Offset": self._offset,
            "merged_groups": self.merged_groups,
            "pointwise": self.pointwise,
            "rows": self._as_offset(rows),
            "groups": number(problem.g, baked=layer),
            "c": divisor(problem.c, baked=layer),
            "bundles": divisor(self._bundles(problem), baked=layer),
            "column_tiles": divisor(column_tiles, baked=layer),
        }

    def _slice_config(self, output: Buffer, slices: int) -> Config:
        return {
            "slice_size": self._as_offset(output.size // slices) if slices > 1 else 0,
            "slices": divisor(slices, baked=slices == 1),
        }

    def _axes(self, problem: ConvProblem) -> dict[str, Axis]:
        """A single tap has no dilation, so one binary serves them all."""
        axes = (axis._replace(dilation=1) if self.pointwise else axis for axis in problem.volume)
        return dict(zip(AXIS_NAMES, axes, strict=True))

    def _im2col_columns(self, problem: ConvProblem) -> int:
        return prod(problem.filter) * self.merged_groups * problem.c

    def _im2col_config(self, problem: ConvProblem) -> Config:
        """For `kernels/conv/im2col.hpp`."""
        layer, columns = self._bakes_layer, self._im2col_columns(problem)
        return {
            "k": divisor(problem.k, baked=layer),
            "tap_columns": divisor(self.merged_groups * problem.c, baked=layer),
            "im2col_columns": number(columns, baked=layer),
            "filter_size": number(prod(problem.filter) * problem.c, baked=layer),
            **{name: self._window_config(axis) for name, axis in self._axes(problem).items()},
        }

    def _window_config(self, axis: Axis) -> Config:
        layer, geometry = self._bakes_layer, self._bakes_filter
        return {
            "taps": divisor(axis.filter, baked=geometry),
            "stride": number(axis.stride, baked=geometry),
            "dilation": number(axis.dilation, baked=geometry),
            "left_pad": number(axis.left_pad, baked=geometry),
            "unpadded": geometry and axis.padded == axis.input,
            "input": number(axis.input, baked=layer),
            "cells": divisor(axis.output, baked=layer),
        }

    def _work(
        self, target: Target, blocks: int, steps: float, tensors: Mapping[str, Buffer]
    ) -> Work:
        work = self._gemm_work(target, blocks, steps, bytes_of(tensors))
        return work if self._bakes_layer else work._replace(instructions=1.5 * work.instructions)
