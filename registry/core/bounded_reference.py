"""A reference that bounds the error of each output element, as attention needs.

The error of a plain sum of products follows from its length, so most operations need none.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from ckprof.registry.core.launch import Program
from ckprof.registry.hardware.dtypes import Array


class Answer(NamedTuple):
    """One output of the reference. Where `allowed` is NaN, a kernel must not write."""

    expected: Array
    allowed: Array
    """The largest error of each element, before it is rounded to the output's type."""


def drawn_name(name: str) -> str:
    return f"drawn {name}"


def expected_name(name: str) -> str:
    return f"expected {name}"


def allowed_name(name: str) -> str:
    return f"allowed {name}"


class BoundedReference(ABC):
    """One pass of a check. Each step exists twice: in NumPy, and as a program for the device."""

    @property
    @abstractmethod
    def occasion(self) -> str:
        """The words that open the message of a failure, such as "with sharp scores, "."""

    @abstractmethod
    def magnitude(self, name: str) -> float:
        """The largest magnitude of the random numbers in an input."""

    @property
    @abstractmethod
    def completed(self) -> tuple[str, ...]:
        """The inputs that are more than random numbers: they hold NaN, or follow from others."""

    @abstractmethod
    def complete(self, drawn: Mapping[str, Array]) -> dict[str, Array]:
        """Compute the `completed` inputs, given random numbers for every input."""

    @abstractmethod
    def completing_program(self) -> Program:
        """Writes the `completed` inputs, which start as NaN, from `drawn_name` of each."""

    @abstractmethod
    def answers(self, inputs: Mapping[str, Array]) -> dict[str, Answer]: ...

    @abstractmethod
    def answering_program(self) -> Program:
        """Writes `expected_name` and `allowed_name` of each output in fp32. They start as NaN."""
