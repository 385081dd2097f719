"""Finds the loops of a listing, from its branches alone."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from ckprof.profiler.runtime.assembly.listing import Instruction, Listing

_ENDS_FLOW = ("s_branch", "s_endpgm", "s_setpc")
ENDS_BLOCK = ("s_cbranch", *_ENDS_FLOW)


@dataclass(frozen=True)
class Loop:
    """Its basic blocks are named by the indices of their first instructions."""

    header: int
    blocks: frozenset[int]


class ControlFlow:
    """The basic blocks of a listing."""

    def __init__(self, listing: Listing) -> None:
        code = listing.instructions
        branches = {at: it for at, it in enumerate(code) if it.mnemonic.startswith(ENDS_BLOCK)}
        targets = {
            at: listing.labels[it.operands[0]]
            for at, it in branches.items()
            if it.operands and it.operands[0] in listing.labels
        }
        entries = (listing.labels[symbol] for symbol in listing.descriptors)
        starts = sorted({0, len(code), *entries, *targets.values(), *(at + 1 for at in branches)})
        self.code = {start: code[start:end] for start, end in pairwise(starts)}
        self._successors: dict[int, list[int]] = {start: [] for start in starts}
        self._predecessors: dict[int, list[int]] = {start: [] for start in starts}
        for start, end in pairwise(starts):
            follows = [] if code[end - 1].mnemonic.startswith(_ENDS_FLOW) else [end]
            for successor in follows + ([targets[end - 1]] if end - 1 in targets else []):
                self._successors[start].append(successor)
                self._predecessors[successor].append(start)

    def loops(self, entry: int) -> list[Loop]:
        """The natural loops that an entry leads to. An outer one holds its inner ones."""
        latches: dict[int, list[int]] = {}
        for path, successor in self._walk(entry, lambda block: True):
            if successor in path:
                latches.setdefault(successor, []).append(path[-1])
        return [Loop(header, self._body(header, ends)) for header, ends in latches.items()]

    def trip(self, loop: Loop) -> list[int]:
        """The blocks of one trip round the loop, taking as few branches as it can.

        A compiler lays the likely path out in a line, and moves the unlikely blocks aside.
        """
        walk = self._walk(loop.header, loop.blocks.__contains__)
        return next(list(path) for path, successor in walk if successor == loop.header)

    def instructions(self, blocks: Iterable[int]) -> list[Instruction]:
        return [instruction for block in blocks for instruction in self.code[block]]

    def _walk(
        self, entry: int, may_enter: Callable[[int], bool]
    ) -> Iterator[tuple[list[int], int]]:
        """Every edge, depth first and fall-through first, as the path so far and the next block."""
        path, choices, seen = [entry], [iter(self._successors[entry])], {entry}
        while path:
            if (successor := next(choices[-1], None)) is None:
                del path[-1], choices[-1]
                continue
            yield path, successor
            if successor not in seen and may_enter(successor):
                seen.add(successor)
                path.append(successor)
                choices.append(iter(self._successors[successor]))

    def _body(self, header: int, latches: list[int]) -> frozenset[int]:
        body, waiting = {header}, list(latches)
        while waiting:
            if (block := waiting.pop()) not in body:
                body.add(block)
                waiting += self._predecessors[block]
        return frozenset(body)
