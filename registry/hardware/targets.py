"""GPU architectures: what they can do, their limits, and the rates of one typical card."""

from typing import Annotated, Any, Literal

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.hardware.dtypes import FNUZ, FP8, FP8_FNUZ, DType, DTypeField
from ckprof.registry.model import ByName, Model, Named, cached, entry_named

KIB = 1024
MIB = 1024 * KIB
MAX_THREADS = 1024
_WGMMA = ("wgmma_64xNx16", "wgmma_64xNx32", "wgmma_64xNx8_tf32")
_MMA_SYNC = (
    "mma_16x8x16",
    "mma_16x8x8",
    "mma_16x8x8_tf32",
    "mma_16x8x32_i8",
    "mma_16x8x8_f64",
    "fma_8x4x4",
)


class Card(Model):
    """The rates behind floors and estimates. A real device fills in what it can report."""

    name: str
    compute_units: int
    xcds: int = Field(
        default=1,
        description="Chiplets that each have their own L2 cache, and take blocks in turn.",
    )
    clock_ghz: float
    bandwidth_gbps: float
    cache_bytes: int = Field(description="Size of the last-level cache.")
    half_tflops: float = Field(description="Dense fp16 and bf16 matrix rate.")
    tf32_tflops: float
    fp32_tflops: float = Field(description="Best true fp32 rate, by matrix unit or not.")
    scalar_tflops: float = Field(description="fp32 multiply-adds outside the matrix unit.")
    byte_speedup: int = Field(default=2, description="The 8-bit matrix rate over the 16-bit one.")
    fp64_slowdown: int = Field(default=1, description="The best fp32 rate over the fp64 one.")

    @cached
    def tflops(self, dtype: DType) -> float:
        """The best rate for products of this type."""
        rates = {"fp32": self.fp32_tflops, "tf32": self.tf32_tflops}
        rates["fp64"] = self.fp32_tflops / self.fp64_slowdown
        return rates.get(
            dtype.real.name, self.half_tflops * (self.byte_speedup if dtype.bits <= 8 else 1)
        )


class Target(Named):
    """An architecture that kernels are compiled for."""

    vendor: Literal["amd", "nvidia"]
    wave_size: int
    atoms: tuple[str, ...]
    base: str | None = Field(
        default=None, description="An older target whose instances also run here, if they fit."
    )
    shared_bytes: int = Field(description="Shared memory (LDS) that one block may use.")
    unit_shared_bytes: int = Field(description="Shared memory of one compute unit.")
    reserved_shared_bytes: int = Field(default=0, description="Driver's share of each block.")
    shared_banks: int = 32
    simds: int = Field(default=4, description="Wave schedulers in one compute unit.")
    simd_waves: int = Field(description="Most waves resident on one scheduler.")
    simd_registers: int = Field(description="Registers per lane that those waves share.")
    lane_registers: int = Field(description="Most registers that one lane may use.")
    register_granule: int = Field(default=8, description="Registers are granted in such steps.")
    async_copy_bytes: tuple[int, ...] = Field(
        default=(), description="Widths that can go from global to shared memory directly."
    )
    has_matrix_load: bool = Field(default=False, description="Has ldmatrix.")
    has_tensor_copy: bool = Field(default=False, description="Has TMA and clusters.")
    flushes_subnormals: bool = Field(
        default=False, description="Its 16-bit matrix instructions read subnormal numbers as zero."
    )
    fp8: DTypeField = Field(default=FP8, description="The flavour of fp8 that it multiplies.")
    card: Card

    def flavour_of(self, dtype: DType) -> DType:
        """Map fp8 and bf8 to this target's flavour, as CK does. Other types stay as they are."""
        return FNUZ.get(dtype, dtype) if self.fp8 == FP8_FNUZ else dtype

    def reads(self, dtype: DType) -> bool:
        """Return False only for an fp8 or bf8 type in a flavour that this target lacks."""
        return not dtype.is_fp8 or (dtype in FNUZ.values()) == (self.fp8 == FP8_FNUZ)

    def resident_blocks(self, threads: int, shared_bytes: int, registers: int) -> int:
        """Blocks that fit on one compute unit at once."""
        granted = round_up(max(registers, 1), self.register_granule)
        waves = min(self.simd_waves, self.simd_registers // granted) * self.simds
        by_shared = self.unit_shared_bytes // max(shared_bytes + self.reserved_shared_bytes, 1)
        return min(waves // ceil_div(threads, self.wave_size), by_shared, 32)

    def register_budget(self, threads: int, blocks: int) -> int:
        """Registers per lane that still let `blocks` blocks share a compute unit."""
        waves_per_simd = ceil_div(threads * blocks, self.wave_size * self.simds)
        share = self.simd_registers // waves_per_simd
        return min(self.lane_registers, share - share % self.register_granule)

    def shared_budget(self, blocks: int) -> int:
        """Shared memory per block that still lets `blocks` blocks share a compute unit."""
        return min(self.shared_bytes, self.unit_shared_bytes // blocks - self.reserved_shared_bytes)


def _card(
    name: str,
    units: int,
    ghz: float,
    gbps: float,
    cache_mib: int,
    *tflops: float,
    byte: int = 2,
    fp64: int = 1,
    xcds: int = 1,
) -> Card:
    half, tf32, fp32, scalar = tflops
    return Card(
        name=name, compute_units=units, clock_ghz=ghz, bandwidth_gbps=gbps,
        cache_bytes=cache_mib * MIB, half_tflops=half, tf32_tflops=tf32, fp32_tflops=fp32,
        scalar_tflops=scalar, byte_speedup=byte, fp64_slowdown=fp64, xcds=xcds,
    )  # fmt: skip


def _nvidia(name: str, unit_shared_kib: int, simd_waves: int, card: Card) -> Target:
    atoms = _MMA_SYNC if name in ("sm_80", "sm_86") else (*_MMA_SYNC, "mma_16x8x32_f8")
    return Target(
        name=name,
        vendor="nvidia",
        wave_size=32,
        atoms=(*atoms, *_WGMMA) if name == "sm_90a" else atoms,
        base=None if name == "sm_80" else "sm_80",
        shared_bytes=(unit_shared_kib - 1) * KIB,
        unit_shared_bytes=unit_shared_kib * KIB,
        reserved_shared_bytes=KIB,
        simd_waves=simd_waves,
        simd_registers=512,
        lane_registers=255,
        async_copy_bytes=(4, 8, 16),
        has_matrix_load=True,
        has_tensor_copy=name == "sm_90a",
        card=card,
    )


def _cdna(name: str, atoms: tuple[str, ...], shared_kib: int, card: Card, **more: Any) -> Target:
    return Target(
        name=name,
        vendor="amd",
        wave_size=64,
        atoms=(
            "mfma_16x16x16",
            "mfma_32x32x8",
            "mfma_16x16x4",
            "mfma_32x32x2",
            *atoms,
            "mfma_16x16x4_f64",
        ),
        shared_bytes=shared_kib * KIB,
        unit_shared_bytes=shared_kib * KIB,
        simd_waves=8,
        simd_registers=512,
        lane_registers=512,
        card=card,
        **more,
    )


def _rdna(name: str, atoms: tuple[str, ...], card: Card, simd_registers: int = 1536) -> Target:
    # A block runs on a work-group processor, a pair of CUs, so that pair is the compute unit.
    return Target(
        name=name,
        vendor="amd",
        wave_size=32,
        atoms=(*atoms, "fma_8x4x4"),
        shared_bytes=64 * KIB,
        unit_shared_bytes=128 * KIB,
        simd_waves=16,
        simd_registers=simd_registers,
        lane_registers=256,
        register_granule=simd_registers // 64,
        card=card.model_copy(update={"fp64_slowdown": 32}),
    )


_GFX11 = ("wmma_16x16x16_gfx11", "wmma_16x16x16_i8_gfx11")
_GFX12 = ("wmma_16x16x16_gfx12", "wmma_16x16x16_i8_gfx12", "wmma_16x16x16_f8_gfx12")
_SHORT_INT8 = ("mfma_16x16x16_i8", "mfma_32x32x8_i8")
_BYTES = ("mfma_16x16x32_i8", "mfma_32x32x16_i8", "mfma_16x16x32_f8", "mfma_32x32x16_f8")
_SCALED = ("mfma_16x16x128_scaled", "mfma_32x32x64_scaled")
_XF32 = ("mfma_16x16x8_xf32", "mfma_32x32x4_xf32")
_WIDE = ("mfma_16x16x32", "mfma_32x32x16", "mfma_16x16x32_bf16x3", "mfma_32x32x16_bf16x3")

# The H100's bandwidth and 16-bit rate are measured ceilings. The rest are data-sheet figures.
TARGETS = {
    target.name: target
    for target in (
        _nvidia("sm_80", 164, 16, _card("A100", 108, 1.41, 2039, 40, 312, 156, 19.5, 19.5)),
        _nvidia("sm_86", 100, 12, _card("A40", 84, 1.74, 696, 6, 150, 75, 37, 37, fp64=64)),
        _nvidia("sm_89", 100, 12, _card("L40S", 142, 2.52, 864, 96, 362, 183, 92, 92, fp64=64)),
        _nvidia("sm_90a", 228, 16, _card("H100", 132, 1.755, 3060, 50, 780, 390, 67, 67)),
        _nvidia("sm_100", 228, 16, _card("B200", 148, 1.9, 7700, 126, 2250, 1100, 75, 75, fp64=2)),
        _nvidia(
            "sm_120", 100, 12,
            _card("RTX 5090", 170, 2.41, 1792, 96, 210, 105, 105, 105, byte=4, fp64=64),
        ),
        _cdna(
            "gfx90a", _SHORT_INT8, 64, _card("MI210", 104, 1.7, 1638, 8, 181, 45, 45, 22.6, byte=1),
            flushes_subnormals=True,
        ),
        _cdna(
            "gfx942", _XF32 + _BYTES, 64,
            _card("MI300X", 304, 2.1, 5300, 256, 1307, 654, 163, 82, xcds=8),
            fp8=FP8_FNUZ,
        ),
        _cdna(
            "gfx950", _WIDE + _BYTES + _SCALED, 160,
            _card("MI355X", 256, 2.4, 8000, 256, 2517, 839, 157, 79, fp64=2, xcds=8),
            shared_banks=64, async_copy_bytes=(4, 16),
        ),
        _rdna("gfx1100", _GFX11, _card("RX 7900 XTX", 48, 2.5, 960, 96, 123, 61, 61, 61, byte=1)),
        _rdna("gfx1101", _GFX11, _card("RX 7800 XT", 30, 2.43, 624, 64, 75, 37, 37, 37, byte=1)),
        _rdna("gfx1102", _GFX11, _card("RX 7600", 16, 2.66, 288, 32, 44, 22, 22, 22, byte=1), 1024),
        _rdna(
            "gfx1103", _GFX11, _card("Radeon 780M", 6, 2.8, 120, 2, 17.2, 8.6, 8.6, 8.6, byte=1),
            1024,
        ),
        _rdna(
            "gfx1150", _GFX11, _card("Radeon 890M", 8, 2.9, 128, 2, 24, 12, 12, 12, byte=1), 1024
        ),
        _rdna("gfx1151", _GFX11, _card("Radeon 8060S", 20, 2.9, 256, 32, 59, 30, 30, 30, byte=1)),
        _rdna("gfx1200", _GFX12, _card("RX 9060 XT", 16, 3.13, 320, 32, 103, 26, 26, 26)),
        _rdna("gfx1201", _GFX12, _card("RX 9070 XT", 32, 2.97, 640, 64, 195, 49, 49, 49)),
    )
}  # fmt: skip
_SPELLINGS = {**TARGETS, "sm_90": TARGETS["sm_90a"]}
TargetField = Annotated[Target, ByName(_SPELLINGS, "target")]


def target_named(name: str) -> Target:
    return entry_named(_SPELLINGS, "target", name)
