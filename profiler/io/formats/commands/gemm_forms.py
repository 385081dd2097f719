"""The arguments of each of ckProfiler's GEMM operations, and the last line that it prints.

Where CK's help and its parser disagree, these tables follow the parser.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ckprof.registry.ops.gemm.problem import LAYOUT_LETTERS

PRESHUFFLED = "mk_nk preshuffled"

_LAYOUTS = dict(enumerate(LAYOUT_LETTERS.values()))
_PLAIN = {0: "fp32", 1: "fp16", 2: "bf16", 3: "int8"}
_MIXED = _PLAIN | {4: "fp8 by fp16", 5: "fp16 by fp8", 6: "fp16 computed in fp8"}
_TO_BF16 = _MIXED | {7: "fp8 to bf16"}
_INT4 = _TO_BF16 | {8: "fp16 by int4"}
_UNIVERSAL = _INT4 | {9: "bf16 by int4"}
_BY_INT8 = {0: "fp16 by int8", 1: "bf16 by int8"}
_FP8 = {0: "fp8 to fp16", 1: "fp8 to bf16"}

# Scripts count the words of these lines, so they match CK's in every space.
_SHORT = "Best Perf: {rates}"
_SHORT_SPLIT = _SHORT + ", KBatch = {split_k}"
_LONG = (
    "Best Perf for datatype = {type} ALayout =  {a} BLayout =  {b} M = {m} N = {n} K = {k} "
    "StrideA = {stride_a} StrideB = {stride_b} StrideC = {stride_c} : {rates}"
)
_LONG_SPLIT = _LONG.replace(" : ", " KBatch = {split_k} : ")

_SIX = "M N K StrideA StrideB StrideC"
_NO_D = "M N K StrideA StrideB StrideE"
_ONE_D = "M N K StrideA StrideB StrideD0 StrideE"
_TWO_D = "M N K StrideA StrideB StrideD0 StrideD1 StrideE"
_BATCH = f"{_SIX} BatchStrideA BatchStrideB BatchStrideC BatchCount"
_GROUPS = "Ms Ns Ks StrideAs StrideBs StrideCs"
_TIMER = "warmup iters"
_ROTATING = "warmup iters rotatingMB"


@dataclass(frozen=True)
class Form:
    arguments: str
    """Those after the controls. Each group in brackets is given whole or not at all."""
    dtypes: Mapping[int, str]
    summary: str = _SHORT
    layouts: Mapping[int, str] = field(default_factory=lambda: _LAYOUTS)
    blocks: Mapping[int, tuple[str, str]] = field(default_factory=dict)
    """The `a_scale` and `b_scale` of each value of the argument that follows the layout."""
    zero_is_packed: bool = False
    d_is_scales: bool = False
    """D0 is row-major and D1 column-major, so strides of 0 make them scales of columns and rows."""

    @property
    def groups(self) -> list[list[str]]:
        return [group.split() for group in self.arguments.replace("]", "").split("[")]

    @property
    def names(self) -> list[str]:
        return [name for group in self.groups for name in group]


def _with_e(summary: str) -> str:
    return summary.replace("StrideC =", "StrideE =")


_AB_BLOCKS = {0: ("128x128", "128x128"), 1: ("1x128", "128x128")}
_B_BLOCKS = {0: ("none", "64x1"), 1: ("none", "128x1")}
_ROW_AND_COLUMN = f"{_TWO_D} [KBatch {_ROTATING}]"
_PRESHUFFLED_ROW_AND_COLUMN = Form(
    _ROW_AND_COLUMN, _FP8, _with_e(_LONG_SPLIT), {0: PRESHUFFLED}, d_is_scales=True
)

FORMS = {
    "gemm": Form(f"{_SIX} [{_TIMER}]", _PLAIN | {4: "fp8"}, _LONG),
    "gemm_universal": Form(f"{_SIX} KBatch [{_ROTATING}]", _UNIVERSAL, _LONG_SPLIT),
    "gemm_universal_reduce": Form(
        f"{_SIX} KBatch [{_ROTATING}]", _MIXED | {5: "bf16 by int8"}, _LONG_SPLIT
    ),
    "gemm_splitk": Form(f"{_SIX} KBatch [{_TIMER}]", _MIXED, _LONG_SPLIT),
    "gemm_streamk": Form(f"{_SIX} [num_sk_blocks]", _PLAIN, _LONG, zero_is_packed=True),
    "gemm_universal_streamk": Form(f"{_SIX} sel grid [{_ROTATING}]", _UNIVERSAL, _LONG),
    "batched_gemm": Form(_BATCH, _PLAIN),
    "batched_gemm_multi_d": Form(_BATCH, {0: "fp16", 1: "int8"}),
    "gemm_universal_batched": Form(
        f"{_BATCH} KBatch [{_ROTATING}]",
        {0: "bf16", 1: "fp8 to bf16"},
        _LONG_SPLIT.replace(" M =", " B = {batch} M =").replace(" : ", ": "),
    ),
    "gemm_bilinear": Form("M N K StrideA StrideB StrideD StrideE alpha beta", _PLAIN),
    "gemm_fastgelu": Form(_NO_D, _PLAIN),
    "gemm_add": Form(_ONE_D, _BY_INT8),
    "gemm_add_relu": Form(_ONE_D, _BY_INT8),
    "gemm_add_silu": Form(_ONE_D, _BY_INT8 | {2: "fp16", 3: "bf16"}),
    "gemm_add_fastgelu": Form(_ONE_D, _PLAIN | {4: "fp16 by int8", 5: "bf16 by int8"}),
    "gemm_add_multiply": Form(_TWO_D, _PLAIN),
    "gemm_add_add_fastgelu": Form(_TWO_D, _PLAIN),
    "gemm_multiply_add": Form(
        _TWO_D, {0: "fp16", 1: "fp16 by fp8 with D in fp32"}, zero_is_packed=True
    ),
    "gemm_multiply_multiply": Form(
        _ROW_AND_COLUMN,
        _TO_BF16 | {8: "int8 to bf16", 9: "int8 to fp16", 10: "fp8 to fp16"},
        _with_e(_LONG_SPLIT),
        d_is_scales=True,
    ),
    "gemm_multiply_multiply_wp": _PRESHUFFLED_ROW_AND_COLUMN,
    "gemm_multiply_multiply_weight_preshuffle": _PRESHUFFLED_ROW_AND_COLUMN,
    "gemm_ab_scale": Form(
        f"{_NO_D} [KBatch [{_ROTATING}]]", _TO_BF16, _with_e(_LONG), blocks=_AB_BLOCKS
    ),
    "gemm_blockscale_wp": Form(
        f"{_NO_D} [{_ROTATING}]", _TO_BF16, _with_e(_LONG), blocks=_AB_BLOCKS
    ),
    "gemm_b_scale": Form(f"{_SIX} KBatch [{_ROTATING}]", _INT4, _LONG_SPLIT, blocks=_B_BLOCKS),
    "batched_gemm_b_scale": Form(
        f"{_SIX} BatchCount KBatch [{_ROTATING}]", _INT4, _LONG_SPLIT, blocks=_B_BLOCKS
    ),
    "gemm_universal_preshuffle": Form(
        f"{_SIX} KBatch [{_ROTATING}]", _FP8, _LONG_SPLIT.replace(" M =", "M ="), {1: PRESHUFFLED}
    ),
    "gemm_mx": Form(
        f"M N K [StrideA StrideB StrideC [KBatch {_ROTATING}]]",
        {0: "fp4 to fp16", 1: "fp8 to fp16", 2: "fp8 to bf16"},
        _LONG_SPLIT.replace("=  ", "= ").replace(" M =", " CLayout = RowMajor M ="),
        {0: "mk_kn", 1: "mk_nk", 2: PRESHUFFLED},
    ),
    "grouped_gemm": Form(f"{_GROUPS} [KBatch [{_TIMER}]]", _MIXED, _SHORT_SPLIT),
    "grouped_gemm_fastgelu": Form(_GROUPS, _PLAIN),
    "grouped_gemm_fixed_nk": Form(
        f"{_GROUPS} [KBatch [{_TIMER}]]",
        {0: "bf16 by int8", 1: "fp16", 2: "fp16 by fp8", 3: "fp16 by int8", 4: "bf16"},
        _SHORT_SPLIT,
    ),
    "grouped_gemm_tile_loop": Form(f"{_GROUPS} [{_TIMER}]", {0: "fp16"}),
    "grouped_gemm_multiply_tile_loop": Form(f"{_GROUPS} [{_TIMER}]", {0: "bf16 by int8"}),
}
