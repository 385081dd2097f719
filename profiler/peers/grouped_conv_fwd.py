"""Forward convolution by cuDNN or MIOpen."""

from collections.abc import Mapping
from typing import Any

import torch

from ckprof.profiler.peers.base import Call
from ckprof.profiler.peers.convolution import Convolution
from ckprof.registry.conv.problem import ConvProblem


def prepare(problem: ConvProblem, tensors: Mapping[str, Any]) -> Call:
    conv = Convolution(problem, tensors)
    return conv.call(lambda: torch.ops.aten.convolution(conv.x, conv.w, *conv.arguments))
