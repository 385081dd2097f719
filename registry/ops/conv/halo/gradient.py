"""What the direct and depthwise families of backward weight share: `conv/halo_gradient.hpp`."""

from itertools import accumulate
from typing import Annotated, Literal

from pydantic import Field

from ckprof.registry.arithmetic import round_up
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.ops.conv.batches import OFFSET_LIMIT_BYTES
from ckprof.registry.ops.conv.copies import (
    copies_of_dw,
    sum_copies,
)
from ckprof.registry.ops.conv.halo.layer import (
    Core,
    Layer,
)
from ckprof.registry.ops.conv.halo.loop import (
    HaloLoop,
    Stream,
)
from ckprof.registry.ops.conv.halo.stencil import Sweep
from ckprof.registry.parts.vectors import widest_vector

# The block adds this many copies of its slab in one go, and any more in turns.
_MOST_COPIES = 16

GradientEpilogueField = Annotated[
    Literal["shuffle"], Field(description="A block's sums always meet in shared memory.")
]


def plan_halo_gradient(kernel: str, loop: HaloLoop, core: Core, target: Target) -> ProgramPlan:
    """Plan a kernel whose slab of dw stays in registers while tiles of x and dy pass."""
    problem, row_weights = core.layer.problem, core.layer.row_weights
    tiling, vector = loop.tiling(core, target, "loaded"), widest_vector(FP32, row_weights)
    # Rows an odd number of 32-byte pieces apart spread a wave's sums over the banks.
    row_bytes = FP32.bytes * (round_up(row_weights, 8) | 8 if vector > 1 else row_weights)
    copy_bytes = core.groups * problem.k * row_bytes
    fitting = loop.shared_budget(target) // copy_bytes
    refuse_unless(fitting > 0, "a slab of dw does not fit in shared memory")
    copies = min(fitting, tiling.slots // core.slot_granule, _MOST_COPIES)
    shared_bytes = max(tiling.shared_bytes, copies * copy_bytes)

    def launch(stream: Stream, written: int) -> LaunchPlan:
        partials = copies_of_dw(problem, stream.blocks_per_slab, written)
        partial_bytes = partials.size * FP32.bytes
        refuse_unless(partial_bytes <= OFFSET_LIMIT_BYTES, "dw's copies need 64-bit offsets")
        own = members(
            copies=copies,
            copy_vector=vector,
            copy_row_bytes=row_bytes,
            source_tensor=stream.tensors["x"],
            result_tensor=stream.tensors["dy"],
            partials=partials,
        )
        work = stream.work._replace(memory_bytes=stream.work.memory_bytes + partial_bytes)
        return stream._replace(work=work).launch(f"{kernel}_gradient", own, shared_bytes)

    streams = loop.streams(core, tiling, target)
    *starts, end = accumulate([stream.blocks_per_slab for stream in streams], initial=0)
    return sum_copies(map(launch, streams, starts), problem, end)


def own_rows(
    loop: HaloLoop, layer: Layer, target: Target, row_registers: int, others: int
) -> Sweep:
    """All rows of the filter if a thread has registers for their sums, and otherwise one."""
    height = layer.axes[1]
    spare = loop.spare_registers(target, loop.waves * target.wave_size)
    fits = height.filter * row_registers + others <= spare
    return height if fits else Sweep.plain(1, height.source_step)
