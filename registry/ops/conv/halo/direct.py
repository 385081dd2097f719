"""The direct kernels of forward convolution and backward data, for narrow groups and stems."""

from dataclasses import dataclass
from math import gcd, prod
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div, require_multiple
from ckprof.registry.core.launch import Config, Work
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.atoms import ATOMS, Atom, AtomField
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.instructions import matrix_efficiency, require_atom
from ckprof.registry.ops.conv.halo.box import spread_pixels
from ckprof.registry.ops.conv.halo.direct_mma import (
    DirectMma,
    FoldedField,
    GroupSet,
    StripField,
    pixel_read_bytes,
)
from ckprof.registry.ops.conv.halo.instance import HALO_IDENTITY, HaloInstance
from ckprof.registry.ops.conv.halo.layer import Layer, Partition
from ckprof.registry.ops.conv.halo.stencil import StencilAxis
from ckprof.registry.ops.conv.problem import ConvBwdDataProblem, ConvFwdProblem
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector

_MOST_UNROLLED_PRODUCTS = 2000
# If a lane has at most this many sums, it computes all vertical stride phases in one turn.
_FEW_SUMS = 64
# With the direct epilogue, a compiled kernel needs about this many more registers for each row of a
# further stride phase, and for each tap beyond the ninth.
_CROWDING_REGISTERS = 4
_COARSEST_GRANULE = 4

_IDENTITY = (
    "dtype",
    "layout",
    *HALO_IDENTITY,
    "atom",
    "strip",
    "folded",
    "wave_channels",
    "weights",
)
WaveChannelsField = Annotated[
    int,
    Field(
        ge=4, le=128, description="Result channels that one wave computes and holds the weights of."
    ),
]
WeightsField = Annotated[
    Literal["registers", "shared"],
    Field(
        description="Where the weights stay. Shared memory holds more, but each patch reads them."
    ),
]


@dataclass(frozen=True)
class _Direct:
    """The micro-kernel of `kernels/conv/direct.hpp`."""

    mma: DirectMma
    wave_channels: int
    shared_weights: bool

    @property
    def summary(self) -> str:
        return self.mma.summary(self.wave_channels, " sw" * self.shared_weights)

    def validate(self) -> None:
        self.mma.validate()
        atom = self.mma.atom
        require_multiple("wave_channels", self.wave_channels, of=atom.tile[1], because=str(atom))

    def require_target(self, target: Target) -> None:
        require_atom(self.mma.atom, target)

    def partition(self, layer: Layer, target: Target) -> Partition:
        loop, atom, problem = self.mma.loop, self.mma.atom, layer.problem
        size, is_direct = loop.element.bytes, loop.pipeline.epilogue == "direct"
        merged = self.mma.merge(layer, self.wave_channels, layer.sources)
        folds_results = self.mma.folded and layer.transposed
        refuse_unless(not (folds_results and is_direct), "folding dx needs shuffle")
        set_waves = ceil_div(merged.results, self.wave_channels)
        sets = self.mma.sets_per_slab(merged, set_waves)
        channel_waves = sets * set_waves

        depth, height, _ = layer.axes
        patch, (rows, columns) = self.mma.patch(layer), atom.tile
        whole, rest = divmod(merged.sources, atom.k)
        tail = _tail_atom(atom, loop.element, rest, target)
        reduced = whole * atom.k + (tail.k if rest else 0)
        taps = depth.filter * height.filter * merged.columns.filter
        repeats = self.wave_channels // columns
        refuse_unless(
            taps * ceil_div(reduced, atom.k) * repeats * patch.height <= _MOST_UNROLLED_PRODUCTS,
            "too many products to unroll",
        )

        # These numbers count the elements of one wave.
        weights = taps * reduced * self.wave_channels
        sums = patch.height * merged.columns.result_step * rows * self.wave_channels
        shared = self.shared_weights
        together = shared and sums * height.result_step <= _FEW_SUMS * atom.wave_size
        turns = 1 if together else height.result_step
        sums *= height.result_step // turns
        held = (
            height.filter * merged.columns.result_step * atom.k * self.wave_channels
            if shared
            else weights
        )
        operands = (held + 3 * rows * atom.k) * size * atom.a_repeat // 4

        reads = depth.filter * height.reads(patch.height, turns) * merged.columns.reads(1) * reduced
        groups = sets * merged.merged_groups
        row_bytes = spread_pixels(layer.row_weights * size, WIDEST_ACCESS_BYTES)
        products = height.products(patch.height) * weights // height.filter
        # Weights in shared memory are read column by column, and the sources follow that order.
        line = height.reads(patch.height) if shared else merged.columns.reads(1)
        fragment_bytes = rows * atom.k * size * atom.a_repeat
        phases = prod(axis.result_step for axis in layer.axes)
        further_taps = max(height.filter * merged.columns.filter - 9, 0)
        crowding = ((phases - 1) * patch.height + further_taps) * is_direct
        return Partition(
            layer=merged.layer,
            parts=(merged, _Members(self, merged, sets, tail, row_bytes)),
            groups=groups,
            patch=patch,
            rows=height,
            columns=merged.columns,
            row_turns=turns,
            slots=loop.waves // channel_waves * rows,
            slot_granule=rows,
            granule_threads=channel_waves * atom.wave_size,
            source=merged.source_pixels(
                sets, pixel_read_bytes(atom if whole else tail, loop.element, target)
            ),
            result=merged.staged_pixels(sets, atom, self.wave_channels),
            registers=(operands + sums) // atom.wave_size + _CROWDING_REGISTERS * crowding,
            patch_work=Work(
                dtype=loop.element,
                matrix_flop=2 * products * channel_waves,
                matrix_efficiency=matrix_efficiency(atom, target),
                instructions=2 * phases * patch.height * groups * layer.results,
                shared_bytes=(reads + shared * weights / rows) * channel_waves * size,
            ),
            resident_weight_bytes=shared * weights * channel_waves * size * atom.a_repeat,
            staged_weight_bytes=0 if shared else groups * problem.k * row_bytes,
            can_gather=not shared,
            read_ahead_registers=line * fragment_bytes // (4 * atom.wave_size),
            width_granule=1 if atom.lanes == "quads" else _width_granule(height, patch.height),
        )


def _width_granule(rows: StencilAxis, patch_height: int) -> int:
    """The widths at which a row pitch can keep lanes apart that wrap to the next row of patches.

    That wrap moves by a patch's rows, so with an even number of them it reaches only every second
    or fourth position in AMD's banks. A coarser granule would add too many cells to be worth it.
    """
    granule = gcd(patch_height * rows.source_step, 2 * _COARSEST_GRANULE)
    return granule if patch_height < rows.cells and granule <= _COARSEST_GRANULE else 1


def _tail_atom(atom: Atom, dtype: DType, remainder: int, target: Target) -> Atom:
    """The instruction with the smallest k that covers `remainder`, and has the tile of `atom`."""
    suitable = (
        other
        for other in (ATOMS[name] for name in target.atoms)
        if other.tile == atom.tile
        and other.group_waves == 1
        and dtype in other.dtypes
        and other.k >= remainder
    )
    return min(suitable, key=lambda other: other.k)


class _Members(NamedTuple):
    micro: _Direct
    merged: GroupSet
    slab_sets: int
    tail_atom: Atom
    staged_row_bytes: int

    def config(self) -> Config:
        micro, merged, layer = self.micro, self.merged, self.merged.layer
        atom, problem, dtype = micro.mma.atom, layer.problem, layer.problem.dtype
        repeats = micro.wave_channels // atom.tile[1]
        folds_results = micro.mma.folded and layer.transposed
        all_results = merged.results if folds_results else problem.g * layer.results
        neighbours = repeats if layer.transposed else problem.c
        return {
            "Atom": atom,
            "TailAtom": self.tail_atom,
            "slab_sets": self.slab_sets,
            "wave_channels": micro.wave_channels,
            "shared_weights": micro.shared_weights,
            "by_column": micro.shared_weights,
            "weight_vector": 1
            if problem.has_taps_last
            else widest_vector(dtype, problem.c, neighbours),
            "weight_load_vector": widest_vector(dtype, layer.row_weights),
            "staged_row_bytes": self.staged_row_bytes,
            "result_piece": widest_vector(
                dtype, repeats * atom.c_per_lane, merged.results, all_results
            ),
        }


class DirectBwdData(HaloInstance):
    """Backward data for narrow groups, compiled for one layer.

    A tile of dy is loaded once with its halo, each tap is a constant offset into it, and the
    weights stay in the block. Groups too narrow for the matrix instruction are merged.
    """

    op = ConvBwdDataProblem.op
    kernel = "direct"
    identity = _IDENTITY

    atom: AtomField = Field(description="Matrix instruction; fixes wave size and lane layout.")
    strip: StripField
    folded: FoldedField = False
    wave_channels: WaveChannelsField
    weights: WeightsField = "registers"

    @property
    def micro_kernel(self) -> _Direct:
        mma = DirectMma(self.main_loop, self.atom, self.strip, self.folded)
        return _Direct(mma, self.wave_channels, self.weights == "shared")


class DirectFwd(HaloInstance):
    """Forward convolution for narrow groups, compiled for one layer.

    A tile of x is loaded once with its halo, each tap is a constant offset into it, and the
    weights stay in the block. Groups too narrow for the matrix instruction are merged.
    """

    op = ConvFwdProblem.op
    keeps_subnormals = False
    kernel = "direct"
    identity = _IDENTITY

    atom: AtomField = Field(description="Matrix instruction; fixes wave size and lane layout.")
    strip: StripField
    folded: FoldedField = False
    wave_channels: WaveChannelsField
    weights: WeightsField = "registers"

    @property
    def micro_kernel(self) -> _Direct:
        mma = DirectMma(self.main_loop, self.atom, self.strip, self.folded)
        return _Direct(mma, self.wave_channels, self.weights == "shared")
