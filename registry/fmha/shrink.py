"""Smaller attention problems with the same types, head sizes, features and tails."""

from collections.abc import Iterator
from typing import TypeVar

from ckprof.registry.fmha.base import SIDES, Attention
from ckprof.registry.fmha.mask import UNBOUNDED
from ckprof.registry.fmha.problem import ForwardAttention

Shrunk = TypeVar("Shrunk", bound=Attention)

# Dropping multiples of a period keeps the tail of every tile whose length divides it.
_PERIODS = (256, 128)
# A kernel loads and multiplies whole tiles, however few queries or keys there are.
_LEAST_ROWS = 64


def shrink(problem: Shrunk, flop: int) -> Shrunk:
    for found in _ever_smaller(problem):
        rows = max(found.s, _LEAST_ROWS) * max(found.s_k, _LEAST_ROWS)
        # A cache, or the padding between sequences, can be far larger than the work.
        held = sum(tensor.span for tensor in found.inputs.values())
        if max(2 * found.b * found.h * rows * (found.d + found.d_v), 4 * held) <= flop:
            break
    return found


def _ever_smaller(problem: Shrunk) -> Iterator[Shrunk]:
    """The count of sequences and heads goes first, but two of each stay for as long as they can."""
    yield problem
    yield (problem := problem.with_batch(min(problem.b, 2)))
    group = min(problem.h // problem.h_k, 4)
    heads = min(problem.h_k, 2)
    yield (problem := problem.changed(h=heads * group, h_k=heads))
    yield (problem := _shorter(problem, _PERIODS[0]))
    yield (problem := problem.changed(h=min(problem.h, 2), h_k=1 if group > 1 else heads))
    if not (problem.q_lengths or problem.k_lengths):
        yield (problem := problem.with_batch(min(problem.b, 1)))
    yield (problem := _shorter(problem, _PERIODS[1]))
    if group == 1:
        yield problem.changed(h=1, h_k=1)


def _shorter(problem: Shrunk, period: int) -> Shrunk:
    """Lengths of at most two periods, which keep their remainders."""

    def cut(length: int) -> int:
        return length if length <= 2 * period else period + (length - 1) % period + 1

    values: dict[str, object] = {}
    for longest, lengths, spans in SIDES:
        before = getattr(problem, lengths) or (getattr(problem, longest),) * problem.b
        after = tuple(map(cut, before))
        triples = zip(after, getattr(problem, spans), before, strict=False)
        values |= {
            longest: max((cut(getattr(problem, longest)), *after)),
            lengths: after,
            spans: tuple(length + cut(span - old) for length, span, old in triples),
        }
    left, right = (it if it == UNBOUNDED else it % period for it in problem.mask[1:])
    values["mask"] = problem.mask._replace(left=left, right=right)
    if isinstance(problem, ForwardAttention):
        shortest = min(map(cut, problem.k_lengths or (problem.s_k,)))
        values |= {
            "s_knew": min(cut(problem.s_knew), shortest),
            "page_block_size": min(problem.page_block_size, period),
        }
    return problem.changed(**values)
