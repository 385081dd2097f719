"""What attention's two Hopper kernels share; see `kernels/hopper/attention_tiles.hpp`."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import MAX_BLOCKS, Config, Runtime, TensorMap
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.atoms import Atom, AtomField
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.mainloops.instructions import validate_atom_type
from ckprof.registry.mainloops.tma import Mapped, mapped
from ckprof.registry.ops.fmha.problem import Attention
from ckprof.registry.parts.divisor import divisor

HeadSize = Literal[64, 96, 128, 192, 256]
WARPGROUP_ROWS, WAVE_ROWS = 64, 16
_LINE_ELEMENTS = 64
_AXIS_ROWS = 2**30

WgmmaField = Annotated[AtomField, Field(description="Matrix instruction.")]
RingStagesField = Annotated[
    int, Field(ge=2, le=12, description="Shared-memory buffers in the ring.")
]


def validate_wgmma(atom: Atom, dtype: DType) -> None:
    validate_atom_type(atom, dtype)
    if atom.group_waves == 1 or dtype.bits != 16:
        raise ValueError("needs wgmma on fp16 or bf16")


def require_supported(problem: Attention, head: int, head_v: int, split_k: int) -> None:
    """Refuse what neither kernel implements."""
    refuse_unless(problem.d <= head and problem.d_v <= head_v, "has a smaller head size")
    refuse_unless(2 * problem.d > head or head <= 64, "is for larger heads")
    refuse_unless(problem.bias == "none" and not problem.p_drop, "has no bias or dropout")
    refuse_unless(problem.s > 0 and problem.s_k > 0, "needs queries and keys")
    refuse_unless(split_k == 1, "does not split the keys")


def result_config(
    dtype: DType, atom: Atom, waves: int, columns: int, offset: int, buffers: int
) -> Config:
    """For the `Accumulator` and the `WaveEpilogue` of a tile that is one MMA row block high."""
    return {
        "Element": dtype,
        "Atom": atom,
        "waves_m": waves,
        "waves_n": 1,
        "a_tile": {"extent": waves * WAVE_ROWS},
        "b_tile": {"extent": columns, "k_contiguous": False, "pack": 8},
        "c_tile": {
            "Staged": dtype,
            "tma_store": True,
            "chunk_columns": panel_length(columns),
            "buffers": buffers,
            "offset": offset,
        },
    }


def panel_length(columns: int) -> int:
    return min(columns & -columns, _LINE_ELEMENTS)


class MappedRows(NamedTuple):
    """A tensor of heads as `MappedRows` in the kernel reads it through TMA."""

    tensor: Mapped
    batch_rows: int

    def boxed(self, columns: int, rows: int, heads: int = 1) -> TensorMap:
        """A box holds one panel of `rows` rows of each of `heads`."""
        return self.tensor.boxed((panel_length(columns), heads, rows))

    def config(self) -> Config:
        return {"batch_rows": Runtime(self.batch_rows)}


def mapped_rows(problem: Attention, name: str) -> MappedRows:
    """Describe a tensor so that TMA stops at the end of each sequence.

    TMA clips only at the end of an axis, but a sequence may end at any row. So the map has three
    row axes. The first has 2^30 rows, and a sequence uses its last ones. The second moves those
    rows to the sequence's end. The third steps back by 2^30 rows, through a product that wraps
    around in 64 bits.
    """
    tensor = problem.tensors[name]
    batch, head_count, _, size = tensor.shape
    batch_stride, head_stride, row_stride, element_stride = tensor.strides
    refuse_unless(element_stride == 1, f"needs {name} to run along the head")
    batch_rows = batch_stride // row_stride
    back = 2**64 // _AXIS_ROWS // tensor.element.bytes - row_stride
    axes = [
        (size, 1),
        (head_count, head_stride),
        (_AXIS_ROWS, row_stride),
        (batch * batch_rows + 1, row_stride),
        (_AXIS_ROWS + 1, back),
    ]
    return MappedRows(mapped(tensor.buffer(name), axes), batch_rows)


class TileScheduler(NamedTuple):
    """Assigns work tiles to persistent blocks. Under a mask, it pairs long ones with short ones."""

    work_tiles: int
    in_pairs: bool
    tiles: int
    heads: int
    clusters: int
    """The blocks or clusters that it keeps busy."""
    utilisation: float

    def config(self) -> Config:
        return {
            "work_tiles": Runtime(self.work_tiles),
            "in_pairs": Runtime(int(self.in_pairs)),
            "tiles": divisor(self.tiles, baked=False),
            "heads": divisor(self.heads, baked=False),
        }


def tile_scheduler(problem: Attention, tiles: int, heads: int, units: int) -> TileScheduler:
    count = problem.b * heads * tiles
    refuse_unless(count <= MAX_BLOCKS // 2, "has more than 2^30 tiles")
    in_pairs = bool(problem.mask) and count > units
    shares = ceil_div(count, 1 + in_pairs)
    busy = min(shares, units)
    return TileScheduler(count, in_pairs, tiles, heads, busy, shares / round_up(shares, busy))
