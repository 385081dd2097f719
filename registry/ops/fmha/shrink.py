"""Smaller attention problems with the same types, head sizes, features and tails."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ckprof.registry.core.problem import Changes
from ckprof.registry.ops.fmha.fields import SIDES
from ckprof.registry.ops.fmha.strides import PREFIX, given_strides, tightened

if TYPE_CHECKING:
    from ckprof.registry.ops.fmha.problem import Attention

# Shortening a sequence by whole periods keeps the last partial tile, for every tile size that
# divides the period.
_PERIODS = (256, 1024, 4096)
_LAST_PERIOD = 128
# A kernel loads and multiplies whole tiles, however few queries or keys there are.
_LEAST_ROWS = 64


def without_sizes(problem: Attention, fields: dict[str, Any]) -> dict[str, Any]:
    """Drop the sizes and the dropout seed, and keep only whether each optional size is used."""
    sizes = ("h", "q_lengths", "k_lengths", "cache_size", "wide_offsets")
    optional = ("q_spans", "k_spans", "s_knew", "page_block_size")
    unimportant = (*sizes, "drop_seed", "drop_offset")
    mask = problem.mask
    return {
        name: bool(value) if name in optional or name.startswith(PREFIX) else value
        for name, value in fields.items()
        if name not in unimportant
    } | {
        "mask": (mask.from_bottom, min(mask.left, 1), min(mask.right, 1), min(mask.sinks, 1)),
        "shares_heads": problem.h > problem.h_k,
        "has_table": problem.has_table,
    }


def cuts(problem: Attention, flop: int) -> Iterator[Changes]:
    """Cut sequences and heads first, but keep two of each for as long as possible."""
    rows = max(problem.s, _LEAST_ROWS) * max(problem.s_k, _LEAST_ROWS)
    # A cache, or the padding between sequences, can be far larger than the work.
    held = sum(tensor.span for tensor in problem.inputs.values())
    if max(2 * problem.b * problem.h * rows * (problem.d + problem.d_v), 4 * held) <= flop:
        return
    if any(tensor.span_bytes >= 2**31 for tensor in problem.tensors.values()):
        yield {"wide_offsets": True}  # The small problem then runs the same binaries.
    strided = {name: problem.tensors[name] for name in given_strides(problem)}
    yield {PREFIX + name: tightened(tensor, tensor.shape) for name, tensor in strided.items()}
    if getattr(problem, "cache_size", 0):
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
    """Shorten all lengths to at most two periods, keeping their remainders."""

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
    left, right, sinks = (it if it <= 0 else (it - 1) % period + 1 for it in problem.mask[1:])
    values["mask"] = problem.mask._replace(left=left, right=right, sinks=sinks)
    if new_keys := getattr(problem, "s_knew", 0):
        values["s_knew"] = min(map(cut, (new_keys, *(problem.k_lengths or (problem.s_k,)))))
    if page_size := getattr(problem, "page_block_size", 0):
        values["page_block_size"] = min(page_size, period)
    return values
