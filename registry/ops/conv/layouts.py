"""Other layouts than NHWGC. Inputs are transposed into the workspace, and outputs out of it."""

from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import NamedTuple

from ckprof.registry.core.launch import Buffer
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.model import cached
from ckprof.registry.ops.conv.channels import plan_on_padded_channels
from ckprof.registry.ops.conv.patches import Conv, with_joined_pixels
from ckprof.registry.ops.conv.problem import ConvProblem
from ckprof.registry.parts.permute import Permutation, permute_launch
from ckprof.registry.parts.workspace import Workspace, relocated

# This batch decides what is compiled for every batch. It is odd, so that no alignment relies on it.
_HUGE_BATCH = 2**31 - 1


class _Swap(NamedTuple):
    """Turns [matrices, rows, columns, run] into [matrices, columns, rows, run]."""

    matrices: int
    rows: int
    columns: int
    run: int = 1

    @property
    def undone(self) -> "_Swap":
        return self._replace(rows=self.columns, columns=self.rows)


def plan_in_nhwgc(
    problem: Conv,
    plan: Callable[[Conv], ProgramPlan],
    *,
    joins_pixels: bool = True,
    pads_channels: bool = False,
    in_place: tuple[str, ...] = (),
) -> ProgramPlan:
    """Put the transpositions around the `plan` of a kernel that knows only NHWGC.

    With `joins_pixels`, the kernel sees a patch embedding `with_joined_pixels`. With
    `pads_channels`, it sees a wide layer's channels rounded up to whole vectors. The kernel
    reaches the tensors named `in_place` in their own layout.
    """
    native = _in_nhwgc(problem)
    seen = with_joined_pixels(native) if joins_pixels else native
    inner = plan_on_padded_channels(seen, plan) if pads_channels else plan(seen)
    if native is problem:
        return inner
    before, after, copies, workspace_bytes = _transpositions(
        problem, inner.workspace_bytes, in_place
    )
    launches = (relocated(launch, copies) for launch in inner.launches)
    return ProgramPlan((*before, *launches, *after), workspace_bytes)


@cached
def _in_nhwgc(problem: Conv) -> Conv:
    return problem if problem.layout == "NHWGC" else problem.model_copy(update={"layout": "NHWGC"})


def _transpositions(
    problem: ConvProblem, used_bytes: int, in_place: tuple[str, ...]
) -> tuple[list[LaunchPlan], list[LaunchPlan], dict[str, Buffer], int]:
    """The launches before and after the kernel, the copies, and the size of the whole workspace."""
    workspace = Workspace(used_bytes)
    before: list[LaunchPlan] = []
    after: list[LaunchPlan] = []
    copies: dict[str, Buffer] = {}
    for name, tensor in problem.tensors.items():
        outer = Buffer(name, tensor.element, tensor.size)
        role = name.removeprefix("d")
        swaps = _swaps(problem, role, problem.n), _swaps(problem, role, _HUGE_BATCH)
        for swap, huge in zip(*swaps, strict=True):
            if name in in_place or not tensor.size or 1 in (huge.rows, huge.columns):
                continue
            inner = workspace.take(tensor.element, tensor.size)
            if name in problem.inputs:
                before.append(_launch(swap, huge, outer, inner))
            else:
                after.insert(0, _launch(swap.undone, huge.undone, inner, outer))
            copies[name] = outer = inner
    return before, after, copies, workspace.size_bytes


def _swaps(problem: ConvProblem, role: str, n: int) -> list[_Swap]:
    """The transpositions that lead from a tensor's own order to NHWGC's, for a batch of `n`."""
    g = problem.g
    if role == "w" and problem.orders.weights == "GKC*":
        return [_Swap(g * problem.k, problem.c, prod(problem.filter))]
    if role not in ("x", "y"):
        return []
    channels, extents = (problem.c, problem.input) if role == "x" else (problem.k, problem.output)
    pixels = prod(extents)
    channels_last = _Swap(n, g * channels, pixels)
    return {
        "GN*C": [_Swap(1, g, n * pixels, channels)],
        "NGC*": [channels_last],
        "GNC*": [_Swap(1, g, n, channels * pixels), channels_last],
    }[problem.orders.activations]


# All instances need the same launches for one problem.
@lru_cache(maxsize=128)
def _launch(swap: _Swap, huge: _Swap, source: Buffer, target: Buffer) -> LaunchPlan:
    transposing = Permutation.transposing
    return permute_launch(transposing(*swap), source, target, transposing(*huge))
