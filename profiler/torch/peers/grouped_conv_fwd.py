"""Forward convolution by cuDNN or MIOpen."""

from collections.abc import Mapping
from typing import Any

import torch

from ckprof.profiler.torch.peers.base import Call
from ckprof.profiler.torch.peers.convolution import Convolution
from ckprof.registry.ops.conv.problem import ConvProblem


def prepare(problem: ConvProblem, tensors: Mapping[str, Any]) -> Call:
    conv = Convolution(problem, tensors)
    limits = problem.fused.scalars

    def compute() -> Any:
        y = torch.ops.aten.convolution(conv.x, conv.w, *conv.arguments)
        return y.clamp_(limits["floor"], limits["ceiling"]) if limits else y

    call = conv.call(compute)
    return call._replace(library=f"{call.library} and PyTorch's calls") if limits else call
