"""What the instances of all contraction kernels share."""

from abc import abstractmethod
from typing import Literal

from pydantic import Field

from ckprof.registry.contraction.matrices import Matrices
from ckprof.registry.contraction.problem import ContractionProblem, TypeField
from ckprof.registry.instance import Instance
from ckprof.registry.problem import Problem

Layout = Literal["kk", "kn", "mk", "mn"]
GEMM_LAYOUTS: dict[Layout, str] = {"kn": "mk_kn", "kk": "mk_nk", "mn": "km_kn", "mk": "km_nk"}
"""In the order in which ckProfiler numbers them."""


class ContractionInstance(Instance[ContractionProblem]):
    """A kernel for one layout. Extents, strides and scalars are passed at launch."""

    op = ContractionProblem.op

    dtype: TypeField = Field(description="Element type of the tensors.")
    layout: Layout = Field(
        description="Whether A runs along a K or an M mode, and B along a K or an N mode. "
        "Where E runs along a mode of A, the two operands trade places first."
    )

    def is_of_kind(self, problem: Problem) -> bool:
        """A contraction's layout follows from its strides."""
        return (
            isinstance(problem, ContractionProblem)
            and (self._takes_copies or self.layout == Matrices.of(problem).layout)
            and super().is_of_kind(problem)
        )

    @property
    @abstractmethod
    def _takes_copies(self) -> bool:
        """Whether it may copy operands of another layout into its own."""

    @property
    def _k_contiguous(self) -> tuple[bool, bool]:
        return self.layout[0] == "k", self.layout[1] == "k"

    def _lines_of(self, problem: ContractionProblem) -> dict[str, str]:
        """The group of modes that each matrix is read or written along."""
        results = dict.fromkeys(problem.names[2:], "n")
        return {"left": self.layout[0], "right": self.layout[1], **results}
