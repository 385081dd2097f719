"""Copies into and out of the workspace, for tensors that a kernel cannot take as they lie."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ckprof.registry.core.planning import LaunchPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.ops.contraction.matrices import OPERANDS, Matrices
from ckprof.registry.parts.modes import Mode
from ckprof.registry.parts.permute import Permutation, permute_launch


class Staging(NamedTuple):
    """The matrices that a kernel sees, and the launches that it needs around it."""

    matrices: Matrices
    before: tuple[LaunchPlan, ...] = ()
    after: tuple[LaunchPlan, ...] = ()


def staged(
    given: Matrices, along: Mapping[str, str], fits: Callable[[Matrices, str], bool]
) -> Staging:
    """Pack each tensor of `along` that does not fit. K takes the order that copies the least."""
    refuse_unless(all(given.sizes), "leaves an empty reduction to kernels that copy nothing")

    def with_order(leader: str) -> tuple[Matrices, Matrices]:
        packed = ordered = given.ordered(k=(leader,))
        for name, group in along.items():
            packed = packed if fits(ordered, name) else packed.packed(name, group)
        return ordered, packed

    ordered, packed = min(map(with_order, OPERANDS), key=lambda pair: pair[1].workspace_bytes)
    moved = [name for name in along if packed.buffers[name] != ordered.buffers[name]]
    return Staging(
        packed,
        tuple(_permute(ordered, packed, name) for name in moved if name != "e"),
        tuple(_permute(packed, ordered, name) for name in moved if name == "e"),
    )


def _permute(source: Matrices, target: Matrices, name: str) -> LaunchPlan:
    modes = [
        Mode(old.extent, {"source": old.strides[name], "target": new.strides[name]})
        for old, new in zip(source.modes(name), target.modes(name), strict=True)
    ]
    return permute_launch(Permutation.of(modes), source.buffers[name], target.buffers[name])
