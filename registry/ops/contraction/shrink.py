"""Resizing a contraction, and cutting it down to a small one on which kernels are checked."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import TYPE_CHECKING

from ckprof.registry.arithmetic import halved, round_up
from ckprof.registry.core.problem import Changes, Sizes
from ckprof.registry.ops.contraction.notation import extents_text

if TYPE_CHECKING:
    from ckprof.registry.ops.contraction.problem import ContractionProblem

_ALIGNMENT = 8  # Every vector width divides this.
_TILE = 64  # The side of a typical tile.
_MOST_GAP_ELEMENTS = 2**20


def resizing(problem: "ContractionProblem", sizes: Sizes) -> Changes:
    lengths = {**problem.lengths, **sizes}
    strides = {
        f"strides_{name}": problem.tensor(name).strides_for(
            [lengths[letter] for letter in problem.letters(name)], _ALIGNMENT
        )
        for name in problem.strided
    }
    return {**strides, "extents": extents_text(lengths)}


def cuts(problem: "ContractionProblem", flop: int) -> Iterator[Changes]:
    """Halve one mode at a time, the longest first. A contiguous mode keeps its alignment."""
    a, b, e = (set(problem.letters(name)) for name in "abe")
    lengths = dict(problem.lengths)

    def padded_flop(lengths: Mapping[str, int]) -> int:
        m, n, k, batch = (
            prod(lengths[x] for x in group) for group in (e - b, e - a, (a | b) - e, a & b & e)
        )
        return 2 * batch * round_up(m, _TILE) * round_up(n, _TILE) * round_up(k or 1, _TILE // 4)

    tensors = {name: problem.tensor(name) for name in problem.names}
    gaps = sum(tensor.span - tensor.distinct for tensor in tensors.values())
    if gaps > _MOST_GAP_ELEMENTS:
        yield resizing(problem, {})
    if padded_flop(lengths) <= flop:
        return

    contiguous = {
        letter
        for name, tensor in tensors.items()
        for letter, stride in zip(problem.letters(name), tensor.strides, strict=True)
        if stride == 1
    }
    for letter, length in sorted(lengths.items(), key=lambda item: -item[1]):
        period, least = (_ALIGNMENT, _ALIGNMENT) if letter in contiguous else (1, 2)
        cut = {**lengths, letter: halved(length, period, least)}
        if padded_flop(cut) < padded_flop(lengths):
            yield resizing(problem, cut)
