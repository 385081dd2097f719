"""Stream-K on the Hopper schedule."""

from functools import partial

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Runtime
from ckprof.registry.core.planning import ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.hopper import HopperLoop, WorkTiles
from ckprof.registry.mainloops.hopper_fields import HOPPER_IDENTITY, HopperInstance, hopper_loop
from ckprof.registry.model import derived
from ckprof.registry.ops.gemm.hopper_tiles import plan_on_aligned, require_gemm_target, tensor_maps
from ckprof.registry.ops.gemm.matrices import staged_type
from ckprof.registry.ops.gemm.partials import finish_launch, take_partials
from ckprof.registry.ops.gemm.problem import GemmProblem, LayoutField, k_contiguous
from ckprof.registry.ops.gemm.stream_k import share_out
from ckprof.registry.ops.gemm.table import product_table
from ckprof.registry.parts.workspace import Workspace

# A card at its power limit gains less from a full last wave than the model says. So stream-K is
# preferred only where it clearly leads.
_MARGIN = 1.03


class HopperStreamK(HopperInstance[GemmProblem]):
    """Persistent blocks take whole tiles while a full wave is left, and equal runs of the rest.

    No block ever waits for another: the pieces of a tile that was cut go to the workspace, and a
    second launch adds them in order. So any grid is safe, and results repeat bit for bit.
    """

    op = GemmProblem.op
    kernel = "hopper_stream_k"
    identity = ("dtype", *HOPPER_IDENTITY, "layout")
    kind = ("dtype", "layout")

    layout: LayoutField

    @derived
    def main_loop(self) -> HopperLoop:
        return hopper_loop(self, k_contiguous(self.layout), takes_8_bits=True)

    def summary(self) -> str:
        return f"{super().summary()} stream-K"

    def require_target(self, target: Target) -> None:
        require_gemm_target(self.main_loop, target)

    def _plan(self, problem: GemmProblem, target: Target, split_k: int) -> ProgramPlan:
        return plan_on_aligned(problem, partial(self._plan_pieces, target=target, split_k=split_k))

    def _plan_pieces(self, problem: GemmProblem, target: Target, split_k: int) -> ProgramPlan:
        loop, stacked = self.main_loop, self.cluster.m
        table = product_table(problem, self.block, stacked=stacked)
        # Sharing only the last wave leaves the fewest partial sums for the second launch.
        shares = share_out(table, loop.active_clusters(target), split_k, usual="one_tile")
        refuse_unless(
            shares.shared_tiles * shares.steps * shares.sharing_blocks < 2**32,
            "has too many steps to share out",
        )
        refuse_unless(
            problem.needs_stream_k or shares.cuts_tiles, "cuts no tile, so stream-K cannot help"
        )
        loop.require_accuracy(problem, problem.k)
        maps, staged = tensor_maps(loop, table), staged_type(problem, loop.element)

        workspace = Workspace()
        partials = take_partials(
            workspace, loop.element.sum_type, self.block, shares.slots * stacked
        )
        split = members(
            **shares.config(),
            whole_tiles=Runtime(shares.whole_tiles),
            whole=True,
            partials=partials,
        )
        pieces, all_steps = shares.whole_tiles + shares.pieces, shares.tiles * shares.steps
        tiles = WorkTiles(
            total=pieces,
            steps=all_steps / pieces,
            staged_type=staged,
            tma_store=bool(maps.results),
            memory_bytes=table.memory_bytes + shares.reread_bytes(table, target),
            depth=self.block.k,
        )
        views = table, split, maps
        multiply = loop.launch("hopper/stream_k.hpp", "hopper_stream_k", views, tiles, target)

        clusters = shares.wave if shares.whole_tiles else shares.sharing_blocks
        longest_run = ceil_div(shares.shared_tiles * shares.steps, shares.sharing_blocks or 1)
        most_steps = shares.whole_tiles // clusters * shares.steps + longest_run
        # The lanes store partial sums themselves, so that traffic has no discount.
        slot_bytes = stacked * self.block.m * self.block.n * partials.dtype.bytes
        work = multiply.work._replace(
            cache_bytes=multiply.work.cache_bytes + shares.cuts_tiles * shares.pieces * slot_bytes,
            utilisation=all_steps / (clusters * most_steps * _MARGIN),
        )
        launches = [multiply._replace(blocks=clusters * stacked, work=work)]
        if shares.cuts_tiles:
            cut, vector = shares.shared_tiles * stacked, loop.output_vector(staged)
            launches.append(finish_launch("stream_k", table, split, partials, cut, vector))
        return ProgramPlan(tuple(launches), workspace.size_bytes)
