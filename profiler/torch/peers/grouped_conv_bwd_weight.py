"""Backward weight by cuDNN or MIOpen."""

from collections.abc import Mapping
from typing import Any

from ckprof.profiler.torch.peers.base import Call
from ckprof.profiler.torch.peers.convolution import Convolution
from ckprof.registry.ops.conv.problem import ConvProblem


def prepare(problem: ConvProblem, tensors: Mapping[str, Any]) -> Call:
    conv = Convolution(problem, tensors)
    return conv.call(lambda: conv.backward(1))
