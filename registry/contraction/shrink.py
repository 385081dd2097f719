"""Other extents for a contraction, and small stand-ins for the emulator."""

from collections.abc import Mapping
from math import prod
from typing import TypeVar

from ckprof.registry.arithmetic import halved, round_up
from ckprof.registry.contraction.notation import extents_text
from ckprof.registry.contraction.problem import ContractionProblem
from ckprof.registry.problem import Tensor

Contraction = TypeVar("Contraction", bound=ContractionProblem)

# Every vector width divides the first, and a tile is about as large as the second.
_ALIGNMENT, _TILE = 8, 64
_MOST_GAP_ELEMENTS = 2**20


def resized(problem: Contraction, lengths: Mapping[str, int]) -> Contraction:
    strides = {
        f"strides_{name}": _alike(problem.tensor(name), [lengths[x] for x in problem.letters(name)])
        for name in problem.names
        if getattr(problem, f"strides_{name}")
    }
    return problem.model_validate({**dict(problem), **strides, "extents": extents_text(lengths)})


def _alike(tensor: Tensor, shape: list[int]) -> tuple[int, ...]:
    """Strides for another shape, with the same order, repeats and alignment, and short gaps."""
    strides, old_reach, reach = [0] * len(shape), 1, 1
    for axis in sorted(range(len(shape)), key=lambda axis: (tensor.strides[axis], -axis)):
        if stride := tensor.strides[axis]:
            gap = (stride - reach) % _ALIGNMENT or _ALIGNMENT
            strides[axis] = reach if stride == old_reach else reach + gap
            old_reach, reach = stride * tensor.shape[axis], strides[axis] * shape[axis]
    return tuple(strides)


def shrink(problem: Contraction, flop: int) -> Contraction:
    """Cut the modes that no vector runs along, and then the others, which keep their alignment."""
    a, b, e = (set(problem.letters(name)) for name in "abe")
    lengths = dict(problem.lengths)

    def padded_flop(lengths: Mapping[str, int]) -> int:
        m, n, k, batch = (
            prod(lengths[x] for x in group) for group in (e - b, e - a, (a | b) - e, a & b & e)
        )
        return 2 * batch * round_up(m, _TILE) * round_up(n, _TILE) * round_up(k or 1, _TILE // 4)

    tensors = {name: problem.tensor(name) for name in problem.names}
    gaps = sum(tensor.span - tensor.distinct for tensor in tensors.values())
    if padded_flop(lengths) <= flop and gaps <= _MOST_GAP_ELEMENTS:
        return problem

    contiguous = {
        letter
        for name, tensor in tensors.items()
        for letter, stride in zip(problem.letters(name), tensor.strides, strict=True)
        if stride == 1
    }
    while padded_flop(lengths) > flop:
        cuts = [
            {
                **lengths,
                x: halved(n, _ALIGNMENT, _ALIGNMENT) if x in contiguous else halved(n, 1, 2),
            }
            for x, n in sorted(lengths.items(), key=lambda item: -item[1])
        ]
        if not (helpful := [cut for cut in cuts if padded_flop(cut) < padded_flop(lengths)]):
            break
        lengths = helpful[0]
    return resized(problem, lengths)
