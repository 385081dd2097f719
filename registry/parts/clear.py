"""The launch of `kernels/tile/clear.hpp`, which fills a buffer with zeros."""

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Work
from ckprof.registry.core.planning import LaunchPlan, members
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES

_THREADS = 128


def clear(buffer: Buffer) -> tuple[LaunchPlan, ...]:
    """One launch, or none if the buffer is empty."""
    size_bytes = buffer.size * buffer.dtype.bytes
    blocks = ceil_div(size_bytes, _THREADS * WIDEST_ACCESS_BYTES)
    kernel = "tile/clear.hpp", "clear_tensor", (members(tensor=buffer),)
    return (LaunchPlan(*kernel, blocks, _THREADS, work=Work(memory_bytes=size_bytes)),) * (
        blocks > 0
    )
