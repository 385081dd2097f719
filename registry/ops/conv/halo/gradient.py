"""Backward weight on the halo main loop; see `kernels/conv/halo_gradient.hpp`."""

from itertools import accumulate

from ckprof.registry.arithmetic import round_up
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.ops.conv.batches import OFFSET_LIMIT_BYTES
from ckprof.registry.ops.conv.copies import copies_of_dw, sum_copies
from ckprof.registry.ops.conv.halo.layer import Layer, Partition
from ckprof.registry.ops.conv.halo.loop import HaloLaunch, HaloLoop
from ckprof.registry.ops.conv.halo.stencil import StencilAxis
from ckprof.registry.parts.vectors import widest_vector

# A block keeps at most this many copies of its slab in shared memory.
_MOST_COPIES = 16


def plan_gradient(entry: str, loop: HaloLoop, partition: Partition, target: Target) -> ProgramPlan:
    """Plan a kernel whose slab of dw stays in registers while tiles of x and dy pass."""
    problem, row_weights = partition.layer.problem, partition.layer.row_weights
    tiling, vector = loop.tiling(partition, target, "loaded"), widest_vector(FP32, row_weights)
    # A row pitch that is an odd multiple of 32 bytes spreads a wave's sums over the banks.
    row_bytes = FP32.bytes * (round_up(row_weights, 8) | 8 if vector > 1 else row_weights)
    copy_bytes = partition.groups * problem.k * row_bytes
    fitting = loop.shared_budget(target) // copy_bytes
    refuse_unless(fitting > 0, "a slab of dw does not fit in shared memory")
    copies = min(fitting, tiling.slots // partition.slot_granule, _MOST_COPIES)
    shared_bytes = max(tiling.shared_bytes, copies * copy_bytes)

    def plan(launch: HaloLaunch, written: int) -> LaunchPlan:
        partials = copies_of_dw(problem, launch.blocks_per_slab, written)
        partial_bytes = partials.size * FP32.bytes
        refuse_unless(partial_bytes <= OFFSET_LIMIT_BYTES, "dw's copies need 64-bit offsets")
        own = members(
            copies=copies,
            copy_vector=vector,
            copy_row_bytes=row_bytes,
            source_tensor=launch.tensors["x"],
            result_tensor=launch.tensors["dy"],
            partials=partials,
        )
        work = launch.work._replace(memory_bytes=launch.work.memory_bytes + partial_bytes)
        return launch._replace(work=work).plan(entry, own, shared_bytes)

    launches = loop.launches(tiling, target)
    *starts, end = accumulate([launch.blocks_per_slab for launch in launches], initial=0)
    return sum_copies(map(plan, launches, starts), problem, end)


def unrolled_rows(
    loop: HaloLoop, layer: Layer, target: Target, row_registers: int, others: int
) -> StencilAxis:
    """The filter rows that one thread sums: all if it has the registers, and otherwise one."""
    height = layer.axes[1]
    spare = loop.spare_registers(target, loop.waves * target.wave_size)
    fits = height.filter * row_registers + others <= spare
    return height if fits else StencilAxis.plain(1, height.source_step)
