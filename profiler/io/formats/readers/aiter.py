"""AITER's untuned and tuned tables, for its GEMMs and for its fused layers of experts.

`splitK` and `ksplit` are results of AITER's tuning, so they never become our split-K.
"""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from ckprof.profiler.io.formats.arguments import operation_called
from ckprof.profiler.io.formats.base import NotBuiltError, Request, Timed
from ckprof.profiler.io.formats.cells import Cells, time_of
from ckprof.profiler.io.formats.columns import is_label_or_result
from ckprof.profiler.io.formats.products import product_of
from ckprof.profiler.io.formats.registration import Table
from ckprof.profiler.io.formats.rows import count_of, label_of
from ckprof.profiler.io.formats.usual_forms import type_name
from ckprof.registry.errors import InputError
from ckprof.registry.ops.gemm.problem import GemmProblem
from ckprof.registry.ops.moe.problem import MOE_TYPES, MoeProblem
from ckprof.registry.reading import quoted, validated

_RESULTS = """gfx cu_num libtype kernelid solidx splitk us kernelname tflops bw errratio err_ratio
_tag"""
_GEMM_COLUMNS = frozenset(
    f"name count b m n k bias dtype outdtype scaleab bpreshuffle q_dtype_w {_RESULTS}".split()
)
_GEMM_MARKS = frozenset(
    ("outdtype", "scaleab", "bpreshuffle", "q_dtype_w", "cu_num", "kernelid", "solidx", "errratio")
)
_MOE_SIZES = ("token", "model_dim", "inter_dim", "expert", "topk")
_MOE_COLUMNS = frozenset(
    f"""{" ".join(_MOE_SIZES)} act_type dtype q_dtype_a q_dtype_w q_type use_g1u1 doweight_stage1
    hidden_pad intermediate_pad preshuffle block_m ksplit us1 kernelname1 err1 us2 kernelname2 err2
    run_1stage xbf16 flat nt {_RESULTS}""".split()
)
_FILE_NAME = re.compile(r"a\d+w\d+|blockscale|tuned_(?:batched_)?gemm")

_ROWS = {"a_scale": "row", "b_scale": "column"}
_BLOCKS = {"a_scale": "1x128", "b_scale": "128x128"}
_MX = {"a_scale": "1x32", "b_scale": "32x1", "scale_dtype": "e8m0"}
# The first pattern that the name of a file or of a kernel holds gives the kind of GEMM.
_KINDS: dict[str, dict[str, Any] | None] = {
    r"a4w4|f4gemm": {"dtype": "fp4", **_MX, "preshuffle": True},
    r"a(?!8w8|16w16)\d+w\d+|mx(?:fp|scale|psh)|group32": None,
    r"blockscale": {"dtype": "fp8", **_BLOCKS},
    r"a8w8|i8gemm": {"dtype": "int8", **_ROWS},
    r"bf16|a16w16": {"dtype": "bf16"},
}
_PRESHUFFLED = re.compile(r"preshuffle|asm_a8w8")
_ACTIVATIONS = {"no": "none", "silu": "silu", "gelu": "gelu"}
_QUANTISATIONS = {
    "no": {},
    "per_tensor": {"a_scale": "tensor", "b_scale": "tensor"},
    "per_token": _ROWS,
    "per_1x128": _BLOCKS,
    "per_128x128": _BLOCKS,
}


def _is_gemm_table(columns: Collection[str], source: str) -> bool:
    """Many of the tables have only sizes, and differ from a plain one in nothing but their name."""
    given = {it for it in columns if it and (it in _GEMM_COLUMNS or not is_label_or_result(it))}
    if not given >= set("mnk"):
        return False
    is_named = "dtype" not in given and _FILE_NAME.search(_name_of(source))
    return bool(given & _GEMM_MARKS or (given <= _GEMM_COLUMNS and ("b" in given or is_named)))


def _name_of(source: str) -> str:
    return PurePath(source).name.lower()


def _read_gemm(row: Mapping[str, str], op: str | None, source: str) -> list[Request]:
    cells = Cells(row)
    preset = _preset_of(op)
    fields, notes = ({}, ()) if "b_scale" in preset else _kind_of(cells, source)
    fields |= preset
    for column, field in (("dtype", "dtype"), ("q_dtype_w", "dtype"), ("outdtype", "c_dtype")):
        if column in cells:
            fields[field] = type_name(cells.word(column))
    fields.setdefault("c_dtype", fields["dtype"] if fields["dtype"] in ("fp16", "fp32") else "bf16")
    if "bpreshuffle" in cells:
        fields["preshuffle"] = cells.truth("bpreshuffle")
    if cells.truth("scaleab"):
        fields |= {"a_scale": "tensor", "b_scale": "tensor", "scale_dtype": "fp32"}
    if "b" in cells:
        fields["batch_count"] = (cells.number("b"),)
    if cells.truth("bias"):
        fields |= {"fusion": "add", "stride_d0": 0, "batch_stride_d0": (0,) * ("b" in cells)}
    problem = product_of(fields | {name: cells.number(name) for name in "mnk"}, str.upper)
    timed = _timed(cells, "us", cells.get("kernelname") or cells.get("libtype", ""))
    command = op if op and preset else problem.op
    request = Request(problem, command, label=label_of(row), count=count_of(row), notes=notes)
    return [replace(request, may_use_ocp=True, timed=timed)]


def _preset_of(op: str | None) -> dict[str, Any]:
    """Return the fields that the user chose, by naming one of the GEMM operations."""
    if op == "gemm_multiply_multiply":
        return {"dtype": "fp8", **_ROWS}
    if not op or not issubclass((operation := operation_called(op)).problem, GemmProblem):
        return {}
    preset = dict(operation.presets.get(op, {}))
    return {"dtype": operation.example.dtype.name, **preset} if "b_scale" in preset else preset


def _kind_of(cells: Cells, source: str) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return the fields that the columns leave open, and a note on where they come from."""
    if "dtype" in cells:
        return {}, ()
    names = {"file's": _name_of(source), "kernel's": cells.get("kernelname", "").lower()}
    for whose, name in names.items():
        for pattern, kind in _KINDS.items():
            if not (found := re.search(pattern, name)):
                continue
            if kind is None:
                raise NotBuiltError(f"AITER's {found[0]} GEMM")
            if "q_dtype_w" not in cells or "b_scale" in kind:
                fields = {"preshuffle": bool(_PRESHUFFLED.search(name)), **kind}
                return fields, (f"the {whose} name says that this is AITER's {found[0]} GEMM",)
    if "q_dtype_w" in cells:
        return dict(_ROWS), ()
    advice = "name an operation such as gemm_ab_scale, or keep AITER's name for the file"
    if "us" in cells:
        raise InputError(f"nothing says which of AITER's GEMMs this table is for; {advice}")
    return {"dtype": "bf16"}, (f"the table names no type, so bf16 is taken; otherwise, {advice}",)


def _is_moe_table(columns: Collection[str], source: str) -> bool:
    return set(columns) >= set(_MOE_SIZES)


def _read_moe(row: Mapping[str, str], op: str | None, source: str) -> list[Request]:
    """A row is a layer, which is two products: up with the activation, and then down."""
    cells = Cells(row)
    cells.refuse_set("AITER", "hidden_pad", "intermediate_pad")
    tokens, model, inner, experts, top_k = map(cells.number, _MOE_SIZES)
    output = type_name(cells.word("dtype"))
    dtype, weights = (type_name(cells.word(f"q_dtype_{name}", output)) for name in "aw")
    activation, scales = (cells.word(key).rpartition(".")[2] for key in ("act_type", "q_type"))
    if dtype != weights or dtype not in MOE_TYPES:
        raise NotBuiltError(f"experts in {quoted(dtype)} by {quoted(weights)}")
    for word, known in ((activation, _ACTIVATIONS), (scales, _QUANTISATIONS)):
        if word.lower() not in known:
            raise NotBuiltError(f"experts with AITER's {quoted(word)}")
    is_gated, weighs_first = cells.truth("use_g1u1"), cells.truth("doweight_stage1")
    layer = {
        "dtype": dtype,
        "c_dtype": output,
        "tokens": tokens,
        "experts": experts,
        "top_k": top_k,
    }
    first = {"n": inner * (1 + is_gated), "k": model, "gated": is_gated}
    first |= {"routing_weights": weighs_first}
    second = {"n": model, "k": inner, "routing_weights": not weighs_first, "combine": True}
    stages: list[Mapping[str, object]] = [
        {**first, "activation": _ACTIVATIONS[activation.lower()]},
        second,
    ]
    # A row whose one kernel computes the whole layer has no time for either product.
    is_staged = all(time_of(cells.get(key, "")) for key in ("us1", "us2"))
    return [
        Request(
            validated(MoeProblem, {**layer, **_QUANTISATIONS[scales.lower()], **stage}),
            MoeProblem.op,
            may_use_ocp=True,
            timed=_timed(cells, f"us{number}", cells.get(f"kernelname{number}", ""))
            if is_staged
            else None,
        )
        for number, stage in enumerate(stages, start=1)
    ]


def _timed(cells: Cells, column: str, kernel: str) -> Timed | None:
    """AITER's tuners rotate over copies of their arguments, so the cache is cold."""
    if not (time_us := time_of(cells.get(column, ""))):
        return None
    units = None
    with suppress(InputError):
        units = cells.number("cu_num")
    return Timed("AITER", time_us, kernel, True, cells.get("gfx", "").lower(), units)


TABLES = [
    Table(_is_gemm_table, lambda: _GEMM_COLUMNS, _read_gemm),
    Table(_is_moe_table, lambda: _MOE_COLUMNS, _read_moe),
]
