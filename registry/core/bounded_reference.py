"""One case of a check, for an operation whose outputs are no plain sums of products."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from ckprof.registry.core.launch import Program
from ckprof.registry.core.problem import Array


class Answer(NamedTuple):
    """One output. Where `allowed` is NaN, a kernel must leave the element alone."""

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
    """Does each step twice: by NumPy, and as a program for problems that stay on the device."""

    @property
    @abstractmethod
    def occasion(self) -> str:
        """Words to put before a failure, such as "with sharp scores, "."""

    @abstractmethod
    def magnitude(self, name: str) -> float:
        """The bound on an input's random numbers."""

    @property
    @abstractmethod
    def completed(self) -> tuple[str, ...]:
        """The inputs that are more than random numbers: they hold NaN, or follow from others."""

    @abstractmethod
    def complete(self, drawn: Mapping[str, Array]) -> dict[str, Array]:
        """The `completed` inputs, from random numbers for all of them."""

    @abstractmethod
    def completing_program(self) -> Program:
        """Writes the `completed` inputs, which start as NaN, from `drawn_name` of each."""

    @abstractmethod
    def answers(self, inputs: Mapping[str, Array]) -> dict[str, Answer]: ...

    @abstractmethod
    def answering_program(self) -> Program:
        """Writes `expected_name` and `allowed_name` of each output in fp32. They start as NaN."""
