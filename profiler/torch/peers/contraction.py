"""Contraction by `torch.einsum`, whose result is then given E's layout."""

from collections.abc import Mapping
from typing import Any

import torch

from ckprof.profiler.runtime.arrays import same_layout
from ckprof.profiler.torch.peers.base import Call, Library
from ckprof.registry.errors import refuse_unless
from ckprof.registry.ops.contraction.problem import ContractionProblem


def prepare(problem: ContractionProblem, tensors: Mapping[str, Any]) -> Call:
    refuse_unless(problem.compute_type == "native", "torch.einsum has no compute type")
    torch.backends.cuda.matmul.allow_tf32 = False
    layout = problem.tensor("e")

    def run() -> dict[str, Any]:
        result = torch.einsum(problem.einsum, tensors["a"], tensors["b"])
        if problem.alpha != 1:
            result = result.mul_(problem.alpha)
        if problem.beta:
            return {"e": torch.add(result, tensors["d"], alpha=problem.beta, out=tensors["e"])}
        return {"e": result if same_layout(layout, result.stride()) else tensors["e"].copy_(result)}

    return Call("torch.einsum", run)


PEERS = (Library("contraction", prepare),)
