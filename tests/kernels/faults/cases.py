"""Small problems on which kernels are known to break, for every operation that can have them.

The tests of each operation hold more. A case is a line and a split-K.
"""

from tests.kernels.faults.support import one_per_family, problem_of

_DIRECTIONS = ("grouped_conv_fwd", "grouped_conv_bwd_data", "grouped_conv_bwd_weight")
_PRODUCT = 'contraction "mk,nk->mn" --dtype fp16'
_INT4 = "gemm_b_scale --dtype bf16"
_MOE = "moe_gemm --tokens 9 --experts 3 --top-k 2"
_GEOMETRY = "--filter 2x3 --input 7x11 --strides 1x2 --dilations 2x1"


def _whole(*lines):
    return [(line, 1) for line in lines]


CASES = {
    "swapped axes": _whole(
        *(
            f"{op} --g 8 --n 2 {widths} {_GEOMETRY} --left-pads 1x0 --right-pads 0x2"
            for op in _DIRECTIONS
            for widths in ("--k 16 --c 8", "--k 1 --c 1")
        ),
        *(f"{op} --n 1 --k 8 --c 8 --filter 3 --input 8 --dilations 2" for op in _DIRECTIONS),
    ),
    "sizes that fit no vector": _whole(
        *(f"{op} --n 2 --k 12 --c 12 --filter 3 --input 5x6" for op in _DIRECTIONS),
        "gemm --m 128 --n 128 --k 133",
        "gemm --m 1 --n 64 --k 40",
        "grouped_gemm --m 1,12 --n 64,12 --k 40,133",
        f"{_INT4} --m 1 --n 12 --k 134",
        f"{_PRODUCT} m=12 n=12 k=133",
        f"{_MOE} --n 12 --k 133",
        "pool_fwd --n 1 --c 12 --input 6x7 --filter 1 --strides 2 --ceil-mode true",
        "fmha_fwd --b 1 --h 1 --s 1 --s-k 133 --d 12",
        "fmha_bwd --b 1 --h 1 --s 1 --s-k 133 --d 12",
    ),
    "gaps between rows": _whole(
        "gemm --m 9 --n 24 --k 40 --stride-a 48 --stride-b 56 --stride-c 32",
        "grouped_gemm --m 9,3 --n 24 --k 40 --stride-a 48 --stride-b 56 --stride-c 32,40",
        f"{_INT4} --m 9 --n 24 --k 128 --stride-a 136 --stride-b 160 --stride-c 32",
        "gemm_ab_scale --m 9 --n 24 --k 3088 --stride-a 3104 --stride-b 3120 --stride-c 32",
        f"{_PRODUCT} m=9 n=24 k=40 --strides-a 48,1 --strides-b 56,1 --strides-e 32,1",
    ),
    "holes and phases": _whole(
        *(
            f"{op} --g {groups} --n 1 --k 8 --c 8 {geometry}"
            for op in _DIRECTIONS[1:]
            for groups in (1, 2)
            for geometry in (
                "--filter 2 --input 8 --strides 3",
                "--filter 3 --input 7 --strides 2 --dilations 2",
                "--filter 3 --input 6 --strides 2",
                "--filter 4 --input 10 --strides 3",
            )
        )
    ),
    "empty reductions": [
        *_whole(
            "gemm --m 9 --n 24 --k 0 --fusion bilinear --beta 0.5",
            "grouped_gemm --m 9,0,5 --n 24 --k 0,8,8 --fusion bilinear --beta 0.5",
            f"{_INT4} --m 9 --n 24 --k 0 --fusion bilinear --beta 0.5",
            f"{_PRODUCT} m=9 n=24 k=0 --beta 0.5",
            'contraction "akml,lnk->nma" --dtype fp16 a=2 k=3 l=0 m=9 n=5',
            f"{_MOE} --n 24 --k 0 --combine true",
            "grouped_conv_bwd_weight --g 8 --n 0 --k 8 --c 8 --filter 3 --input 5x6",
            "fmha_fwd --b 1 --h 1 --s 5 --s-k 0 --d 64 --lse true",
            "fmha_bwd --b 1 --h 1 --s 5 --s-k 0 --d 64",
            "fmha_bwd --b 1 --h 1 --s 0 --s-k 5 --d 64",
        ),
        ("gemm --m 9 --n 24 --k 0 --fusion bilinear --beta 0.5", 2),
        (f"{_PRODUCT} m=9 n=24 k=0 --beta 0.5", 2),
        (f"{_MOE} --n 24 --k 0", 2),
        ("fmha_fwd --b 1 --h 1 --s 5 --s-k 0 --d 64 --lse true", 2),
    ],
    "short and empty slices": [
        (line.format(k), split_k)
        for k, split_k in ((9, 4), (1, 2), (72, 4), (8, 2))
        for line in (
            "gemm --m 9 --n 24 --k {} --fusion add_relu --stride-d0 0",
            "grouped_gemm --m 9,3 --n 24 --k {},200 --fusion add_relu",
            "scaled_gemm --dtype bf16 --b-dtype int8 --b-scale column --m 9 --n 24 --k {}",
            _PRODUCT + " m=9 n=24 k={} --beta 0.5",
            _MOE + " --n 24 --k {} --routing-weights true",
            "grouped_conv_fwd --n 1 --k 8 --c {} --filter 1 --input 5 --fusion bias_clamp",
            "grouped_conv_bwd_weight --n {} --k 1 --c 3 --filter 1 --input 1x1",
            "grouped_conv_bwd_weight --n {} --k 8 --c 8 --filter 1 --input 1x1",
            "fmha_fwd --b 1 --h 1 --s 5 --s-k {} --d 64 --lse true",
            "fmha_bwd --b 1 --h 1 --s {} --s-k 5 --d 64",
        )
    ],
    "masked rows and tiles": [
        *_whole(
            *(
                f"{op} --b 1 --h 1 --d 64 {sizes}"
                for op in ("fmha_fwd --lse true", "fmha_bwd")
                for sizes in ("--s 4 --s-k 2 --mask b", "--s 600 --mask t:9,0")
            )
        ),
        ("fmha_fwd --lse true --b 1 --h 1 --d 64 --s 600 --mask t:9,0", 3),
    ],
}

# `{}` is the length of the axis that the main loop runs along.
_LOOPS = (
    "gemm --m 9 --n 24 --k {}",
    "grouped_gemm --m 9,3 --n 24 --k {}",
    _INT4 + " --m 9 --n 24 --k {}",
    _INT4 + " --m 9 --n 16 --k {} --preshuffle true",
    _PRODUCT + " m=9 n=24 k={}",
    _MOE + " --n 24 --k {}",
    "grouped_conv_fwd --n 1 --k 8 --c {} --filter 1 --input 5",
    "grouped_conv_bwd_data --n 1 --k {} --c 8 --filter 1 --input 5",
    "grouped_conv_bwd_weight --n 1 --k 8 --c 8 --filter 1 --input {}",
    "fmha_fwd --b 1 --h 1 --s 5 --s-k {} --d 64",
    "fmha_bwd --b 1 --h 1 --s {} --s-k 5 --d 64",
)


def listed_jobs(kind, target):
    """Each of the kind's cases on every family that takes it. One at least must."""
    for line, split_k in CASES[kind]:
        problem = problem_of(line)
        assert one_per_family(problem, target), line
        for instance in one_per_family(problem, target, split_k).values():
            yield problem, instance, split_k


def loop_jobs(target):
    """For each family that has a tile: from one step to two more than its stages, and tails."""
    for line in _LOOPS:
        for instance in one_per_family(problem_of(line.format(256)), target).values():
            if step := _step(instance):
                steps = range(1, instance.fields.get("stages", 2) + 3)
                lengths = (count * step + tail for count in steps for tail in (-8, -2, 0, 2, 8))
                problems = (problem_of(line.format(length)) for length in lengths)
                yield [(it, instance, 1) for it in problems if not instance.refusal(it, target)]


def _step(instance):
    block = getattr(instance, "block", None)
    if instance.op == "fmha_bwd":
        return block.m if block else instance.block_queries
    return block[-1] if isinstance(block, tuple) else None
