"""Where a check plants Inf and NaN, to find a kernel that multiplies foreign data by zero."""

from collections.abc import Iterator
from math import inf, nan
from typing import NamedTuple

import numpy as np

from ckprof.registry.core.problem import Problem, Sites, Tensor
from ckprof.registry.hardware.dtypes import DType

_MOST_PLANTS = 16
"""The limit for each of a problem's `Sites`."""
_VALUES = (inf, nan, -inf)


class Plant(NamedTuple):
    """One number of an input. A type that has no infinity holds NaN in its place."""

    name: str
    offset: int
    """It is counted in real numbers, of which a complex element has two."""
    value: float


def plants_for(problem: Problem, seed: int) -> list[Plant]:
    """The list is empty if there is nothing to plant, and the check then has no such pass."""
    random, tensors = np.random.default_rng(seed), problem.inputs
    return [
        plant
        for sites in _usable_sites(problem)
        for plant in _plants(sites, tensors[sites.name], _count(problem, sites, tensors), random)
    ]


def has_plants(problem: Problem) -> bool:
    tensors = problem.inputs
    return any(_count(problem, sites, tensors) for sites in _usable_sites(problem))


def _usable_sites(problem: Problem) -> list[Sites]:
    if problem.bounded_reference(second=False):
        return []
    tensors = problem.inputs
    return [
        sites
        for sites in problem.planting_sites()
        if _has_nan(tensors[sites.name].element) and all(sites.indices)
    ]


def _has_nan(dtype: DType) -> bool:
    return not (dtype.is_integer or dtype.holds)


def _count(problem: Problem, sites: Sites, tensors: dict[str, Tensor]) -> int:
    """How many values to plant: enough to spoil about a quarter of the outputs.

    That is at least one, unless one would spoil more than half of them.
    """
    if not sites.are_read:
        return _MOST_PLANTS
    # An operand consists of lines along the reduction, and a plant spoils the outputs of one line.
    lines = tensors[sites.name].distinct // max(problem.reduction_length, 1)
    return min(max(lines // 4, 1), _MOST_PLANTS) if lines > 1 else 0


def _plants(
    sites: Sites, tensor: Tensor, count: int, random: np.random.Generator
) -> Iterator[Plant]:
    """Of every three, one starts a run of memory, one ends a run, and one lies anywhere.

    A kernel that reads past the end of a row, a group or an image meets the start of the next. The
    runs grow by an axis each time, up to the whole tensor.
    """
    pairs = zip(tensor.strides, sites.indices, strict=True)
    axes = sorted(pairs, key=lambda axis: (len(axis[1]) == 1, axis[0]))
    free_axes = max(sum(len(indices) > 1 for indices in sites.indices), 1)
    for number in range(count):
        turn, kind = divmod(number, 3)
        run_axes = 0 if kind == 2 else 1 + turn % free_axes
        offset = 0
        for position, (stride, indices) in enumerate(axes):
            choices = indices[::-1] if kind else indices
            if position < run_axes:
                choices = choices[:1]
            elif position == run_axes and run_axes:  # Leave the run a neighbour on that side.
                choices = choices[1:] or choices
            offset += stride * choices[int(random.integers(len(choices)))]
        if tensor.element.is_complex:
            offset = 2 * offset + number % 2
        yield Plant(sites.name, offset, _VALUES[(turn + kind) % 3])
