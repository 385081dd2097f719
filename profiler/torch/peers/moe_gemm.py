"""The mixture of experts as a loop of BLAS calls, between one gather and one scatter.

The routing is sorted beforehand, which a real layer could not do. That favours the peer. Scales are
treated as the peer of scaled GEMM treats them, and the library's name says how. An A of 16
bits is converted to fp8 beforehand too.
"""

from collections.abc import Mapping
from typing import Any

import torch

from ckprof.profiler.torch.peers.base import Call, Library
from ckprof.profiler.torch.peers.blas import blas_library
from ckprof.profiler.torch.peers.scaled_gemm import scaled_lines
from ckprof.registry.ops.moe.problem import MoeProblem

_ACTIVATIONS = {"silu": torch.ops.aten.silu_, "gelu": torch.ops.aten.gelu_}


def prepare(problem: MoeProblem, tensors: Mapping[str, Any]) -> Call:
    a, b, c = tensors["a"].flatten(0, -2), tensors["b"], tensors["c"]
    library, same_answer = f"{blas_library(problem.dtype)}, in a loop", True
    if problem.dtype.is_integer:
        a = scaled_lines(a.float(), problem.scales.get("a"), tensors).to(c.dtype)
        b = scaled_lines(b.mT.float(), problem.scales.get("b"), tensors).to(c.dtype).mT
        library = f"{blas_library(problem.output_type)} in {problem.output_type}, unpacked before"
    elif problem.scales:
        a = a.to(b.dtype)
        library, same_answer = f"{library}, without scales", False

    ids = tensors["expert_ids"].flatten()
    order = ids.argsort(stable=True)
    sources, places = order if problem.combine else order // problem.top_k, order.argsort()
    counts = ids.bincount(minlength=problem.experts).tolist()
    rows = a.new_empty(problem.routes, problem.k)
    results = c.new_empty(problem.routes, problem.n)
    groups = [
        g for g in zip(rows.split(counts), b, results.split(counts), strict=True) if len(g[0])
    ]
    by_route = torch.empty_like(results) if problem.combine or problem.gated else c.flatten(0, 1)
    gate, up = by_route[:, : problem.width], by_route[:, problem.width :]
    one = torch.ones((), device=c.device)

    def run() -> dict[str, Any]:
        torch.index_select(a, 0, sources, out=rows)
        for left, right, out in groups:
            if problem.dtype.is_fp8:
                torch._scaled_mm(left, right, one, one, out_dtype=c.dtype, out=out)
            else:
                torch.mm(left, right, out=out)
        torch.index_select(results, 0, places, out=by_route)
        if problem.routing_weights:
            by_route.mul_(tensors["routing_weights"].view(-1, 1))
        if problem.activation != "none":
            _ACTIVATIONS[problem.activation](gate)
        if problem.gated:
            torch.mul(gate, up, out=c.flatten(0, 1))
        if problem.combine:
            torch.sum(by_route.view(problem.tokens, problem.top_k, -1), dim=1, out=c)
        return {"c": c}

    return Call(library, run, same_answer)


PEERS = (Library("moe_gemm", prepare),)
