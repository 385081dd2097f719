"""The launches of `kernels/attention/reference.hpp`. No size or layout is compiled in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.bounded_reference import allowed_name, drawn_name, expected_name
from ckprof.registry.core.launch import (
    WORKSPACE,
    AnyLaunch,
    Buffer,
    Config,
    Launch,
    Program,
    Runtime,
    Value,
)
from ckprof.registry.core.problem import Tensor
from ckprof.registry.hardware.dtypes import FP32, FP64
from ckprof.registry.ops.fmha.fields import DESCALES, MAX_LENGTH
from ckprof.registry.ops.fmha.mask import UNBOUNDED
from ckprof.registry.ops.fmha.reference.accuracy import ABSORBING, DEVIATIONS, NEGLIGIBLE, Accuracy

if TYPE_CHECKING:
    from ckprof.registry.ops.fmha.problem import Attention, BackwardAttention, ForwardAttention

_THREADS, _TILE, _ROW_BYTES = 256, 64, 144
_MOST_BLOCKS = 2**20
_OPTIONAL = (
    *DESCALES, "cap", "bias", "slopes", "dropout", "lse", "lse_allowed", "allowed", "remainders",
    "dbias", "sink_logits",
)  # fmt: skip


def completing_program(
    problem: Attention, padded: tuple[str, ...], lowest_bias: float, sharp: bool
) -> Program:
    """Write the padded inputs and an added bias, which is only copied in the flat case."""
    launches = [
        _copy(problem, name, drawn_name(name), {"result": problem.inputs[name].buffer(name)})
        for name in padded
    ]
    if problem.bias == "added":
        bias = problem.inputs["bias"]
        planting: Config = {
            "source": bias.buffer(drawn_name("bias")),
            "result": bias.buffer("bias"),
            "queries": Runtime(problem.s if bias.strides[2] else 1),
            "row_stride": Runtime(bias.strides[2] or problem.s_k, "int64"),
            "lowest": Runtime(lowest_bias, "float"),
            "sharp": Runtime(int(sharp)),
        }
        launches.append(_by_element("plant", planting, bias.size))
    return program_of(launches)


def saving_launch(problem: BackwardAttention, accuracy: Accuracy) -> Launch:
    """The forward pass that writes a backward problem's inputs `o` and `lse`."""
    config = {name: _view(name, problem.inputs[name]) for name in ("q", "k", "v", "lse")}
    return _pass(problem, accuracy, "o", _view("o", problem.inputs["o"]), config)


def forward_program(problem: ForwardAttention, accuracy: Accuracy) -> Program:
    return program_of(_forward(problem, accuracy))


def backward_program(problem: BackwardAttention, accuracy: Accuracy) -> Program:
    return program_of(_backward(problem, accuracy), 2 * problem.inputs["lse"].span_bytes)


def _forward(problem: ForwardAttention, accuracy: Accuracy) -> Iterator[Launch]:
    inputs, outputs = problem.inputs, problem.outputs
    config: dict[str, Value] = {name: _view(name, inputs[name]) for name in "qkv"}
    for name in filter(outputs.__contains__, "qkv"):
        config[name] = _expected(name, outputs[name])
        more: dict[str, Value] = {"Element": problem.dtype, **_answer(name, outputs[name])}
        if name != "q":
            more["fresh"] = _view(f"{name}_new", inputs[f"{name}_new"])
        if name != "v" and problem.rotary_dim:
            more["rotary"] = {
                **{table: inputs[table].buffer(table) for table in ("cos", "sin")},
                "pairs": Runtime(problem.rotary_dim // 2),
                "interleaved": Runtime(int(problem.rotary_interleaved)),
                "queries_advance": Runtime(int(bool(problem.mask))),
            }
        yield _copy(problem, name, name, more)
    config |= {name: inputs[name].buffer(name) for name in DESCALES if name in inputs}
    if problem.logits_soft_cap:
        config["cap"] = Runtime(problem.logits_soft_cap, "float")
    if problem.lse:
        config["lse"] = _expected("lse", outputs["lse"])
        config["lse_allowed"] = _answer("lse", outputs["lse"])["allowed"]
    config["allowed"] = _answer("o", outputs["o"])["allowed"]
    yield _pass(problem, accuracy, "o", _expected("o", outputs["o"]), config)


def _backward(problem: BackwardAttention, accuracy: Accuracy) -> Iterator[Launch]:
    inputs, outputs = problem.inputs, problem.outputs
    config: dict[str, Value] = {
        **{name: _view(name, inputs[name]) for name in ("q", "k", "v", "o", "lse")},
        "d_o": _view("do", inputs["do"]),
        "deltas": Buffer(WORKSPACE, FP32, inputs["lse"].span),
    }
    yield _by_element("deltas", {**_rows(problem), **config}, inputs["lse"].size)
    if problem.sink_logit:
        of_sinks: Config = {
            **_answer("dsink_logits", outputs["dsink_logits"]),
            "sink_logits": inputs["sink_logits"].buffer("sink_logits"),
            "accuracy": _bounds(accuracy),
        }
        yield _by_element(
            "sink_gradient",
            {**_rows(problem), **config, **of_sinks},
            inputs["lse"].size,
            "reference",
        )
    if problem.bias == "added":
        remainders = Buffer(WORKSPACE, FP32, inputs["lse"].span, inputs["lse"].span)
        yield _pass(problem, accuracy, "remainders", remainders, config)
        config = config | {"remainders": remainders}
    dbias = {}
    if problem.dbias:
        answer = _answer("dbias", outputs["dbias"])
        dbias = {"dbias": answer["result"], "dbias_allowed": answer["allowed"]}
        yield _by_element("clear", answer, outputs["dbias"].size)
    for name, factors in (("dq", "k"), ("dk", "q"), ("dv", "d_o")):
        own = {
            "of_v": name == "dv",
            "factors": config[factors],
            "allowed": _answer(name, outputs[name])["allowed"],
            **(dbias if name == "dq" else {}),
        }
        yield _pass(problem, accuracy, name, _expected(name, outputs[name]), config | own)


def _pass(problem: Attention, accuracy: Accuracy, name: str, result: Value, more: Config) -> Launch:
    """Sums are in fp64 for fp32. For narrower types, fp32 is accurate enough."""
    real, rows_are_keys = FP64 if problem.dtype == FP32 else FP32, name in ("dk", "dv")
    heads, longest = (problem.h_k, problem.s_k) if rows_are_keys else (problem.h, problem.s)
    width = {"o": problem.d_v, "dv": problem.d_v, "remainders": 1}.get(name, problem.d)
    columns = 128 if width > 64 and real == FP32 else 64
    tiles, chunks = ceil_div(longest, _TILE), ceil_div(width, columns)
    work_tiles = problem.b * heads * tiles * chunks
    config: Config = {
        "Real": real,
        "rows_are_keys": rows_are_keys,
        "columns": columns,
        "tiles": Runtime(tiles),
        "chunks": Runtime(chunks),
        "work_tiles": Runtime(work_tiles, "int64"),
        "result": result,
        "accuracy": _bounds(accuracy),
        **_rows(problem),
        **_scores(problem),
        **more,
    }
    return Launch(
        "attention/reference.hpp",
        "reference_" + {"o": "forward", "remainders": "remainders"}.get(name, "backward"),
        _or_absent(config, *_OPTIONAL),
        min(work_tiles, _MOST_BLOCKS),
        _THREADS,
        shared_bytes=(2 * _TILE + columns) * _ROW_BYTES,
    )


def _bounds(accuracy: Accuracy) -> Config:
    constants = {"deviations": DEVIATIONS, "negligible": NEGLIGIBLE, "absorbing": ABSORBING}
    return {key: Runtime(value, "float") for key, value in (accuracy._asdict() | constants).items()}


def _copy(problem: Attention, name: str, source: str, more: Config) -> Launch:
    tensor = problem.inputs[name]
    config: Config = {
        "of_keys": name in ("k", "v"),
        "tensor_heads": Runtime(tensor.shape[1]),
        "appended": Runtime(getattr(problem, "s_knew", 0)),
        "source": _view(source, tensor),
        **_rows(problem),
        **more,
    }
    return _by_element("copy", _or_absent(config, "fresh", "rotary", "allowed"), tensor.size)


def _by_element(
    entry: str, config: Config, elements: int, header: str = "reference_rows"
) -> Launch:
    blocks = min(ceil_div(elements, 4 * _THREADS), _MOST_BLOCKS)
    return Launch(f"attention/{header}.hpp", f"reference_{entry}", config, blocks, _THREADS)


def _rows(problem: Attention) -> Config:
    inputs = problem.inputs
    config: dict[str, Value] = {
        "is_group": Runtime(int(problem.mode == "group")),
        "batch": Runtime(problem.b),
        "heads": Runtime(problem.h),
        "group": Runtime(problem.h // problem.h_k),
        "queries": Runtime(problem.s),
        "keys": Runtime(problem.s_k),
    }
    for name in ("sequences", "block_table", "cache_batch_idx"):
        config[name] = inputs[name].buffer(name) if name in inputs else None
    if "block_table" in inputs:
        config["pages"] = Runtime(inputs["block_table"].shape[1])
        config["page_size"] = Runtime(inputs["k"].shape[2])
    return config


def _scores(problem: Attention) -> Config:
    mask, inputs = problem.mask, problem.inputs
    config: dict[str, Value] = {
        "scale": Runtime(problem.softmax_scale, "double"),
        "from_bottom": Runtime(int(mask.from_bottom or not mask)),
        "left": Runtime(4 * MAX_LENGTH if mask.left == UNBOUNDED else mask.left),
        "right": Runtime(4 * MAX_LENGTH if mask.right == UNBOUNDED else mask.right),
        "sinks": Runtime(mask.sinks),
    }
    if problem.sink_logit:
        config["sink_logits"] = inputs["sink_logits"].buffer("sink_logits")
    if problem.has_bias_matrix:
        config["bias"] = _view("bias", inputs["bias"])
    elif problem.bias == "alibi":
        config["slopes"] = inputs["slopes"].buffer("slopes")
        config["slopes_apart"] = Runtime(problem.h * (inputs["slopes"].shape[0] > 1), "int64")
    if problem.p_drop:
        config["dropout"] = {
            "seed": Runtime(problem.drop_seed, "uint64"),
            "offset": Runtime(problem.drop_offset, "uint64"),
            "threshold": Runtime(problem.drop_threshold, "uint32"),
            "factor": Runtime(1 / (1 - problem.p_drop), "float"),
        }
    return config


def _view(name: str, tensor: Tensor) -> Config:
    """An axis of length 1 gets the stride 0, so that a bias is shared along it."""
    strides = [it * (length > 1) for it, length in zip(tensor.strides, tensor.shape, strict=True)]
    axes = zip(("batch", "head", "row", "column"), (*strides, 0), strict=False)
    return {
        "tensor": tensor.buffer(name),
        **{axis: Runtime(stride, "int64") for axis, stride in axes},
        "width": Runtime(tensor.shape[-1]),
    }


def _expected(name: str, tensor: Tensor) -> Config:
    return _view(expected_name(name), Tensor(tensor.shape, tensor.strides, FP32))


def _answer(name: str, tensor: Tensor) -> Mapping[str, Buffer]:
    return {
        "result": Buffer(expected_name(name), FP32, tensor.span),
        "allowed": Buffer(allowed_name(name), FP32, tensor.span),
    }


def _or_absent(config: Config, *optional: str) -> Config:
    return {**config, **{key: config.get(key) for key in optional}}


def program_of(launches: Iterable[AnyLaunch], workspace_bytes: int = 0) -> Program:
    return Program(tuple(launch for launch in launches if launch.blocks), workspace_bytes)
