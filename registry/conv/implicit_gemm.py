"""The implicit-GEMM family of backward data."""

from functools import partial
from math import prod

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.conv.axis import Axis
from ckprof.registry.conv.conv_gemm import ConvGemm
from ckprof.registry.conv.instance import ConvBwdDataInstance
from ckprof.registry.conv.problem import ConvBwdDataProblem
from ckprof.registry.divisor import divisor, number
from ckprof.registry.errors import refuse_unless
from ckprof.registry.launch import MAX_BLOCKS, Buffer, Config, Deferred, Launch, Program
from ckprof.registry.targets import Target


class ImplicitGemm(ConvGemm, ConvBwdDataInstance):
    """Backward data as one GEMM per stride phase, all in one launch.

    M runs over the positions of a phase, N over the channels of dx, and K over the phase's taps
    and the channels of dy. A is dy, gathered on the fly, and B is the weights.
    """

    kernel = "implicit_gemm"

    @property
    def _k_contiguous(self) -> tuple[bool, bool]:
        return True, False

    def _program(self, problem: ConvBwdDataProblem, target: Target, split_k: int) -> Program:
        self._require_geometry(problem, problem.c, self.block.n)
        self._require_activation_vectors(problem, k=self.a_vector, c=self.c_vector)
        refuse_unless(problem.c % self.b_vector == 0, "C is not a multiple of the vector width")
        return self._sliced_program(
            problem, split_k, partial(self._launch, problem, target, split_k)
        )

    def _launch(
        self,
        problem: ConvBwdDataProblem,
        target: Target,
        slices: int,
        images: int,
        tensors: dict[str, Buffer],
    ) -> Launch:
        rows, phases = images * problem.phase_cells, problem.phases
        column_tiles = ceil_div(self.merged_groups * problem.c, self.block.n)
        blocks = (
            column_tiles * self._bundles(problem) * phases * slices * ceil_div(rows, self.block.m)
        )
        steps = prod(problem.filter) * ceil_div(self.merged_groups * problem.k, self.block.k)
        refuse_unless(steps <= MAX_BLOCKS, "the reduction has more than 2^31 steps")
        config = Deferred(
            lambda: {
                **tensors,
                **self._bundle_config(problem, rows, column_tiles),
                **self._slice_config(tensors["dx"], slices),
                "k": number(problem.k, baked=self._bakes_layer),
                **{name: self._axis_config(axis) for name, axis in self._axes(problem).items()},
            }
        )
        work = self._work(target, blocks, steps / phases / slices, tensors)
        header = "conv/implicit_gemm.hpp"
        return self._gemm_launch(header, self.kernel, config, blocks, tensors["dx"].dtype, work)

    def _axis_config(self, axis: Axis) -> Config:
        layer, geometry = self._bakes_layer, self._bakes_filter
        of_filter = ("filter", "stride", "dilation", "left_pad", "tap_step", "output_step")
        return {
            **{name: number(getattr(axis, name), baked=geometry) for name in of_filter},
            "pointwise": geometry and axis.is_pointwise,
            "input": number(axis.input, baked=layer),
            "output": number(axis.output, baked=layer),
            "cells": divisor(axis.cells, baked=layer),
            "phases": divisor(axis.phases, baked=layer or (geometry and axis.stride == 1)),
        }
