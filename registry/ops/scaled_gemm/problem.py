"""GEMM problems whose operands may differ in type, be packed, be scaled, or be preshuffled."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div, require_multiple, round_up
from ckprof.registry.core.launch import Program
from ckprof.registry.core.problem import Array, Changes, Sites, Tensor, packed_strides
from ckprof.registry.hardware.dtypes import (
    BF16,
    BYTE_FLOATS,
    E8M0,
    FP16,
    FP32,
    INT4,
    INT8,
    MX_FLOATS,
    DType,
)
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import ByName, derived
from ckprof.registry.ops.gemm.problem import PACKED, GemmProblem
from ckprof.registry.ops.gemm.shrink import cuts
from ckprof.registry.ops.scaled_gemm.scales import (
    AScaleField,
    BScaleField,
    OperandScales,
    Scales,
    block_of,
    require_one_depth,
)

A_TYPES = (FP16, BF16, *BYTE_FLOATS, INT8, *MX_FLOATS)
B_TYPES = (*A_TYPES, INT4)
SCALED_KIND = ("dtype", "b_dtype", "layout")
STRIP, CHUNK_BYTES = 16, 16
"""Preshuffled weights lie in strips of columns. A strip interleaves its columns chunk by chunk."""
PANEL_CHUNKS = 4
"""K is padded to a multiple of this many chunks, which is what one load of a wave takes."""


def _one_of(*dtypes: DType) -> ByName:
    return ByName({dtype.name: dtype for dtype in dtypes}, "data type")


ATypeField = Annotated[DType, _one_of(*A_TYPES), Field(description="Element type of A.")]
BTypeField = Annotated[DType, _one_of(*B_TYPES), Field(description="Element type of B.")]


class ScaledGemmProblem(GemmProblem):
    """The product of A and B, each of whose elements is first multiplied by its scale.

    Sums are kept in fp32. Sizes and strides count elements, also of types under a byte.
    """

    op = "scaled_gemm"

    dtype: ATypeField
    c_dtype: Annotated[DType, _one_of(FP16, BF16, FP32, *BYTE_FLOATS)] | None = Field(
        default=None, description="Of C and D; if left out, A's or B's 16-bit type, or else bf16."
    )
    partition: Literal["any"] = Field(default="any", description="There is no stream-K.")
    b_dtype: Annotated[DType, _one_of(*B_TYPES)] | None = Field(
        default=None, description="Of B; if left out, as dtype."
    )
    a_scale: AScaleField = "none"
    b_scale: BScaleField = "none"
    scale_dtype: Annotated[DType, _one_of(FP32, FP16, BF16, E8M0)] | None = Field(
        default=None, description="Of the scales; if left out, A's 16-bit type, or else fp32."
    )
    preshuffle: bool = Field(
        default=False, description="B and its scales come from ckprof.preshuffle."
    )

    @model_validator(mode="after")
    def _operands_are_possible(self) -> Self:
        if {self.dtype, self.b_type} == {FP16, BF16}:
            raise ValueError("no matrix instruction multiplies fp16 by bf16")
        for name in "ab":
            self._check_packing(name)
        require_one_depth(self.a_scale, self.b_scale)
        if self.scale_dtype and not self.scales:
            raise ValueError("scale_dtype needs an a_scale or a b_scale")
        if self.preshuffle:
            self._check_preshuffle()
        if self.b_dtype == self.dtype:
            self._canonicalize(b_dtype=None)
        if self.scale_dtype == self._usual_scale:
            self._canonicalize(scale_dtype=None)
        return self

    def _check_packing(self, name: str) -> None:
        element = self.element_of(name)
        if element.bits >= 8:
            return
        if self.is_row_major(name) != (name == "a"):
            raise ValueError(f"{element} is packed along K, so {name} needs the layout mk_nk")
        because, least = f"{element} is packed in whole bytes", element.whole_bytes
        require_multiple("k", self.k, of=least, because=because)
        for field in (f"stride_{name}", f"batch_stride_{name}"):
            given = getattr(self, field)
            for stride in given if isinstance(given, tuple) else (given,):
                require_multiple(field, max(stride, 0), of=least, because=because)

    def _check_preshuffle(self) -> None:
        if self.b_type.bits == 6:
            raise ValueError(f"{self.b_type} cannot be preshuffled: it does not fill 16 bytes")
        if self.is_row_major("b") or self.stride_b != PACKED or self.batch_stride_b:
            raise ValueError(
                "preshuffle sets the order of b: use the layout mk_nk or km_nk, and no stride of b"
            )

    @property
    def b_type(self) -> DType:
        return self.b_dtype or self.dtype

    def value_of(self, field: str) -> object:
        return self.b_type if field == "b_dtype" else super().value_of(field)

    @property
    def _usual_scale(self) -> DType:
        return self.dtype if self.dtype.bits == 16 else FP32

    @property
    def _usual_output(self) -> DType:
        return FP16 if FP16 in (self.dtype, self.b_type) else BF16

    @property
    def operand_type(self) -> DType:
        """The wider of the two operand types. Integers are multiplied as floats."""
        wider = self.b_type if self.b_type.bits > self.dtype.bits else self.dtype
        return BF16 if wider.is_integer else wider

    @property
    def factor_types(self) -> tuple[DType, ...]:
        return self.dtype, self.b_type, *(scales.element for scales in self.scales.values())

    def element_of(self, name: str) -> DType:
        return self.b_type if name == "b" else super().element_of(name)

    @derived
    def scales(self) -> OperandScales:
        found, element = OperandScales(), self.scale_dtype or self._usual_scale
        for name, word, count in (("a", self.a_scale, self.m), ("b", self.b_scale, self.n)):
            lines, depth = block_of(name, word)
            along_k = name == "a" or not self.preshuffle
            if word != "none":
                found[name] = Scales(
                    f"{name}_scale", element, self.batch_count, lines, depth, count, self.k, along_k
                )
        return found

    def stored(self, name: str) -> Tensor:
        """A matrix as it lies in memory: packed types count bytes along K."""
        tensor = self.matrix(name)
        element, bits = tensor.element.stored, tensor.element.bits
        if name == "b" and self.preshuffle:
            chunks = round_up(ceil_div(self.k * bits, 8 * CHUNK_BYTES), PANEL_CHUNKS)
            strips = ceil_div(self.n, STRIP)
            shape = (*self.batch_count, strips, chunks, STRIP, CHUNK_BYTES // element.bytes)
            return Tensor(shape, packed_strides(shape), element)
        if not element.holds:
            return tensor
        lengths, strides = list(tensor.shape), [stride * bits // 8 for stride in tensor.strides]
        k_axis = -1 if name == "a" else -2
        lengths[k_axis], strides[k_axis] = self.k * bits // 8, 1
        return Tensor(tuple(lengths), tuple(strides), element)

    def stored_strides(self, name: str) -> tuple[int, ...]:
        strides, batch_axes = self.stored(name).strides, len(self.batch_count)
        if name == "b" and self.preshuffle:
            return (*strides[:batch_axes], strides[batch_axes] // STRIP)
        return (*strides[:batch_axes], strides[-2 if self.is_row_major(name) else -1])

    @property
    def inputs(self) -> dict[str, Tensor]:
        matrices = {name: self.stored(name) for name in ("a", "b", *self.fusion.tensors)}
        return matrices | {scales.name: scales.tensor for scales in self.scales.values()}

    @property
    def bytes(self) -> int:
        return sum(tensor.size * tensor.element.bits // 8 for tensor in map(self.matrix, "abc"))

    def describe(self) -> str:
        notes = [
            f"{it.element} scales of {name} per {getattr(self, it.name)}"
            for name, it in self.scales.items()
        ]
        notes += ["b preshuffled once, outside the timed span"] * self.preshuffle
        operands = f"{self.dtype} by {self.b_type}" if self.b_dtype else ""
        return self._describe(*self._size_words(), *notes, operands=operands)

    def native(self, target: Target) -> Self:
        """MX formats keep OCP's flavour of fp8 on every target."""
        return self if self.scale_dtype == E8M0 else super().native(target)

    def cuts(self, flop: int) -> Iterator[Changes]:
        """A shrunk K keeps two blocks of scales, so that the check sees a scale change."""
        return cuts(self, flop, least_k=min(max(2 * self.scales.depth, 64), 512))

    def planting_sites(self) -> list[Sites]:
        """Leave out B's padding, and the scales, which may be applied before or after a sum."""
        scales = {it.name for it in self.scales.values()}
        found = {it.name: it for it in super().planting_sites() if it.name not in scales}
        if self.preshuffle:
            *outer, _, columns, within = found["b"].indices
            whole_chunks = range(self.k * self.b_type.bits // (8 * CHUNK_BYTES))
            found["b"] = Sites("b", (*outer, whole_chunks, columns, within))
        return list(found.values())

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        from ckprof.registry.ops.scaled_gemm.reference import reference

        return reference(self, inputs)

    def reference_program(self) -> Program:
        from ckprof.registry.ops.scaled_gemm.reference import reference_program

        return reference_program(self)
