"""Resizing a GEMM, and cutting it down to a small one on which kernels are checked."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ckprof.registry.arithmetic import halved, round_up
from ckprof.registry.core.problem import Changes, Sizes

if TYPE_CHECKING:
    from ckprof.registry.ops.gemm.problem import GemmProblem

_ALIGNMENT = 32  # Every vector width divides this.
_PERIOD = 64  # A size that is cut keeps its remainder modulo this.
_MOST_GAP_ELEMENTS = 2**20


def resizing(problem: "GemmProblem", sizes: Sizes) -> Changes:
    """A matrix with strides of its own keeps their order and alignment, and gets short gaps."""
    changes = {**problem.sizes, **sizes}
    for name in problem.strided:
        rows, columns = {"a": ("m", "k"), "b": ("k", "n")}.get(name, ("m", "n"))
        shape = (*changes["batch_count"], changes[rows], changes[columns])
        *batch, row, column = problem.matrix(name).strides_for(shape, _ALIGNMENT)
        changes[f"stride_{name}"] = row if problem.is_row_major(name) else column
        changes[f"batch_stride_{name}"] = tuple(batch)
    return changes


def cuts(problem: "GemmProblem", flop: int, least_k: int = _PERIOD) -> Iterator[Changes]:
    """Cut the batch and then the longest size. Partial tiles, alignment and gaps remain."""
    sizes = {name: getattr(problem, name) for name in "mnk"}
    least = {"m": _PERIOD, "n": _PERIOD, "k": least_k}
    gaps = sum(tensor.span - tensor.distinct for tensor in map(problem.matrix, problem.strided))
    if gaps > _MOST_GAP_ELEMENTS:
        yield resizing(problem, {})
    m, n, k = (round_up(max(size, 1), _PERIOD) for size in sizes.values())
    if 2 * problem.batch * m * n * k <= flop:
        return
    counts = tuple(min(count, 3 - axis) for axis, count in enumerate(problem.batch_count))
    yield resizing(problem, {"batch_count": counts})
    for name in sorted(sizes, key=lambda name: -sizes[name] / least[name]):
        yield resizing(problem, {name: halved(sizes[name], _PERIOD, least[name])})
