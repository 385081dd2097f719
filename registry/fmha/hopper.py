"""What attention's two Hopper kernels share; see `kernels/hopper/attention_tiles.hpp`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.atoms import ATOMS, AtomField
from ckprof.registry.divisor import divisor
from ckprof.registry.dtypes import ElementField
from ckprof.registry.errors import refuse_unless
from ckprof.registry.fmha.problem import Attention
from ckprof.registry.hopper_parts import mapped
from ckprof.registry.launch import MAX_BLOCKS, Config, Runtime, TensorMap
from ckprof.registry.model import Model, remembered
from ckprof.registry.pipelined import require_atom, require_atom_type
from ckprof.registry.targets import KIB, Target

HeadSize = Literal[64, 96, 128, 192, 256]
TEAM_ROWS, WAVE_ROWS = 64, 16
_LINE_ELEMENTS = 64
_REACH = 2**30


class HopperAttention(Model):
    """Persistent blocks that stream tiles of a head through TMA and wgmma."""

    dtype: ElementField
    atom: AtomField = Field(default=ATOMS["wgmma_64xNx16"], description="Matrix instruction.")
    head: HeadSize = Field(
        description="Head size of Q and K. The copy engine pads a smaller one with zeros."
    )
    stages: int = Field(ge=2, le=12, description="Shared-memory buffers in the ring.")

    @model_validator(mode="after")
    def _atom_is_wgmma(self) -> Self:
        require_atom_type(self.atom, self.dtype)
        if self.atom.group_waves == 1 or self.dtype.bits != 16:
            raise ValueError("needs wgmma on fp16 or bf16")
        return self

    def _require_hopper_target(self, target: Target, shared_bytes: int) -> None:
        require_atom(self.atom, target)
        refuse_unless(target.has_tensor_copy, "needs TMA, which the emulator does not have")
        refuse_unless(
            shared_bytes <= target.shared_bytes,
            f"needs {shared_bytes / KIB:.4g} KiB of shared memory; {target} has "
            f"{target.shared_bytes / KIB:.4g} KiB. Use fewer stages or a smaller tile",
        )

    def _require_plain(self, problem: Attention, head_v: int, split_k: int) -> None:
        refuse_unless(problem.d <= self.head and problem.d_v <= head_v, "has a smaller head size")
        refuse_unless(2 * problem.d > self.head or self.head <= 64, "is for larger heads")
        refuse_unless(problem.bias == "none" and not problem.p_drop, "has no bias or dropout")
        refuse_unless(problem.s > 0 and problem.s_k > 0, "needs queries and keys")
        refuse_unless(split_k == 1, "does not split the keys")

    def _result(self, waves: int, columns: int, offset: int, buffers: int) -> Config:
        """For the `Accumulator` and the `WaveEpilogue` of a tile that has one band of rows."""
        return {
            "Element": self.dtype,
            "Atom": self.atom,
            "waves_m": waves,
            "waves_n": 1,
            "a_tile": {"extent": waves * WAVE_ROWS},
            "b_tile": {"extent": columns, "k_contiguous": False, "pack": 8},
            "c_tile": {
                "Staged": self.dtype,
                "by_engine": True,
                "chunk_columns": panel_length(columns),
                "buffers": buffers,
                "offset": offset,
            },
        }


def panel_length(columns: int) -> int:
    return min(columns & -columns, _LINE_ELEMENTS)


@remembered
def mapped_rows(
    problem: Attention, name: str, columns: int, rows: int, heads: int = 1, /
) -> tuple[TensorMap, Config]:
    """For `MappedRows`: a tensor whose boxes hold one panel of `rows` rows of each of `heads`.

    The engine clips only at the end of an axis, and sequences end anywhere. So there is an axis of
    2^30 rows whose last ones a sequence takes, and another that moves them to the sequence's end.
    The last axis steps back by those 2^30 rows, with a product that wraps around in 64 bits.
    """
    tensor = problem.tensors[name]
    batch, head_count, _, size = tensor.shape
    batch_stride, head_stride, row_stride, element_stride = tensor.strides
    refuse_unless(element_stride == 1, f"needs {name} to run along the head")
    batch_rows = batch_stride // row_stride
    back = 2**64 // _REACH // tensor.element.bytes - row_stride
    axes = [
        (size, 1),
        (head_count, head_stride),
        (_REACH, row_stride),
        (batch * batch_rows + 1, row_stride),
        (_REACH + 1, back),
    ]
    buffer = tensor.buffer(name)
    box = (panel_length(columns), heads, rows)
    return mapped(buffer, axes).boxed(box), {"batch_rows": Runtime(batch_rows)}


def tile_queue(problem: Attention, tiles: int, heads: int, units: int) -> tuple[Config, int, float]:
    """For `TileQueue`: its members, the blocks or clusters that it keeps busy, and how evenly."""
    jobs = problem.b * heads * tiles
    refuse_unless(jobs <= MAX_BLOCKS // 2, "has more than 2^30 tiles")
    in_pairs = bool(problem.mask) and jobs > units
    shares = ceil_div(jobs, 1 + in_pairs)
    busy = min(shares, units)
    config: Config = {
        "jobs": Runtime(jobs),
        "in_pairs": Runtime(int(in_pairs)),
        "tiles": divisor(tiles, baked=False),
        "heads": divisor(heads, baked=False),
    }
    return config, busy, shares / (ceil_div(shares, busy) * busy)
