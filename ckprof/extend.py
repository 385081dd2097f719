"""The stable public API for kernels and operations of your own.

See docs/guide/any_kernel.md and docs/guide/extending.md.
"""

from ckprof.registry.catalog.own_kernel import Kernel
from ckprof.registry.core.launch import WORKSPACE, Buffer, Config, Launch, Program, Runtime, Work
from ckprof.registry.core.problem import Problem, Tensor
from ckprof.registry.declared.hip import hip_kernel
from ckprof.registry.declared.operation import operation
from ckprof.registry.declared.triton import triton_kernel
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.ops.contraction.problem import ContractionProblem
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvBwdWeightProblem,
    ConvFwdProblem,
)
from ckprof.registry.ops.fmha.problem import BackwardAttention, ForwardAttention
from ckprof.registry.ops.gemm.grouped_problem import GroupedGemmProblem
from ckprof.registry.ops.gemm.problem import GemmProblem
from ckprof.registry.ops.moe.problem import MoeProblem
from ckprof.registry.ops.pool.problem import PoolProblem
from ckprof.registry.ops.scaled_gemm.problem import ScaledGemmProblem

__all__ = [
    "WORKSPACE",
    "BackwardAttention",
    "Buffer",
    "Config",
    "ContractionProblem",
    "ConvBwdDataProblem",
    "ConvBwdWeightProblem",
    "ConvFwdProblem",
    "ForwardAttention",
    "GemmProblem",
    "GroupedGemmProblem",
    "Kernel",
    "Launch",
    "MoeProblem",
    "PoolProblem",
    "Problem",
    "Program",
    "Runtime",
    "ScaledGemmProblem",
    "Target",
    "Tensor",
    "Work",
    "hip_kernel",
    "operation",
    "refuse_unless",
    "triton_kernel",
]
