"""The small problems on which a candidate is checked before it serves a large one."""

from collections.abc import Iterator
from itertools import count

from ckprof.profiler.measure.footprint import room_for_workspace
from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.compilers.source import Source, source_of
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.candidates import Candidate
from ckprof.registry.core.launch import Program
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError, OutOfMemoryError
from ckprof.registry.hardware.targets import MIB

CHECK_ONLY = Options(time=False, resources=False)
MOST_BYTES = 256 * MIB
# The first problem takes the largest amount of work with which it fits in `MOST_BYTES`.
_GPU_FLOPS = (2**31, 2**28)
_LEAST_FLOP = 2 * 10**7
_MOST_UNEVEN_FLOP = {"gpu": 2**33, "emulator": 2 * 10**8}
# The emulator takes about ten seconds to check this much.
_MOST_EMULATED_FLOP = 10**9
# Every vector width divides this.
_ALIGNED_STEP = 64


class StandIns:
    """Finds small problems that have the same types, layouts, options and binaries as the real one.

    A size that a kernel compiles in therefore stays as it is, even if the problem remains large.
    For an instance that may not know its limits, every size does.
    """

    def __init__(self, problem: Problem, candidate: Candidate, device: DeviceInfo) -> None:
        self._problem, self._candidate, self._device = problem, candidate, device
        self._traits, self._sources = problem.traits, self._sources_of(candidate.program)

    def problems(self, *, frugal: bool = False) -> list[Problem]:
        """The problems to check. The first has the real problem's tails, and a second usually has
        other tails.

        With `frugal`, the first is as small as on the emulator.
        """
        budgets = () if frugal or self._device.emulated else _GPU_FLOPS
        small = self._problem
        for flop in (*budgets, _LEAST_FLOP):
            small = small.shrink(flop, self._is_alike)
            if self.fits(small):
                break
        least = small.shrink(_LEAST_FLOP // 8, self._is_alike)
        uneven = self._uneven(least)
        return [small] if uneven in (least, small) else [small, uneven]

    def for_source_only(self) -> Problem | None:
        """A small problem that runs the same source with other sizes compiled in.

        Returns None unless the emulator would need minutes to check the binaries themselves.
        """
        least = self._problem.shrink(_MOST_EMULATED_FLOP, self._is_alike)
        # A user's operation need not have declared its FLOP, but its cuts show that it is large.
        can_be_cut = any(least.cuts(_MOST_EMULATED_FLOP))
        is_large = can_be_cut and not self._candidate.instance.knows_its_limits
        if least.flop <= _MOST_EMULATED_FLOP and not is_large:
            return None
        return self._problem.shrink(_LEAST_FLOP, self._is_supported)

    def candidate_for(self, problem: Problem) -> Candidate:
        instance, split_k = self._candidate.instance, self._candidate.split_k
        return Candidate.of(instance, problem, self._device.target, split_k)

    def fits(self, problem: Problem) -> bool:
        """Whether its check takes no more than `MOST_BYTES` of a GPU's memory."""
        try:
            room_bytes = room_for_workspace(problem, self._device, CHECK_ONLY)
        except (OutOfMemoryError, InputError):
            return False
        taken_bytes = self._device.memory_bytes - room_bytes
        taken_bytes += self.candidate_for(problem).plan.workspace_bytes
        return self._device.emulated or taken_bytes <= MOST_BYTES

    def _uneven(self, problem: Problem) -> Problem:
        """A similar problem whose sizes are odd, above 1 and all different, if the binaries allow.

        The verdict will count for every size. But a size of 1 hides a wrong stride, equal sizes
        hide swapped axes, and round sizes hide a missing tail.
        """
        flop = _MOST_UNEVEN_FLOP["emulator" if self._device.emulated else "gpu"]
        for name in problem.sizes:
            changes = (problem.resizing({name: size}) for size in _other_sizes(problem, name))
            for other in problem.variants(changes):
                if other.flop <= flop and self._is_alike(other) and self.fits(other):
                    problem = other
                    break
        return problem

    def _is_supported(self, other: Problem) -> bool:
        instance, split_k = self._candidate.instance, self._candidate.split_k
        refusal = instance.refusal(other, self._device.target, split_k)
        return other.traits == self._traits and not refusal

    def _is_alike(self, other: Problem) -> bool:
        if not (self._candidate.instance.knows_its_limits and self._is_supported(other)):
            return False
        return self._sources_of(self.candidate_for(other).program) == self._sources

    def _sources_of(self, program: Program) -> set[Source]:
        """This is a set, because a huge batch may launch a binary several times."""
        return {source_of(launch, self._device.target) for launch in program.launches}


def _other_sizes(problem: Problem, name: str) -> Iterator[int | tuple[int, ...]]:
    size = problem.sizes[name]
    others = {it for other, it in problem.sizes.items() if other != name and isinstance(it, int)}
    taken = set(others)

    def odd(least: int) -> int:
        found = next(it for it in count(max(least, 3) | 1, 2) if it not in taken)
        taken.add(found)
        return found

    if isinstance(size, tuple):
        yield tuple(map(odd, size))
    else:
        yield odd(size)
        if size <= 1 or size in others:
            yield size + _ALIGNED_STEP
