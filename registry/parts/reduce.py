"""The launches of `kernels/tile/reduce.hpp`, which add the slices of split-K in a fixed order."""

from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan, Part, members
from ckprof.registry.model import Tile
from ckprof.registry.parts.divisor import divisor
from ckprof.registry.parts.vectors import widest_vector

# A block takes at least this many neighbouring vectors, which make one 128-byte line of a slice.
_FEWEST_VECTORS = 8
_FEWEST_SLICES_PER_THREAD = 4
# A thread that applies an epilogue spends about this many instructions on finding its tile.
_TILE_INSTRUCTIONS = 150


class Tuning(NamedTuple):
    """How a reducer uses its threads."""

    threads: int
    loads_in_flight: int
    """More loads wait less for many slices, but their registers cost occupancy."""
    busy_threads: int
    """Threads share the slices of a vector only if the output has fewer vectors than this."""


FEW_SLICES = Tuning(threads=256, loads_in_flight=4, busy_threads=2**17)
MANY_SLICES = FEW_SLICES._replace(loads_in_flight=8)
# Each further thread must find its tile too, so fewer of them pay off.
_TILES = Tuning(threads=128, loads_in_flight=8, busy_threads=2**15)


def sum_slices(
    partials: Buffer, output: Buffer, vector: int, tuning: Tuning, row_length: int | None = None
) -> LaunchPlan:
    """Add whole copies of a packed `output`, or with `row_length` copies of each row in turn."""
    length, slices = row_length or output.size, partials.size // output.size
    shape = members(output=output, length=Runtime(length, "int64"), slices=Runtime(slices))
    traffic = partials.size * partials.dtype.bytes + output.size * output.dtype.bytes
    kernel, work = ("tile/reduce.hpp", "sum_slices", (shape,)), Work(memory_bytes=traffic)
    return _launch(*kernel, work, tuning, partials, vector, output.size // length, length)


def finish_tiles(
    header: str,
    entry: str,
    views: tuple[Part, ...],
    partials: Buffer,
    *,
    block: Tile,
    tiles: int,
    vector: int,
    tile_elements: float,
    output_bytes: int,
) -> LaunchPlan:
    """Plan an operation's own kernel, which adds the slices of each tile and applies the epilogue.

    Its writer takes up to `vector` elements at once. On average `tile_elements` of a tile exist.
    """
    length, vector = block.m * block.n, widest_vector(partials.dtype, vector)
    shape = members(a_tile={"extent": block.m}, b_tile={"extent": block.n}, length=length)
    partial_bytes = partials.size // length * tile_elements * partials.dtype.bytes
    work = Work(
        instructions=tiles * length / vector * _TILE_INSTRUCTIONS,
        memory_bytes=partial_bytes + tiles * tile_elements * output_bytes,
        # The partial sums went out to the cache once, and come back now.
        cache_bytes=2 * partial_bytes,
    )
    return _launch(header, entry, (shape, *views), work, _TILES, partials, vector, tiles, length)


def _launch(
    header: str,
    entry: str,
    parts: tuple[Part, ...],
    work: Work,
    tuning: Tuning,
    partials: Buffer,
    vector: int,
    segments: int,
    length: int,
) -> LaunchPlan:
    """Share the output's `segments` of `length` elements out to the threads of `SliceReducer`."""
    threads, slices = tuning.threads, partials.size // (segments * length)
    wanted = min(
        ceil_div(slices, _FEWEST_SLICES_PER_THREAD),
        tuning.busy_threads * vector // (segments * length),
        threads // _FEWEST_VECTORS,
    )
    sharers = 1 << max(wanted - 1, 0).bit_length()
    chunks = ceil_div(length, threads // sharers * vector)
    reducer = members(
        partials=partials,
        vector=vector,
        loads_in_flight=tuning.loads_in_flight,
        sharers=Runtime(sharers),
        chunks=divisor(chunks, baked=False),
        chunk_vectors=divisor(threads // sharers, baked=False),
    )
    work = work._replace(round_trips=1 + slices / sharers / tuning.loads_in_flight)
    shape = segments * chunks, threads, threads * vector * partials.dtype.bytes
    return LaunchPlan(header, entry, (*parts, reducer), *shape, work=work)
