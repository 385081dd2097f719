"""Small stand-ins for large GEMMs, for the emulator."""

from typing import Any, TypeVar

from ckprof.registry.arithmetic import halved, round_up
from ckprof.registry.gemm.problem import PACKED, GemmProblem

Gemm = TypeVar("Gemm", bound=GemmProblem)

# Every vector width divides the first, and sizes keep their remainder modulo the second.
_ALIGNMENT, _PERIOD = 32, 64
_MOST_GAP_ELEMENTS = 2**20


def shrink(problem: Gemm, flop: int, least_k: int = _PERIOD) -> Gemm:
    """Cut the batch and then the longest size. Tails, alignment and gaps stay."""
    sizes = {name: getattr(problem, name) for name in "mnk"}
    least = {"m": _PERIOD, "n": _PERIOD, "k": least_k}

    def padded_flop(batch: int) -> int:
        m, n, k = (round_up(max(size, 1), _PERIOD) for size in sizes.values())
        return 2 * batch * m * n * k

    tensors = {name: problem.matrix(name) for name in ("a", "b", *problem.fusion.tensors, "c")}
    gaps = sum(tensor.span - tensor.distinct for tensor in tensors.values())
    if padded_flop(problem.batch) <= flop and gaps <= _MOST_GAP_ELEMENTS:
        return problem

    batch_count = tuple(min(count, 3 - axis) for axis, count in enumerate(problem.batch_count))
    small = problem.changed(batch_count=batch_count)
    while padded_flop(small.batch) > flop:
        longest = max(sizes, key=lambda name: sizes[name] / least[name])
        if (shorter := halved(sizes[longest], _PERIOD, least[longest])) == sizes[longest]:
            break
        sizes[longest] = shorter

    changes: dict[str, Any] = {}
    for name in tensors:
        shared = getattr(problem, f"batch_stride_{name}")
        changes[f"batch_stride_{name}"] = tuple(PACKED if stride else 0 for stride in shared)
        changes[f"stride_{name}"] = PACKED if getattr(problem, f"stride_{name}") else 0
    small = small.changed(**sizes, **changes)
    for name in tensors:
        if getattr(problem, f"stride_{name}") > 0:
            packed = small.stride(name)
            gap = _ALIGNMENT + (problem.stride(name) - packed) % _ALIGNMENT
            changes[f"stride_{name}"] = packed + gap
    return small.changed(**changes)
