"""The launches of `kernels/scaled_gemm/`, which cut a product as plain GEMM's `tiled` does."""

from dataclasses import replace
from math import gcd
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import round_up
from ckprof.registry.dtypes import BF16, FP16, FP32, INT4, DType
from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm.instance import require_alignment
from ckprof.registry.gemm.problem import Layout, Products
from ckprof.registry.gemm.table import Tiling
from ckprof.registry.gemm.tiled import Sliced, tilings_of
from ckprof.registry.launch import Config, Deferred, Launch, Program, Work
from ckprof.registry.model import derived, remembered
from ckprof.registry.scaled_gemm.instance import ScaledGemmInstance, scale_configs
from ckprof.registry.scaled_gemm.problem import STRIP, ATypeField, ScaledGemmProblem
from ckprof.registry.scaled_gemm.scales import MX_DEPTH
from ckprof.registry.targets import Target

LoadWidth = Literal[1, 2, 4, 8, 16, 32]
_SCALE_SLOTS, _SCALE_BYTES, _SCALE_PAD = 2, 4, 16


class ScaledPortable(Sliced, ScaledGemmInstance):
    """One block for each tile of C, or with split-K for each slice of a tile's reduction."""

    word: ClassVar[str]

    dtype: ATypeField = Field(description="Element type of A.")
    layout: Layout = Field(default="mk_nk", description="Axes of A and of B in memory order.")

    @model_validator(mode="after")
    def _types_suit_kernel(self) -> Self:
        if {self.dtype, self.b_dtype} == {FP16, BF16}:
            raise ValueError("no matrix instruction multiplies fp16 by bf16")
        if self.atom.group_waves > 1:
            raise ValueError(f"{self.kernel} needs an instruction that reads registers")
        if self.layout != "mk_nk" and self.pipeline == "async":
            raise ValueError("the async pipeline needs the layout mk_nk")
        for name, source, operand in zip("ab", self._sources, self._operands, strict=True):
            if source.bits < 8 and not operand.source_k_contiguous:
                raise ValueError(f"{source} is packed along K, so {name} needs the layout mk_nk")
        return self

    @property
    def _sources(self) -> tuple[DType, DType]:
        return self.dtype, self.b_dtype

    @derived
    def _element(self) -> DType:
        """bf16 holds every narrower type exactly, and fp8 and bf8 hold int4."""
        if (
            self.dtype.is_fp8
            and BF16 not in self.atom.dtypes
            and self.b_dtype in (self.dtype, INT4)
        ):
            return self.dtype
        return FP16 if FP16 in self._sources else BF16

    @property
    def _sum_type(self) -> DType:
        return FP32

    def summary(self) -> str:
        return f"{self.word} {self.block} {self._pipeline_word()}"

    def split_choices(self, problem: ScaledGemmProblem, target: Target) -> tuple[int, ...]:
        return self._split_choices(problem, target)

    def _program(self, problem: ScaledGemmProblem, target: Target, split_k: int) -> Program:
        grain = self._scale_grain
        refuse_unless(self._group(problem) % grain == 0, f"needs scale blocks of {grain} along K")
        if problem.preshuffle:
            refuse_unless(self.block.n % STRIP == 0, "does not cover whole strips of b")
        refuse_unless(
            _scale_addresses(problem, self)[-1] <= target.shared_budget(self.blocks_per_unit),
            "has no room in shared memory for these scales",
        )
        [tiling] = tilings_of(problem, self)
        return self._sliced(tiling, target, split_k, atomic=False, persistent=False)

    @property
    def _scale_grain(self) -> int:
        """The shortest range of k that the kernel can sum apart from the rest."""
        return self.atom.k * self._steps_per_read

    def _group(self, problem: ScaledGemmProblem) -> int:
        """The range of k within a step over which no scale changes."""
        return gcd(problem.scale_depth, self.block.k)

    def _scale_pitch(self, problem: ScaledGemmProblem, name: str) -> int:
        """Words of shared memory for one group's scales. Groups start in different banks."""
        scales, extent = problem.scales.get(name), self.block.m if name == "a" else self.block.n
        if not (scales and scales.depth):
            return 0
        return extent + _SCALE_PAD if scales.lines % extent else 1

    def _elements_per_load(self, name: str) -> int:
        return self.a_vector if name == "a" else self.b_vector

    def _require_matrix(self, problem: Products, name: str) -> None:
        assert isinstance(problem, ScaledGemmProblem)
        if name not in ("a", "b"):
            super()._require_matrix(problem, name)
            return
        element, (count, length) = problem.element_of(name), problem.lines(name)
        operand, vector = self._operands["ab".index(name)], self._elements_per_load(name)
        stride = problem.stored_strides(name)[-1]
        if name == "b" and problem.preshuffle:
            self._require_shuffled_loads()
            count, length = (
                round_up(count, STRIP),
                stride * 8 * element.stored.bytes // element.bits,
            )
        else:
            require_alignment(problem, name, vector)
        count = min(count, operand.extent) if operand.source_k_contiguous else count
        reach_bytes = (count - 1) * stride * element.stored.bytes + length * element.bits // 8
        refuse_unless(self.offset_bits == 64 or reach_bytes < 2**31, "needs 64-bit offsets")

    def _require_shuffled_loads(self) -> None:
        refuse_unless(
            self.b_dtype != INT4 or self.b_vector == 8, "cannot read preshuffled int4 so widely"
        )
        refuse_unless(self.block.k.bit_count() == 1, "needs a block K that is a power of two")

    def _multiply(
        self, entry: str, tiling: Tiling, config: Config, blocks: int, work: Work
    ) -> Launch:
        problem = tiling.problem
        assert isinstance(problem, ScaledGemmProblem)
        a_address, b_address, shared_bytes = _scale_addresses(problem, self)
        scales = scale_configs(problem)
        full = Deferred(
            lambda: {
                **config,
                **scales,
                "preshuffled": problem.preshuffle,
                "scale_group": self._group(problem),
                "a_stage": {"address": a_address, "pitch": self._scale_pitch(problem, "a")},
                "b_stage": {"address": b_address, "pitch": self._scale_pitch(problem, "b")},
            }
        )
        steps = tiling.steps * tiling.tiles
        work = self._scaled_work(work, steps, self._group(problem) if problem.scale_depth else 0)
        launch = super()._multiply(entry, tiling, full, blocks, work)
        header = f"scaled_gemm/{self.kernel}.hpp"
        return replace(
            launch, header=header, entry=f"{self.kernel}_gemm", shared_bytes=shared_bytes
        )

    def _least_work(self, target: Target, steps: int) -> Work:
        return self._scaled_work(super()._least_work(target, steps), steps, scale_group=0)

    def _scaled_work(self, work: Work, steps: float, scale_group: int) -> Work:
        """Plain GEMM's, with narrower loads, the unpacking and the promotion of `steps` steps.

        `scale_group` is 0 where no scale changes along K.
        """
        (m, n, k), bits = self.block, self._element.bits
        sides = zip((m, n), self._sources, strict=True)
        narrow = [(extent * k, source) for extent, source in sides if source.bits < bits]
        unpacking = sum(count * (2 if source.is_integer else 4) for count, source in narrow)
        promotion = 2 * m * n * k // scale_group if scale_group else 0
        spared_bytes = sum(count * (bits - source.bits) / 8 for count, source in narrow)
        return work._replace(
            instructions=work.instructions + (unpacking + promotion) * steps,
            cache_bytes=work.cache_bytes - spared_bytes * steps,
        )


@remembered
def _scale_addresses(problem: ScaledGemmProblem, instance: ScaledPortable) -> list[int]:
    """Where the scales of A and of B start in shared memory, and where they end."""
    addresses, groups = [instance._shared_bytes], instance.block.k // instance._group(problem)
    for name in "ab":
        size = _SCALE_SLOTS * groups * instance._scale_pitch(problem, name) * _SCALE_BYTES
        addresses.append(round_up(addresses[-1] + size, 16))
    return addresses


class Unpacking(ScaledPortable):
    """Operands are unpacked in registers on their way to shared memory, once for all waves.

    Each block of scales is summed apart, and added to the total in fp32.
    """

    kernel = "unpacking"
    word = "unpack"

    a_vector: LoadWidth = Field(description="Elements per global load of A.")  # type: ignore[assignment]
    b_vector: LoadWidth = Field(description="Elements per global load of B.")  # type: ignore[assignment]

    @model_validator(mode="after")
    def _loads_are_whole(self) -> Self:
        for name, source in zip("ab", self._sources, strict=True):
            least = 8 if source.bits < self._element.bits == 8 else source.whole_bytes
            if self._elements_per_load(name) < least:
                raise ValueError(f"{name}_vector must be at least {least} for {source}")
        if self.block.k % MX_DEPTH:
            raise ValueError(f"block K must be a multiple of {MX_DEPTH}, as blocks of scales are")
        return self
