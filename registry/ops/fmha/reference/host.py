"""The NumPy reference in fp64. It takes a strip of queries at a time, and bounds each error."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ckprof.registry.core.bounded_reference import Answer
from ckprof.registry.core.problem import Array
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.ops.fmha.mask import UNBOUNDED
from ckprof.registry.ops.fmha.reference.accuracy import ABSORBING, DEVIATIONS, NEGLIGIBLE, Accuracy
from ckprof.registry.ops.fmha.reference.philox import random_bytes

if TYPE_CHECKING:
    from ckprof.registry.ops.fmha.problem import Attention, BackwardAttention, ForwardAttention

_STRIP_SCORES = 2**18
_STRIP_ROWS = 256


class Rows(NamedTuple):
    """The rows of one sequence. `queries` and `keys` are pairs of batch and row indices."""

    number: int
    queries: tuple[Array, Array]
    keys: tuple[Array, Array]


def rows_of(problem: Attention, inputs: Mapping[str, Array]) -> Iterator[Rows]:
    table = inputs["sequences"].tolist() if problem.has_table else problem.sequences
    for number, (first_query, queries, first_key, keys) in enumerate(table):
        batch = 0 if problem.mode == "group" else number
        entries, rows = np.full(keys, batch), first_key + np.arange(keys)
        if "block_table" in problem.inputs:
            pages, rows = np.divmod(rows, problem.inputs["k"].shape[2])
            entries = inputs["block_table"][number, pages]
        elif "cache_batch_idx" in problem.inputs:
            entries[:] = inputs["cache_batch_idx"][number]
        yield Rows(
            number, (np.full(queries, batch), first_query + np.arange(queries)), (entries, rows)
        )


class Strip(NamedTuple):
    """Some queries of one head, against all keys of their sequence."""

    number: int
    head: int
    rows: slice
    queries: tuple[Array, int, Array]
    keys: tuple[Array, int, Array]
    """Indices into the tensors."""
    scores: Array
    """Minus infinity where masked."""
    dropout: Array
    """0, or 1 / (1 - p_drop)."""


def _strips(problem: Attention, inputs: Mapping[str, Array], cap: float = 0) -> Iterator[Strip]:
    mask, descale = problem.mask, _descale(problem, inputs, "q") * _descale(problem, inputs, "k")
    scale = problem.softmax_scale * descale
    for (number, queries, keys), head in product(rows_of(problem, inputs), range(problem.h)):
        count, length = len(queries[1]), len(keys[1])
        of_keys = keys[0], head // (problem.h // problem.h_k), keys[1]
        k = inputs["k"][of_keys].astype(np.float64)
        diagonal = length - count if mask.from_bottom or not mask else 0
        step = min(_STRIP_SCORES // (length + 1) + 1, _STRIP_ROWS)
        for first in range(0, count, step):
            rows = slice(first, min(first + step, count))
            of_queries = queries[0][rows], head, queries[1][rows]
            scores = scale * (inputs["q"][of_queries].astype(np.float64) @ k.T)
            distance = np.arange(length) - np.arange(rows.start, rows.stop)[:, None] - diagonal
            if cap:
                scores = cap * np.tanh(scores / cap)
            if problem.has_bias_matrix:
                bias = inputs["bias"]
                own = bias[number % len(bias), head % bias.shape[1], rows, :length]
                scores += (
                    own.astype(np.float64) if problem.bias == "added" else np.where(own, 0, -np.inf)
                )
            elif problem.bias == "alibi":
                slopes = inputs["slopes"]
                scores -= float(slopes[number % len(slopes), head]) * np.abs(distance)
            if mask.left != UNBOUNDED:
                scores[(distance < -mask.left) & (np.arange(length) >= mask.sinks)] = -np.inf
            if mask.right != UNBOUNDED:
                scores[distance > mask.right] = -np.inf
            dropout = np.ones(1)
            if problem.p_drop:
                stream = problem.drop_offset + number * problem.h + head
                drawn = random_bytes(problem.drop_seed, stream, range(count)[rows], range(length))
                dropout = (drawn <= problem.drop_threshold) / (1 - problem.p_drop)
            yield Strip(number, head, rows, of_queries, of_keys, scores, dropout)


def _descale(problem: Attention, inputs: Mapping[str, Array], tensor: str) -> float:
    name = f"{tensor}_descale"
    return float(inputs[name][0]) if name in problem.inputs else 1.0


def _softmax(
    strip: Strip, lse: Array, accuracy: Accuracy, from_largest: bool
) -> tuple[Array, Array, Array]:
    """Return P, the bound on each element's error, and each row's noise (see `Accuracy`)."""
    lse = np.where(lse == -np.inf, 0, lse)[:, None]
    p = np.exp(strip.scores - lse)
    # With a huge bias, rounding drops the logarithm of the row sum from `lse`. This restores it.
    totals, size = p.sum(axis=1, keepdims=True), np.abs(lse)
    with np.errstate(divide="ignore"):
        p /= np.where(np.abs(np.log(totals)) <= 2 * FP32.unit_roundoff * size, totals, 1)
    noise = accuracy.per_score * (np.where(size < ABSORBING, size, 0) + accuracy.score_size)
    unit = p.max(axis=1, keepdims=True, initial=0) if from_largest else 1
    errors = p * (accuracy.rounding + accuracy.summing + noise)
    return p, errors + np.minimum(2 * p, accuracy.underflow * unit), noise[:, 0]


def _allowed(expected: Array, squares: Array, accuracy: Accuracy) -> Array:
    """Equal elements of P round the same way, so their errors also add linearly."""
    alike = (accuracy.rounding + accuracy.summing) * np.abs(expected)
    allowed: Array = DEVIATIONS * np.sqrt(squares) + alike + NEGLIGIBLE
    return allowed


def forward(
    problem: ForwardAttention, inputs: Mapping[str, Array], accuracy: Accuracy
) -> dict[str, Answer]:
    updated = _appended(problem, inputs)
    inputs = {**inputs, **{name: answer.expected for name, answer in updated.items()}}
    shape = problem.outputs["o"].shape
    o, squares, lse, noise = (np.full(it, np.nan) for it in (shape, shape, shape[:3], shape[:3]))
    for strip in _strips(problem, inputs, problem.logits_soft_cap):
        row_max = strip.scores.max(axis=1, initial=np.finfo(np.float64).min)
        with np.errstate(divide="ignore"):
            lse[strip.queries] = row_max + np.log(
                np.exp(strip.scores - row_max[:, None]).sum(axis=1)
            )
        if problem.sink_logit:
            logit = float(inputs["sink_logits"][strip.head])
            lse[strip.queries] = np.logaddexp(lse[strip.queries], logit)
        p, errors, noise[strip.queries] = _softmax(strip, lse[strip.queries], accuracy, True)
        v = inputs["v"][strip.keys].astype(np.float64) * _descale(problem, inputs, "v")
        o[strip.queries] = (p * strip.dropout) @ v
        squares[strip.queries] = (errors * strip.dropout) ** 2 @ v**2
    found = {
        "o": Answer(o, _allowed(o, squares, accuracy)),
        "lse": Answer(lse, DEVIATIONS * (noise + accuracy.summing) + accuracy.lse),
        **updated,
    }
    return {name: found[name] for name in problem.outputs}


def _appended(problem: ForwardAttention, inputs: Mapping[str, Array]) -> dict[str, Answer]:
    """Append and rotate. The results are rounded, as attention will read them."""
    names = [name for name in problem.outputs if name in problem.inputs]
    values = {name: inputs[name].astype(np.float64) for name in names}
    allowed = {name: 0 * it for name, it in values.items()}

    def write(name: str, at: tuple[Array, Array], rows: Array, positions: Array) -> None:
        """`rows` are [row, head, element]."""
        rows, size = rows.astype(np.float64), problem.rotary_dim * (name != "v")
        slack = np.zeros(rows.shape)
        if size:
            cos, sin = (inputs[it][positions, None].astype(np.float64) for it in ("cos", "sin"))
            halves = np.arange(size).reshape(2, -1)
            first, second = (
                np.arange(size).reshape(-1, 2).T if problem.rotary_interleaved else halves
            )
            x, y = rows[..., first], rows[..., second]
            rows[..., first], rows[..., second] = x * cos - y * sin, y * cos + x * sin
            slack[..., first] = slack[..., second] = 4 * FP32.unit_roundoff * (abs(x) + abs(y))
        values[name][at[0], :, at[1]] = rows.astype(np.float32).astype(problem.dtype.numpy)
        allowed[name][at[0], :, at[1]] = slack

    for number, queries, keys in rows_of(problem, inputs) if names else ():
        old = len(keys[1]) - problem.s_knew
        if problem.rotary_dim:
            positions = old + np.arange(len(queries[1])) * bool(problem.mask)
            write("q", queries, inputs["q"][queries[0], :, queries[1]], positions)
        for name in "kv" * bool(problem.s_knew):
            new = inputs[f"{name}_new"][number].swapaxes(0, 1)
            write(name, (keys[0][old:], keys[1][old:]), new, old + np.arange(problem.s_knew))
    return {name: Answer(values[name], allowed[name]) for name in names}


def backward(
    problem: BackwardAttention, inputs: Mapping[str, Array], accuracy: Accuracy
) -> dict[str, Answer]:
    """Use `o` and `lse` as given, so that their rounding does not count as a kernel's error."""
    sums = {name: np.full((2, *it.shape), np.nan) for name, it in problem.outputs.items()}
    for _, queries, keys in rows_of(problem, inputs):
        for name, (batch, row) in (("dq", queries), ("dk", keys), ("dv", keys)):
            sums[name][:, batch, :, row] = 0
    if problem.dbias:
        sums["dbias"][:] = 0

    def add(
        name: str, at: tuple[Array, int, Array], terms: Array, errors: Array, by: Array
    ) -> None:
        sums[name][0][at] += terms @ by
        sums[name][1][at] += errors**2 @ by**2

    for strip in _strips(problem, inputs):
        q, o, do, lse = (
            inputs[name][strip.queries].astype(np.float64) for name in ("q", "o", "do", "lse")
        )
        k, v = (inputs[name][strip.keys].astype(np.float64) for name in "kv")
        p, errors, noise = _softmax(strip, lse, accuracy, False)
        delta = (do * o).sum(axis=1)
        excess = strip.dropout * (do @ v.T) - delta[:, None]
        ds = p * excess
        # A kernel rounds dS, and may also round the P that dS is computed from.
        ds_errors = np.sqrt(2) * errors * np.abs(excess) + p * accuracy.cancellation
        ds_errors += np.minimum(2 * np.abs(ds), accuracy.gradient_underflow)
        add("dq", strip.queries, ds, ds_errors, problem.softmax_scale * k)
        add("dk", strip.keys, ds.T, ds_errors.T, problem.softmax_scale * q)
        add("dv", strip.keys, (p * strip.dropout).T, (errors * strip.dropout).T, do)
        if problem.dbias:
            sums["dbias"][:, strip.number, strip.head, strip.rows, : len(k)] = ds, ds_errors**2
        if problem.sink_logit:
            logit = float(inputs["sink_logits"][strip.head])
            share = np.exp(logit - np.where(lse == -np.inf, 0, lse))
            sums["dsink_logits"][0][strip.queries] = -share * delta
            error = share * (noise * np.abs(delta) + accuracy.cancellation)
            sums["dsink_logits"][1][strip.queries] = error**2
    return {name: Answer(it[0], _allowed(it[0], it[1], accuracy)) for name, it in sums.items()}
