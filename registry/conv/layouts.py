"""Other layouts than NHWGC, by transposing through the workspace."""

from ckprof.registry.conv.problem import ConvProblem
from ckprof.registry.errors import UnsupportedError
from ckprof.registry.launch import Program


def transposed_around(program: Program, native: ConvProblem, problem: ConvProblem) -> Program:
    raise UnsupportedError("only NHWGC is built")
