"""The weights of forward convolution and backward data, as TMA reads them."""

from math import prod
from typing import NamedTuple

from ckprof.registry.core.launch import Buffer
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.hardware.dtypes import TF32
from ckprof.registry.mainloops.tma import Mapped, mapped
from ckprof.registry.model import cached
from ckprof.registry.ops.conv.problem import ConvBwdDataProblem, ConvProblem
from ckprof.registry.parts.permute import Permutation, permute_launch
from ckprof.registry.parts.workspace import Workspace


class Weights(NamedTuple):
    """A tensor map whose axes are two kinds of channels, the taps and the groups."""

    tensor: Mapped
    before: tuple[LaunchPlan, ...] = ()
    workspace_bytes: int = 0

    def ahead_of(self, launches: tuple[LaunchPlan, ...]) -> ProgramPlan:
        return ProgramPlan((*self.before, *launches), self.workspace_bytes)


@cached
def weights_of(problem: ConvProblem) -> Weights:
    """Backward data sums over K. In tf32, wgmma needs that axis contiguous, so it gets a copy."""
    g, k, c, taps = problem.g, problem.k, problem.c, prod(problem.filter)
    w, groups = Buffer("w", problem.dtype, problem.w.size), (g, k * taps * c)
    if problem.dtype != TF32 or not isinstance(problem, ConvBwdDataProblem):
        return Weights(mapped(w, [(c, 1), (k, taps * c), (taps, c), groups]))
    workspace = Workspace()
    copy = workspace.take(TF32, w.size)
    transposing = permute_launch(Permutation.transposing(g, k, taps * c, 1), w, copy)
    tensor = mapped(copy, [(k, 1), (c, k), (taps, c * k), groups])
    return Weights(tensor, (transposing,), workspace.size_bytes)
