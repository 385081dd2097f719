"""A layer in terms of sources and results, and how a block's threads divide its work."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from ckprof.registry.core.launch import Work
from ckprof.registry.core.planning import Part
from ckprof.registry.errors import refuse_unless
from ckprof.registry.model import cached
from ckprof.registry.ops.conv.halo.box import Extents, Pixels
from ckprof.registry.ops.conv.halo.stencil import StencilAxis
from ckprof.registry.ops.conv.problem import ConvBwdDataProblem, ConvProblem

# Phases, taps and the halo are unrolled. These limits keep the code and the compile time small.
_MOST_PHASES = 16
_MOST_HALO = 32


@dataclass(frozen=True)
class Layer:
    """A problem in terms of sources and results. Only backward data is `transposed`: dy to dx."""

    problem: ConvProblem
    transposed: bool
    axes: tuple[StencilAxis, ...]
    sources: int
    """The source channels of one group."""
    results: int

    @property
    def row_weights(self) -> int:
        """The weights of one output channel."""
        return prod(self.problem.filter) * self.problem.c


@cached
def layer_of(problem: ConvProblem) -> Layer:
    """Refuses a problem whose taps and stride phases are too many to unroll."""
    transposed = isinstance(problem, ConvBwdDataProblem)
    axes = tuple(map(StencilAxis.backward if transposed else StencilAxis.forward, problem.volume))
    refuse_unless(prod(problem.strides) <= _MOST_PHASES, "too many stride phases to unroll")
    refuse_unless(max(axis.halo for axis in axes) <= _MOST_HALO, "the halo is too wide")
    channels = (problem.k, problem.c) if transposed else (problem.c, problem.k)
    return Layer(problem, transposed, axes, *channels)


class Partition(NamedTuple):
    """How a micro-kernel divides one layer's work among the threads of a block."""

    layer: Layer
    parts: tuple[Part, ...]
    """The members of the config that only this kernel has."""
    groups: int
    """The groups in a slab."""
    patch: Extents
    rows: StencilAxis
    """The part of the height that is unrolled. `columns` is the same for the width."""
    columns: StencilAxis
    row_turns: int
    """A patch's rows of results are computed in this many turns, to save registers."""
    slots: int
    """The most patches that a block works on at once."""
    slot_granule: int
    """Slots are used in multiples of this, such as the rows of a matrix instruction."""
    granule_threads: int
    """The threads that work on `slot_granule` slots."""
    source: Pixels
    result: Pixels
    registers: int
    """One thread's registers for weights, sums and operands."""
    patch_work: Work
    """The cost of one patch of one slab."""
    resident_weight_bytes: int = 0
    """Shared memory for weights that stay there."""
    staged_weight_bytes: int = 0
    """Shared memory for weights on their way to registers."""
    can_gather: bool = False
    """Whether threads can load their weights from `w` if there is no room to stage them."""
    read_ahead_registers: int = 0
    """What it costs to read each line of a patch one line early, or 0 if that does not help."""
    rows_side_by_side: bool = False
    """Whether neighbouring threads read neighbouring rows, rather than neighbouring patches."""
    width_granule: int = 1
    """A tile's width is a multiple of this."""
