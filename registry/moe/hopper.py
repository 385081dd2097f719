"""The mixture of experts on the Hopper schedule."""

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.dtypes import FP32
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hopper_block import HopperBlock, Schedule
from ckprof.registry.hopper_parts import mapped
from ckprof.registry.launch import MAX_BLOCKS, Buffer, Deferred, Launch, Program, Runtime
from ckprof.registry.moe.instance import MoeInstance
from ckprof.registry.moe.problem import MoeProblem
from ckprof.registry.moe.sorting import Sorting
from ckprof.registry.targets import Target

# For the cost model, fitted to H100 times: blocks that load the same weights keep fewer in flight.
_REREAD_COST = 0.12


class HopperMoe(MoeInstance, HopperBlock):
    """A launch sorts the routes and copies A's rows; then persistent blocks multiply the tiles.

    With `combine` or split-K, sums stay unrounded in the workspace, and a last launch adds them in
    order.
    """

    kernel = "hopper"
    takes_bytes = True

    def summary(self) -> str:
        return f"tma {self._hopper_words()}"

    def require_target(self, target: Target) -> None:
        refuse_unless(self.cluster.m == 1, "its clusters lie along N, where tiles share an expert")
        self._require_hopper_target(target)

    def split_choices(self, problem: MoeProblem, target: Target) -> tuple[int, ...]:
        _, across = self._cluster_tiles(0, problem.n)
        tiles = Sorting.of(problem, self.block.m).usual_tiles * across
        return self._filling_splits(tiles, problem.k, target)

    def _program(self, problem: MoeProblem, target: Target, split_k: int) -> Program:
        self._require_accuracy(
            problem, problem.k, "lines" if problem.routing_weights else "nothing"
        )
        sorting = Sorting.of(problem, self.block.m, True)
        return self._after(sorting, target, split_k)

    def _multiply(self, sorting: Sorting, results: Buffer, target: Target, slices: int) -> Launch:
        """The grid suits the usual routing. Its blocks take however many tiles there are."""
        problem, (a_box, b_box) = sorting.problem, self._boxes
        n, k = problem.n, problem.k
        refuse_unless(
            n % self._output_vector(results.dtype) == 0,
            "the lines of c are not a multiple of the vector width",
        )
        _, across = self._cluster_tiles(0, n)
        refuse_unless(
            sorting.most_tiles * across * slices <= MAX_BLOCKS // 2, "has more than 2^30 tiles"
        )
        line, lines = (k, n) if self._k_contiguous[1] else (n, k)
        a = mapped(sorting.buffers["sorted_a"], [(k, 1), (problem.routes, k), (1, 0)])
        b = mapped(problem.buffers["b"], [(line, 1), (lines, line), (problem.experts, n * k)])
        config = Deferred(
            lambda: {
                **sorting.buffers,
                "sorted_a": a.boxed(a_box),
                "b": b.boxed(b_box),
                "results": results,
                **{name: Runtime(getattr(problem, name)) for name in ("experts", "n", "k")},
                "column_tiles": Runtime(across),
                "slices": Runtime(slices) if results.dtype == FP32 else 1,
            }
        )
        rereads = sorting.usual_tiles / problem.busy_experts - 1
        schedule = Schedule(
            jobs=sorting.usual_tiles * across * slices,
            steps=ceil_div(k, self.block.k) / slices,
            staged=results.dtype,
            by_engine=False,
            memory_bytes=problem.needed_bytes * (1 + _REREAD_COST * rereads),
            depth=self.block.k,
        )
        return self._hopper_launch("hopper/moe.hpp", "hopper_moe", config, schedule, target)
