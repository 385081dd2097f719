"""What a kernel of your own needs; see docs/extending.md."""

from ckprof.registry.catalog.own_kernel import Kernel
from ckprof.registry.core.launch import WORKSPACE, Buffer, Launch, Program, Runtime, Work
from ckprof.registry.core.problem import Problem, Tensor
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target

__all__ = [
    "WORKSPACE",
    "Buffer",
    "Kernel",
    "Launch",
    "Problem",
    "Program",
    "Runtime",
    "Target",
    "Tensor",
    "Work",
    "refuse_unless",
]
