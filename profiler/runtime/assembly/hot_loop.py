"""Counts what one trip of a kernel's hot loop holds, on CDNA and on RDNA."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ckprof.profiler.runtime.assembly.listing import Instruction, Listing
from ckprof.profiler.runtime.assembly.loops import ENDS_BLOCK, ControlFlow

_MATRIX = re.compile(r"v_(mfma|smfmac|wmma|swmmac)_")
_MULTIPLY_ADD = re.compile(r"v_(pk_|dual_)?(fma|mac|dot)")
_FEEDS_TILE = re.compile(r"(buffer|global|flat)_load|ds_(write|store)")
# gfx12 has s_barrier_signal and s_barrier_wait, which make one barrier.
_BARRIER = re.compile(r"s_barrier(_wait)?$")
# From gfx12 on, each counter has its own instruction and a new name.
_GFX12_COUNTERS = {"loadcnt": "vmcnt", "dscnt": "lgkmcnt", "kmcnt": "lgkmcnt"}


@dataclass(frozen=True)
class HotLoop:
    """The fields are keys of `ckprof compile --json`."""

    matrix_instructions: int
    other_instructions: int
    others_per_matrix: float | None
    full_memory_waits: int
    """Waits until no global load is in flight: `vmcnt(0)`."""
    full_lds_waits: int
    """Waits until no LDS access or scalar load is in flight: `lgkmcnt(0)`."""
    barriers: int
    loads_and_lds_writes: int
    interleaved_share: float | None
    """How many of those lie between two matrix instructions, with no barrier or branch between."""


def hot_loop(kernels: Iterable[tuple[Listing, str]]) -> HotLoop | None:
    """The hot loop of a program, given each launch's listing and symbol. None if it has no loop.

    It is the innermost loop with the most matrix instructions. In a program with none of those, it
    is the one with the most multiply-adds, or else the longest.
    """
    flows = [(ControlFlow(listing), _entries(listing, symbol)) for listing, symbol in kernels]
    for kind in (_MATRIX, _MULTIPLY_ADD, re.compile("")):
        trips = [trip for flow, entries in flows for trip in _innermost_trips(flow, entries, kind)]
        if trips:
            return _counted(max(trips, key=lambda trip: _count(kind, trip)))
        if kind is _MATRIX and any(_count(kind, it.instructions(it.code)) for it, _ in flows):
            break  # The products are unrolled, and any loop that is left does something else.
    return None


def _entries(listing: Listing, symbol: str) -> list[int]:
    """Some kernels get their symbols only when they are loaded. Then every kernel counts."""
    symbols = [symbol] if symbol in listing.descriptors else listing.descriptors
    return [listing.labels[each] for each in symbols]


def _innermost_trips(
    flow: ControlFlow, entries: Sequence[int], kind: re.Pattern[str]
) -> Iterator[list[Instruction]]:
    loops = [loop for entry in entries for loop in flow.loops(entry)]
    loops = [loop for loop in loops if _count(kind, flow.instructions(loop.blocks))]
    for loop in loops:
        if not any(other.blocks < loop.blocks for other in loops):
            trip = flow.instructions(flow.trip(loop))
            yield trip if _count(kind, trip) else flow.instructions(sorted(loop.blocks))


def _count(kind: re.Pattern[str], instructions: Iterable[Instruction]) -> int:
    return sum(bool(kind.match(each.mnemonic)) for each in instructions)


def _counted(trip: Sequence[Instruction]) -> HotLoop:
    matrix, feeding = _count(_MATRIX, trip), _count(_FEEDS_TILE, trip)
    emptied = list(map(_emptied_counters, trip))
    return HotLoop(
        matrix_instructions=matrix,
        other_instructions=len(trip) - matrix,
        others_per_matrix=(len(trip) - matrix) / matrix if matrix else None,
        full_memory_waits=sum("vmcnt" in counters for counters in emptied),
        full_lds_waits=sum("lgkmcnt" in counters for counters in emptied),
        barriers=_count(_BARRIER, trip),
        loads_and_lds_writes=feeding,
        interleaved_share=_interleaved(trip) / feeding if matrix and feeding else None,
    )


def _emptied_counters(instruction: Instruction) -> set[str]:
    if instruction.mnemonic == "s_waitcnt":
        return {counter for counter, left in instruction.modifiers.items() if left == "0"}
    if not re.fullmatch(r"s_wait(_[a-z]+cnt)+", instruction.mnemonic):
        return set()
    # An instruction for two counters has the first one's count in its upper byte.
    names, counts = instruction.mnemonic.split("_")[2:], int(instruction.operands[0], 0)
    return {
        _GFX12_COUNTERS.get(name, name)
        for place, name in enumerate(reversed(names))
        if counts >> 8 * place & 63 == 0
    }


def _interleaved(trip: Sequence[Instruction]) -> int:
    total = since_matrix = 0
    follows_matrix = False
    for mnemonic, *_ in trip:
        if _MATRIX.match(mnemonic):
            total += since_matrix * follows_matrix
            since_matrix, follows_matrix = 0, True
        elif _FEEDS_TILE.match(mnemonic):
            since_matrix += 1
        elif _BARRIER.match(mnemonic) or mnemonic.startswith(ENDS_BLOCK):
            follows_matrix = False
    return total
