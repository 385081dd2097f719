"""Attention's problem model."""

import random
from itertools import product

import numpy as np
import pytest

from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.ops.fmha.mask import Mask, mask_of
from ckprof.registry.ops.fmha.problem import BackwardAttention, ForwardAttention
from ckprof.registry.ops.fmha.side_inputs import alibi_slopes
from ckprof.registry.reading import validated
from tests.registry.ops.fmha.support import (
    backward,
    ck_append_cases,
    ck_backward_cases,
    ck_forward_cases,
    covering,
    forward,
)


def test_areas_are_those_of_the_drawn_mask():
    for queries, keys, from_bottom, left, right, sinks in product(
        (0, 1, 4, 7), (0, 1, 3, 9), (False, True), (-1, 0, 2, 20), (-1, 0, 3), (0, 2, 5)
    ):
        ahead = np.arange(keys) - np.arange(queries)[:, None] - (keys - queries) * from_bottom
        seen = ((ahead >= -left) | (left < 0) | (np.arange(keys) < sinks)) & (
            (ahead <= right) | (right < 0)
        )
        mask = Mask(from_bottom, left, right, sinks)
        assert mask.area(queries, keys) == seen.sum()
        assert mask.reach(queries, keys) == (seen.any(axis=1).sum(), seen.any(axis=0).sum())


@pytest.mark.parametrize(
    ("word", "meaning"),
    [
        ("0", "none"),
        ("1", "t:-1,0"),
        ("b", "b:-1,0"),
        ("xt:4", "t:2,1"),
        ("xb:-1", "b:-1,0"),
        ("b:-1,-1", "none"),
        ("g:3,1", "t:2,0"),
        ("t:5,0,3", "t:5,0,3"),
        ("b:5,0,0", "b:5,0"),
        ("b:-1,0,4", "b:-1,0"),
    ],
)
def test_cks_forms_of_a_mask(word, meaning):
    assert str(mask_of(word)) == meaning


def test_counts_are_exact_past_32_bits():
    size = np.int32(46341)
    problem = forward(s=size, h=np.int32(24), d=128, mask="causal")
    pairs = 46341 * 46342 // 2
    assert problem.flop == 2 * 24 * pairs * 256
    assert problem.bytes == 4 * 24 * 46341 * 128 * 2
    assert backward(s=size, d=64, d_v=32).flop == 2 * 46341**2 * (3 * 64 + 2 * 32)


def test_the_floor_leaves_out_keys_that_no_query_sees():
    problem = forward(s=1, s_k=8192, mask="b:99,0")
    assert problem.needed_bytes == (2 + 2 * 100) * 32 * 2 < problem.bytes


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"h": 3, "h_k": 2}, "h_k is 2, but must divide h"),
        ({"s": -1}, "s is -1"),
        ({"d": 257}, "d is 257"),
        ({"dtype": "int8"}, "dtype is int8"),
        ({"q_lengths": (1, 2, 3)}, "q_lengths has 3 values, but b is 2"),
        ({"s_k": 8, "k_lengths": (1, 9)}, "k_lengths holds 9, but s_k is only 8"),
        ({"k_spans": (9, 9)}, "k_spans needs group mode"),
        ({"mode": "group", "q_spans": (9, 7)}, "q_spans holds 7 for a sequence of 8"),
        ({"mode": "group", "s": 2**28}, "s adds up to"),
        ({"mode": "group", "b": 2**27}, "b is 134217728, but a table holds at most"),
        ({"p_drop": 1.0}, "p_drop is"),
        ({"scale": "nan"}, "scale is"),
        ({"scale": 1e-50}, "scale: expected 0, or at least"),
        ({"logits_soft_cap": 1e-45}, "logits_soft_cap: expected 0, or at least"),
        ({"drop_seed": str(2**64)}, "drop_seed is"),
        ({"mask": "t:1"}, "mask: expected none"),
        ({"descale": True}, "descale needs fp8"),
        ({"s_knew": 9}, "s_knew is 9"),
        ({"rotary_dim": 48}, "rotary_dim is 48, but d is only 32"),
        ({"rotary_dim": 8}, "rotary_dim is 8"),
        ({"rotary_dim": 16, "dtype": "fp8"}, "rotary_dim needs"),
        ({"page_block_size": 64}, "page_block_size is 64"),
        ({"page_block_size": 128, "cache_batch_idx": True}, "cache_batch_idx needs"),
        ({"cache_batch_idx": True, "cache_size": 1}, "cache_size is 1, but the sequences need 2"),
        ({"cache_size": 4}, "cache_size needs"),
        ({"dbias": True}, "dbias needs an added bias"),
    ],
)
def test_an_impossible_problem_names_its_field(fields, message):
    model = BackwardAttention if "dbias" in fields else ForwardAttention
    with pytest.raises(InputError, match=f"^{message}"):
        validated(model, {"dtype": "fp16", "b": 2, "h": 2, "s": 8, "d": 32, **fields})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"h_k": 1, "s_k": 8, "d_v": 32, "q_lengths": (8, 8), "scale": 32**-0.5}, {}),
        ({"drop_seed": 5, "bias_per": "head", "rotary_interleaved": False}, {}),
        ({"bias": "alibi"}, {"bias": "alibi", "bias_per": "head"}),
        ({"mode": "group", "s": 9, "q_lengths": (8,), "k_spans": (8, 8)}, {"mode": "group"}),
        ({"cache_batch_idx": True, "cache_size": 2}, {"cache_batch_idx": True}),
    ],
)
def test_two_ways_to_write_a_problem_are_equal(first, second):
    assert len({forward(**{"b": 2, "s": 8, **fields}) for fields in (first, second)}) == 1


def test_strides_are_cks():
    problem = forward(b=2, h=6, h_k=3, s=5, s_k=7, d=16, d_v=8, layout="bshd", v_layout="c")
    assert problem.inputs["q"].strides == (480, 16, 96, 1)
    assert problem.inputs["v"].strides == (168, 7, 1, 21)
    assert problem.outputs["o"].strides == (240, 40, 8, 1)


def test_sequences_are_packed_by_their_spans_unless_they_are_paged():
    fields = {
        "mode": "group",
        "b": 2,
        "q_lengths": (2, 3),
        "k_lengths": (130, 4),
        "q_spans": (5, 3),
    }
    assert forward(**fields).sequences == ((0, 2, 0, 130), (5, 3, 130, 4))
    paged = forward(**fields, page_block_size=128)
    assert paged.sequences == ((0, 2, 0, 130), (5, 3, 0, 4))
    assert (paged.inputs["k"].shape, paged.inputs["block_table"].shape) == ((3, 1, 128, 32), (2, 2))
    assert paged.with_batch(3).k_lengths == (130, 4, 130)


def test_fp8_takes_the_targets_flavour():
    assert forward("fp8", s=1).native(TARGETS["gfx942"]) == forward("fp8_fnuz", s=1)


def test_slopes_are_those_of_the_alibi_paper():
    assert list(alibi_slopes(8)) == [2.0**-n for n in range(1, 9)]
    assert list(alibi_slopes(6)) == [2.0**-n for n in (2, 4, 6, 8, 1, 3)]


def test_a_stand_in_is_small_and_keeps_features_and_tails():
    rng, sizes = random.Random(0), {"b", "h", "h_k", "s", "s_k", "s_knew", "mask"}
    sizes |= {"wide_offsets", "q_lengths", "k_lengths", "q_spans", "k_spans"}
    for problem, _ in ck_forward_cases() + ck_backward_cases() + ck_append_cases():
        longer = {name: getattr(problem, name) + 128 * rng.randrange(200) for name in ("s", "s_k")}
        large = problem.with_batch(9).changed(**longer, k_spans=())
        small = large.shrink(2 * 10**7)
        assert small.model_dump(exclude=sizes) == large.model_dump(exclude=sizes)
        assert (small.s - large.s) % 128 == (small.s_k - large.s_k) % 128 == 0 or large.has_table
        assert small.flop <= 2 * 2 * 256 * 256 * 10 * max(large.d, large.d_v)
        assert (bool(small.mask), small.h > small.h_k) == (bool(large.mask), large.h > large.h_k)


def test_a_covering_set_holds_every_pair_in_few_rows():
    axes = ["ab", "cde", "fg", "hijk"]
    rows = ["".join(row) for row in covering(axes)]
    assert len(rows) <= 16
    for first, second in product(axes, axes):
        for x, y in product(first, second) if first < second else ():
            assert any(x in row and y in row for row in rows)
