"""Contraction problems: E = alpha * A * B + beta * D, with modes as in `numpy.einsum`."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.core.fusion import FUSIONS, Fused
from ckprof.registry.core.launch import Config, Program, Runtime
from ckprof.registry.core.problem import Array, Changes, Problem, Sizes, Tensor, packed_strides
from ckprof.registry.hardware.dtypes import BF16, CFP32, CFP64, FP16, FP32, FP64, DType
from ckprof.registry.model import ByName, cached, derived
from ckprof.registry.ops.contraction.notation import (
    ExpressionField,
    ExtentsField,
    FactorField,
    expression_of,
    extents_of,
)
from ckprof.registry.ops.contraction.shrink import cuts, resizing
from ckprof.registry.parts.modes import MOST_MODES, Mode, size_of

MAX_EXTENT = 2**30
MAX_SPAN = 2**48
TYPES = {dtype.name: dtype for dtype in (FP16, BF16, FP32, FP64, CFP32, CFP64)}

TypeField = Annotated[DType, ByName(TYPES, "data type")]
ComputeType = Literal["native", "fp16", "bf16", "fp32"]
NARROWER: dict[str, tuple[ComputeType, ...]] = {"fp32": ("fp16", "bf16"), "fp64": ("fp32",)}
"""The narrower types that each element type may be multiplied in."""
Strides = tuple[Annotated[int, Field(ge=0, le=MAX_SPAN)], ...]


class Groups(NamedTuple):
    """The modes by their role in the matrix product.

    Modes of extent 1 are left out. A mode of extent 0 replaces all others in its group.
    """

    m: tuple[Mode, ...]
    n: tuple[Mode, ...]
    k: tuple[Mode, ...]
    shared: tuple[Mode, ...]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(size_of, self))


def operand_type(dtype: DType, compute_type: str) -> DType:
    """The type that is multiplied. Raises `ValueError` for a compute type that does not suit."""
    if compute_type == "native":
        return dtype
    if compute_type not in (narrower := NARROWER.get(dtype.name, ())):
        choices = " or ".join(("native", *narrower))
        raise ValueError(f"compute_type is {compute_type}, but must be {choices} for {dtype}")
    return TYPES[compute_type]


class ContractionProblem(Problem):
    """Sums of products of two tensors over any of their modes, scaled, and added to a third."""

    op = "contraction"
    size_fields = ("extents",)

    dtype: TypeField = Field(
        description="Element type of the tensors; cfp32 and cfp64 are complex."
    )
    einsum: ExpressionField = Field(description="The modes of A, B and E, such as bmk,bkn->bmn.")
    extents: ExtentsField = Field(description="The length of each mode, such as m=64 n=32.")
    compute_type: ComputeType = Field(
        default="native", description="Round fp32 to fp16 or bf16, or fp64 to fp32, to multiply."
    )
    alpha: FactorField = Field(default=1.0, description="Scales the sums; 1+2j is complex.")
    beta: FactorField | None = Field(
        default=None, description="If given, adds this times D; 0 ignores what D holds."
    )
    strides_a: Strides = Field(default=(), description="By default the last mode is contiguous.")
    strides_b: Strides = Field(default=(), description="The same for B.")
    strides_d: Strides = Field(default=(), description="The same for D; 0 repeats it.")
    strides_e: Strides = Field(default=(), description="The same for E.")

    @model_validator(mode="before")
    @classmethod
    def _own_compute_type_is_native(cls, values: Any) -> Any:
        """hipTensor names the type of the sums, which for 16-bit types is fp32."""
        if isinstance(values, dict) and "compute_type" in values:
            dtype, given = TYPES.get(str(values.get("dtype"))), str(values["compute_type"])
            is_own = dtype and given in (dtype.name, dtype.sum_type.name, dtype.real.name)
            return {**values, "compute_type": "native" if is_own else given}
        return values

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        operand_type(self.dtype, self.compute_type)
        for name, value in (("alpha", self.alpha), ("beta", self.beta or 0)):
            if value.imag and not self.dtype.is_complex:
                raise ValueError(f"{name} is complex, but {self.dtype} is not")
        letters = set("".join(expression_of(self.einsum)))
        if missing := sorted(letters - self.lengths.keys()):
            raise ValueError(f"give the extent of {', '.join(missing)}, such as {missing[0]}=64")
        if unused := sorted(self.lengths.keys() - letters):
            raise ValueError(f"{unused[0]} has an extent, but is not in {self.einsum}")
        if self.strides_d and self.beta is None:
            raise ValueError("strides_d needs a beta")
        for name in self.names:
            self._check_strides(name)
        for name, group, size in zip(Groups._fields, self.groups, self.groups.sizes, strict=True):
            name = name if name == "shared" else name.upper()
            if len(group) > MOST_MODES:
                raise ValueError(f"there are {len(group)} {name} modes; {MOST_MODES} is the most")
            if size > MAX_EXTENT:
                raise ValueError(f"the {name} modes may make at most {MAX_EXTENT} places")
        return self

    def _check_strides(self, name: str) -> None:
        field, shape = f"strides_{name}", self._shape(name)
        given = getattr(self, field)
        # Named options repeat a single value.
        given = given[:1] if len(shape) == len(set(given)) == 1 else given
        if given and len(given) != len(shape):
            raise ValueError(f"{field} has {len(given)} values, but {name} has {len(shape)} modes")
        self.__dict__[field] = () if given == packed_strides(shape) else given
        tensor = self.tensor(name)
        if tensor.span > MAX_SPAN:
            raise ValueError(f"{name} may span at most 2^{MAX_SPAN.bit_length() - 1} elements")
        if name == "e" and (tensor.overlaps or tensor.distinct < tensor.size):
            raise ValueError("with these strides_e, elements of e overlap")

    @derived
    def lengths(self) -> dict[str, int]:
        return extents_of(self.extents)

    @property
    def names(self) -> str:
        """The names of its tensors, which are one letter each."""
        return "abe" if self.beta is None else "abde"

    def letters(self, name: str) -> str:
        return expression_of(self.einsum)[min("abde".index(name), 2)]

    def _shape(self, name: str) -> tuple[int, ...]:
        return tuple(self.lengths[letter] for letter in self.letters(name))

    @cached
    def tensor(self, name: str) -> Tensor:
        shape = self._shape(name)
        return Tensor(shape, getattr(self, f"strides_{name}") or packed_strides(shape), self.dtype)

    @property
    def groups(self) -> Groups:
        """A letter that an operand repeats selects its diagonal. One that E lacks is summed."""
        strides = {letter: dict.fromkeys(self.names, 0) for letter in self.lengths}
        for name in self.names:
            for letter, stride in zip(self.letters(name), self.tensor(name).strides, strict=True):
                strides[letter][name] += stride
        a, b, e = map(set, expression_of(self.einsum))
        modes = {x: Mode(extent, strides[x]) for x, extent in self.lengths.items() if extent != 1}
        members = (e - b, e - a, (a | b) - e, a & b & e)
        groups = ([modes[x] for x in modes if x in group] for group in members)
        return Groups(*(tuple([x for x in group if not x.extent][:1] or group) for group in groups))

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {name: self.tensor(name) for name in self.names[:-1]}

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {"e": self.tensor("e")}

    @property
    def operand_type(self) -> DType:
        return operand_type(self.dtype, self.compute_type)

    @property
    def flop(self) -> int:
        """A complex product is four real ones."""
        return (8 if self.dtype.is_complex else 2) * prod(self.groups.sizes)

    @property
    def bytes(self) -> int:
        return sum(self.tensor(name).size for name in "abe") * self.dtype.bytes

    @property
    def needed_bytes(self) -> int:
        modes = [mode for group in self.groups for mode in group]
        touched = (
            min(prod(mode.extent for mode in modes if mode.strides[name]), self.tensor(name).span)
            for name in (self.names if self.beta else "abe")
        )
        return sum(touched) * self.dtype.bytes

    @property
    def reduction_length(self) -> int:
        return self.groups.sizes[2] * (2 if self.dtype.is_complex else 1)

    @property
    def fused(self) -> Fused:
        """The epilogue in GEMM's terms. A complex scalar becomes |real| + |imaginary|, a bound."""
        if self.beta is None and self.alpha == 1:
            return Fused()
        scalars = {"alpha": self.alpha, "beta": self.beta or 0}
        values = {n: abs(x.real) + abs(x.imag) if x.imag else x.real for n, x in scalars.items()}
        return Fused(FUSIONS["scale" if self.beta is None else "bilinear"], values)

    @derived
    def scalars_config(self) -> Config:
        """For `kernels/contraction/scaling.hpp`."""
        kind: Literal["float", "double"] = "double" if self.dtype.real == FP64 else "float"
        return {
            name: {"real": Runtime(value.real, kind), "imaginary": Runtime(value.imag, kind)}
            for name, value in (("alpha", self.alpha), ("beta", self.beta or 0))
        }

    def describe(self) -> str:
        types = f"{self.dtype} in {self.compute_type}".removesuffix(" in native")
        notes = [f"alpha={self.alpha:g}"] * (self.alpha != 1)
        notes += [] if self.beta is None else [f"beta={self.beta:g}"]
        notes += [
            f"{name}={'x'.join(map(str, value))}"
            for name, value in self
            if name.startswith("strides") and value
        ]
        return ", ".join((f"{types} {self.einsum}", self.extents, *notes))

    def with_batch(self, batch: int) -> Self:
        """Change the first mode that all tensors share, or else E's first mode."""
        a, b, e = expression_of(self.einsum)
        letters = [letter for letter in e if letter in a and letter in b] or e or a + b
        return self.changed(**self.resizing({letters[0]: batch}))

    @property
    def strided(self) -> list[str]:
        """The tensors that are not packed."""
        return [name for name in self.names if getattr(self, f"strides_{name}")]

    @property
    def sizes(self) -> Sizes:
        return self.lengths

    @property
    def traits(self) -> dict[str, Any]:
        layouts = {f"strides_{name}": self.tensor(name).arrangement for name in self.strided}
        return super().traits | layouts

    def resizing(self, sizes: Sizes) -> Changes:
        return resizing(self, sizes)

    def cuts(self, flop: int) -> Iterator[Changes]:
        return cuts(self, flop)

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        from ckprof.registry.ops.contraction.reference import reference

        return {"e": reference(self, inputs)}

    def reference_program(self) -> Program:
        from ckprof.registry.ops.contraction.reference import reference_program

        return reference_program(self)
