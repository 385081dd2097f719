"""What attention's two Hopper kernels share; see `kernels/hopper/attention_tiles.hpp`."""

from collections.abc import Callable
from typing import Self

from pydantic import Field, model_validator

from ckprof.registry.core.instance import Instance, ProblemType
from ckprof.registry.core.launch import Config
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.atoms import ATOMS, Atom, AtomField
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.instructions import validate_atom_type
from ckprof.registry.mainloops.tma import UNALIGNED
from ckprof.registry.ops.fmha.hopper.tensor_maps import panel_length
from ckprof.registry.ops.fmha.problem import Attention
from ckprof.registry.ops.fmha.scoring import scoring
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector

WARPGROUP_ROWS, WAVE_ROWS = 64, 16


class HopperAttention(Instance[ProblemType]):
    """The fields that the forward and the backward kernel share."""

    atom: AtomField = Field(default=ATOMS["wgmma_64xNx16"], description="Matrix instruction.")
    stages: int = Field(ge=2, le=12, description="Shared-memory buffers in the ring.")

    @model_validator(mode="after")
    def _uses_wgmma(self) -> Self:
        validate_atom_type(self.atom, self.dtype)
        if self.atom.group_waves == 1 or self.dtype.bits != 16:
            raise ValueError("needs wgmma on fp16 or bf16")
        return self


def require_supported(problem: Attention, head: int, head_v: int) -> None:
    """Refuse what neither kernel implements."""
    refuse_unless(problem.d <= head and problem.d_v <= head_v, "has a smaller head size")
    refuse_unless(2 * problem.d > head or head <= 64, "is for larger heads")
    refuse_unless(problem.s > 0 and problem.s_k > 0, "needs queries and keys")
    vector = widest_vector(problem.dtype, problem.d, problem.d_v, *problem.head_strides)
    refuse_unless(vector * problem.dtype.bytes == WIDEST_ACCESS_BYTES, UNALIGNED)


def most_stages(stages: int, end_of: Callable[[int], int], target: Target) -> int:
    """The instance's stages, less those whose shared memory an added bias needs."""
    fitting = [count for count in range(2, stages + 1) if end_of(count) <= target.shared_bytes]
    refuse_unless(bool(fitting), "has no shared memory left for this bias")
    return fitting[-1]


def score_instructions(problem: Attention, cap: float = 0) -> int:
    """An estimate of what the bias, the soft cap and dropout add to each score."""
    of_bias = {"none": 0, "boolean": 1, "alibi": 3, "added": 4}[problem.bias]
    return of_bias + 5 * bool(cap) + 10 * bool(problem.p_drop)


def modifiers_config(problem: Attention, cap: float = 0) -> Config:
    """The members for `ScoreModifiers`, which leaves a bias matrix to `WaveBias`."""
    scales_early = problem.bias in ("added", "alibi") or bool(cap)
    return {**scoring(problem, cap), "bias": None, "scales_early": scales_early}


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
