"""What every operation's problem model provides."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

from pydantic import Field, model_validator

from ckprof.registry.core.bounded_reference import BoundedReference
from ckprof.registry.core.fusion import Fused
from ckprof.registry.core.launch import Buffer, Program
from ckprof.registry.hardware.dtypes import Array as Array
from ckprof.registry.hardware.dtypes import DType, ElementField
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import AddedLater, Model, derived

if TYPE_CHECKING:
    import numpy as np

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
        """The number of elements from the first to the last, gaps included."""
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
        """The stride and length of each axis, innermost first, without broadcast or unit axes.

        Axes that are contiguous with each other are merged into one.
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
        """The number of different elements in memory. An axis of stride 0 adds none."""
        return prod(length for _, length in self.runs) if self.size else 0

    @property
    def overlaps(self) -> bool:
        """Whether the stride of some axis is shorter than the range of the axes inside it."""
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
        """The layout without the sizes: each axis, innermost first, and how it is spaced."""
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
    """The indices that may be chosen along each axis."""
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
    size_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that only say how large the problem is."""
    has_device_reference: ClassVar[bool] = True
    """False if it has no `reference_program`, so that NumPy checks it at every size."""

    dtype: ElementField

    @model_validator(mode="after")
    def _coarse_sums_are_of_bytes(self) -> Self:
        if self.allows_coarse_sums and not self.dtype.is_fp8:
            raise ValueError(f"coarse_sums needs an 8-bit float, but dtype is {self.dtype}")
        return self

    @property
    def peer_count(self) -> int:
        """How many libraries `--peer` times."""
        return 1

    @property
    @abstractmethod
    def inputs(self) -> dict[str, Tensor]: ...

    @property
    @abstractmethod
    def outputs(self) -> dict[str, Tensor]: ...

    @property
    def output_size(self) -> int:
        """The number of elements in all outputs."""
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
        """Let a validator give fields their canonical values, so that equal problems are equal."""
        vars(self).update(canonical)

    @property
    @abstractmethod
    def flop(self) -> int:
        """The work by CK's formula, from which the printed TFLOP/s follow."""

    @property
    def bytes(self) -> int:
        """The traffic by CK's formula, from which the printed GB/s follow."""
        tensors = self.tensors.values()
        return sum(tensor.size * tensor.element.bytes for tensor in tensors)

    @property
    def needed_flop(self) -> int:
        """The work without products that no kernel has to compute. This sets the floor."""
        return self.flop

    @property
    def needed_bytes(self) -> int:
        """The traffic without elements that no kernel has to touch. This sets the floor."""
        return self.bytes

    @property
    @abstractmethod
    def reduction_length(self) -> int:
        """The most products that are summed into one output element."""

    @property
    def operand_type(self) -> DType:
        """The type that the inputs are rounded to before they are multiplied."""
        return self.dtype

    @property
    def allows_coarse_sums(self) -> bool:
        """Whether the user has accepted the less exact sums that `CoarseSums` describes."""
        return bool(getattr(self, "coarse_sums", False))

    @property
    def factor_types(self) -> tuple[DType, ...]:
        """The types of the numbers that are multiplied to make one term of a sum."""
        return self.dtype, self.dtype

    @property
    def fused(self) -> Fused:
        """The epilogue that is applied to each finished sum."""
        return Fused()

    def drawn_inputs(self, random: "np.random.Generator", exact: bool) -> dict[str, Array]:
        """Make a check's data for those inputs that need structure, such as indices.

        The arrays have their logical shapes. The other inputs get random numbers. `exact` marks the
        pass on small integers; the data of the other pass is also used for timing.
        """
        return self.default_inputs()

    def planting_sites(self) -> list[Sites]:
        """Where a check may plant Inf or NaN, and expect the reference's non-finite outputs."""
        return [Sites(name, tuple(map(range, it.shape))) for name, it in self.inputs.items()]

    @property
    def check_version(self) -> int:
        """A number that changes when a user edits their own reference, so that verdicts expire."""
        return 0

    def error_bounds(self, output: str, exact: bool) -> tuple[float, float] | None:
        """The absolute and relative error that a check allows. None means a sum of products."""
        return None

    def bounded_reference(self, second: bool) -> BoundedReference | None:
        """The reference for a check's first or second pass, if each element has its own bound."""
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
        """Describe the problem in one line, for people."""

    @abstractmethod
    def with_batch(self, batch: int) -> Self:
        """The same problem with another batch size, as `--batch` gives it."""

    def native(self, target: Target) -> Self:
        """The same problem with `fp8` as the flavour that `target` has, as CK reads that word."""
        types = {name: it for name, it in vars(self).items() if isinstance(it, DType)}
        flavoured = {name: target.flavour_of(it) for name, it in types.items()}
        return self if flavoured == types else self.changed(**flavoured)

    @property
    def sizes(self) -> Sizes:
        return {name: getattr(self, name) for name in self.size_fields}

    def resizing(self, sizes: Sizes) -> Changes:
        """The changes of fields that give the problem these sizes and keep its layouts."""
        return sizes

    @property
    def traits(self) -> dict[str, Any]:
        """The problem's types, layouts and options as JSON values, without its sizes.

        A check of a binary counts for all problems with the same traits.
        """
        return self.model_dump(mode="json", exclude=set(self.size_fields))

    @abstractmethod
    def cuts(self, flop: int) -> Iterator[Changes]:
        """Changes of fields that make the problem smaller, in order of preference.

        They keep its alignment and tails. There are none once its work is about `flop` or less.
        """

    def variants(self, changes: Iterator[Changes]) -> Iterator[Self]:
        """Apply each change to this problem, and skip results that are invalid or unchanged."""
        for change in changes:
            with suppress(ValueError):
                if (variant := self.changed(**change)) != self:
                    yield variant

    def shrink(self, flop: int, keeps: Callable[[Self], bool] = lambda smaller: True) -> Self:
        """Apply the cuts that `keeps` accepts, until the work is about `flop` or none is left."""
        small = self
        while smaller := next(filter(keeps, small.variants(small.cuts(flop))), None):
            small = smaller
        return small

    @abstractmethod
    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Compute the outputs in fp64 with NumPy. Arrays have logical shapes and any strides."""

    @abstractmethod
    def reference_program(self) -> Program:
        """A naive kernel, for problems too large for NumPy. It writes outputs in `sum_type`."""
