"""The launch that sorts routes by expert, and what it leaves in the workspace."""

from math import erfc, sqrt
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32, INT32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.ops.moe.problem import MoeProblem
from ckprof.registry.parts.vectors import widest_vector
from ckprof.registry.parts.workspace import Workspace

_THREADS = 512
_FEWEST_COPIED_ROWS = 4


def most_tiles(problem: MoeProblem, tile_rows: int) -> int:
    """The most row tiles that a routing can need. Each bucket of routes may end in a short one."""
    short = min(problem.experts + 1, problem.routes)
    return short + (problem.routes - short) // tile_rows


def usual_tiles(problem: MoeProblem, tile_rows: int) -> int:
    """About how many row tiles the routing has that is used for timing."""
    busy = problem.busy_experts
    load = problem.routes / (busy or 1)
    spread = sqrt((problem.load_spread * load) ** 2 + load)
    if load > 2 * tile_rows:
        return problem.routes // tile_rows + ceil_div(busy, 2)
    # Where a tile holds most of a load, it matters how many experts need one or two more.
    more = sum(
        erfc((count * tile_rows - load) / (spread or 1) / sqrt(2)) / 2 for count in (1, 2, 3)
    )
    return min(round(busy * (1 + more)), most_tiles(problem, tile_rows))


def plan_sorting(
    problem: MoeProblem,
    target: Target,
    workspace: Workspace,
    tile_rows: int,
    *,
    gathers: bool,
    leaves_a: bool = False,
) -> tuple[LaunchPlan, dict[str, Buffer]]:
    """Returns the launch, and its results by the names in `kernels/moe/routes.hpp`.

    Every block counts all routes, so that no block waits for another, and then places its own
    share. With `gathers` it also copies A's rows in sorted order, for a kernel that cannot gather.
    With `leaves_a`, it makes room for those rows and their scales, but a later launch fills it.
    """
    results = {
        "starts": workspace.take(INT32, 2 * (problem.experts + 2)),
        "row_tiles": workspace.take(INT32, 4 * most_tiles(problem, tile_rows)),
        "sorted_routes": workspace.take(INT32, problem.routes),
    }
    if problem.routing_weights:
        results["sorted_weights"] = workspace.take(FP32, problem.routes)
    if gathers:
        results["sorted_a"] = workspace.take(problem.dtype, problem.routes * problem.k)
    if steps := _scale_steps(problem):
        refuse_unless(problem.routes * steps * FP32.bytes < 2**31, "needs a smaller a_scale")
        results["sorted_scales"] = workspace.take(FP32, problem.routes * steps)

    own = dict(results)
    if leaves_a:
        del own["sorted_a"], own["sorted_scales"]
        gathers, steps = False, 0

    # A block should copy its scales in one round trip.
    fewest = _FEWEST_COPIED_ROWS if gathers else max(_THREADS // max(steps, 8), 1)
    share = max(fewest, ceil_div(problem.routes, target.card.compute_units))
    blocks = ceil_div(problem.routes, share)
    # The capacity is a power of two, so that few binaries serve all numbers of experts.
    capacity = max(1 << (problem.experts + 1).bit_length(), 32)
    copied = 2 * problem.routes * problem.k * problem.dtype.bytes * gathers
    work = Work(
        instructions=blocks * (12 * problem.routes + 200 * _THREADS),
        memory_bytes=copied + 8 * problem.routes,
        cache_bytes=copied + 4 * blocks * problem.routes,
        round_trips=2 + gathers + bool(steps) + problem.routes / _THREADS / 4,
    )
    parts = (_Sorting(problem, own, tile_rows, capacity, share),)
    shape = blocks, _THREADS, 20 * capacity + 8 * _THREADS
    return LaunchPlan("moe/sort.hpp", "sort_routes", parts, *shape, work=work), results


def _scale_steps(problem: MoeProblem) -> int:
    """The scales of one row of A, or 0 unless each row has its own."""
    scales = problem.scales.get("a")
    return scales.steps if scales and scales.lines else 0


class _Sorting(NamedTuple):
    problem: MoeProblem
    results: dict[str, Buffer]
    tile_rows: int
    capacity: int
    share: int

    def config(self) -> Config:
        problem, gathers = self.problem, "sorted_a" in self.results
        steps = _scale_steps(problem) * ("sorted_scales" in self.results)
        unread = ("b", "b_scale", "c", *["a"] * (not gathers), *["a_scale"] * (not steps))
        return {
            **{name: it for name, it in problem.buffers.items() if name not in unread},
            **self.results,
            **{
                name: self.results.get(name)
                for name in ("sorted_weights", "sorted_a", "sorted_scales")
            },
            "scale_steps": Runtime(steps) if steps else None,
            "capacity": self.capacity,
            "vector": widest_vector(problem.dtype, problem.k or 1) if gathers else 0,
            "routes_per_row": Runtime(problem.routes_per_row),
            "share": Runtime(self.share),
            "tile_rows": Runtime(self.tile_rows),
            "most_tiles": Runtime(most_tiles(problem, self.tile_rows)),
            **{name: Runtime(getattr(problem, name)) for name in ("routes", "experts", "k")},
        }
