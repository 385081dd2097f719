"""Attention's small inputs that cannot be plain random numbers, such as tables and slopes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.problem import Array, Tensor
from ckprof.registry.ops.fmha.fields import DESCALES

if TYPE_CHECKING:
    from ckprof.registry.ops.fmha.problem import Attention, ForwardAttention

FLAT, SHARP = 1.0, 7.0
"""The scores' standard deviations. Every key matters with flat scores, and few with sharp ones."""


def alibi_slopes(heads: int) -> Array:
    """The usual slopes: those for the next lower power of two, then every second one for twice
    that.
    """
    power = 1 << heads.bit_length() - 1
    steps = np.concatenate([np.arange(1, power + 1), np.arange(heads - power) + 0.5])
    return np.exp2(-8 * steps / power)


def default_inputs(problem: Attention) -> dict[str, Array]:
    found: dict[str, Array] = {}
    if problem.has_table:
        found["sequences"] = np.array(problem.sequences, np.int32).reshape(-1, 4)
    if problem.bias == "alibi":
        slopes = alibi_slopes(problem.h).astype(np.float32)
        found["slopes"] = np.tile(slopes, (problem.inputs["slopes"].shape[0], 1))
    return found


def plant_blocks(bias: Array, masked: float, unmasked: float) -> None:
    """Make some blocks of a bias wholly masked, and some wholly unmasked, for kernels that skip
    such tiles. `reference_plant` does the same on the device.
    """
    bands, stripes = (
        np.arange(bias.shape[2])[:, None] // 256 % 2,
        np.arange(bias.shape[3]) // 128 % 3,
    )
    np.copyto(bias, masked, where=(bands == 0) & (stripes == 1))
    np.copyto(bias, unmasked, where=(bands == 1) & (stripes == 0))


def _boolean_mask(tensor: Tensor, random: np.random.Generator, sharp: bool) -> Array:
    """The flat case is also timed, so only the sharp one has tiles that a kernel can skip."""
    shape = [
        length if stride else 1 for length, stride in zip(tensor.shape, tensor.strides, strict=True)
    ]
    mask = random.integers(0, 4, shape, np.uint8) > 0
    if sharp:
        mask[..., 3::7, :] = False
        plant_blocks(mask, masked=False, unmasked=True)
    return np.broadcast_to(mask, tensor.shape)


def drawn_inputs(problem: Attention, random: np.random.Generator, sharp: bool) -> dict[str, Array]:
    found = default_inputs(problem)
    if problem.bias == "boolean":
        found["bias"] = _boolean_mask(problem.inputs["bias"], random, sharp)
    if problem.sink_logit:
        # A logit near the keys' log-sum-exp takes a share of the softmax that the check notices.
        usual = np.log1p(problem.area / max(problem.total_queries, 1)) + SHARP * sharp
        found["sink_logits"] = usual + random.uniform(-1, 1, problem.h)
    if "slopes" in found:
        found["slopes"] = found["slopes"] * random.uniform(0.5, 1, found["slopes"].shape)
    return found


def drawn_forward_inputs(
    problem: ForwardAttention, random: np.random.Generator, sharp: bool
) -> dict[str, Array]:
    found = drawn_inputs(problem, random, sharp)
    if problem.page_block_size:
        used = [ceil_div(it.keys, problem.page_block_size) for it in problem.sequences]
        table = found["block_table"] = np.full(problem.inputs["block_table"].shape, -1)
        pages = random.choice(problem.cache_entries, sum(used), replace=False)
        table[np.arange(table.shape[1]) < np.array(used)[:, None]] = pages
    if problem.cache_batch_idx:
        # Without the rotation, a few sequences could all get their own index by chance.
        entries = np.sort(random.choice(problem.cache_entries, problem.b, replace=False))
        found["cache_batch_idx"] = np.roll(entries, 1)
    if problem.rotary_dim:
        angles = random.uniform(0, 2 * np.pi, problem.inputs["cos"].shape)
        found |= {"cos": np.cos(angles), "sin": np.sin(angles)}
    if problem.descale:
        # The factors of Q and K nearly cancel, so the scores keep their spread.
        found |= {name: np.array([it]) for name, it in zip(DESCALES, (0.6, 1.7, 0.3), strict=True)}
    return found
