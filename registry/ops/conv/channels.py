"""Channel counts that are no multiple of 16 bytes. Such a layer runs on zero-padded copies."""

from collections.abc import Callable
from math import prod

from ckprof.registry.arithmetic import round_up
from ckprof.registry.core.launch import Buffer
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.model import cached
from ckprof.registry.ops.conv.patches import Conv
from ckprof.registry.ops.conv.problem import ConvProblem
from ckprof.registry.parts.pad import Matrices, pad_launch
from ckprof.registry.parts.vectors import widest_vector
from ckprof.registry.parts.workspace import Workspace, relocated

# Narrower groups would gain too many zeros, and the direct kernels serve them.
_FEWEST_VECTORS = 2


def plan_on_padded_channels(problem: Conv, plan: Callable[[Conv], ProgramPlan]) -> ProgramPlan:
    """Put the copies around the `plan` of an NHWGC kernel that needs whole vectors of channels.

    The added channels of every input are zero, so they add nothing to a result, not even a NaN.
    """
    padded = _with_padded_channels(problem)
    inner = plan(padded)
    if padded is problem:
        return inner
    workspace = Workspace(inner.workspace_bytes)
    before: list[LaunchPlan] = []
    after: list[LaunchPlan] = []
    copies: dict[str, Buffer] = {}
    for name, tensor in problem.tensors.items():
        given, wide = _matrices(problem, name), _matrices(padded, name)
        if given == wide:
            continue
        outer, copies[name] = tensor.buffer(name), workspace.take(tensor.element, wide.size)
        if name in problem.inputs:
            before.append(pad_launch(outer, given, copies[name], wide))
        else:
            after.append(pad_launch(copies[name], wide, outer, given))
    launches = (relocated(launch, copies) for launch in inner.launches)
    return ProgramPlan((*before, *launches, *after), workspace.size_bytes)


@cached
def _with_padded_channels(problem: Conv) -> Conv:
    vector = widest_vector(problem.dtype)
    odd = {name: size for name, size in (("k", problem.k), ("c", problem.c)) if size % vector}
    if not odd or min(odd.values()) < _FEWEST_VECTORS * vector:
        return problem
    return problem.model_copy(update={name: round_up(it, vector) for name, it in odd.items()})


def _matrices(problem: ConvProblem, name: str) -> Matrices:
    """A tensor as matrices whose lines are one group's channels."""
    g, n = problem.g, problem.n
    shapes = {
        "x": (1, n * prod(problem.input) * g, problem.c),
        "y": (1, n * prod(problem.output) * g, problem.k),
        "w": (g, problem.k * prod(problem.filter), problem.c),
        "bias": (1, g, problem.k),
    }
    return Matrices.packed(*shapes[name.removeprefix("d")])
