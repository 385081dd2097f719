"""Matrix instructions as data. `kernels/tile/atom.hpp` derives every lane layout from these."""

from typing import Annotated, Literal

from pydantic import Field

from ckprof.registry.hardware.dtypes import (
    BF8,
    BF16,
    BYTE_FLOATS,
    FP8,
    FP16,
    FP32,
    FP64,
    INT8,
    MX_FLOATS,
    TF32,
    AnyTypeField,
    DType,
)
from ckprof.registry.model import ByName, Named


class Atom(Named):
    """One wave-wide product of an m by k and a k by n matrix, summed in fp32, fp64 or int32.

    The seven layout parameters are CK's. A lane holds its part of an operand as `accesses` runs of
    consecutive k. It holds its part of the accumulator as runs along M, or along N for `quads`.
    """

    m: int
    n: int
    k: int
    wave_size: int
    dtypes: tuple[AnyTypeField, ...]
    k_per_lane: int = Field(description="kABKPerLane: values of k that one lane holds.")
    a_accesses: int = Field(description="kAKNumAccess: runs that they form in A.")
    a_repeat: int = Field(description="kARepeat: lanes that hold each element of A.")
    b_accesses: int = Field(description="kBKNumAccess: runs that they form in B.")
    b_repeat: int = Field(description="kBRepeat: lanes that hold each element of B.")
    c_per_lane: int = Field(description="kCMPerLane: results of one lane along the run's axis.")
    c_accesses: int = Field(description="kCMNumAccess: runs that they form.")
    lanes: Literal["rows", "quads", "grid"] = Field(
        description="rows: neighbouring lanes hold neighbouring rows (AMD). quads: four lanes "
        "share a row, and a lane holds every eighth row (NVIDIA). grid: no matrix unit; each "
        "lane multiplies one row by one column."
    )

    group_waves: int = Field(
        default=1,
        description="Waves that issue it together: 4, a warpgroup, for wgmma. wgmma reads shared "
        "memory itself and spans a wave's whole width, so m and n are one wave's share of its "
        "narrowest form.",
    )

    sums: Literal["exact", "dot2"] = Field(
        default="exact",
        description="How it adds small integers. dot2: as gfx11 does, where a product whose sign "
        "opposes the accumulator's is off by a unit in the last place of the aligned sum.",
    )

    @property
    def uses_matrix_unit(self) -> bool:
        return self.lanes != "grid"

    @property
    def is_scaled(self) -> bool:
        """Whether each lane supplies a scale. Types under a byte then lie in one run, not two."""
        return self.name.endswith("_scaled")

    @property
    def tile(self) -> tuple[int, int]:
        """Rows and columns as kernels see them, with each lane's runs along the columns."""
        return (self.n, self.m) if self.lanes == "rows" else (self.m, self.n)


_PARAMETERS = (
    "k_per_lane", "a_accesses", "a_repeat", "b_accesses", "b_repeat", "c_per_lane", "c_accesses",
)  # fmt: skip
_HALVES, _OCP = (FP16, BF16), (FP8, BF8)


def _atom(name: str, wave_size: int, lanes: str, dtypes: tuple[DType, ...], *seven: int) -> Atom:
    sizes = dict(zip("mnk", map(int, name.split("_")[1].split("x")), strict=True))
    layout = dict(zip(_PARAMETERS, seven, strict=True))
    return Atom.model_validate(
        {"name": name, "wave_size": wave_size, "lanes": lanes, "dtypes": dtypes, **sizes, **layout}
    )


_MMA = _atom("mma_16x8x16", 32, "quads", _HALVES, 4, 2, 1, 2, 1, 2, 1)
_MMA_TF32 = _atom("mma_16x8x8_tf32", 32, "quads", (TF32,), 2, 2, 1, 2, 1, 2, 1)

ATOMS = {
    atom.name: atom
    for atom in (
        _MMA,
        _MMA.model_copy(update={"name": "wgmma_64xNx16", "group_waves": 4}),
        _atom("mma_16x8x8", 32, "quads", _HALVES, 2, 1, 1, 1, 1, 2, 1),
        _MMA_TF32,
        _MMA_TF32.model_copy(update={"name": "wgmma_64xNx8_tf32", "group_waves": 4}),
        _atom("mfma_16x16x16", 64, "rows", _HALVES, 4, 1, 1, 1, 1, 4, 1),
        _atom("mfma_32x32x8", 64, "rows", _HALVES, 4, 1, 1, 1, 1, 16, 4),
        _atom("mfma_16x16x32", 64, "rows", _HALVES, 8, 1, 1, 1, 1, 4, 1),
        _atom("mfma_32x32x16", 64, "rows", _HALVES, 8, 1, 1, 1, 1, 16, 4),
        _atom("mfma_16x16x4", 64, "rows", (FP32,), 1, 1, 1, 1, 1, 4, 1),
        _atom("mfma_32x32x2", 64, "rows", (FP32,), 1, 1, 1, 1, 1, 16, 4),
        _atom("mfma_16x16x8_xf32", 64, "rows", (TF32,), 2, 1, 1, 1, 1, 4, 1),
        _atom("mfma_32x32x4_xf32", 64, "rows", (TF32,), 2, 1, 1, 1, 1, 16, 4),
        # Each operand is split into a high and a low bf16 part; low times low is dropped.
        _atom("mfma_16x16x32_bf16x3", 64, "rows", (TF32,), 8, 1, 1, 1, 1, 4, 1),
        _atom("mfma_32x32x16_bf16x3", 64, "rows", (TF32,), 8, 1, 1, 1, 1, 16, 4),
        _atom("wmma_16x16x16_gfx11", 32, "rows", _HALVES, 16, 1, 2, 1, 2, 8, 8).model_copy(
            update={"sums": "dot2"}
        ),
        _atom("wmma_16x16x16_gfx12", 32, "rows", _HALVES, 8, 1, 1, 1, 1, 8, 1),
        _atom("mma_16x8x32_i8", 32, "quads", (INT8,), 8, 2, 1, 2, 1, 2, 1),
        _atom("mma_16x8x32", 32, "quads", (INT8, FP8, BF8), 8, 2, 1, 2, 1, 2, 1).model_copy(
            update={"name": "wgmma_64xNx32", "group_waves": 4}
        ),
        _atom("mma_16x8x32_f8", 32, "quads", _OCP, 8, 2, 1, 2, 1, 2, 1),
        _atom("mfma_16x16x16_i8", 64, "rows", (INT8,), 4, 1, 1, 1, 1, 4, 1),
        _atom("mfma_32x32x8_i8", 64, "rows", (INT8,), 4, 1, 1, 1, 1, 16, 4),
        _atom("mfma_16x16x32_i8", 64, "rows", (INT8,), 8, 1, 1, 1, 1, 4, 1),
        _atom("mfma_32x32x16_i8", 64, "rows", (INT8,), 8, 1, 1, 1, 1, 16, 4),
        # These read the flavour of fp8 that the target has.
        _atom("mfma_16x16x32_f8", 64, "rows", BYTE_FLOATS, 8, 1, 1, 1, 1, 4, 1),
        _atom("mfma_32x32x16_f8", 64, "rows", BYTE_FLOATS, 8, 1, 1, 1, 1, 16, 4),
        _atom("mfma_16x16x128_scaled", 64, "rows", (*_OCP, *MX_FLOATS), 32, 2, 1, 2, 1, 4, 1),
        _atom("mfma_32x32x64_scaled", 64, "rows", (*_OCP, *MX_FLOATS), 32, 2, 1, 2, 1, 16, 4),
        _atom("wmma_16x16x16_i8_gfx11", 32, "rows", (INT8,), 16, 1, 2, 1, 2, 8, 8),
        _atom("wmma_16x16x16_i8_gfx12", 32, "rows", (INT8,), 8, 1, 1, 1, 1, 8, 1),
        _atom("wmma_16x16x16_f8_gfx12", 32, "rows", _OCP, 8, 1, 1, 1, 1, 8, 1),
        # Before sm_90 this is four instructions of 8x8x4.
        _atom("mma_16x8x8_f64", 32, "quads", (FP64,), 2, 2, 1, 2, 1, 2, 1),
        _atom("mfma_16x16x4_f64", 64, "rows", (FP64,), 1, 1, 1, 1, 1, 4, 4),
        _atom("fma_8x4x4", 32, "grid", (FP32, FP64), 4, 1, 4, 1, 8, 1, 1),
    )
}
AtomField = Annotated[Atom, ByName(ATOMS, "matrix instruction")]
