"""The implicit-GEMM family of forward convolution."""

from functools import partial
from math import prod

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.conv.conv_gemm import ConvGemm
from ckprof.registry.conv.instance import ConvFwdInstance
from ckprof.registry.conv.problem import ConvFwdProblem
from ckprof.registry.errors import refuse_unless
from ckprof.registry.launch import Buffer, Deferred, Launch, Program
from ckprof.registry.targets import Target


class ImplicitGemmFwd(ConvGemm, ConvFwdInstance):
    """Forward convolution as one GEMM per bundle of groups.

    M runs over the output positions, N over the channels of y, and K over the taps and the channels
    of x as one index. A is x, gathered on the fly, and B is the weights.
    """

    kernel = "implicit_gemm"
    fuses = True

    @property
    def _k_contiguous(self) -> tuple[bool, bool]:
        return True, True

    def _program(self, problem: ConvFwdProblem, target: Target, split_k: int) -> Program:
        self._require_geometry(problem, problem.k, self.block.n)
        self._require_activation_vectors(problem, k=self.c_vector, c=self.a_vector)
        self._require_im2col(problem, self.b_vector)
        refuse_unless(split_k == 1 or not problem.fused, "a fused epilogue needs the whole sum")
        return self._sliced_program(
            problem, split_k, partial(self._launch, problem, target, split_k)
        )

    def _launch(
        self,
        problem: ConvFwdProblem,
        target: Target,
        slices: int,
        images: int,
        tensors: dict[str, Buffer],
    ) -> Launch:
        rows = images * prod(problem.output)
        column_tiles = ceil_div(self.merged_groups * problem.k, self.block.n)
        blocks = column_tiles * self._bundles(problem) * slices * ceil_div(rows, self.block.m)
        config = Deferred(
            lambda: {
                "bias": Buffer("w", self.dtype, 0),
                **tensors,
                **self._bundle_config(problem, rows, column_tiles),
                **self._slice_config(tensors["y"], slices),
                **self._im2col_config(problem),
                "steps_fit_taps": self._bakes_layer
                and self.merged_groups * problem.c % self.block.k == 0,
                "fusion": problem.fused.config,
            }
        )
        steps = ceil_div(self._im2col_columns(problem), self.block.k)
        work = self._work(target, blocks, steps / slices, tensors)
        entry, output = "implicit_gemm_fwd", tensors["y"].dtype
        return self._gemm_launch(
            f"conv/{entry}.hpp", entry, config, blocks, output, work, fused=bool(problem.fused)
        )
