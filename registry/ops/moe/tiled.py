"""The mixture of experts on the portable main loop."""

from functools import partial
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Config, Runtime, Symbol
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipeline import PIPELINE_IDENTITY
from ckprof.registry.mainloops.pipelined import PipelinedLoop
from ckprof.registry.mainloops.pipelined_fields import (
    TILE_IDENTITY,
    PipelinedInstance,
)
from ckprof.registry.model import derived
from ckprof.registry.ops.gemm.portable import gemm_loop
from ckprof.registry.ops.moe.combine import plan_results
from ckprof.registry.ops.moe.expert_tile import ExpertTile, column_run, require_exact_integers
from ckprof.registry.ops.moe.problem import LayoutField, MoeProblem
from ckprof.registry.ops.moe.quantise import plan_on_quantised
from ckprof.registry.ops.moe.sorting import most_tiles, plan_sorting, usual_tiles
from ckprof.registry.ops.scaled_gemm.portable import scale_group, scale_stages, unpacking_work
from ckprof.registry.parts.divisor import divisor
from ckprof.registry.parts.workspace import Workspace


class TiledMoe(PipelinedInstance[MoeProblem]):
    """A launch sorts the routes; then each block multiplies a tile of one expert's rows.

    Rows of A are gathered on their way to shared memory. Each block of scales is summed apart, and
    added to the total in fp32. With `combine` or split-K, sums stay unrounded in the workspace, and
    a last launch adds them in order.
    """

    op = MoeProblem.op
    keeps_subnormals = False
    kernel = "tiled"
    identity = (*PIPELINE_IDENTITY, "dtype", *TILE_IDENTITY, "layout", "offset_bits")
    kind = ("dtype", "layout")

    layout: LayoutField

    @derived
    def main_loop(self) -> PipelinedLoop:
        return gemm_loop(self, self.layout)

    def summary(self) -> str:
        words = (
            "wgmma" if self.main_loop.uses_wgmma else "gemm",
            str(self.block),
            self.main_loop.pipeline_summary,
            f"v{self.a_vector}" * (self.a_vector * self.dtype.bytes < 16),
            "i64" * (self.offset_bits == 64),
        )
        return " ".join(filter(None, words))

    def split_choices(self, problem: MoeProblem, target: Target) -> tuple[int, ...]:
        tiles = usual_tiles(problem, self.block.m) * ceil_div(problem.n, self.block.n)
        return self.main_loop.split_choices(tiles, problem.k, target)

    def _plan(self, problem: MoeProblem, target: Target, split_k: int) -> ProgramPlan:
        plan = partial(self._plan_product, target=target, split_k=split_k)
        return plan_on_quantised(problem, target, plan)

    def _plan_product(self, problem: MoeProblem, target: Target, split_k: int) -> ProgramPlan:
        loop, scales = self.main_loop, problem.scales.reachable()
        b_line = problem.k if self.layout == "mk_nk" else problem.width
        lines = {"a": (problem.k, self.a_vector), "b": (b_line, self.b_vector)}
        for name, (length, vector) in {**lines, "c": (problem.width, self.c_vector)}.items():
            refuse_unless(
                length % vector == 0, f"the lines of {name} are not a multiple of the vector width"
            )
        reach_bytes = max(problem.a.size, problem.k * problem.n) * self.dtype.bytes
        refuse_unless(self.offset_bits == 64 or reach_bytes < 2**31, "needs 64-bit offsets")
        refuse_unless(
            loop.b.k_contiguous or self.atom.lanes == "quads" or not (problem.gated or scales),
            "interleaves the columns of b, which a gate or scales do not allow",
        )
        grain = max(self.atom.tile[1], self.c_vector, self.b_vector * (self.layout == "mk_kn"))
        run = column_run(problem, self.block.n, self.waves.n, grain)
        require_exact_integers(problem, self.block.k, split_k)

        workspace, (m, n, k) = Workspace(), self.block
        sort, routes = plan_sorting(problem, target, workspace, m, gathers=False)
        results, combine = plan_results(problem, workspace, split_k)
        # The grid has room for the worst routing. Blocks without rows end at once.
        column_tiles = ceil_div(problem.n, n)
        blocks = most_tiles(problem, m) * column_tiles * split_k
        busy = usual_tiles(problem, m) * column_tiles * split_k
        steps = ceil_div(problem.k, k) / split_k
        work = loop.work(target, busy, steps, problem.needed_bytes)
        work = work._replace(round_trips=(work.round_trips + 2) * min(busy / blocks, 1))
        views = _Views(self, problem), ExpertTile(problem, routes, results, split_k, run)
        multiply = loop.launch(
            "moe/tiled.hpp", "moe_tiled", views, blocks, work, output=results.dtype
        )
        group = 0
        if scales.depth:
            group = scale_group(loop, scales, grain=self.atom.k * loop.steps_per_read)
            stages = scale_stages(loop, scales, group, target, run)
            multiply = multiply._replace(
                parts=(*multiply.parts, stages), shared_bytes=stages.addresses[-1]
            )
        multiply = multiply._replace(work=unpacking_work(loop, work, busy * steps, group))
        return ProgramPlan((sort, multiply, *combine), workspace.size_bytes)


class _Views(NamedTuple):
    instance: TiledMoe
    problem: MoeProblem

    def config(self) -> Config:
        problem = self.problem
        return {
            "Offset": Symbol(f"int{self.instance.offset_bits}"),
            "a": problem.buffers["a"],
            "b": problem.buffers["b"],
            "routes_per_row": divisor(1 if problem.combine else problem.top_k, baked=False),
            "column_tiles": Runtime(ceil_div(problem.n, self.instance.block.n)),
            "most_tiles": Runtime(most_tiles(problem, self.instance.block.m)),
        }
