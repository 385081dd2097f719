"""References for the mixture of experts. They do not sort the routes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Launch, Program, Runtime
from ckprof.registry.core.problem import Array
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.ops.scaled_gemm.reference import times_scales
from ckprof.registry.parts.vectors import widest_vector
from ckprof.registry.parts.workspace import Workspace

if TYPE_CHECKING:
    from ckprof.registry.ops.moe.problem import MoeProblem

_THREADS = 128
_MOST_BLOCKS = 2**20


def reference(problem: "MoeProblem", inputs: Mapping[str, Array]) -> Array:
    results = np.zeros((problem.tokens, problem.top_k, problem.n))
    a, scales = inputs["a"].astype(np.float64), problem.scales
    if problem.a_dtype:
        a = _after_quantising(problem, a)
    elif "a" in scales and a.size:
        factors = inputs["a_scale"].reshape(scales["a"].tensor.shape)
        a = times_scales(a.reshape(-1, problem.k), scales["a"], factors).reshape(a.shape)
    for expert in range(problem.experts):
        routes = np.nonzero(inputs["expert_ids"] == expert)
        b = inputs["b"][expert].astype(np.float64)
        if "b" in scales:
            b = times_scales(b, scales["b"], inputs["b_scale"][expert])
        results[routes] = a[routes if problem.combine else routes[0]] @ b
        if problem.routing_weights:
            results[routes] *= inputs["routing_weights"][routes][:, None]
    if problem.combine:
        return np.asarray(results.sum(axis=1))
    activated = problem.activation_function.reference(results[..., : problem.width], {})
    return np.asarray(activated * results[..., problem.width :] if problem.gated else activated)


def _after_quantising(problem: "MoeProblem", a: Array) -> Array:
    """The values that A stands for once each block has been rounded to fp8, under its scale."""
    depth, limit = problem.scales["a"].depth or problem.k, problem.largest_fp8
    for first in range(0, problem.k, depth or 1):
        block = a[..., first : first + depth]
        largest = np.abs(block).max(axis=-1, keepdims=True)
        scale = np.exp2(np.ceil(np.log2((largest / limit).clip(2.0**-126))))
        block[...] = (block / scale).astype(problem.dtype.numpy).astype(np.float64) * scale
    return a


def reference_program(problem: "MoeProblem") -> Program:
    if not problem.c.size:
        return Program(())
    if not (problem.a_dtype and problem.k):
        return Program((_multiplying(problem),))
    # fp32 holds every value that a quantised element stands for.
    values, scales = Workspace().take(FP32, problem.a.size), problem.scales["a"]
    config: Config = {
        "a": problem.buffers["a"],
        "values": values,
        "Narrow": problem.dtype,
        "largest": problem.largest_fp8,
        "k": Runtime(problem.k),
        "depth": Runtime(scales.depth or problem.k),
        "steps": Runtime(scales.steps),
        "count": Runtime(scales.tensor.size, "int64"),
    }
    blocks = ceil_div(scales.tensor.size, _THREADS)
    quantise = Launch("moe/reference.hpp", "reference_quantise", config, blocks, _THREADS)
    return Program((quantise, _multiplying(problem, values)), values.size * FP32.bytes)


def _multiplying(problem: "MoeProblem", values_of_a: Buffer | None = None) -> Launch:
    a = values_of_a or problem.buffers["a"]
    rows = problem.c.size // problem.width
    _, k_stride, n_stride = problem.b.strides
    pieces = rows * ceil_div(problem.width, _THREADS)
    sizes = {"rows": rows, "pieces": pieces, "k_stride": k_stride, "n_stride": n_stride}
    config: Config = {
        **problem.buffers,
        "routing_weights": problem.buffers.get("routing_weights"),
        "c": Buffer("c", FP32, problem.c.size),
        **problem.scales.config(),
        **({"a": a, "a_scale": None} if problem.a_dtype else {}),
        "combine": problem.combine,
        "gated": problem.gated,
        **{name: problem.activation == name for name in ("silu", "gelu")},
        "vector": widest_vector(a.dtype, problem.k or 1) if k_stride == 1 else 1,
        **{name: Runtime(getattr(problem, name)) for name in ("experts", "top_k", "n", "k")},
        **{name: Runtime(size, "int64") for name, size in sizes.items()},
    }
    blocks = min(pieces, _MOST_BLOCKS)
    return Launch("moe/reference.hpp", "reference_moe", config, blocks, _THREADS)
