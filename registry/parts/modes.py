"""Axes that are made of several modes of a tensor, for `kernels/tile/modes.hpp`."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from math import inf, prod
from typing import NamedTuple

from ckprof.registry.core.launch import Config, Runtime
from ckprof.registry.parts.divisor import divisor

MOST_MODES = 6
_MOST_BAKED_MODES = 3


class Mode(NamedTuple):
    """One index, with its stride in each tensor. A tensor that lacks it has the stride 0."""

    extent: int
    strides: Mapping[str, int]


class Run(NamedTuple):
    """Modes that continue one another in a tensor, and so act as one."""

    extent: int
    stride: int


def copied_modes(axes: Iterable[tuple[int, int, int]]) -> list[Mode]:
    """The modes of a copy. Each axis has an extent, and strides in the source and the target."""
    return [Mode(size, {"source": old, "target": new}) for size, old, new in axes if size > 1]


def size_of(modes: Iterable[Mode]) -> int:
    return prod([mode.extent for mode in modes])


def by_stride(modes: Iterable[Mode], name: str) -> tuple[Mode, ...]:
    return tuple(sorted(modes, key=lambda mode: mode.strides[name] or inf))


def runs_of(modes: Sequence[Mode], name: str, like: Sequence[Mode] = ()) -> list[Run]:
    """Join the modes that continue one another in tensor `name`, or those that do in `like`."""
    runs = [Run(modes[0].extent, modes[0].strides[name]) if modes else Run(1, 1)]
    for mode, (before, after) in zip(modes[1:], pairwise(like or modes), strict=True):
        if after.strides[name] == before.extent * before.strides[name]:
            runs[-1] = Run(runs[-1].extent * mode.extent, runs[-1].stride)
        else:
            runs.append(Run(mode.extent, mode.strides[name]))
    return runs


def widest_along(along: Sequence[Run], others: Iterable[Run], most: int) -> int:
    """The most neighbouring elements that one aligned access can take."""
    first, *rest = along
    sizes = [first.extent, *(run.stride for run in (*rest, *others) if run.extent > 1), most]
    return min(size & -size for size in sizes if size) if first.stride == 1 else 1


def axis_config(runs: Sequence[Run], *, any_rank: bool = False, index_bits: int = 32) -> Config:
    """An axis for `offset_along`. With `any_rank`, the number of runs is not compiled in."""
    baked = len(runs) <= _MOST_BAKED_MODES and not any_rank
    # One mode may have been split in two.
    capacity = len(runs) if baked else max(len(runs), MOST_MODES + 1)
    modes = tuple(
        {
            "extent": divisor(extent or 1, baked=False)
            if index_bits == 32
            else Runtime(extent, "int64"),
            "stride": Runtime(stride, "int64"),
        }
        for extent, stride in (*runs, *[Run(1, 0)] * (capacity - len(runs)))
    )
    return {"baked": baked, "count": capacity if baked else Runtime(len(runs)), "modes": modes}
