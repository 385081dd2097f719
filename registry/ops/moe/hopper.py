"""The mixture of experts on the Hopper schedule."""

from dataclasses import replace
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import MAX_BLOCKS, Config, Runtime
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.hopper import HopperLoop, Scaled, WorkTiles
from ckprof.registry.mainloops.hopper_fields import HOPPER_IDENTITY, HopperInstance, hopper_loop
from ckprof.registry.mainloops.tma import UNALIGNED, Mapped, mapped
from ckprof.registry.model import derived
from ckprof.registry.ops.moe.combine import plan_results
from ckprof.registry.ops.moe.expert_tile import ExpertTile, column_run, require_exact_integers
from ckprof.registry.ops.moe.problem import LayoutField, MoeProblem
from ckprof.registry.ops.moe.quantise import quantise_launch
from ckprof.registry.ops.moe.sorting import most_tiles, plan_sorting, usual_tiles
from ckprof.registry.ops.scaled_gemm.hopper import scale_columns, what_is_scaled
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES
from ckprof.registry.parts.workspace import Workspace

# Blocks that load the same weights keep fewer distinct bytes in flight. This is fitted to an H100.
_REREAD_COST = 0.12
# Shorter chunks in the epilogue make room for blocks of scales, which would otherwise cost a stage.
_SHORT_CHUNK_BYTES = 64


class HopperMoe(HopperInstance[MoeProblem]):
    """A launch sorts the routes and copies A's rows; then persistent blocks multiply the tiles.

    With `combine` or split-K, sums stay unrounded in the workspace, and a last launch adds them in
    order.
    """

    op = MoeProblem.op
    kernel = "hopper"
    identity = ("dtype", *HOPPER_IDENTITY, "layout")
    kind = ("dtype", "layout")

    layout: LayoutField

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, (True, self.layout == "mk_nk"), takes_8_bits=True)

    def require_target(self, target: Target) -> None:
        refuse_unless(self.cluster.m == 1, "its clusters lie along N, where tiles share an expert")
        self.main_loop.require_target(target)

    def split_choices(self, problem: MoeProblem, target: Target) -> tuple[int, ...]:
        _, across = self.main_loop.cluster_tiles(0, problem.n)
        tiles = usual_tiles(problem, self.block.m) * across
        return self.main_loop.split_choices(tiles, problem.k, target)

    def _plan(self, problem: MoeProblem, target: Target, split_k: int) -> ProgramPlan:
        """An A that needs quantising is copied by the launch that does that, after the sort."""
        refuse_unless(problem.k > 0, "TMA cannot describe a K of 0")
        given, quantises = problem, problem.a_dtype is not None
        problem = given.quantised if quantises else given
        loop, rows, n, k = self.main_loop, self.block.m, problem.n, problem.k
        scales = problem.scales.reachable()
        if scales.depth:
            loop = replace(loop, promotes_integers=True, chunk_bytes=_SHORT_CHUNK_BYTES)
            refuse_unless(loop.fits_registers, "has too few registers for blocks of scales")
        loop.require_accuracy(problem, k, _what_is_scaled(problem))
        require_exact_integers(problem, self.block.k, split_k)
        workspace = Workspace()
        sort, routes = plan_sorting(
            problem, target, workspace, rows, gathers=True, leaves_a=quantises
        )
        copies = (routes[name] for name in ("sorted_a", "sorted_scales", "sorted_routes"))
        before = (sort, quantise_launch(given, target, *copies)) if quantises else (sort,)
        results, combine = plan_results(problem, workspace, split_k)
        refuse_unless(
            problem.width % loop.output_vector(results.dtype) == 0,
            "the lines of c are not a multiple of the vector width",
        )
        grain = loop.chunk_columns(results.dtype)
        if self.layout == "mk_kn":
            grain = max(grain, loop.b_box[0])
            refuse_unless(problem.width * self.dtype.bytes % WIDEST_ACCESS_BYTES == 0, UNALIGNED)
        run = column_run(problem, self.block.n, self.waves.n, grain)
        _, across = loop.cluster_tiles(0, n)
        refuse_unless(
            most_tiles(problem, rows) * across * split_k <= MAX_BLOCKS // 2,
            "has more than 2^30 tiles",
        )
        line, lines = (k, n) if self.layout == "mk_nk" else (n, k)
        a = mapped(routes["sorted_a"], [(k, 1), (problem.routes, k), (1, 0)])
        b = mapped(problem.buffers["b"], [(line, 1), (lines, line), (problem.experts, n * k)])
        # The grid suits the usual routing. Its blocks take however many tiles there are.
        usual = usual_tiles(problem, rows)
        rereads = usual / problem.busy_experts - 1
        tiles = WorkTiles(
            total=usual * across * split_k,
            steps=ceil_div(k, self.block.k) / split_k,
            staged_type=results.dtype,
            tma_store=False,
            memory_bytes=problem.needed_bytes * (1 + _REREAD_COST * rereads),
            depth=self.block.k,
            scale_columns=scale_columns(loop, scales, run),
        )
        views = ExpertTile(problem, routes, results, split_k, run), _Views(loop, problem, a, b)
        multiply = loop.launch("hopper/moe.hpp", "hopper_moe", views, tiles, target)
        return ProgramPlan((*before, multiply, *combine), workspace.size_bytes)


def _what_is_scaled(problem: MoeProblem) -> Scaled:
    """Which of wgmma's errors the scales and the routing weights can magnify.

    The check allows a gate the error that it has where both of its sums are at their largest. That
    margin covers what scales of single steps add.
    """
    scaled = "lines" if problem.routing_weights else what_is_scaled(problem.scales)
    return "nothing" if problem.gated and scaled == "steps" else scaled


class _Views(NamedTuple):
    loop: HopperLoop
    problem: MoeProblem
    a: Mapped
    b: Mapped

    def config(self) -> Config:
        loop, problem = self.loop, self.problem
        line, lines = loop.b_box
        if problem.gated and problem.layout == "mk_nk":
            lines //= problem.halves * loop.waves.n
        return {
            "sorted_a": self.a.boxed(loop.a_box),
            "b": self.b.boxed((line, lines)),
            "column_tiles": Runtime(loop.cluster_tiles(0, problem.n)[1]),
        }
