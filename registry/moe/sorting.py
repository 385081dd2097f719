"""The launch that sorts routes by expert, and what it leaves in the workspace."""

from dataclasses import dataclass
from functools import cached_property

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.dtypes import FP32, INT32, DType
from ckprof.registry.launch import WORKSPACE, Buffer, Deferred, Launch, Runtime, Work
from ckprof.registry.model import remembered
from ckprof.registry.moe.problem import MoeProblem
from ckprof.registry.pipelined import widest_vector
from ckprof.registry.targets import Target

_THREADS = 512
_ALIGNMENT = 128
_FEWEST_COPIED_ROWS = 4


@dataclass(frozen=True)
class Sorting:
    """`kernels/moe/routes.hpp` describes its results."""

    problem: MoeProblem
    tile_rows: int
    gathers: bool = False
    """Whether it also copies A's rows in sorted order, for a kernel that cannot gather them."""

    @staticmethod
    @remembered
    def of(problem: MoeProblem, tile_rows: int, gathers: bool = False, /) -> "Sorting":
        return Sorting(problem, tile_rows, gathers)

    @cached_property
    def most_tiles(self) -> int:
        """Under any routing. Each expert, and the routes without one, may end in a short tile."""
        routes = self.problem.routes
        short = min(self.problem.experts + 1, routes)
        return short + (routes - short) // self.tile_rows

    @cached_property
    def usual_tiles(self) -> int:
        """Under the routing that is timed."""
        busy = self.problem.busy_experts
        return max(busy, self.problem.routes // self.tile_rows + ceil_div(busy, 2))

    @cached_property
    def buffers(self) -> dict[str, Buffer]:
        problem = self.problem
        wanted = {
            "starts": (INT32, 2 * (problem.experts + 2)),
            "row_tiles": (INT32, 4 * self.most_tiles),
            "sorted_routes": (INT32, problem.routes),
        }
        if problem.routing_weights:
            wanted["sorted_weights"] = FP32, problem.routes
        if self.gathers:
            wanted["sorted_a"] = problem.dtype, problem.routes * problem.k
        buffers: dict[str, Buffer] = {}
        for name, (dtype, size) in wanted.items():
            buffers[name] = _after(buffers, dtype, size)
        return buffers

    @cached_property
    def workspace_bytes(self) -> int:
        return _after(self.buffers, FP32, 0).start_bytes

    def further(self, dtype: DType, size: int) -> Buffer:
        """More of the workspace, for the launches that follow."""
        return Buffer(WORKSPACE, dtype, size, self.workspace_bytes // dtype.bytes)

    def launch(self, target: Target) -> Launch:
        """Every block counts all routes, so that none waits for another, and places its own."""
        problem = self.problem
        fewest = _FEWEST_COPIED_ROWS if self.gathers else _THREADS // 8
        share = max(fewest, ceil_div(problem.routes, target.card.compute_units))
        blocks = ceil_div(problem.routes, share)
        # A power of two, so that few binaries serve all numbers of experts.
        capacity = max(1 << (problem.experts + 1).bit_length(), 32)
        config = Deferred(
            lambda: {
                **{name: it for name, it in problem.buffers.items() if name not in ("b", "c")},
                **self.buffers,
                "capacity": capacity,
                "vector": widest_vector(problem.dtype, problem.k or 1) if self.gathers else 0,
                "routes_per_row": Runtime(1 if problem.combine else problem.top_k),
                "share": Runtime(share),
                **{name: Runtime(getattr(self, name)) for name in ("tile_rows", "most_tiles")},
                **{name: Runtime(getattr(problem, name)) for name in ("routes", "experts", "k")},
            }
        )
        copied = 2 * problem.routes * problem.k * problem.dtype.bytes * self.gathers
        work = Work(
            instructions=blocks * (12 * problem.routes + 200 * _THREADS),
            memory_bytes=copied + 8 * problem.routes,
            cache_bytes=copied + 4 * blocks * problem.routes,
            round_trips=2 + self.gathers + problem.routes / _THREADS / 4,
        )
        shared_bytes = 20 * capacity + 8 * _THREADS
        return Launch(
            "moe/sort.hpp", "sort_routes", config, blocks, _THREADS, shared_bytes, 1, work
        )


def _after(buffers: dict[str, Buffer], dtype: DType, size: int) -> Buffer:
    end = max(((it.offset + it.size) * it.dtype.bytes for it in buffers.values()), default=0)
    return Buffer(WORKSPACE, dtype, size, round_up(end, _ALIGNMENT) // dtype.bytes)
