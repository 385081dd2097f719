"""What every operation's problem model provides."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

from pydantic import Field, model_validator

from ckprof.registry.core.fusion import Fused
from ckprof.registry.core.launch import Buffer, Program
from ckprof.registry.hardware.dtypes import DType, ElementField
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import AddedLater, Model, derived

if TYPE_CHECKING:
    import numpy as np

    from ckprof.registry.core.bounded_reference import BoundedReference

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
Changes: TypeAlias = Mapping[str, Any]
"""New values for some fields of a problem."""
Sizes: TypeAlias = Mapping[str, Any]
"""By name, each an integer or a tuple of integers."""


@dataclass(frozen=True)
class Tensor:
    """A logical shape, with strides in elements that carry the layout."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    element: DType

    @classmethod
    def packed(cls, shape: tuple[int, ...], element: DType) -> Self:
        return cls(shape, packed_strides(shape), element)

    def buffer(self, name: str) -> Buffer:
        return Buffer(name, self.element, self.span)

    @property
    def dtype(self) -> "np.dtype[Any]":
        return self.element.numpy

    @cached_property
    def size(self) -> int:
        return prod(self.shape)

    @cached_property
    def span(self) -> int:
        """Elements from the first to the last, gaps included."""
        pairs = zip(self.shape, self.strides, strict=True)
        return 1 + sum((length - 1) * stride for length, stride in pairs) if self.size else 0

    @property
    def span_bytes(self) -> int:
        return self.span * self.element.bytes

    @property
    def parts(self) -> "Tensor":
        """The same memory as real numbers. A complex tensor gains a last axis of two."""
        if not self.element.is_complex:
            return self
        strides = (2 * stride for stride in self.strides)
        return Tensor((*self.shape, 2), (*strides, 1), self.element.real)

    @property
    def runs(self) -> list[tuple[int, int]]:
        """Stride and length of the axes that lead to other elements, innermost first.

        Those that continue one another count as one.
        """
        runs: list[tuple[int, int]] = []
        for stride, length in sorted(zip(self.strides, self.shape, strict=True)):
            if runs and stride == prod(runs[-1]):
                runs[-1] = runs[-1][0], runs[-1][1] * length
            elif stride and length > 1:
                runs.append((stride, length))
        return runs

    @property
    def distinct(self) -> int:
        """Elements in memory. An axis of stride 0 repeats them."""
        return prod(length for _, length in self.runs) if self.size else 0

    @property
    def overlaps(self) -> bool:
        """Whether some axis steps into the range of those inside it."""
        reach = 1
        for stride, length in self.runs if self.size else ():
            if stride < reach:
                return True
            reach += (length - 1) * stride
        return False

    @property
    def _inside_out(self) -> list[int]:
        return sorted(range(len(self.shape)), key=lambda axis: (self.strides[axis], -axis))

    @property
    def arrangement(self) -> list[tuple[int, str]]:
        """The layout without the sizes: each axis, innermost first, and how it follows the last."""
        found, reach = [], 1
        for axis in self._inside_out:
            stride = self.strides[axis]
            word = "packed" if stride == reach else "gap" if stride > reach else "overlaps"
            found.append((axis, word if stride else "repeats"))
            reach = stride * self.shape[axis] if stride else reach
        return found

    def strides_for(self, shape: Sequence[int], alignment: int) -> tuple[int, ...]:
        """Strides for another shape, with the same order, repeats and alignment, and short gaps."""
        strides, old_reach, reach = [0] * len(shape), 1, 1
        for axis in self._inside_out:
            if stride := self.strides[axis]:
                gap = (stride - reach) % alignment or alignment
                strides[axis] = reach if stride == old_reach else reach + gap
                old_reach, reach = stride * self.shape[axis], strides[axis] * shape[axis]
        return tuple(strides)


def packed_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Sites(NamedTuple):
    """Elements of an input in which a check may plant Inf or NaN."""

    name: str
    indices: tuple[Sequence[int], ...]
    """Those that may be taken along each axis."""
    are_read: bool = True
    """False if no output depends on them."""


Item = TypeVar("Item")


def member_name(name: str, index: int) -> str:
    return f"{name}[{index}]"


class Lists(dict[str, Item]):
    """Holds lists of tensors as `a[0]`, `a[1]` and so on, and gives a whole list for `a`."""

    def __missing__(self, name: str) -> list[Item]:
        if items := [item for key, item in self.items() if key.startswith(f"{name}[")]:
            return items
        raise KeyError(name)


COARSE_TERMS, COARSE_BITS = 128, 14
CoarseSums = Annotated[
    bool,
    AddedLater,
    Field(
        description=f"8-bit floats: runs of {COARSE_TERMS} products may be summed in {COARSE_BITS} "
        "bits, as cuBLAS does on Hopper."
    ),
]


class Problem(Model):
    """One thing to compute. Two problems that differ in any field never share a result."""

    op: ClassVar[str]
    peer_count: ClassVar[int] = 1
    """The libraries that `--peer` times."""
    size_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that only say how large it is."""

    dtype: ElementField

    @model_validator(mode="after")
    def _coarse_sums_are_of_bytes(self) -> Self:
        if self.allows_coarse_sums and not self.dtype.is_fp8:
            raise ValueError(f"coarse_sums needs an 8-bit float, but dtype is {self.dtype}")
        return self

    @property
    @abstractmethod
    def inputs(self) -> dict[str, Tensor]: ...

    @property
    @abstractmethod
    def outputs(self) -> dict[str, Tensor]: ...

    @derived
    def output_size(self) -> int:
        """The elements of all outputs."""
        return sum(tensor.size for tensor in self.outputs.values())

    @derived
    def is_empty(self) -> bool:
        """Whether there is nothing to compute."""
        return not self.output_size

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {**self.inputs, **self.outputs}

    def value_of(self, field: str) -> object:
        """The value that applies to a field, also where the field itself was left out."""
        return getattr(self, field)

    def changed(self, **values: Any) -> Self:
        return self.model_validate({**dict(self), **values})

    def _canonicalize(self, **canonical: object) -> None:
        """For validators: one value stands for all that mean the same, so equals are equal."""
        vars(self).update(canonical)

    @property
    @abstractmethod
    def flop(self) -> int:
        """By CK's formula, for the printed TFLOP/s."""

    @property
    def bytes(self) -> int:
        """By CK's formula, for the printed GB/s."""
        tensors = self.tensors.values()
        return sum(tensor.size * tensor.element.bytes for tensor in tensors)

    @property
    def needed_flop(self) -> int:
        """Without products that no kernel has to compute. This sets the floor."""
        return self.flop

    @property
    def needed_bytes(self) -> int:
        """Without elements that no kernel has to touch. This sets the floor."""
        return self.bytes

    @property
    @abstractmethod
    def reduction_length(self) -> int:
        """The most products that are summed into one output element."""

    @property
    def operand_type(self) -> DType:
        """What the inputs are rounded to before they are multiplied."""
        return self.dtype

    @property
    def allows_coarse_sums(self) -> bool:
        """Whether its user has accepted `CoarseSums`."""
        return bool(getattr(self, "coarse_sums", False))

    @property
    def factor_types(self) -> tuple[DType, ...]:
        """Those of the numbers that are multiplied to make one term of a sum."""
        return self.dtype, self.dtype

    @derived
    def fused(self) -> Fused:
        """What is applied to each finished sum."""
        return Fused()

    def drawn_inputs(self, random: "np.random.Generator", exact: bool) -> dict[str, Array]:
        """A check's data for small inputs that need structure, such as indices, in logical shapes.

        The other inputs get random numbers. The case that is not `exact` is also the timed one.
        """
        return self.default_inputs()

    def planting_sites(self) -> list[Sites]:
        """Where Inf or NaN must make exactly the same outputs non-finite as in the reference."""
        return [Sites(name, tuple(map(range, it.shape))) for name, it in self.inputs.items()]

    def error_bounds(self, output: str, exact: bool) -> tuple[float, float] | None:
        """The absolute and relative error that a check allows, if not that of a sum of products."""
        return None

    def bounded_reference(self, second: bool) -> "BoundedReference | None":
        """For a check's first or second case, if each output element has an error of its own."""
        return None

    @property
    def has_padding(self) -> bool:
        """Whether some elements of the outputs may keep what they held."""
        return False

    def default_inputs(self) -> dict[str, Array]:
        """Inputs that follow from the problem. A plan supplies them unless its caller does."""
        return {}

    @abstractmethod
    def describe(self) -> str:
        """One line for people."""

    @abstractmethod
    def with_batch(self, batch: int) -> Self: ...

    def native(self, target: Target) -> Self:
        """The same problem with `fp8` as the flavour that `target` has, as CK reads that word."""
        types = {name: it for name, it in vars(self).items() if isinstance(it, DType)}
        flavoured = {name: target.flavour_of(it) for name, it in types.items()}
        return self if flavoured == types else self.changed(**flavoured)

    @property
    def sizes(self) -> Sizes:
        return {name: getattr(self, name) for name in self.size_fields}

    def resizing(self, sizes: Sizes) -> Changes:
        """The changes that replace some of its `sizes`, and keep its layouts."""
        return sizes

    @property
    def traits(self) -> dict[str, Any]:
        """Its types, layouts and options as JSON values, without its sizes.

        A check of a binary counts for all problems with the same traits.
        """
        return self.model_dump(mode="json", exclude=set(self.size_fields))

    @abstractmethod
    def cuts(self, flop: int) -> Iterator[Changes]:
        """Ways to make it smaller that keep alignment and tails, in order of preference.

        There are none once its work is about `flop` or less.
        """

    def variants(self, changes: Iterator[Changes]) -> Iterator[Self]:
        """The result of each change, unless that is invalid or this same problem."""
        for change in changes:
            with suppress(ValueError):
                if (variant := self.changed(**change)) != self:
                    yield variant

    def shrink(self, flop: int, keeps: Callable[[Self], bool] = lambda smaller: True) -> Self:
        """A problem of about `flop` or less, as far as its cuts lead and `keeps` accepts them."""
        small = self
        while smaller := next(filter(keeps, small.variants(small.cuts(flop))), None):
            small = smaller
        return small

    @abstractmethod
    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs in 64-bit floats, by NumPy. Arrays have logical shapes and any strides."""

    @abstractmethod
    def reference_program(self) -> Program:
        """A plain kernel for large problems. It sums in fp64, and writes its type's `sum_type`."""
