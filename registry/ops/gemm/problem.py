"""GEMM problems: one product or a batch of equal ones, with an optional fused epilogue."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ckprof.registry.core.fusion import (
    NO_FUSION,
    TENSOR_NAMES,
    Fused,
    Fusion,
    ScalarField,
    fusions_with,
)
from ckprof.registry.core.launch import Program
from ckprof.registry.core.problem import Array, Changes, CoarseSums, Problem, Sizes, Tensor
from ckprof.registry.hardware.dtypes import BF16, INT32, TF32, DType, DTypeField, OutputTypeField
from ckprof.registry.model import cached, derived
from ckprof.registry.ops.gemm.shrink import cuts, resizing

MAX_EXTENT = 2**30
MAX_SPAN = 2**48
PACKED = -1
MATRICES = ("a", "b", "c", *TENSOR_NAMES)
LAYOUT_LETTERS = {"rrr": "mk_kn", "rcr": "mk_nk", "crr": "km_kn", "ccr": "km_nk"}
"""CK's names for the layouts. The letters say whether A, B and C are row- or column-major."""

LayoutField = Annotated[
    Literal["mk_kn", "mk_nk", "km_kn", "km_nk"],
    BeforeValidator(lambda word: LAYOUT_LETTERS.get(str(word), word)),
    Field(description="Axes of A and of B in memory order. C is row-major."),
]
Extent = Annotated[int, Field(ge=0, le=MAX_EXTENT)]
Stride = Annotated[int, Field(ge=PACKED, le=MAX_SPAN)]


def k_contiguous(layout: str) -> tuple[bool, bool]:
    """For A and for B, whether K is the contiguous axis."""
    return layout.startswith("mk"), layout.endswith("nk")


class Products(Problem):
    """What plain and grouped GEMMs share: types, layout and epilogue.

    The `members` are the single GEMMs: the groups of a grouped GEMM, or else the problem itself.
    """

    dtype: DTypeField = Field(description="Element type of A and B.")
    c_dtype: OutputTypeField | None = Field(
        default=None, description="Of C and D; if left out, as dtype, but bf16 for fp8 and bf8."
    )
    layout: LayoutField = "mk_nk"
    fusion: Annotated[Fusion, fusions_with("alpha", "beta")] = Field(
        default=NO_FUSION, description="Applied to each sum before it is rounded, such as add_relu."
    )
    alpha: ScalarField = Field(default=1.0, description="For the fusions scale and bilinear.")
    beta: ScalarField = Field(default=1.0, description="For bilinear; 0 ignores what D holds.")
    coarse_sums: CoarseSums = False

    @model_validator(mode="after")
    def _epilogue_suits_types(self) -> Self:
        output = self.output_type
        if output.is_integer != self.operand_type.is_integer or (output == TF32 != self.dtype):
            raise ValueError(f"c_dtype cannot be {output} when dtype is {self.dtype}")
        if self.fused and (output == INT32 or output.bits == 8):
            raise ValueError(f"fusion {self.fusion} needs a c_dtype of fp16, bf16 or fp32")
        for name in ("alpha", "beta"):
            if getattr(self, name) != 1 and name not in self.fusion.scalars:
                raise ValueError(f"{name} needs the fusion bilinear; {self.fusion} has no {name}")
        if output == self._usual_output:
            self._canonicalize(c_dtype=None)
        return self

    @property
    def _usual_output(self) -> DType:
        return BF16 if self.dtype.is_fp8 else self.dtype

    @derived
    def output_type(self) -> DType:
        return self.c_dtype or self._usual_output

    @property
    def fused(self) -> Fused:
        return Fused(self.fusion, {"alpha": self.alpha, "beta": self.beta})

    @property
    @abstractmethod
    def members(self) -> "tuple[GemmProblem, ...]": ...

    @property
    def busy_members(self) -> "dict[int, GemmProblem]":
        """The members whose result is not empty, by their index."""
        return {index: it for index, it in enumerate(self.members) if it.m and it.n}

    def name_of(self, matrix: str, member: int) -> str:
        """The name of the tensor that holds a matrix of one member."""
        return matrix

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        from ckprof.registry.ops.gemm.reference import reference

        return reference(self, inputs)

    def reference_program(self) -> Program:
        from ckprof.registry.ops.gemm.reference import reference_program

        return reference_program(self)

    def _describe(self, sizes: str, *notes: str, operands: str = "") -> str:
        types = f"{operands or self.dtype} to {self.output_type}".removesuffix(f" to {self.dtype}")
        scalars = "".join(f", {name}={value:g}" for name, value in self.fused.scalars.items())
        epilogue = f"c = {self.fusion.expression}{scalars}" if self.fused else ""
        notes += ("coarse sums",) * self.coarse_sums
        return ", ".join(filter(None, (f"{types} {self.layout}", sizes, *notes, epilogue)))


class GemmProblem(Products):
    """The product C of A (M by K) and B (K by N), or a batch of them."""

    op = "gemm"
    size_fields = ("m", "n", "k", "batch_count")

    m: Extent = Field(description="Rows of A and C.")
    n: Extent = Field(description="Columns of B and C.")
    k: Extent = Field(description="Length of the reduction.")
    stride_a: Stride = Field(default=PACKED, description="Between A's lines; -1 is packed.")
    stride_b: Stride = Field(default=PACKED, description="The same for B.")
    stride_c: Stride = Field(default=PACKED, description="The same for C.")
    stride_d0: Stride = Field(default=PACKED, description="The same for D0; 0 makes it a bias.")
    stride_d1: Stride = Field(default=PACKED, description="The same for D1.")
    batch_count: tuple[Extent, ...] = Field(
        default=(), max_length=2, description="Up to two leading axes of every tensor."
    )
    batch_stride_a: tuple[Stride, ...] = Field(
        default=(), description="Per batch axis; -1 is packed, and 0 shares one matrix."
    )
    batch_stride_b: tuple[Stride, ...] = Field(default=(), description="The same for B.")
    batch_stride_c: tuple[Stride, ...] = Field(default=(), description="The same for C.")
    batch_stride_d0: tuple[Stride, ...] = Field(default=(), description="The same for D0.")
    batch_stride_d1: tuple[Stride, ...] = Field(default=(), description="The same for D1.")
    permute: bool = Field(
        default=False, description="Store C with the last batch axis between rows and columns."
    )
    partition: Literal["any", "data_parallel", "one_tile", "two_tile"] = Field(
        default="any", description="Admit only whole tiles, or only stream-K of one of two kinds."
    )
    grid: int = Field(
        default=0, ge=0, le=2**20, description="Stream-K's blocks; 0 is as many as can be active."
    )

    @model_validator(mode="after")
    def _strides_are_possible(self) -> Self:
        if self.permute and not self.batch_count:
            raise ValueError("permute needs a batch_count")
        if self.grid and not self.needs_stream_k:
            raise ValueError("grid needs the partition one_tile or two_tile")
        if prod(self.batch_count) > MAX_EXTENT:
            raise ValueError(f"batch_count may make at most {MAX_EXTENT} products")
        for name in MATRICES:
            self._check_matrix(name)
        return self

    def _check_matrix(self, name: str) -> None:
        stride, batch_stride = f"stride_{name}", f"batch_stride_{name}"
        given, batch_given = getattr(self, stride), getattr(self, batch_stride)
        if name in TENSOR_NAMES and name not in self.fusion.tensors:
            if given != PACKED or batch_given:
                raise ValueError(
                    f"{name} has a stride, but the fusion {self.fusion} reads no {name}"
                )
            return
        if batch_given and len(batch_given) != len(self.batch_count):
            raise ValueError(
                f"{batch_stride} has {len(batch_given)} values, "
                f"but batch_count has {len(self.batch_count)}"
            )
        _, length = self.lines(name)
        if PACKED < given < length and (given or name not in TENSOR_NAMES):
            raise ValueError(f"{stride} is {given}, but the lines of {name} are {length} long")
        tensor = self.matrix(name)
        if tensor.span > MAX_SPAN:
            raise ValueError(f"{name} may span at most 2^{MAX_SPAN.bit_length() - 1} elements")
        if tensor.overlaps or (name == "c" and tensor.distinct < tensor.size):
            raise ValueError(
                f"with this {stride} and {batch_stride}, the matrices of {name} overlap"
            )
        if self._strides(name, PACKED, batch_given) == tensor.strides:
            self._canonicalize(**{stride: PACKED})
        if self._strides(name, getattr(self, stride), ()) == tensor.strides:
            self._canonicalize(**{batch_stride: ()})

    @property
    def needs_stream_k(self) -> bool:
        return self.partition in ("one_tile", "two_tile")

    @derived
    def batch(self) -> int:
        return prod(self.batch_count)

    def is_row_major(self, name: str) -> bool:
        a_along_k, b_along_k = k_contiguous(self.layout)
        return {"a": a_along_k, "b": not b_along_k}.get(name, True)

    def _shape(self, name: str) -> tuple[int, int]:
        return {"a": (self.m, self.k), "b": (self.k, self.n)}.get(name, (self.m, self.n))

    def lines(self, name: str) -> tuple[int, int]:
        """The number and the length of a matrix's lines: its contiguous rows or columns."""
        rows, columns = self._shape(name)
        return (rows, columns) if self.is_row_major(name) else (columns, rows)

    def stride(self, name: str) -> int:
        """The leading dimension: the elements from one line of a matrix to the next."""
        return self.matrix(name).strides[-2 if self.is_row_major(name) else -1]

    @cached
    def matrix(self, name: str) -> Tensor:
        """One of `MATRICES`, with the batch axes first."""
        given = getattr(self, f"stride_{name}"), getattr(self, f"batch_stride_{name}")
        shape = (*self.batch_count, *self._shape(name))
        return Tensor(shape, self._strides(name, *given), self.element_of(name))

    def element_of(self, name: str) -> DType:
        return self.dtype if name in ("a", "b") else self.output_type

    def stored(self, name: str) -> Tensor:
        """A matrix as it lies in memory. A subclass with packed elements overrides this."""
        return self.matrix(name)

    def stored_strides(self, name: str) -> tuple[int, ...]:
        """The strides of the batch axes and then of the lines, in elements of `stored`."""
        return (*self.matrix(name).strides[:-2], self.stride(name))

    def _strides(self, name: str, given: int, batch_given: tuple[int, ...]) -> tuple[int, ...]:
        count, length = self.lines(name)
        axes = [*zip(self.batch_count, batch_given or (PACKED,) * 2, strict=False), (count, given)]
        order = list(range(len(axes)))
        if self.permute and name == "c":
            order[-2:] = order[-1], order[-2]
        strides, reach = [0] * len(axes), length
        for axis in reversed(order):
            extent, stride = axes[axis]
            strides[axis] = reach if stride == PACKED else stride
            reach = max(reach, extent * strides[axis])
        *batch, line = strides
        return (*batch, line, 1) if self.is_row_major(name) else (*batch, 1, line)

    @property
    def members(self) -> "tuple[GemmProblem, ...]":
        return (self,)

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {name: self.matrix(name) for name in ("a", "b", *self.fusion.tensors)}

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {"c": self.matrix("c")}

    @property
    def flop(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k

    @property
    def bytes(self) -> int:
        return sum(tensor.size * tensor.element.bytes for tensor in map(self.matrix, "abc"))

    @derived
    def needed_bytes(self) -> int:
        tensors = (*self.inputs.values(), self.matrix("c"))
        needed = sum(tensor.distinct * tensor.element.bytes for tensor in tensors)
        return needed if tensors[-1].size else 0

    @property
    def reduction_length(self) -> int:
        return self.k

    def describe(self) -> str:
        return self._describe(*self._size_words())

    def _size_words(self) -> list[str]:
        def crossed(value: Any) -> str:
            return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)

        notes = (
            name if value is True else f"{name}={crossed(value)}"
            for name, value in self
            if name in GemmProblem.model_fields
            and name not in (*Products.model_fields, *"mnk")
            and value != GemmProblem.model_fields[name].default
        )
        return [f"M={self.m} N={self.n} K={self.k}", *notes]

    def with_batch(self, batch: int) -> Self:
        """Change the first batch axis, or M if there is none."""
        if self.batch_count:
            return self.changed(batch_count=(batch, *self.batch_count[1:]))
        return self.changed(m=batch)

    @property
    def strided(self) -> list[str]:
        """The matrices that are not packed."""
        return [
            name
            for name in MATRICES
            if getattr(self, f"stride_{name}") != PACKED or getattr(self, f"batch_stride_{name}")
        ]

    @property
    def traits(self) -> dict[str, Any]:
        others = {name: it for name, it in super().traits.items() if "stride_" not in name}
        layouts = {name: self.matrix(name).arrangement for name in self.strided}
        return others | layouts | {"batch_axes": len(self.batch_count)}

    def resizing(self, sizes: Sizes) -> Changes:
        return resizing(self, sizes)

    def cuts(self, flop: int) -> Iterator[Changes]:
        return cuts(self, flop)
