"""What the portable and the Hopper kernels need of a pointwise layer."""

from math import prod
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field

from ckprof.registry.errors import refuse_unless
from ckprof.registry.ops.conv.problem import ConvBwdDataProblem, ConvProblem

PlanarLayoutField = Annotated[
    Literal["NGCHW", "NGCHW/GKYXC"],
    Field(description="Memory order of the activations. A 1x1 filter is the same in both."),
]


class Pointwise(NamedTuple):
    """The source is the activation that is read, and the result is the other one."""

    pixels: int
    """The pixels of one image."""
    source: str
    result: str
    sources: int
    """The source's channels in one group."""
    results: int

    @classmethod
    def of(cls, problem: ConvProblem) -> Self:
        pixels = prod(problem.input)
        if isinstance(problem, ConvBwdDataProblem):
            return cls(pixels, "dy", "dx", problem.k, problem.c)
        return cls(pixels, "x", "y", problem.c, problem.k)


def require_pointwise(problem: ConvProblem) -> None:
    refuse_unless(
        all(axis.is_pointwise for axis in problem.axes), "needs a 1x1 filter, stride 1 and no pads"
    )
