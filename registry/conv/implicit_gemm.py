"""The implicit-GEMM family of backward data."""

from dataclasses import replace
from math import prod
from typing import Literal

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.conv.axis import Axis
from ckprof.registry.conv.instance import AXIS_NAMES, ConvBwdDataInstance, batch_parts
from ckprof.registry.conv.problem import ConvBwdDataProblem
from ckprof.registry.divisor import divisor, number
from ckprof.registry.dtypes import FP32
from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm_block import GemmBlock
from ckprof.registry.launch import (
    MAX_BLOCKS,
    WORKSPACE,
    Buffer,
    Config,
    Launch,
    Program,
    Runtime,
    Symbol,
)
from ckprof.registry.targets import Target


class ImplicitGemm(GemmBlock, ConvBwdDataInstance):
    """Backward data as one GEMM per stride phase, all in one launch.

    M runs over the positions of a phase, N over the channels of dx, and K over the phase's taps
    and the channels of dy. A is dy, gathered on the fly, and B is the weights.
    """

    kernel = "implicit_gemm"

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
            "any": self.bake != "layer",
            "i64": self.offset_bits == 64,
        }
        name = "wgmma" if self.atom.group_waves > 1 else "gemm"
        words = (word for word, applies in notes.items() if applies)
        return " ".join((name, str(self.block), self._pipeline_word(), *words))

    @property
    def _k_contiguous(self) -> tuple[bool, bool]:
        return True, False

    def require_target(self, target: Target) -> None:
        self._require_gemm_target(target)

    def _program(self, problem: ConvBwdDataProblem, target: Target, split_k: int) -> Program:
        self._require_problem(problem)
        parts = batch_parts(
            problem,
            workspace_bytes_per_element=split_k * FP32.bytes if split_k > 1 else 0,
            wide=self.offset_bits == 64,
        )
        launches: list[Launch] = []
        workspace_bytes = 0
        for images, tensors in parts:
            if split_k == 1:
                launches.append(self._launch(problem, target, images, tensors, 1))
                continue
            dx = tensors["dx"]
            partials = Buffer(WORKSPACE, FP32, split_k * dx.size)
            workspace_bytes = max(workspace_bytes, partials.size * FP32.bytes)
            launches += (
                self._launch(problem, target, images, {**tensors, "dx": partials}, split_k),
                self._sum_slices(partials, dx, split_k, self._offset),
            )
        return Program(tuple(launches), workspace_bytes)

    def _require_problem(self, problem: ConvBwdDataProblem) -> None:
        refuse_unless(
            not self.pointwise or all(axis.is_pointwise for axis in problem.axes),
            "needs a 1x1 filter, stride 1 and no pads",
        )
        merged = self.merged_groups
        refuse_unless(merged < 2 * problem.g, "merges more groups than there are")
        refuse_unless(
            merged == 1 or merged * problem.c <= self.block.n, "the merged groups overflow its tile"
        )
        # Activations are contiguous over a bundle, and the weights of one tap only over a group.
        for name, channels, vector in (
            ("K", problem.k, self.a_vector),
            ("C", problem.c, self.c_vector),
        ):
            refuse_unless(
                merged * channels % vector == 0 and problem.g * channels % vector == 0,
                f"{name} is not a multiple of the vector width",
            )
        refuse_unless(problem.c % self.b_vector == 0, "C is not a multiple of the vector width")

    @property
    def _offset(self) -> Symbol:
        return Symbol(f"int{self.offset_bits}")

    def _launch(
        self,
        problem: ConvBwdDataProblem,
        target: Target,
        images: int,
        tensors: dict[str, Buffer],
        slices: int,
    ) -> Launch:
        layer, dx = self.bake == "layer", tensors["dx"]
        rows = images * prod(axis.cells for axis in problem.axes)
        phases = prod(axis.phases for axis in problem.axes)
        bundles = ceil_div(problem.g, self.merged_groups)
        column_tiles = ceil_div(self.merged_groups * problem.c, self.block.n)
        blocks = column_tiles * bundles * phases * slices * ceil_div(rows, self.block.m)
        steps = prod(problem.filter) * ceil_div(self.merged_groups * problem.k, self.block.k)
        refuse_unless(steps <= MAX_BLOCKS, "the reduction has more than 2^31 steps")
        kind: Literal["int32", "int64"] = "int32" if self.offset_bits == 32 else "int64"
        config: Config = {
            "Offset": self._offset,
            "merged_groups": self.merged_groups,
            "pointwise": self.pointwise,
            **tensors,
            "rows": Runtime(rows, kind),
            "slice_size": Runtime(dx.size // slices, kind) if slices > 1 else 0,
            "slices": divisor(slices, baked=slices == 1),
            "groups": number(problem.g, baked=layer),
            "k": number(problem.k, baked=layer),
            "c": divisor(problem.c, baked=layer),
            "bundles": divisor(bundles, baked=layer),
            "column_tiles": divisor(column_tiles, baked=layer),
            **dict(zip(AXIS_NAMES, map(self._axis, problem.volume), strict=True)),
        }
        memory_bytes = sum(tensor.size * tensor.dtype.bytes for tensor in tensors.values())
        work = self._gemm_work(target, blocks, steps / phases / slices, memory_bytes)
        if not layer:
            work = replace(work, instructions=1.5 * work.instructions)
        header = "conv/implicit_gemm.hpp"
        return self._gemm_launch(header, self.kernel, config, blocks, dx.dtype, work)

    def _axis(self, axis: Axis) -> Config:
        layer = self.bake == "layer"
        geometry = self.bake != "nothing" or self.pointwise
        if self.pointwise:
            axis = axis._replace(dilation=1)
        of_filter = ("filter", "stride", "dilation", "left_pad", "tap_step", "output_step")
        return {
            **{name: number(getattr(axis, name), baked=geometry) for name in of_filter},
            "pointwise": geometry and axis.is_pointwise,
            "input": number(axis.input, baked=layer),
            "output": number(axis.output, baked=layer),
            "cells": divisor(axis.cells, baked=layer),
            "phases": divisor(axis.phases, baked=layer or (geometry and axis.stride == 1)),
        }
