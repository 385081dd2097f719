"""References for the mixture of experts. They do not sort the routes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Launch, Program, Runtime
from ckprof.registry.core.problem import Array
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.parts.vectors import widest_vector

if TYPE_CHECKING:
    from ckprof.registry.ops.moe.problem import MoeProblem

_THREADS = 128
_MOST_BLOCKS = 2**20


def reference(problem: "MoeProblem", inputs: Mapping[str, Array]) -> Array:
    results = np.zeros((problem.tokens, problem.top_k, problem.n))
    for expert in range(problem.experts):
        routes = np.nonzero(inputs["expert_ids"] == expert)
        rows = inputs["a"][routes if problem.combine else routes[0]].astype(np.float64)
        results[routes] = rows @ inputs["b"][expert].astype(np.float64)
        if problem.routing_weights:
            results[routes] *= inputs["routing_weights"][routes][:, None]
    return results.sum(axis=1) if problem.combine else results


def reference_program(problem: "MoeProblem") -> Program:
    if not problem.c.size:
        return Program(())
    rows = problem.c.size // problem.n
    _, k_stride, n_stride = problem.b.strides
    pieces = rows * ceil_div(problem.n, _THREADS)
    sizes = {"rows": rows, "pieces": pieces, "k_stride": k_stride, "n_stride": n_stride}
    config: Config = {
        **problem.buffers,
        "routing_weights": problem.buffers.get("routing_weights"),
        "c": Buffer("c", FP32, problem.c.size),
        "combine": problem.combine,
        "vector": widest_vector(problem.dtype, problem.k or 1) if k_stride == 1 else 1,
        **{name: Runtime(getattr(problem, name)) for name in ("experts", "top_k", "n", "k")},
        **{name: Runtime(size, "int64") for name, size in sizes.items()},
    }
    blocks = min(pieces, _MOST_BLOCKS)
    return Program((Launch("moe/reference.hpp", "reference_moe", config, blocks, _THREADS),))
