"""Smaller attention problems with the same types, head sizes, features and tails."""

from collections.abc import Iterator
from typing import Any

from ckprof.registry.core.problem import Changes
from ckprof.registry.ops.fmha.base import SIDES, Attention
from ckprof.registry.ops.fmha.problem import ForwardAttention

# Dropping multiples of a period keeps the tail of every tile whose length divides it.
_PERIODS = (256, 1024, 4096)
_LAST_PERIOD = 128
# A kernel loads and multiplies whole tiles, however few queries or keys there are.
_LEAST_ROWS = 64


def without_sizes(problem: Attention, fields: dict[str, Any]) -> dict[str, Any]:
    """Of some fields, it matters only whether they are used. Dropout's keys are data."""
    sizes = ("h", "q_lengths", "k_lengths", "cache_size", "wide_offsets")
    optional = ("q_spans", "k_spans", "s_knew", "page_block_size")
    unimportant = (*sizes, "drop_seed", "drop_offset")
    mask = problem.mask
    return {
        name: bool(value) if name in optional else value
        for name, value in fields.items()
        if name not in unimportant
    } | {
        "mask": (mask.from_bottom, min(mask.left, 1), min(mask.right, 1)),
        "shares_heads": problem.h > problem.h_k,
        "has_table": problem.has_table,
    }


def cuts(problem: Attention, flop: int) -> Iterator[Changes]:
    """The count of sequences and heads goes first, but two of each stay for as long as they can."""
    rows = max(problem.s, _LEAST_ROWS) * max(problem.s_k, _LEAST_ROWS)
    # A cache, or the padding between sequences, can be far larger than the work.
    held = sum(tensor.span for tensor in problem.inputs.values())
    if max(2 * problem.b * problem.h * rows * (problem.d + problem.d_v), 4 * held) <= flop:
        return
    if any(tensor.span_bytes >= 2**31 for tensor in problem.tensors.values()):
        yield {"wide_offsets": True}  # The small problem then runs the same binaries.
    if isinstance(problem, ForwardAttention):
        yield {"cache_size": 0}
    yield dict(problem.with_batch(min(problem.b, 2)))
    yield dict(problem.with_batch(min(problem.b, max(problem.b // 2, 2))))
    group, heads = problem.h // problem.h_k, min(problem.h_k, 2)
    yield {"h": heads * min(group, 4), "h_k": heads}
    yield {"h": heads * group, "h_k": heads}
    yield from (_shorter(problem, period) for period in _PERIODS)
    yield {"h": min(problem.h, 2), "h_k": 1 if group > 1 else heads}
    if not (problem.q_lengths or problem.k_lengths):
        yield dict(problem.with_batch(min(problem.b, 1)))
    yield _shorter(problem, _LAST_PERIOD)
    yield {"h": group, "h_k": 1}


def _shorter(problem: Attention, period: int) -> Changes:
    """Lengths of at most two periods, which keep their remainders."""

    def cut(length: int) -> int:
        return length if length <= 2 * period else period + (length - 1) % period + 1

    values: dict[str, object] = {}
    for longest, lengths, spans in SIDES:
        before = getattr(problem, lengths)
        pairs = zip(
            before or (getattr(problem, longest),) * problem.b,
            getattr(problem, spans),
            strict=False,
        )
        values |= {
            longest: max(map(cut, (getattr(problem, longest), *before))),
            lengths: tuple(map(cut, before)),
            spans: tuple(cut(length) + cut(span - length) for length, span in pairs),
        }
    left, right = (it if it <= 0 else (it - 1) % period + 1 for it in problem.mask[1:])
    values["mask"] = problem.mask._replace(left=left, right=right)
    if isinstance(problem, ForwardAttention):
        shortest = min(map(cut, problem.k_lengths or (problem.s_k,)))
        values |= {
            "s_knew": min(cut(problem.s_knew), shortest),
            "page_block_size": min(problem.page_block_size, period),
        }
    return values
