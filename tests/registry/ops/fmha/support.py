"""Problems that every attention kernel must get right."""

import random
from itertools import combinations, cycle

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.ops.fmha.problem import BackwardAttention, ForwardAttention

EMULATOR = describe("emu:gfx942")


def forward(dtype="fp16", **fields):
    return ForwardAttention(dtype=dtype, **{"b": 1, "h": 1, "d": 32, **fields})


def backward(dtype="fp16", **fields):
    return BackwardAttention(dtype=dtype, **{"b": 1, "h": 1, "d": 32, **fields})


def covering(axes, seed=0):
    """Rows of one value from each axis, in which every pair of values meets at least once."""
    rng, indices = random.Random(seed), [range(len(axis)) for axis in axes]

    def pairs(row):
        return set(combinations(enumerate(row), 2))

    missing = {
        ((first, i), (second, j))
        for first, second in combinations(range(len(axes)), 2)
        for i in indices[first]
        for j in indices[second]
    }
    while missing:
        fixed = dict(min(missing))
        rows = [
            [fixed.get(axis, rng.choice(it)) for axis, it in enumerate(indices)] for _ in range(20)
        ]
        row = max(rows, key=lambda row: len(pairs(row) & missing))
        missing -= pairs(row)
        yield [axis[index] for axis, index in zip(axes, row, strict=True)]


def _merged(row):
    return {name: value for part in row for name, value in part.items()}


def _each(name, *values):
    return [{name: value} for value in values]


def _in_mode(fields):
    """In group mode the sequences differ in length, and the first is the longest."""
    if fields.get("mode") != "group":
        return {name: value for name, value in fields.items() if name != "k_spans"}
    shares = list(zip(range(fields["b"]), cycle((1, 0.6, 0.85))))
    lengths = {
        name: tuple(int(longest * share) for _, share in shares)
        for name, longest in (("q_lengths", fields["s"]), ("k_lengths", fields["s_k"]))
    }
    unpaged = () if fields.get("page_block_size") else fields.get("k_spans", ())
    return {**fields, **lengths, "k_spans": unpaged, "cache_batch_idx": False}


# The shapes of CK's smoke tests. Head sizes that are left out take those of the sweep.
_FORWARD_SHAPES = [
    {"b": 2, "h": 2, "h_k": 1, "d": 16, "s": 55, "s_k": 256},
    {"b": 1, "h": 3, "s": 100, "s_k": 51},
    {"b": 2, "h": 1, "d": 16, "s": 99, "s_k": 256, "mask": "t"},
    {"b": 1, "h": 2, "h_k": 1, "s": 1024, "s_k": 256, "mask": "b"},
    {"b": 2, "h": 1, "d_v": 24, "s": 3, "s_k": 99, "mask": "b"},
    {"b": 3, "h": 2, "h_k": 1, "s": 200, "s_k": 520, "mask": "t:128,30"},
    {"b": 2, "h": 1, "s": 99, "s_k": 32, "mask": "b:4,35"},
    {"b": 1, "h": 2, "h_k": 1, "s": 33, "s_k": 0, "mask": "b"},
    {"b": 1, "h": 2, "h_k": 1, "s": 1, "s_k": 10, "k_spans": (32,), "mask": "b"},
]
_BACKWARD_SHAPES = [
    {"b": 1, "h": 4, "h_k": 2, "s": 259, "s_k": 259},
    {"b": 2, "h": 2, "s": 516, "s_k": 253},
    {"b": 1, "h": 4, "h_k": 1, "s": 500, "s_k": 251, "mask": "t"},
    {"b": 1, "h": 2, "s": 900, "s_k": 258, "mask": "b"},
    {"b": 2, "h": 1, "s": 987, "s_k": 219, "mask": "t:128,30"},
    {"b": 2, "h": 3, "h_k": 1, "s": 244, "s_k": 499, "mask": "b:4,35"},
]
_COMMON_AXES = [
    _each("dtype", "fp16", "bf16"),
    _each("mode", "batch", "group"),
    [{"layout": layout, "o_layout": layout} for layout in ("bhsd", "bshd")],
    _each("p_drop", 0, 0.2),
]
HEAD_SIZES = (32, 64, 128, 256)


def _heads(sizes):
    return [{"d": size, "d_v": size} for size in sizes]


def ck_forward_cases(head_sizes=HEAD_SIZES):
    """Pairs of a problem and a split-K. Every two of CK's choices meet in one of them."""
    axes = [
        _heads(head_sizes),
        *_COMMON_AXES,
        _each("v_layout", "r", "c"),
        _each("lse", False, True),
        _each("bias", "none", "added", "alibi"),
        [{}, {"page_block_size": 128}, {"cache_batch_idx": True}],
        _FORWARD_SHAPES,
        (1, 2, 3),
    ]
    cases = []
    for *row, split_k in covering(axes):
        fields = _in_mode(_merged(row))
        cases.append((forward(**fields), 1 if fields["p_drop"] else split_k))
    return cases


def ck_append_cases():
    shape = {"b": 3, "h": 3, "d": 64, "s_k": 129, "s_knew": 64}
    rows = [
        {"s": 63, "s_k": 65, "rotary_dim": 16, "rotary_interleaved": False},
        {"s": 64, "s_knew": 129, "rotary_dim": 64, "page_block_size": 128},
        {"s": 65, "d": 128, "rotary_dim": 32, "cache_batch_idx": True},
    ]
    return [(forward(**shape | row), 1) for row in rows]


def ck_backward_cases(head_sizes=HEAD_SIZES):
    axes = [
        _heads(head_sizes),
        *_COMMON_AXES,
        [{}, {"bias": "alibi"}, {"bias": "added", "dbias": True}],
        _each("deterministic", False, True),
        _BACKWARD_SHAPES,
    ]
    rows = (_in_mode(_merged(row)) for row in covering(axes))
    unknown = ("cache_batch_idx",)
    return [(backward(**{k: v for k, v in row.items() if k not in unknown}), 1) for row in rows]


_HOSTILE = {
    "an empty query sequence": {"mode": "group", "q_lengths": (0, 3), "k_lengths": (5, 4), "b": 2},
    "an empty key sequence": {"mode": "group", "q_lengths": (4, 3), "k_lengths": (0, 70), "b": 2},
    "rows that see no key": {"s": 4, "s_k": 2, "mask": "b"},
    "first tiles all masked": {"s": 600, "mask": "t:9,0"},
    "NaN past the lengths": {
        "b": 2,
        "s": 70,
        "s_k": 90,
        "q_lengths": (33, 70),
        "k_lengths": (90, 5),
    },
    "NaN between sequences": {
        "mode": "group",
        "b": 2,
        "q_lengths": (33, 7),
        "k_lengths": (19, 70),
        "q_spans": (40, 9),
        "k_spans": (21, 80),
    },
    "a seed of 64 bits": {"s": 40, "p_drop": 0.3, "drop_seed": 2**32 + 1, "drop_offset": 2**64 - 1},
    "shared memory reused": {"b": 3, "h": 2, "h_k": 1, "s": 200, "s_k": 520, "p_drop": 0.2},
}
_MANY_SEQUENCES = {"b": 65536, "s": 1, "d": 8}


def hostile_forward_cases(large=False):
    """By name. The `large` ones are too slow for the emulator."""
    cases = {name: (forward(**fields, lse=True), 1) for name, fields in _HOSTILE.items()}
    cases["empty key splits"] = forward(s=600, mask="t:9,0", lse=True), 3
    if large:
        cases["three key splits"] = forward(b=4, h=3, h_k=1, s=200, s_k=1024, d=96), 3
        cases["more sequences than a grid's y"] = forward(**_MANY_SEQUENCES), 1
        cases["an area past 2^31"] = forward("bf16", s=46341, lse=True), 1
    return cases


def hostile_backward_cases(large=False):
    cases = {name: (backward(**fields), 1) for name, fields in _HOSTILE.items()}
    cases["no queries at all"] = backward(s=0, s_k=5), 1
    if large:
        cases["more sequences than a grid's y"] = backward(**_MANY_SEQUENCES), 1
        cases["an area past 2^31"] = backward("bf16", s=46341), 1
    return cases


def sliced(h, s, d):
    """The strides of Q, K and V where they are thirds of one projection's output."""
    return {f"strides_{name}": (3 * s * h * d, d, 3 * h * d) for name in "qkv"}


def serving_cases():
    """Sinks, strides, masks that are read in place, and many slices. Each has its split-K."""
    shared = {"h": 2, "h_k": 1, "sink_logit": True}
    decoding = {"h": 3, "h_k": 1, "s": 2, "s_k": 700, "mask": "b:200,0,70", "sink_logit": True}
    rows = {"b": 2, "h": 2, "s": 19, "s_k": 40, "bias_per": "batch"}
    return {
        "sinks": (forward(**shared, s=300, mask="t:5,0,3", lse=True), 1),
        "sinks in fp8": (forward("fp8", **shared, s=40, mask="b:5,2,3", descale=True), 1),
        "sinks in pages": (forward(**decoding, page_block_size=128, lse=True), 21),
        "sinks with a bias": (forward("bf16", **decoding, bias="added", lse=True), 5),
        "gradients of sinks": (backward(**shared, s=300, mask="t:5,0,3"), 1),
        "repeatable gradients of sinks": (
            backward("bf16", **shared, s=200, mask="b:5,1,3", bias="added", deterministic=True),
            1,
        ),
        "strided": (
            forward(**rows | sliced(2, 40, 32), bias="boolean", strides_o=(32, 64, 264)),
            1,
        ),
        "oddly strided gradients": (
            backward(
                **rows,
                bias="added",
                dbias=True,
                strides_bias=(43, 0, 0),
                strides_q=(19 * 385, 32, 385),
                strides_k=(0, 0, 32),
                strides_do=(0, 0, 0),
                strides_dq=(32, 64, 130),
                strides_dk=(32, 64, 130),
            ),
            2,
        ),
    }
