"""Grouped GEMM: products that each have their own sizes and their own tensors."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from ckprof.registry.core.problem import Changes, Lists, Sizes, Tensor, member_name
from ckprof.registry.hardware.dtypes import BYTE_FLOATS, INT8, DType
from ckprof.registry.model import AddedLater, ByName, derived
from ckprof.registry.ops.gemm.problem import MATRICES, PACKED, Extent, GemmProblem, Products, Stride
from ckprof.registry.reading import explained

MAX_GROUPS = 1024
_STRIDES = tuple(f"stride_{name}" for name in MATRICES)
_PER_GROUP = (*"mnk", *_STRIDES)
_MOST_SHOWN = 8
_NARROW_TYPES = {dtype.name: dtype for dtype in (INT8, *BYTE_FLOATS)}


class _NarrowMember(GemmProblem):
    """One group of a problem that has a `b_dtype`."""

    b_dtype: DType

    def element_of(self, name: str) -> DType:
        return self.b_dtype if name == "b" else super().element_of(name)


class GroupedGemmProblem(Products):
    """Independent products of different sizes. Each tensor is a list, and groups may be empty."""

    op = "grouped_gemm"
    size_fields = ("m", "n", "k")

    m: tuple[Extent, ...] = Field(
        min_length=1, max_length=MAX_GROUPS, description="Rows of A and C, per group."
    )
    n: tuple[Extent, ...] = Field(description="Columns of B and C, per group.")
    k: tuple[Extent, ...] = Field(description="Length of the reduction, per group.")
    stride_a: tuple[Stride, ...] = Field(default=(), description="Between A's lines; -1 is packed.")
    stride_b: tuple[Stride, ...] = Field(default=(), description="The same for B.")
    stride_c: tuple[Stride, ...] = Field(default=(), description="The same for C.")
    stride_d0: tuple[Stride, ...] = Field(
        default=(), description="The same for D0; 0 makes it a bias."
    )
    stride_d1: tuple[Stride, ...] = Field(default=(), description="The same for D1.")
    b_dtype: Annotated[Annotated[DType, ByName(_NARROW_TYPES, "data type")] | None, AddedLater] = (
        Field(default=None, description="An 8-bit type for B, beside fp16 or bf16 for A.")
    )

    @model_validator(mode="after")
    def _every_group_is_a_product(self) -> Self:
        if self.b_dtype and self.dtype.bits != 16:
            raise ValueError(f"b_dtype needs a dtype of fp16 or bf16, but dtype is {self.dtype}")
        for name in _PER_GROUP:
            count = len(getattr(self, name))
            if count != len(self.m) and (count or name not in _STRIDES):
                raise ValueError(f"{name} has {count} values, but m has {len(self.m)}")
        for name in _STRIDES:
            strides = tuple(getattr(member, name) for member in self.members)
            self._canonicalize(**{name: strides if max(strides) > PACKED else ()})
        return self

    @derived
    def members(self) -> tuple[GemmProblem, ...]:
        return tuple(map(self._member, range(len(self.m))))

    def _member(self, group: int) -> GemmProblem:
        shared = {name: getattr(self, name) for name in Products.model_fields}
        own = {name: values[group] for name in _PER_GROUP if (values := getattr(self, name))}
        try:
            if self.b_dtype:
                return _NarrowMember(**shared, **own, b_dtype=self.b_dtype)
            return GemmProblem(**shared, **own)
        except ValidationError as error:
            raise ValueError(f"group {group}: {explained(error, GemmProblem)}") from None

    def name_of(self, matrix: str, member: int) -> str:
        return member_name(matrix, member)

    def _lists(self, *names: str) -> dict[str, Tensor]:
        return Lists(
            (member_name(name, group), member.matrix(name))
            for name in names
            for group, member in enumerate(self.members)
        )

    @property
    def inputs(self) -> dict[str, Tensor]:
        return self._lists("a", "b", *self.fusion.tensors)

    @property
    def outputs(self) -> dict[str, Tensor]:
        return self._lists("c")

    @property
    def flop(self) -> int:
        return sum(member.flop for member in self.members)

    @property
    def bytes(self) -> int:
        return sum(member.bytes for member in self.members)

    @property
    def needed_bytes(self) -> int:
        return sum(member.needed_bytes for member in self.members)

    @property
    def factor_types(self) -> tuple[DType, ...]:
        return self.dtype, self.b_dtype or self.dtype

    @property
    def reduction_length(self) -> int:
        return max(self.k)

    def describe(self) -> str:
        def listed(name: str) -> str:
            values = getattr(self, name)
            shown = values[:1] if len(set(values)) == 1 else values[:_MOST_SHOWN]
            return ",".join(map(str, shown)) + ",..." * (1 < len(shown) < len(values))

        sizes = " ".join(f"{name.upper()}={listed(name)}" for name in "mnk")
        strides = (f"{name}={listed(name)}" for name in _STRIDES if getattr(self, name))
        operands = f"{self.dtype} by {self.b_dtype}" if self.b_dtype else ""
        return self._describe(f"G={len(self.m)} {sizes}", *strides, operands=operands)

    def with_batch(self, batch: int) -> Self:
        """Change the M of every group."""
        return self.changed(m=(batch,) * len(self.m))

    @property
    def traits(self) -> dict[str, Any]:
        return {"members": sorted({str(member.traits) for member in self.members})}

    def resizing(self, sizes: Sizes) -> Changes:
        return _of_groups(
            [
                it.changed(**it.resizing({name: each[group] for name, each in sizes.items()}))
                for group, it in enumerate(self.members)
            ]
        )

    def cuts(self, flop: int) -> Iterator[Changes]:
        """Cut all sizes at once, or else only one of M, N and K in every group."""
        small = _of_groups([member.shrink(flop // len(self.m)) for member in self.members])
        yield small
        for name in self.size_fields:
            if small[name] != getattr(self, name):
                yield self.resizing({name: small[name]})


def _of_groups(members: Sequence[GemmProblem]) -> Changes:
    return {name: tuple(getattr(member, name) for member in members) for name in _PER_GROUP}
